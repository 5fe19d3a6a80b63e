//! A cache that several machines share. It is never trusted to be up, quick or intact: every wait is
//! bounded, every entry is checked, and a failure pauses its use by all processes.

mod address;
mod aws;
mod file;
mod http;
mod pause;
mod pending;
mod redis;
mod s3;
mod tls;
mod url_parts;
mod watch;

pub use pause::{Direction, Pause};
pub use pending::PendingUpload;

use super::{Entry, Folder, Kind, Store, record};
use crate::config::Config;
use crate::digest::Digest;
use anyhow::{Context, Result, anyhow, ensure};
use pause::Pauses;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{Read, Write};
use std::time::{Duration, Instant};
use watch::{Meter, Watched};

/// As stored, so compressed. An entry is held in memory on its way.
const MAX_ENTRY_BYTES: u64 = 256 << 20;
/// Nobody waits for an upload, and it competes with a whole build for the machine.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(60);

/// A place that keeps bytes under names. It may block for ever. Its errors never hold credentials.
trait Backend: Send {
    /// Reads through `meter`.
    fn get(&mut self, name: &str, meter: &Meter) -> Result<Option<Vec<u8>>>;
    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()>;
}

/// This entry cannot be uploaded, which says nothing of the next one.
#[derive(Debug)]
struct TooLarge;

impl std::fmt::Display for TooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the entry is too large for the remote")
    }
}

impl std::error::Error for TooLarge {}

pub struct Remote {
    backend: Watched,
    pauses: Pauses,
    timeout: Duration,
    read_only: bool,
}

impl Remote {
    /// `None` if the settings name no remote, and an error if its URL is bad. Connects to nothing yet.
    pub fn open(config: &Config, folder: &Folder) -> Result<Option<Self>> {
        let Some(url) = &config.remote else { return Ok(None) };
        let token = config.remote_token.as_deref();
        Ok(Some(Self {
            backend: Watched::new(address::backend(url, token).context("bad value for `remote`")?),
            pauses: Pauses::new(folder, url, token),
            timeout: config.remote_timeout,
            read_only: config.remote_read_only || config.read_only,
        }))
    }

    /// Tries the remote even if it is paused: a fetch and, unless it is read-only, a tiny upload. What
    /// works is resumed at once. Returns the time that the fetch took.
    pub fn check(&mut self) -> Result<Duration> {
        let probe = Entry { kind: Kind::Bundle, key: Digest::of(b"probe") };
        let started = Instant::now();
        let found = self.get(probe, self.timeout).context("cannot fetch")?;
        let took = started.elapsed();
        ensure!(found.is_none_or(|bytes| bytes == b"probe"), "it answers with bytes that were never stored");
        self.pauses.end(Direction::Fetch);
        if !self.read_only {
            self.put(probe, b"probe".into(), self.timeout).context("fetching works, but uploading does not")?;
            self.pauses.end(Direction::Upload);
        }
        Ok(took)
    }

    pub fn pause(&self, direction: Direction) -> Option<Pause> {
        self.pauses.current(direction)
    }

    pub fn takes_uploads(&self) -> bool {
        !self.read_only && self.pause(Direction::Upload).is_none()
    }

    /// `None` if there is no such record, or the remote fails or is paused.
    pub fn fetch_record<T: DeserializeOwned>(&mut self, entry: Entry) -> Option<T> {
        self.fetch(entry, |bytes| record::decode(entry, &bytes[..]))
    }

    /// Copies a bundle into `store`, and says whether it is there now.
    pub fn fetch_bundle(&mut self, key: Digest, store: &Store) -> bool {
        let entry = Entry { kind: Kind::Bundle, key };
        let Some(bytes) = self.fetch(entry, |bytes| (Digest::of(&bytes) == key).then_some(bytes)) else { return false };
        let kept = store.folder.temporary_file().and_then(|mut file| {
            file.write_all(&bytes)?;
            store.adopt(entry, file)
        });
        kept.inspect_err(|error| log::warn!("cannot keep a fetched result: {error}")).is_ok()
    }

    pub fn upload_bundle(&mut self, key: Digest, store: &Store) -> Result<()> {
        let entry = Entry { kind: Kind::Bundle, key };
        let mut file = store.open_entry(entry)?;
        ensure!(file.metadata()?.len() <= MAX_ENTRY_BYTES, TooLarge);
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        ensure!(Digest::of(&bytes) == key, "the stored result is damaged");
        self.upload(|remote| remote.put(entry, bytes, UPLOAD_PATIENCE))
    }

    /// Replaces a record by what `update` makes of it. A damaged one counts as none, and so is mended.
    /// Of two machines that do this at the same moment one wins, which costs the other's readers a miss.
    pub fn update_record<T: Serialize + DeserializeOwned>(
        &mut self,
        entry: Entry,
        update: impl FnOnce(Option<T>) -> T,
    ) -> Result<()> {
        self.upload(|remote| {
            let old = remote.get(entry, UPLOAD_PATIENCE)?.and_then(|bytes| record::decode(entry, &bytes[..]));
            remote.put(entry, record::encode(entry, &update(old))?, UPLOAD_PATIENCE)
        })
    }

    fn fetch<T>(&mut self, entry: Entry, verify: impl FnOnce(Vec<u8>) -> Option<T>) -> Option<T> {
        if self.pause(Direction::Fetch).is_some() || !self.pauses.can_begin() {
            return None;
        }
        let verified = |bytes| verify(bytes).ok_or_else(|| anyhow!("{} is damaged", name(entry)));
        let fetched = self.get(entry, self.timeout).and_then(|bytes| bytes.map(verified).transpose());
        fetched.inspect_err(|error| self.pauses.begin(Direction::Fetch, error)).ok()?
    }

    fn upload(&mut self, requests: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        ensure!(self.takes_uploads(), "the remote takes no uploads now");
        requests(self).inspect_err(|error| {
            if !error.is::<TooLarge>() {
                self.pauses.begin(Direction::Upload, error);
            }
        })
    }

    fn get(&mut self, entry: Entry, patience: Duration) -> Result<Option<Vec<u8>>> {
        let limit = if entry.kind == Kind::Bundle { MAX_ENTRY_BYTES } else { record::MAX_RECORD_BYTES };
        let found = self.backend.run(patience, limit, move |backend, meter| backend.get(&name(entry), meter))?;
        log::debug!("remote get {}: {:?} bytes", name(entry), found.as_ref().map(Vec::len));
        Ok(found)
    }

    fn put(&mut self, entry: Entry, bytes: Vec<u8>, patience: Duration) -> Result<()> {
        log::debug!("remote put {}: {} bytes", name(entry), bytes.len());
        self.backend.run(patience, 0, move |backend, _| backend.put(&name(entry), &bytes))
    }
}

/// With the version of the format, so that releases can share a remote.
fn name(entry: Entry) -> String {
    format!("{}.v1", entry.file_name())
}
