//! Following a command and its children, which stop only when they start a program.
//!
//! No seccomp filter is involved, so a process that is let go is exactly as it would have been bare.

use super::{ARCHITECTURE, Tracee, wait_for};
use crate::bytes::{as_bytes, as_path, join};
use crate::process::is_script;
use bstr::BString;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

/// A process that has loaded a program, and run none of it.
pub struct Exec {
    pub tracee: Tracee,
    /// Whether it is the command's own process.
    pub is_root: bool,
    /// The path that was executed, as it was spelled.
    pub path: BString,
    /// The file that runs, with links resolved. For a script, that is its interpreter.
    pub program: BString,
    /// As the caller gave them, but a script has its path for a name.
    pub args: Vec<BString>,
    /// How many words the kernel put before `args`.
    pub(super) interpreter_args: usize,
    pub(super) stack: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Follow,
    Release,
}

/// Makes `command` wait, before its exec, until the process `tracer` has called `follow_execs` with the other
/// end of `socket`. If it cannot be traced, its spawn fails with `ErrorKind::Unsupported`.
pub fn await_tracer(command: &mut Command, mut socket: UnixStream, tracer: u32) {
    let meet = move || {
        let mut is_traced = [0];
        // SAFETY: prctl has no memory effects. Without it, Yama lets only an ancestor trace us.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, u64::from(tracer), 0u64, 0u64, 0u64) };
        let _ = socket.write_all(&std::process::id().to_ne_bytes()).and_then(|()| socket.read_exact(&mut is_traced));
        // SAFETY: as above.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, 0u64, 0u64, 0u64, 0u64) };
        if is_traced == [1] { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ENOSYS)) }
    };
    // SAFETY: the closure makes only async-signal-safe calls, and allocates nothing.
    unsafe { command.pre_exec(meet) };
}

/// Asks `decide` about each program that the command or a followed child starts. A program with privileges
/// of its own is always let go, and so is one about which `decide` fails.
///
/// Returns the command's status, or `None` as soon as its own process is not traced. The calling thread must
/// then end, which lets go of all the others.
pub fn follow_execs(mut socket: UnixStream, mut decide: impl FnMut(&Exec) -> io::Result<Next>) -> Option<ExitStatus> {
    let root = seize(&mut socket);
    socket.write_all(&[root.is_ok().into()]).ok()?;
    let root = root.inspect_err(|error| log::debug!("cannot trace: {error}")).ok()?;
    // If its exec fails, `Command::spawn` insists on collecting the process itself.
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT;
    if let Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) = waitid(Id::Pid(root.pid()), peek) {
        return None;
    }
    loop {
        let (tracee, status) = wait_for(-1).ok()?;
        match (libc::WIFSTOPPED(status), status >> 16, libc::WSTOPSIG(status)) {
            (false, ..) if tracee == root => return Some(ExitStatus::from_raw(status)),
            (false, ..) => {}
            (_, 0, signal) => tracee.resume(signal),
            // It was stopped, as by Ctrl-Z, and stays so until it gets SIGCONT.
            (_, libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
                let _ = tracee.request(libc::PTRACE_LISTEN as _, 0, 0);
            }
            (_, libc::PTRACE_EVENT_EXEC, _) => {
                if let Ok(Next::Follow) = examine(tracee, tracee == root, &mut decide) {
                    tracee.resume(0);
                    continue;
                }
                tracee.release();
                if tracee == root {
                    return None;
                }
            }
            _ => tracee.resume(0),
        }
    }
}

fn seize(socket: &mut UnixStream) -> io::Result<Tracee> {
    let mut pid = [0; 4];
    socket.read_exact(&mut pid)?;
    let root = Tracee(i32::from_ne_bytes(pid));
    let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::seize(root.pid(), children | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD)?;
    // An old kernel or a sandbox may allow this much, and not the rest.
    ptrace::interrupt(root.pid())?;
    wait_for(root.0)?;
    let works = root.registers().and_then(|registers| root.read(registers.stack, &mut [0]));
    works.inspect_err(|_| root.release())?;
    root.resume(0);
    Ok(root)
}

fn examine(tracee: Tracee, is_root: bool, decide: impl FnOnce(&Exec) -> io::Result<Next>) -> io::Result<Next> {
    let registers = tracee.registers()?;
    if registers.architecture != ARCHITECTURE {
        return Ok(Next::Release);
    }
    let program = tracee.link("exe");
    let is_unreadable = program.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    let program = if is_unreadable { tracee.open_memory().and_then(|()| tracee.link("exe"))? } else { program? };
    let (path, mut args) = (executed_path(tracee)?, tracee.strings("cmdline")?);
    // The kernel puts an interpreter and its one option before a script, for up to four nested interpreters.
    let named_at = args.iter().take(9).position(|arg| *arg == path).unwrap_or(0);
    let interpreter_args = if named_at > 0 && is_script(&tracee.locate(&path)) { named_at } else { 0 };
    args.drain(..interpreter_args);
    let exec = Exec { tracee, is_root, path, program, args, interpreter_args, stack: registers.stack };
    if is_unreadable || tracee.wants_privileges() {
        return exec.exec_again().map(|()| Next::Release);
    }
    decide(&exec)
}

fn executed_path(tracee: Tracee) -> io::Result<BString> {
    let vector = std::fs::read(tracee.file("auxv"))?;
    let words: Vec<u64> = vector.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    tracee.read_string(words.chunks_exact(2).find(|pair| pair[0] == libc::AT_EXECFN).ok_or(io::ErrorKind::NotFound)?[1])
}

impl Tracee {
    /// Our name for a path that may be relative to its working directory.
    pub fn locate(self, path: &[u8]) -> PathBuf {
        as_path(&join(as_bytes(&self.file("cwd")), path)).into()
    }
}

impl Exec {
    pub fn is_script(&self) -> bool {
        self.interpreter_args > 0
    }
}
