//! What the journal says about one call. Paths are lossy text here: they are only ever shown.

use crate::digest::Hasher;
use crate::process::BUILD_VARIABLE;
use crate::reason::{Declined, Reason};
use crate::technique::Technique;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fmt;
use std::io::IsTerminal;
use std::path::Path;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When the call began, in milliseconds since 1970.
    pub start_ms: u64,
    /// How long it took. 0 for a call that became the compiler, as nobody was left to time it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wall_ms: u64,
    /// The absolute path of the source, or of a CMake build folder. Empty if there is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: String,
    pub outcome: Outcome,
    /// What a hit, a precompiled header or the CMake shim saved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub saved_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pch: Option<PchUse>,
    /// The value of `BUILD_VARIABLE`, which `run` sets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub build: String,
    /// A digest of the working directory and the command line, or 0. No build makes one call twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: u64,
    /// The working directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: String,
    /// A process id that the calls of one run of a build tool share, or 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub work: Work,
    /// The names of the techniques that made the result, be it in this call or when it was stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub techniques: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed_over: Vec<PassedOver>,
}

/// A technique that could have served this kind of call, and what kept it from this one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedOver {
    pub technique: String,
    pub reason: String,
}

impl PassedOver {
    pub fn new(technique: Technique, reason: impl fmt::Display) -> Self {
        Self { technique: technique.name().to_owned(), reason: reason.to_string() }
    }
}

/// What a call is for. Links and probes are counted apart from compiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    #[default]
    Compile,
    /// A link, or the making of an archive.
    Link,
    /// A build system's test of the compiler.
    Probe,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Hit(Via),
    Miss(Cause),
    Uncached(Declined),
    /// What the CMake shim did, or why it ran CMake bare, as a sentence. Not a compile.
    Cmake(String),
    /// `stats --zero`: counting starts again here.
    Zeroed,
}

impl Outcome {
    /// Whether a call that is no link or probe was meant to turn a source into an object.
    pub fn is_compile(&self) -> bool {
        match self {
            Self::Hit(_) | Self::Miss(_) => true,
            Self::Uncached(why) => !matches!(why.reason, Reason::Link | Reason::Preprocess | Reason::Query),
            Self::Cmake(_) | Self::Zeroed => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Direct,
    OtherCheckout,
    /// Something changed, but not in a way that reaches the compiler.
    Preprocessed,
    Remote,
}

/// What set a miss apart from the closest earlier compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    FirstSeen,
    SourceChanged,
    HeaderChanged(String),
    HeaderRemoved(String),
    /// `hides` is the file that was read before; there is none where `__has_include` changed its answer.
    HeaderAppeared {
        path: String,
        hides: Option<String>,
    },
    Flags {
        removed: Vec<String>,
        added: Vec<String>,
    },
    Variable {
        name: String,
        from: Option<String>,
        to: Option<String>,
    },
    /// A variable that one of the tools may read. Its value is not kept, as it may be secret.
    VariableChanged(String),
    Compiler,
    /// The same compile was seen in this other folder, and `relocate` would let the two share.
    Folder(String),
    /// As `Folder`, but `relocate` is on already or cannot help.
    FixedFolder(String),
    /// The same compile wrote to another path or folder, and its outputs show where they are.
    OutputPath,
    /// The stored warnings are for another terminal or locale.
    Presentation,
    /// The stored result was made with a kind of PCH that the settings now rule out.
    MadeWithPch,
    /// The stored result was made with this technique, which is now switched off.
    SwitchedOff(String),
    /// `needed_size` is 0 where today's `max_size` would have kept it.
    Evicted {
        needed_size: u64,
    },
    Damaged,
    /// An earlier version stored the result, under rules that may have let a wrong one through.
    Retired,
    Recache,
    /// The earlier compile stored nothing.
    NotStored,
}

impl Cause {
    /// How the text of `Folder` ends.
    pub const RELOCATE_ADVICE: &str = "; relocate=auto can hide it";

