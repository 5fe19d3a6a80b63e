//! Finds a manifest whose facts and conditions hold, and serves it.

use super::checkouts;
use super::key::Key;
use super::manifest::{Manifest, Manifests, Reach};
use super::plan::Plan;
use super::restore::restore;
use crate::bytes::split_path;
use crate::cache::Cache;
use crate::compiler::presentation;
use crate::inputs::{Change, Fact, check_all};
use crate::journal::{Cause, Via};
use bstr::BString;

pub struct Hit {
    pub via: Via,
    pub manifest: Manifest,
}

/// `fetch` can bring the bundle of a manifest whose facts and conditions hold.
pub fn serve(
    plan: &Plan,
    key: &Key,
    cache: &Cache,
    manifests: &Manifests,
    mut fetch: impl FnMut(&Manifest),
) -> Result<Hit, Option<Cause>> {
    // The cause from this checkout says more than one from another.
    let mut causes = [None, None];
    let mut proof = None;
    for mut manifest in manifests.iter(&plan.place) {
        let from_elsewhere = manifest.anchors != plan.place.anchors;
        let mut attempt = || {
            check_facts(&manifest, plan, cache)?;
            check_conditions(&manifest, plan)?;
            fetch(&manifest);
            if from_elsewhere && !checkouts::may_share(&manifest, plan, cache, &mut proof) {
                return Err(Cause::Folder(manifest.anchors.first().map(BString::to_string).unwrap_or_default()));
            }
            restore(&manifest, plan, cache)
        };
        match attempt() {
            Ok(()) if !from_elsewhere => return Ok(Hit { via: Via::Direct, manifest }),
            Ok(()) => {
                if manifest.reach == Reach::Unproven && !plan.config.read_only {
                    manifest.reach = Reach::AnyCheckout;
                    let _ = manifest.save(&cache.store, key.entry(), &plan.place);
                }
                return Ok(Hit { via: Via::OtherCheckout, manifest });
            }
            Err(cause) => drop(causes[usize::from(from_elsewhere)].get_or_insert(cause)),
        }
    }
    Err(causes.into_iter().flatten().next())
}

pub fn check_facts(manifest: &Manifest, plan: &Plan, cache: &Cache) -> Result<(), Cause> {
    let shown = |path: &[u8]| super::place::absolute(&plan.place.cwd, path).display().to_string();
    check_all(&manifest.facts, &cache.stamps).map_err(|change| match change {
        Change::Edited(path) => Cause::HeaderChanged(shown(&path)),
        Change::Removed(path) => Cause::HeaderRemoved(shown(&path)),
        Change::Appeared(path) => {
            let read = manifest.facts.iter().filter_map(Fact::file_read);
            let namesakes = read.filter(|old| split_path(old).1 == split_path(&path).1);
            let common_ending =
                |old: &&BString| old.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count();
            Cause::HeaderAppeared {
                hides: namesakes.max_by_key(common_ending).map(|old| shown(old)),
                path: shown(&path),
            }
        }
    })
}

pub fn check_conditions(manifest: &Manifest, plan: &Plan) -> Result<(), Cause> {
    if !manifest.pch_kind.may_be_served(&plan.config) {
        Err(Cause::MadeWithPch)
    } else if manifest.presentation.is_some_and(|stored| stored != presentation()) {
        Err(Cause::Presentation)
    } else {
        Ok(())
    }
}
