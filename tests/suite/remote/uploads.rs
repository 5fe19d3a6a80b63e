//! Transient errors are retried, and uploads wait in a queue until the remote takes them.

use super::mock::Mock;
use super::web::{Web, reply};
use super::*;
use crate::sandbox::wait_until;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, RwLock};

fn queued(sandbox: &Sandbox) -> u64 {
    sandbox.stats()["remote"]["uploads_queued"].as_u64().unwrap()
}

fn variants(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{COMPILE} -fmax-errors={number}")).collect()
}

#[test]
fn every_request_may_fail_once() {
    let closed = Vec::new();
    for failure in
        [reply("503 Slow Down", ""), reply("429 Too Many", ""), reply("400 Bad", "<Code>RequestTimeout</Code>"), closed]
    {
        // Several uploads may be under way, so each entry has its own turns.
        let has_failed = std::sync::Mutex::new(std::collections::BTreeSet::new());
        let server = Web::new(move |request| {
            let mut has_failed = has_failed.lock().unwrap();
            if has_failed.remove(&request.path) {
                return None;
            }
            has_failed.insert(request.path.clone());
            Some(failure.clone())
        });
        assert_shared(&mut project(&server.url));
    }
}

#[test]
fn retries_end_with_the_time_limit_and_skip_lasting_errors() {
    for (status, tries) in [("503 Busy", 4), ("429 Later\r\nRetry-After: 3600", 1), ("403 No", 1)] {
        let server = Web::new(move |_| Some(reply(status, "")));
        assert_refused(&mut project(&format!("{}|read-only", server.url)), &status[..3]);
        assert_eq!(server.requests("GET").len(), tries, "{status}");
    }
}

#[test]
fn redis_is_asked_again_while_it_loads() {
    let count = AtomicUsize::new(0);
    let server = Mock::serving(move |mut socket| {
        use std::io::{Read, Write};
        let _ = socket.read(&mut [0; 4096])?;
        socket.write_all([&b"-LOADING wait\r\n"[..], b"", b"$-1\r\n"][count.fetch_add(1, SeqCst)])
    });
    let mut sandbox = project(&format!("redis://127.0.0.1:{}|read-only", server.port));
    // That leaves one question to ask.
    sandbox.set("SDFG_LAUNCH_WITHOUT", "comments,unused_defines,same_tokens");
    miss(&sandbox, COMPILE);
    assert_eq!((&*skipped(&sandbox, "fetches"), server.connections()), ("", 3));
}

#[test]
fn results_from_an_outage_are_uploaded_later() {
    for by_next_miss in [true, false] {
        let is_down = Arc::new(AtomicBool::new(true));
        let down = Arc::clone(&is_down);
        let server = Web::new(move |_| down.load(SeqCst).then(|| reply("403 Forbidden", "")));
        let mut sandbox = project(&server.url);
        let lines = variants(3);
        lines.iter().for_each(|line| miss(&sandbox, line));
        assert!(sandbox.run("sdfg-launch stats").contains("3 results not uploaded yet"));
        is_down.store(false, SeqCst);
        // The queue belongs to the server, not to the login.
        sandbox.set("SDFG_LAUNCH_REMOTE_TOKEN", if by_next_miss { "corrected" } else { "" });
        sandbox.run(if by_next_miss { "sdfg-launch gcc -c main.c" } else { "sdfg-launch stats --wait" });
        wait_until("the uploads", || queued(&sandbox) == 0);
        next_machine(&mut sandbox);
        lines.iter().for_each(|line| remote_hit(&sandbox, line));
    }
}

#[test]
fn two_jobs_upload_any_number_of_results() {
    let gate = Arc::new(RwLock::new(()));
    let (closed, servers_gate) = (gate.write().unwrap(), Arc::clone(&gate));
    let server = Web::new(move |request| {
        if request.method == "PUT" {
            drop(servers_gate.read());
        }
        None
    });
    let mut sandbox = project(&server.url);
    let lines = variants(20);
    lines.iter().for_each(|line| drop(sandbox.run(&format!("sdfg-launch {line}"))));
    wait_until("both jobs", || server.requests("PUT").len() >= 2);
    assert_eq!((server.requests("PUT").len(), queued(&sandbox)), (2, 20));
    drop(closed);
    wait_until("the uploads", || queued(&sandbox) == 0);
    next_machine(&mut sandbox);
    lines.iter().for_each(|line| drop(sandbox.run(&format!("sdfg-launch {line}"))));
    assert_eq!((server.requests("PUT").len(), &sandbox.stats()["remote_hits"]), (60, &20.into()));
}

#[test]
fn a_result_that_is_gone_or_always_refused_holds_up_no_other() {
    let first = std::sync::OnceLock::new();
    let server = Web::new(move |request| {
        let is_disliked = request.method == "PUT" && *first.get_or_init(|| request.path.clone()) == request.path;
        is_disliked.then(|| reply("400 Bad Request", ""))
    });
    let mut sandbox = project(&server.url);
    miss(&sandbox, "gcc -O3 -c main.c");
    miss(&sandbox, COMPILE);
    assert_eq!(queued(&sandbox), 1);
    sandbox.run("sdfg-launch clean --all");
    sandbox.run("sdfg-launch stats --wait");
    assert_eq!((queued(&sandbox), &*skipped(&sandbox, "uploads")), (0, ""));
    next_machine(&mut sandbox);
    remote_hit(&sandbox, COMPILE);
}
