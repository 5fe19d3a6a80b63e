//! What a finished trace comes to: the facts that a result rests on, and the files that it consists of.

use super::harmless::{is_runtime_library, library_name};
use super::log::{Sight, Trace};
use crate::bytes::{as_path, join, split_path};
use crate::inputs::{AbsentNames, Access, Fact, Moment, Stamp, Stamps, Unwanted, swapped_step};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

/// A path that a program used as an input, and what it found there.
#[derive(Clone, Copy, Debug)]
pub struct Look<'a> {
    pub path: &'a BString,
    /// `Read` of a folder means that its names were read.
    pub access: Access,
    pub sight: Sight,
}

impl Look<'_> {
    pub fn is_absent(&self) -> bool {
        self.sight == Sight::Nothing
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.sight.stamp()
    }

    pub fn reads_file(&self) -> bool {
        self.access == Access::Read && self.stamp().is_some_and(|stamp| stamp.is_file())
    }
}

/// The folders above a path as it is spelled, nearest first.
fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let path = path.trim_end_with(|c| c == '/');
    path.rfind_iter("/").map(|slash| &path[..slash.max(1)])
}

fn without_last_slash(path: &[u8]) -> &[u8] {
    &path[..path.trim_end_with(|c| c == '/').len().max(1).min(path.len())]
}

