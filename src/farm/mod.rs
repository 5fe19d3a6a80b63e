//! Runs a command on a server of the Remote Execution API, among copies of this machine's files at their own paths. It
//! knows nothing of compilers.
//!
//! The action is the launcher itself (`worker.rs`), which runs the command and writes one report. So the server names no
//! path here. Like a remote, the server is never trusted to be up, quick or intact: a failure pauses its use by all
//! processes.

mod action;
mod blob;
mod execution;
mod grpc;
mod messages;
mod order;
mod slots;
mod status;
mod storage;
mod tree;
#[cfg(target_os = "linux")]
pub mod worker;

pub use order::{Report, WORKER_FLAG};
pub use slots::{take_idle_slot, wait_for_lock, wait_for_slot};
pub use status::first_line;
pub use tree::Tree;

use crate::cache::Cache;
use crate::config::Config;
use crate::process::{Command, defer_signals, interrupted};
use crate::store::{Direction, Endpoint, Pause, Pauses};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::BString;
use execution::Execution;
use grpc::{Channel, TICK};
use messages::{ActionResult, Status};
use order::{Order, REPORT};
use std::fmt;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// The least waits before the second and the third try.
const RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];

pub struct Farm<'a> {
    config: &'a Config,
    cache: &'a Cache,
    endpoint: Endpoint,
    pauses: Pauses,
}

pub struct Job<'a> {
    /// The command runs in our working directory, and gets no variables but its own.
    pub command: &'a Command,
    pub tree: &'a Tree,
    pub outputs: &'a [BString],
    /// Whether `TZ` is to name a file of the worker's, so that the report can say whether it was loaded.
    pub watches_time_zone: bool,
    /// This is called while the job waits for a worker. It returns true to do the work on this machine after all.
    pub takes_back: &'a dyn Fn() -> bool,
}

/// Why a job has no report.
#[derive(Clone, Debug)]
pub enum Failure {
    Unsent(Unsent),
    TakenBack,
    /// The farm has failed, now or within the last minute.
    Paused(String),
}

/// Why this job cannot be sent, which says nothing of the next one.
#[derive(Clone, Debug)]
pub struct Unsent(String);

/// One connection to the farm.
struct Session<'a> {
    farm: &'a Farm<'a>,
    channel: Channel<'a>,
}

impl<'a> Farm<'a> {
    /// Reads the farm's settings, but does not connect yet.
    pub fn open(config: &'a Config, cache: &'a Cache) -> Result<Self> {
        ensure!(cfg!(has_tracer), "a farm takes compiles only from Linux on x86-64 or AArch64");
        let (url, token) = (config.farm.as_deref().unwrap_or_default(), config.farm_token.as_deref());
        let endpoint = Endpoint::of_farm(url, token)?;
        Ok(Self { config, cache, endpoint, pauses: Pauses::new(&cache.store.folder, &Self::name(config), token) })
    }

    /// Returns a name that is equal for all settings that lead to the same workers. It may hold a secret.
    pub fn name(config: &Config) -> String {
        format!("{:?} {:?} {:?}", config.farm, config.farm_instance, config.farm_platform)
    }

    pub fn pause(&self) -> Option<Pause> {
        self.pauses.current(Direction::Fetch)
    }

    /// Fails while the farm is to be left alone.
    pub fn check_not_paused(&self) -> Result<(), Failure> {
        match self.pause() {
            Some(pause) => Err(Failure::Paused(pause.reason)),
            None if !self.pauses.can_begin() => Err(Failure::Paused("the cache folder cannot be written".into())),
            None => Ok(()),
        }
    }

