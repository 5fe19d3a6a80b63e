//! Finds the manifest whose facts hold, and says what was wrong with the others.

use super::{Hit, Manifest, Manifests, Reach, Results, absolute};
use crate::bytes::{as_path, split_path};
use crate::inputs::{Change, Fact, check_all};
use crate::journal::{Cause, Via};
use crate::technique::Technique;
use bstr::BString;

/// Comparing a manifest with today's files takes a stat for each.
const MAX_COMPARED: usize = 8;

impl Results<'_> {
    /// Restores a result. Otherwise it says what was wrong with the closest manifest, if the key has any.
    pub fn find(&self) -> Result<Hit, Option<Cause>> {
        if self.config.recache {
            return Err(Some(Cause::Recache));
        }
        self.find_in(&self.manifests(), |_| {})
    }

    /// Restores a result from among these manifests. `fetch` can bring the bundle of one whose facts hold.
    pub fn find_in(&self, manifests: &Manifests, mut fetch: impl FnMut(&Manifest)) -> Result<Hit, Option<Cause>> {
        let place = self.action.place();
        let mut rejected = Vec::new();
        for (number, manifest) in manifests.iter(place).enumerate() {
            match self.serve(manifest, &mut fetch) {
                Ok(hit) => return Ok(hit),
                Err(cause) => {
                    log::debug!("candidate {number} of key {:?} is rejected: {cause}", self.action.key());
                    rejected.push(cause);
                }
            }
        }
        if rejected.len() < 2 {
            return Err(rejected.pop());
        }
        let compared = manifests.iter(place).zip(rejected).take(MAX_COMPARED);
        Err(compared.min_by_key(|(manifest, cause)| self.distance(manifest, cause)).map(|(_, cause)| cause))
    }

    /// Closest is a manifest whose facts hold, then one from this checkout, then the one with the fewest changed files.
    fn distance(&self, manifest: &Manifest, cause: &Cause) -> (bool, bool, usize) {
        use Cause::*;
        let has_changes =
            matches!(cause, HeaderChanged(_) | HeaderRemoved(_) | HeaderAppeared { .. } | VariableChanged(_));
        let has_changed = |fact: &&Fact| match fact {
            Fact::Content { path, digest } => self.cache.stamps.digest(as_path(path)).ok() != Some(*digest),
            _ => false,
        };
        let changed_files = if has_changes { manifest.facts.iter().filter(has_changed).count() } else { 0 };
        (has_changes, manifest.anchors != self.action.place().anchors, changed_files)
    }

    /// Restores this one manifest, if it is right for the action.
    pub fn serve(&self, mut manifest: Manifest, mut fetch: impl FnMut(&Manifest)) -> Result<Hit, Cause> {
        self.action.adapt(&mut manifest)?;
        self.check_facts(&manifest)?;
        let mut is_improved = false;
        if manifest.techniques.is_empty() || manifest.techniques.current().is_none() {
            self.action.upgrade(&mut manifest)?;
            is_improved = !manifest.techniques.is_empty();
        }
        self.check_conditions(&manifest)?;
        let is_from_here = manifest.anchors == self.action.place().anchors;
        if !is_from_here && !self.config.allows(Technique::OtherCheckout) {
            return Err(Cause::SwitchedOff(Technique::OtherCheckout.name().into()));
        }
        fetch(&manifest);
        if !is_from_here && !self.action.accepts_from_elsewhere(&manifest) {
            return Err(Cause::Folder(manifest.anchors.first().map(BString::to_string).unwrap_or_default()));
        }
        let finished = self.restore(&manifest)?;
        if !is_from_here && manifest.reach == Reach::Unproven {
            (manifest.reach, is_improved) = (Reach::AnyCheckout, true);
        }
        // What the action has just found out, at some cost, is kept for the next hit.
        if is_improved {
            let _ = self.save(&manifest);
        }
        Ok(Hit { manifest, finished, via: if is_from_here { Via::Direct } else { Via::OtherCheckout } })
    }

    /// Whether a manifest from this checkout could be served.
    pub fn check(&self, manifest: &Manifest) -> Result<(), Cause> {
        self.check_facts(manifest)?;
        self.check_conditions(manifest)
    }

    fn check_conditions(&self, manifest: &Manifest) -> Result<(), Cause> {
        let techniques = manifest.techniques.current().ok_or(Cause::Retired)?;
        if let Some(technique) = techniques.into_iter().find(|&technique| !self.config.allows(technique)) {
            return Err(Cause::SwitchedOff(technique.name().into()));
        }
        self.action.accepts(manifest)
    }

    pub fn check_facts(&self, manifest: &Manifest) -> Result<(), Cause> {
        let shown = |path: &[u8]| absolute(&self.action.place().cwd, path).display().to_string();
        check_all(&manifest.facts, &self.cache.stamps).map_err(|change| match change {
            Change::Edited(path) => Cause::HeaderChanged(shown(&path)),
            Change::Removed(path) => Cause::HeaderRemoved(shown(&path)),
            Change::Appeared(path) => {
                Cause::HeaderAppeared { hides: hidden_by(&path, manifest).map(|old| shown(old)), path: shown(&path) }
            }
            Change::Variable(name) => Cause::VariableChanged(name.to_string()),
        })
    }
}

/// The file that was read under the name that `path` now answers to.
fn hidden_by<'a>(path: &[u8], manifest: &'a Manifest) -> Option<&'a BString> {
    let read = manifest.facts.iter().filter_map(Fact::file_read);
    let common_ending = |old: &&BString| old.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count();
    read.filter(|old| split_path(old).1 == split_path(path).1).max_by_key(common_ending)
}
