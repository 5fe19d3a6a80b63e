//! What traced programs did, as it happened.

use super::harmless;
use crate::bytes::{as_path, concat, join, split_path, tidy};
use crate::inputs::programs::{is_compiler, is_runtime_library, is_shell, is_toolchain, library_name};
use crate::inputs::{Access, FileId, Stamp, is_known_tool};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::{fmt, io};

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Input(Access),
    /// Reads the names in a folder that is open already.
    List,
    /// Makes a file or folder, and fails if there is one.
    Create,
    /// Replaces or removes it.
    Write,
    /// Opens it for writing and keeps what it holds, as a database or a log is opened.
    Update,
}

/// What the kernel said about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The call has yet to be made, or has failed in a way that says little.
    Unknown,
    Missing,
    Found,
}

impl Answer {
    pub fn of(error: Option<i32>) -> Self {
        match error {
            Some(libc::ENOENT) => Self::Missing,
            // `readlink` has found something else than a link.
            None | Some(libc::EINVAL) => Self::Found,
            Some(_) => Self::Unknown,
        }
    }
}

/// What was at a path when it was first touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathState {
    Absent,
    Unreadable,
    Found(Stamp),
}

impl PathState {
    pub(super) fn of(path: &[u8], access: Access) -> Self {
        access.stamp(as_path(path)).map_or(Self::Unreadable, |stamp| stamp.map_or(Self::Absent, Self::Found))
    }

    pub fn stamp(self) -> Option<Stamp> {
        if let Self::Found(stamp) = self { Some(stamp) } else { None }
    }
}

/// Why a trace is not the whole story, and would not be next time.
#[derive(Debug)]
pub enum Gap {
    Daemon,
    Privileges,
    Server,
    Container,
    Tracer,
    OtherProcessor,
    Descriptor(BString),
    Unreadable(io::Error),
}

impl Gap {
    /// Whether being traced has changed what the programs did.
    pub fn disturbs_programs(&self) -> bool {
        matches!(self, Self::Daemon | Self::Privileges)
    }
}

impl From<io::Error> for Gap {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Daemon => f.write_str("it leaves a program running"),
            Self::Privileges => f.write_str("it runs a program with privileges of its own"),
            Self::Server => f.write_str("it talks to a server"),
            Self::Container => f.write_str("it enters a container"),
            Self::Tracer => f.write_str("it traces programs itself"),
            Self::OtherProcessor => f.write_str("it runs a program built for another processor"),
            Self::Descriptor(path) => write!(f, "it opens {path}"),
            Self::Unreadable(error) => error.fmt(f),
        }
    }
}

/// A sign that a program ran out of resources.
#[derive(Clone, Copy, Debug)]
pub enum Shortage {
    Killed(std::process::ExitStatus),
    /// Holds the error's number.
    CallFailed(i32),
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Killed(status) => write!(f, "one of its programs ended with {status}"),
            Self::CallFailed(error) => write!(f, "a call failed with \"{}\"", io::Error::from_raw_os_error(*error)),
        }
    }
}

#[derive(Debug, Default)]
pub struct Trace {
    /// The paths that were looked at or read before anything wrote to them.
    pub(super) looks: HashMap<(BString, Access), PathState>,
    /// The folders whose names were read. Others were only opened.
    pub(super) listed: HashSet<FileId>,
    /// The paths that a compiler proper used, as against a script, a driver or a linker.
    pub(super) compiled: HashSet<BString>,
    /// The paths that a program outside the toolchain looked at without opening them.
    pub(super) examined: HashSet<BString>,
    /// The files that a shell read.
    pub(super) scripts: HashSet<BString>,
    /// The libraries that a program such as a linker looked at by itself. The loader looks at others.
    pub(super) linked: HashSet<BString>,
    /// The libraries that the loader opened, whose code may have run.
    pub(super) loaded: HashSet<BString>,
    pub written: HashMap<BString, PathState>,
    /// Those of `written` that were first opened with their contents kept.
    pub(super) updated: HashSet<BString>,
    /// Those of `written` that a compiler made under a random name.
    pub(super) scratch: HashSet<BString>,
    /// Each program that ran, with links resolved, and its arguments from `argv[0]` on.
    pub runs: Vec<(BString, Vec<BString>)>,
    /// The programs that loaded the time zone, and so may have asked for the time.
    pub(super) zone_readers: HashSet<BString>,
    pub(super) reads_cpuinfo: bool,
    /// The system's own paths that were used, such as locales. They are neither inputs nor outputs.
    pub system_paths: HashSet<BString>,
    pub gap: Option<Gap>,
    pub shortage: Option<Shortage>,
    pub highest_exit_code: i32,
    /// Without this, `shortage` shows only signals.
    pub has_checked_results: bool,
    /// A call has failed in a way that is no part of every run.
    pub(super) has_unusual_error: bool,
    /// A process was killed before its log was read.
    pub(super) has_lost_calls: bool,
    /// The paths that a program has found, and that were gone when its log was read.
    pub(super) vanished: HashSet<BString>,
    /// The path that has just been opened for the first time.
    newly_opened: Option<BString>,
    /// The files that were removed right after that. lld holds its old output open, so that removing it takes no time.
    pub opened_to_remove: HashSet<BString>,
}

