//! What a probe saw at a path, and whether it would see the same now.
//!
//! A compile's facts are about headers. A probe also runs programs, follows links and lists folders.

use crate::bytes::{as_bytes, as_path};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Stamp, Stamps};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub path: BString,
    pub access: Access,
    pub state: State,
}

impl State {
    pub fn of(path: &[u8], access: Access, stamps: &Stamps) -> Self {
        let path = as_path(path);
        let Ok(status) = (if access == Access::LookAtLink { path.symlink_metadata() } else { path.metadata() }) else {
            return Self::Absent;
        };
        let (kind, mode) = (status.file_type(), status.mode());
        let state = match access {
            _ if kind.is_symlink() => path.read_link().ok().map(|target| Self::Link(as_bytes(&target).into())),
            Access::Read if kind.is_dir() => {
                Some(Self::Listing(stamps.answer(&Stamp::new(&status), b"listing", || listing(path, |_| true))))
            }
            Access::ListModules => Some(Self::Listing(listing(path, is_python_module))),
            Access::Read if kind.is_file() => {
                let digest = stamps.recall(&Stamp::new(&status), b"").or_else(|| stamps.digest(path).ok());
                digest.map(|digest| Self::Content { mode, digest })
            }
            _ if kind.is_dir() => Some(Self::Folder),
            _ if kind.is_file() => Some(Self::File { mode, size: status.size() }),
            _ => Some(Self::Special),
        };
        state.unwrap_or(Self::Unreadable)
    }
}

impl Sighting {
    /// If it no longer holds, the words for that.
    pub fn change(&self, stamps: &Stamps) -> Option<String> {
        let how = match (&self.state, &State::of(&self.path, self.access, stamps)) {
            (then, now) if then == now => return None,
            (State::Absent, _) => "appeared",
            (_, State::Absent) => "is gone",
            _ => "changed",
        };
        Some(format!("{} {how}", self.path))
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
