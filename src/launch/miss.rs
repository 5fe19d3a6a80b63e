//! A miss: compile, store the result, and learn what could make the next miss cheaper.

use super::audit::Audit;
use super::compile::Compile;
use super::execute::{Compiled, execute};
use super::history::History;
use super::same_tokens::SameTokens;
use super::served::Served;
use super::with_pch::PchMiss;
use super::{comments, record, unused_macros};
use crate::journal::{Cause, Outcome};
use crate::process::survive;
use crate::reason::{Declined, Reason};

/// Declines only while nothing has been printed, so that the compiler can still run.
pub fn compile(compile: &Compile, near_miss: Option<Cause>) -> Result<Served, Declined> {
    let Compile { plan, key, cache, .. } = *compile;
    let history = History::load(plan, cache);
    let previous = history.closest(plan);
    let previous_key = previous.map(|seen| &seen.key);
    if let Some(hit) = comments::serve(compile, previous_key).or_else(|| unused_macros::serve(compile, previous_key)) {
        return Ok(Served::print(hit));
    }
    let cause = history.explain(near_miss, plan, key, cache);
    plan.started.wait_until_past();
    let audit = Audit::start(compile)?;
    let same_tokens = SameTokens::new(compile, &audit, previous);
    if let Some(hit) = same_tokens.serve() {
        return Ok(Served::print(hit));
    }

    let mut pch = PchMiss::new(plan, cache);
    let compiled = execute(compile, &audit, &mut pch).inspect_err(|declined| audit.note(declined))?;
    let repaid_ms = pch.repaid_ms();
    compiled.finished.print();

    // The diagnostics are printed, so from here on we must not fall back to the compiler.
    let stored = survive(|| record::store(compile, &audit, &compiled)).unwrap_or_else(|| Err(Reason::Panic.into()));
    let stored = stored.inspect_err(|declined| audit.note(declined));
    if !plan.config.read_only {
        survive(|| {
            let mut seen = history.new_entry(plan, key, stored.is_ok());
            if let Ok((manifest, inputs)) = &stored {
                same_tokens.learn(manifest, inputs, &cause, &mut seen);
            }
            pch.learn(&compiled.finished, stored.as_ref().ok().map(|(_, inputs)| *inputs));
            history.save(seen, plan, cache)
        });
    }
    let outcome = stored.map_or_else(Outcome::Uncached, |_| Outcome::Miss(cause));
    let Compiled { finished, bare_ms, pch_use, read, .. } = compiled;
    // The process is about to end, and freeing every header's text would only delay that.
    std::mem::forget(read);
    Ok(Served::ran(outcome, finished.status).with_pch(pch_use, bare_ms.saturating_sub(repaid_ms)))
}
