//! A cache that several machines share. It is never trusted to be up, quick or intact: every wait is
//! bounded, every entry is checked, and a failure pauses its use by all processes.

mod address;
mod aws_keys;
mod aws_profile;
mod bazel;
mod client;
mod errors;
mod file;
mod http;
mod pause;
mod proxy;
mod queue;
mod redis;
mod s3;
mod shards;
mod tls;
mod trust;
mod uploads;
mod url_parts;
mod watch;

pub use address::Endpoint;
pub use file::trim_shared_folder;
pub use pause::{Direction, Pause, Pauses};
pub use queue::{Upload, Wait};

use super::{Entry, Folder, Kind, Store, record};
use crate::config::{Config, split_remotes, without_credentials};
use crate::digest::Digest;
use address::Address;
use anyhow::{Context, Result, anyhow, ensure};
use bstr::BString;
use queue::Queue;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use watch::{Meter, Watched};

/// The limit is on the compressed entry, which is held in memory during a transfer.
const MAX_ENTRY_BYTES: u64 = 256 << 20;

/// A remote that takes longer than this to answer is worth a second connection that saves a round trip.
const FAR: Duration = Duration::from_millis(5);

/// An entry's name ends with the format's version, so that different releases can share a remote.
const NAME_ENDING: &str = ".v1";

/// A place that keeps bytes under names. It may block for ever. Its errors never hold credentials.
trait Backend: Send {
    /// It must read the answer through `meter`, which enforces the limits.
    fn get(&mut self, name: &str, meter: &Meter) -> Result<Option<Vec<u8>>>;
    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()>;
}

/// A record as a remote has it.
#[derive(Serialize, Deserialize)]
struct Shared<T> {
    record: T,
    /// A copy of its newest result's bundle, if that is small. It saves most readers a round trip.
    #[serde(deserialize_with = "record::or_default")]
    enclosed: BString,
}

pub struct Remote {
    backend: Watched,
    pauses: Pauses,
    queue: Queue,
    /// The queue's items that this process has uploaded, tried, or left to another.
    visited: foldhash::HashSet<PathBuf>,
    /// The bundle that came with the latest record.
    enclosed: BString,
    is_far: bool,
    timeout: Duration,
    read_only: bool,
}

impl Remote {
    /// Checks the spelling of a value for the `remote` setting. Connects to nothing.
    pub fn validate(list: &str) -> Result<()> {
        split_remotes(list).iter().try_for_each(|text| Address::parse(text).map(drop)).context("bad value for `remote`")
    }

    /// The remotes that can be used, in the order in which to ask them. Connects to nothing yet.
    pub fn open_all(config: &Config, folder: &Folder) -> Vec<Self> {
        let usable = |(url, remote): (_, Result<_>)| remote.inspect_err(|error| log::warn!("{url}: {error:#}")).ok();
        Self::open_each(config, folder).into_iter().filter_map(usable).collect()
    }

    /// Every remote that the settings name, with its URL as it may be shown.
    pub fn open_each(config: &Config, folder: &Folder) -> Vec<(String, Result<Self>)> {
        // One server's secret must not reach the others, so only the first that can use it gets it.
        let mut token = config.remote_token.clone();
        let mut open = |text: &str| Self::open(text, &mut token, config, folder).context("bad value for `remote`");
        let remotes = split_remotes(config.remote.as_deref().unwrap_or_default());
        remotes.iter().map(|text| (without_credentials(text), open(text))).collect()
    }

    fn open(text: &str, token: &mut Option<String>, config: &Config, folder: &Folder) -> Result<Self> {
        // An address that cannot be read may have been meant to get the token.
        let mut address = Address::parse(text).inspect_err(|_| *token = None)?;
        if address.takes_token() {
            address.token = address.token.or(token.take());
        }
        Ok(Self {
            pauses: Pauses::new(folder, text, address.token.as_deref()),
            queue: Queue::new(folder, address.place()),
            visited: Default::default(),
            enclosed: BString::default(),
            is_far: false,
            timeout: config.remote_timeout,
            read_only: address.read_only || config.remote_read_only || config.read_only,
            backend: Watched::new(address.into_backend()?),
        })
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

    /// `None` if there is no such record, or the remote fails or is paused.
    pub fn fetch_record<T: DeserializeOwned>(&mut self, entry: Entry) -> Option<T> {
        let started = Instant::now();
        let found = self.fetch(entry, |bytes| record::decode(entry, &bytes[..]));
        self.is_far = started.elapsed() > FAR;
        let Shared { record, enclosed } = found?;
        self.enclosed = enclosed;
        Some(record)
    }

    /// Whether the latest record took long to come.
    pub fn is_far(&self) -> bool {
        self.is_far
    }

    /// Whether this bundle came with the latest record.
    pub fn has_enclosed(&self, key: Digest) -> bool {
        !self.enclosed.is_empty() && Digest::of(&self.enclosed) == key
    }

    /// Copies a bundle into `store`, and says whether it is there now.
    pub fn fetch_bundle(&mut self, key: Digest, store: &Store) -> bool {
        let entry = Entry { kind: Kind::Bundle, key };
        let found = if self.has_enclosed(key) {
            Some(std::mem::take(&mut self.enclosed).into())
        } else {
            self.fetch(entry, |bytes| (Digest::of(&bytes) == key).then_some(bytes))
        };
        let Some(bytes) = found else { return false };
        let kept = store.folder.temporary_file().and_then(|mut file| {
            file.write_all(&bytes)?;
            store.adopt(entry, file)
        });
        kept.inspect_err(|error| log::warn!("cannot keep a fetched result: {error}")).is_ok()
    }

    fn fetch<T>(&mut self, entry: Entry, verify: impl FnOnce(Vec<u8>) -> Option<T>) -> Option<T> {
        if self.pause(Direction::Fetch).is_some() || !self.pauses.can_begin() {
            return None;
        }
        let verified = |bytes| verify(bytes).ok_or_else(|| anyhow!("{} is damaged", name(entry)));
        let fetched = self.get(entry, self.timeout).and_then(|bytes| bytes.map(verified).transpose());
        fetched.inspect_err(|error| self.pauses.begin(Direction::Fetch, error)).ok()?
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

fn name(entry: Entry) -> String {
    format!("{}{NAME_ENDING}", entry.file_name())
}