/// Any other library is a plugin, which may fail for reasons of its own.
fn is_stock_library(path: &[u8]) -> bool {
    is_toolchain(path) || is_runtime_library(split_path(path).1)
}

/// Who makes a call.
pub(super) struct Caller<'a> {
    /// The folder that relative paths start from.
    pub home: &'a [u8],
    pub program: &'a BString,
    /// The call comes from the code of the dynamic loader.
    pub is_loader: bool,
    /// Finds the program or library that has the call's path as a constant.
    pub author: &'a dyn Fn() -> Option<BString>,
}

impl Trace {
    pub fn was_read_by_compiler(&self, path: &BString) -> bool {
        self.compiled.contains(path)
    }

    /// Whether a compiler proper read this path or tried to, before anything wrote to it.
    pub fn was_opened_by_compiler(&self, path: &BString) -> bool {
        self.compiled.contains(path) && self.looks.contains_key(&(path.clone(), Access::Read))
    }

    /// Every other path where a program found something, with those that `inputs` leaves out.
    pub fn paths_found(&self) -> impl Iterator<Item = &BString> {
        self.looks.iter().filter(|(_, state)| state.stamp().is_some()).map(|((path, _), _)| path)
    }

    /// Whether a failure can have no other cause than the inputs: only known tools ran, and all their calls went well.
    pub fn explains_failure(&self) -> bool {
        self.has_checked_results && !self.has_unusual_error && self.has_only_known_tools()
    }

    /// Whether no script, plugin or other program has run.
    pub fn has_only_known_tools(&self) -> bool {
        self.runs.iter().all(|(program, _)| is_toolchain(program) && is_known_tool(program))
            && self.loaded.iter().all(|path| is_stock_library(path) || self.found_nothing_at(path))
    }

    pub(super) fn note_exit(&mut self, status: std::process::ExitStatus) {
        self.highest_exit_code = self.highest_exit_code.max(status.code().unwrap_or(0));
    }

    fn found_nothing_at(&self, path: &BString) -> bool {
        self.looks.get(&(path.clone(), Access::Read)).is_none_or(|state| *state == PathState::Absent)
    }

    /// No traced program has changed a file since the call, since each stops before it does.
    pub(super) fn note(&mut self, path: BString, usage: Use, answer: Answer, caller: &Caller) {
        if self.note_system_path(&path, usage, caller) {
            self.system_paths.insert(path);
            return;
        }
        self.newly_opened.take_if(|opened| *opened != path);
        if usage == Use::Write {
            self.opened_to_remove.extend(self.newly_opened.take());
        }
        match usage {
            // Make lists folders for its built-in rules, which the makefiles of LTO and of probes do not use.
            Use::List if matches!(split_path(caller.program).1, b"make" | b"gmake") => {}
            // NVIDIA's tools list the folder of their temporary files to remove them.
            Use::List if matches!(split_path(caller.program).1, b"nvcc" | b"fatbinary" | b"nvlink" | b"ptxas") => {}
            Use::List => self.listed.extend(Stamp::identity_of(&path)),
            Use::Input(access) => self.note_input(path, access, answer, caller),
            Use::Create | Use::Write | Use::Update => {
                if usage == Use::Update && !self.has_written(&path, caller.home) {
                    self.updated.insert(path.clone());
                    if as_path(&path).is_file() {
                        self.note_input(path.clone(), Access::Read, answer, caller);
                    }
                } else if usage == Use::Create && is_compiler(caller.program) && self.has_random_name(&path) {
                    self.scratch.insert(path.clone());
                }
                self.written.entry(path).or_insert_with_key(|path| PathState::of(path, Access::LookAtLink));
            }
        }
    }

