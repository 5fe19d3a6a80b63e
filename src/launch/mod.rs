//! The way through a compile:
//!
//! ```text
//! argv ─parse─▶ Invocation ─plan─▶ Plan ─look up─▶ hit: restore
//!                                    └───────────▶ miss: run steps ─▶ trace inputs ─▶ store
//! ```
//!
//! Every step may decline. The compiler then runs in our place, and the journal says why.

mod cache;
mod call;
mod cause;
mod checkouts;
mod execute;
mod farm;
mod hit;
mod identity;
mod key;
mod manifest;
mod miss;
mod place;
mod plan;
mod record;
mod remote;
mod same_tokens;
mod verify;
mod with_pch;

pub use plan::{Plan, Refusal};
pub use remote::Upload;
pub use same_tokens::learn_tokens;
pub use verify::{Verdict, verify};
pub use with_pch::{build_pch, build_pch_of};

use crate::config::Config;
use crate::journal::{Event, Journal, Outcome};
use crate::process::die_if_interrupted;
use crate::reason::{Declined, Reason};
use bstr::BString;
use cache::Cache;
use call::Call;
use key::Key;
use std::time::SystemTime;

/// `words` are a compiler and its arguments. Returns the exit code, unless it becomes the compiler.
pub fn launch(words: &[BString]) -> u8 {
    let started = SystemTime::now();
    let call = Call::new(words);
    let served = if call.is_nested { None } else { survive(|| serve(&call, started)) };
    served.unwrap_or_else(|| call.command.exec())
}

/// A fault of ours never fails a build: a panic is logged, and gives `None`.
fn survive<T>(work: impl FnOnce() -> T) -> Option<T> {
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok()
}

fn serve(call: &Call, started: SystemTime) -> u8 {
    let config = Config::load_outside_projects();
    let cache = config.as_ref().map_err(|error| Reason::BadSetting.with(error)).and_then(Cache::open);
    let record = |event: Event| {
        log::debug!("{}: {:?}, PCH: {:?}", event.source, event.outcome, event.pch);
        cache.iter().for_each(|cache| Journal(&cache.store.folder).append(&event));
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
    let (served, status) = match hit::look_up(plan, &key, cache) {
        Ok(hit) => (hit.into(), Default::default()),
        Err(near_miss) => miss::compile(plan, &key, cache, near_miss)?,
    };
    survive(|| cache.settle());
    Ok((served.complete(event), status))
}

/// The commands that a miss would run, without our own means of seeing what they read.
pub fn dry_run(words: &[BString]) -> Vec<BString> {
    let steps = match Plan::new(&Call::new(words).command, Config::load_outside_projects(), None) {
        Ok(plan) => plan.refuse(Reason::Disabled.into()).commands(),
        Err(refusal) => refusal.commands(),
    };
    steps.iter().map(crate::process::Command::shell_line).collect()
}
