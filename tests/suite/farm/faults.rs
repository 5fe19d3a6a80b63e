//! The farm never fails a build.

use super::relay::{Fault, Relay};
use super::*;
use crate::farm_project;
use crate::remote::mock::Mock;
use crate::sandbox::wait_until;
use bstr::ByteSlice;
use std::os::unix::process::{CommandExt, ExitStatusExt};

const NOT_FOUND: u32 = 5;
const RESOURCE_EXHAUSTED: u32 = 8;
const INTERNAL: u32 = 13;
const UNAVAILABLE: u32 = 14;
/// These are an `Operation` named `slow`, in each of two stages.
pub const QUEUED: &[u8] = b"\x0a\x04slow\x12\x04\x12\x02\x08\x02";
const EXECUTING: &[u8] = b"\x0a\x04slow\x12\x04\x12\x02\x08\x03";
/// These are a `Status` whose `RetryInfo` asks for 10 ms, and one that asks for two minutes.
const RETRY_SOON: &[u8] = b"\x1a\x20\x0a\x15/google.rpc.RetryInfo\x12\x07\x0a\x05\x10\x80\xad\xe2\x04";
const RETRY_LATE: &[u8] = b"\x1a\x1d\x0a\x15/google.rpc.RetryInfo\x12\x04\x0a\x02\x08\x78";

/// The toolchain goes past the relay, which is slow.
pub fn behind_relay(project: &mut Project) -> Relay {
    project.warm_up();
    let relay = Relay::before(project.server.port);
    project.use_port(relay.port);
    project.next_miss().travelled();
    relay.reset();
    relay
}

/// The next miss meets the fault, and the one after it leaves the server alone.
#[track_caller]
fn assert_one_pause(project: &Project, reason: &str, calls: impl Fn() -> usize) {
    project.next_miss().stayed(reason);
    let before = calls();
    project.next_miss().stayed(reason);
    assert_eq!(calls(), before);
    assert_has(project.stats()["farm"]["paused"]["reason"].as_str().unwrap(), &[reason]);
    std::fs::remove_dir_all(project.store().folder.local().join("pauses")).unwrap();
}

#[test]
fn a_failed_compile_is_confirmed_here() {
    let project = farm_project!();
    project.warm_up();
    project.edit_to("main.c", "int broken = nothing;");
    project.compile(COMPILE).stayed("it failed on the farm, and was confirmed here");

    // This worker loses a header.
    let lose = "for word; do [ \"$last\" = --bind ] && find \"$word\" -name value.h -delete; last=$word; done";
    project.script("bin/bwrap", &format!("case $* in *main.c*) {lose};; esac; exec /usr/bin/bwrap \"$@\""));
    project.next_miss().stayed("it failed on the farm, but not here: main.c:1:10: fatal error: value.h");
}

#[test]
fn a_server_that_is_down_silent_or_no_farm_costs_one_pause() {
    let mut project = farm_project!();
    project.next_miss();
    let [closed] = crate::remote::servers::free_ports();
    project.use_port(closed);
    assert_one_pause(&project, "cannot connect", || 0);

    let web = Mock::answering("HTTP/1.1 400 Bad Request\r\n\r\n", b"", 0);
    project.use_port(web.port);
    assert_one_pause(&project, "UNAVAILABLE", || web.connections());

    let silent = Mock::answering("", b"", 0);
    project.use_port(silent.port);
    project.set("SDFG_LAUNCH_FARM_TIMEOUT", "200ms");
    assert_one_pause(&project, "no answer within 200ms", || silent.connections());
}

