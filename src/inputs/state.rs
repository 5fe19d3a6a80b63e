//! What a program finds at a path. A compile mostly reads headers, but a traced command also runs
//! programs, follows links and lists folders.

use super::{Change, Stamp, Stamps};
use crate::bytes::{as_bytes, as_path};
use crate::digest::{Digest, Hasher};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    Look,
    LookAtLink,
    Read,
    /// Python lists its working directory, in search of modules only.
    ListModules,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Absent,
    Unreadable,
    Folder,
    Listing(Digest),
    File {
        mode: u32,
        size: u64,
    },
    Content {
        mode: u32,
        digest: Digest,
    },
    Link(BString),
    /// A device, socket or pipe.
    Special,
}

impl Access {
    pub fn stamp(self, path: &Path) -> io::Result<Option<Stamp>> {
        if self == Self::LookAtLink { Stamp::look_at_link(path) } else { Stamp::look(path) }
    }
}

impl State {
    pub fn of(path: &[u8], access: Access, stamps: &Stamps) -> Self {
        let path = as_path(path);
        let stamp = match access.stamp(path) {
            Ok(Some(stamp)) => stamp,
            Ok(None) => return Self::Absent,
            Err(_) => return Self::Unreadable,
        };
        // The other bits differ with the umask.
        let mode = if stamp.is_executable() { 0o755 } else { 0o644 };
        let state = match access {
            _ if stamp.is_link() => path.read_link().ok().map(|target| Self::Link(as_bytes(&target).into())),
            Access::Read if stamp.is_folder() => {
                Some(Self::Listing(stamps.answer(&stamp, b"listing", || listing(path, |_| true))))
            }
            Access::ListModules => Some(Self::Listing(listing(path, is_python_module))),
            Access::Read if stamp.is_file() => {
                let digest = stamps.recall(&stamp, b"").or_else(|| stamps.digest(path).ok());
                digest.map(|digest| Self::Content { mode, digest })
            }
            _ if stamp.is_folder() => Some(Self::Folder),
            _ if stamp.is_file() => Some(Self::File { mode, size: stamp.size() }),
            _ => Some(Self::Special),
        };
        state.unwrap_or(Self::Unreadable)
    }

    /// Whether a program would find this again.
    pub fn check(&self, path: &BString, access: Access, stamps: &Stamps) -> Result<(), Change> {
        match (self, &Self::of(path, access, stamps)) {
            (then, now) if then == now => Ok(()),
            (Self::Absent, _) => Err(Change::Appeared(path.clone())),
            (_, Self::Absent) => Err(Change::Removed(path.clone())),
            _ => Err(Change::Edited(path.clone())),
        }
    }
}

fn listing(folder: &Path, counts: fn(&Path) -> bool) -> Digest {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    let files: BTreeSet<_> = files.filter(|file| counts(file)).collect();
    Hasher::new("listing").add_all(files.iter().filter_map(|file| file.file_name()).map(as_bytes)).finish()
}

fn is_python_module(path: &Path) -> bool {
    let is_code = path.extension().is_some_and(|extension| ["py", "pyc", "so"].iter().any(|code| extension == *code));
    is_code || path.join("__init__.py").exists()
}
