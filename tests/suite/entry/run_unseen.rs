//! What runs under `run` sees and does what it would without it.

use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, wait_until};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::os::unix::process::CommandExt;

/// Runs a shell script bare and under `run`, and returns what both printed.
#[track_caller]
fn same_as_bare(sandbox: &Sandbox, script: &str) -> String {
    let script = sandbox.script("story", script);
    let [bare, got] = ["env", "sdfg-launch run --"].map(|way| sandbox.output(&format!("{way} {script}")));
    assert_eq!(got, bare);
    String::from_utf8_lossy(&[got.stdout, got.stderr].concat()).into()
}

#[test]
fn the_environment_and_a_compilers_own_name_and_state_are_as_bare() {
    let mut sandbox = Sandbox::new();
    // The launcher then becomes the compiler, and leaves the process as it got it.
    sandbox.set("SDFG_LAUNCH_DISABLE", "1");
    same_as_bare(&sandbox, "command -v cc gcc-ar cmake; env | grep -v ^SDFG_LAUNCH_BUILD= | sort; ls /proc/self/fd");
    sandbox.write("main.c", "int main(void) { return 0; }\n");
    sandbox.script("show", "grep -E '^(TracerPid|Seccomp|NoNewPrivs|SigBlk):' /proc/$PPID/status >&2; exec \"$@\"");
    let printed =
        same_as_bare(&sandbox, "cc -wrapper ./show main.c -o main; gcc -### main.o 2>&1 | grep ^COLLECT_GCC=");
    assert!(printed.contains("Seccomp:") && printed.contains("COLLECT_GCC=gcc\n"), "{printed}");
}

#[test]
fn long_empty_and_binary_arguments_arrive() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "const char *s = S;\n");
    same_as_bare(&sandbox, "cc \"-DS=\\\"$(printf 'a \\377')\\\"\" -I '' $(seq -f -UX%g 8000) -S a.c && cksum a.s");
    assert_eq!(sandbox.events().len(), 1);
}

#[test]
fn sanitizers_and_debuggers_work() {
    let (_, _) = (need!("gdb"), need!("strace"));
    let sandbox = Sandbox::new();
    sandbox.write(
        "leak.c",
        "#include <stdlib.h>\nint main(int n, char **v) { return n > 1 ? system(v[1]) : !malloc(7); }\n",
    );
    sandbox.run("gcc -fsanitize=address leak.c -o leak");
    // A project's test may be a program whose name we follow.
    sandbox.run("cp leak ninja");
    let leaks = "for test in leak ninja; do ./$test 2>&1 | grep -o 'detected memory leaks\\|ptrace'; done";
    let preloaded = "LD_PRELOAD=$(gcc -print-file-name=libasan.so) bash -c : 2>&1 | grep -c ptrace";
    let debuggers = "strace -e trace=exit_group true; gdb -nx -batch -ex run true 2>&1 | grep -o 'exited normally'";
    let printed = same_as_bare(&sandbox, &[leaks, preloaded, debuggers].join("\n"));
    if crate::cmake_shim::can_record() {
        assert!(printed.starts_with("detected memory leaks\ndetected memory leaks\n0\nexited normally"), "{printed}");
        sandbox.run("sdfg-launch run -- ./leak true");
        sandbox.run("sdfg-launch run -- strace -o /dev/null true");
    }
}

/// Debian installs `sudo` readable, and Red Hat does not.
#[test]
fn a_privileged_program_gets_its_privileges() {
    need!("setpriv");
    let sandbox = Sandbox::new();
    let as_user = match rustix::process::geteuid().is_root() {
        true => "setpriv --reuid=65534 --regid=65534 --clear-groups",
        false => "env",
    };
    sandbox.run("chmod 755 ..");
    sandbox.run(&format!("install {LAUNCHER} sdfg-launch"));
    for mode in ["4755", "4111", "111"] {
        sandbox.run(&format!("install -m {mode} /usr/bin/env own-sudo"));
        let line =
            "sh -c './own-sudo \"A=b c\" sh -pc \"id -u; echo \\$A; grep TracerPid /proc/self/status\"; echo $?'";
        assert_eq!(
            sandbox.run(&format!("{as_user} ./sdfg-launch run -- {line}")),
            sandbox.run(&format!("{as_user} {line}"))
        );
    }
}

#[test]
fn a_daemon_does_not_hold_it_up_and_lives_on() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int a;\n");
    let daemon = "for i in $(seq 600); do [ -e go ] && break; sleep 0.05; done; cc -c a.c";
    sandbox.run(&format!("sdfg-launch run -- sh -c '({daemon}) > /dev/null 2>&1 &'"));
    assert!(!sandbox.root.join("a.o").exists());
    sandbox.write("go", "");
    wait_until("the daemon's work", || sandbox.root.join("a.o").exists());
}

#[test]
fn a_job_can_be_stopped_and_continued_and_gets_every_kind_of_signal() {
    need!("bash");
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int a;\n");
    sandbox.write("job", "trap 'cc -c a.c; exit 3' RTMIN+2; echo $$ > new; mv new pid; while :; do sleep 0.02; done");
    let mut run = sandbox.command("sdfg-launch run -- bash job").process_group(0).spawn().unwrap();
    wait_until("the job", || sandbox.root.join("pid").exists());
    let (group, shell) = (Pid::from_child(&run), Pid::from_raw(sandbox.read("pid").trim().parse().unwrap()).unwrap());
    let is_stopped = |pid: Pid| sandbox.read(format!("/proc/{}/status", pid.as_raw_nonzero())).contains("stop");
    kill_process_group(group, Signal::TSTP).unwrap();
    wait_until("both to stop", || is_stopped(group) && is_stopped(shell));
    sandbox.run(&format!("bash -c 'kill -RTMIN+2 {}'", shell.as_raw_nonzero()));
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(!sandbox.root.join("a.o").exists());
    // The job can go on while `run` itself is stopped.
    sandbox.run(&format!("sh -c 'kill -CONT {0} $(cat /proc/{0}/task/{0}/children)'", shell.as_raw_nonzero()));
    wait_until("the compile", || sandbox.root.join("a.o").exists());
    kill_process(group, Signal::CONT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
}

#[test]
fn the_build_goes_on_if_the_tracer_dies_or_the_launcher_is_gone() {
    if crate::cmake_shim::can_record() {
        let sandbox = Sandbox::new();
        sandbox.write("a.c", "int a;\n");
        let end_tracer = "kill -KILL $(grep TracerPid /proc/$$/status | cut -f2 | grep -vx 0)";
        sandbox.run(&format!("sdfg-launch run -- sh -ec '{end_tracer}; cc -c a.c; rm a.o'"));
        sandbox.run(&format!("install {LAUNCHER} sdfg-launch"));
        sandbox.run("$W/sdfg-launch run -- sh -ec 'rm sdfg-launch; cc -c a.c; rm a.o'");
        assert!(sandbox.events().is_empty());
    }
}
