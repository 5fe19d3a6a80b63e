//! `prefix = "distcc"`, against a real distccd.

use super::servers::Server;
use super::*;
use crate::need;
use crate::sandbox::wait_until;

const QUIET: &str = "gcc -O1 -c main.c";

fn project_on(farm: &Server) -> Sandbox {
    let mut sandbox = project("");
    sandbox.set("SDFG_LAUNCH_PREFIX", "distcc");
    sandbox.set("DISTCC_HOSTS", format!("127.0.0.1:{}", farm.port));
    sandbox.set("DISTCC_FALLBACK", "0");
    sandbox
}

#[track_caller]
fn assert_jobs(farm: &Server, expected: usize) {
    let jobs = || farm.read("log").matches("COMPILE_OK").count();
    wait_until("the farm's log", || jobs() >= expected);
    assert_eq!(jobs(), expected);
}

#[test]
fn misses_go_to_the_farm_and_are_stored_soundly() {
    let farm = Server::distccd(&need!("distccd"));
    let compilers = ["gcc", "gcc -MD", "gcc -MMD -MP", "/usr/bin/g++ -MD -MT x -MF x.d", "clang-16 -Werror"];
    for (index, compiler) in compilers.iter().enumerate() {
        let sandbox = project_on(&farm);
        let line = format!("{compiler} -O1 -Iearly -isystem late -c value.c -o value.o");
        sandbox.write("value.c", "#include <value.h>\nint value = VALUE;\n");
        sandbox.write("late/value.h", "#define VALUE 1\n");
        sandbox.warm(&line);
        sandbox.write("late/value.h", "#define VALUE 2\n");
        sandbox.compile(&line).miss();
        sandbox.write("early/value.h", "#define VALUE 3\n");
        sandbox.compile(&line).miss();
        sandbox.compile(&line).hit();
        assert_jobs(&farm, 3 * (index + 1));
    }
}

#[test]
fn no_precompiled_header_goes_to_the_farm() {
    let farm = Server::distccd(&need!("distccd"));
    let mut sandbox = project_on(&farm);
    sandbox.set("SDFG_LAUNCH_PCH", "eager");
    let edit = |sandbox: &Sandbox, value: u32| {
        sandbox.write("a.cpp", format!("#include <vector>\nint value = {value};\n"));
        sandbox.compile("g++ -c a.cpp").used_pch()
    };
    sandbox.set("SDFG_LAUNCH_PREFIX", "");
    assert!(edit(&sandbox, 1));
    sandbox.set("SDFG_LAUNCH_PREFIX", "distcc");
    assert!(!edit(&sandbox, 2));
    sandbox.set("SDFG_LAUNCH_PCH_HEADER", "<cstdio>");
    sandbox.write("b.cpp", "int say() { return std::puts(\"forced in\"); }\n");
    sandbox.run("sdfg-launch g++ -c b.cpp");
    assert!(!sandbox.last_step().used_pch());
    assert_jobs(&farm, 2);
    assert!(!farm.read("log").contains(sandbox.cache().to_str().unwrap()));
}

/// distcc compiles preprocessed text, so columns and debug information differ from the bare compiler's.
#[test]
fn a_farms_result_is_not_served_to_those_who_use_none() {
    let farm = Server::distccd(&need!("distccd"));
    let mut sandbox = project_on(&farm);
    sandbox.run("sdfg-launch gcc -g -Wall -c main.c");
    sandbox.run("sdfg-launch gcc -g -Wall -c main.c");
    assert_jobs(&farm, 1);
    sandbox.set("SDFG_LAUNCH_PREFIX", "");
    sandbox.compile("gcc -g -Wall -c main.c").miss();
}

#[test]
fn what_a_farm_would_lose_is_compiled_here() {
    let farm = Server::distccd(&need!("distccd"));
    let sandbox = project_on(&farm);
    sandbox.write("ignored.txt", "fun:answer\n");
    for line in [
        "gcc -g -gsplit-dwarf -c main.c",
        "gcc -fstack-usage -c main.c",
        "clang-16 -fsanitize=undefined -fsanitize-ignorelist=ignored.txt -c main.c",
    ] {
        sandbox.warm(line);
    }
    sandbox.compile("gcc -fdump-tree-original -c main.c");
    sandbox.compile(QUIET).miss();
    assert_jobs(&farm, 1);
}

#[test]
fn the_farms_own_complaints_are_not_replayed() {
    let farm = Server::distccd(&need!("distccd"));
    let mut sandbox = project_on(&farm);
    sandbox.env.remove("DISTCC_FALLBACK");
    sandbox.set("DISTCC_HOSTS", "127.0.0.1:nonsense");
    let first = sandbox.observe(&format!("sdfg-launch {COMPILE}"));
    assert!(first.stderr.contains("distcc[") && first.stderr.contains("unused"), "{}", first.stderr);
    sandbox.compile(COMPILE).hit();
}

#[test]
fn the_clock_and_errors_behave_as_without_a_farm() {
    let farm = Server::distccd(&need!("distccd"));
    let mut sandbox = project_on(&farm);
    sandbox.write("now.c", "const char *now = __TIME__;\n");
    sandbox.run("sdfg-launch gcc -c now.c");
    sandbox.last_step().uncached(sdfg_launch::reason::Reason::Clock);
    assert_jobs(&farm, 1);
    sandbox.env.remove("DISTCC_FALLBACK");
    sandbox.write("bad.c", "int bad = nothing;\n");
    assert!(sandbox.fails("sdfg-launch gcc -c bad.c").contains("'nothing' undeclared"));
}

#[test]
fn shims_on_the_path_do_not_loop_through_the_farm() {
    let farm = Server::distccd(&need!("distccd"));
    let mut sandbox = project_on(&farm);
    sandbox.run("sdfg-launch shims shims");
    sandbox.prepend_path("shims");
    sandbox.run(&format!("env {QUIET}"));
    sandbox.run(&format!("env {QUIET}"));
    assert_jobs(&farm, 1);
    let stats = sandbox.stats();
    assert_eq!([&stats["hits"], &stats["misses"], &stats["uncached"]], [1, 1, 0]);
}
