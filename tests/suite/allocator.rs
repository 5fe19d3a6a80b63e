//! The allocator that is preloaded into compilers and the assembler.

use crate::need;
use crate::sandbox::{Sandbox, skip, wait_until};
use sdfg_launch::technique::Technique;
use std::process::Stdio;

const CONTAINERS: &str = "#include <map>\n#include <string>\n";

fn has_huge_pages() -> bool {
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    setting.is_ok_and(|text| !text.contains("[never]"))
}

/// A sandbox in which `compiler` has had its audit, since the first compile of a kind gets no allocator.
fn audited(compiler: &str, source: &str) -> Option<Sandbox> {
    if !has_huge_pages() {
        skip("this kernel gives no transparent huge pages");
        return None;
    }
    let t = Sandbox::new();
    t.write(source, "int first;\n");
    t.compile(&format!("{compiler} -c {source}")).miss();
    Some(t)
}

#[test]
fn objects_warnings_and_errors_are_the_bare_compilers() {
    for compiler in ["g++".to_owned(), need!("gcc/bin/g++")] {
        let compiler = format!("{compiler} -g -Wall");
        let Some(mut t) = audited(&compiler, "a.cpp") else { return };
        let line = format!("{compiler} -c a.cpp");
        t.write(
            "a.cpp",
            format!("{CONTAINERS}int f(std::map<std::string, int> &m) {{ int unused; return m[\"a\"]; }}"),
        );
        assert!(t.compile(&line).used(Technique::Allocator));
        t.write("a.cpp", "int f() { return undeclared; }\n");
        assert!(t.compile(&line).used(Technique::Allocator), "an ordinary error is not compiled again");

        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("a.cpp", format!("{CONTAINERS}int g(std::map<std::string, int> &m) {{ return m[\"b\"]; }}"));
        let step = t.compile(&line);
        assert!(step.used_pch() && step.used(Technique::Allocator), "{step:?}");
    }
}

#[test]
fn clang_gets_it_too_and_runs_again_without_it_after_a_crash() {
    for compiler in ["clang++".to_owned(), need!("clang/bin/clang++")] {
        let compiler = format!("{compiler} -O2 -g -Wall -fno-crash-diagnostics");
        let Some(mut t) = audited(&compiler, "a.cpp") else { return };
        let line = format!("{compiler} -c a.cpp");
        t.write("a.cpp", format!("{CONTAINERS}int f(std::map<int, int> &m) {{ int unused; return m[1]; }}"));
        assert!(t.compile(&line).used(Technique::Allocator));
        t.write("a.cpp", "int f() { return undeclared; }\n");
        assert!(t.compile(&line).used(Technique::Allocator), "an ordinary error is not compiled again");

        t.write("a.cpp", "#pragma clang __debug crash\n");
        t.set("SDFG_LAUNCH_LOG", "debug");
        let crashed = t.observe(&format!("sdfg-launch {line}"));
        assert!(crashed.stderr.contains("runs again without the allocator"), "{}", crashed.stderr);
    }
}

#[test]
fn it_stays_out_of_the_key_and_stands_aside_where_it_is_not_wanted() {
    let Some(mut t) = audited("gcc", "a.c") else { return };
    t.write("a.c", "int with;\n");
    assert!(t.compile("gcc -c a.c").used(Technique::Allocator));
    let limited = "sh -c 'ulimit -v 8000000; exec \"$0\" gcc -c a.c' ".to_owned() + crate::sandbox::LAUNCHER;
    t.run(&limited);
    t.last_step().hit();
    t.write("a.c", "int limited;\n");
    t.run(&limited);
    assert!(!t.last_step().used(Technique::Allocator));

    for (name, value) in [("LD_PRELOAD", "libm.so.6"), ("MALLOC_PERTURB_", "7"), ("SDFG_LAUNCH_WITHOUT", "allocator")] {
        t.set(name, value);
        for edit in 0..2 {
            t.write("a.c", format!("int {name}{edit};\n"));
            assert!(!t.compile("gcc -c a.c").used(Technique::Allocator), "{name}");
        }
        t.env.remove(name);
    }
}

#[test]
fn a_toolchain_that_complains_of_the_library_gets_it_only_once() {
    let Some(mut t) = audited("gcc", "a.c") else { return };
    // It stands in for an assembler that is built for another processor, whose loader says much the same.
    let assembler = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(int count, char **words) {
            if (getenv("LD_PRELOAD")) {
                fprintf(stderr, "object '%s' cannot be preloaded: ignored.\n", getenv("LD_PRELOAD"));
                fputs("x", fopen("../complaints", "a"));
            }
            for (int at = 1; at < count; at++)
                if (!strcmp(words[at], "-o")) fputs("an object", fopen(words[at + 1], "w"));
        }"#;
    t.write("tools/as.c", assembler);
    t.run("gcc tools/as.c -o tools/as");
    t.prepend_path("tools");
    for edit in 0..4 {
        t.write("a.c", format!("int a{edit};\n"));
        assert!(!t.compile("gcc -c a.c").used(Technique::Allocator));
    }
    assert_eq!(t.read("../complaints"), "x");
}

