//! The facts of a compile, from the files that it listed.

use crate::bytes::{as_bytes, as_path};
use crate::compiler::Clock;
use crate::inputs::{self, Fact, Inputs, Listing, Stamp, Unscanned};
use crate::launch::plan::{Compile, Key};
use crate::process::Stderr;
use crate::reason::{Declined, Reason};
use bstr::BString;

/// The facts of a compile or preprocessor run that has just ended, if its key still describes it.
/// `forced` are headers that a PCH put before the command line's own.
pub fn scan(compile: Compile, listing: Listing, forced: &[BString]) -> Result<Inputs, Declined> {
    let Compile { plan, key, cache } = compile;
    let invocation = &plan.invocation;
    // Reading that clock changes the output's stat, which a link that is under way would take for an edit.
    let started =
        if plan.is_in_background { plan.started } else { plan.started.by_clock_of(as_path(&invocation.output)) };
    let named = invocation.named_inputs(&plan.place.cwd)?;
    let was_touched = |path: &&BString| Stamp::of(as_path(path)).is_some_and(|stamp| stamp.changed_since(started));
    if let Some(path) = named.iter().chain(&invocation.response_files).find(was_touched) {
        return Err(Reason::InputChanged.with(path));
    }
    let mut reading = inputs::Reading { named, ..invocation.reading(&plan.identity.toolchain) };
    reading.forced.splice(..0, forced.iter().cloned());
    let mut inputs = match inputs::scan_lazily(&reading, listing, &cache.stamps, started) {
        Ok(inputs) => inputs,
        Err(Unscanned::Declined(declined)) => return Err(declined),
        Err(Unscanned::NeedsCompleteListing) => return list_and_scan(compile, forced),
    };
    if Key::new(plan, cache)? != *key {
        return Err(Reason::InputChanged.with(&invocation.source));
    }
    let clock = plan.clock();
    let question = format!("slips past {clock:?}");
    let slips_past =
        |file: &&inputs::SourceFile| file.has(question.as_bytes(), &cache.stamps, |it| clock.slips_past(it));
    if clock.slips_past(&reading.macros) {
        return Err(Reason::Clock.with(&invocation.source));
    } else if clock != Clock::Zone
        && let Some(file) = inputs.files.iter().find(slips_past)
    {
        return Err(Reason::Clock.with(&file.path));
    }
    if invocation.reads_renamed_files() {
        inputs.facts.extend(inputs.facts_of_renamed_files(&cache.stamps)?);
    }
    if invocation.records_source_times() {
        inputs.add_source_times(&cache.stamps)?;
    }
    if invocation.depends_on_times() {
        let in_pch = inputs.files.iter().skip(usize::from(!invocation.makes_pch()));
        let time = |file: &inputs::SourceFile| Fact::Modified {
            path: file.path.clone(),
            seconds: file.stamp.modified_seconds(),
        };
        inputs.facts.extend(in_pch.map(time));
    }
    inputs.check_texts()?;
    Ok(inputs)
}

/// As `scan`, but has the preprocessor list the files.
pub fn list_and_scan(compile: Compile, forced: &[BString]) -> Result<Inputs, Declined> {
    let invocation = &compile.plan.invocation;
    let scratch = compile.cache.store.folder.scratch()?;
    let depfile = scratch.path().join("listing");
    invocation.list_command(as_bytes(&depfile)).capture(Stderr::NoTerminal)?;
    scan(compile, Listing { files: &invocation.read_depfile(as_bytes(&depfile))?, complete: true }, forced)
}

/// Declines a compile that pastes a name of the clock which its watch does not notice. The preprocessor is asked only
/// if the files have the pieces of one.
pub fn check_pasted_clock(Compile { plan, cache, .. }: Compile, inputs: &Inputs) -> Result<(), Declined> {
    let clock = plan.clock();
    if clock == Clock::Zone {
        return Ok(());
    }
    let question = format!("pieces of {clock:?}");
    let mut pieces = clock.pieces(&plan.invocation.reading(&plan.identity.toolchain).macros);
    for file in &inputs.files {
        pieces.extend(file.pieces(question.as_bytes(), &cache.stamps, |text| clock.pieces(text)));
    }
    if clock.can_be_pasted(&pieces) && plan.invocation.reaches_clock(clock)? {
        return Err(Reason::Clock.with(&plan.invocation.source));
    }
    inputs.check_texts()
}
