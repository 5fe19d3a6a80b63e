//! `stats`: what the cache has done and what it holds.

use crate::cache::Cache;
use crate::config::{Config, without_credentials};
use crate::cuda::waiting::{self, WaitingTool};
use crate::explain::text::{count, printable, seconds};
use crate::farm::Farm;
use crate::journal::{Journal, Totals};
use crate::store::{Direction, Kind, Pause, Remote, Usage};
use anyhow::Result;
use bytesize::ByteSize;
use std::io::Write;

/// Show hits, misses, time saved, size, and why calls were not cached
#[derive(Default, clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Start counting again from zero
    #[arg(long)]
    zero: bool,
    /// First finish the background work on new results and their uploads, as a CI job should before it ends
    #[arg(long)]
    wait: bool,
}

#[derive(serde::Serialize)]
struct Stats {
    #[serde(flatten)]
    totals: Totals,
    hit_rate: f64,
    saved_seconds: f64,
    size_bytes: u64,
    pch_size_bytes: u64,
    max_size_bytes: u64,
    entries: u64,
    dir: String,
    /// The first of `remotes`.
    remote: Option<RemoteState>,
    remotes: Vec<RemoteState>,
    farm: Option<FarmState>,
    waiting: Vec<WaitingTool>,
}

#[derive(serde::Serialize)]
struct FarmState {
    url: String,
    /// Why the settings cannot be used.
    error: Option<String>,
    paused: Option<Pause>,
}

#[derive(Clone, serde::Serialize)]
struct RemoteState {
    url: String,
    /// Why the settings cannot be used.
    error: Option<String>,
    fetches_skipped: Option<Pause>,
    uploads_skipped: Option<Pause>,
    uploads_queued: usize,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        let (config, store) = super::open_here()?;
        if self.wait {
            crate::launch::Preprocess::finish(&store.folder);
            crate::launch::Upload::finish(&config, &store);
        }
        let journal = Journal(&store.folder);
        if self.zero {
            journal.zero();
        }
        let totals = journal.totals();
        let usage = store.finish_upkeep().unwrap_or_else(|error| {
            eprintln!("sdfg-launch: the cache's size is unknown: {error:#}");
            Usage::default()
        });
        let remotes = Vec::from_iter(Remote::open_each(&config, &store.folder).into_iter().map(RemoteState::new));
        let stats = Stats {
            hit_rate: totals.hits as f64 / (totals.hits + totals.misses).max(1) as f64,
            saved_seconds: seconds(totals.saved_ms()),
            totals,
            size_bytes: usage.size,
            pch_size_bytes: store.size_of(Kind::Plain).unwrap_or(0),
            max_size_bytes: config.max_size,
            entries: usage.entries,
            dir: config.dir.display().to_string(),
            remote: remotes.first().cloned(),
            remotes,
            farm: FarmState::new(&config),
            waiting: waiting::list(&store.folder),
        };
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&stats)?)?;
        } else {
            stats.print(out)?;
        }
        Ok(0)
    }
}

impl Stats {
    fn print(&self, out: &mut dyn Write) -> Result<()> {
        let totals = &self.totals;
        writeln!(out, "Hits        {:8}  {:.1}% of cacheable compiles", totals.hits, 100.0 * self.hit_rate)?;
        detail(out, totals.other_checkout_hits, "from another checkout")?;
        detail(out, totals.preprocessed_hits, "after a change that does not reach the compiler")?;
        detail(out, totals.remote_hits, "from the remote")?;
        writeln!(out, "Misses      {:8}", totals.misses)?;
        detail(out, totals.pch_uses, "compiled with a precompiled header")?;
        for (title, hits, misses) in
            [("Links", totals.link_hits, totals.link_misses), ("Probes", totals.probe_hits, totals.probe_misses)]
        {
            if hits + misses > 0 {
                writeln!(out, "{title:12}{:8}  {}, {}", hits + misses, count(hits, "hit"), count(misses, "miss"))?;
            }
        }
        writeln!(out, "Uncached    {:8}", totals.uncached)?;
        for (reason, &count) in &totals.reasons {
            detail(out, count, reason.describe())?;
        }
        writeln!(out, "Time saved  {:.1} s", self.saved_seconds)?;
        let limit =
            if self.max_size_bytes == 0 { "no limit".to_owned() } else { ByteSize(self.max_size_bytes).to_string() };
        writeln!(out, "Size        {} of {limit}, in {}", ByteSize(self.size_bytes), self.dir)?;
        if self.pch_size_bytes > 0 {
            writeln!(out, "            {} of it are precompiled headers", ByteSize(self.pch_size_bytes))?;
        }
        for (number, WaitingTool { source, tool, process, memory_bytes, .. }) in self.waiting.iter().enumerate() {
            let title = if number == 0 { "Waiting" } else { "" };
            writeln!(out, "{title:12}{}: {tool}, process {process}, {}", printable(source), ByteSize(*memory_bytes))?;
        }
        self.remotes.iter().try_for_each(|remote| remote.print(out))?;
        self.farm.iter().try_for_each(|farm| farm.print(totals, out))
    }
}

impl FarmState {
    fn new(config: &Config) -> Option<Self> {
        let (url, cache) = (without_credentials(config.farm.as_ref()?), Cache::open(config).ok()?);
        Some(match Farm::open(config, &cache) {
            Ok(farm) => Self { url, error: None, paused: farm.pause() },
            Err(error) => Self { url, error: Some(format!("{error:#}")), paused: None },
        })
    }

    fn print(&self, totals: &Totals, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "Farm        {}", self.url)?;
        if let Some(error) = &self.error {
            writeln!(out, "            skipped: {error}")?;
        }
        if let Some(Pause { reason, seconds_left }) = &self.paused {
            writeln!(out, "            skipped for another {seconds_left} s: {}", printable(reason))?;
        }
        writeln!(out, "            {:8}  compiled there", totals.on_farm)?;
        for (reason, &count) in &totals.stayed_here {
            detail(out, count, &format!("compiled here: {}", printable(reason)))?;
        }
        Ok(())
    }
}

impl RemoteState {
    fn new((url, remote): (String, Result<Remote>)) -> Self {
        let pause = |direction| remote.as_ref().ok()?.pause(direction);
        Self {
            url,
            error: remote.as_ref().err().map(|error| format!("{error:#}")),
            fetches_skipped: pause(Direction::Fetch),
            uploads_skipped: pause(Direction::Upload),
            uploads_queued: remote.as_ref().map_or(0, Remote::queued_uploads),
        }
    }

    fn print(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "Remote      {}", self.url)?;
        if let Some(error) = &self.error {
            writeln!(out, "            skipped: {error}")?;
        }
        for (what, pause) in [("fetches", &self.fetches_skipped), ("uploads", &self.uploads_skipped)] {
            if let Some(Pause { reason, seconds_left }) = pause {
                writeln!(out, "            {what} are skipped for another {seconds_left} s: {reason}")?;
            }
        }
        if self.uploads_queued > 0 {
            writeln!(out, "            {} not uploaded yet", count(self.uploads_queued, "result"))?;
        }
        Ok(())
    }
}

fn detail(out: &mut dyn Write, count: u64, what: &str) -> std::io::Result<()> {
    if count == 0 { Ok(()) } else { writeln!(out, "            {count:8}  {what}") }
}
