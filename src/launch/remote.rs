//! The remote's part in a compile: two requests after a local miss, and an upload that nobody waits for.

use super::hit::{self, Hit};
use super::key::Key;
use super::manifest::{Manifest, Manifests, Reach};
use super::place::Place;
use super::plan::Plan;
use crate::cache::Cache;
use crate::config::Config;
use crate::journal::Via;
use crate::process::Job;
use crate::store::{Entry, Kind, PendingUpload, Remote, Store};
use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// Holds no credentials: the job reads the same settings again.
#[derive(Serialize, Deserialize)]
pub struct Upload {
    pending: PendingUpload,
    entry: Entry,
    manifest: Manifest,
    anchors: Vec<BString>,
}

/// Serves the compile from the remote, and keeps the result for a local hit next time.
pub fn look_up(plan: &Plan, key: &Key, cache: &Cache) -> Option<Hit> {
    let mut remote = open(plan, cache)?;
    let manifests: Manifests = remote.fetch_record(key.entry())?;
    let mut fetched = Vec::new();
    let served = hit::serve(plan, key, cache, &manifests, |manifest| {
        let bundle = Entry { kind: Kind::Bundle, key: manifest.bundle };
        let may_serve = manifest.reach != Reach::ThisCheckout || manifest.anchors == plan.place.anchors;
        if may_serve && !cache.store.path(bundle).exists() && remote.fetch_bundle(bundle.key, &cache.store) {
            fetched.push(bundle);
        }
    });
    if plan.config.read_only {
        fetched.into_iter().for_each(|bundle| cache.store.remove(bundle));
    } else if let Ok(hit) = &served {
        let _ = hit.manifest.save(&cache.store, key.entry(), &plan.place);
        cache.store.put_off_indexing();
    }
    let hit = served.inspect_err(|cause| log::debug!("no result on the remote fits: {cause:?}")).ok()?;
    Some(Hit { via: Via::Remote, ..hit })
}

/// Starts the upload of a result that has just been stored.
pub fn share(manifest: &Manifest, plan: &Plan, key: &Key, cache: &Cache) {
    if !open(plan, cache).is_some_and(|remote| remote.takes_uploads()) {
        return;
    }
    let job = |pending| Upload {
        pending,
        entry: key.entry(),
        manifest: manifest.clone(),
        anchors: plan.place.anchors.clone(),
    };
    match PendingUpload::announce(&cache.store.folder) {
        Ok(pending) => _ = cache.detach(&job(pending)),
        Err(error) => log::warn!("cannot start an upload: {error}"),
    }
}

impl Job for Upload {
    const NAME: &str = "upload";

    fn max_running() -> usize {
        16
    }

    /// The bundle goes first, so that no reader finds a manifest without it.
    fn run(self) -> Result<()> {
        let config = Config::load_outside_projects()?;
        let store = Store::open(&config)?;
        self.pending.during(&store.folder, || {
            let mut remote = Remote::open(&config, &store.folder)?.context("there is no remote any more")?;
            remote.upload_bundle(self.manifest.bundle, &store)?;
            remote.update_record(self.entry, |old: Option<Manifests>| {
                let mut manifests = old.unwrap_or_default();
                manifests.insert(self.manifest, &Place { cwd: BString::default(), anchors: self.anchors });
                manifests
            })
        })
    }
}

fn open(plan: &Plan, cache: &Cache) -> Option<Remote> {
    Remote::open(&plan.config, &cache.store.folder).inspect_err(|error| log::warn!("{error:#}")).ok()?
}
