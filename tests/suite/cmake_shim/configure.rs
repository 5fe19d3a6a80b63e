//! A second fresh configure runs no probe, and leaves what a bare one leaves.

use super::{can_record, is_all_served};
use crate::need;
use crate::sandbox::Sandbox;
use std::process::Stdio;

fn probes_are_served(cmake: &str, generator: &str) {
    let mut sandbox = Sandbox::with_project("cmake-probes");
    sandbox.use_tool(cmake);
    let printed = sandbox.warm_configure(&format!("-G '{generator}' -DCMAKE_C_FLAGS=-g"));
    assert!(printed.contains("results: '' 8 TRUE gomp"), "{printed}");
}

#[test]
fn with_make() {
    probes_are_served(&need!("cmake"), "Unix Makefiles");
}

#[test]
fn with_ninja() {
    need!("ninja");
    probes_are_served(&need!("cmake"), "Ninja");
}

#[test]
fn with_cmake_4_and_make() {
    probes_are_served(&need!("cmake4/bin/cmake"), "Unix Makefiles");
}

#[test]
fn with_cmake_4_and_ninja() {
    need!("ninja");
    probes_are_served(&need!("cmake4/bin/cmake"), "Ninja");
}

#[test]
fn a_project_within_the_configure_is_served_too() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p NONE)\ninclude(CheckLanguage)\ncheck_language(C)");
    sandbox.run("sdfg-launch cmake -S src -B one");
    sandbox.run("sdfg-launch cmake -S src -B two");
    sandbox.expect_all_served();
}

#[test]
fn a_build_folder_behind_a_link_or_with_a_blank() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)");
    sandbox.run("mkdir real");
    sandbox.run("ln -s real link");
    for tree in ["link/one", "link/two", "'with blank'", "'with blank'"] {
        sandbox.run(&format!("rm -rf {tree}"));
        sandbox.run(&format!("sdfg-launch cmake -S src -B {tree}"));
        sandbox.run(&format!("sdfg-launch cmake --build {tree}"));
        sandbox.expect_sentence("built directly");
    }
    let served = Vec::from_iter(sandbox.cmake_sentences().iter().step_by(2).map(|sentence| is_all_served(sentence)));
    assert_eq!(served, [false, can_record(), false, can_record()]);
}

#[test]
fn a_probe_that_prints_more_than_a_pipe_holds() {
    need!("cmake");
    let sandbox = Sandbox::with_lists(
        "project(p C)\ntry_compile(OK ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/loud.c OUTPUT_VARIABLE said)\n\
         string(REGEX MATCHALL \"warning: #warning\" all \"${said}\")\nlist(LENGTH all count)\nmessage(\"count ${count}\")",
    );
    sandbox.write("src/loud.c", "#warning loud\n".repeat(2000) + "int main(void) { return 0; }");
    assert!(sandbox.warm_configure("").contains("count 2000"));
}

#[test]
fn configures_at_once_record_each_probe_once() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p C)");
    let start =
        |n| sandbox.command(&format!("sdfg-launch cmake -S src -B b{n}")).stdout(Stdio::null()).spawn().unwrap();
    for mut cmake in Vec::from_iter((0..4).map(start)) {
        assert!(cmake.wait().unwrap().success());
    }
    if can_record() {
        let count = |sentence: &String, word| sentence.split(' ').nth(word).unwrap().parse::<u32>().unwrap();
        let sentences = sandbox.cmake_sentences();
        let served: u32 = sentences.iter().map(|sentence| count(sentence, 2)).sum();
        assert_eq!(served, 3 * count(&sentences[0], 4), "{sentences:?}");
    }
}

#[test]
fn damaged_recordings_are_made_again() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p C)");
    sandbox.run("sdfg-launch cmake -S src -B first");
    let store = sandbox.store();
    store.entries().for_each(|entry| std::fs::write(store.path(entry), [7; 100]).unwrap());
    sandbox.configure("");
    sandbox.expect_sentence("with 0 of");
}

#[test]
fn the_settings_for_the_cache_apply() {
    need!("cmake");
    let mut sandbox = Sandbox::with_lists("project(p C)");
    sandbox.set("SDFG_LAUNCH_DISABLE", "1");
    sandbox.run("sdfg-launch cmake -S src -B disabled");
    assert!(sandbox.cmake_sentences().is_empty() && !sandbox.read("disabled/CMakeCache.txt").contains("LAUNCHER"));
    sandbox.set("SDFG_LAUNCH_DISABLE", "0");
    for (tree, read_only, recache, served) in
        [("a", "1", "0", 0), ("b", "0", "0", 0), ("c", "0", "1", 0), ("d", "1", "0", 2)]
    {
        sandbox.set("SDFG_LAUNCH_READ_ONLY", read_only);
        sandbox.set("SDFG_LAUNCH_RECACHE", recache);
        sandbox.run(&format!("sdfg-launch cmake -S src -B {tree}"));
        sandbox.expect_sentence(&format!("with {served} of 2"));
    }
}

#[test]
fn under_run_with_the_cache_on_tmpfs() {
    let (_, _, memory) = (need!("cmake"), need!("/usr/bin/cc"), need!("/dev/shm"));
    let cache = tempfile::tempdir_in(memory).unwrap();
    let mut sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)");
    sandbox.set("SDFG_LAUNCH_DIR", cache.path());
    sandbox.run("sdfg-launch run -- cmake -S src -B first");
    sandbox.configure_by("sdfg-launch run -- cmake", "");
    sandbox.expect_all_served();
}