impl Trace {
    /// The inputs that matter, sorted by folder. It leaves out the programs' own files, the loader's search
    /// for runtime libraries, and looks that another look implies.
    pub fn inputs(&self) -> Vec<Look<'_>> {
        let made: HashSet<&[u8]> = self.written.keys().map(|path| without_last_slash(path)).collect();
        let new: HashSet<&[u8]> = self
            .written
            .iter()
            .filter(|(_, sight)| **sight == Sight::Nothing)
            .map(|(path, _)| without_last_slash(path))
            .collect();
        let holds_temporaries: HashSet<_> = new
            .iter()
            .filter(|path| !as_path(path).exists())
            .filter_map(|path| Stamp::identity_of(split_path(path).0))
            .collect();
        let is_temporary = self.temporaries();
        let found = || self.looks.iter().filter_map(|((path, access), sight)| Some((path, *access, sight.stamp()?)));
        let read: HashSet<_> =
            found().filter(|(_, access, _)| *access == Access::Read).map(|(.., stamp)| stamp.identity()).collect();
        let implied_folders: HashSet<&[u8]> =
            found().map(|(path, ..)| path).chain(self.written.keys()).flat_map(|path| folders_above(path)).collect();
        let is_runtime = |path: &BString| !self.linked.contains(path) && is_runtime_library(split_path(path).1);
        // After each miss the loader asks whether the folder exists at all.
        let library_folders: HashSet<&[u8]> = self
            .looks
            .keys()
            .filter(|(path, _)| !self.linked.contains(path))
            .map(|(path, _)| split_path(path))
            .filter(|(_, name)| library_name(name).is_some())
            .map(|(folder, _)| folder)
            .collect();
        let mut inputs: HashMap<_, Look> = HashMap::default();
        for ((path, access), &sight) in &self.looks {
            let (name, stamp) = (without_last_slash(path), sight.stamp());
            let is_listed = |stamp: Stamp| {
                self.listed.contains(&stamp.identity()) && !holds_temporaries.contains(&stamp.identity())
            };
            let access = match stamp {
                Some(stamp) if stamp.is_folder() && !(*access == Access::Read && is_listed(stamp)) => Access::Look,
                None => Access::Look,
                _ => *access,
            };
            let is_implied = match stamp {
                Some(stamp) if stamp.is_folder() => {
                    access == Access::Look && (implied_folders.contains(name) || matches!(name, b"" | b"."))
                }
                Some(stamp) => access != Access::Read && read.contains(&stamp.identity()),
                None => false,
            };
            let is_own = made.contains(name.strip_suffix(b".gch").unwrap_or(name)) && access != Access::Read
                || folders_above(path).any(|folder| new.contains(folder))
                || is_temporary(name);
            let is_loaders = is_runtime(path) || access == Access::Look && library_folders.contains(name);
            if !is_implied && !is_own && !is_loaders && !path.is_empty() {
                inputs.insert((name, access), Look { path, access, sight });
            }
        }
        let mut inputs: Vec<Look> = inputs.into_values().collect();
        inputs.sort_by_key(|look| (split_path(look.path), look.access));
        inputs
    }

    /// The paths that are not as the programs found them, sorted: new, changed or removed.
    pub fn changed_paths(&self) -> Vec<&BString> {
        let is_temporary = self.temporaries();
        let is_changed = |(path, before): &(&BString, &Sight)| {
            let now = Sight::of(path, Access::LookAtLink);
            match before.stamp() {
                // `mkdir -p` tries to make folders that exist.
                Some(stamp) if stamp.is_folder() || stamp.is_link() && now == **before => !as_path(path).is_dir(),
                // What is written through a pipe or a device leaves no mark on it.
                Some(stamp) if !stamp.is_file() => true,
                _ => now != **before && !is_temporary(path),
            }
        };
        let mut paths: Vec<_> = self.written.iter().filter(is_changed).map(|(path, _)| path).collect();
        paths.sort();
        paths
    }

    /// The paths outside the folder for temporary files that were written or removed, and had no file before or after.
    pub fn left_absent(&self) -> impl Iterator<Item = &BString> {
        let absent = self.written.iter().filter(|(path, then)| **then == Sight::Nothing && !as_path(path).exists());
        let is_lasting =
            |folder: &[u8]| as_path(folder) != std::env::temp_dir() && as_path(&join(folder, b".")).is_dir();
        absent.map(|(path, _)| path).filter(move |path| is_lasting(split_path(path).0))
    }

    /// Whether this is a temporary file that a program forgot to remove, as some releases of clang do for HIP.
    pub fn is_leftover(&self, path: &[u8]) -> bool {
        let is_new = |path: &[u8]| self.written.get(path.as_bstr()) == Some(&Sight::Nothing);
        let is_in_temp = |path: &[u8]| as_path(split_path(path).0) == std::env::temp_dir();
        [path].into_iter().chain(folders_above(path)).any(|path| is_new(path) && is_in_temp(path))
    }

    /// Tells the files that were made and removed again. One program may write such a file by its full path,
    /// and the next read or remove it by a relative one.
    pub(super) fn temporaries(&self) -> impl Fn(&[u8]) -> bool {
        let folder_of = |path: &[u8]| Stamp::identity_of(&join(split_path(path).0, b"."));
        let gone = self.written.iter().filter(|(path, then)| **then == Sight::Nothing && !as_path(path).exists());
        let mut folders: HashMap<&[u8], Vec<_>> = HashMap::default();
        gone.for_each(|(path, _)| folders.entry(split_path(path).1).or_default().extend(folder_of(path)));
        move |path| {
            folders.get(split_path(path).1).is_some_and(|all| folder_of(path).is_some_and(|it| all.contains(&it)))
        }
    }

    /// The facts for these inputs, unless one has changed since it was first seen.
    pub fn facts(&self, inputs: &[Look], stamps: &Stamps, started: Moment) -> Result<Vec<Fact>, Declined> {
        if let Some(doubt) = &self.doubt {
            return Err(Reason::Untraceable.with(doubt));
        }
        let (mut facts, mut absent) = (Vec::new(), AbsentNames::default());
        let mut folders: HashMap<BString, bool> = HashMap::default();
        let mut is_folder = |path: &[u8]| *folders.entry(path.into()).or_insert_with(|| as_path(path).is_dir());
        for look @ &Look { path, access, sight } in inputs {
            let Some(stamp) = sight.stamp() else {
                match sight {
                    Sight::Nothing => absent.add(b"", without_last_slash(path), &mut is_folder),
                    _ => facts.push(Fact::seen(path, access, stamps)),
                }
                continue;
            };
            // The stat of a kernel's file does not change with its contents.
            let is_special = !stamp.is_file() && !stamp.is_folder() && !stamp.is_link()
                || path.starts_with(b"/sys/")
                || path.starts_with(b"/proc/");
            if access == Access::Read && is_special {
                return Err(Reason::Untraceable.with(format_args!("it talks to {path}")));
            }
            facts.push(match look.reads_file().then(|| stamps.digest(as_path(path))) {
                Some(Ok(digest)) => Fact::Content { path: path.clone(), digest },
                _ => Fact::seen(path, access, stamps),
            });
            let may_change = stamp.is_folder() && access == Access::Look;
            if !may_change && (Sight::of(path, access) != sight || look.reads_file() && stamp.changed_since(started)) {
                return Err(Reason::InputChanged.with(path));
            }
        }
        // The absent names are as they were first seen, so one that has come since only spoils this result.
        facts.extend(absent.facts(Unwanted::Anything));
        let paths = facts.iter().flat_map(Fact::paths).map(|path| path.as_slice());
        swapped_step(paths, started).map_or(Ok(facts), |step| Err(Reason::InputChanged.with(step)))
    }
}
