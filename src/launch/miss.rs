//! A miss: run the compiler, find out what it read, and store what it wrote.

use super::cache::Cache;
use super::cause::{History, Seen, absolute_output};
use super::checkouts;
use super::hit::Served;
use super::key::Key;
use super::manifest::Manifest;
use super::plan::{Plan, with_prefix};
use super::same_tokens::Tokens;
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{Clock, ClockWatch, Steps, presentation};
use crate::inputs::{self, Fact, Inputs, Listing, Stamp, Untraced};
use crate::journal::{Cause, Outcome};
use crate::process::{Finished, Stderr, detach};
use crate::reason::{Declined, Reason};
use crate::store::Part;
use bstr::BString;
use std::io;
use std::process::ExitStatus;
use std::time::Instant;

/// A compile that has run, and whose output is not printed yet.
struct Compiled {
    finished: Finished,
    /// The files that it listed as read, or why it cannot be stored.
    listed: Result<Vec<BString>, Declined>,
    bare_ms: u64,
}

pub fn compile(
    plan: &Plan,
    key: &Key,
    cache: &Cache,
    near_miss: Option<Cause>,
) -> Result<(Served, ExitStatus), Declined> {
    let history = History::load(plan, cache);
    let previous = history.closest(plan);
    let cause = history.explain(near_miss, plan, key, cache);
    plan.started.wait_until_past();

    let mut interest = previous.and_then(|seen| seen.tokens.clone());
    let may_hit = !plan.config.recache && interest.as_ref().is_some_and(|interest| interest.may_hit(cache));
    let tokens = may_hit.then(|| Tokens::of(plan, key, cache)).flatten();
    if let Some(hit) = tokens.as_ref().and_then(|tokens| tokens.serve(plan, key, cache)) {
        return Ok((hit.into(), ExitStatus::default()));
    }

    let scratch = cache.store.folder.scratch()?;
    let steps = plan.invocation.steps(&plan.config, as_bytes(&scratch.path().join("listing")));
    let outputs = Outputs::before(plan);
    let mut compiled = run(plan, &steps).inspect_err(|_| outputs.remove_written())?;
    compiled.finished.print();
    super::farm::drop_own_messages(&plan.config.prefix, &mut compiled.finished.stderr);

    let mut served = Served { outcome: Outcome::Miss(cause.clone()), bare_ms: 0, pch: None };
    if plan.config.read_only {
        return Ok((served, compiled.finished.status));
    }
    let mut fingerprint = None;
    match store(plan, key, cache, &compiled, steps.complete, &outputs) {
        Err(declined) => served.outcome = Outcome::Uncached(declined),
        Ok((manifest, inputs)) => {
            fingerprint = plan.invocation.fingerprint_output();
            let was_edited = matches!(cause, Cause::SourceChanged | Cause::HeaderChanged(_) | Cause::Flags { .. });
            let to_no_effect = was_edited && previous.is_some_and(|seen| seen.fingerprint == fingerprint);
            if to_no_effect || interest.is_some() {
                interest.get_or_insert_default().note(&inputs, cache);
            }
            if let Some(tokens) = tokens.or_else(|| to_no_effect.then(|| Tokens::of(plan, key, cache)).flatten()) {
                let _ = tokens.save(&manifest, plan, cache);
            } else if interest.is_some() && !may_hit && !to_no_effect {
                let _ = detach("tokens", &plan.called);
            }
        }
    }
    let written = cache.store.usage().map_or(0, |usage| usage.written);
    let seen = Seen {
        key: key.clone(),
        output: absolute_output(plan),
        cwd: plan.place.cwd.clone(),
        fingerprint,
        written,
        pch: Default::default(),
        tokens: interest,
    };
    let _ = history.save(seen, plan, cache);
    Ok((served, compiled.finished.status))
}

fn run(plan: &Plan, steps: &Steps) -> io::Result<Compiled> {
    let started = Instant::now();
    let unwatched = with_prefix(&plan.config, steps.compile.clone());
    let mut command = unwatched.clone();
    let watch = ClockWatch::start(clock(plan), &mut command)?;
    let (mut finished, mut listed) = steps.run(&plan.invocation, &command)?;
    if watch.tripped(&finished) {
        if watch.spoils_result() {
            finished = steps.run(&plan.invocation, &unwatched)?.0;
        }
        listed = Err(Reason::Clock.into());
    }
    Ok(Compiled { finished, listed, bare_ms: started.elapsed().as_millis() as u64 })
}

/// A prefix may load the time zone for its own log, or preprocess on another machine.
fn clock(plan: &Plan) -> Clock {
    if plan.config.prefix.is_empty() { plan.identity.toolchain.clock } else { Clock::Text }
}

fn store(
    plan: &Plan,
    key: &Key,
    cache: &Cache,
    compiled: &Compiled,
    complete: bool,
    outputs: &Outputs,
) -> Result<(Manifest, Inputs), Declined> {
    let listed = compiled.listed.clone()?;
    let inputs = trace(plan, key, cache, Listing { files: &listed, complete })?;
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
        made_with_auto_pch: false,
        presentation: printed.then(presentation),
        anchors: plan.place.anchors.clone(),
        reach: checkouts::reach(plan, &inputs, printed),
        facts: inputs.facts.clone(),
        prerequisites: listed,
    };
    manifest.save(&cache.store, key.entry(), &plan.place)?;
    super::remote::share(&manifest, plan, key, cache);
    Ok((manifest, inputs))
}

/// The facts of a compile or preprocessor run that has just ended, if its key still describes it.
pub fn trace(plan: &Plan, key: &Key, cache: &Cache, listing: Listing) -> Result<Inputs, Declined> {
    let invocation = &plan.invocation;
    let named = invocation.named_inputs(&plan.place.cwd)?;
    let was_touched = |path: &&BString| Stamp::of(as_path(path)).is_some_and(|stamp| stamp.changed_since(plan.started));
    if let Some(path) = named.iter().chain(&invocation.response_files).find(was_touched) {
        return Err(Reason::InputChanged.with(path));
    }
    let reading = inputs::Reading { named, ..invocation.reading(&plan.identity.toolchain) };
    let mut inputs = match inputs::trace(&reading, listing, &cache.stamps, plan.started) {
        Ok(inputs) => inputs,
        Err(Untraced::Declined(declined)) => return Err(declined),
        Err(Untraced::NeedsCompleteListing) => {
            let scratch = cache.store.folder.scratch()?;
            let depfile = scratch.path().join("listing");
            invocation.list_command(as_bytes(&depfile)).capture(Stderr::NoTerminal)?;
            return trace(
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

/// The output and the side outputs, each with its stamp from before the compile.
struct Outputs(Vec<(BString, Option<Stamp>)>);

impl Outputs {
    fn before(plan: &Plan) -> Self {
        let paths = [plan.invocation.output.clone()].into_iter().chain(plan.invocation.side_outputs());
        Self(paths.map(|path| (path.clone(), Stamp::of(as_path(&path)))).collect())
    }

    fn written(&self) -> Vec<bool> {
        self.0.iter().map(|(path, before)| Stamp::of(as_path(path)).is_some_and(|now| Some(now) != *before)).collect()
    }

    /// After an interruption, when they may be partial.
    fn remove_written(&self) {
        for ((path, _), _) in self.0.iter().zip(self.written()).filter(|(_, written)| *written) {
            let _ = std::fs::remove_file(as_path(path));
        }
    }
}
