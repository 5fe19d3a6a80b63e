//! gcc's assembler, working beside the compiler.

use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, wait_until};
use sdfg_launch::technique::Technique;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

/// A sandbox in which `line` has had its audit.
fn audited(line: &str, source: &str) -> Sandbox {
    let t = Sandbox::new();
    t.write(source, "int first;\n");
    assert!(!t.compile(line).used(Technique::Pipe));
    t
}

#[test]
fn objects_depfiles_and_messages_are_the_bare_compiler_s() {
    for compiler in ["g++".to_owned(), need!("gcc/bin/g++")] {
        for flags in [
            "",
            "-O2 -g -MD -o b$.o",
            "-g -MMD -MP -MT x -MF b.d -ob.o",
            "-Wp,-MD,b.d -o b.o",
            "-MD",
            "-g -fsanitize=address,undefined -o b.o",
            "-flto -frandom-seed=1 -o b.o",
        ] {
            let line = format!("{compiler} -Wall {flags} -c a.cpp");
            let t = audited(&line, "a.cpp");
            for text in [
                "#include <vector>\nint f(std::vector<int> &v) { int unused; return v.at(1); }\n",
                "asm(\".text; only_assembly: nop\");\n",
                "",
                "int f() { return undeclared; }\n",
                "#include \"missing.h\"\n",
            ] {
                t.write("a.cpp", text);
                assert!(t.compile(&line).used(Technique::Pipe), "{line}: {text}");
            }
        }
    }
}

#[test]
fn it_goes_together_with_a_pch() {
    let line = "g++ -g -MD -c a.cpp";
    let mut t = audited(line, "a.cpp");
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("a.cpp", "#include <string>\nstd::string text;\n");
    let step = t.compile(line);
    assert!(step.used_pch() && step.used(Technique::Pipe), "{step:?}");
}

#[test]
fn cmake_s_list_of_modules_names_the_real_object() {
    let scanning = "-fmodules-ts -fmodule-mapper=a.modmap -MD -fdeps-format=p1689r5 -x c++";
    let line =
        format!("{} -std=c++20 -MT b.cpp.o -MF b.d {scanning} -o obj/b.cpp.obj -c src/a.cpp", need!("gcc/bin/g++"));
    let mut t = Sandbox::new();
    t.write("a.modmap", "$root .\n");
    t.write("obj/empty", "");
    for (edit, pch) in ["off", "off", "eager"].into_iter().enumerate() {
        t.set("SDFG_LAUNCH_PCH", pch);
        t.write("src/a.cpp", format!("#include <cstddef>\nint a = {edit};\n"));
        let step = t.compile(&line);
        assert_eq!(step.used(Technique::Pipe), edit > 0, "{step:?}");
    }
}

#[test]
fn the_old_object_is_kept_replaced_or_written_into_as_without_it() {
    let t = audited("gcc -c a.c", "a.c");
    let object = t.root.join("a.o");
    let compile = |text: &str| {
        t.write("a.c", text);
        t.output("sdfg-launch gcc -c a.c");
        assert!(t.last_step().used(Technique::Pipe), "{text}");
        object.metadata().unwrap()
    };
    let old = object.metadata().unwrap();
    assert_eq!(compile("mistake\n").ctime_nsec(), old.ctime_nsec());

    t.run("ln a.o other-name.o");
    assert_eq!(compile("int second;\n").nlink(), 1);
    assert!(t.run("nm other-name.o").contains("first"));

    t.run("sh -c ': >a.o; chmod 600 a.o'");
    assert_eq!(compile("int third;\n").permissions().mode() & 0o777, 0o600);
    assert!(t.run("nm a.o").contains("third"));
}

