//! The way through a compile:
//!
//! ```text
//! argv ─parse─▶ Invocation ─plan─▶ Plan ─look up─▶ hit: restore
//!                                    └───────────▶ miss: run steps ─▶ trace inputs ─▶ store
//! ```
//!
//! Every step may decline. The compiler then runs in our place, and the journal says why.

mod call;
mod checkouts;
mod execute;
mod farm;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
mod hit;
mod identity;
mod key;
mod manifest;
mod miss;
mod place;
mod plan;
mod record;
mod refusal;
mod remote;
mod restore;
mod same_tokens;
mod served;
mod with_pch;

pub use remote::Upload;
pub use same_tokens::LearnTokens;
pub use with_pch::BuildPch;

use crate::cache::Cache;
use crate::config::Config;
use crate::journal::{Cause, Event, Outcome};
use crate::process::{die_if_interrupted, survive};
use crate::reason::{Declined, Reason};
use bstr::BString;
use call::Call;
use hit::Hit;
use key::Key;
use manifest::Manifests;
use plan::Plan;
use std::time::SystemTime;

/// `words` are a compiler and its arguments. Returns the exit code, unless it becomes the compiler.
/// Fails only if there is no such compiler.
pub fn launch(words: &[BString]) -> anyhow::Result<u8> {
    let started = SystemTime::now();
    let call = Call::new(words)?;
    let served = if call.is_nested { None } else { survive(|| serve(&call, started)) };
    Ok(served.unwrap_or_else(|| call.command.exec()))
}

fn serve(call: &Call, started: SystemTime) -> u8 {
    let config = Config::load_outside_projects();
    let cache =
        config.as_ref().map_err(|error| Reason::BadSetting.with(error)).and_then(|config| Ok(Cache::open(config)?));
    let record = |event: Event| {
        log::debug!("{}: {:?}, PCH: {:?}", event.source, event.outcome, event.pch);
        cache.iter().for_each(|cache| cache.journal().append(&event));
    };
    let refusal = match Plan::new(&call.command, config, cache.as_ref().ok()) {
        Ok(plan) => match cache.as_ref().map_err(Clone::clone).and_then(|cache| cached(&plan, cache, started)) {
            Ok((event, code)) => {
                record(event);
                die_if_interrupted();
                return crate::process::exit_code(code);
            }
            Err(declined) => plan.refuse(declined),
        },
        Err(refusal) => *refusal,
    };
    die_if_interrupted();
    record(Event {
        wall_ms: 0,
        ..Event::since(started, refusal.source.clone(), Outcome::Uncached(refusal.declined.clone()))
    });
    refusal.run()
}

/// Declines only while nothing has been printed, so that the compiler can still run.
fn cached(plan: &Plan, cache: &Cache, started: SystemTime) -> Result<(Event, std::process::ExitStatus), Declined> {
    plan.check_outputs()?;
    let key = Key::new(plan, cache)?;
    let event = |outcome| Event::since(started, plan.shown_source(), outcome);
    let (served, status) = match look_up(plan, &key, cache) {
        Ok(hit) => (hit.into(), Default::default()),
        Err(near_miss) => miss::compile(plan, &key, cache, near_miss)?,
    };
    survive(|| cache.settle());
    Ok((served.complete(event), status))
}

/// On a miss, says what was wrong with the closest manifest, if the key has any.
fn look_up(plan: &Plan, key: &Key, cache: &Cache) -> Result<Hit, Option<Cause>> {
    if plan.config.recache {
        return Err(Some(Cause::Recache));
    }
    hit::serve(plan, key, cache, &Manifests::load(&cache.store, key.entry()), |_| {})
        .or_else(|cause| remote::look_up(plan, key, cache).ok_or(cause))
}

/// The commands that a miss would run, without our own means of seeing what they read.
pub fn dry_run(words: &[BString]) -> anyhow::Result<Vec<BString>> {
    let steps = match Plan::new(&Call::new(words)?.command, Config::load_outside_projects(), None) {
        Ok(plan) => plan.refuse(Reason::Disabled.into()).commands(),
        Err(refusal) => refusal.commands(),
    };
    Ok(steps.iter().map(crate::process::Command::shell_line).collect())
}
