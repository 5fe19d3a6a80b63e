//! The one path of a miss: reuse another result or else compile, store, and learn for the next miss.

use super::history::History;
use super::observe::Audit;
use super::plan::Compile;
use super::record;
use super::reuse::Similar;
use super::run::{Attempt, Compiled, Runner, note_edit_without_compile, runners};
use super::served::Served;
use super::stored::Stored;
use crate::journal::{Cause, Outcome};
use crate::process::survive;
use crate::reason::{Declined, Reason};
use crate::technique::Technique;

/// `near_miss` is what was wrong with a stored result for this very key. It declines only while nothing has been
/// printed, so that the compiler can still run.
pub fn serve(stored: &Stored, near_miss: Option<Cause>) -> Result<Served, Declined> {
    let compile @ Compile { plan, .. } = stored.compile;
    let similar = Similar::new(stored);
    if let Some(hit) = similar.find_elsewhere() {
        if hit.manifest.techniques.has(Technique::Comments) {
            survive(|| note_edit_without_compile(compile));
        }
        return Ok(Served::print(hit));
    }

    let audit = Audit::start(compile)?;
    let history = History::load(compile);
    let cause = history.explain(near_miss, compile);
    plan.started.wait_until_past();
    let mut runners = runners(compile);
    let compiled = first_that_runs(&mut runners, compile, &audit).inspect_err(|declined| audit.note(declined))?;
    compiled.finished.print();

    // The messages are printed, so from here on we must not fall back to the compiler.
    let result = survive(|| record::store(stored, &audit, &compiled)).unwrap_or_else(|| Err(Reason::Panic.into()));
    let result = result.inspect_err(|declined| audit.note(declined));
    if !plan.config.read_only {
        survive(|| {
            let seen = history.new_entry(compile, result.is_ok());
            if let Ok((manifest, inputs)) = &result {
                let printed = [compiled.finished.stdout.as_slice(), &compiled.finished.stderr].concat();
                stored.share(manifest, similar.add(manifest, inputs, &printed));
            }
            let inputs = result.as_ref().ok().map(|(_, inputs)| *inputs);
            runners.iter_mut().for_each(|runner| runner.learn(&compiled.finished, inputs));
            history.save(seen, compile)
        });
    }
    let (outcome, techniques) = match result {
        Ok((manifest, _)) => (Outcome::Miss(cause), manifest.techniques),
        Err(declined) => (Outcome::Uncached(declined), compiled.techniques.clone()),
    };
    let mut served = Served::ran(outcome, compiled.finished.status, techniques);
    runners.iter().for_each(|runner| runner.report(&compiled, &mut served));
    // The process is about to end, and freeing every header's text would only delay that.
    std::mem::forget(compiled);
    Ok(served)
}

/// The command runs as it was called if every runner passes the work on.
fn first_that_runs(
    runners: &mut [Box<dyn Runner + '_>],
    compile: Compile,
    audit: &Audit,
) -> Result<Compiled, Declined> {
    let attempt = Attempt::new(compile, audit)?;
    for runner in runners {
        if let Some(compiled) = runner.run(&attempt)? {
            return Ok(compiled);
        }
    }
    attempt.run_as_called()
}
