//! Following a command and its children, which stop only when they start a program.
//!
//! No seccomp filter is involved, so a process that is let go is exactly as it would have been bare.

use super::stack::InitialStack;
use super::{ARCHITECTURE, Tracee, wait_for};
use crate::bytes::{as_bytes, as_path, join};
use crate::process::{SpareCore, forward_to, is_script};
use bstr::BString;
use nix::sys::ptrace::{self, Options};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A script starts its next short program within this time. After it, a compiler or another long one is at work.
const POLLING_TIME: Duration = Duration::from_micros(1500);

const ALWAYS: Options = Options::PTRACE_O_TRACEEXEC.union(Options::PTRACE_O_TRACESYSGOOD);
const CHILDREN: Options =
    Options::PTRACE_O_TRACEFORK.union(Options::PTRACE_O_TRACEVFORK).union(Options::PTRACE_O_TRACECLONE);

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
    /// Each is `NAME=value`.
    pub environment: Vec<BString>,
    /// How many words the kernel put before `args`.
    pub(super) interpreter_args: usize,
    pub(super) stack: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Follow,
    /// The process stays traced, and its children are not, so it can trace them itself.
    FollowAlone,
    Release,
}

/// Why the command's own process is followed no further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Exited,
    Killed,
    /// It has loaded a program that must not be traced.
    Untraceable,
}

/// Waits until some process has called `attach` with the other end of `socket`, and returns whether that
/// process now traces ours. It is safe between fork and exec.
pub fn await_tracer(mut socket: &UnixStream) -> bool {
    let (mut tracer, mut is_traced) = ([0; 4], [0]);
    if socket.read_exact(&mut tracer).is_err() {
        return false;
    }
    // SAFETY: prctl has no memory effects. Without it, Yama lets only an ancestor trace us.
    let allow = |pid: u32| unsafe { libc::prctl(libc::PR_SET_PTRACER, u64::from(pid), 0u64, 0u64, 0u64) };
    allow(u32::from_ne_bytes(tracer));
    let _ = socket.write_all(&std::process::id().to_ne_bytes()).and_then(|()| socket.read_exact(&mut is_traced));
    allow(0);
    is_traced == [1]
}

/// Traces the process that calls `await_tracer` with the other end of `socket`, if that is possible.
pub fn attach(mut socket: UnixStream) -> Option<Tracee> {
    let root = seize(&mut socket).inspect_err(|error| log::debug!("cannot trace: {error}"));
    socket.write_all(&[root.is_ok().into()]).ok()?;
    root.ok()
}

/// Asks `decide` about each program that the command or a followed child starts. A program with privileges
/// of its own is always let go, and so is one about which `decide` fails.
///
/// Afterwards the command does not run, and its parent does not learn of its end, until it is released or the calling
/// thread ends. The latter lets go of all other processes too.
///
/// Waking us takes longer than handling a stop does. So after each stop we stay awake a little, while `spare` is free.
pub fn follow_execs(root: Tracee, spare: Option<SpareCore>, decide: impl FnMut(&Exec) -> io::Result<Next>) -> End {
    follow(root, spare, decide).unwrap_or(End::Killed)
}

fn follow(
    root: Tracee,
    mut spare: Option<SpareCore>,
    mut decide: impl FnMut(&Exec) -> io::Result<Next>,
) -> io::Result<End> {
    loop {
        let tracee = match next_stop(root, &mut spare)? {
            (tracee, libc::CLD_EXITED) if tracee == root => return Ok(End::Exited),
            (tracee, libc::CLD_KILLED | libc::CLD_DUMPED) if tracee == root => return Ok(End::Killed),
            (tracee, _) => tracee,
        };
        // A thread that executes a program takes over the id of its process, so the stop may be gone.
        let Ok(Some(status)) = wait_for(tracee, libc::WNOHANG) else { continue };
        match (libc::WIFSTOPPED(status), status >> 16, libc::WSTOPSIG(status)) {
            (false, ..) if tracee == root => return Ok(End::Killed),
            (false, ..) => {}
            (_, 0, signal) => tracee.resume(signal),
            // It was stopped, as by Ctrl-Z, and stays so until it gets SIGCONT.
            (_, libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
                let _ = tracee.request(libc::PTRACE_LISTEN as _, 0, 0);
            }
            (_, libc::PTRACE_EVENT_EXIT, _) if tracee == root => {
                let status = ptrace::getevent(root.pid())? as i32;
                return Ok(if libc::WIFEXITED(status) { End::Exited } else { End::Killed });
            }
            (_, libc::PTRACE_EVENT_EXEC, _) => match examine(tracee, tracee == root, &mut decide) {
                Ok(next @ (Next::Follow | Next::FollowAlone)) => {
                    let _ = ptrace::setoptions(tracee.pid(), options(tracee, next));
                    tracee.resume(0);
                }
                _ if tracee == root => return Ok(End::Untraceable),
                _ => tracee.release(),
            },
            _ => tracee.resume(0),
        }
    }
}

