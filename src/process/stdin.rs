//! Keeps a piped stdin for the run whose result counts.
//!
//! A captured command may have to run again, and what it has read from a pipe would then be gone. No argument need
//! show that it reads one, since a header or a linker script can name `/dev/stdin`.

use rustix::fs::FileType;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

/// It is an error in every language, so that a run that reads it leaves no output.
const TEXT: &[u8] = b"#error\n)\n";

/// A pipe that a program gets in the place of ours.
pub struct Decoy(File);

impl Decoy {
    /// `None` unless our stdin is a pipe or a socket.
    pub fn new() -> io::Result<Option<Self>> {
        let kind = rustix::fs::fstat(io::stdin()).map(|status| FileType::from_raw_mode(status.st_mode));
        if !matches!(kind, Ok(FileType::Fifo | FileType::Socket)) {
            return Ok(None);
        }
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(TEXT)?;
        Ok(Some(Self(OwnedFd::from(reader).into())))
    }

    pub fn file(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    pub fn was_read(&self) -> bool {
        rustix::io::ioctl_fionread(&self.0) != Ok(TEXT.len() as u64)
    }
}
