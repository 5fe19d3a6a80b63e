//! What a finished trace comes to: the facts that a result rests on, and the files that it consists of.

use super::clock::start_of;
use super::log::{PathState, Trace};
use crate::bytes::{AnyOf, as_path, join, split_path};
use crate::digest::Digest;
use crate::inputs::programs::{is_llvm_compiler, is_maths_library, is_runtime_library};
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
    pub state: PathState,
}

impl Look<'_> {
    pub fn is_absent(&self) -> bool {
        self.state == PathState::Absent
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.state.stamp()
    }

    pub fn reads_file(&self) -> bool {
        self.access == Access::Read && self.stamp().is_some_and(|stamp| stamp.is_file())
    }

    /// The contents of a file that was read, unless it is a program, an object or other binary data.
    pub fn text(&self) -> Option<Vec<u8>> {
        let is_binary =
            |start: &[u8]| start.contains(&0) || start.starts_with(b"!<arch>") || start.starts_with(b"!<thin>");
        if !self.reads_file() || is_binary(&start_of(self.path, 256)) {
            return None;
        }
        std::fs::read(as_path(self.path)).ok()
    }

    /// Whether `test` holds for its `text`. The answer is remembered under `question`, as most files are headers of
    /// the system that every compile reads.
    pub fn has_text(&self, question: &str, stamps: &Stamps, test: impl FnOnce(&[u8]) -> bool) -> bool {
        const YES: Digest = Digest([1; 32]);
        let Some(stamp) = self.stamp().filter(|_| self.reads_file()) else { return false };
        if let Some(answer) = stamps.recall(&stamp, question.as_bytes()) {
            return answer == YES;
        }
        let holds = self.text().is_some_and(|text| test(&text));
        if std::fs::File::open(as_path(self.path)).and_then(|file| Stamp::of_file(&file)).ok() == Some(stamp) {
            stamps.remember(&stamp, question.as_bytes(), if holds { YES } else { Digest::default() });
        }
        holds
    }

    pub fn time_fact(&self) -> Option<Fact> {
        Some(Fact::Modified { path: self.path.clone(), seconds: self.stamp()?.modified_seconds() })
    }
}

/// The folders above a path as it is spelled, nearest first.
fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let path = path.trim_end_with(|it| it == '/');
    memchr::memrchr_iter(b'/', path).map(|slash| &path[..slash.max(1)])
}

fn without_last_slash(path: &[u8]) -> &[u8] {
    &path[..path.trim_end_with(|it| it == '/').len().max(1).min(path.len())]
}

impl Trace {
    /// The inputs that matter, sorted by folder. It leaves out the programs' own files, the loader's search
    /// for runtime libraries, and looks that another look implies.
    pub fn inputs(&self) -> Vec<Look<'_>> {
        let made: HashSet<&[u8]> = self.written.keys().map(|path| without_last_slash(path)).collect();
        let was_new = self.written.iter().filter(|(_, state)| **state == PathState::Absent).map(|(path, _)| path);
        let disposable: HashSet<&[u8]> = was_new
            .filter(|path| self.scratch.contains(*path) || !as_path(path).exists())
            .map(|path| without_last_slash(path))
            .collect();
        let is_temporary = self.temporaries();
        let found = || self.looks.iter().filter_map(|((path, access), state)| Some((path, *access, state.stamp()?)));
        let read: HashSet<_> =
            found().filter(|(_, access, _)| *access == Access::Read).map(|(.., stamp)| stamp.identity()).collect();
        let implied_folders: HashSet<&[u8]> =
            found().map(|(path, ..)| path).chain(self.written.keys()).flat_map(|path| folders_above(path)).collect();
        let folds_maths = self.runs_llvm_optimiser();
        let is_runtime = |path: &BString| !self.linked.contains(path) && is_runtime_library(split_path(path).1);
        let mut inputs: HashMap<_, Look> = HashMap::default();
        for ((path, access), &state) in &self.looks {
            let (name, stamp) = (without_last_slash(path), state.stamp());
            // gcc looks for no header unit if it cannot open `gcm.cache`, and gfortran goes on to an older module.
            let was_missed = *access == Access::Read
                && stamp.is_none()
                && made.contains(name)
                && (as_path(path).is_dir() || name.ends_with(b"mod"));
            let is_listed = |stamp: Stamp| self.listed.contains(&stamp.identity());
            let access = match stamp {
                // gcc names a system header by its real path.
                Some(_) if *access == Access::LookAtLink && self.compiled.contains(path) => *access,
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
                || folders_above(path).any(|folder| disposable.contains(folder))
                || is_temporary(name);
            let is_maths = folds_maths && stamp.is_some() && is_maths_library(path);
            if !is_implied && (!is_own || was_missed) && (!is_runtime(path) || is_maths) && !path.is_empty() {
                inputs.insert((name, access), Look { path, access, state });
            }
        }
        let mut inputs: Vec<Look> = inputs.into_values().collect();
        inputs.sort_by_cached_key(|look| (split_path(look.path), look.access));
        inputs
    }

