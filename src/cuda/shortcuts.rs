//! Which shortcuts a compile has had, and what kept it from the others.

use super::lock;
use crate::journal::PassedOver;
use crate::reason::pch::Refusal;
use crate::technique::{Technique, Techniques};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Mutex;

/// What kept a compile from a shortcut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    SwitchedOff,
    Traced,
    Script,
    LeftToNvcc(String),
    HostIsNotGcc,
    Flag(BString),
    NoStart,
    StartNotPrepared,
    TailIncludes,
    TailNeedsWhole,
    NoPch(String),
    PchShowed,
    NoIdleCore,
    HostPrints,
    DebugInfo,
    StubsChanged,
    NewHostCode,
    NewDeviceCode,
    NewPtx,
    InCi,
    NoPtrace,
    NothingWaits,
    NoMemory,
    OtherCommand,
    StartChanged,
    FileChanged(BString),
    OtherModuleId,
    CannotWait(String),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::NoPch(refusal.to_string())
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sentence = match self {
            Self::SwitchedOff => "a setting switches it off",
            Self::Traced => "the compile was traced, as the first one of each toolkit and set of flags is",
            Self::Script => "the toolchain has a script in it",
            Self::LeftToNvcc(why) => return write!(f, "nvcc ran the compile itself, because {why}"),
            Self::HostIsNotGcc => "the host compiler is not gcc",
            Self::Flag(flag) => return write!(f, "the flag {flag} rules it out"),
            Self::NoStart => "the source has a #line, or its last #include is in a conditional that does not end",
            Self::StartNotPrepared => "this start has not been prepared; that follows two misses that have it",
            Self::TailIncludes => "an #include follows the edited header",
            Self::TailNeedsWhole => "the text after the start prints a message, or needs more than the start's macros",
            Self::NoPch(why) => why,
            Self::PchShowed => "the host compiler's messages might have shown the PCH",
            Self::NoIdleCore => "no core was idle while the device's code was compiled",
            Self::HostPrints => "the host compiler prints messages for this source",
            Self::DebugInfo => "the host's debug information describes the device's code",
            Self::StubsChanged => "the kernels' stubs are not those of the previous compile",
            Self::NewHostCode => "no earlier compile had this host code",
            Self::NewDeviceCode => "no earlier compile had this preprocessed text for the device",
            Self::NewPtx => "no earlier compile had this PTX",
            Self::InCi => "nothing waits where CI is set",
            Self::NoPtrace => "ptrace is not permitted",
            Self::NothingWaits => "nothing was waiting; that takes an earlier edit, an idle core and free memory",
            Self::NoMemory => "waiting front ends would have held over a quarter of the free memory",
            Self::OtherCommand => "what was waiting had another command, environment or limit",
            Self::StartChanged => "the edit came before the place where the front end was waiting",
            Self::FileChanged(path) => return write!(f, "{path} has changed since the front end started"),
            Self::OtherModuleId => "the module's id has changed, which names the first external definition",
            Self::CannotWait(why) => return write!(f, "the front end could not be held: {why}"),
        };
        f.write_str(sentence)
    }
}

/// The steps of one compile fill this in, from their threads.
#[derive(Default)]
pub struct Shortcuts {
    taken: Mutex<Techniques>,
    missed: Mutex<Vec<(Technique, Obstacle)>>,
    saved_ms: Mutex<u64>,
}

impl Shortcuts {
    pub fn take(&self, techniques: &Techniques) {
        lock(&self.taken).extend(techniques);
    }

    pub fn take_one(&self, technique: Technique) {
        lock(&self.taken).add(technique);
    }

    /// Only the first obstacle to each technique is kept.
    pub(super) fn miss(&self, technique: Technique, obstacle: Obstacle) {
        let mut missed = lock(&self.missed);
        if !missed.iter().any(|(known, _)| *known == technique) {
            log::debug!("no {}: {obstacle}", technique.name());
            missed.push((technique, obstacle));
        }
    }

    /// Counts time that bare nvcc would have spent on a step, and that this compile has not.
    pub fn save_ms(&self, more: u64) {
        *lock(&self.saved_ms) += more;
    }

    pub fn saved_ms(&self) -> u64 {
        *lock(&self.saved_ms)
    }

    pub fn taken(&self) -> Techniques {
        lock(&self.taken).clone()
    }

    /// The techniques that no step has had, in the order of their table.
    pub fn passed_over(&self) -> Vec<PassedOver> {
        let (taken, mut missed) = (self.taken(), lock(&self.missed).clone());
        missed.retain(|(technique, _)| !taken.has(*technique));
        for (_, obstacle) in &mut missed {
            if *obstacle == Obstacle::NothingWaits && !crate::trace::is_permitted() {
                *obstacle = Obstacle::NoPtrace;
            }
        }
        missed.sort_by_key(|(technique, _)| *technique as usize);
        missed.into_iter().map(|(technique, obstacle)| PassedOver::new(technique, obstacle)).collect()
    }
}
