//! The way through a compile:
//!
//! ```text
//! argv ─parse─▶ Invocation ─plan─▶ Compile ─look up─▶ hit: restore
//!                   │                  └────────────▶ miss: run ─▶ scan, and audit by a trace ─▶ store
//!                   └─ no plain compile ─▶ Traced ──▶ hit, or run under the tracer ─▶ store
//! ```
//!
//! Every step may decline. The compiler then runs in our place, and the journal says why.

mod audit;
mod call;
mod checkouts;
mod comments;
mod compile;
mod execute;
mod farm;
mod history;
mod identity;
mod key;
mod miss;
mod plan;
mod record;
mod refusal;
mod remote;
mod residue;
mod same_tokens;
mod served;
mod traced;
mod unused_macros;
mod upgrade;
mod with_cuda;
mod with_pch;

pub use remote::Upload;
pub use same_tokens::LearnTokens;
pub use with_cuda::PrepareCuda;
pub use with_pch::BuildPch;

use crate::cache::Cache;
use crate::config::Config;
use crate::journal::{Event, Outcome, Work};
use crate::process::{die_if_interrupted, exit_code, latest_panic, survive, survive_file_size_limit, tight_limit};
use crate::reason::{Declined, Reason};
use bstr::BString;
use call::Call;
use compile::Compile;
use key::Key;
use plan::Plan;
use refusal::Refusal;
use served::Served;
use std::time::SystemTime;
use traced::Traced;

/// `words` are a compiler and its arguments. Returns the exit code, unless it becomes the compiler.
/// Fails only if there is no such compiler.
pub fn launch(words: &[BString]) -> anyhow::Result<u8> {
    let started = SystemTime::now();
    let call = Call::new(words)?;
    if call.is_nested {
        return Ok(call.command.exec());
    }
    survive_file_size_limit();
    let code = survive(|| serve(&call, started));
    if let Some(message) = latest_panic() {
        survive(|| {
            let cache = Cache::open(&Config::load_outside_projects()?)?;
            cache.journal().append(&Event::since(
                started,
                String::new(),
                Outcome::Uncached(Reason::Panic.with(message)),
            ));
            anyhow::Ok(())
        });
    }
    Ok(code.unwrap_or_else(|| call.command.exec()))
}

fn serve(call: &Call, started: SystemTime) -> u8 {
    let config = Config::load_outside_projects();
    let cache =
        config.as_ref().map_err(|error| Reason::BadSetting.with(error)).and_then(|config| Ok(Cache::open(config)?));
    let record = |event: Event| {
        log::debug!("{}: {:?}, PCH: {:?}", event.source, event.outcome, event.pch);
        cache.iter().for_each(|cache| cache.journal().append(&event));
    };
    let finish = |served: Served, source: String| {
        let status = served.status;
        survive(|| cache.iter().for_each(Cache::settle));
        // The diagnostics are printed, so a panic here must not lead to a second compile.
        survive(|| record(served.event(started, source)));
        die_if_interrupted();
        exit_code(status)
    };
    let settings = config.as_ref().ok().cloned();
    let plan = match tight_limit() {
        Some(limit) => Err(Box::new(Refusal::unchanged(&call.command, Reason::Limit.with(limit)))),
        None => Plan::new(&call.command, config, cache.as_ref().ok()),
    };
    let mut refusal = match plan {
        Ok(plan) => match cache.as_ref().map_err(Clone::clone).and_then(|cache| compile(&plan, cache)) {
            Ok(served) => return finish(served, plan.shown_source()),
            Err(declined) => plan.refuse(declined),
        },
        Err(refusal) => *refusal,
    };
    die_if_interrupted();
    let mut work = Work::Compile;
    if let Some((config, cache)) = settings.as_ref().zip(cache.as_ref().ok()) {
        (refusal.declined, refusal.source) = match Traced::new(&refusal, config, cache) {
            Err(declined) => (declined, refusal.source.clone()),
            Ok(traced) => {
                work = traced.work();
                match traced.serve() {
                    Ok(served) => return finish(served.for_work(work), traced.subject()),
                    // A link that is not traced stays what it was.
                    Err(_) if work == Work::Link => (refusal.declined.clone(), traced.subject()),
                    Err(declined) => (declined, traced.subject()),
                }
            }
        };
    }
    die_if_interrupted();
    let event = Event::since(started, refusal.source.clone(), Outcome::Uncached(refusal.declined.clone()));
    record(Event { wall_ms: 0, work, ..event });
    refusal.run()
}

/// Declines only while nothing has been printed, so that the compiler can still run.
fn compile(plan: &Plan, cache: &Cache) -> Result<Served, Declined> {
    plan.check_outputs()?;
    let key = Key::new(plan, cache)?;
    log::debug!("key {:?} is made of {key:?}", key.digest());
    let compile = Compile::new(plan, &key, cache);
    match compile.look_up() {
        Ok(hit) => Ok(Served::print(hit)),
        Err(near_miss) => miss::compile(&compile, near_miss),
    }
}

/// The commands that a miss would run, without our own means of seeing what they read.
pub fn dry_run(words: &[BString]) -> anyhow::Result<Vec<BString>> {
    let steps = match Plan::new(&Call::new(words)?.command, Config::load_outside_projects(), None) {
        Ok(plan) => plan.refuse(Reason::Disabled.into()).commands(),
        Err(refusal) => refusal.commands(),
    };
    Ok(steps.iter().map(crate::process::Command::shell_line).collect())
}
