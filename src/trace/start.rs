//! Starts a program under ptrace and the filter.

use super::Streams;
use super::calls::{self, Watched};
use super::filter::filter;
use super::tracee::{Stop, Tracee, trace_me};
use crate::process::spawn::{Prepared, with_child};
use crate::process::{Command, cpu_time};
use std::io;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;
use std::time::Duration;

/// The exit codes of a child that has not come as far as its program.
const UNPREPARED: i32 = 126;
const REFUSED: i32 = 127;
/// Before Linux 5.16, a filter otherwise turns on guards against speculation that a bare compiler runs without.
const FILTER_FLAGS: libc::c_ulong = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;

/// Tracing is not permitted under a debugger or `strace -f`, in gVisor, or where a policy forbids it. Some
/// policies allow ptrace itself, but not to read another program's memory.
pub fn is_permitted() -> bool {
    static IS_PERMITTED: LazyLock<bool> = LazyLock::new(|| {
        let look_at_root = || _ = rustix::fs::statat(rustix::fs::CWD, c"/", rustix::fs::AtFlags::empty());
        fork_traced(Watched::default(), &|| true, &look_at_root, end).is_ok()
    });
    *IS_PERMITTED
}

/// The next stop among the children and tracees of this thread, with the CPU time of one that has ended.
/// `None` if a signal came first, or with `WNOHANG` if there is none yet.
pub fn wait(pid: libc::pid_t, flags: i32) -> io::Result<Option<(Tracee, Stop, Duration)>> {
    let mut status = 0;
    // SAFETY: rusage is plain data, for which zeroes are valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals.
    match unsafe { libc::wait4(pid, &mut status, flags | libc::__WALL | libc::__WNOTHREAD, &mut usage) } {
        -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => Err(io::Error::last_os_error()),
        -1 | 0 => Ok(None),
        pid => Ok(Some((Tracee(pid), Stop::from_status(status), cpu_time(&usage)))),
    }
}

/// `follow` gets the child stopped before its exec, and must see it to its end. The error is `PermissionDenied` where
/// tracing is not permitted.
pub fn start<T>(
    command: &Command,
    streams: &Streams,
    watched: Watched,
    follow: impl FnOnce(Tracee) -> T,
) -> io::Result<T> {
    let Streams { stdin, collector, is_merged } = streams;
    let [stdout, stderr] = collector.writers.each_ref().map(AsRawFd::as_raw_fd);
    let prepared = Prepared::new(command, [stdin.as_raw_fd(), stdout, if *is_merged { stdout } else { stderr }])?;
    fork_traced(watched, &|| prepared.enter(), &|| prepared.exec(), follow)
}

/// The child stops before it installs the filter, whose calls fail until the tracer asks for them.
/// `std::process::Command` would wait for the exec instead. Both closures run in the child, and must be
/// async-signal-safe. `follow` gets the child stopped at the first call of `work` that names a path.
fn fork_traced<T>(
    watched: Watched,
    prepare: &dyn Fn() -> bool,
    work: &dyn Fn(),
    follow: impl FnOnce(Tracee) -> T,
) -> io::Result<T> {
    let mut instructions = filter(watched);
    let filter = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    let in_child = || {
        if !prepare() {
            return UNPREPARED;
        }
        // SAFETY: the filter outlives these calls, which write to no memory.
        let is_filtered = trace_me().is_ok()
            && unsafe {
                libc::kill(libc::getpid(), libc::SIGSTOP) == 0
                    && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
                    && libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, &filter) == 0
            };
        if is_filtered {
            work();
        }
        REFUSED
    };
    let take_over = |child| {
        let child = Tracee(child);
        next_stop(child)?;
        let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD;
        if child.follow(options).is_err() || !runs_to_first_path(child)? {
            end(child);
            return Err(not_permitted());
        }
        Ok(follow(child))
    };
    // SAFETY: the child has been killed or has loaded its program before `take_over` returns.
    unsafe {
        // With SIGCHLD ignored, there would be no status to wait for.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        with_child(0, &in_child, take_over)?
    }
}

/// Returns whether that path can be read.
fn runs_to_first_path(child: Tracee) -> io::Result<bool> {
    child.resume(0);
    loop {
        match next_stop(child)? {
            Stop::Call => return Ok(child.registers().is_ok_and(|it| calls::paths_used(child, &it, b"").is_ok())),
            Stop::Signal(signal) => child.resume(signal),
            _ => child.resume(0),
        }
    }
}

fn next_stop(child: Tracee) -> io::Result<Stop> {
    loop {
        match wait(child.0, 0)? {
            Some((_, Stop::Ended(status), _)) if status.code() == Some(REFUSED) => return Err(not_permitted()),
            Some((_, Stop::Ended(_), _)) => return Err(io::Error::other("the program did not start")),
            Some((_, stop, _)) => return Ok(stop),
            None => {}
        }
    }
}

fn end(child: Tracee) {
    child.kill();
    while next_stop(child).is_ok() {}
}

fn not_permitted() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, "ptrace is not permitted")
}
