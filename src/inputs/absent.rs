//! Names that were looked for in vain. A folder's stamp changes when a name appears in it, so the
//! names are filed by folder, and one stat usually answers for all of them.

use super::{Change, Fact, Stamp, Stamps};
use crate::bytes::{as_path, concat, join};
use crate::digest::Digest;
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::rc::Rc;

/// What must not appear.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwanted {
    /// A search for a header passes over a folder of its name.
    File,
    Anything,
}

#[derive(Default)]
pub struct AbsentNames {
    by_folder: HashMap<BString, Vec<Rc<[u8]>>>,
    /// A name can be missing from hundreds of folders, which share one copy of it.
    names: HashSet<Rc<[u8]>>,
}

impl AbsentNames {
    /// Files the name under the deepest folder that exists.
    pub fn add(&mut self, folder: &[u8], mut name: &[u8], mut is_folder: impl FnMut(&[u8]) -> bool) {
        let mut folder = BString::from(folder);
        if let Some(below) = name.strip_prefix(b"/") {
            (folder, name) = ("/".into(), below.trim_start_with(|c| c == '/'));
        }
        while let Some((step, rest)) = name.split_once_str("/") {
            let deeper = join(&folder, step);
            if rest.is_empty() || !is_folder(&deeper) {
                break;
            }
            (folder, name) = (deeper, rest.trim_start_with(|c| c == '/'));
        }
        let shared = self.names.get(name).cloned().unwrap_or_else(|| name.into());
        self.names.insert(shared.clone());
        self.by_folder.entry(folder).or_default().push(shared);
    }

    pub fn facts(&self, unwanted: Unwanted) -> impl Iterator<Item = Fact> {
        let mut folders = Vec::from_iter(&self.by_folder);
        folders.sort_unstable_by_key(|(folder, _)| *folder);
        folders.into_iter().map(move |(folder, names)| {
            let mut names: Vec<&[u8]> = names.iter().map(AsRef::as_ref).collect();
            names.sort_unstable();
            names.dedup();
            let (folder, names) = (folder.clone(), concat(&[&bstr::join("\0", names), b"\0"]));
            match unwanted {
                Unwanted::File => Fact::NoFiles { folder, names },
                Unwanted::Anything => Fact::Nothing { folder, names },
            }
        })
    }
}

pub fn split_names(names: &[u8]) -> impl Iterator<Item = &[u8]> {
    names.split_str("\0").filter(|name| !name.is_empty())
}

/// `stamp` is the folder's. Returns whether the names will stay absent for as long as it stays the same.
pub(super) fn check(
    folder: &[u8],
    stamp: &Stamp,
    names: &[u8],
    unwanted: Unwanted,
    stamps: &Stamps,
) -> Result<bool, Change> {
    let question = concat(&[&[unwanted as u8], names]);
    if stamps.recall(stamp, &question).is_some() {
        return Ok(true);
    }
    let mut stamp_vouches = true;
    let listing = FolderListing::read(folder, stamp, names.find_iter("\0").count());
    for name in split_names(names) {
        let first_step = name.split_str("/").next().unwrap_or(name);
        if listing.as_ref().is_some_and(|listing| listing.rules_out(first_step)) {
            continue;
        }
        let path = join(folder, name);
        let unknown = |_| Change::Edited(path.clone());
        let Some(step) = Stamp::look_at_link(as_path(&join(folder, first_step))).map_err(unknown)? else { continue };
        let found = Stamp::look(as_path(&path)).map_err(unknown)?;
        // gcc takes a folder of precompiled headers as it takes one of them.
        if found.is_some_and(|found| unwanted == Unwanted::Anything || !found.is_folder() || name.ends_with(b".gch")) {
            return Err(Change::Appeared(path));
        }
        // A subfolder or a dangling link can gain the file and leave this stamp as it is.
        stamp_vouches &= step.is_file() || step.is_folder() && first_step == name;
    }
    if stamp_vouches {
        stamps.remember(stamp, &question, Digest::default());
    }
    Ok(stamp_vouches)
}

/// The names in a folder, in lower case.
pub(super) struct FolderListing(HashSet<Vec<u8>>);

impl FolderListing {
    /// `None` unless reading the names is cheaper than `look_ups` stats.
    pub fn read(folder: &[u8], stamp: &Stamp, look_ups: usize) -> Option<Self> {
        // Most file systems give a folder one block, or some tens of bytes for each name.
        if look_ups < 16 || stamp.size() > 4096 + 128 * look_ups as u64 {
            return None;
        }
        let mut names = HashSet::default();
        for entry in std::fs::read_dir(as_path(if folder.is_empty() { b"." } else { folder })).ok()? {
            let name = entry.ok()?.file_name().into_encoded_bytes();
            // Some file systems match names in ways that only they know, beyond ASCII's cases.
            if names.len() > 4 * look_ups || !name.is_ascii() {
                return None;
            }
            names.insert(name.to_ascii_lowercase());
        }
        Some(Self(names))
    }

    /// A listing lacks `..`, and hidden folders such as `.snapshot`.
    pub fn rules_out(&self, name: &[u8]) -> bool {
        name.is_ascii() && !name.is_empty() && !name.starts_with(b".") && !self.0.contains(&name.to_ascii_lowercase())
    }
}
