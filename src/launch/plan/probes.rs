//! Which compiles are a build system's probes, and so are cached as traced commands.
//!
//! Only a traced command keeps a failure.

use super::identity::on_this_machine;
use crate::cache::Cache;
use crate::compiler::{Invocation, Role};
use crate::config::{Config, Relocate};
use crate::digest::Digest;
use crate::reason::{Declined, Reason};
use crate::technique::Technique;

/// Declines a probe that will be traced. `source` is absolute.
pub fn check(invocation: &Invocation, source: &[u8], config: &Config, cache: &Cache) -> Result<(), Declined> {
    let is_probe = invocation.is_configure_probe(source) || source == b"/dev/null";
    if is_probe && config.prefix.is_empty() && config.allows(Technique::Trace) && was_permitted(cache) {
        return Err(Reason::Flag.with("a build system's probe"));
    }
    Ok(())
}

/// Whether the command that runs may depend on the toolchain's identity. Finding that out takes five more programs
/// for each target flag that a probe tries.
pub(super) fn needs_identity(invocation: &Invocation, config: &Config) -> bool {
    config.relocate != Relocate::Off || invocation.all_args().any(|arg| matches!(arg.role, Role::Dep(_)))
}

/// Whether tracing was permitted at the latest try. Trying takes a process, which is too much for a probe's hit.
fn was_permitted(cache: &Cache) -> bool {
    if cache.store.folder.recall(permission_key()) == Some(true) {
        return true;
    }
    let is_permitted = crate::trace::is_permitted();
    if is_permitted {
        let _ = cache.store.folder.remember(permission_key(), &true);
    }
    is_permitted
}

pub fn note_tracing_is_refused(cache: &Cache) {
    let _ = cache.store.folder.remember(permission_key(), &false);
}

fn permission_key() -> Digest {
    on_this_machine(Digest::of(b"tracing is permitted"))
}