    /// The files and folders that it names.
    pub fn paths_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::HeaderChanged(path) | Self::HeaderRemoved(path) | Self::Folder(path) | Self::FixedFolder(path) => {
                vec![path]
            }
            Self::HeaderAppeared { path, hides } => std::iter::once(path).chain(hides).collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FirstSeen => write!(f, "first seen"),
            Self::SourceChanged => write!(f, "the source changed"),
            Self::HeaderChanged(path) => write!(f, "{path} changed"),
            Self::HeaderRemoved(path) => write!(f, "{path} is gone"),
            Self::HeaderAppeared { path, hides: Some(old) } => write!(f, "the new {path} shadows {old}"),
            Self::HeaderAppeared { path, hides: None } => write!(f, "{path} appeared where it was looked for in vain"),
            Self::Flags { removed, added } => match (&removed[..], &added[..]) {
                ([], []) => write!(f, "the flags changed order"),
                ([], [flag]) => write!(f, "{flag} was added"),
                ([flag], []) => write!(f, "{flag} was removed"),
                ([], _) => write!(f, "{} were added", added.join(" ")),
                (_, []) => write!(f, "{} were removed", removed.join(" ")),
                _ => write!(f, "{} became {}", removed.join(" "), added.join(" ")),
            },
            Self::Variable { name, from, to } => {
                let show =
                    |value: &Option<String>| value.as_ref().map_or("unset".to_owned(), |value| format!("`{value}`"));
                write!(f, "{name} went from {} to {}", show(from), show(to))
            }
            Self::VariableChanged(name) => write!(f, "the variable {name} changed"),
            Self::Compiler => write!(f, "the compiler changed"),
            Self::Folder(other) => {
                write!(f, "the outputs show the folder, which was {other}{}", Self::RELOCATE_ADVICE)
            }
            Self::FixedFolder(other) => write!(f, "the result is tied to its folder, which was {other}"),
            Self::OutputPath => write!(f, "the outputs show their own path or folder, which changed"),
            Self::Presentation => write!(f, "its warnings were stored for another terminal or locale"),
            Self::MadeWithPch => write!(f, "the stored result used a kind of PCH that the settings now rule out"),
            Self::SwitchedOff(name) => write!(f, "the stored result was made with {name}, which is switched off"),
            Self::Evicted { needed_size: 0 } => write!(f, "removed by `clean`, or evicted under a smaller max_size"),
            Self::Evicted { needed_size } => {
                write!(f, "evicted; a max_size of {} would have kept it", bytesize::ByteSize(*needed_size))
            }
            Self::Damaged => write!(f, "the stored result was damaged"),
            Self::Retired => write!(f, "the stored result is from an earlier version, and of a kind that may be wrong"),
            Self::Recache => write!(f, "recache is set"),
            Self::NotStored => write!(f, "the last compile stored nothing"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PchUse {
    /// The PCH's name in `pch list`.
    Used(String),
    Unused(#[serde(deserialize_with = "crate::reason::pch::from_journal")] crate::reason::pch::Refusal),
}

impl Event {
    /// An event that ends now.
    pub fn since(started: std::time::SystemTime, source: String, outcome: Outcome) -> Self {
        let millis = |time: Result<std::time::Duration, _>| time.map_or(0, |time| time.as_millis() as u64);
        let folder = std::env::current_dir().unwrap_or_default();
        Self {
            start_ms: millis(started.duration_since(std::time::UNIX_EPOCH)),
            wall_ms: millis(started.elapsed()),
            source,
            outcome,
            saved_ms: 0,
            pch: None,
            build: std::env::var(BUILD_VARIABLE).unwrap_or_default(),
            call: this_call(&folder),
            folder: folder.display().to_string(),
            driver: driver(),
            work: Work::Compile,
            techniques: Vec::new(),
            passed_over: Vec::new(),
        }
    }

    /// Fills in the source of a call that was declined for its language, before its path was worked out.
    pub fn with_source(mut self) -> Self {
        if let Outcome::Uncached(Declined { reason: Reason::Language, detail }) = &mut self.outcome
            && self.source.is_empty()
            && let Some(language) = Path::new(detail).extension().map(|ending| format!(".{}", ending.display()))
        {
            self.source = Path::new(&self.folder).join(std::mem::replace(detail, language)).display().to_string();
        }
        self
    }

    /// Whether this call had the farm compile it. A hit on such a result did not.
    pub fn ran_on_farm(&self) -> bool {
        !matches!(self.outcome, Outcome::Hit(_)) && self.techniques.iter().any(|name| name == Technique::Farm.name())
    }

    /// Why it was compiled here although there is a farm.
    pub fn why_it_stayed(&self) -> Option<&str> {
        Some(&self.passed_over.iter().find(|passed| passed.technique == Technique::Farm.name())?.reason)
    }

    pub fn end_ms(&self) -> u64 {
        self.start_ms.saturating_add(self.wall_ms)
    }
}

/// Make keeps its commands in its own process group. Ninja starts a group for each, and so does a person's shell,
/// which leaves them on the terminal.
fn driver() -> u32 {
    let group = crate::process::process_group();
    if group != std::process::id() {
        return group;
    }
    if std::io::stderr().is_terminal() { 0 } else { std::os::unix::process::parent_id() }
}

/// The digest is cut to 48 bits, which every reader of JSON can hold in a number.
fn this_call(folder: &Path) -> u64 {
    let words = std::env::args_os().chain([folder.into()]);
    let digest = Hasher::new("call").add_all(words.map(OsString::into_encoded_bytes)).finish();
    digest.0[..6].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
