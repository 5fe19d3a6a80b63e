//! A miss: compile, store the result, and learn what could make the next miss cheaper.

use super::execute::{Execution, Outputs};
use super::history::{History, Seen};
use super::key::Key;
use super::plan::Plan;
use super::record;
use super::same_tokens::SameTokens;
use super::served::Served;
use super::with_pch::PchMiss;
use crate::bytes::as_bytes;
use crate::cache::Cache;
use crate::inputs::Listing;
use crate::journal::{Cause, Outcome, PchUse};
use crate::process::survive;
use crate::reason::Declined;
use std::process::ExitStatus;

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
    let same_tokens = SameTokens::new(plan, key, cache, previous.and_then(|seen| seen.tokens.as_ref()));
    if let Some(hit) = same_tokens.serve() {
        return Ok((hit.into(), ExitStatus::default()));
    }

    let scratch = cache.store.folder.scratch()?;
    let mut steps = plan.invocation.steps(&plan.config, as_bytes(&scratch.path().join("listing")));
    // Passes that print side by side must run again in order, which is worse than no threads.
    steps.threads.take_if(|_| previous.is_some_and(|seen| seen.printed_or_failed(plan, cache)));
    let outputs = Outputs::before(plan);
    let mut pch = PchMiss::new(plan, cache);
    let trace =
        |listing: Listing, forced: &[bstr::BString]| record::scan_with_forced(plan, key, cache, listing, forced);
    let execution = Execution { plan, steps: &steps, outputs: &outputs, scratch: scratch.path(), trace: &trace };
    let (mut compiled, pch_use) = execution.run(&mut pch)?;
    compiled.finished.print();
    super::farm::drop_own_messages(&plan.config.prefix, &mut compiled.finished.stderr);

    let bare_ms = if matches!(pch_use, PchUse::Used(_)) { compiled.bare_ms } else { 0 };
    let mut served = Served { outcome: Outcome::Miss(cause.clone()), bare_ms, pch: Some(pch_use) };
    if plan.config.read_only {
        return Ok((served, compiled.finished.status));
    }
    let mut seen = Seen {
        key: key.clone(),
        output: plan.absolute_output(),
        cwd: plan.place.cwd.clone(),
        fingerprint: None,
        written: 0,
        unused: Default::default(),
        tokens: previous.and_then(|seen| seen.tokens.clone()),
    };
    // The compiler has spoken, so from here on it must not run again.
    survive(|| match record::store(plan, key, cache, &compiled, &outputs) {
        Err(declined) => served.outcome = Outcome::Uncached(declined),
        Ok((manifest, inputs)) => {
            seen.fingerprint = plan.invocation.fingerprint_output();
            let was_edited = matches!(cause, Cause::SourceChanged | Cause::HeaderChanged(_) | Cause::Flags { .. });
            let is_alike = |old: &Seen| old.fingerprint == seen.fingerprint && old.key.differs_only_in_text(key);
            let to_no_effect = was_edited && previous.is_some_and(is_alike);
            same_tokens.learn(&manifest, inputs, to_no_effect, &mut seen.tokens);
        }
    });
    let stored = compiled.read.as_ref().ok().filter(|_| matches!(served.outcome, Outcome::Miss(_)));
    survive(|| pch.learn(&compiled.finished, stored.map(|(_, inputs)| inputs)));
    survive(|| history.save(seen, plan, cache));
    Ok((served, compiled.finished.status))
}
