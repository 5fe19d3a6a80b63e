//! The remote's part in a compile: a few requests after a local miss, and an upload that nobody waits for.

use crate::action::{Hit, Manifest, Manifests, Results};
use crate::cache::Cache;
use crate::config::Config;
use crate::digest::Digest;
use crate::journal::{Cause, Via};
use crate::process::Job;
use crate::store::{self, Direction, Entry, Kind, Remote, Store, Wait};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Serves the compile from the first remote that has a result for it, and keeps that for a local hit next time.
pub fn look_up(results: Results) -> Option<Hit> {
    Remotes::open(results).look_up(results)
}

/// This file exists while the latest compile that was looked for on the remotes was not there, or was far away.
const ASK_AHEAD: &str = "remote-missed";

/// The remotes in the order in which to ask them.
#[derive(Default)]
pub struct Remotes(Vec<Line>);

/// One remote, with its connection once it has one.
struct Line {
    remote: Remote,
    /// The answer for a second entry, which comes on a connection of its own.
    ahead: Option<JoinHandle<(Remote, Option<Manifests>)>>,
}

impl Remotes {
    pub fn open(Results { config, cache, .. }: Results) -> Self {
        let remotes = Remote::open_all(config, &cache.store.folder);
        Self(remotes.into_iter().map(|remote| Line { remote, ahead: None }).collect())
    }

    /// As `look_up`, for a compile whose results are also filed in the entry that `other` gives. Misses come in runs,
    /// and that entry may enclose the bundle. So it is asked for at once where that is likely to save a round trip.
    pub fn look_up_beside(&mut self, results: Results, other: impl FnOnce() -> Option<Entry>) -> Option<Hit> {
        let folder = &results.cache.store.folder;
        let mark = folder.local().join(ASK_AHEAD);
        let was_marked = mark.exists();
        if was_marked && let Some(entry) = other() {
            for (line, mut remote) in self.0.iter_mut().zip(Remote::open_all(results.config, folder)) {
                let ask = move || {
                    let found = remote.fetch_record(entry);
                    (remote, found)
                };
                line.ahead = std::thread::Builder::new().spawn(ask).ok();
            }
        }
        let hit = self.look_up(results);
        let is_worth_it =
            |Line { remote, .. }: &Line| remote.pause(Direction::Fetch).is_none() && (hit.is_none() || remote.is_far());
        match (was_marked, self.0.iter().any(is_worth_it)) {
            (false, true) => drop(folder.open_local(ASK_AHEAD, std::fs::File::options().write(true))),
            (true, false) => drop(std::fs::remove_file(mark)),
            _ => {}
        }
        hit
    }

    fn look_up(&mut self, results: Results) -> Option<Hit> {
        self.0.iter_mut().find_map(|line| {
            let manifests = line.remote.fetch_record(results.entry())?;
            let fetch = |bundle| line.fetch_bundle(bundle, &results.cache.store);
            serve(fetch, results, |fetch| results.find_in(&manifests, fetch))
        })
    }

    /// Waits for what was asked ahead, so that no thread is left when a compiler starts. Each remote that was asked
    /// so has its answer in its place.
    pub fn take_answers(&mut self) -> Vec<Option<Manifests>> {
        self.0.iter_mut().map(Line::take_answer).collect()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Remote> {
        self.0.iter_mut().map(|line| &mut line.remote)
    }
}

impl Line {
    /// The connection that has brought the answer takes the first one's place, with the bundle that it may hold.
    fn take_answer(&mut self) -> Option<Manifests> {
        let (remote, found) = self.ahead.take()?.join().ok()?;
        self.remote = remote;
        Some(found.unwrap_or_default())
    }

