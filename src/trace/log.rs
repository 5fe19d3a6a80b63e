//! What traced programs did, as it happened.

use super::harmless::{self, library_name};
use crate::bytes::{as_path, concat, join, split_path};
use crate::inputs::{Access, FileId, Stamp};
use bstr::BString;
use foldhash::{HashMap, HashSet};

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Input(Access),
    /// Reads the names in a folder that is open already.
    List,
    /// Makes, changes or removes it.
    Write,
    /// Only adds to its end, as to a log.
    Append,
}

/// What was at a path when it was first touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    Nothing,
    Unreadable,
    Found(Stamp),
}

impl Sight {
    pub(super) fn of(path: &[u8], access: Access) -> Self {
        access.stamp(as_path(path)).map_or(Self::Unreadable, |stamp| stamp.map_or(Self::Nothing, Self::Found))
    }

    pub fn stamp(self) -> Option<Stamp> {
        if let Self::Found(stamp) = self { Some(stamp) } else { None }
    }
}

#[derive(Debug, Default)]
pub struct Trace {
    /// Paths that were looked at or read before anything wrote to them.
    pub looks: HashMap<(BString, Access), Sight>,
    /// The folders whose names were read. Others were only opened.
    pub listed: HashSet<FileId>,
    /// The files that a compiler proper read, as against a script, a driver or a linker.
    compiled: HashSet<BString>,
    /// The libraries that a program such as a linker looked at by itself. The loader looks at others.
    pub(super) linked: HashSet<BString>,
    pub written: HashMap<BString, Sight>,
    pub appended: HashSet<BString>,
    /// Each program that ran, with links resolved, and its arguments from `argv[0]` on.
    pub runs: Vec<(BString, Vec<BString>)>,
    /// The programs that loaded the time zone, and so may have asked for the time.
    pub zone_readers: HashSet<BString>,
    /// Why the trace is not the whole story, and would not be next time.
    pub doubt: Option<String>,
    /// Being traced has changed what the programs did.
    pub was_disturbed: bool,
    /// Why a failure may not happen again.
    pub starved: Option<String>,
}

/// Who makes a call.
#[derive(Clone, Default)]
pub(super) struct Caller<'a> {
    /// The folder that relative paths start from.
    pub home: &'a [u8],
    pub program: BString,
    /// The call comes from the code of the dynamic loader.
    pub is_loader: bool,
}

/// Whether this is the program that reads sources, by its name.
pub fn is_compiler(program: &[u8]) -> bool {
    ["cc1", "f951", "clang", "flang", "cudafe", "cicc"]
        .iter()
        .any(|name| split_path(program).1.starts_with(name.as_bytes()))
}

impl Trace {
    pub fn was_read_by_compiler(&self, path: &BString) -> bool {
        self.compiled.contains(path)
    }

    /// One program may write a file by its full path, and the next read it by a relative one.
    fn has_written(&self, path: &BString, home: &[u8]) -> bool {
        let relative = path.strip_prefix(home).and_then(|rest| rest.strip_prefix(b"/")).filter(|_| !home.is_empty());
        let other = relative.map_or_else(|| join(home, path), BString::from);
        // gfortran writes NAME.mod0, and keeps the old NAME.mod if that is the same.
        let is_renewed = || path.ends_with(b"mod") && self.written.contains_key(&concat(&[path, b"0"]));
        self.written.contains_key(path) || self.written.contains_key(&other) || is_renewed()
    }

    /// The caller is stopped, so the path is still as the call will find it.
    pub(super) fn note(&mut self, path: BString, usage: Use, caller: &Caller) {
        if harmless::is_time_zone(&path) {
            self.zone_readers.insert(caller.program.clone());
        }
        if matches!(usage, Use::Input(_)) && !caller.is_loader && library_name(split_path(&path).1).is_some() {
            self.linked.insert(path.clone());
        } else if usage == Use::Input(Access::Read) && is_compiler(&caller.program) {
            self.compiled.insert(path.clone());
        }
        if usage == Use::Input(Access::Read) && harmless::is_descriptor(&path) {
            self.doubt = Some(format!("it reads {path}"));
        } else if matches!(usage, Use::Write | Use::Append)
            && harmless::is_descriptor(&path)
            && !matches!(split_path(&path).1, b"1" | b"2")
        {
            self.doubt = Some(format!("it writes to {path}"));
        }
        match usage {
            // Make lists folders for its built-in rules, which the makefiles of LTO and of probes do not use.
            Use::List if split_path(&caller.program).1.ends_with(b"make") && !caller.program.ends_with(b"cmake") => {}
            Use::List => self.listed.extend(Stamp::identity_of(&path)),
            _ if harmless::is_known(&path) => {}
            Use::Append => _ = self.appended.insert(path),
            Use::Write => _ = self.written.entry(path).or_insert_with_key(|path| Sight::of(path, Access::LookAtLink)),
            Use::Input(_) if self.has_written(&path, caller.home) => {}
            Use::Input(access) => {
                _ = self.looks.entry((path, access)).or_insert_with_key(|(path, _)| Sight::of(path, access))
            }
        }
    }
}
