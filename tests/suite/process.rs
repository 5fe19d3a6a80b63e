//! As a process, the launcher is never worse than the bare compiler.

use crate::faults::with_source;
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use sdfg_launch::reason::Reason;
use std::os::unix::process::ExitStatusExt;

fn has_ended(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/status", pid.trim())).map_or(true, |status| status.contains("zombie"))
}

#[test]
fn a_signal_reaches_the_compiler_s_stages_and_leaves_nothing_behind() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut t = with_source();
        t.script("bin/as", "[ \"$1\" = --version ] && exit\necho partial >a.o\necho $$ >../pid.new\nmv ../pid.new ../pid\nexec sleep 60");
        t.prepend_path("bin");
        // A shell's background job inherits SIGINT as ignored.
        let mut launcher = t.command(&format!("env --default-signal {LAUNCHER} gcc -c a.c")).spawn().unwrap();
        wait_until("the assembler", || t.home().join("pid").exists());
        kill_process(Pid::from_child(&launcher), signal).unwrap();
        assert_eq!(launcher.wait().unwrap().signal(), Some(signal.as_raw()));
        let status = format!("/proc/{}/status", t.read("../pid").trim());
        wait_until("its end", || std::fs::read_to_string(&status).map_or(true, |status| status.contains("zombie")));
        assert!(!t.root.join("a.o").exists());
        assert_eq!(std::fs::read_dir(t.cache().join("v1/local/scratch")).unwrap().count(), 0);
    }
}

#[test]
fn a_killed_launcher_leaves_no_compiler_behind() {
    let t = Sandbox::new();
    // The first compile is traced, and the second is not.
    for is_audited in [false, true] {
        t.write("a.c", "#include \"slow.h\"\n");
        t.run("sh -c 'rm -f slow.h; mkfifo slow.h'");
        let mut launcher = t.command("sdfg-launch gcc -c a.c").spawn().unwrap();
        // Opening the pipe returns once the compiler proper reads from it.
        let pipe = std::fs::File::options().write(true).open(t.root.join("slow.h")).unwrap();
        let driver = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", launcher.id())).unwrap();
        launcher.kill().and_then(|()| launcher.wait()).unwrap();
        wait_until("the driver's end", || has_ended(&driver));
        drop(pipe);
        assert!(!t.root.join("a.o").exists(), "{is_audited}");
        t.write("b.c", "int b;\n");
        t.compile("gcc -c b.c");
    }
}

#[test]
fn a_umask_that_locks_the_owner_out_leaves_the_cache_alone() {
    let t = with_source();
    for mask in ["177", "277", "444"] {
        let observe = |way: &str| {
            t.observe(&format!("sh -c 'umask {mask}; {way} gcc -pipe -MD -c a.c; ls -l a.[do] | cut -c1-10'"))
        };
        assert_eq!(observe(LAUNCHER), observe(""));
        assert!(!t.cache().exists(), "{mask}");
    }
    t.warm("gcc -MD -c a.c");
}

#[test]
fn no_limit_under_which_the_compiler_works_ends_the_launcher() {
    let t = with_source();
    for (limit, is_too_tight) in
        [("-f 100", true), ("-n 16", true), ("-v 200000", true), ("-s 256", true), ("-f 70000", false)]
    {
        t.run(&format!("bash -c 'ulimit {limit}; {LAUNCHER} gcc -c a.c && rm a.o'"));
        if is_too_tight {
            t.last_step().uncached(Reason::Limit);
        } else {
            t.last_step().miss();
        }
    }
}

#[test]
fn a_daemon_that_holds_the_terminal_is_not_waited_for() {
    need!("script");
    let t = with_source();
    // It ends when the test removes its folder.
    let daemon = "setsid sh -c 'while [ -e $0 ]; do sleep 0.1; done' $PWD/a.c </dev/null >/dev/null &";
    let gcc = t.script("bin/as", &format!("case \"$*\" in *a.o*) {daemon} esac\nexec /usr/bin/as \"$@\""));
    let folder = gcc.strip_suffix("as").unwrap();
    for tracer in ["", "strace -f -b execve -o /dev/null"] {
        t.run(&format!("timeout 60 script -qec '{tracer} {LAUNCHER} gcc -B{folder} -c a.c && rm a.o' /dev/null"));
    }
}

