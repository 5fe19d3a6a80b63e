//! Finds out what a compile read, and stores that with what it wrote.

use super::checkouts;
use super::execute::{Compiled, Outputs, clock};
use super::key::Key;
use super::manifest::Manifest;
use super::plan::Plan;
use crate::bytes::{as_bytes, as_path};
use crate::cache::Cache;
use crate::compiler::presentation;
use crate::inputs::{self, Fact, Inputs, Listing, Stamp, Unscanned};
use crate::process::{Finished, Stderr};
use crate::reason::{Declined, Reason};
use crate::store::Part;
use bstr::BString;

pub fn store<'a>(
    plan: &Plan,
    key: &Key,
    cache: &Cache,
    compiled: &'a Compiled,
    outputs: &Outputs,
) -> Result<(Manifest, &'a Inputs), Declined> {
    let (listed, inputs) = compiled.read.as_ref().map_err(Declined::clone)?;
    let written = outputs.written();
    if !written[0] {
        return Err(Reason::Output.with("the compiler wrote no output"));
    }
    let files =
        outputs.0.iter().zip(&written).filter(|(_, written)| **written).map(|((path, _), _)| Part::File(as_path(path)));
    let Finished { stdout, stderr, .. } = &compiled.finished;
    let printed = !compiled.finished.is_silent();
    let manifest = Manifest {
        bundle: cache
            .store
            .write_bundle(&files.chain([Part::Bytes(stdout), Part::Bytes(stderr)]).collect::<Vec<_>>())?,
        side_outputs: written[1..].to_vec(),
        compile_ms: compiled.bare_ms,
        pch_kind: compiled.pch_kind,
        presentation: printed.then(presentation),
        anchors: plan.place.anchors.clone(),
        reach: checkouts::reach(plan, inputs, printed),
        facts: inputs.facts.clone(),
        prerequisites: listed.clone(),
    };
    manifest.save(&cache.store, key.entry(), &plan.place)?;
    super::remote::share(&manifest, plan, key, cache);
    Ok((manifest, inputs))
}

/// The facts of a compile or preprocessor run that has just ended, if its key still describes it.
pub fn scan(plan: &Plan, key: &Key, cache: &Cache, listing: Listing) -> Result<Inputs, Declined> {
    scan_with_forced(plan, key, cache, listing, &[])
}

/// `forced` are headers that a PCH put before the command line's own.
pub fn scan_with_forced(
    plan: &Plan,
    key: &Key,
    cache: &Cache,
    listing: Listing,
    forced: &[BString],
) -> Result<Inputs, Declined> {
    let invocation = &plan.invocation;
    let named = invocation.named_inputs(&plan.place.cwd)?;
    let was_touched = |path: &&BString| Stamp::of(as_path(path)).is_some_and(|stamp| stamp.changed_since(plan.started));
    if let Some(path) = named.iter().chain(&invocation.response_files).find(was_touched) {
        return Err(Reason::InputChanged.with(path));
    }
    let mut reading = inputs::Reading { named, ..invocation.reading(&plan.identity.toolchain) };
    reading.forced.splice(..0, forced.iter().cloned());
    let mut inputs = match inputs::scan(&reading, listing, &cache.stamps, plan.started) {
        Ok(inputs) => inputs,
        Err(Unscanned::Declined(declined)) => return Err(declined),
        Err(Unscanned::NeedsCompleteListing) => {
            let scratch = cache.store.folder.scratch()?;
            let depfile = scratch.path().join("listing");
            invocation.list_command(as_bytes(&depfile)).capture(Stderr::NoTerminal)?;
            return scan(
                plan,
                key,
                cache,
                Listing { files: &invocation.read_depfile(as_bytes(&depfile))?, complete: true },
            );
        }
    };
    if Key::new(plan, cache)? != *key {
        return Err(Reason::InputChanged.with(&invocation.source));
    }
    let texts = inputs
        .files
        .iter()
        .map(|file| (&file.path, file.text.as_slice()))
        .chain([(&invocation.source, reading.macros.as_slice())]);
    if let Some((path, _)) = texts.into_iter().find(|(_, text)| clock(plan).slips_past(text)) {
        return Err(Reason::Clock.with(path));
    }
    if invocation.depends_on_times() {
        let in_pch = inputs.files.iter().skip(usize::from(!invocation.makes_pch()));
        inputs.facts.extend(
            in_pch.map(|file| Fact::Modified { path: file.path.clone(), seconds: file.stamp.modified_seconds() }),
        );
    }
    Ok(inputs)
}