#[test]
fn a_server_that_is_slow_full_or_damaged_costs_one_pause() {
    /// It is the response to a batch of one blob, for which there is no room.
    const NO_ROOM: &[u8] = b"\x0a\x04\x12\x02\x08\x08";
    let mut project = farm_project!();
    let relay = behind_relay(&mut project);
    let flip: fn(&mut [u8]) = |data| data.iter_mut().skip(100).take(1).for_each(|byte| *byte ^= 1);
    for (method, fault, reason, tries) in [
        ("BatchUpdateBlobs", Fault::Fail(RESOURCE_EXHAUSTED, b""), "RESOURCE_EXHAUSTED: as planned", 1),
        ("BatchUpdateBlobs", Fault::Answer(NO_ROOM), "RESOURCE_EXHAUSTED", 1),
        ("Execute", Fault::Fail(RESOURCE_EXHAUSTED, RETRY_LATE), "RESOURCE_EXHAUSTED", 1),
        ("Execute", Fault::Fail(INTERNAL, b""), "INTERNAL", 1),
        ("Execute", Fault::Fail(UNAVAILABLE, b""), "UNAVAILABLE", 3),
        ("Read", Fault::Fail(NOT_FOUND, b""), "cannot fetch a result: NOT_FOUND", 3),
        ("Read", Fault::Edit(flip), "does not match its digest", 1),
    ] {
        relay.reset();
        relay.spoil(method, fault, usize::MAX);
        assert_one_pause(&project, reason, || relay.requests("").len());
        assert_eq!(relay.requests(method).len(), tries, "{reason}");
    }

    relay.reset();
    relay.spoil("Execute", Fault::Stall(QUEUED), usize::MAX);
    project.set("SDFG_LAUNCH_FARM_QUEUE_TIMEOUT", "300ms");
    assert_one_pause(&project, "no worker within 300ms", || relay.requests("Execute").len());
    project.set("SDFG_LAUNCH_FARM_QUEUE_TIMEOUT", "");
    wait_until("the cancellation", || relay.requests("CancelOperation").len() == 1);

    relay.reset();
    relay.spoil("Execute", Fault::Stall(EXECUTING), usize::MAX);
    project.set("SDFG_LAUNCH_FARM_RUN_TIMEOUT", "300ms");
    assert_one_pause(&project, "no result within 300ms", || relay.requests("Execute").len());
    project.set("SDFG_LAUNCH_FARM_RUN_TIMEOUT", "");

    // The server answers the first question about itself, and dies during the compile.
    relay.reset();
    relay.spoil("Execute", Fault::Stall(EXECUTING), 1);
    relay.spoil("GetCapabilities", Fault::Edit(|_| {}), 1);
    relay.spoil("GetCapabilities", Fault::Stall(b""), 1);
    project.set("SDFG_LAUNCH_FARM_TIMEOUT", "1s");
    assert_one_pause(&project, "no answer within 1s", || relay.requests("Execute").len());
}

#[test]
fn a_passing_fault_is_tried_again_as_the_protocol_asks() {
    let mut project = farm_project!();
    let relay = behind_relay(&mut project);
    for (method, fault) in [
        ("FindMissingBlobs", Fault::Fail(UNAVAILABLE, b"")),
        ("Execute", Fault::Fail(RESOURCE_EXHAUSTED, RETRY_SOON)),
        ("Read", Fault::Fail(NOT_FOUND, b"")),
        // The server claims to have every input, as if it had lost one right after it was asked.
        ("FindMissingBlobs", Fault::Answer(b"")),
    ] {
        relay.reset();
        relay.spoil(method, fault, 1);
        project.next_miss().travelled();
        assert_eq!(relay.requests(method).len(), 2, "{method}");
    }

    relay.reset();
    relay.spoil("Execute", Fault::Cut, 1);
    project.next_miss().travelled();
    assert_eq!(relay.requests("WaitExecution").len(), 1);

    // The operation is gone by then, so it is started again.
    relay.reset();
    relay.spoil("Execute", Fault::Answer(QUEUED), 1);
    relay.spoil("WaitExecution", Fault::Fail(NOT_FOUND, b""), 1);
    project.next_miss().travelled();
    assert_eq!(relay.requests("Execute").len(), 2);
}

#[test]
fn the_server_chooses_no_path_here() {
    let mut project = farm_project!();
    let relay = behind_relay(&mut project);
    let rename: fn(&mut [u8]) = |data| {
        if let Some(at) = data.find("sdfg-launch-report") {
            data[at..at + 18].copy_from_slice(b"./late/../chosen.h");
        }
    };
    relay.spoil("Execute", Fault::Edit(rename), 1);
    project.next_miss().stayed("the server returns no output");
    assert!(!project.root.join("chosen.h").exists());
}

#[test]
fn ctrl_c_cancels_the_action() {
    let mut project = farm_project!();
    let relay = behind_relay(&mut project);
    relay.spoil("Execute", Fault::Stall(EXECUTING), 1);
    project.edit();
    let object = project.read("main.o");
    let mut command = project.command(&format!("sdfg-launch {COMPILE}"));
    // SAFETY: only a system call. A shell's background job, as the tests may be, ignores SIGINT.
    let mut launcher =
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) }.spawn().unwrap();
    wait_until("the action", || project.log().contains("operation slow"));
    rustix::process::kill_process(rustix::process::Pid::from_child(&launcher), rustix::process::Signal::INT).unwrap();
    assert_eq!(launcher.wait().unwrap().signal(), Some(libc::SIGINT));
    wait_until("the cancellation", || relay.requests("CancelOperation").concat().ends_with(b"slow"));
    assert_eq!(project.read("main.o"), object);
    project.next_miss().travelled();
}
