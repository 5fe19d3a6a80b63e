//! Finds a manifest that holds, and writes its result where this command line says.

use super::cache::Cache;
use super::checkouts;
use super::key::Key;
use super::manifest::{Manifest, Manifests, Reach};
use super::plan::Plan;
use crate::bytes::{as_path, split_path};
use crate::compiler::presentation;
use crate::inputs::{Change, Fact, check_all};
use crate::journal::{Cause, Event, Outcome, PchUse, Via};
use crate::process::{Finished, defer_signals};
use bstr::BString;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;

/// How a compile was served, for the journal.
pub struct Served {
    pub outcome: Outcome,
    /// What the bare compiler would have taken, where we did better.
    pub bare_ms: u64,
    pub pch: Option<PchUse>,
}

pub struct Hit {
    pub via: Via,
    pub manifest: Manifest,
}

impl From<Hit> for Served {
    fn from(hit: Hit) -> Self {
        Self { outcome: Outcome::Hit(hit.via), bare_ms: hit.manifest.compile_ms, pch: None }
    }
}

impl Served {
    pub fn complete(self, event: impl FnOnce(Outcome) -> Event) -> Event {
        let event = event(self.outcome);
        Event { saved_ms: self.bare_ms.saturating_sub(event.wall_ms), pch: self.pch, ..event }
    }
}

/// On a miss, says what was wrong with the closest manifest, if the key has any.
pub fn look_up(plan: &Plan, key: &Key, cache: &Cache) -> Result<Hit, Option<Cause>> {
    if plan.config.recache {
        return Err(Some(Cause::Recache));
    }
    serve(plan, key, cache, &Manifests::load(&cache.store, key.entry()), |_| {})
        .or_else(|cause| super::remote::look_up(plan, key, cache).ok_or(cause))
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
            let read = manifest
                .facts
                .iter()
                .filter_map(|fact| if let Fact::Content { path, .. } = fact { Some(path) } else { None });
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
    if manifest.made_with_auto_pch && !crate::pch::automatic_is_allowed(&plan.config) {
        Err(Cause::MadeWithPch)
    } else if manifest.presentation.is_some_and(|stored| stored != presentation()) {
        Err(Cause::Presentation)
    } else {
        Ok(())
    }
}

/// If this fails, nothing has been printed, and the compiler writes every file anew.
pub fn restore(manifest: &Manifest, plan: &Plan, cache: &Cache) -> Result<(), Cause> {
    write_outputs(manifest, plan, cache).map_err(|error| {
        log::warn!("cannot restore {}: {error}", plan.invocation.output);
        if error.kind() == ErrorKind::NotFound { Cause::Evicted { needed_size: 0 } } else { Cause::Damaged }
    })
}

fn write_outputs(manifest: &Manifest, plan: &Plan, cache: &Cache) -> io::Result<()> {
    let invocation = &plan.invocation;
    let mut bundle = cache.store.open_bundle(manifest.bundle)?;
    let side_outputs = invocation.side_outputs().into_iter().zip(&manifest.side_outputs);
    let paths = [invocation.output.clone()]
        .into_iter()
        .chain(side_outputs.filter(|(_, written)| **written).map(|(path, _)| path));
    defer_signals()?;
    let mut staged = Vec::new();
    for path in paths {
        // Created like any file, so the umask and the folder's ACL apply.
        let mut builder = tempfile::Builder::new();
        let mut file = builder
            .prefix(".sdfg-launch-")
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(as_path(split_path(&path).0))?;
        bundle.copy_part(file.as_file_mut())?;
        staged.push((file, path));
    }
    let [stdout, stderr] =
        [bundle.read_part()?, bundle.read_part()?].map(|text| plan.place.rename_in(text, &manifest.anchors));
    invocation.write_depfile(&manifest.prerequisites)?;
    for (file, path) in staged {
        // ext4 flushes a file that is renamed over another.
        let _ = std::fs::remove_file(as_path(&path));
        file.persist(as_path(&path))?;
    }
    if let Some(path) = invocation.removed_file() {
        let _ = std::fs::remove_file(as_path(&path));
    }
    Finished { stdout, stderr, ..Finished::default() }.print();
    Ok(())
}
