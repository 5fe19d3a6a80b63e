//! Equal misses at the same time.

use crate::sandbox::{LAUNCHER, Sandbox, Step, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use sdfg_launch::journal::{Outcome, Via};
use std::process::Child;

/// Its assembler waits until the file `go` exists, if `hold` existed when it started. Each run adds a line to `runs`.
fn with_slow_compile() -> Sandbox {
    let mut t = Sandbox::new();
    let assembler = r#"
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        int main(int count, char **words) {
            for (int at = 1; at < count; at++) {
                if (strcmp(words[at], "-o")) continue;
                int is_held = !unlink("../hold");
                FILE *runs = fopen("../runs", "a");
                fputs("x", runs), fclose(runs);
                while (is_held && access("../go", F_OK)) usleep(10000);
                fputs("an object", fopen(words[at + 1], "w"));
            }
        }"#;
    t.write("tools/as.c", assembler);
    t.run("gcc tools/as.c -o tools/as");
    t.prepend_path("tools");
    // Without a trace, the assembler's own files stay out of the result.
    t.set("SDFG_LAUNCH_WITHOUT", "trace");
    t.write("a.c", "#include \"v.h\"\n");
    t.write("v.h", "int a;\n");
    t.write("../runs", "");
    t
}

fn start_held(t: &Sandbox, line: &str) -> Child {
    t.write("../hold", "");
    let child = t.command(line).spawn().unwrap();
    wait_until("the first compile", || t.read("../runs") == "x");
    child
}

fn has_claims_open(child: &Child) -> bool {
    // A descriptor can close while the others are listed.
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
    descriptors.flat_map(|it| it.path().read_link()).any(|path| path.to_string_lossy().contains("locks/claims"))
}

fn release(t: &Sandbox, mut child: Child) {
    t.write("../go", "");
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_second_of_two_equal_misses_takes_the_result_of_the_first() {
    let t = with_slow_compile();
    let first = start_held(&t, "sdfg-launch gcc -c a.c -o first.o");
    let mut second = t.command("sdfg-launch gcc -c a.c -o second.o").spawn().unwrap();
    wait_until("the second compile's wait", || has_claims_open(&second));
    release(&t, first);
    assert!(second.wait().unwrap().success());
    assert_eq!((t.read("../runs"), t.read("second.o")), ("x".into(), "an object".into()));
    let last = t.events().into_iter().max_by_key(|event| event.start_ms);
    Step(last.unwrap()).hit();
}

#[test]
fn a_miss_with_other_headers_than_the_one_that_it_waited_for_compiles_by_itself() {
    let mut t = with_slow_compile();
    for (checkout, name) in [("one", "a"), ("two", "b")] {
        t.write(format!("../{checkout}/.git/HEAD"), "");
        t.write(format!("../{checkout}/a.c"), "#include \"v.h\"\n");
        t.write(format!("../{checkout}/v.h"), format!("int {name};\n"));
    }
    t.cwd = t.home().join("one");
    let first = start_held(&t, "sdfg-launch gcc -c a.c");
    t.cwd = t.home().join("two");
    let mut second = t.command("sdfg-launch gcc -c a.c").spawn().unwrap();
    wait_until("the second compile's wait", || has_claims_open(&second));
    release(&t, first);
    assert!(second.wait().unwrap().success());
    assert_eq!(t.read("../runs"), "xx");
    let last = t.events().into_iter().max_by_key(|event| event.start_ms);
    Step(last.unwrap()).miss();
    // Both results stay under the one key.
    for checkout in ["one", "two"] {
        t.cwd = t.home().join(checkout);
        t.run("sdfg-launch gcc -c a.c");
        assert_eq!(t.last_step().0.outcome, Outcome::Hit(Via::Direct));
    }
}

#[test]
fn nobody_waits_for_a_compile_that_is_stopped_or_has_a_lower_priority() {
    for is_stopped in [true, false] {
        let t = with_slow_compile();
        let first = start_held(&t, &format!("nice -n {} {LAUNCHER} gcc -c a.c -o first.o", u8::from(!is_stopped)));
        if is_stopped {
            kill_process(Pid::from_child(&first), Signal::STOP).unwrap();
        }
        t.run("sdfg-launch gcc -c a.c -o second.o");
        assert!(t.last_step().0.wall_ms < 100_000, "it has waited until its patience ended");
        assert_eq!(t.read("../runs"), "xx");
        kill_process(Pid::from_child(&first), Signal::CONT).unwrap();
        release(&t, first);
    }
}
