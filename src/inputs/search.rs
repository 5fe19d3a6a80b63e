//! Looks for headers as a preprocessor does, and remembers where it looked in vain.

use super::absent::{AbsentNames, FolderListing, Unwanted};
use super::{Fact, Stamp};
use crate::bytes::{as_path, join, split_path};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

/// The include folders in the order of search.
#[derive(Clone, Debug, Default)]
pub struct SearchPath {
    pub folders: Vec<BString>,
    /// Where `<name>` starts; the folders before it serve only `"name"`.
    pub angled_start: usize,
    /// The order is not known for sure, so a search goes on past what it finds.
    pub unordered: bool,
}

impl SearchPath {
    /// For a compiler that looks for `"name"` beside every file that is being included. Any of `files` may be one.
    pub fn add_folders_of(&mut self, files: &[BString]) {
        let folders = std::collections::BTreeSet::from_iter(files.iter().map(|file| split_path(file).0));
        self.angled_start += folders.len();
        self.folders.splice(..0, folders.into_iter().map(BString::from));
        self.unordered = true;
    }
}

/// Where a search begins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    Angled,
    /// It begins in the includer's folder.
    Quoted(BString),
    /// It begins after this folder of the search path.
    After(usize),
    /// It covers this folder and all others, whatever is found.
    Everywhere(BString),
}

#[derive(Clone, Debug)]
pub struct Found {
    pub path: BString,
    pub stamp: Stamp,
    /// The folder of the search path, where `#include_next` goes on.
    pub position: Option<usize>,
}

#[derive(Default)]
pub struct Lookup<'a> {
    pub found: Vec<Found>,
    /// The folders that did not have it.
    pub passed: Vec<&'a [u8]>,
}

struct Folder {
    stamp: Stamp,
    look_ups: usize,
    listing: Option<FolderListing>,
}

pub struct Searcher<'a> {
    path: &'a SearchPath,
    /// Folders that stand twice. Compilers keep one of the two, by rules that differ.
    repeated: Vec<bool>,
    files: HashMap<BString, Option<Stamp>>,
    folders: HashMap<BString, Option<Folder>>,
    missing: AbsentNames,
    /// A path whose stat failed, so that nobody knows what the compiler found there.
    pub unknown: Option<String>,
}

impl<'a> Searcher<'a> {
    pub fn new(path: &'a SearchPath) -> Self {
        let (files, folders, missing) = Default::default();
        let mut searcher = Self { path, repeated: Vec::new(), files, folders, missing, unknown: None };
        let mut later = HashSet::default();
        let identities: Vec<_> =
            path.folders.iter().map(|folder| searcher.folder(folder).map(|stamp| stamp.identity())).collect();
        searcher.repeated = identities.iter().rev().map(|identity| !later.insert(identity)).collect();
        searcher.repeated.reverse();
        searcher
    }

    pub fn look_up<'s>(&mut self, name: &[u8], start: &'s Start) -> Lookup<'s>
    where
        'a: 's,
    {
        let (beside, first) = match start {
            _ if name.starts_with(b"/") => (Some(b"".as_slice()), self.path.folders.len()),
            Start::Quoted(folder) | Start::Everywhere(folder) => (Some(folder.as_slice()), 0),
            Start::Angled => (None, self.path.angled_start),
            Start::After(position) => (None, position + 1),
        };
        let search_path = self.path;
        let along = search_path.folders.iter().enumerate().skip(first);
        let places = beside
            .map(|folder| (None, folder))
            .into_iter()
            .chain(along.map(|(n, folder)| (Some(n), folder.as_slice())));
        let mut lookup = Lookup::default();
        for (position, folder) in places {
            let path = join(folder, name);
            let Some(stamp) = self.file(&path) else {
                lookup.passed.push(folder);
                continue;
            };
            lookup.found.push(Found { path, stamp, position });
            let goes_on = position.is_some_and(|n| search_path.unordered || self.repeated[n]);
            if !goes_on && !matches!(start, Start::Everywhere(_)) {
                break;
            }
        }
        lookup
    }

    pub fn note_missing(&mut self, folder: &[u8], name: &[u8]) {
        let mut missing = std::mem::take(&mut self.missing);
        missing.add(folder, name, |folder| self.folder(folder).is_some());
        self.missing = missing;
    }

    pub fn missing_facts(&self) -> impl Iterator<Item = Fact> {
        self.missing.facts(Unwanted::File)
    }

    pub fn file(&mut self, path: &[u8]) -> Option<Stamp> {
        if let Some(known) = self.files.get(path.as_bstr()) {
            return *known;
        }
        if self.rules_out(path) {
            return None;
        }
        let stamp = self.stat(path).filter(|stamp| !stamp.is_folder());
        self.files.insert(path.into(), stamp);
        stamp
    }

    /// Whether the folder of `path` shows that nothing is there. That settles most look-ups without a stat,
    /// and without an entry in `files` for each pair of a header and a folder.
    pub fn rules_out(&mut self, path: &[u8]) -> bool {
        let (parent, name) = split_path(path);
        self.folder(parent);
        let Some(Some(folder)) = self.folders.get_mut(parent.as_bstr()) else { return true };
        folder.look_ups += 1;
        if folder.listing.is_none() && folder.look_ups.is_power_of_two() {
            folder.listing = FolderListing::read(parent, &folder.stamp, folder.look_ups);
        }
        folder.listing.as_ref().is_some_and(|listing| listing.rules_out(name))
    }

    pub fn folder(&mut self, path: &[u8]) -> Option<Stamp> {
        if let Some(known) = self.folders.get(path.as_bstr()) {
            return known.as_ref().map(|folder| folder.stamp);
        }
        let stamp = self.stat(if path.is_empty() { b"." } else { path }).filter(Stamp::is_folder);
        self.folders.insert(path.into(), stamp.map(|stamp| Folder { stamp, look_ups: 0, listing: None }));
        stamp
    }

    fn stat(&mut self, path: &[u8]) -> Option<Stamp> {
        Stamp::look(as_path(path)).unwrap_or_else(|error| {
            self.unknown = Some(format!("{}: {error}", path.as_bstr()));
            None
        })
    }
}
