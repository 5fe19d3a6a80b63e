//! A command that reads a pipe runs once, and one that only just fits the system's limits still runs.

use crate::sandbox::{LAUNCHER, Sandbox};
use sdfg_launch::reason::Reason;

#[test]
fn what_comes_through_a_pipe_reaches_the_compiler() {
    let t = Sandbox::new();
    t.write("main.c", "int main(void) { return 0; }\n");
    t.run("mkfifo pipe");
    for (text, args) in [
        ("#error piped", "-x c -c /dev/stdin -o a.o"),
        ("#error piped", "-c main.c -include/dev/fd/0"),
        ("#error piped", "main.c -imacros /dev/stdin -o program"),
        ("-lpiped", "main.c -fuse-ld=lld -Wl,@pipe -o program"),
        ("-lpiped", "main.c -fuse-ld=lld -Wl,@/dev/stdin -o program"),
        ("ASSERT(0, piped)", "main.c -Wl,-T,/dev/stdin -o program"),
    ] {
        let feed = if args.contains("pipe") { ">pipe &" } else { "|" };
        // Of the linkers, only lld reads its arguments from a pipe, and gcc's `collect2` would open it first.
        let cc = if args.contains("lld") { crate::need!("clang") } else { "gcc".into() };
        t.write("build", format!("echo '{text}' {feed} timeout 20 {LAUNCHER} {cc} {args}\n"));
        assert!(t.fails("sh build").contains("piped"), "{args}");
        t.last_step().uncached(Reason::Stdin);
    }
}

#[test]
fn a_source_that_includes_its_stdin_is_compiled_once() {
    let t = Sandbox::new();
    t.write("a.c", "#include \"/dev/stdin\"\n");
    t.write("build", format!("echo '#error piped' | {LAUNCHER} {} -c a.c\n", crate::need!("clang")));
    assert!(t.fails("sh build").contains("piped"));
}

#[test]
fn a_header_that_includes_stdin_gets_it_in_the_run_that_counts() {
    // Each of these has the launcher compile twice.
    for rest in ["__asm__(\".warning\");", "const char *made = __TIMESTAMP__;"] {
        for first in ["sdfg-launch gcc -c first.c", "true"] {
            let t = Sandbox::new();
            t.write("first.c", "int audited;\n");
            t.run(first);
            t.write("a.h", "#include \"/dev/stdin\"\n");
            t.write("a.c", format!("#include \"a.h\"\n{rest}\n"));
            t.run(&format!("sh -c 'echo \"int from_stdin;\" | {LAUNCHER} gcc -c a.c'"));
            assert!(t.run("nm a.o").contains("from_stdin"), "{rest}");
        }
    }
}

#[test]
fn a_link_whose_script_fails_on_stdin_leaves_no_program() {
    let t = Sandbox::new();
    crate::need!("ld.lld");
    t.write("main.c", "int main(void) { return 0; }\n");
    t.write("script.ld", "INCLUDE /dev/stdin\n");
    t.write("build", format!("echo 'piped(' | {LAUNCHER} gcc -fuse-ld=lld main.c script.ld -o program\n"));
    assert!(t.fails("sh build").contains("piped"));
    t.fails("test -e program");
}

#[test]
fn a_loop_that_reads_its_sources_from_a_pipe_is_cached_and_loses_none() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    t.write("b.c", "int b;\n");
    t.write("build", format!("ls *.c | while read source; do {LAUNCHER} gcc -c $source; done\n"));
    t.run("sh build");
    t.compile("gcc -c a.c").hit();
    t.compile("gcc -c b.c").hit();
}

#[test]
fn our_own_flags_never_make_a_command_too_long() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    let fits = |length: usize| {
        t.write("flags", format!("-DA={} -DB={}", "a".repeat(100_000), "b".repeat(length)));
        t.output("gcc @flags -c a.c").status.success()
    };
    let longest = Vec::from_iter(25_000..35_000).partition_point(|&length| fits(length)) + 25_000 - 1;
    assert!(!fits(longest + 1) && fits(longest));
    t.compile("gcc @flags -c a.c");
}

#[test]
fn a_compile_whose_stderr_is_closed_ends_as_it_does_bare() {
    let t = Sandbox::new();
    t.write("a.c", "void f(void) { int unused; }\n");
    t.warm("gcc -Wall -c a.c");
    let status = |launcher: &str| t.output(&format!("sh -c '{launcher} gcc -Wall -c a.c 2>&-'")).status;
    assert_eq!(status(crate::sandbox::LAUNCHER), status(""));
}

#[test]
fn a_closed_stdout_fails_a_probe_as_it_does_bare() {
    let t = Sandbox::new();
    t.write("conftest.c", "int a;\n");
    t.warm("gcc -E conftest.c");
    for launcher in ["", "sdfg-launch"] {
        assert!(!t.output(&format!("sh -c '{launcher} gcc -E conftest.c >&-'")).status.success(), "{launcher}");
    }
}
