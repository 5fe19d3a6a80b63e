//! Gives a miss the preloaded allocator, unless its toolchain has refused that before.

use crate::allocator::Allocator;
use crate::digest::{Digest, Hasher};
use crate::launch::plan::Compile;
use crate::launch::plan::identity::on_this_machine;
use crate::technique::{Technique, Techniques};

pub fn attach(compile: Compile) {
    let Compile { plan, cache, .. } = compile;
    let invocation = &plan.invocation;
    // The program behind `prefix` could keep the variable for later compiles, or send it elsewhere.
    let is_wanted = invocation.family.gains_from_allocator() && plan.config.prefix.is_empty();
    if is_wanted
        && plan.config.allows(Technique::Allocator)
        && cache.store.folder.recall::<bool>(refusal_key(compile)).is_none()
        && let Some(allocator) = Allocator::new(&invocation.command.environment)
    {
        invocation.allocator.get_or_init(|| allocator);
    }
}

/// Remembers a refusal, and returns the technique if a step has used it.
pub fn learn(compile: Compile) -> Techniques {
    let mut techniques = Techniques::default();
    let Some(allocator) = compile.plan.invocation.allocator.get() else { return techniques };
    if allocator.was_refused() {
        let _ = compile.cache.store.folder.remember(refusal_key(compile), &true);
    }
    if allocator.was_used() {
        techniques.add(Technique::Allocator);
    }
    techniques
}

fn refusal_key(compile: Compile) -> Digest {
    on_this_machine(Hasher::new("refuses the allocator").add(compile.plan.identity.digest).finish())
}
