//! Collects what a program prints, through pipes or pseudo-terminals.
//!
//! Files would need no reader. But a program that opens `/dev/stderr` would empty one, and then write over it.

use super::Finished;
use rustix::event::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub struct Collector {
    /// Our ends of stdout and stderr.
    readers: [File; 2],
    /// The program's ends. They stay open here, because a daemon that it starts may never close them anyway.
    pub writers: [OwnedFd; 2],
    /// Whether `catch_up` is called before each write, which puts the writes to the two streams in order.
    pub keeps_order: bool,
    printed: Mutex<Finished>,
}

impl Collector {
    /// `terminals` says for stdout and for stderr whether the program is to find a terminal there.
    pub fn new(terminals: [bool; 2], keeps_order: bool) -> io::Result<Self> {
        let [stdout, stderr] = terminals.map(open_channel);
        let (stdout, stderr) = (stdout?, stderr?);
        let (readers, writers) = ([stdout.0, stderr.0], [stdout.1, stderr.1]);
        Ok(Self { readers, writers, keeps_order, printed: Mutex::default() })
    }

    /// Reads while `run` runs the program. That returns its status and its CPU time.
    pub fn collect(self, run: impl FnOnce(&Self) -> io::Result<(ExitStatus, Duration)>) -> io::Result<Finished> {
        let (ended, running) = io::pipe()?;
        let (status, cpu) = std::thread::scope(|scope| {
            let _running = running;
            std::thread::Builder::new().spawn_scoped(scope, || self.read_until(&ended))?;
            run(&self)
        })?;
        self.catch_up();
        Ok(Finished { status, cpu, ..self.printed.into_inner().unwrap_or_else(PoisonError::into_inner) })
    }

    /// Reads all that has been written so far.
    pub fn catch_up(&self) {
        let Finished { stdout, stderr, joined, .. } = &mut *self.printed.lock().unwrap_or_else(PoisonError::into_inner);
        for (mut reader, text) in self.readers.iter().zip([stdout, stderr]) {
            let start = text.len();
            // It ends with `WouldBlock`.
            let _ = reader.read_to_end(text);
            if self.keeps_order {
                joined.extend(&text[start..]);
            }
        }
    }

    fn read_until(&self, ended: &io::PipeReader) {
        let [stdout, stderr] = self.readers.each_ref().map(|reader| PollFd::new(reader, PollFlags::IN));
        let mut events = [PollFd::new(ended, PollFlags::IN), stdout, stderr];
        while poll(&mut events, None).is_err() || events[0].revents().is_empty() {
            self.catch_up();
        }
    }
}

/// Whether our stdout and stderr are one pipe, file or terminal, so that their order shows.
pub fn streams_are_joined() -> bool {
    let (Ok(stdout), Ok(stderr)) = (rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())) else {
        return false;
    };
    let is_discarded =
        rustix::fs::FileType::from_raw_mode(stderr.st_mode).is_char_device() && !io::stderr().is_terminal();
    (stdout.st_dev, stdout.st_ino) == (stderr.st_dev, stderr.st_ino) && !is_discarded
}

/// Returns the end to read from and the end to write to.
fn open_channel(is_terminal: bool) -> io::Result<(File, OwnedFd)> {
    let (reader, writer) =
        if is_terminal { open_terminal()? } else { io::pipe().map(|ends| (ends.0.into(), ends.1.into()))? };
    rustix::io::ioctl_fionbio(&reader, true)?;
    Ok((reader.into(), writer))
}

/// A pseudo-terminal as large as our own, which passes bytes unchanged.
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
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
    // A background job has no terminal of its own.
    if let Ok(size) = termios::tcgetwinsize(io::stderr()) {
        termios::tcsetwinsize(&slave, size)?;
    }
    Ok((master, slave))
}
