//! The sources that wait for a PCH. The queue holds command lines, so only its own user may have written it.

use super::Catalogue;
use crate::cache::Cache;
use crate::config::Config;
use crate::digest::{Digest, Hasher};
use crate::store::signed;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MAX_REQUESTS: usize = 256;
/// PCHs that are built on a guess stop at this share of `max_size`, so that they push out few results.
const SHARE_PERCENT: u64 = 25;
/// The limit that this share is taken of, for a cache that has none.
const NOTIONAL_MAX_SIZE: u64 = 20 << 30;

/// How sure it is that a PCH will be used, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Urgency {
    /// One of the source's headers was edited, and may be again. It is built only while a core is idle.
    Guess,
    /// It is for the next edit, and the running build would hardly gain from it.
    NextEdit,
    Now,
}

/// A compile that wants a PCH. It has no environment, which may hold passwords: the builder uses its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub folder: BString,
    /// The compiler and its arguments.
    pub words: Vec<BString>,
    /// The prefixes that are due. The longest that is safe gets the PCH. If there are none, the builder finds them.
    pub chains: Vec<Digest>,
    pub urgency: Urgency,
    pub gain_ms: u64,
}

/// The most urgent comes last, and of those the dearest.
pub struct Queue<'a>(pub &'a Cache);

impl Queue<'_> {
    /// Returns whether it is stored.
    pub fn push(&self, request: &Request) -> bool {
        let push = |requests: &mut Vec<Request>| {
            requests.retain(|old| {
                old.words != request.words || old.folder != request.folder || old.urgency > request.urgency
            });
            requests.push(request.clone());
            requests.sort_by_key(|request| (request.urgency, request.gain_ms));
            requests.drain(..requests.len().saturating_sub(MAX_REQUESTS));
        };
        self.change(push).is_some()
    }

    pub fn next(&self) -> Option<Request> {
        self.read().pop()
    }

    pub fn remove(&self, request: &Request) -> bool {
        self.change(|requests| requests.retain(|other| other != request)).is_some()
    }

    /// Notes that a builder starts or ends, and returns whether the last one never ended. That happens
    /// where each compile has a container of its own, which takes its background jobs with it.
    pub fn note_builder(&self, is_running: bool) -> bool {
        let replace = |was_running: &mut bool| std::mem::replace(was_running, is_running);
        self.0.store.update_note(Hasher::new("pch builder").finish(), Duration::from_millis(100), replace) == Some(true)
    }

    pub fn has_room_for_guesses(&self, config: &Config) -> bool {
        let max_size = if config.max_size == 0 { NOTIONAL_MAX_SIZE } else { config.max_size };
        let used: u64 = Catalogue::load(&self.0.store).stored(&self.0.store).map(|pch| pch.size).sum();
        used < max_size / 100 * SHARE_PERCENT
    }

    fn entry() -> crate::store::Entry {
        let user = rustix::process::geteuid().as_raw();
        super::catalogue::note(Hasher::new("pch queue").add(user.to_le_bytes()).finish())
    }

    fn read(&self) -> Vec<Request> {
        signed::read(&self.0.store, Self::entry()).unwrap_or_default()
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Request>)) -> Option<()> {
        let _lock = self.0.store.folder.lock("pch-queue", Duration::from_millis(200))?;
        let mut requests = self.read();
        change(&mut requests);
        signed::write(&self.0.store, Self::entry(), &requests)
    }
}
