//! Starts a program from a child that shares our memory until its exec.
//!
//! `std::process::Command` forks if there is anything to do before the exec. Then we would fault on each of our pages
//! again, which adds a fortieth to a short compile.

use super::{Command, restore_inherited_signals};
use crate::bytes::concat;
use bstr::BString;
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};
use std::cell::Cell;
use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::RawFd;

/// This leaves room for a signal's frame with the largest registers.
const STACK_BYTES: usize = 64 << 10;

/// A command as the kernel takes it. Its methods allocate nothing and are async-signal-safe.
pub struct Prepared {
    path: CString,
    folder: CString,
    args: Strings,
    environment: Strings,
    /// What becomes its stdin, stdout and stderr.
    streams: [RawFd; 3],
}

struct Strings {
    _owned: Vec<CString>,
    /// They end with a null pointer.
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = BString>) -> io::Result<Self> {
        let owned: Vec<_> = strings.map(CString::new).collect::<Result<_, _>>()?;
        let pointers = owned.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { _owned: owned, pointers })
    }
}

impl Prepared {
    pub fn new(command: &Command, streams: [RawFd; 3]) -> io::Result<Self> {
        Ok(Self {
            path: CString::new(command.program.clone())?,
            folder: CString::new(command.folder.clone())?,
            args: Strings::new(command.argv().cloned())?,
            environment: Strings::new(command.environment.iter().map(|(name, value)| concat(&[name, b"=", value])))?,
            streams,
        })
    }

    /// Gives this process the command's signals, streams and folder. Returns whether that has worked.
    pub fn enter(&self) -> bool {
        restore_inherited_signals();
        // SAFETY: the string ends in a zero.
        unsafe {
            self.streams.iter().zip(0..).all(|(&from, to)| from == to || libc::dup2(from, to) >= 0)
                && (self.folder.is_empty() || libc::chdir(self.folder.as_ptr()) == 0)
        }
    }

    /// Returns only after a failure.
    pub fn exec(&self) {
        // SAFETY: the strings end in a zero, and both lists in a null pointer.
        unsafe { libc::execve(self.path.as_ptr(), self.args.pointers.as_ptr(), self.environment.pointers.as_ptr()) };
    }
}

/// Runs `work` in a new process, which exits with what it returns. `then` gets its id.
///
/// # Safety
///
/// `work` must be async-signal-safe, and the child must have ended or loaded a program before `then` returns.
pub unsafe fn with_child<T>(flags: i32, mut work: &dyn Fn() -> i32, then: impl FnOnce(i32) -> T) -> io::Result<T> {
    extern "C" fn enter(work: *mut libc::c_void) -> i32 {
        // SAFETY: the pointer is to `work`, which outlives the child's use of our memory.
        unsafe { (*work.cast::<&dyn Fn() -> i32>())() }
    }
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    // SAFETY: the child has its own stack.
    match unsafe { libc::clone(enter, top.cast(), flags | libc::CLONE_VM | libc::SIGCHLD, (&raw mut work).cast()) } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(then(child)),
    }
}

/// Starts a program that ends with us. `None` leaves it to the standard library, which searches `PATH`, runs a script
/// that names no interpreter, and has the right error.
pub fn spawn(command: &Command, streams: [RawFd; 3]) -> Option<libc::pid_t> {
    if !command.program.contains(&b'/') {
        return None;
    }
    let (prepared, us, has_failed) = (Prepared::new(command, streams).ok()?, getpid(), Cell::new(false));
    let work = || {
        if end_with_parent(us) && prepared.enter() {
            prepared.exec();
        }
        has_failed.set(true);
        127
    };
    // SAFETY: with this flag, we go on only once the child has ended or loaded its program.
    let child = unsafe { with_child(libc::CLONE_VFORK, &work, |child| child) }.ok()?;
    if has_failed.get() {
        let _ = super::wait(child);
        return None;
    }
    Some(child)
}

/// Returns whether `parent` is still alive. It is safe between fork and exec.
pub fn end_with_parent(parent: Pid) -> bool {
    // Some sandboxes forbid this, and the compile must still run.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    getppid().is_none_or(|now| now == parent)
}
