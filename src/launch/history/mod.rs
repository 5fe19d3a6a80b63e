//! What is remembered of each source's latest misses.

mod cause;
mod ledger;

use crate::cache::Cache;
use crate::digest::{Digest, Hasher};
use crate::launch::key::Key;
use crate::launch::manifest::{Manifest, Manifests};
use crate::launch::plan::Plan;
use crate::launch::same_tokens::TokenHistory;
use crate::store::{Entry, Kind};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// One source is often compiled for several targets.
const MAX_SEEN: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub key: Key,
    /// Absolute.
    pub output: BString,
    pub cwd: BString,
    /// Of the output, if it was stored.
    pub fingerprint: Option<Digest>,
    /// The store's count of bytes written, at the time. `save` fills it in.
    pub written: u64,
    /// Keeps the stored layout.
    pub unused: (Option<u64>, Option<Digest>, bool),
    pub tokens: Option<TokenHistory>,
}

/// Newest first.
#[derive(Default, Serialize, Deserialize)]
pub struct History(Vec<Seen>);

impl Seen {
    pub fn printed_or_failed(&self, plan: &Plan, cache: &Cache) -> bool {
        let printed = |manifest: Manifest| manifest.presentation.is_some();
        self.fingerprint.is_none()
            || Manifests::load(&cache.store, self.key.entry()).iter(&plan.place).next().is_some_and(printed)
    }
}

impl History {
    pub fn load(plan: &Plan, cache: &Cache) -> Self {
        cache.store.read(entry(plan)).unwrap_or_default()
    }

    pub fn save(mut self, mut seen: Seen, plan: &Plan, cache: &Cache) -> std::io::Result<()> {
        seen.written = cache.store.usage().map_or(0, |usage| usage.written);
        if seen.fingerprint.is_some() {
            let _ = ledger::note(&cache.store.folder, seen.key.entry().key, seen.written);
        }
        // An output's previous flags are kept too: going back to them is a hit, which leaves no trace here.
        let mut spares = 0..1;
        self.0.retain(|old| old.output != seen.output || (old.key.args != seen.key.args && spares.next().is_some()));
        self.0.insert(0, seen);
        self.0.truncate(MAX_SEEN);
        cache.store.write(entry(plan), &self)
    }

    pub fn closest(&self, plan: &Plan) -> Option<&Seen> {
        let output = plan.absolute_output();
        self.0.iter().find(|seen| seen.output == output).or(self.0.first())
    }
}

fn entry(plan: &Plan) -> Entry {
    Entry { kind: Kind::Note, key: Hasher::new("history").add(plan.source_bytes()).finish() }
}
