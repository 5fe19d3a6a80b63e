//! Architectures side by side. Other tests keep the cores busy, so these compiles run at a priority
//! from which the cores count as idle.

use super::{TWO_GPUS, blur, with_three_passes};
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox};

/// Runs `recipe` under `make -jJOBS`, beside a job that holds a token, and returns whether it used threads.
fn uses_threads(sandbox: &Sandbox, jobs: u32, recipe: &str) -> bool {
    sandbox.write("log", "");
    sandbox.write(
        "Makefile",
        format!("all: other compile\nother:\n\tuntil rm done; do sleep 0.1; done\ncompile:\n\t{recipe}; touch done\n"),
    );
    let output = sandbox.output(&format!("nice -n -20 make -j{jobs}"));
    assert!(!String::from_utf8_lossy(&output.stderr).contains("tokens"), "a job token was not given back");
    sandbox.read("log").contains("--threads 2")
}

fn can_outrank_the_other_tests(sandbox: &Sandbox) -> bool {
    let can =
        sandbox.output("nice -n -20 true").stderr.is_empty() && std::thread::available_parallelism().unwrap().get() > 1;
    if !can {
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            b"SKIPPED: needs two cores and the right to raise priority\n",
        );
    }
    can
}

#[test]
fn spare_job_tokens_become_threads_and_change_no_output() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = with_three_passes();
    if !can_outrank_the_other_tests(&sandbox) {
        return;
    }
    sandbox.set("SDFG_LAUNCH_LOG", sandbox.root.join("log"));
    sandbox.set("SDFG_LAUNCH_RECACHE", "1");
    let line = format!("{nvcc} {TWO_GPUS} -MD -c a.cu");
    let object = |sandbox: &Sandbox| {
        let mut observed = sandbox.observe("touch a.o a.d");
        blur(&mut observed);
        observed.files
    };
    let shares_tokens = format!("+{LAUNCHER} {line}");
    assert!(!uses_threads(&sandbox, 2, &shares_tokens));
    let serial = object(&sandbox);
    // Another benchmark may hold the cores for a moment.
    assert!((0..3).any(|_| uses_threads(&sandbox, 3, &shares_tokens)));
    assert!(object(&sandbox) == serial);

    // From here on the compiles fail at once.
    sandbox.write("old.h", "#error old\n");
    sandbox.write("new.h", "#error new\n");
    assert_eq!(sandbox.fails(&format!("nice -n -20 {LAUNCHER} {line}")), sandbox.fails(&line));
    assert!(!uses_threads(&sandbox, 3, &shares_tokens), "its last compile printed");
    sandbox.write("b.cu", sandbox.read("a.cu"));
    assert!(!uses_threads(&sandbox, 3, &format!("MAKEFLAGS=-j1 {LAUNCHER} {nvcc} {TWO_GPUS} -c b.cu")));
    sandbox.write("c.cu", sandbox.read("a.cu"));
    let busy = "for core in $$(seq $$(nproc)); do (while [ ! -e stop ]; do :; done) & done";
    assert!(!uses_threads(&sandbox, 64, &format!("{busy}; {LAUNCHER} {nvcc} {TWO_GPUS} -c c.cu; touch stop")));
}