#[test]
fn a_compile_that_is_killed_leaves_the_old_object() {
    let line = "g++ -fconstexpr-loop-limit=2000000000 -fconstexpr-ops-limit=2000000000 -c a.cpp";
    let t = audited(line, "a.cpp");
    t.write("a.cpp", "constexpr int spin() { for (int n = 0; n < 2000000000; n++) {} return 0; }\nint a = spin();\n");
    let mut child = t.command(&format!("sdfg-launch {line}")).process_group(0).spawn().unwrap();
    let has_piped_object = || crate::sandbox::files_below(&t.cache()).keys().any(|path| path.ends_with("piped.o"));
    wait_until("the assembler", has_piped_object);
    t.run(&format!("sh -c 'kill -KILL -{}'", child.id()));
    child.wait().unwrap();
    assert!(t.run("nm a.o").contains("first"));
}

#[test]
fn a_source_of_which_the_assembler_speaks_runs_again_without_it() {
    // An error may have another cause, such as a full disk, and will be mended in any case.
    for (directive, piped_runs) in [(".warning", [1, 0]), (".error", [1, 1])] {
        let mut t = audited("gcc -Wall -c a.c", "a.c");
        let mut runs = Vec::new();
        for edit in 0..2 {
            t.write("a.c", format!("void f{edit}(void) {{ int unused; __asm__(\"{directive} \\\"mind\\\"\"); }}\n"));
            let log = t.home().join(format!("log{edit}"));
            t.set("SDFG_LAUNCH_LOG", &log);
            assert!(!t.compile("gcc -Wall -c a.c").used(Technique::Pipe));
            runs.push(std::fs::read_to_string(log).unwrap().matches("-pipe").count());
        }
        assert_eq!(runs, piped_runs, "{directive}");
    }
}

#[test]
fn an_assembler_that_would_not_have_run_prints_nothing() {
    let line = "gcc -Wall -Werror -c a.c";
    let t = audited(line, "a.c");
    t.write("a.c", "__asm__(\".print \\\"early\\\"\");\nint f(void) { int unset; return unset; }\n");
    assert!(!t.compile(line).used(Technique::Pipe));
}

#[test]
fn a_source_that_includes_its_stdin_is_compiled_once() {
    let t = audited("gcc -c a.c", "a.c");
    t.write("a.c", "#include \"/dev/stdin\"\n__asm__(\".warning\");\n");
    t.run(&format!("sh -c 'echo \"int from_stdin;\" | {LAUNCHER} gcc -c a.c'"));
    assert!(t.run("nm a.o").contains("from_stdin"));
}

#[test]
fn an_output_that_cannot_be_written_gives_the_assembler_s_own_message() {
    let t = audited("gcc -c a.c -o a.o", "a.c");
    t.write("a.c", "int second;\n");
    assert!(!t.compile("gcc -c a.c -o missing/a.o").used(Technique::Pipe));
}

#[test]
fn it_stands_aside_where_it_might_show() {
    for flags in ["-gsplit-dwarf", "--coverage", "-fstack-usage", "-S", "-frecord-gcc-switches"] {
        let line = format!("gcc -g -frandom-seed=1 {flags} -c a.c");
        let t = audited(&line, "a.c");
        t.write("a.c", "int second;\n");
        t.run(&format!("{LAUNCHER} {line}"));
        assert!(!t.last_step().used(Technique::Pipe), "{flags}");
    }
    for (name, value) in [("LANGUAGE", "en_US:de"), ("SDFG_LAUNCH_WITHOUT", "pipe")] {
        let mut t = audited("gcc -c a.c", "a.c");
        t.set(name, value);
        t.write("a.c", "int second;\n");
        assert!(!t.compile("gcc -c a.c").used(Technique::Pipe), "{name}");
    }
}

#[test]
fn another_assembler_gets_its_file() {
    let mut t = Sandbox::new();
    let assembler = r#"
        #include <stdio.h>
        #include <string.h>
        int main(int count, char **words) {
            for (int at = 1; at < count; at++)
                if (!strcmp(words[at], "-o")) fputs(strrchr(words[count - 1], '.'), fopen(words[at + 1], "w"));
        }"#;
    t.write("tools/as.c", assembler);
    t.run("gcc tools/as.c -o tools/as");
    t.prepend_path("tools");
    for edit in 0..2 {
        t.write("a.c", format!("int a{edit};\n"));
        assert!(!t.compile("gcc -c a.c").used(Technique::Pipe));
    }
}