#[test]
fn probes_links_and_fortran_get_it_and_are_still_stored() {
    let Some(t) = audited("gcc", "a.c") else { return };
    for edit in 0..2 {
        t.write("conftest.c", format!("int main(void) {{ return {edit}; }}\n"));
        t.write("a.f90", format!("subroutine a\n  print *, {edit}\nend\n"));
        t.run("gcc -c conftest.c -o main.o");
        for line in ["gcc -o conftest conftest.c", "gcc main.o -o app", "gfortran -c a.f90"] {
            let step = t.compile(line);
            step.miss();
            assert_eq!(step.used(Technique::Allocator), edit > 0, "{line}");
            t.compile(line).hit();
        }
    }
}

#[test]
fn a_script_that_appears_later_runs_once_and_never_sees_it() {
    for (tool, code) in [("ld", 0), ("ld", 3), ("as", 0)] {
        let Some(t) = audited("gcc", "a.c") else { return };
        let line = "gcc -Btools/ -o conftest conftest.c";
        t.write("tools/empty", "");
        for edit in 0..2 {
            t.write("conftest.c", format!("int main(void) {{ return {edit}; }}\n"));
            assert_eq!(t.compile(line).used(Technique::Allocator), edit > 0);
        }
        let script = format!("#!/bin/sh\necho \"[$LD_PRELOAD]\" >>../runs\n/usr/bin/{tool} \"$@\"\nexit {code}\n");
        t.write(format!("tools/{tool}"), script);
        t.run(&format!("sh -c 'chmod +x tools/{tool}; rm conftest'"));
        assert!(!t.compile(line).used(Technique::Allocator));
        assert_eq!(t.read("../runs"), "[]\n[]\n", "once bare, and once through the launcher");
    }
}

#[test]
fn a_traced_command_runs_again_without_it_after_a_crash() {
    let Some(mut t) = audited("clang", "a.c") else { return };
    let line = "sdfg-launch clang -fno-crash-diagnostics -c conftest.c";
    t.write("conftest.c", "int first;\n");
    t.run(line);
    t.write("conftest.c", "#pragma clang __debug crash\n");
    t.set("SDFG_LAUNCH_LOG", "debug");
    let crashed = t.observe(line);
    assert!(crashed.stderr.contains("runs again without the allocator"), "{}", crashed.stderr);
}

#[test]
fn a_probe_that_fails_to_link_runs_once() {
    for compiler in ["gcc", "clang"] {
        let Some(mut t) = audited(compiler, "a.c") else { return };
        let line = format!("sdfg-launch {compiler} -o conftest conftest.c");
        t.write("conftest.c", "int main(void) { return 0; }\n");
        t.run(&line);
        t.write("conftest.c", "int absent(void);\nint main(void) { return absent(); }\n");
        t.set("SDFG_LAUNCH_LOG", "debug");
        let failed = t.observe(&line);
        assert!(failed.stderr.contains("undefined reference") && !failed.stderr.contains("runs again"), "{compiler}");
        assert!(t.last_step().used(Technique::Allocator), "{compiler}");
    }
}

#[test]
fn a_traced_compile_gets_it_once_its_kind_has_run_only_known_tools() {
    let Some(t) = audited("gcc", "a.c") else { return };
    t.write("tools/as", "#!/bin/sh\necho \"preloaded: $LD_PRELOAD\" >&2\nexec /usr/bin/as \"$@\"\n");
    t.run("chmod +x tools/as");
    for edit in 0..3 {
        t.write("a.cpp", format!("int f() {{ return {edit}; }}\n"));
        assert_eq!(t.compile("g++ -std=c++20 -fmodules-ts -c a.cpp").used(Technique::Allocator), edit > 0);
        assert!(!t.compile("g++ -std=c++20 -fmodules-ts -Btools -c a.cpp").used(Technique::Allocator));
    }
    t.compile("g++ -std=c++20 -fmodules-ts -c a.cpp").hit();
}

/// A kernel that cannot keep a file on huge pages must say that the request is invalid.
#[test]
fn a_compiler_that_runs_often_is_moved_to_huge_pages() {
    let Some(mut t) = audited("gcc", "a.c") else { return };
    let log = t.write("../log", "");
    t.set("SDFG_LAUNCH_LOG", &log);
    t.run(
        "sh -c 'mkdir tools && dd bs=4k if=$(gcc -print-prog-name=cc1) of=tools/cc1 conv=fsync && chmod +x tools/cc1'",
    );
    let answer = |t: &Sandbox| Some(t.read(&log).split_once("tools/cc1: ")?.1.lines().next()?.to_owned());
    for without in ["huge_code", "pipe"] {
        assert_eq!(answer(&t), None);
        t.set("SDFG_LAUNCH_WITHOUT", without);
        for edit in 0..5 {
            t.write("a.c", format!("int {without}_{edit};\n"));
            t.compile("gcc -B$W/tools/ -c a.c").miss();
        }
    }
    wait_until("the job has asked the kernel", || answer(&t).is_some());
    if answer(&t).unwrap().contains("InvalidInput") {
        return;
    }
    // It waits for its source, with its code mapped.
    let mut compiler = t.command("tools/cc1 -quiet -o /dev/null").stdin(Stdio::piped()).spawn().unwrap();
    let memory = || t.read(format!("/proc/{}/smaps_rollup", compiler.id()));
    wait_until("the code is on huge pages", || {
        memory().lines().any(|it| it.starts_with("FilePmd") && !it.ends_with(" 0 kB"))
    });
    assert!(compiler.wait().unwrap().success());
}
