//! A build with far more jobs than cores.

use super::faults::{QUEUED, behind_relay};
use super::relay::Fault;
use super::*;
use crate::farm_project;
use crate::sandbox::{LAUNCHER, wait_until};
use std::process::Child;

/// Compiles and links that each log their start and end, and wait in between for as long as the file `hold` exists.
fn with_slow_tools(sandbox: &mut Sandbox) {
    let (root, [port]) = (sandbox.root.display().to_string(), crate::remote::servers::free_ports());
    for tool in ["as", "ld"] {
        let wait = format!("while [ -e {root}/hold ]; do sleep 0.02; done; sleep 0.05");
        let body = format!("echo + >>{root}/running; {wait}; echo - >>{root}/running; exec /usr/bin/{tool} \"$@\"");
        sandbox.script(&format!("slow/{tool}"), &body);
    }
    sandbox.write("running", "");
    sandbox.write("a.c", "int main(void) { return 0; }\n");
    sandbox.set("SDFG_LAUNCH_FARM", format!("grpc://127.0.0.1:{port}"));
}

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(&format!("sdfg-launch {line}")).spawn().unwrap()
}

fn most_at_once(sandbox: &Sandbox) -> i32 {
    let running = sandbox.read("running");
    let steps = running.lines().map(|line| if line == "+" { 1 } else { -1 });
    steps.fold((0, 0), |(now, most), step| (now + step, most.max(now + step))).1
}

#[test]
fn compiles_links_and_uncached_calls_share_the_slots() {
    let mut sandbox = Sandbox::new();
    with_slow_tools(&mut sandbox);
    sandbox.run("gcc -c a.c");
    sandbox.set("SDFG_LAUNCH_FARM_LOCAL_JOBS", "2");
    sandbox.write("hold", "");
    let kinds =
        ["gcc -Bslow -c a.c -DN=# -o #.o", "gcc -Bslow a.o -o #", "gcc -Bslow -time=/dev/null -c a.c -o timed#.o"];
    let lines = (0..3).flat_map(|number| kinds.map(|line| line.replace('#', &number.to_string())));
    let jobs = Vec::from_iter(lines.map(|line| start(&sandbox, &line)));
    wait_until("two jobs", || most_at_once(&sandbox) >= 2);
    // A question about the compiler does not wait.
    sandbox.run("sdfg-launch gcc --version");
    std::fs::remove_file(sandbox.root.join("hold")).unwrap();
    jobs.into_iter().for_each(|mut job| assert!(job.wait().unwrap().success()));
    assert_eq!((most_at_once(&sandbox), sandbox.read("running").lines().count()), (2, 18));
}

#[test]
fn no_call_waits_for_its_parent_its_reader_or_a_stopped_job() {
    let mut sandbox = Sandbox::new();
    with_slow_tools(&mut sandbox);
    sandbox.set("SDFG_LAUNCH_FARM_LOCAL_JOBS", "1");
    let inner = format!("{LAUNCHER} gcc -c a.c -o inner.o");
    let body = format!("{inner} && env -u SDFG_LAUNCH_RUNNING {inner} -O1 && exec /usr/bin/as \"$@\"");
    sandbox.script("nesting/as", &body);
    sandbox.run(&format!("timeout 60 {LAUNCHER} gcc -Bnesting -time=/dev/null -c a.c"));
    sandbox.run(&format!(
        "timeout 60 sh -c '(sleep 0.2; {LAUNCHER} gcc -S a.c -o -) | {LAUNCHER} gcc -x assembler - -o a'"
    ));

    let hold = sandbox.write("hold", "");
    let mut holder = start(&sandbox, "gcc -Bslow -time=/dev/null -c a.c -o held.o");
    wait_until("the job", || most_at_once(&sandbox) == 1);
    sandbox.run(&format!("sh -c 'kill -STOP {}'", holder.id()));
    let passed = sandbox.output(&format!("timeout 60 {LAUNCHER} gcc -O2 -c a.c"));
    sandbox.run(&format!("sh -c 'kill -CONT {}'", holder.id()));
    std::fs::remove_file(hold).unwrap();
    assert!(holder.wait().unwrap().success() && passed.status.success());
}

#[test]
fn a_cold_parallel_build_is_audited_once_and_sends_the_toolchain_once() {
    let mut project = farm_project!();
    let relay = relay::Relay::before(project.server.port);
    project.use_port(relay.port);
    let objects = Vec::from_iter((0..8).map(|number| format!("part{number}.o")));
    objects.iter().for_each(|object| project.edit_to(&object.replace(".o", ".c"), "#include <stdio.h>"));
    project.run(&format!("make -j64 'CC={LAUNCHER} gcc' {}", objects.join(" ")));
    assert_eq!(project.stats()["on_farm"], 7, "{}", project.run("sdfg-launch why"));
    let sizes = Vec::from_iter(relay.requests("Write").iter().map(Vec::len));
    assert_eq!(std::collections::BTreeSet::from_iter(&sizes).len(), sizes.len(), "{sizes:?}");
}

#[test]
fn idle_cores_take_work_even_from_the_farms_queue() {
    let mut project = farm_project!();
    let relay = behind_relay(&mut project);
    project.set("SDFG_LAUNCH_FARM_LOCAL_JOBS", "1");
    project.next_miss().stayed("a core was idle here");

    with_slow_tools(&mut project);
    project.use_port(relay.port);
    let hold = project.write("hold", "");
    let mut holder = start(&project, "gcc -Bslow -time=/dev/null -c a.c");
    wait_until("the job", || most_at_once(&project) == 1);
    project.next_miss().travelled();

    relay.spoil("Execute", Fault::Stall(QUEUED), 1);
    project.edit_to("main.c", "");
    let mut queued = start(&project, COMPILE);
    wait_until("the action", || project.log().contains("operation slow"));
    std::fs::remove_file(hold).unwrap();
    assert!(holder.wait().unwrap().success() && queued.wait().unwrap().success());
    project.last_step().stayed("a core became idle here");
    assert!(project.stats()["farm"]["paused"].is_null());
}
