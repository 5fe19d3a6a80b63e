//! A pseudo-terminal for a program's stderr, so that it picks colours and widths as it would without us.

use rustix::event::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::thread::JoinHandle;

/// Copies what is written to the terminal, until it is dropped.
pub struct Terminal(Option<(PipeWriter, JoinHandle<()>)>);

impl Terminal {
    /// Also returns the end that the program writes to.
    pub fn open(sink: File) -> io::Result<(Self, OwnedFd)> {
        let (master, slave) = open_terminal()?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let (ended, end) = io::pipe()?;
        let copier = std::thread::Builder::new().spawn(move || copy_until(&ended, master, sink))?;
        Ok((Self(Some((end, copier))), slave))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some((end, copier)) = self.0.take() {
            drop(end);
            let _ = copier.join();
        }
    }
}

/// A daemon that the program has started may hold the terminal open for ever, so its end is not waited for.
fn copy_until(ended: &PipeReader, mut master: File, mut sink: File) {
    loop {
        let mut events = [PollFd::new(&master, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        let has_ended = poll(&mut events, None).is_ok() && !events[1].revents().is_empty();
        // Reading ends with EIO once the last writer is gone.
        let has_writers =
            io::copy(&mut master, &mut sink).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        if has_ended || !has_writers {
            return;
        }
    }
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
