//! Flags as typed rows, and the matching of a command line against a table of them.

use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

/// How a flag takes its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// `-O2`: whatever follows the spelling, which may be nothing.
    Joined,
    /// `-fvisibility=hidden`: as `Joined`, but not if what follows the last `=` looks like a file's name.
    Setting,
    /// `-include-pch FILE`
    Separate,
    /// `-IDIR` or `-I DIR`
    Either,
    /// `--sysroot=DIR` or `--sysroot DIR`
    Equals,
}

/// What an argument means to the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    /// Stops before linking. Holds the extension of the default output.
    Action(&'static str),
    Output,
    Language,
    Dep(Dep),
    Define,
    Undefine,
    Search(Search),
    /// Reads a header before the source.
    Force,
    /// Reads a PCH of the project's own.
    IncludePch,
    /// Names no file to read or write.
    Plain,
    /// Plain, and may change the programs run, the built-in include folders or the CPU targeted.
    Target,
    /// Has the effects of `Target`, and its value is a path.
    TargetPath,
    Debug,
    PrefixMap(Maps),
    /// Warns about include folders that do not exist.
    ChecksFolders,
    /// Its value may be the name of a file to read.
    MayRead,
    /// Its value is the name of a file to read.
    Reads,
    /// May write the output's name with this extension.
    Side(&'static str),
    /// Reads a profile, or says where from.
    Profile,
    /// Writes the command line into the object, so nothing may be added to it.
    RecordsCommand,
    /// Holds flags for another program; the family unpacks them.
    Forwards,
    Decline(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dep {
    All,
    UserHeaders,
    File,
    Target,
    QuotedTarget,
    Phony,
    /// A later flag takes its place.
    Overridden,
}

/// The kinds of include folder, in the order of search. The built-in folders come before `After`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Quote,
    Angle,
    System,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maps {
    Everything,
    DebugInfo,
    Macros,
}

/// The role of a flag that only a traced command can follow.
pub const UNKNOWN: Role = Role::Decline(Reason::Flag);

/// What the shortcuts ask about a flag: the columns of a table after the role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    pub files: Files,
    pub pch: Pch,
    pub sees: Sees,
    pub paths: Paths,
}

impl Effects {
    pub const NONE: Self = Self { files: Files::Known, pch: Pch::Safe, sees: Sees::Tokens, paths: Paths::Hidden };
    pub const UNKNOWN: Self = Self { files: Files::Traced, pch: Pch::Unsafe, sees: Sees::Comments, paths: Paths::Any };
}

/// Which files a flag makes the compiler read and write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    /// Only those that its role says.
    Known,
    /// Any, so every miss is traced.
    Traced,
}

/// With which compilers a precompiled header leaves the results as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pch {
    Safe,
    Gcc,
    Unsafe,
}

/// How much of the sources can reach the results. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sees {
    /// The tokens and their places.
    Tokens,
    /// Macros that nothing uses.
    Macros,
    Comments,
    /// Each file's size and time.
    Times,
}

/// Which paths a flag puts into the outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paths {
    Hidden,
    /// Those of the sources, as they were spelled. No prefix map reaches them.
    Spelled,
    Any,
}

/// A row of a table.
pub struct Flag {
    pub spellings: &'static [&'static str],
    takes: Takes,
    role: Role,
    effects: Effects,
    /// Has a bit for the first letter of each spelling, so that a word is compared with few rows.
    initials: u64,
}

impl Flag {
    pub const fn new(spellings: &'static [&'static str], takes: Takes, role: Role, effects: Effects) -> Self {
        let (mut initials, mut index) = (0, 0);
        while index < spellings.len() {
            initials |= initial(spellings[index].as_bytes());
            index += 1;
        }
        Self { spellings, takes, role, effects, initials }
    }

    /// The value and the number of words, if `words` start with this flag under this spelling.
    fn fit<'a>(&self, spelling: &str, words: &'a [BString]) -> Option<(&'a [u8], usize)> {
        match (self.takes, words[0].strip_prefix(spelling.as_bytes())?) {
            (Takes::Separate | Takes::Either | Takes::Equals, []) => Some((words.get(1)?, 2)),
            (Takes::Setting, _) if sets_file(&words[0]) => None,
            (Takes::Nothing, rest @ [])
            | (Takes::Joined | Takes::Setting | Takes::Either, rest)
            | (Takes::Equals, [b'=', rest @ ..]) => Some((rest, 1)),
            _ => None,
        }
    }
}