#[test]
fn messages_keep_their_order_where_the_two_streams_are_one() {
    need!("script");
    for joined in ["sh -c 'LINE 2>&1'", "sh -c 'LINE >log 2>&1; cat log'", "script -qec 'LINE' /dev/null"] {
        let t = with_source();
        t.script("bin/as", "echo one; echo two >&2; echo three; echo four >&2\nexec /usr/bin/as \"$@\"");
        let line = "gcc -Bbin/ -c a.c";
        // What was stored with the streams apart has no order.
        t.warm(line);
        let bare = t.run(&joined.replace("LINE", line));
        let through_launcher = || {
            assert_eq!(t.run(&joined.replace("LINE", &format!("{LAUNCHER} {line}"))), bare);
            t.last_step()
        };
        through_launcher().miss();
        through_launcher().hit();
        t.compile(line).hit();
    }
}

#[test]
fn a_result_that_printed_to_one_stream_is_right_for_joined_streams_too() {
    let t = Sandbox::new();
    t.write("a.c", "#warning careful\nint main(void) { return 0; }\n");
    for line in ["gcc -c a.c", "gcc a.c -o prog"] {
        t.run(&format!("sh -c '{LAUNCHER} {line} 2>&1'"));
        t.compile(line).hit();
    }
}

#[test]
fn messages_survive_a_write_to_dev_stderr() {
    let t = Sandbox::new();
    t.write("a.c", "int f(void) { int unused; return 0; }\n");
    for flag in ["-aux-info /dev/stderr", "-fdump-tree-gimple=/dev/stderr", "-aux-info /dev/stdout"] {
        (0..2).for_each(|_| drop(t.compile(&format!("gcc -Wall {flag} -c a.c"))));
    }
}

#[test]
fn probes_do_not_write_to_the_user_s_depfile() {
    let mut t = with_source();
    t.set("DEPENDENCIES_OUTPUT", "rules.d");
    t.compile("gcc -c a.c").uncached(Reason::Variable);
}

#[test]
fn background_jobs_are_few_and_give_way() {
    let mut t = with_source();
    // The server takes connections and never answers, so each upload waits.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    t.set("SDFG_LAUNCH_REMOTE", format!("http://{}/cache", server.local_addr().unwrap()));
    t.set("SDFG_LAUNCH_REMOTE_TIMEOUT", "20ms");
    t.set("SDFG_LAUNCH_RECACHE", "true");
    (0..5).for_each(|n| drop(t.run(&format!("sdfg-launch gcc -DN={n} -c a.c"))));
    let jobs = || -> Vec<String> {
        let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let ours = processes.filter(|process| process.join("cwd").read_link().is_ok_and(|folder| folder == t.root));
        ours.filter_map(|process| std::fs::read_to_string(process.join("stat")).ok()).collect()
    };
    let is_nice = |stat: &String| stat.rsplit_once(") ").unwrap().1.split(' ').nth(16) == Some("19");
    assert!(!jobs().is_empty());
    wait_until("at most two jobs that give way", || {
        Some(jobs()).is_some_and(|jobs| jobs.len() <= 2 && jobs.iter().all(is_nice))
    });
}

#[test]
fn the_scan_of_many_unused_headers_of_one_size_is_linear() {
    need!("strace");
    let t = Sandbox::new();
    let calls = [100, 400].map(|count| {
        (0..count).for_each(|n| drop(t.write(format!("h/{}.h", 1000 + n), format!("#define M{} 1\n", 1000 + n))));
        t.write(
            "a.c",
            String::from_iter((0..count).map(|n| format!("#if {}\n#include \"h/{}.h\"\n#endif\n", n % 2, 1000 + n))),
        );
        t.run(&format!("strace -o ../calls -e trace=file {LAUNCHER} gcc -c a.c"));
        t.last_step().miss();
        t.read("../calls").lines().count()
    });
    assert!(calls[1] < 5 * calls[0], "{calls:?}");
}
