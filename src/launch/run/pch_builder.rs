//! The background job that builds the PCHs in the queue, one at a time.

use super::pch::PchPlan;
use crate::cache::Cache;
use crate::config::{Config, PchMode};
use crate::digest::Digest;
use crate::launch::observe;
use crate::launch::plan::{Call, Compile, Key, Plan};
use crate::pch::{Directive, Due, PchHistory, Prefix, Purpose, Queue, Request, Unit, Urgency};
use crate::process::{Job, wait_for_idle_core};
use crate::reason::pch::Refusal;
use anyhow::{Context, Result};
use bstr::BString;
use std::time::{Duration, Instant};

/// How long a PCH for the next edit waits for an idle core. Then it is built on a busy one.
const PATIENCE: Duration = Duration::from_secs(15);
/// After this long without an idle core, the guesses are left to the next builder.
const GUESS_PATIENCE: Duration = Duration::from_secs(600);
/// The builder takes no new request after half of its time.
const LAST_START: Duration = Duration::from_secs(BuildPch::TIME_LIMIT_SECONDS as u64 / 2);

/// It starts with `first`, if there is one, since the queue cannot be written without a home folder.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct BuildPch {
    first: Option<Request>,
}

/// Queues `request`, and sees that a builder runs.
pub fn request_pch(unit: &Unit, request: Request) {
    let queue = Queue(unit.cache);
    if request.urgency == Urgency::Guess && !queue.has_room_for_guesses(unit.config) {
        return;
    }
    let has_builder = unit.cache.store.folder.job_slot(BuildPch::NAME, 0, Duration::ZERO).is_none();
    if has_builder {
        queue.push(&request);
    } else if queue.note_builder(true) && request.urgency != Urgency::Guess {
        // The last builder was killed, as when a container ends with its compile. So this compile builds.
        let _ = build(unit, &request.chains);
        queue.note_builder(false);
    } else {
        let first = if queue.push(&request) { None } else { Some(request) };
        if !unit.cache.detach(&BuildPch { first }) {
            queue.note_builder(false);
        }
    }
}

/// The source may have been edited since it asked, so its prefixes are found anew.
fn build(unit: &Unit, chains: &[Digest]) -> Result<()> {
    let mut choices = unit.choices()?;
    choices.retain(|prefix| chains.contains(&prefix.chain()));
    unit.build(&choices, &mut PchHistory::load(unit))
}

/// An edit that needed no compile is as much a sign of the next as any other, and has outdated the same PCHs.
/// The builder weighs it, so that the hit need not wait.
pub fn note_edit_without_compile(Compile { plan, cache, .. }: Compile) {
    let pch_plan = PchPlan::new(plan, cache);
    let unit = pch_plan.unit();
    let is_automatic = plan.config.pch == PchMode::Auto && plan.forced_header.is_none() && !plan.config.read_only;
    let is_possible = || unit.check_automatic(plan.source_bytes()).and_then(|()| unit.check_exact()).is_ok();
    if is_automatic && is_possible() && PchHistory::load(&unit).is_worth_a_pch() {
        request_pch(&unit, request(plan, Due { chains: Vec::new(), urgency: Urgency::Guess, gain_ms: 0 }));
    }
}

pub fn request(plan: &Plan, Due { chains, urgency, gain_ms }: Due) -> Request {
    Request { folder: plan.place.cwd.clone(), words: plan.called.words(), chains, urgency, gain_ms }
}

/// Counts the source as if it had just been compiled.
fn find_due(plan: &Plan, cache: &Cache, unit: &Unit) -> Result<Option<Due>> {
    let key = Key::new(plan, cache).map_err(Refusal::from)?;
    let inputs = observe::list_and_scan(Compile { plan, key: &key, cache }, &[]).map_err(Refusal::from)?;
    let history = PchHistory::load(unit);
    Ok(unit.observe(&unit.choices()?, &history, &inputs, history.bare_cpu_ms(), None))
}

fn serve(request: &Request) -> Result<()> {
    let (plan, cache) = Plan::again_in(&request.folder, &request.words)?;
    let pch_plan = PchPlan::new(&plan, &cache);
    let unit = pch_plan.unit();
    unit.check_automatic(plan.source_bytes())?;
    unit.check_exact()?;
    let built = match request.chains[..] {
        [] => find_due(&plan, &cache, &unit).and_then(|due| due.map_or(Ok(()), |due| build(&unit, &due.chains))),
        _ => build(&unit, &request.chains),
    };
    cache.settle();
    built
}

impl BuildPch {
    /// For the compile `words`, and sources that start by including each `<name>`.
    pub fn of_headers(words: &[BString], names: Vec<BString>) -> Option<Self> {
        let chains = Prefix::new(Purpose::Automatic, names.into_iter().map(Directive::angled)).chains;
        let words = Call::new(words).ok()?.command.words();
        let folder = crate::action::working_directory().ok()?;
        Some(Self { first: Some(Request { folder, words, chains, urgency: Urgency::Now, gain_ms: 0 }) })
    }
}

impl Job for BuildPch {
    const NAME: &str = "pch";
    const TIME_LIMIT_SECONDS: u32 = 3600;
    /// It waits for an idle core by itself, and has to finish even if there is none.
    const GIVES_WAY_ENTIRELY: bool = false;

    fn run(self) -> Result<()> {
        let config = Config::load_outside_projects()?;
        let cache = Cache::open(&config).context("the cache is unusable")?;
        let (queue, started, mut first) = (Queue(&cache), Instant::now(), self.first);
        let mut last_idle = started;
        while let Some(request) = first.clone().or_else(|| queue.next()).filter(|_| started.elapsed() < LAST_START) {
            let is_guess = request.urgency == Urgency::Guess;
            let is_wanted = !is_guess || queue.has_room_for_guesses(&config);
            // The wait is short, since a more urgent request may come.
            if !is_wanted || request.urgency == Urgency::Now || wait_for_idle_core(Duration::from_secs(1)) {
                last_idle = Instant::now();
            } else if is_guess && last_idle.elapsed() > GUESS_PATIENCE {
                break;
            } else if is_guess || last_idle.elapsed() < PATIENCE {
                continue;
            }
            if first.take().is_none() && !queue.remove(&request) {
                break;
            }
            if is_wanted && let Err(error) = serve(&request) {
                log::debug!("no PCH is built: {error:#}");
            }
        }
        queue.note_builder(false);
        Ok(())
    }
}