    fn runs_llvm_optimiser(&self) -> bool {
        let is_level = |flag: &BString| flag.starts_with_any(&["-O", "--optimize"]) && flag != "-O0";
        // A response file may hold a level, and an object for LTO has its own.
        let may_optimise = |flag: &BString| is_level(flag) || flag.starts_with_any(&["@", "-flto"]);
        self.runs.iter().any(|(program, _)| is_llvm_compiler(program))
            && self.runs.iter().flat_map(|(_, arguments)| arguments).any(may_optimise)
    }

    /// The paths that are not as the programs found them, sorted: new, changed or removed.
    pub fn changed_paths(&self) -> Vec<&BString> {
        let is_temporary = self.temporaries();
        let is_changed = |(path, before): &(&BString, &PathState)| {
            let now = PathState::of(path, Access::LookAtLink);
            match before.stamp() {
                // `mkdir -p` tries to make folders that exist.
                Some(stamp) if stamp.is_folder() || stamp.is_link() && now == **before => !as_path(path).is_dir(),
                // What is written through a pipe or a device leaves no mark on it.
                Some(stamp) if !stamp.is_file() => true,
                _ => now != **before && !is_temporary(path),
            }
        };
        // Some releases of clang forget to remove their temporary files for HIP.
        let is_scratch = |path: &[u8]| folders_above(path).chain([path]).any(|it| self.scratch.contains(it.as_bstr()));
        let mut paths: Vec<_> = self.written.iter().filter(is_changed).map(|(path, _)| path).collect();
        paths.retain(|path| !is_scratch(path));
        paths.sort();
        paths
    }

