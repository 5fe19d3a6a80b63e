//! Unchanged DaCe under `run`: the same libraries as bare, from cached probes and a direct build.

use crate::cmake_shim::{can_record, is_all_served};
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, Step, wait_until};
use sdfg_launch::journal::PchUse;
use sdfg_launch::reason::pch::NoPch;
use serde_json::Value;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/bench/dace_kernels.py");

/// Builds programs, which check their results against numpy. Returns their libraries' digests.
fn build(sandbox: &Sandbox, python: &str, programs: &str) -> Vec<Value> {
    sandbox.run("rm -rf programs");
    let printed = sandbox.run(&format!("{python} '{SCRIPT}' --keep programs --only {programs}"));
    let report: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    report["programs"].as_array().unwrap().iter().map(|program| program["libraries"].clone()).collect()
}

#[test]
fn new_programs_get_the_bare_libraries() {
    let (python, _) = (need!("dace1/bin/python"), need!("cmake"));
    let mut sandbox = Sandbox::new();
    sandbox.set("DACE_compiler_build_type", "Release");
    let launched = format!("sdfg-launch run -- {python}");
    build(&sandbox, &launched, "blend reverse");
    wait_until("the PCH", || sandbox.run("sdfg-launch pch list").contains("dace/dace.h"));
    let libraries = build(&sandbox, &launched, "decay");
    assert_eq!(libraries, build(&sandbox, &python, "decay"));
    assert_eq!(libraries[0].as_array().unwrap().len(), 2);
    assert!(used_pch(&sandbox, "decay_0.cpp"));

    // DaCe configures again after a failure, which would hide a faulty shim.
    let sentences = sandbox.cmake_sentences();
    assert_eq!(sentences.len(), 6, "{sentences:?}");
    for pair in sentences.chunks(2).skip(1) {
        assert!((is_all_served(&pair[0]) || !can_record()) && pair[1].starts_with("built directly"), "{pair:?}");
    }

    // DaCe's default is an optimised build with debug information, which no automatic PCH leaves as it is.
    sandbox.set("DACE_compiler_build_type", "RelWithDebInfo");
    assert_eq!(build(&sandbox, &launched, "gaussian"), build(&sandbox, &python, "gaussian"));
    let refused = Some(PchUse::Unused(NoPch::TracksVariables.into()));
    assert!(sandbox.events().iter().any(|event| event.source.ends_with("gaussian_0.cpp") && event.pch == refused));
}

#[test]
fn a_cmake_link_alone_gives_programs_that_build_at_once_one_pch() {
    let (python, _) = (need!("dace1/bin/python"), need!("cmake"));
    let mut sandbox = Sandbox::new();
    sandbox.set("DACE_compiler_build_type", "Release");
    sandbox.run("mkdir links");
    sandbox.run(&format!("ln -s {LAUNCHER} links/cmake"));
    sandbox.prepend_path("links");
    build(&sandbox, &python, "blend reverse");
    wait_until("the PCH", || sandbox.run("sdfg-launch pch list").contains("dace/dace.h"));
    let programs = ["decay", "gaussian", "pair_sums"];
    std::thread::scope(|scope| {
        for program in programs {
            let line = format!("{python} '{SCRIPT}' --keep programs --only {program}");
            let sandbox = &sandbox;
            scope.spawn(move || sandbox.run(&line));
        }
    });
    assert!(programs.iter().all(|program| used_pch(&sandbox, &format!("{program}_0.cpp"))));
    assert_eq!(sandbox.run("sdfg-launch pch list").matches("dace/dace.h").count(), 1);
    let served = sandbox.cmake_sentences().iter().filter(|sentence| is_all_served(sentence)).count();
    assert_eq!(served, if can_record() { 4 } else { 0 });
}

fn used_pch(sandbox: &Sandbox, source: &str) -> bool {
    sandbox.events().into_iter().any(|event| event.source.ends_with(source) && Step(event).used_pch())
}
