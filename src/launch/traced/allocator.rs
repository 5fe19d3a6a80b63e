//! Which traced commands get the preloaded allocator.
//!
//! A command that runs a script or a plugin would have to run again without it. So a command gets it only after one of
//! its kind has run neither.

use super::{Tool, Traced};
use crate::allocator::{Allocator, has_workers};
use crate::bytes::{as_bytes, as_path};
use crate::digest::{Digest, Hasher};
use crate::launch::allocator::offer;
use crate::launch::plan::identity::on_this_machine;
use crate::trace::Trace;
use std::collections::BTreeSet;

impl Traced<'_> {
    pub(super) fn allocator(&self) -> Option<Allocator> {
        let Tool::Compiler(family) = self.tool else { return None };
        let is_fit = self.cache.store.folder.recall(self.fitness_key()) == Some(true);
        if is_fit { offer(self.command, family, &self.config, self.cache) } else { None }
    }

    pub(super) fn note_fitness_for_allocator(&self, trace: &Trace, has_succeeded: bool) {
        let (folder, key) = (&self.cache.store.folder, self.fitness_key());
        let is_fit = has_workers(trace) && trace.has_only_known_tools();
        // A command that has failed may not have come as far as its script.
        if (has_succeeded || !is_fit) && folder.recall(key).unwrap_or(false) != is_fit {
            let _ = folder.remember(key, &is_fit);
        }
    }

    fn fitness_key(&self) -> Digest {
        let mut hasher = Hasher::new("runs only known tools");
        hasher.add(&self.command.program).add(self.line.kind()).add_all(self.command.environment.get("PATH"));
        // The sources' endings decide which programs the driver starts.
        let endings: BTreeSet<_> = self.line.sources.iter().filter_map(|path| as_path(path).extension()).collect();
        on_this_machine(hasher.add_all(endings.into_iter().map(as_bytes)).finish())
    }
}