    /// The first of `changed` whose new contents rest on its old ones, as a log's do. No hit could give those.
    pub fn added_to<'a>(&self, changed: &[&'a BString]) -> Option<&'a BString> {
        changed.iter().copied().find(|path| self.updated.contains(*path) && self.written[*path] != PathState::Absent)
    }

    /// The paths that had no file, and where one would have been removed or added to.
    pub fn needed_absent(&self) -> impl Iterator<Item = &BString> {
        let absent = self.written.iter().filter(|(_, then)| **then == PathState::Absent).map(|(path, _)| path);
        let is_gone = |path: &[u8]| !as_path(path).exists() && as_path(&join(split_path(path).0, b".")).is_dir();
        absent.filter(move |path| self.updated.contains(*path) || is_gone(path))
    }

    /// Whether a flag asks for the processor that it runs on. The driver may have it from a script, or from a specs,
    /// configuration or response file. gcc hands its own default of `native` on as the sizes of the caches.
    pub fn targets_this_processor(&self, inputs: &[Look], stamps: &Stamps) -> bool {
        let is_native = |flag: &BString| {
            flag.starts_with(b"-")
                && ["native", "Host", "HOST", "host", "-fast"].iter().any(|end| flag.ends_with_str(end))
                || flag.contains_str("l1-cache-size=")
        };
        let has_native = |text: &[u8]| text.contains_str("=native") || text.contains_str("-xHost");
        self.runs.iter().flat_map(|(_, arguments)| arguments).any(is_native)
            || inputs.iter().any(|look| look.has_text("asks for this processor", stamps, has_native))
    }

    /// Tells the files that were made and removed again. One program may write such a file by its full path,
    /// and the next read or remove it by a relative one.
    pub(super) fn temporaries(&self) -> impl Fn(&[u8]) -> bool {
        let folder_of = |path: &[u8]| Stamp::identity_of(&join(split_path(path).0, b"."));
        let gone = self.written.iter().filter(|(path, then)| **then == PathState::Absent && !as_path(path).exists());
        let mut folders: HashMap<&[u8], Vec<_>> = HashMap::default();
        gone.for_each(|(path, _)| folders.entry(split_path(path).1).or_default().extend(folder_of(path)));
        move |path| {
            folders.get(split_path(path).1).is_some_and(|all| folder_of(path).is_some_and(|it| all.contains(&it)))
        }
    }

    /// The facts for these inputs, unless one has changed since it was first seen.
    pub fn facts(&self, inputs: &[Look], stamps: &Stamps, started: Moment) -> Result<Vec<Fact>, Declined> {
        if let Some(gap) = &self.gap {
            return Err(Reason::Untraceable.with(gap));
        }
        if self.has_lost_calls {
            return Err(Reason::CompileFailed.with("one of its programs was killed"));
        }
        let files = inputs.iter().filter(|look| look.reads_file());
        stamps.digest_large_files(files.filter_map(|look| Some((as_path(look.path), look.stamp()?))));
        let (mut facts, mut absent) = (Vec::new(), AbsentNames::default());
        let mut folders: HashMap<BString, bool> = HashMap::default();
        let mut is_folder = |path: &[u8]| *folders.entry(path.into()).or_insert_with(|| as_path(path).is_dir());
        let kernel_devices =
            [b"/proc/self".as_slice(), b"/sys/kernel"].map(|path| Stamp::identity_of(path).map(|it| it.0));
        for look @ &Look { path, access, state } in inputs {
            let Some(stamp) = state.stamp() else {
                match state {
                    PathState::Absent if self.vanished.contains(path) => return Err(Reason::InputChanged.with(path)),
                    PathState::Absent => absent.add(b"", without_last_slash(path), &mut is_folder),
                    _ => facts.push(Fact::seen(path, access, stamps)),
                }
                continue;
            };
            // The stat of a kernel's file does not change with its contents.
            let is_special = !stamp.is_file() && !stamp.is_folder() && !stamp.is_link()
                || kernel_devices.contains(&Some(stamp.identity().0))
                || path.starts_with(b"/sys/")
                || path.starts_with(b"/proc/");
            if access == Access::Read && is_special {
                return Err(Reason::Untraceable.with(format_args!("it talks to {path}")));
            }
            let digest = || stamps.recall(&stamp, b"").or_else(|| stamps.digest(as_path(path)).ok());
            let digest = if look.reads_file() { digest() } else { None };
            facts.push(match digest {
                Some(digest) => Fact::Content { path: path.clone(), digest },
                None => Fact::seen(path, access, stamps),
            });
            let may_change = stamp.is_folder() && access != Access::Read;
            // The stat of a path that a program has logged is taken later than its call.
            let is_young = !is_special && !stamp.is_folder() && stamp.changed_since(started);
            if is_young || !may_change && PathState::of(path, access) != state {
                return Err(Reason::InputChanged.with(path));
            }
        }
        // The absent names are as they were first seen, so one that has come since only spoils this result.
        facts.extend(absent.facts(Unwanted::Anything));
        if self.reads_cpuinfo {
            facts.push(Fact::Processor(crate::host::processor_digest()));
        }
        let paths = facts.iter().flat_map(Fact::paths).map(|path| path.as_slice());
        swapped_step(paths, started).map_or(Ok(facts), |step| Err(Reason::InputChanged.with(step)))
    }
}
