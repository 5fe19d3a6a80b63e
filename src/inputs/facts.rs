//! Facts about files that a result rests on, and the check that they still hold.

use super::{Stamp, Stamps};
use crate::bytes::{as_path, join};
use crate::digest::Digest;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Paths are spelled as the program spelled them, so links and the working directory are resolved
/// anew at each check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// A file that was read.
    Content { path: BString, digest: Digest },
    /// A file that was found but not read.
    Exists { path: BString },
    /// Files that were looked for in vain. `names` are relative to `folder`, each followed by NUL.
    /// A folder of such a name is no file.
    NoFiles { folder: BString, names: BString },
    /// Nothing writes this. It keeps its place because format v1 numbers the variants.
    Absent { path: BString },
    /// A clang PCH records this of its inputs, in seconds.
    Modified { path: BString, seconds: i64 },
    /// Two files with the same text, which `#pragma once` may or may not take for one.
    Twins { paths: [BString; 2], same_file: bool, same_time: bool },
}

/// How a fact stopped holding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Edited(BString),
    Removed(BString),
    Appeared(BString),
}

impl Fact {
    pub fn twins(paths: [BString; 2]) -> Option<Self> {
        let [one, other] = [as_path(&paths[0]).metadata().ok()?, as_path(&paths[1]).metadata().ok()?];
        let same_file = Stamp::new(&one).identity() == Stamp::new(&other).identity();
        Some(Self::Twins { paths, same_file, same_time: one.mtime() == other.mtime() })
    }

    /// The file, if this says that it was read.
    pub fn file_read(&self) -> Option<&BString> {
        if let Self::Content { path, .. } = self { Some(path) } else { None }
    }

    pub fn paths_mut(&mut self) -> &mut [BString] {
        match self {
            Self::Content { path, .. }
            | Self::Exists { path }
            | Self::NoFiles { folder: path, .. }
            | Self::Absent { path }
            | Self::Modified { path, .. } => std::slice::from_mut(path),
            Self::Twins { paths, .. } => paths,
        }
    }

    /// The path whose stamp can vouch for the fact, and what it would vouch for.
    pub(super) fn claim(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Content { path, digest } => Some((path, digest.as_ref())),
            Self::NoFiles { folder, names } => Some((if folder.is_empty() { b"." } else { folder }, names)),
            _ => None,
        }
    }

    /// `stamp` is that of the claim's path. Returns whether the fact will hold for as long as it stays.
    pub(super) fn check(&self, stamp: Option<Stamp>, stamps: &Stamps) -> Result<bool, Change> {
        let unless = |holds: bool, change: fn(BString) -> Change, path: &BString| {
            if holds { Ok(true) } else { Err(change(path.clone())) }
        };
        match self {
            Self::Content { path, digest } => match stamp.and_then(|stamp| stamps.recall(&stamp, b"")) {
                Some(known) => unless(known == *digest, Change::Edited, path),
                None => match stamps.digest(as_path(path)) {
                    Ok(now) => unless(now == *digest, Change::Edited, path).map(|_| Stamp::of(as_path(path)) == stamp),
                    Err(_) => Err(Change::Removed(path.clone())),
                },
            },
            Self::Exists { path } => unless(is_file(as_path(path)), Change::Removed, path),
            Self::NoFiles { folder, names } => {
                stamp.map_or(Ok(true), |stamp| check_no_files(folder, &stamp, names, stamps))
            }
            Self::Absent { path } => unless(!as_path(path).exists(), Change::Appeared, path),
            Self::Modified { path, seconds } => {
                unless(as_path(path).metadata().is_ok_and(|now| now.mtime() == *seconds), Change::Edited, path)
            }
            Self::Twins { paths, .. } => {
                unless(Self::twins(paths.clone()).as_ref() == Some(self), Change::Edited, &paths[1])
            }
        }
    }
}

fn is_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|status| !status.is_dir())
}

/// A folder's stamp changes when a name appears in it, so one stat usually answers for all.
fn check_no_files(folder: &[u8], stamp: &Stamp, names: &[u8], stamps: &Stamps) -> Result<bool, Change> {
    if stamps.recall(stamp, names).is_some() {
        return Ok(true);
    }
    let mut stamp_vouches = true;
    let listing = short_listing(folder, names.find_iter("\0").count());
    for name in names.split_str("\0").filter(|name| !name.is_empty()) {
        let first_step = name.split_str("/").next().unwrap_or(name);
        if listing.as_ref().is_some_and(|listing| rules_out(listing, first_step)) {
            continue;
        }
        if let Ok(status) = as_path(&join(folder, first_step)).symlink_metadata() {
            let path = join(folder, name);
            if is_file(as_path(&path)) {
                return Err(Change::Appeared(path));
            }
            // A subfolder or a dangling link can gain the file and leave this stamp as it is.
            stamp_vouches &= status.is_file() || status.is_dir() && first_step == name;
        }
    }
    if stamp_vouches {
        stamps.remember(stamp, names, Digest::default());
    }
    Ok(stamp_vouches)
}

/// The names in a folder, in lower case, where reading them is cheaper than `look_ups` stats.
fn short_listing(folder: &[u8], look_ups: usize) -> Option<foldhash::HashSet<Vec<u8>>> {
    if look_ups < 16 {
        return None;
    }
    let mut listing = foldhash::HashSet::default();
    for (count, entry) in std::fs::read_dir(as_path(if folder.is_empty() { b"." } else { folder })).ok()?.enumerate() {
        let name = entry.ok()?.file_name().into_encoded_bytes();
        // Some file systems match names in ways that only they know, beyond ASCII's cases.
        if count > 4 * look_ups || !name.is_ascii() {
            return None;
        }
        listing.insert(name.to_ascii_lowercase());
    }
    Some(listing)
}

/// A listing lacks `..`, and hidden folders such as `.snapshot`.
fn rules_out(listing: &foldhash::HashSet<Vec<u8>>, name: &[u8]) -> bool {
    name.is_ascii() && !name.is_empty() && !name.starts_with(b".") && !listing.contains(&name.to_ascii_lowercase())
}