fn options(tracee: Tracee, next: Next) -> Options {
    let mut options = ALWAYS;
    options.set(CHILDREN, next == Next::Follow);
    // The end of a container's first process kills all the others, so we have to hear of it beforehand.
    options.set(Options::PTRACE_O_TRACEEXIT, tracee.0 == 1);
    options
}

/// The next tracee that has stopped or ended, with its `CLD_` code. Its status is left to be collected.
fn next_stop(root: Tracee, spare: &mut Option<SpareCore>) -> io::Result<(Tracee, i32)> {
    let deadline = Instant::now() + POLLING_TIME;
    while Instant::now() < deadline && spare.as_mut().is_some_and(SpareCore::is_free) {
        let stop @ (tracee, _) = peek(root, libc::WNOHANG)?;
        if tracee != Tracee(0) {
            return Ok(stop);
        }
        std::thread::yield_now();
    }
    peek(root, 0)
}

fn peek(root: Tracee, more_flags: i32) -> io::Result<(Tracee, i32)> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD | more_flags;
    // SAFETY: the struct is plain data, which waitid fills in.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        while libc::waitid(libc::P_ALL, 0, &mut info, flags) != 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return Err(io::Error::last_os_error());
            }
            forward_to(root.0);
        }
        Ok((Tracee(info.si_pid()), info.si_code))
    }
}

fn seize(socket: &mut UnixStream) -> io::Result<Tracee> {
    let mut pid = [0; 4];
    socket.write_all(&std::process::id().to_ne_bytes())?;
    socket.read_exact(&mut pid)?;
    let root = Tracee(i32::from_ne_bytes(pid));
    ptrace::seize(root.pid(), ALWAYS)?;
    // An old kernel or a sandbox may allow this much, and not the rest.
    ptrace::interrupt(root.pid())?;
    let status = wait_for(root, 0)?.unwrap_or_default();
    let works = root.registers().and_then(|registers| root.read(registers.stack, &mut [0]));
    let works = works.and_then(|_| root.link("exe"));
    // A signal may have come before our own stop.
    let signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
    let request = if works.is_ok() { libc::PTRACE_CONT } else { libc::PTRACE_DETACH };
    root.request(request as _, 0, signal as u64)?;
    works.map(|_| root)
}

fn examine(tracee: Tracee, is_root: bool, decide: impl FnOnce(&Exec) -> io::Result<Next>) -> io::Result<Next> {
    let registers = tracee.registers()?;
    if registers.architecture != ARCHITECTURE {
        return Ok(Next::Release);
    }
    let program = tracee.link("exe");
    let is_unreadable = program.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    let program = if is_unreadable { tracee.open_memory().and_then(|()| tracee.link("exe"))? } else { program? };
    let InitialStack { path, mut args, environment } = InitialStack::read(tracee, registers.stack)?;
    // The kernel puts an interpreter and its one option before a script, for up to four nested interpreters.
    let named_at = args.iter().take(9).position(|arg| *arg == path).unwrap_or(0);
    let interpreter_args = if named_at > 0 && is_script(&tracee.locate(&path)) { named_at } else { 0 };
    args.drain(..interpreter_args);
    let exec = Exec { tracee, is_root, path, program, args, environment, interpreter_args, stack: registers.stack };
    if is_unreadable || tracee.wants_privileges() {
        // A traced exec grants no privileges.
        return exec.exec_again(&[]).map(|()| Next::Release);
    }
    decide(&exec)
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
