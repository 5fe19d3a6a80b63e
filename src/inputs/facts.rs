//! Facts that a result rests on, and the check that one still holds.

use super::absent::{self, Unwanted};
use super::{Access, FileId, NamedVariables, Stamp, Stamps, State, Variables, without_isolated_folder};
use crate::bytes::as_path;
use crate::digest::Digest;
use crate::process::Environment;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Paths are spelled as the program spelled them, so links and the working directory are resolved
/// anew at each check. The stored format numbers the variants, so a new one goes last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// A file that was read.
    Content {
        path: BString,
        digest: Digest,
    },
    /// A file that was found but not read.
    Exists {
        path: BString,
    },
    /// Files that were looked for in vain. `names` are relative to `folder`, each followed by NUL.
    /// A folder of such a name is no file.
    NoFiles {
        folder: BString,
        names: BString,
    },
    /// As `NoFiles`, but there was no folder of such a name either.
    Nothing {
        folder: BString,
        names: BString,
    },
    /// A clang PCH records this of its inputs, in seconds.
    Modified {
        path: BString,
        seconds: i64,
    },
    /// Two files with the same text, which `#pragma once` may or may not take for one.
    Twins {
        paths: [BString; 2],
        same_file: bool,
        same_time: bool,
    },
    /// Anything else that a program found at a path.
    Seen {
        path: BString,
        access: Access,
        state: State,
    },
    NamedVariables(NamedVariables),
    Variables(Variables),
    /// The processor that a program asked about, as for `-march=native`.
    Processor(Digest),
    /// The resource limits under which a program failed.
    Limits(Digest),
    /// The device and inode of a file, which a compiler has put into a name.
    Identity {
        path: BString,
        identity: FileId,
    },
}

/// How a fact stopped holding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Edited(BString),
    Removed(BString),
    Appeared(BString),
    Variable(BString),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Edited(what) | Self::Variable(what) => write!(f, "{what} changed"),
            Self::Removed(path) => write!(f, "{path} is gone"),
            Self::Appeared(path) => write!(f, "{path} appeared"),
        }
    }
}

impl Fact {
    pub fn twins(paths: [BString; 2]) -> Option<Self> {
        let [one, other] = [Stamp::of(as_path(&paths[0]))?, Stamp::of(as_path(&paths[1]))?];
        let same_time = one.modified_seconds() == other.modified_seconds();
        Some(Self::Twins { paths, same_file: one.identity() == other.identity(), same_time })
    }

    /// What a program would find at `path` now.
    pub fn seen(path: &[u8], access: Access, stamps: &Stamps) -> Self {
        Self::Seen { path: path.into(), access, state: State::of(path, access, stamps) }
    }

    /// The file, if this says that it was read.
    pub fn file_read(&self) -> Option<&BString> {
        if let Self::Content { path, .. } = self { Some(path) } else { None }
    }

    pub fn paths(&self) -> &[BString] {
        match self {
            Self::Content { path, .. }
            | Self::Exists { path }
            | Self::NoFiles { folder: path, .. }
            | Self::Nothing { folder: path, .. }
            | Self::Modified { path, .. }
            | Self::Identity { path, .. }
            | Self::Seen { path, .. } => std::slice::from_ref(path),
            Self::Twins { paths, .. } => paths,
            Self::NamedVariables(_) | Self::Processor(_) | Self::Limits(_) => &[],
            Self::Variables(variables) => &variables.readers.files,
        }
    }

    pub fn paths_mut(&mut self) -> &mut [BString] {
        match self {
            Self::Content { path, .. }
            | Self::Exists { path }
            | Self::NoFiles { folder: path, .. }
            | Self::Nothing { folder: path, .. }
            | Self::Modified { path, .. }
            | Self::Identity { path, .. }
            | Self::Seen { path, .. } => std::slice::from_mut(path),
            Self::Twins { paths, .. } => paths,
            Self::NamedVariables(_) | Self::Processor(_) | Self::Limits(_) => &mut [],
            Self::Variables(variables) => &mut variables.readers.files,
        }
    }

    /// The path whose stamp can vouch for the fact, a number for the kind of fact, and what it says.
    pub(super) fn claim(&self) -> Option<(&[u8], u8, &[u8])> {
        fn or_here(folder: &[u8]) -> &[u8] {
            if folder.is_empty() { b"." } else { folder }
        }
        match self {
            Self::Content { path, digest } => Some((path, 0, digest.as_ref())),
            Self::NoFiles { folder, names } => Some((or_here(folder), 1, names)),
            Self::Nothing { folder, names } => Some((or_here(folder), 2, names)),
            Self::Seen { path, access: Access::Read, state: State::Listing(digest) } => {
                Some((path, 3, digest.as_ref()))
            }
            _ => None,
        }
    }

    /// `stamp` is that of the claim's path. Returns whether the fact will hold for as long as it stays.
    pub(super) fn check(&self, stamp: Option<Stamp>, stamps: &Stamps) -> Result<bool, Change> {
        let unless = |holds: bool, change: fn(BString) -> Change, path: &BString| {
            if holds { Ok(true) } else { Err(change(path.clone())) }
        };
        let absent = |folder, names, unwanted| {
            stamp.map_or(Ok(true), |stamp| absent::check(folder, &stamp, names, unwanted, stamps))
        };
        match self {
            Self::Content { path, digest } => match stamp.and_then(|stamp| stamps.recall(&stamp, b"")) {
                Some(known) => unless(known == *digest, Change::Edited, path),
                None => match stamps.digest(as_path(path)) {
                    Ok(now) => unless(now == *digest, Change::Edited, path).map(|_| Stamp::of(as_path(path)) == stamp),
                    Err(_) => Err(Change::Removed(path.clone())),
                },
            },
            Self::Exists { path } => {
                unless(Stamp::of(as_path(path)).is_some_and(|now| !now.is_folder()), Change::Removed, path)
            }
            Self::NoFiles { folder, names } => absent(folder, names, Unwanted::File),
            Self::Nothing { folder, names } => absent(folder, names, Unwanted::Anything),
            Self::Modified { path, seconds } => {
                let now = Stamp::of(as_path(path)).map(|now| now.modified_seconds());
                unless(now == Some(*seconds), Change::Edited, path)
            }
            Self::Identity { path, identity } => {
                unless(Stamp::identity_of(path) == Some(*identity), Change::Edited, path)
            }
            Self::Twins { paths, .. } => {
                unless(Self::twins(paths.clone()).as_ref() == Some(self), Change::Edited, &paths[1])
            }
            Self::Seen { path, access, state } => {
                state.check(path, *access, stamps).map(|()| self.claim().is_none() || Stamp::of(as_path(path)) == stamp)
            }
            Self::Processor(then) => {
                unless(*then == crate::host::processor_digest(), Change::Edited, &"/proc/cpuinfo".into())
            }
            Self::Limits(then) => unless(*then == crate::host::limits(), Change::Variable, &"ulimit".into()),
            Self::NamedVariables(named) => {
                named.changed(&Environment::ours()).map_or(Ok(true), |name| Err(Change::Variable(name.clone())))
            }
            Self::Variables(variables) => {
                let first_change = |environment: &_| variables.changes(environment, stamps).into_keys().next();
                let mut changed = first_change(&Environment::ours());
                if changed.is_some()
                    && let Some(environment) = without_isolated_folder(&Environment::ours())
                {
                    changed = first_change(&environment);
                }
                changed.map_or(Ok(true), |name| Err(Change::Variable(name)))
            }
        }
    }
}
