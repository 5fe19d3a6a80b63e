//! Working through a remote's queue of uploads.

use super::errors::{Rejected, TOO_LARGE};
use super::queue::{Upload, Wait};
use super::{Direction, MAX_ENTRY_BYTES, Remote, Shared};
use crate::digest::Digest;
use crate::store::{Entry, Kind, Store, record};
use anyhow::{Context, Result, ensure};
use bstr::BString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::time::Duration;

/// Nobody waits for an upload, and it competes with a whole build for the machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// A reader that has no use for an enclosed bundle still has to receive it.
const MAX_ENCLOSED_BYTES: usize = 128 << 10;
const GONE: Rejected = Rejected("the result is damaged, or no longer stored");

impl Remote {
    /// Notes that the remote lacks this result, unless it is read-only. Returns whether a job should start now.
    pub fn queue_upload(&self, upload: Upload) -> bool {
        let queued = || self.queue.push(upload).inspect_err(|error| log::warn!("cannot queue an upload: {error}"));
        !self.read_only && queued().is_ok() && self.takes_uploads()
    }

    pub fn takes_uploads(&self) -> bool {
        !self.read_only && self.pause(Direction::Upload).is_none()
    }

    /// How many results wait. One that waits for an update too counts once.
    pub fn queued_uploads(&self) -> usize {
        let (updates, new): (Vec<_>, Vec<_>) = self.queue.items().into_iter().partition(|item| item.upload.is_update);
        let bundles = foldhash::HashSet::from_iter(new.iter().map(|item| item.upload.bundle));
        new.len() + updates.iter().filter(|item| !bundles.contains(&item.upload.bundle)).count()
    }

    pub fn resume_uploads(&self) {
        self.pauses.end(Direction::Upload);
    }

    /// Whether something was queued since `upload_queued` last looked, and could be uploaded now.
    pub fn has_new_uploads(&self) -> bool {
        self.takes_uploads() && self.queue.items().iter().any(|item| !self.visited.contains(&item.path))
    }

    /// Uploads what is in the queue now, until the remote fails or `should_stop` says so. `merge` gets the
    /// local record, the bundle, and the remote's record, and returns the remote's new one.
    pub fn upload_queued<T: Serialize + DeserializeOwned>(
        &mut self,
        store: &Store,
        wait: Wait,
        should_stop: impl Fn() -> bool,
        merge: impl Fn(T, Digest, Option<T>) -> T,
    ) {
        if self.visited.is_empty() {
            self.queue.drop_expired();
        }
        for item in self.queue.items() {
            let claim = item.claim(wait);
            if should_stop() || !self.takes_uploads() {
                return;
            }
            self.visited.insert(item.path.clone());
            let Some(claim) = claim else { continue };
            match self.upload(item.upload, store, &merge) {
                Ok(()) => claim.remove(),
                Err(error) if error.is::<Rejected>() => {
                    log::warn!("not uploading {}: {error:#}", item.upload.bundle);
                    claim.remove();
                }
                Err(error) => {
                    self.pauses.begin(Direction::Upload, &error);
                    claim.count_failure();
                }
            }
        }
    }

    /// The bundle goes first, so that no reader finds a record without it. A damaged record on the remote
    /// counts as none, and so is mended. If two machines update one record at the same moment, one of the
    /// two results is lost, which costs its readers a miss.
    fn upload<T: Serialize + DeserializeOwned>(
        &mut self,
        Upload { record, bundle, other_record, is_update }: Upload,
        store: &Store,
        merge: impl Fn(T, Digest, Option<T>) -> T,
    ) -> Result<()> {
        store.open_entry(record).context(GONE)?;
        // Only the last record encloses the bundle, since a reader that is far away asks for both at once.
        let last = other_record.filter(|&other| store.path(other).exists()).unwrap_or(record);
        let mut enclosed = None;
        if !is_update || self.get(last, PATIENCE)?.is_none() {
            let bundle = Entry { kind: Kind::Bundle, key: bundle };
            let bytes = read_bundle(bundle, store)?;
            enclosed = Some(if bytes.len() <= MAX_ENCLOSED_BYTES { bytes.clone().into() } else { BString::default() });
            self.put(bundle, bytes, PATIENCE)?;
        }
        if record != last {
            self.update_record(record, None, store, |local, old| merge(local, bundle, old))?;
        }
        self.update_record(last, enclosed, store, |local, old| merge(local, bundle, old))
    }

    /// Without `enclosed`, the record keeps the bundle that it has.
    fn update_record<T: Serialize + DeserializeOwned>(
        &mut self,
        entry: Entry,
        enclosed: Option<BString>,
        store: &Store,
        merge: impl Fn(T, Option<T>) -> T,
    ) -> Result<()> {
        let _lock = store.folder.lock(&format!("upload-{:.2}", entry.key), PATIENCE);
        let local = store.read(entry).context(GONE)?;
        let old = self.get(entry, PATIENCE)?.and_then(|bytes| record::decode::<Shared<T>>(entry, &bytes[..]));
        let (old, old_enclosed) = old.map(|old| (old.record, old.enclosed)).unzip();
        let new = Shared { record: merge(local, old), enclosed: enclosed.or(old_enclosed).unwrap_or_default() };
        self.put(entry, record::encode(entry, &new).context(TOO_LARGE)?, PATIENCE)
    }
}

fn read_bundle(bundle: Entry, store: &Store) -> Result<Vec<u8>> {
    let mut file = store.open_entry(bundle).context(GONE)?;
    ensure!(file.metadata()?.len() <= MAX_ENTRY_BYTES, TOO_LARGE);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).context(GONE)?;
    ensure!(Digest::of(&bytes) == bundle.key, GONE);
    Ok(bytes)
}
