//! Running a program to its end and keeping what it printed.

use super::stdin::Decoy;
use super::{Collector, Command, signals, streams_are_joined};
use crate::reason::{Declined, Reason};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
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
    /// Both streams in the order of writing. It is empty where that order was not kept.
    pub joined: Vec<u8>,
    /// User and system time, children included.
    pub cpu: Duration,
}

impl Finished {
    pub fn is_silent(&self) -> bool {
        self.stdout.is_empty() && self.stderr.is_empty()
    }

    /// What a reader of both streams would see, if both were written to and their order is known.
    pub fn in_order(&self) -> Option<&[u8]> {
        let is_whole = self.joined.len() == self.stdout.len() + self.stderr.len();
        if is_whole && self.uses_both_streams() { Some(&self.joined) } else { None }
    }

    /// Whether `print` might give the messages in another order than the program did.
    pub fn has_lost_order(&self) -> bool {
        self.uses_both_streams() && self.in_order().is_none() && streams_are_joined()
    }

    fn uses_both_streams(&self) -> bool {
        !self.stdout.is_empty() && !self.stderr.is_empty()
    }

    pub fn print(&self) {
        if self.try_print().is_err() {
            let _ = io::stderr().write_all(&self.stderr);
        }
    }

    /// Fails if what the program wrote to stdout cannot be passed on.
    pub fn try_print(&self) -> io::Result<()> {
        if let Some(text) = self.in_order().filter(|_| streams_are_joined()) {
            return io::stderr()
                .write_all(text)
                .or_else(|error| if self.stdout.is_empty() { Ok(()) } else { Err(error) });
        }
        io::stdout().write_all(&self.stdout).and_then(|()| io::stdout().flush())?;
        let _ = io::stderr().write_all(&self.stderr);
        Ok(())
    }
}

impl Command {
    /// Signals sent to us reach the program. Afterwards the result is `ErrorKind::Interrupted`:
    /// clean up, then call `die_if_interrupted`. It also fails for a program that wants what is piped to us, which
    /// then has to run in our place.
    pub fn capture(&self, stderr: Stderr) -> io::Result<Finished> {
        self.capture_with(stderr, false, |stdin, Collector { writers: [stdout, stderr], .. }| {
            #[cfg(target_os = "linux")]
            {
                use std::os::fd::AsRawFd;
                let streams = [stdin.as_ref().map_or(0, File::as_raw_fd), stdout.as_raw_fd(), stderr.as_raw_fd()];
                if let Some(child) = super::spawn::spawn(self, streams) {
                    return wait(child);
                }
            }
            let mut command = self.to_std();
            command.stdin(stdin.map_or(Stdio::inherit(), Stdio::from));
            command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
            end_with_us(&mut command);
            wait(command.spawn()?.id() as libc::pid_t)
        })
    }

    /// As `capture`, where `run` starts the program with the given stdin, or else ours, and waits for it. Only a
    /// tracer `sees_writes`, which it takes to keep the order of the two streams.
    pub fn capture_with(
        &self,
        kind: Stderr,
        sees_writes: bool,
        run: impl FnOnce(Option<File>, &Collector) -> io::Result<(ExitStatus, Duration)>,
    ) -> io::Result<Finished> {
        log::debug!("run {}", self.shell_line());
        let is_like_ours = kind == Stderr::LikeOurs;
        let decoy = if is_like_ours { Decoy::new()? } else { None };
        let stdin = if is_like_ours { decoy.as_ref().map(Decoy::file) } else { Some(File::open("/dev/null")) };
        let stdin = stdin.transpose()?;
        let is_terminal = is_like_ours && io::stderr().is_terminal();
        let keeps_order = is_like_ours && sees_writes && streams_are_joined();
        // A program writes its stdout line by line only to a terminal, and that changes the order.
        let collector = Collector::new([is_terminal && keeps_order, is_terminal], keeps_order)?;
        signals::defer_signals()?;
        let finished = collector.collect(|collector| run(stdin, collector))?;
        if signals::interrupted() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        if decoy.is_some_and(|decoy| decoy.was_read()) {
            return Err(io::Error::other(Declined::from(Reason::Stdin)));
        }
        Ok(finished)
    }

    /// Starts it with our own streams, for `wait`. Signals are handled as by `capture`.
    pub fn start(&self) -> io::Result<libc::pid_t> {
        signals::defer_signals()?;
        let mut command = self.to_std();
        end_with_us(&mut command);
        Ok(command.spawn()?.id() as libc::pid_t)
    }
}

/// Whoever kills us means to kill the compiler, which would otherwise go on to overwrite a newer output.
pub fn end_with_us(command: &mut std::process::Command) {
    #[cfg(target_os = "linux")]
    {
        let us = rustix::process::getpid();
        let ask_kernel =
            move || if super::spawn::end_with_parent(us) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) };
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, ask_kernel) };
    }
}

pub fn wait(child: libc::pid_t) -> io::Result<(ExitStatus, Duration)> {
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
