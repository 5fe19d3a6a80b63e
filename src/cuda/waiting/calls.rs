//! Follows a front end through each of its system calls, until it is resumed.
//!
//! There are only a few thousand. The seccomp filter of `trace` would pick among them, but it could not be taken off
//! again, and here a call that is not known has to count too.

use super::tool::{Effect, Ended, HeldTool};
use crate::bytes::as_bytes;
use crate::inputs::{FileId, Stamp};
use crate::trace::tracee::{Registers, Tracee, trace_me};
use nix::sys::ptrace;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use std::io;
use std::os::unix::process::CommandExt;

/// These concern the process itself, or a file that it has opened and that was judged then.
#[rustfmt::skip]
const HARMLESS: &[i64] = &[
    libc::SYS_brk, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect, libc::SYS_madvise, libc::SYS_futex,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_sigaltstack, libc::SYS_set_tid_address,
    libc::SYS_set_robust_list, libc::SYS_rseq, libc::SYS_prctl, libc::SYS_prlimit64, libc::SYS_getrandom,
    libc::SYS_clock_gettime, libc::SYS_gettimeofday, libc::SYS_getrusage, libc::SYS_times, libc::SYS_sysinfo,
    libc::SYS_uname, libc::SYS_getcwd, libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_geteuid,
    libc::SYS_getgid, libc::SYS_getegid, libc::SYS_getcpu, libc::SYS_sched_getaffinity,
    libc::SYS_sched_get_priority_max, libc::SYS_sched_get_priority_min, libc::SYS_fstat, libc::SYS_close,
    libc::SYS_write, libc::SYS_writev, libc::SYS_exit_group,
    #[cfg(target_arch = "x86_64")] libc::SYS_arch_prctl,
    #[cfg(target_arch = "x86_64")] libc::SYS_time,
];

/// Starts `command`, shows each call to `tool` for as long as that wants, and waits for the end.
pub fn follow(command: &mut std::process::Command, tool: &HeldTool) -> io::Result<Ended> {
    let input = Stamp::identity_of(tool.input()).ok_or(io::ErrorKind::NotFound)?;
    // SAFETY: the closure makes one system call.
    let process = unsafe { command.pre_exec(trace_me) }.spawn()?.id();
    let (tracee, pid) = (Tracee(process as libc::pid_t), Pid::from_raw(process as libc::pid_t));
    tool.set_process(Some(process));
    if let Err(error) = trace(tracee, input, tool) {
        log::debug!("a waiting front end is lost: {error}");
        tracee.kill();
    }
    // Its id stays taken until it is waited for, so the holder can kill no other process by it.
    let _ = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
    tool.set_process(None);
    crate::process::wait(tracee.0)
}

fn trace(tracee: Tracee, input: FileId, tool: &HeldTool) -> io::Result<()> {
    let pid = Pid::from_raw(tracee.0);
    // An end is left for `follow` to collect.
    let next_stop = || match waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT)?
    {
        WaitStatus::Exited(..) | WaitStatus::Signaled(..) => Err(io::Error::other("it has ended")),
        _ => Ok(waitpid(pid, None)?),
    };
    let next_call = || {
        ptrace::syscall(pid, None)?;
        match next_stop()? {
            WaitStatus::PtraceSyscall(_) => Ok(()),
            _ => Err(io::Error::other("it got a signal")),
        }
    };
    next_stop()?;
    ptrace::setoptions(pid, ptrace::Options::PTRACE_O_TRACESYSGOOD | ptrace::Options::PTRACE_O_EXITKILL)?;
    // A call stops at its start and at its end.
    next_call()?;
    while tool.allow(effect(tracee, &tracee.registers()?, input)?) {
        next_call()?;
        next_call()?;
    }
    Ok(ptrace::detach(pid, None)?)
}

fn effect(tracee: Tracee, registers: &Registers, input: FileId) -> io::Result<Effect> {
    let args = registers.args;
    let is_input = |at: usize| {
        let descriptor = args[at] as i32;
        descriptor >= 0 && Stamp::identity_of(as_bytes(&tracee.file(&format!("fd/{descriptor}")))) == Some(input)
    };
    let looks = |at: usize| tracee.read_string(args[at]).map(Effect::Looks);
    let opens = |at: usize| {
        let writes = args[at + 1] as i32 & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != libc::O_RDONLY;
        if writes { tracee.read_string(args[at]).map(Effect::Writes) } else { looks(at) }
    };
    let is_from_here = args[0] as i32 == libc::AT_FDCWD;
    Ok(match registers.call as i64 {
        libc::SYS_read if is_input(0) => {
            Effect::ReadsInput(position(tracee, args[0])?.saturating_add(args[2] as usize))
        }
        libc::SYS_read => Effect::None,
        libc::SYS_pread64 if !is_input(0) => Effect::None,
        libc::SYS_mmap if !is_input(4) => Effect::None,
        libc::SYS_lseek if matches!(args[2] as i32, libc::SEEK_SET | libc::SEEK_CUR) || !is_input(0) => Effect::None,
        // This asks whether a stream is a terminal.
        libc::SYS_ioctl if args[1] as u32 == libc::TCGETS as u32 => Effect::None,
        libc::SYS_openat if is_from_here => opens(1)?,
        libc::SYS_newfstatat | libc::SYS_statx | libc::SYS_faccessat | libc::SYS_readlinkat if is_from_here => {
            looks(1)?
        }
        // This is glibc's `fstat`. The tools stat their input too, to see that it is a regular file.
        libc::SYS_newfstatat | libc::SYS_statx if tracee.read_string(args[1])?.is_empty() => Effect::None,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => opens(0)?,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_stat | libc::SYS_lstat | libc::SYS_access | libc::SYS_readlink => looks(0)?,
        call if HARMLESS.contains(&call) => Effect::None,
        _ => Effect::Unknown(registers.call),
    })
}

fn position(tracee: Tracee, descriptor: u64) -> io::Result<usize> {
    let facts = std::fs::read_to_string(tracee.file(&format!("fdinfo/{descriptor}")))?;
    let position = facts.lines().find_map(|line| line.strip_prefix("pos:")?.trim().parse().ok());
    position.ok_or_else(|| io::Error::other("the position in its input is not known"))
}
