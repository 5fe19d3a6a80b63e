//! The ways into the shim, and the calls that it leaves alone.

use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, wait_until};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

const PROGRAM: &str = "project(p C)\nadd_executable(main main.c)";

#[test]
fn every_way_in_serves_probes_and_leaves_a_tree_that_builds_by_hand() {
    need!("cmake");
    let sandbox = Sandbox::with_lists(PROGRAM);
    sandbox.run("sdfg-launch shims shims");
    sandbox.script("scripts/cmake", &format!("exec \"{LAUNCHER}\" cmake \"$@\""));
    let by_script = format!("env PATH=$W/scripts:{} cmake", sandbox.env["PATH"].display());
    for cmake in ["sdfg-launch run -- cmake", "$W/shims/cmake", "sdfg-launch cmake", &by_script] {
        sandbox.run("rm -rf first build");
        sandbox.run(&format!("{cmake} -S src -B first"));
        sandbox.run(&format!("{cmake} -S src -B build"));
        sandbox.expect_all_served();
        assert!(sandbox.read("build/CMakeFiles/main.dir/build.make").contains("sdfg-launch"), "{cmake}");
        sandbox.run("sdfg-launch clean --all");
        sandbox.run("make -C build");
        sandbox.run("$W/build/main");
    }
}

#[test]
fn a_launcher_of_the_users_own_stays() {
    need!("cmake");
    let mut sandbox = Sandbox::with_lists(PROGRAM);
    sandbox.set("CMAKE_C_COMPILER_LAUNCHER", "env");
    sandbox.run("sdfg-launch cmake -S src -B build");
    assert!(!sandbox.read("build/CMakeFiles/main.dir/build.make").contains("sdfg-launch"));
}

#[test]
fn other_modes_presets_and_existing_trees_look_as_they_do_bare() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p NONE)\ninstall(FILES main.c DESTINATION .)");
    sandbox.write("script.cmake", "message(FATAL_ERROR \"${A}\")");
    sandbox.write("src/CMakePresets.json", r#"{"version": 3, "configurePresets": [{"name": "x", "binaryDir": "b"}]}"#);
    sandbox.run("cmake -S src -B build");
    for (arguments, reason) in [
        ("--version", None),
        ("-E echo --build", None),
        ("-DA=1 -P script.cmake", None),
        ("--install build --prefix $W/prefix", None),
        ("-S src --preset x", Some("configured")),
        ("-S src -B build --fresh", Some("configured")),
        ("build", Some("configured")),
        ("-S src -B build", Some("configured")),
        ("--no-such-option", Some("--no-such-option")),
        ("--build nowhere", Some("cannot read")),
    ] {
        let [bare, got] = ["cmake", "sdfg-launch cmake"].map(|cmake| {
            sandbox.run("rm -rf prefix");
            sandbox.output(&format!("{cmake} {arguments}"))
        });
        assert_eq!(got, bare, "{arguments}");
        match reason {
            Some(reason) => sandbox.expect_sentence(reason),
            None => assert!(sandbox.cmake_sentences().is_empty()),
        }
    }
}

#[test]
fn without_ptrace_it_runs_bare_and_says_why() {
    let (_, _) = (need!("cmake"), need!("strace"));
    let sandbox = Sandbox::with_lists(PROGRAM);
    let tracer = crate::entry::without_ptrace();
    assert!(sandbox.run(&format!("{tracer} {LAUNCHER} cmake -S src -B build")).contains("have been written"));
    assert!(sandbox.last_sentence().contains("recording needs ptrace"));
}

#[test]
fn without_ptrace_an_early_failure_leaves_nothing_of_ours() {
    let (_, _) = (need!("cmake"), need!("strace"));
    let sandbox = Sandbox::with_lists("message(FATAL_ERROR stop)\nproject(p NONE)");
    let tracer = crate::entry::without_ptrace();
    assert!(sandbox.fails(&format!("{tracer} {LAUNCHER} cmake -S src -B build")).contains("stop"));
    assert!(!sandbox.read("build/CMakeCache.txt").contains("sdfg-launch"));
    assert!(!sandbox.root.join("build/PreLoad.cmake").exists());
}

#[test]
fn without_cmake_it_says_so() {
    let mut sandbox = Sandbox::new();
    sandbox.set("PATH", sandbox.root.clone());
    assert!(sandbox.fails("sdfg-launch cmake .").contains("no cmake on PATH"));
}

#[test]
fn ending_the_shim_ends_cmake() {
    need!("cmake");
    let sandbox = Sandbox::with_lists(
        "project(p NONE)\nexecute_process(COMMAND sh -c \"echo $PPID > new && mv new pid\")\nwhile(1)\nexecute_process(COMMAND sleep 0.1)\nendwhile()",
    );
    let mut shim =
        sandbox.command("sdfg-launch cmake -S src -B build").stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until("CMake to start", || sandbox.root.join("pid").exists());
    sandbox.run(&format!("sh -c 'kill -TERM {}'", shim.id()));
    assert_eq!(shim.wait().unwrap().signal(), Some(15));
    let program = format!("/proc/{}/exe", sandbox.read("pid").trim());
    wait_until("CMake to end", || !Path::new(&program).exists());
}

#[test]
fn run_wins_over_a_virtual_environments_cmake() {
    let mut sandbox = Sandbox::with_lists(PROGRAM);
    let real = need!("cmake");
    sandbox.script("venv/bin/cmake", &format!("echo '-- from the environment'\n{real} \"$@\""));
    sandbox.prepend_path("venv/bin");
    sandbox.run("sdfg-launch run -- cmake -S src -B first");
    assert!(sandbox.run("sdfg-launch run -- cmake -S src -B build").contains("from the environment"));
    sandbox.expect_all_served();
}

#[test]
fn a_project_can_switch_the_launcher_on_itself() {
    need!("cmake");
    let include = concat!("include(\"", env!("CARGO_MANIFEST_DIR"), "/wrappers/SdfgLaunch.cmake\")");
    let mut sandbox = Sandbox::with_lists(&format!("{include}\n{PROGRAM}"));
    sandbox.use_tool(LAUNCHER);
    for (tree, options, is_on) in
        [("on", "", true), ("off", "-DUSE_SDFG_LAUNCH=OFF", false), ("own", "-DCMAKE_C_COMPILER_LAUNCHER=env", false)]
    {
        sandbox.run(&format!("cmake -S src -B {tree} {options}"));
        assert_eq!(sandbox.run(&format!("cmake --build {tree} --verbose")).contains(LAUNCHER), is_on, "{tree}");
    }
}
