//! The folder in which each holder has a socket, and the limits on what they hold together.

use super::protocol::{self, Request, Status, WaitingTool};
use crate::bytes::as_bytes;
use crate::digest::Digest;
use crate::inputs::{FileId, Stamp};
use crate::store::Folder;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

/// Waiting tools hold at most this fraction of the memory that would be free without them.
const MEMORY_FRACTION: u64 = 4;
const MAX_SOURCES: usize = 8;

pub struct Registry(File);

pub fn socket_name(subject: Digest) -> String {
    format!("{subject:.32}")
}

/// This user's waiting front ends.
pub fn list(folder: &Folder) -> Vec<WaitingTool> {
    let holders = Registry::open(folder).map(|registry| registry.holders("")).unwrap_or_default();
    holders.into_iter().flat_map(|(_, status)| status.tools).collect()
}

/// Ends this user's waiting front ends, and returns how many there were.
pub fn end_all(folder: &Folder) -> usize {
    let Ok(registry) = Registry::open(folder) else { return 0 };
    let count = list(folder).len();
    registry.names().iter().for_each(|name| registry.end(name));
    count
}

impl Registry {
    /// A holder runs a tool on any text that it is sent, so each user has a folder that others cannot enter.
    fn path_in(folder: &Folder) -> PathBuf {
        folder.local().join(format!("waiting-{}", rustix::process::geteuid().as_raw()))
    }

    pub fn open(folder: &Folder) -> io::Result<Self> {
        let opened = File::open(Self::path_in(folder))?;
        let status = opened.metadata()?;
        if status.uid() != rustix::process::geteuid().as_raw() || status.mode() & 0o077 != 0 {
            return Err(io::Error::other("the folder for waiting processes is not private"));
        }
        Ok(Self(opened))
    }

    pub fn create(folder: &Folder) -> io::Result<Self> {
        let _ = DirBuilder::new().mode(0o700).create(Self::path_in(folder));
        Self::open(folder)
    }

    /// The path of a socket may have only 107 bytes, and that of the cache may have more.
    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    pub fn connect(&self, name: &str) -> io::Result<UnixStream> {
        UnixStream::connect(self.path(name))
    }

    /// Takes the place of any holder of this name.
    pub fn listen(&self, name: &str) -> io::Result<UnixListener> {
        self.end(name);
        UnixListener::bind(self.path(name))
    }

    pub fn identity(&self, name: &str) -> Option<FileId> {
        Stamp::identity_of(as_bytes(&self.path(name)))
    }

    pub fn remove(&self, name: &str) {
        let _ = std::fs::remove_file(self.path(name));
    }

    /// A holder that does not hear the request ends when it finds its socket gone.
    fn end(&self, name: &str) {
        let holder = self.connect(name);
        self.remove(name);
        if let Ok(holder) = holder
            && protocol::send(&holder, &Request::End).is_ok()
        {
            protocol::is_readable(&holder, super::PATIENCE);
        }
    }

    /// Only one holder at a time looks for a core and for memory, so that no two take the same.
    pub fn take_turn(&self) -> io::Result<File> {
        let turn = File::open(self.path(""))?;
        turn.lock()?;
        Ok(turn)
    }

    fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.path("")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Each holder but the one named `own`, the oldest first.
    fn holders(&self, own: &str) -> Vec<(String, Status)> {
        let mut holders = Vec::new();
        for name in self.names().into_iter().filter(|name| name != own) {
            match self.connect(&name) {
                Ok(holder) => holders.extend(protocol::status(&holder).map(|status| (name, status))),
                // It was killed.
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => self.remove(&name),
                Err(_) => {}
            }
        }
        holders.sort_by_key(|(_, status)| status.started);
        holders
    }

    /// Ends older holders until the one named `name` may hold `more` bytes besides its own. Returns whether it may.
    pub fn make_room(&self, name: &str, own: &Status, more: u64) -> bool {
        let others = self.holders(name);
        let held = |holders: &[(String, Status)]| {
            own.memory_bytes() + holders.iter().map(|(_, status)| status.memory_bytes()).sum::<u64>()
        };
        let allowed = (free_memory() + held(&others)) / MEMORY_FRACTION;
        let fits = |&ended: &usize| others.len() - ended < MAX_SOURCES && held(&others[ended..]) + more <= allowed;
        let older = others.iter().take_while(|(_, status)| status.started < own.started).count();
        let Some(ended) = (0..=older).find(fits) else { return false };
        others[..ended].iter().for_each(|(name, _)| self.end(name));
        true
    }
}

fn free_memory() -> u64 {
    let pretended = crate::bytes::variable("SDFG_TEST_FREE_MEMORY").filter(|_| cfg!(debug_assertions));
    pretended.and_then(|bytes| bytes.to_string().parse().ok()).or_else(crate::host::free_memory).unwrap_or(0)
}
