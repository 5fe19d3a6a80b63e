//! Working through a remote's queue of uploads.

use super::errors::{Rejected, TOO_LARGE};
use super::queue::{Upload, Wait};
use super::{Direction, MAX_ENTRY_BYTES, Remote};
use crate::digest::Digest;
use crate::store::{Entry, Kind, Store, record};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::time::Duration;

/// Nobody waits for an upload, and it competes with a whole build for the machine.
const PATIENCE: Duration = Duration::from_secs(60);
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

    pub fn queued_uploads(&self) -> usize {
        self.queue.items().len()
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
        Upload { record, bundle, other_record }: Upload,
        store: &Store,
        merge: impl Fn(T, Digest, Option<T>) -> T,
    ) -> Result<()> {
        let local = store.read(record).context(GONE)?;
        let bundle = Entry { kind: Kind::Bundle, key: bundle };
        self.put(bundle, read_bundle(bundle, store)?, PATIENCE)?;
        let other = other_record.and_then(|record| Some((record, store.read(record)?)));
        for (record, local) in [(record, local)].into_iter().chain(other) {
            let _lock = store.folder.lock(&format!("upload-{:.2}", record.key), PATIENCE);
            let old = self.get(record, PATIENCE)?.and_then(|bytes| record::decode(record, &bytes[..]));
            self.put(record, record::encode(record, &merge(local, bundle.key, old)).context(TOO_LARGE)?, PATIENCE)?;
        }
        Ok(())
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
