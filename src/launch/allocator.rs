//! Gives a miss the preloaded allocator, unless its toolchain has refused that before.

use super::plan::identity::on_this_machine;
use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::compiler::Family;
use crate::config::Config;
use crate::digest::{Digest, Hasher};
use crate::process::Command;
use crate::technique::{Technique, Techniques};

pub fn offer(command: &Command, family: Family, config: &Config, cache: &Cache) -> Option<Allocator> {
    // The program behind `prefix` could keep the variable for later compiles, or send it elsewhere.
    let is_wanted = family.gains_from_allocator() && config.prefix.is_empty() && config.allows(Technique::Allocator);
    if !is_wanted || cache.store.folder.recall::<bool>(refusal_key(command)).is_some() {
        return None;
    }
    Allocator::new(&command.environment)
}

/// Remembers a refusal, and returns the technique if a step has used it.
pub fn learn(allocator: Option<&Allocator>, command: &Command, cache: &Cache) -> Techniques {
    let mut techniques = Techniques::default();
    if allocator.is_some_and(Allocator::was_refused) {
        let _ = cache.store.folder.remember(refusal_key(command), &true);
    }
    if allocator.is_some_and(Allocator::was_used) {
        techniques.add(Technique::Allocator);
    }
    techniques
}

fn refusal_key(command: &Command) -> Digest {
    let mut hasher = Hasher::new("refuses the allocator");
    on_this_machine(hasher.add(&command.program).add_all(command.environment.get("PATH")).finish())
}
