//! The probes of autoconf, Kbuild and Meson.

use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox};
use sdfg_launch::reason::Reason;

#[track_caller]
pub fn fails_and_hits_the_third_time(t: &Sandbox, line: &str) {
    t.compile(line).uncached(Reason::CompileFailed);
    t.warm(line);
}

/// Only on x86-64 are the results of calls checked in a probe's first run.
#[track_caller]
fn fails_and_hits(t: &Sandbox, line: &str) {
    if cfg!(target_arch = "x86_64") { t.warm(line) } else { fails_and_hits_the_third_time(t, line) }
}

#[test]
fn autoconf_s_probes_hit_and_a_failure_ends_when_the_missing_file_appears() {
    crate::inputs::for_each_compiler(|t, cc| {
        t.write("conftest.cpp", "#include <v.h>\nextern int v;\nint main() { return v + V; }\n");
        let lines = ["-c", "-E", "-fsyntax-only", "-o conftest -Llib -lv"]
            .map(|flags| format!("{cc} -Iearly -Ilate conftest.cpp {flags}"));
        lines.iter().for_each(|line| fails_and_hits(&t, line));
        t.write("late/v.h", "#define V 1\n");
        lines[..3].iter().for_each(|line| t.warm(line));
        fails_and_hits(&t, &lines[3]);
        t.write("lib/v.c", "int v;\n");
        t.run("gcc -shared -fPIC lib/v.c -o lib/libv.so");
        t.warm(&lines[3]);
        assert!(t.root.join("conftest").exists());
        t.write("early/v.h", "#define V 2\n");
        lines.iter().for_each(|line| drop(t.compile(line).miss()));
        assert_eq!((&t.stats()["probe_hits"], &t.stats()["hits"]), (&9.into(), &0.into()));
    });
}

#[test]
fn kbuild_s_probes_hit_whatever_their_folder_is_called() {
    let t = Sandbox::new();
    for (flag, pid) in ["-mno-red-zone", "-mno-such-flag", "-fno-such-flag"].iter().zip(1..) {
        let steps = [pid, 1000 + pid, 2000 + pid].map(|pid| {
            t.write(format!(".tmp_{pid}/.keep"), "");
            let step = t.compile(&format!("gcc -Werror {flag} -c -x c /dev/null -o .tmp_{pid}/tmp"));
            t.run(&format!("rm -r .tmp_{pid}"));
            step
        });
        steps[2].hit();
    }
    t.warm("gcc -S -x c /dev/null -o /dev/null");
}

#[test]
fn a_probe_of_a_target_flag_runs_the_compiler_only_once() {
    let mut t = Sandbox::new();
    t.write("conftest.c", "int x;\n");
    t.compile("gcc -c conftest.c").miss();
    t.set("SDFG_LAUNCH_LOG", t.root.join("../log"));
    fails_and_hits(&t, "gcc -mno-such-flag -c conftest.c -o a.o");
    t.compile("gcc -mno-such-flag -c -x c /dev/null -o b.o");
    let log = t.read("../log");
    let runs = Vec::from_iter(log.lines().filter(|line| line.contains("] run ")));
    assert!(runs.len() >= 2 && runs.iter().all(|run| run.ends_with("a.o") || run.ends_with("b.o")), "{log}");
}

#[test]
fn a_second_meson_setup_hits() {
    need!("meson");
    let mut t = Sandbox::new();
    t.set("CC", format!("{} gcc", LAUNCHER));
    let checks = "cc.has_header('absent.h'), cc.has_function('qsort'), cc.has_function('absent'), cc.sizeof('long')";
    t.write("meson.build", format!("project('p', 'c')\ncc = meson.get_compiler('c')\nmessage({checks})\n"));
    for _ in 0..3 {
        t.run("sh -c 'rm -rf build'");
        t.run("sdfg-launch stats --zero");
        assert!(t.run("meson setup build").contains("Message: false true false 8"));
    }
    assert!(t.stats()["probe_hits"].as_u64() >= Some(4) && t.stats()["probe_misses"] == 0, "{:#?}", t.events());
}

#[test]
fn a_failure_that_may_pass_or_is_no_probe_s_comes_from_the_compiler() {
    let t = Sandbox::new();
    t.write("a.c", "int x = y;\n");
    t.write("conftest.c", "int x;\n");
    // Every write to this descriptor fails as on a full disk.
    t.script("bin/as", "echo object >&3 2>/dev/null");
    for _ in 0..3 {
        t.compile("gcc -c a.c").uncached(Reason::CompileFailed);
        t.fails(&format!("sh -c '{LAUNCHER} gcc -Bbin/ -c conftest.c 3>/dev/full'"));
        t.last_step().uncached(Reason::CompileFailed);
    }
}

#[test]
fn a_failure_in_which_a_script_had_a_part_must_come_twice() {
    let t = Sandbox::new();
    t.write("conftest.c", "int x;\n");
    t.script("bin/as", "exit 1");
    fails_and_hits_the_third_time(&t, "gcc -Bbin/ -c conftest.c");
}

#[test]
fn a_probe_is_cached_as_a_plain_compile_once_tracing_is_no_longer_permitted() {
    need!("strace");
    let t = Sandbox::new();
    let line = "gcc -c conftest.c -o a.o";
    t.write("conftest.c", "int x;\n");
    t.warm(line);
    t.write("conftest.c", "int y;\n");
    crate::audit::without_ptrace(&t, line).uncached(Reason::Untraceable);
    crate::audit::without_ptrace(&t, line).miss();
    crate::audit::without_ptrace(&t, line).hit();
}

#[test]
fn a_linker_that_lacks_a_library_fails_only_until_it_is_there() {
    let t = Sandbox::new();
    t.write("z.c", "int z;\n");
    t.write("tools/ld.c", "extern int z;\nint main(void) { return z; }\n");
    t.write("conftest.c", "int main(void) { return 0; }\n");
    t.run("gcc -shared -fPIC z.c -Wl,-soname,libz.so.99 -o libz.so.99");
    t.run("gcc tools/ld.c libz.so.99 -Wl,-rpath,tools -o tools/ld");
    (0..3).for_each(|_| t.compile("gcc -Btools conftest.c -o conftest").uncached(Reason::CompileFailed));
    t.run("cp libz.so.99 tools");
    t.compile("gcc -Btools conftest.c -o conftest");
}

#[test]
fn a_probe_whose_text_cannot_be_written_fails() {
    let t = Sandbox::new();
    t.write("conftest.c", "int a;\n");
    t.warm("gcc -E conftest.c");
    assert!(t.fails(&format!("sh -c '{LAUNCHER} gcc -E conftest.c >/dev/full'")).contains("No space left"));
}

#[test]
fn a_failure_holds_only_under_the_same_limits() {
    let t = Sandbox::new();
    t.write("conftest.c", "int x = y;\n");
    fails_and_hits(&t, "gcc -c conftest.c");
    t.fails(&format!("prlimit --nofile=200 {LAUNCHER} gcc -c conftest.c"));
    t.last_step().miss();
}

#[test]
fn a_failure_to_write_ends_when_the_folder_appears() {
    let t = Sandbox::new();
    t.write("conftest.c", "int x;\n");
    let line = "gcc -c conftest.c -MD -MF sub/conftest.d";
    (0..3).for_each(|_| t.compile(line).uncached(Reason::CompileFailed));
    t.run("mkdir sub");
    t.warm(line);
}
