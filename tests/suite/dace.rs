//! Unchanged DaCe under `run`: the same libraries as bare, from cached probes and a direct build.

use crate::cmake_shim::{can_record, is_all_served};
use crate::need;
use crate::sandbox::Sandbox;
use serde_json::Value;

/// Builds programs, which check their results against numpy. Returns their libraries' digests.
fn build(sandbox: &Sandbox, python: &str, programs: &str) -> Vec<Value> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/bench/dace_kernels.py");
    sandbox.run("rm -rf programs");
    let printed = sandbox.run(&format!("{python} '{script}' --keep programs --only {programs}"));
    let report: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    report["programs"].as_array().unwrap().iter().map(|program| program["libraries"].clone()).collect()
}

#[test]
fn new_programs_get_the_bare_libraries() {
    let (python, _) = (need!("dace1/bin/python"), need!("cmake"));
    let mut sandbox = Sandbox::new();
    sandbox.set("SDFG_LAUNCH_PCH", "eager");
    let launched = build(&sandbox, &format!("sdfg-launch run -- {python}"), "blend reverse decay");
    assert_eq!(launched[2..], build(&sandbox, &python, "decay"));
    assert_eq!(launched[2].as_array().unwrap().len(), 2);

    // DaCe configures again after a failure, which would hide a faulty shim.
    let sentences = sandbox.cmake_sentences();
    assert_eq!(sentences.len(), 6, "{sentences:?}");
    for pair in sentences.chunks(2).skip(1) {
        assert!((is_all_served(&pair[0]) || !can_record()) && pair[1].starts_with("built directly"), "{pair:?}");
    }
}
