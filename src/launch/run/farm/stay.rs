//! Why a compile stayed on this machine although there is a farm.

use crate::farm::{Failure, Unsent};
use crate::reason::Declined;
use std::fmt;

#[derive(Clone, Debug)]
pub enum Stay {
    IdleCore,
    /// It holds the complaint about the setting.
    BadSetting(String),
    Paused(String),
    TakenBack,
    OtherCompiler,
    MakesPch,
    Native,
    Preloads,
    NeedsTrace,
    NotPlain,
    /// It holds what went wrong with the sample.
    Toolchain(String),
    Unsent(Unsent),
    Unpredictable(Declined),
    Unvouched(Declined),
    /// It holds a path where the worker found something else than there is here.
    Mispredicted(String),
    Clock,
    NamesInodes,
    Messages,
    /// It holds the first error, until the compile has failed here too.
    Failed(String),
    FailedHereToo,
}

impl Stay {
    /// Whether the cause may be a header that was not sent.
    pub fn may_lack_input(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Mispredicted(_) | Self::Unvouched(_))
    }
}

/// `stats` counts by the words before the first colon.
impl fmt::Display for Stay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::IdleCore => write!(f, "a core was idle here"),
            Self::BadSetting(error) => write!(f, "the farm cannot be used: {error}"),
            Self::Paused(reason) => write!(f, "the farm is paused: {reason}"),
            Self::TakenBack => write!(f, "a core became idle here while it waited for a worker"),
            Self::OtherCompiler => write!(f, "only gcc, nvcc and clang's host code travel"),
            Self::MakesPch => write!(f, "it makes a precompiled header"),
            Self::Native => write!(f, "it is compiled for this machine's processor or GPU"),
            Self::Preloads => write!(f, "LD_PRELOAD or LD_AUDIT is set"),
            Self::NeedsTrace => {
                write!(f, "it has to be traced, as the first miss of each toolchain and set of flags is")
            }
            Self::NotPlain => write!(f, "it is no plain compile"),
            Self::Toolchain(problem) => write!(f, "its toolchain does not travel: {problem}"),
            Self::Unsent(unsent) => write!(f, "it cannot be sent: {unsent}"),
            Self::Unpredictable(declined) => write!(f, "its inputs cannot be predicted: it {declined}"),
            Self::Unvouched(declined) => write!(f, "the scan does not vouch for the farm's result: it {declined}"),
            Self::Mispredicted(path) => write!(f, "the worker did not have the same files: {path}"),
            Self::Clock => write!(f, "it reads the clock"),
            Self::NamesInodes => write!(f, "its object has the inodes of its sources in it"),
            Self::Messages => write!(f, "it prints messages, which a worker would print differently"),
            Self::Failed(error) => write!(f, "it failed on the farm, but not here: {error}"),
            Self::FailedHereToo => write!(f, "it failed on the farm, and was confirmed here"),
        }
    }
}

impl From<Unsent> for Stay {
    fn from(unsent: Unsent) -> Self {
        Self::Unsent(unsent)
    }
}

impl From<std::io::Error> for Stay {
    fn from(error: std::io::Error) -> Self {
        Self::Unsent(error.into())
    }
}

impl From<Failure> for Stay {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unsent(unsent) => Self::Unsent(unsent),
            Failure::TakenBack => Self::TakenBack,
            Failure::Paused(reason) => Self::Paused(reason),
        }
    }
}
