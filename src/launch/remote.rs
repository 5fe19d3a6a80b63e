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
use std::time::{Duration, Instant};

/// Serves the compile from the first remote that has a result for it, and keeps that for a local hit next time.
pub fn look_up(results: Results) -> Option<Hit> {
    Remotes::open(results).look_up(results)
}

/// The remotes in the order in which to ask them, each with its connection once it has one.
#[derive(Default)]
pub struct Remotes(Vec<Remote>);

impl Remotes {
    pub fn open(Results { config, cache, .. }: Results) -> Self {
        Self(Remote::open_all(config, &cache.store.folder))
    }

    pub fn look_up(&mut self, results: Results) -> Option<Hit> {
        self.0.iter_mut().find_map(|remote| {
            let manifests = remote.fetch_record(results.entry())?;
            serve(remote, results, |fetch| results.find_in(&manifests, fetch))
        })
    }

    pub fn are_answering(&self) -> bool {
        self.0.iter().any(|remote| remote.pause(Direction::Fetch).is_none())
    }

    /// Each remote that has manifests in this entry, with those.
    pub fn fetch(self, entry: Entry) -> Vec<(Remote, Manifests)> {
        self.0.into_iter().filter_map(|mut remote| remote.fetch_record(entry).map(|found| (remote, found))).collect()
    }
}

/// Lets `restore` fetch the bundles that it needs, and keeps its result.
pub fn serve(
    remote: &mut Remote,
    results: Results,
    restore: impl FnOnce(&mut dyn FnMut(&Manifest)) -> Result<Hit, Option<Cause>>,
) -> Option<Hit> {
    let Results { action, cache, config } = results;
    let mut fetched = Vec::new();
    let served = restore(&mut |manifest| {
        let bundle = Entry { kind: Kind::Bundle, key: manifest.bundle };
        let is_needed = manifest.may_reach(action.place()) && !cache.store.path(bundle).exists();
        if is_needed && remote.fetch_bundle(bundle.key, &cache.store) {
            fetched.push(bundle);
        }
    });
    if config.read_only {
        fetched.into_iter().for_each(|bundle| cache.store.remove(bundle));
    } else if let Ok(hit) = &served {
        let _ = results.save(&hit.manifest);
        cache.store.put_off_indexing();
    }
    let hit = served.inspect_err(|cause| log::debug!("no result on the remote fits: {cause:?}")).ok()?;
    Some(Hit { via: Via::Remote, ..hit })
}

/// This file exists while the latest compile that was looked for on the remotes was not there.
const MISSED: &str = "remote-missed";

pub fn has_just_missed(cache: &Cache) -> bool {
    cache.store.folder.local().join(MISSED).exists()
}

pub fn note_outcome(has_missed: bool, cache: &Cache) {
    if !has_missed {
        let _ = std::fs::remove_file(cache.store.folder.local().join(MISSED));
    } else {
        let _ = cache.store.folder.open_local(MISSED, std::fs::File::options().write(true));
    }
}

/// Queues the upload of a result that has just been stored, and sees that a job works on the queue.
pub fn share(manifest: &Manifest, results: Results) {
    share_with_other_record(manifest, results, None);
}

/// As `share`, for a result that is filed under a second key too.
pub fn share_with_other_record(manifest: &Manifest, results: Results, other_record: Option<Entry>) {
    let Results { cache, config, .. } = results;
    if config.read_only || !manifest.may_be_uploaded() {
        return;
    }
    let upload = store::Upload { record: results.entry(), bundle: manifest.bundle, other_record };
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
