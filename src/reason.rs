//! Why a call was not cached. Declining is a value with a name, not an error.

pub mod pch;

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! reasons {
    ($($name:ident => $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Reason { $(#[doc = $text] $name,)* }

        impl Reason {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn describe(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }
        }
    };
}

reasons! {
    Link => "links, or does not compile to a file",
    Preprocess => "only preprocesses or checks syntax",
    Query => "asks the compiler about itself",
    NoSource => "names no source that can be read",
    Stdin => "reads standard input, a pipe or a device",
    SeveralSources => "compiles several sources",
    Language => "is in a language that is not cached",
    Flag => "has a flag that is not understood, or that reads or writes unknown files",
    Timing => "asks for timings, so it must really compile",
    Modules => "uses C++ or clang modules",
    ResponseFile => "has a response file that is missing, too large or too deeply nested",
    Variable => "has an environment variable whose effect cannot be followed",
    Output => "writes to something that is not a regular file",
    Compiler => "runs a compiler that could not be identified",
    Clock => "uses __DATE__, __TIME__ or __TIMESTAMP__",
    AssemblerInput => "has .incbin, .include or a numbered .file for the assembler",
    UnexplainedInput => "reads or looks for a file in a way that cannot be followed",
    InputChanged => "had an input change while it compiled",
    CompileFailed => "failed to compile",
    Disabled => "ran with disable set",
    OuterCache => "was started by another compiler cache",
    BadSetting => "ran with a bad setting",
    CacheUnusable => "could not use the cache folder",
    Untraceable => "has to be traced, and cannot be",
    Limit => "ran under a ulimit that is too tight for the launcher",
    Budget => "would take the launcher too much time or memory",
    Panic => "met a bug in the launcher",
    Wrapper => "runs a wrapper, whose compiler cannot be caught without ptrace",
    SwitchedOff => "needs a technique that is switched off",
}

impl Reason {
    pub fn with(self, detail: impl fmt::Display) -> Declined {
        Declined { reason: self, detail: detail.to_string() }
    }
}

/// A reason, and the flag, file or variable that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declined {
    pub reason: Reason,
    #[serde(default)]
    pub detail: String,
}

impl From<Reason> for Declined {
    fn from(reason: Reason) -> Self {
        reason.with("")
    }
}

/// Our own I/O failing is one more reason to leave a call to the compiler.
impl From<std::io::Error> for Declined {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Reason::CacheUnusable.with(error))
    }
}

impl std::error::Error for Declined {}

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.reason.describe())?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, ": {}", self.detail) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_reason() {
        for reason in super::Reason::ALL {
            let name = serde_json::to_string(reason).unwrap().replace('"', "`");
            assert!(include_str!("../docs/caching.md").contains(&name), "{name}");
        }
    }
}
