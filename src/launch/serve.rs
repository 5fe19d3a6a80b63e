//! One call from its start to its exit status, with one line in the journal.

use super::plan::{Call, Compile, Key, Plan, Refusal};
use super::run::{FirstOfKind, Stay};
use super::served::Served;
use super::stored::Stored;
use super::traced::Traced;
use super::{miss, nvcc_listing};
use crate::action::Turn;
use crate::bytes::as_path;
use crate::cache::Cache;
use crate::config::Config;
use crate::inputs::Stamp;
use crate::journal::{Event, Outcome, PassedOver, Work};
use crate::process::{
    Command, die_if_interrupted, exit_code, latest_panic, survive, survive_file_size_limit, tight_limit,
};
use crate::reason::{Declined, Reason};
use crate::technique::Technique;
use bstr::BString;
use std::time::SystemTime;

pub enum Launched {
    Exited(u8),
    /// The program is no compiler. It has yet to run, with the compilers behind it caught.
    Wrapper(Command),
}

/// `words` are a compiler and its arguments. It does not return if it becomes the compiler, and fails only if there
/// is no such program.
pub fn launch(words: &[BString]) -> anyhow::Result<Launched> {
    let started = SystemTime::now();
    let call = Call::new(words)?;
    if call.is_nested {
        return Ok(Launched::Exited(call.marked().exec()));
    }
    survive_file_size_limit();
    let launched = survive(|| Server::open(started).serve(&call));
    if let Some(message) = latest_panic() {
        note_uncached(started, Reason::Panic.with(message));
    }
    Ok(launched.unwrap_or_else(|| Launched::Exited(call.marked().exec())))
}

/// Tells the journal that a wrapper runs with nothing caught behind it.
pub fn note_bare_wrapper(wrapper: &Command) {
    note_uncached(SystemTime::now(), Reason::Wrapper.with(&wrapper.program));
}

fn note_uncached(started: SystemTime, declined: Declined) {
    survive(|| Server::open(started).record(&Event::since(started, String::new(), Outcome::Uncached(declined))));
}

/// The commands that a miss would run, without our own means of seeing what they read.
pub fn dry_run(words: &[BString]) -> anyhow::Result<Vec<BString>> {
    let call = Call::new(words)?;
    let Some(called) = call.tool(None) else { return Ok(vec![call.command.shell_line()]) };
    let refusal = match Plan::new(&called, &load_settings(), None) {
        Ok(plan) => plan.refuse(Reason::Disabled.into()),
        Err(refusal) => *refusal,
    };
    Ok(refusal.commands().iter().map(Command::shell_line).collect())
}

fn load_settings() -> Result<Config, Declined> {
    Config::load_outside_projects().map_err(|error| Reason::BadSetting.with(format_args!("{error:#}")))
}

/// A compiler then fails, or prints into whichever file it opens next. Our own stand-in for a closed stream does not
/// outlast an exec.
fn is_closed(stream: impl std::os::fd::AsFd) -> bool {
    rustix::io::fcntl_getfd(stream).is_ok_and(|flags| flags.contains(rustix::io::FdFlags::CLOEXEC))
}

/// Such a command must not hold a slot, since the program that feeds it may be waiting for one.
fn may_read_pipe(command: &Command) -> bool {
    let is_pipe = |arg: &BString| Stamp::of(as_path(arg)).is_some_and(|it| !it.is_file() && !it.is_folder());
    command.args.iter().any(|arg| arg == "-" || arg != "/dev/null" && is_pipe(arg))
}

struct Server {
    started: SystemTime,
    config: Result<Config, Declined>,
    cache: Result<Cache, Declined>,
}

impl Server {
    fn open(started: SystemTime) -> Self {
        let config = load_settings();
        let cache = config.as_ref().map_err(Declined::clone).and_then(|config| Ok(Cache::open(config)?));
        Self { started, config, cache }
    }

    fn serve(&self, call: &Call) -> Launched {
        if let Some(limit) = tight_limit() {
            return self.run_bare(Refusal::unchanged(&call.marked(), Reason::Limit.with(limit)), Work::Compile);
        }
        if is_closed(std::io::stdout()) || is_closed(std::io::stderr()) {
            let declined = Reason::Output.with("stdout or stderr is closed");
            return self.run_bare(Refusal::unchanged(&call.marked(), declined), Work::Compile);
        }
        let cache = self.cache.as_ref().ok();
        let Some(called) = call.tool(cache) else { return self.run_wrapper(call) };
        if let Some((served, depfile)) = cache.and_then(|cache| nvcc_listing::serve(&called, &self.config, cache)) {
            return self.finish(served, depfile);
        }
        let refusal = match Plan::new(&called, &self.config, cache) {
            Ok(mut plan) => {
                plan.wrapper = (called.program != call.command.program).then(|| call.marked());
                match self.compile(&plan) {
                    Ok(served) => return self.finish(served, plan.shown_source()),
                    Err(declined) => plan.refuse(declined),
                }
            }
            Err(refusal) if refusal.declined.reason == Reason::Wrapper => return self.run_wrapper(call),
            Err(refusal) => *refusal,
        };
        die_if_interrupted();
        self.trace(refusal)
    }

