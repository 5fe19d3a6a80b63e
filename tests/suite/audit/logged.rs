//! A known tool logs its own calls instead of stopping at each, and the trace is as complete as with stops.

use crate::sandbox::{LAUNCHER, Sandbox};
use sdfg_launch::reason::Reason;

const COMPILE: &str = "gcc -Bbin/ -save-temps -c a.c";

/// The start of a program that passes for an assembler. `look` adds the number in a file to `n`.
const START: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
char as_large_as_a_tool[40000] = {1};
volatile int n;
void *look(void *path) {
    char text[16] = "";
    int file = open(path, O_RDONLY);
    if (file >= 0 && read(file, text, 15) > 0) n += atoi(text);
    close(file);
    return 0;
}
void search(int count) {
    char name[32];
    for (int i = 0; i < count; i++) sprintf(name, "data/%d", i), look(name);
}
void on_signal(int number) { look("data/signal"); }
"#;

/// An assembler that runs `body`, and then defines a symbol as `n`.
fn with_assembler(body: &str, flags: &str) -> Sandbox {
    let t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.write("data/0", "0");
    t.write("bin/.keep", "");
    let end = r#"char symbol[32]; sprintf(symbol, "--defsym=n=%d", n);
        char *args[64] = {"/usr/bin/as", symbol};
        memcpy(args + 2, argv + 1, sizeof(char *) * (argc - 1));
        return execv(args[0], args);"#;
    t.write("tool.c", format!("{START}int main(int argc, char **argv) {{ search(3); {body} {end} }}\n"));
    t.run(&format!("gcc -w -pthread tool.c -o bin/as {flags}"));
    t
}

#[track_caller]
fn rests_on(t: &Sandbox, files: &[&str]) {
    t.warm(COMPILE);
    for file in files {
        t.write(file, "1");
        t.warm(COMPILE);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn thousands_of_calls_take_few_stops() {
    let count =
        r#"search(5000); struct rusage used; getrusage(RUSAGE_SELF, &used); printf("%ld", used.ru_nvcsw); fflush(0);"#;
    let t = with_assembler(count, "");
    let stops: u32 = t.run(&format!("{LAUNCHER} {COMPILE}")).parse().unwrap();
    assert!(t.last_step().used(sdfg_launch::technique::Technique::Trace) && stops < 500, "{stops}");
}

#[test]
fn no_call_is_lost_when_the_log_fills_or_the_code_cannot_be_patched() {
    for flags in ["", "-static"] {
        rests_on(&with_assembler("search(5000);", flags), &["data/0", "data/1700", "data/4999"]);
    }
}

#[test]
fn threads_and_children_of_a_patched_process_are_seen() {
    let body = r#"pthread_t thread; pthread_create(&thread, 0, look, "data/thread"); pthread_join(thread, 0);
        int status;
        if (!fork()) n = 0, look("data/fork"), _exit(n);
        wait(&status), n += WEXITSTATUS(status);
        if (!vfork()) look("data/vfork"), _exit(0);
        wait(0), look("data/last");"#;
    rests_on(&with_assembler(body, ""), &["data/thread", "data/fork", "data/vfork", "data/last"]);
}

#[test]
fn signals_in_the_middle_of_logging_lose_nothing() {
    let body = r#"signal(SIGALRM, on_signal);
        struct itimerval often = {{0, 300}, {0, 300}}, never = {0};
        setitimer(ITIMER_REAL, &often, 0), search(3000), raise(SIGALRM), setitimer(ITIMER_REAL, &never, 0);
        n = n > 0;"#;
    rests_on(&with_assembler(body, ""), &["data/signal", "data/2999"]);
}

#[test]
fn a_logged_path_is_relative_to_the_folder_of_its_call() {
    let body = r#"int home = open(".", O_RDONLY); chdir("data"), look("inner"), fchdir(home), look("outer");"#;
    rests_on(&with_assembler(body, ""), &["data/inner", "outer"]);
}

#[test]
fn a_file_that_is_read_and_then_replaced_counts_as_it_was() {
    let t = with_assembler(r#"look("a.lst"); close(creat("a.lst", 0666));"#, "");
    for text in ["1", "2", "1"] {
        t.write("a.lst", text);
        t.run(COMPILE);
        let bare = super::bytes(&t, "a.o");
        t.write("a.lst", text);
        t.run(&format!("{LAUNCHER} {COMPILE}"));
        assert!(super::bytes(&t, "a.o") == bare);
    }
}

#[test]
fn a_failed_write_of_a_known_tool_keeps_a_probe_s_failure_out() {
    let t = with_assembler(
        r#"int quiet = open("/dev/null", O_WRONLY); write(quiet, "a", 1); return write(9, "a", 1) < 0;"#,
        "",
    );
    t.write("conftest.c", "int x;\n");
    for _ in 0..3 {
        t.fails(&format!("sh -c '{LAUNCHER} gcc -Bbin/ -c conftest.c 9>/dev/full'"));
        t.last_step().uncached(Reason::CompileFailed);
    }
}

#[test]
fn a_failure_after_an_unusual_error_must_come_twice() {
    let t = with_assembler(r#"return read(open("data/0", O_RDONLY), 0, 1) < 0;"#, "");
    t.write("conftest.c", "int x;\n");
    crate::probes::fails_and_hits_the_third_time(&t, "gcc -Bbin/ -c conftest.c");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn nothing_is_stored_if_a_tool_is_killed_with_its_log() {
    let t = with_assembler(
        r#"if (argc == 1) look("data/lost"), raise(SIGKILL); if (!fork()) execl("bin/as", "as", NULL); wait(0);"#,
        "",
    );
    t.compile(COMPILE).uncached(Reason::CompileFailed);
}

#[test]
fn tools_that_start_programs_side_by_side_are_followed() {
    // Each copy has a log by the time that it becomes another program, while the others make files.
    let body = r#"char name[32];
        if (argc == 1) sprintf(name, "data/%d.tmp", getpid()), close(creat(name, 0666)), unlink(name), execl("/bin/true", "true", NULL);
        for (int i = 0; i < 40; i++) if (!fork()) execl("bin/as", "as", NULL);
        while (wait(0) > 0);"#;
    rests_on(&with_assembler(body, ""), &["data/2"]);
}

#[test]
fn a_tool_that_may_not_map_new_code_is_seen_by_its_stops() {
    let t = with_assembler("", "");
    // This is `PR_SET_MDWE`, which systemd's `MemoryDenyWriteExecute` uses.
    t.write(
        "deny.c",
        "int main(int argc, char **argv) { prctl(65, 1L, 0L, 0L, 0L); return execv(argv[1], argv + 1); }\n",
    );
    t.run("gcc -include sys/prctl.h -include unistd.h deny.c -o deny");
    t.run(&format!("./deny {LAUNCHER} {COMPILE}"));
    t.compile(COMPILE).hit();
    t.write("data/2", "1");
    t.compile(COMPILE).miss();
}