    /// Returns whether the path is the system's own, and so is neither an input nor an output.
    fn note_system_path(&mut self, path: &BString, usage: Use, caller: &Caller) -> bool {
        let is_opened = !matches!(usage, Use::List | Use::Input(Access::Look | Access::LookAtLink));
        let is_message = usage != Use::Input(Access::Read) && matches!(split_path(path).1, b"1" | b"2");
        if harmless::is_time_zone(path) {
            self.zone_readers.insert(caller.program.clone());
        } else if is_opened && !is_message && harmless::is_descriptor(path) {
            self.gap.get_or_insert(Gap::Descriptor(path.clone()));
        }
        if usage == Use::List {
            return false;
        }
        self.reads_cpuinfo |= is_opened && path == "/proc/cpuinfo";
        let is_for_own_use = || (caller.author)().is_some_and(|author| harmless::is_for_own_use(path, &author));
        harmless::is_system(path) || harmless::is_kernel_file(path) && (!is_opened || is_for_own_use())
    }

    fn note_input(&mut self, path: BString, access: Access, answer: Answer, caller: &Caller) {
        if caller.is_loader {
            // After each miss the loader asks whether the folder exists at all.
            if access == Access::Look {
                return;
            }
            self.loaded.insert(path.clone());
        } else if library_name(split_path(&path).1).is_some() {
            self.linked.insert(path.clone());
        } else if is_compiler(caller.program) {
            self.compiled.insert(path.clone());
        } else if access != Access::Read && !is_toolchain(caller.program) {
            self.examined.insert(path.clone());
        } else if is_shell(caller.program) {
            self.scripts.insert(path.clone());
        }
        // A program that has failed to create a file may go on to read the one that is there.
        let is_as_before =
            |before: &PathState| before.stamp().is_some() && *before == PathState::of(&path, Access::LookAtLink);
        let is_old = access == Access::Read && self.written.get(&path).is_some_and(is_as_before);
        if !is_old && self.has_written(&path, caller.home) {
            return;
        }
        self.looks.entry((path, access)).or_insert_with_key(|(path, _)| {
            let state = if answer == Answer::Missing { PathState::Absent } else { PathState::of(path, access) };
            if answer == Answer::Found && state == PathState::Absent {
                self.vanished.insert(path.clone());
            } else if access == Access::Read && state != PathState::Absent {
                self.newly_opened = Some(path.clone());
            }
            state
        });
    }

    /// One program may write a file by its full path, and the next read it by a relative one.
    fn has_written(&self, path: &BString, home: &[u8]) -> bool {
        let relative = path.strip_prefix(home).and_then(|rest| rest.strip_prefix(b"/")).filter(|_| !home.is_empty());
        let other = relative.map_or_else(|| join(home, path), BString::from);
        // gfortran writes NAME.mod0, and keeps the old NAME.mod if that is the same.
        let is_renewed = || {
            path.ends_with(b"mod") && {
                let draft = tidy(as_path(&concat(&[path, b"0"])));
                self.written.keys().any(|written| tidy(as_path(written)) == draft)
            }
        };
        self.written.contains_key(path) || self.written.contains_key(&other) || is_renewed()
    }

    /// clang ends the stem of a temporary file with a dash and six hexadecimal digits, which no argument gave it.
    fn has_random_name(&self, path: &[u8]) -> bool {
        let name = split_path(path).1;
        let stem = name.rsplit_once_str(".").map_or(name, |(stem, _)| stem);
        let mut arguments = self.runs.iter().take(1).flat_map(|(_, arguments)| arguments);
        let digits = [name, stem].into_iter().filter_map(|text| text.rsplit_once_str("-")).map(|(_, digits)| digits);
        let mut digits = digits.filter(|digits| digits.len() == 6 && digits.iter().all(u8::is_ascii_hexdigit));
        digits.next().is_some_and(|digits| !arguments.any(|argument| argument.contains_str(digits)))
    }
}