const fn initial(flag: &[u8]) -> u64 {
    1 << (flag[1] % 64)
}

fn sets_file(flag: &[u8]) -> bool {
    let Some((_, setting)) = flag.rsplit_once_str("=") else { return false };
    setting.contains(&b'/') || setting.ends_with(b"-file") || setting.contains_str("sarif")
}

/// Rows of `Takes Role, Files Pch Sees Paths => spellings;`. A row without effects has the unknown ones.
macro_rules! table {
    (@effects) => { $crate::compiler::flags::Effects::UNKNOWN };
    (@effects $files:ident $pch:ident $sees:ident $paths:ident) => {{
        use $crate::compiler::flags::{Effects, Files, Paths, Pch, Sees};
        Effects { files: Files::$files, pch: Pch::$pch, sees: Sees::$sees, paths: Paths::$paths }
    }};
    ($($takes:ident $role:expr $(, $($effect:ident)*)? => $($spelling:literal)*;)*) => {
        &[$($crate::compiler::flags::Flag::new(
            &[$($spelling),*],
            $crate::compiler::flags::Takes::$takes,
            $role,
            table!(@effects $($($effect)*)?),
        )),*]
    };
}
pub(super) use table;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arg {
    pub role: Role,
    pub effects: Effects,
    /// The spelling in the table; empty for the source.
    pub name: &'static str,
    pub value: BString,
    /// Its words, as they stood on the command line.
    pub words: Vec<BString>,
}

impl Arg {
    pub(super) fn source(word: &BString) -> Self {
        Self { role: Role::Source, effects: Effects::NONE, name: "", value: word.clone(), words: vec![word.clone()] }
    }

    /// Something that keeps a compile out of the cache.
    pub(super) fn refused(what: impl AsRef<[u8]>) -> Self {
        let what = BString::from(what.as_ref());
        Self { role: UNKNOWN, effects: Effects::UNKNOWN, name: "", value: what.clone(), words: vec![what] }
    }

    /// Stands for a compiler's habit of putting its command line into the outputs, with no flag that asks for it.
    pub(super) fn recorded_command() -> Self {
        let effects = Effects { files: Files::Known, ..Effects::UNKNOWN };
        Self { role: Role::RecordsCommand, effects, ..Self::refused("(a recorded command line)") }
    }

    pub(super) fn microsoft_target() -> Self {
        let effects = Effects { pch: Pch::Unsafe, paths: Paths::Spelled, ..Effects::NONE };
        Self { role: Role::Plain, effects, ..Self::refused("(Microsoft's target)") }
    }

    pub fn text(&self) -> BString {
        bstr::join(" ", &self.words).into()
    }
}

/// Takes one argument off the front of `words`, by the longest spelling that fits in any table.
/// `None`, with nothing taken, for a flag that no row has.
pub fn take(tables: &[&[Flag]], words: &mut &[BString]) -> Option<Arg> {
    let word = words.first()?;
    if word.len() < 2 || !word.starts_with(b"-") {
        return words.split_off_first().map(Arg::source);
    }
    let mut best: Option<(&Flag, &'static str, &[u8], usize)> = None;
    for flag in tables.iter().copied().flatten().filter(|flag| flag.initials & initial(word) != 0) {
        for &name in flag.spellings {
            // Of two equally long spellings, the earlier wins. The last letter rules out most at no cost.
            if best.is_none_or(|(_, longest, ..)| name.len() > longest.len())
                && word.get(name.len() - 1) == name.as_bytes().last()
                && let Some((value, count)) = flag.fit(name, words)
            {
                best = Some((flag, name, value, count));
            }
        }
    }
    let (&Flag { role, effects, .. }, name, value, count) = best?;
    let arg = Arg { role, effects, name, value: value.into(), words: words[..count].to_vec() };
    *words = &words[count..];
    Some(arg)
}

/// The first reason not to cache, where what the call is for goes before how it is done.
pub fn refusal<'a>(args: impl Iterator<Item = &'a Arg>) -> Result<(), Declined> {
    let refusals =
        args.filter_map(|arg| if let Role::Decline(reason) = arg.role { Some(reason.with(arg.text())) } else { None });
    refusals.min_by_key(|declined| declined.reason).map_or(Ok(()), Err)
}
