//! Each compiler gives its bare result on the farm, and what belongs to this machine stays here.

use super::*;
use crate::farm_project;
use crate::need;
use crate::sandbox::LAUNCHER;
use sdfg_launch::reason::Reason;

const CXX: &str =
    "#include <vector>\n#include \"late/value.h\"\nint size() { int unused; return std::vector<int>(VALUE).size(); }";

#[test]
fn gcc_gives_its_objects_side_files_and_messages() {
    let mut project = farm_project!();
    project.set("LANG", "C.UTF-8");
    project.second_miss("g++ -O2 -g -Wall -MD -c a.cpp -o a.o", "a.cpp", CXX).travelled();
    project.write("flags", "-g -gsplit-dwarf -fstack-usage");
    project.second_miss("g++ @flags -MMD -MP -MF a.deps.d -c a.cpp", "a.cpp", "#include \"late/value.h\"").travelled();

    // Debug information has the working directory as `PWD` spells it.
    std::fs::create_dir(project.root.join("real")).unwrap();
    std::os::unix::fs::symlink(project.root.join("real"), project.root.join("link")).unwrap();
    project.cd("link");
    project.second_miss("g++ -g -S ../a.cpp", "a.cpp", "const char *file = __FILE__;").travelled();
    assert!(project.read("real/a.s").contains("/work/link"));
}

#[test]
fn a_toolchain_outside_the_systems_folders_travels_too() {
    let (gcc, project) = (need!("gcc/bin/gcc"), farm_project!());
    project
        .second_miss(&format!("{gcc} -O2 -g -Wall -c a.c"), "a.c", "#include <stdio.h>\nstatic int unused;")
        .travelled();
}

#[test]
fn clang_and_its_automatic_pch_travel() {
    let (clang, mut project) = (need!("clang++-16"), farm_project!());
    project.second_miss(&format!("{clang} -O2 -g -Wall -MD -c a.cpp -o a.o"), "a.cpp", CXX).travelled();
    let line = format!("{clang} -O2 -Wall -MMD -c a.cpp -o a.o");

    // The server makes one inode of equal files, which clang would take for one header.
    ["one.h", "two.h"].iter().for_each(|name| _ = project.write(name, "#pragma once\n1,\n"));
    project.second_miss(&line, "a.cpp", "int list[] = {\n#include \"one.h\"\n#include \"two.h\"\n};").travelled();

    project.set("SDFG_LAUNCH_PCH", "eager");
    project.edit_to("a.cpp", CXX);
    let step = project.compile(&line);
    step.travelled();
    assert!(step.used_pch(), "{step:?}");
}

#[test]
fn a_projects_own_pch_travels_as_cmake_makes_it() {
    let (clang, project) = (need!("clang-16"), farm_project!());
    project.write("all.h", "#include <stddef.h>\n#include \"late/value.h\"\n");
    project.write("all.c", "");
    let forced = "-Xclang -include -Xclang $W/all.h";
    project.run(&format!("{clang} -Xclang -emit-pch {forced} -x c-header -c all.c -o all.pch"));
    let line = format!("{clang} -Xclang -include-pch -Xclang $W/all.pch {forced} -MD -c a.c");
    project.second_miss(&line, "a.c", "size_t value = VALUE;").travelled();
    project.edit_to("b.c", "");
    project.compile(&line.replace("a.c", "b.c")).travelled();

    project.run("gcc -c all.h");
    project.second_miss("gcc -Winvalid-pch -include all.h -MD -c a.c", "a.c", "size_t value = VALUE;").travelled();
}

#[test]
fn gccs_automatic_pch_is_sent_once() {
    let mut project = farm_project!();
    let line = "g++ -g -Wall -MD -c a.cpp -o a.o";
    project.second_miss(line, "a.cpp", CXX).travelled();
    let relay = relay::Relay::before(project.server.port);
    project.use_port(relay.port);
    project.set("SDFG_LAUNCH_PCH", "eager");
    for _ in 0..2 {
        project.edit_to("a.cpp", CXX);
        let step = project.compile(line);
        step.travelled();
        assert!(step.used_pch(), "{step:?}");
        assert_eq!(relay.requests("Write").len(), 1);
    }
}

#[test]
fn nvcc_travels_with_the_times_of_its_sources() {
    let (nvcc, project) = (need!("cuda13/bin/nvcc"), farm_project!());
    let line = format!("{nvcc} -O2 -lineinfo -MD -MF a.d -c a.cu -o a.o");
    project.edit_to("a.cu", "");
    project.run(&format!("sdfg-launch {line}"));
    project.edit_to("a.cu", "#include \"late/value.h\"\n__global__ void kernel(int *p) { int unused; *p = VALUE; }");
    project.run("touch -d 2020-02-02 a.cu");
    project.compile_with(&line, crate::nvcc::blur).travelled();
}

#[test]
fn the_processor_the_clock_and_a_preloaded_library_are_this_machines() {
    let mut project = farm_project!();
    project.second_miss("gcc -O2 -march=native -c a.c", "a.c", "").stayed("this machine's processor");
    project.write("specs", "*self_spec:\n+ -march=native\n");
    project.second_miss("gcc -O2 -specs=$W/specs -c a.c", "a.c", "").stayed("this machine's processor");

    let step = project.second_miss("gcc -c a.c", "a.c", "#define PASTE(a, b) a##b\nchar *t = PASTE(__TIME, STAMP__);");
    step.stayed("it reads the clock");
    step.uncached(Reason::Clock);
    project.second_miss("gcc -c a.c", "a.c", "asm(\".incbin \\\"late/value.h\\\"\");").stayed("no plain compile");

    project.set("LD_PRELOAD", "libm.so.6");
    project.second_miss("gcc -c a.c", "a.c", "").stayed("LD_PRELOAD");
}

#[test]
fn messages_look_as_they_do_on_this_terminal() {
    let mut project = farm_project!();
    project.set("TERM", "xterm");
    let on_terminal = |project: &Project, launcher: &str| {
        project.run(&format!("script -qec 'stty cols 50; {launcher} gcc -Wall -c a.c' /dev/null"))
    };
    let warns = format!("void f(void) {{ {} int unused; }}", "; ".repeat(40));
    for _ in 0..2 {
        project.edit_to("a.c", &warns);
        let bare = on_terminal(&project, "");
        assert!(bare.contains("\x1b[") && !bare.contains("void f(void) {"), "{bare}");
        assert_eq!(on_terminal(&project, LAUNCHER), bare);
    }
    project.last_step().travelled();

    project.set("LANG", "de_DE.UTF-8");
    project.second_miss("gcc -Wall -c a.c", "a.c", "").travelled();
    project.second_miss("gcc -Wall -c a.c", "a.c", &warns).stayed("a worker would print differently");
}
