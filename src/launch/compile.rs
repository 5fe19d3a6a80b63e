//! A compile as an action of the cache: its outputs by name, and the conditions of a hit.

use super::key::Key;
use super::plan::Plan;
use super::with_pch::PchKind;
use super::{checkouts, remote, upgrade};
use crate::action::{Action, Hit, Manifest, Place, Results};
use crate::bytes::as_path;
use crate::cache::Cache;
use crate::compiler::presentation;
use crate::depfile;
use crate::digest::{Digest, Hasher};
use crate::journal::Cause;
use bstr::{BString, ByteSlice};
use std::cell::OnceCell;

pub struct Compile<'a> {
    pub plan: &'a Plan,
    pub key: &'a Key,
    pub cache: &'a Cache,
    /// The digest of `key`, or another one under which results for this compile are filed.
    filed_under: Digest,
    /// Whether the code hides the checkout's path, which takes a preprocessor run to find out.
    pub code_hides_path: OnceCell<bool>,
}

impl<'a> Compile<'a> {
    pub fn new(plan: &'a Plan, key: &'a Key, cache: &'a Cache) -> Self {
        Self { plan, key, cache, filed_under: key.digest(), code_hides_path: OnceCell::new() }
    }

    /// The same compile, with the results that are filed under another key.
    pub fn under(&self, filed_under: Digest) -> Self {
        Self { filed_under, code_hides_path: OnceCell::new(), ..*self }
    }

    pub fn results(&self) -> Results<'_> {
        Results { action: self, cache: self.cache, config: &self.plan.config }
    }

    /// On a miss, says what was wrong with the closest manifest, if the key has any.
    pub fn look_up(&self) -> Result<Hit, Option<Cause>> {
        self.results().find().or_else(|cause| {
            let elsewhere = || upgrade::find_under_old_key(self).or_else(|| remote::look_up(self.results()));
            (!self.plan.config.recache).then(elsewhere).flatten().ok_or(cause)
        })
    }

    /// For a result that may depend on the output's name, which the key leaves out.
    pub fn output_condition(&self) -> Digest {
        Hasher::new("output").add(self.plan.place.portable(&self.plan.invocation.output)).finish()
    }
}

impl Action for Compile<'_> {
    fn key(&self) -> Digest {
        self.filed_under
    }

    /// Outputs are named by their place in the list.
    fn path_of(&self, output: &[u8]) -> Option<BString> {
        self.plan.invocation.outputs().into_iter().nth(output.to_str().ok()?.parse().ok()?)
    }

    fn place(&self) -> &Place {
        &self.plan.place
    }

    fn accepts(&self, manifest: &Manifest) -> Result<(), Cause> {
        if !PchKind(manifest.variant).may_be_served(&self.plan.config) {
            Err(Cause::MadeWithPch)
        } else if manifest.presentation.is_some_and(|stored| stored != presentation()) {
            Err(Cause::Presentation)
        } else if manifest.condition.is_some_and(|stored| stored != self.output_condition()) {
            Err(Cause::OutputPath)
        } else if manifest.code != 0 || !manifest.prerequisites.iter().all(|name| depfile::is_only_a_name(name)) {
            Err(Cause::Damaged)
        } else if manifest.is_v1 && !upgrade::is_still_right(manifest, self) {
            Err(Cause::Retired)
        } else {
            Ok(())
        }
    }

    fn accepts_from_elsewhere(&self, manifest: &Manifest) -> bool {
        checkouts::may_share(manifest, self)
    }

    fn finish_restore(&self, manifest: &Manifest) -> std::io::Result<()> {
        if let Some(path) = self.plan.invocation.removed_file() {
            let _ = std::fs::remove_file(as_path(&path));
        }
        self.plan.invocation.write_depfile(&manifest.prerequisites)
    }
}
