//! The first miss of each toolchain and set of flags is audited, which only this machine can do. A parallel build starts
//! with many of them, and all but one wait for that audit, so that they can travel.

use super::toolchain::kind_of;
use crate::digest::Digest;
use crate::farm::{take_idle_slot, wait_for_lock};
use crate::launch::plan::Compile;
use crate::launch::plan::identity::on_this_machine;
use crate::store::Lock;

/// Others wait for as long as this lasts.
pub struct FirstOfKind<'a> {
    compile: Compile<'a>,
    key: Digest,
    _lock: Option<Lock>,
}

impl<'a> FirstOfKind<'a> {
    /// Gives `None` once a miss of this kind has ended, and without a farm. A miss that finds an idle core does not wait.
    pub fn wait(compile: Compile<'a>) -> Option<Self> {
        let Compile { plan, cache, .. } = compile;
        if !plan.config.uses_farm() {
            return None;
        }
        let (key, folder) = (on_this_machine(kind_of(plan).finish()), &cache.store.folder);
        let has_ended = || folder.recall::<()>(key).is_some();
        if has_ended() {
            return None;
        }
        let need_not_wait = || has_ended() || take_idle_slot(&plan.config, folder);
        let lock = wait_for_lock(folder, &format!("farm-first-{key:.3}"), need_not_wait);
        if has_ended() { None } else { Some(Self { compile, key, _lock: lock }) }
    }

    pub fn end(self) {
        let _ = self.compile.cache.store.folder.remember(self.key, &());
    }
}
