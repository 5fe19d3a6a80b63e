//! Running a program to its end and keeping what it printed.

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

impl Command {
    /// Signals sent to us reach the program. Afterwards the result is `ErrorKind::Interrupted`:
    /// clean up, then call `die_if_interrupted`.
    pub fn capture(&self, stderr: Stderr) -> io::Result<Finished> {
        log::debug!("run {}", self.shell_line());
        let mut command = self.to_std();
        // Files need no reader while the program runs, and cannot be held open by its children.
        let (stdout_file, stderr_file) = (anonymous_file()?, anonymous_file()?);
        command.stdout(stdout_file.try_clone()?);
        let mut terminal_reader = None;
        if stderr == Stderr::LikeOurs && io::IsTerminal::is_terminal(&io::stderr()) {
            let (mut master, slave) = open_terminal()?;
            let mut sink = stderr_file.try_clone()?;
            command.stderr(slave);
            // Reading ends with EIO once the last writer is gone.
            terminal_reader = Some(std::thread::Builder::new().spawn(move || drop(io::copy(&mut master, &mut sink)))?);
        } else {
            command.stderr(stderr_file.try_clone()?);
        }
        if stderr == Stderr::NoTerminal {
            command.stdin(Stdio::null());
        }
        signals::defer_signals()?;
        let child = command.spawn()?.id();
        drop(command);
        let (status, cpu) = wait(child as libc::pid_t)?;
        if let Some(reader) = terminal_reader {
            let _ = reader.join();
        }
        Ok(Finished { status, cpu, stdout: contents(stdout_file)?, stderr: contents(stderr_file)? })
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
    if signals::interrupted() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((ExitStatus::from_raw(status), time(usage.ru_utime) + time(usage.ru_stime)))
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

/// A pseudo-terminal as large as our own, which passes bytes unchanged.
fn open_terminal() -> io::Result<(File, OwnedFd)> {
    use rustix::fs::{Mode, OFlags};
    use rustix::{pty, termios};
    let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let name = pty::ptsname(&master, Vec::new())?;
    let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    let mut settings = termios::tcgetattr(&slave)?;
    settings.make_raw();
    termios::tcsetattr(&slave, termios::OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&slave, termios::tcgetwinsize(io::stderr())?)?;
    Ok((master.into(), slave))
}