    /// Declines only while nothing has been printed, so that the compiler can still run.
    fn compile(&self, plan: &Plan) -> Result<Served, Declined> {
        let cache = self.cache.as_ref().map_err(Declined::clone)?;
        plan.check_outputs()?;
        let key = Key::new(plan, cache)?;
        log::debug!("key {:?} is made of {key:?}", key.digest());
        let stored = Stored::new(Compile { plan, key: &key, cache });
        let near_miss = match stored.look_up() {
            Ok(hit) => return Ok(Served::print(hit)),
            Err(near_miss) => near_miss,
        };
        let _claim = match stored.results().take_turn(|| stored.results().find().ok()) {
            Turn::Ours(claim) => claim,
            Turn::Taken(hit) => return Ok(Served::print(*hit)),
        };
        let first = FirstOfKind::wait(stored.compile);
        let served = miss::serve(&stored, near_miss);
        // A compile that fails is not audited, so the next one is the first again.
        if let Some(first) = first.filter(|_| !served.as_ref().is_ok_and(|served| !served.status.success())) {
            first.end();
        }
        served
    }

    /// Serves a call that is no plain compile.
    fn trace(&self, refusal: Refusal) -> Launched {
        let (Ok(config), Ok(cache)) = (&self.config, &self.cache) else { return self.run_bare(refusal, Work::Compile) };
        let traced = match Traced::new(&refusal, config, cache) {
            Ok(traced) => traced,
            Err(declined) => return self.run_bare(Refusal { declined, ..refusal }, Work::Compile),
        };
        let (work, source) = (traced.work(), traced.subject());
        let declined = match traced.serve() {
            Ok(served) => {
                let passed_over = self.without_farm(work, &served.outcome);
                return self.finish(Served { work, passed_over, ..served }, source);
            }
            // A link that is not traced is counted as a link.
            Err(declined) if work == Work::Link && declined.reason != Reason::Link => refusal.declined.clone(),
            Err(declined) => declined,
        };
        self.run_bare(Refusal { declined, source, ..refusal }, work)
    }

    fn run_wrapper(&self, call: &Call) -> Launched {
        if self.config.as_ref().is_ok_and(|config| config.disable) {
            return self.run_bare(Refusal::unchanged(&call.marked(), Reason::Disabled.into()), Work::Compile);
        }
        Launched::Wrapper(call.command.clone())
    }

    fn run_bare(&self, refusal: Refusal, work: Work) -> Launched {
        let is_slight = matches!(refusal.declined.reason, Reason::Query | Reason::Preprocess | Reason::Disabled);
        if let (Ok(config), Ok(cache)) = (&self.config, &self.cache)
            && config.uses_farm()
            && !is_slight
            && !may_read_pipe(refusal.command())
        {
            crate::farm::wait_for_slot(config, &cache.store.folder);
        }
        die_if_interrupted();
        let event = Event::since(self.started, refusal.source.clone(), Outcome::Uncached(refusal.declined.clone()));
        self.record(&Event { wall_ms: 0, work, passed_over: self.without_farm(work, &event.outcome), ..event });
        Launched::Exited(refusal.run())
    }

    /// Tells the journal that the farm is not for a compile that has no plan.
    fn without_farm(&self, work: Work, outcome: &Outcome) -> Vec<PassedOver> {
        let has_compiled = work == Work::Compile && outcome.is_compile() && !matches!(outcome, Outcome::Hit(_));
        if has_compiled && self.config.as_ref().is_ok_and(Config::uses_farm) {
            return vec![PassedOver::new(Technique::Farm, Stay::NotPlain)];
        }
        Vec::new()
    }

    /// The messages are printed, so a panic here must not lead to a second compile.
    fn finish(&self, served: Served, source: String) -> Launched {
        let status = served.status;
        if let Ok(cache) = &self.cache {
            survive(|| {
                cache.store.put_off_indexing();
                cache.settle();
            });
        }
        survive(|| self.record(&served.event(self.started, source)));
        die_if_interrupted();
        Launched::Exited(exit_code(status))
    }

    fn record(&self, event: &Event) {
        log::debug!("{}: {:?}, PCH: {:?}", event.source, event.outcome, event.pch);
        if let Ok(cache) = &self.cache {
            cache.journal().append(event);
        }
    }
}
