//! Gives the preloaded allocator to traced compiles of C and C++. Probes and Fortran gain too little to pay for loading it.
//!
//! A script or a plugin could notice the library. So a command gets it only after one of its kind has run neither.

use super::{Tool, Traced};
use crate::allocator::Allocator;
use crate::compiler::Purpose;
use crate::digest::{Digest, Hasher};
use crate::launch::plan::identity::on_this_machine;
use crate::technique::Technique;
use crate::trace::Trace;
use serde::{Deserialize, Serialize};

/// What the latest trace of one kind of command has shown.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Fit {
    OnlyKnownTools,
    OtherPrograms,
    Refused,
}

impl Traced<'_> {
    pub(super) fn allocator(&self) -> Option<Allocator> {
        let fit = self.cache.store.folder.recall(self.kind_for_allocator()?)?;
        if Fit::OnlyKnownTools == fit { Allocator::new(&self.command.environment) } else { None }
    }

    pub(super) fn learn_about_allocator(&self, allocator: Option<&Allocator>, trace: &Trace) {
        let Some(kind) = self.kind_for_allocator() else { return };
        let fit = if allocator.is_some_and(Allocator::was_refused) {
            Fit::Refused
        } else if trace.has_only_known_tools() {
            Fit::OnlyKnownTools
        } else {
            Fit::OtherPrograms
        };
        let folder = &self.cache.store.folder;
        if folder.recall(kind).is_none_or(|known: Fit| known != fit && known != Fit::Refused) {
            let _ = folder.remember(kind, &fit);
        }
    }

    /// `None` for a command that never gets it.
    fn kind_for_allocator(&self) -> Option<Digest> {
        let Tool::Compiler(family) = self.tool else { return None };
        let gains = family.gains_from_allocator() && self.line.purpose == Purpose::Compile && !self.line.is_fortran;
        if !gains || !self.config.allows(Technique::Allocator) {
            return None;
        }
        let mut hasher = Hasher::new("fit for the allocator");
        hasher.add(&self.command.program).add(self.line.kind()).add_all(self.command.environment.get("PATH"));
        Some(on_this_machine(hasher.finish()))
    }
}