    fn fetch_bundle(&mut self, bundle: Digest, store: &Store) -> bool {
        if !self.remote.has_enclosed(bundle) {
            self.take_answer();
        }
        self.remote.fetch_bundle(bundle, store)
    }
}

/// Lets `restore` fetch the bundles that it needs, and keeps its result.
pub fn serve(
    mut fetch_bundle: impl FnMut(Digest) -> bool,
    results: Results,
    restore: impl FnOnce(&mut dyn FnMut(&Manifest)) -> Result<Hit, Option<Cause>>,
) -> Option<Hit> {
    let Results { action, cache, config } = results;
    let mut fetched = Vec::new();
    let served = restore(&mut |manifest| {
        let bundle = Entry { kind: Kind::Bundle, key: manifest.bundle };
        let is_needed = manifest.may_reach(action.place()) && !cache.store.path(bundle).exists();
        if is_needed && fetch_bundle(bundle.key) {
            fetched.push(bundle);
        }
    });
    if config.read_only {
        fetched.into_iter().for_each(|bundle| cache.store.remove(bundle));
    } else if let Ok(hit) = &served {
        let _ = results.save(&hit.manifest);
    }
    let hit = served.inspect_err(|cause| log::debug!("no result on the remote fits: {cause:?}")).ok()?;
    Some(Hit { via: Via::Remote, ..hit })
}

/// Queues the upload of a result that has just been stored, and sees that a job works on the queue.
pub fn share(manifest: &Manifest, results: Results) {
    let upload =
        store::Upload { record: results.entry(), bundle: manifest.bundle, other_record: None, is_update: false };
    queue(upload, manifest, results);
}

/// As `share`, for any records of the result.
pub fn queue(upload: store::Upload, manifest: &Manifest, Results { cache, config, .. }: Results) {
    if config.read_only || !manifest.may_be_uploaded() {
        return;
    }
    let remotes = Remote::open_all(config, &cache.store.folder);
    if remotes.iter().filter(|remote| remote.queue_upload(upload)).count() > 0 {
        cache.detach(&Upload);
    }
}

/// Adds the local manifests that lead to `bundle` to the remote's. Their paths are portable already.
fn merge(local: Manifests, bundle: Digest, remote: Option<Manifests>) -> Manifests {
    let mut manifests = remote.unwrap_or_default();
    manifests.merge(&local, bundle);
    manifests
}

/// Works through the queues of uploads. It holds no credentials: the job reads the same settings again.
#[derive(Serialize, Deserialize)]
pub struct Upload;

impl Job for Upload {
    const NAME: &str = "upload";

    fn max_running() -> usize {
        2
    }

    fn run(self) -> Result<()> {
        let config = Config::load_outside_projects()?;
        let cache = Cache::open(&config)?;
        let mut remotes = Remote::open_all(&config, &cache.store.folder);
        // This leaves the last upload time to end before the job's limit.
        let deadline = Instant::now() + Duration::from_secs(Self::TIME_LIMIT_SECONDS.into()) / 3;
        let is_late = || Instant::now() > deadline;
        while !is_late() && remotes.iter().any(Remote::has_new_uploads) {
            remotes.iter_mut().for_each(|remote| remote.upload_queued(&cache.store, Wait::Skip, is_late, merge));
        }
        // A compile that found no free slot counts on us. So we free ours, which is our stdout, and then look again.
        let _ = rustix::fs::flock(std::io::stdout(), rustix::fs::FlockOperation::Unlock);
        if remotes.iter().any(Remote::has_new_uploads) {
            cache.detach(&Self);
        }
        Ok(())
    }
}

impl Upload {
    /// Returns once every queued upload is done or has failed. A paused remote gets another try.
    pub fn finish(config: &Config, store: &Store) {
        const THREADS: usize = 8;
        let drain = |wait| {
            for mut remote in Remote::open_all(config, &store.folder) {
                remote.upload_queued(store, wait, || false, merge);
            }
        };
        let mut queued = 0;
        for remote in Remote::open_all(config, &store.folder).iter().filter(|remote| remote.queued_uploads() > 0) {
            remote.resume_uploads();
            queued += remote.queued_uploads();
        }
        std::thread::scope(|scope| {
            for _ in 0..THREADS.min(queued / THREADS) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, || drain(Wait::Skip));
            }
        });
        drain(Wait::Block);
        // The jobs may serve remotes that our own settings do not name.
        let patience = Duration::from_secs(Self::TIME_LIMIT_SECONDS.into());
        (0..Self::max_running()).for_each(|slot| drop(store.folder.job_slot(Self::NAME, slot, patience)));
    }
}
