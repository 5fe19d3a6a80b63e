//! Running a program to its end and keeping what it printed.

use super::terminal::Terminal;
use super::{Command, signals};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

/// What the program should take its stderr for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stderr {
    NoTerminal,
    /// A terminal if ours is one, so that the program picks colours and widths as it would bare.
    LikeOurs,
}

#[derive(Debug, Default)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// User and system time, children included.
    pub cpu: Duration,
}

impl Finished {
    pub fn is_silent(&self) -> bool {
        self.stdout.is_empty() && self.stderr.is_empty()
    }

    pub fn print(&self) {
        let _ = io::stdout().write_all(&self.stdout).and_then(|()| io::stdout().flush());
        let _ = io::stderr().write_all(&self.stderr);
    }
}

/// The standard streams of a program that is about to start.
pub struct Streams {
    /// `None` passes ours on.
    pub stdin: Option<File>,
    pub stdout: File,
    pub stderr: OwnedFd,
}

impl Command {
    /// Signals sent to us reach the program. Afterwards the result is `ErrorKind::Interrupted`:
    /// clean up, then call `die_if_interrupted`.
    pub fn capture(&self, stderr: Stderr) -> io::Result<Finished> {
        self.capture_with(stderr, |Streams { stdin, stdout, stderr }| {
            let mut command = self.to_std();
            command.stdin(stdin.map_or(Stdio::inherit(), Stdio::from)).stdout(stdout).stderr(stderr);
            end_with_us(&mut command);
            let child = command.spawn()?.id();
            drop(command);
            wait(child as libc::pid_t)
        })
    }

    /// As `capture`, where `run` starts the program and waits for it. It returns the status and the CPU time.
    pub fn capture_with(
        &self,
        kind: Stderr,
        run: impl FnOnce(Streams) -> io::Result<(ExitStatus, Duration)>,
    ) -> io::Result<Finished> {
        log::debug!("run {}", self.shell_line());
        // Files need no reader while the program runs, and cannot be held open by its children.
        let (stdout, stderr) = (anonymous_file()?, anonymous_file()?);
        let stdin = (kind == Stderr::NoTerminal).then(|| File::open("/dev/null")).transpose()?;
        let wants_terminal = kind == Stderr::LikeOurs && io::IsTerminal::is_terminal(&io::stderr());
        let (terminal, sink) = match wants_terminal {
            true => Terminal::open(stderr.try_clone()?).map(|(terminal, slave)| (Some(terminal), slave))?,
            false => (None, stderr.try_clone()?.into()),
        };
        signals::defer_signals()?;
        let (status, cpu) = run(Streams { stdin, stdout: stdout.try_clone()?, stderr: sink })?;
        drop(terminal);
        if signals::interrupted() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(Finished { status, cpu, stdout: contents(stdout)?, stderr: contents(stderr)? })
    }
}

/// Whoever kills us means to kill the compiler, which would otherwise go on to overwrite a newer output.
fn end_with_us(command: &mut std::process::Command) {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
        let us = getpid();
        let ask_kernel = move || {
            // Some sandboxes forbid this, and the compile must still run.
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            if getppid().is_none_or(|parent| parent == us) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        };
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, ask_kernel) };
    }
}

fn wait(child: libc::pid_t) -> io::Result<(ExitStatus, Duration)> {
    let mut status = 0;
    // SAFETY: rusage is plain data, for which zeroes are valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    loop {
        signals::forward_to(child);
        // SAFETY: both pointers are to live locals.
        if unsafe { libc::wait4(child, &mut status, 0, &mut usage) } == child {
            break;
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), cpu_time(&usage)))
}

pub fn cpu_time(usage: &libc::rusage) -> Duration {
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    time(usage.ru_utime) + time(usage.ru_stime)
}

/// A path by which other programs can open a file that we hold open.
pub fn path_for_others(file: &File) -> io::Result<String> {
    // In a namespace that kept its parent's /proc, our own process id names somebody else.
    Ok(format!("/proc/{}/fd/{}", std::fs::read_link("/proc/self")?.display(), std::os::fd::AsRawFd::as_raw_fd(file)))
}

/// A file without a name, in memory where the system offers that, so a full disk does not matter.
pub fn anonymous_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("sdfg-launch", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
