//! One note for each source, about its latest misses.

use super::ledger;
use crate::digest::{Digest, Hasher};
use crate::launch::plan::{Compile, Key, Plan};
use crate::store::{Entry, Kind};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// One source is often compiled for several targets.
const MAX_SEEN: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub key: Key,
    /// The output's absolute path.
    pub output: BString,
    pub cwd: BString,
    /// A digest of the output, if it was stored.
    pub fingerprint: Option<Digest>,
    /// The store's count of bytes written, at the time. `save` fills it in.
    pub written: u64,
    /// Nothing reads these. The stored format has no field names, so they keep their place.
    pub unused: (Option<u64>, Option<Digest>, bool),
    /// Earlier releases kept this for a source whose results they also filed under its tokens.
    tokens: Option<(Vec<BString>, Vec<Digest>)>,
}

/// The newest comes first.
#[derive(Default, Serialize, Deserialize)]
pub struct History(pub(super) Vec<Seen>);

impl History {
    pub fn load(Compile { plan, cache, .. }: Compile) -> Self {
        cache.store.read(entry(plan)).unwrap_or_default()
    }

    /// The entry for a compile that has just run.
    pub fn new_entry(&self, Compile { plan, key, .. }: Compile, is_stored: bool) -> Seen {
        Seen {
            key: key.clone(),
            output: plan.absolute_output(),
            cwd: plan.place.cwd.clone(),
            fingerprint: if is_stored { plan.invocation.fingerprint_output() } else { None },
            written: 0,
            unused: Default::default(),
            tokens: self.closest(plan).and_then(|seen| seen.tokens.clone()),
        }
    }

    pub fn has_watched_tokens(&self) -> bool {
        self.0.iter().any(|seen| seen.tokens.is_some())
    }

    pub fn save(&self, mut seen: Seen, Compile { plan, cache, .. }: Compile) -> std::io::Result<()> {
        seen.written = cache.store.written();
        if seen.fingerprint.is_some() {
            let _ = ledger::note(&cache.store.folder, seen.key.entry().key, seen.written);
        }
        // One entry with the output's previous flags is kept too, since going back to them is a hit, which is not noted here.
        let spare = self.0.iter().position(|old| old.output == seen.output && old.key.args != seen.key.args);
        let kept = self.0.iter().enumerate().filter(|(n, old)| old.output != seen.output || Some(*n) == spare);
        let entries: Vec<&Seen> = [&seen].into_iter().chain(kept.map(|(_, old)| old)).take(MAX_SEEN).collect();
        cache.store.write(entry(plan), &entries)
    }

    pub fn closest(&self, plan: &Plan) -> Option<&Seen> {
        let output = plan.absolute_output();
        self.0.iter().find(|seen| seen.output == output).or(self.0.first())
    }
}

fn entry(plan: &Plan) -> Entry {
    Entry { kind: Kind::Note, key: Hasher::new("history").add(plan.source_bytes()).finish() }
}