    pub fn run(&self, job: &Job) -> Result<Report, Failure> {
        self.check_not_paused()?;
        let words = job.command.argv().map(|word| String::from_utf8(word.to_vec())).collect::<Result<_, _>>();
        let words = words.map_err(|_| Unsent("an argument is not UTF-8".into()))?;
        let order = Order {
            program: Some(job.command.program.clone()),
            folder: job.tree.nodes[job.tree.here].path.clone(),
            environment: job.command.environment.clone(),
            outputs: job.outputs.to_vec(),
            terminals: [terminal_width(std::io::stdin()), terminal_width(std::io::stderr())],
            watches_time_zone: job.watches_time_zone,
            ..Order::default()
        };
        match self.carry_out(&action::pack(self, job.tree, order, words)?, job.takes_back) {
            Ok(report) => report.ok_or(Failure::TakenBack),
            Err(error) => Err(error.downcast().map_or_else(|error| self.begin_pause(&error), Failure::Unsent)),
        }
    }

    /// Ends any pause, and has a worker enter an empty input root.
    pub fn check(&self) -> Result<Report> {
        self.pauses.end(Direction::Fetch);
        let order = Order { folder: "/".into(), ..Order::default() };
        let report = self.carry_out(&action::pack(self, &Tree::empty(), order, Vec::new())?, &|| false)?;
        Ok(report.unwrap_or_default())
    }

    /// The first failure names the reason, since it may be the cause of the others.
    fn begin_pause(&self, error: &anyhow::Error) -> Failure {
        if let Some(pause) = self.pause() {
            return Failure::Paused(pause.reason);
        }
        if !interrupted() {
            self.pauses.begin(Direction::Fetch, error);
        }
        Failure::Paused(format!("{error:#}"))
    }

    fn carry_out(&self, action: &action::Action, takes_back: &dyn Fn() -> bool) -> Result<Option<Report>> {
        defer_signals()?;
        let instance = self.config.farm_instance.clone().unwrap_or_default();
        let mut execution = Execution::new(instance, action.digest.clone(), REPORT, takes_back);
        let mut retries = RETRIES.into_iter();
        loop {
            let error = match self.try_once(action, &mut execution) {
                Err(error) => error,
                done => return done,
            };
            let asked = error.downcast_ref().and_then(Status::retry_after).filter(|it| *it <= self.config.farm_timeout);
            let (Some(asked), Some(least)) = (asked, retries.next()) else { return Err(error) };
            log::debug!("the farm is tried again after {error:#}");
            let until = Instant::now() + asked.max(least);
            while let Some(rest) = until.checked_duration_since(Instant::now()) {
                ensure!(!interrupted(), "interrupted");
                std::thread::sleep(rest.min(TICK));
            }
        }
    }

    fn try_once(&self, action: &action::Action, execution: &mut Execution) -> Result<Option<Report>> {
        let session = Session { farm: self, channel: Channel::connect(&self.endpoint, self.config.farm_timeout)? };
        if execution.operation.is_none() {
            session.upload(&action.blobs)?;
        }
        session.execute(execution)?.map(|result| session.fetch_report(&result)).transpose()
    }
}

impl Session<'_> {
    fn instance(&self) -> String {
        self.farm.config.farm_instance.clone().unwrap_or_default()
    }

    fn fetch_report(&self, result: &ActionResult) -> Result<Report> {
        if result.exit_code != 0 {
            let stderr = match &result.stderr_digest {
                Some(digest) => self.download(digest, &result.stderr_raw).unwrap_or_default(),
                None => result.stderr_raw.to_vec(),
            };
            bail!("a worker ends with status {}: {}", result.exit_code, first_line(&stderr));
        }
        let file = result.output_files.iter().find(|file| file.path == REPORT);
        let file = file.ok_or_else(|| anyhow!("the server returns no output"))?;
        Report::decode(&self.download(&file.digest, &file.contents)?).context("a worker's report is damaged")
    }
}

fn terminal_width(stream: impl AsFd) -> Option<u16> {
    rustix::termios::tcgetwinsize(stream).ok().map(|size| size.ws_col)
}

impl Unsent {
    fn changed() -> Self {
        Self("a file has changed meanwhile".into())
    }
}

impl From<std::io::Error> for Unsent {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<Unsent> for Failure {
    fn from(unsent: Unsent) -> Self {
        Self::Unsent(unsent)
    }
}

impl fmt::Display for Unsent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsent {}
