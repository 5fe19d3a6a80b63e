//! Keeps links from filling the cache, and remembers the latest results for each output.

use super::Traced;
use crate::action::Manifest;
use crate::bytes::as_path;
use crate::compiler::Purpose;
use crate::digest::{Digest, Hasher};
use crate::inputs::Stamp;
use crate::journal::Cause;
use crate::reason::{Declined, Reason};
use crate::store::{Entry, Kind};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// What a hit costs, for the files that it checks and for each megabyte that it writes.
const HIT_MS: u64 = 2;
const HIT_MS_PER_MEGABYTE: u64 = 2;
/// A link is stored if it takes at least this many times as long as its hit.
const MIN_GAIN: u64 = 2;
/// Someone who edits and links all day gets a new program each time. This many are kept.
const MAX_RESULTS_PER_LINK: usize = 3;

/// The latest results for one output, newest first.
#[derive(Default, Serialize, Deserialize)]
struct Latest {
    bundles: Vec<Digest>,
    flags: Vec<BString>,
    sources: Vec<(BString, Digest)>,
}

impl Traced<'_> {
    pub(super) fn check_link_is_worth_storing(&self, outputs: &[BString], bare_ms: u64) -> Result<(), Declined> {
        let bytes: u64 = outputs.iter().filter_map(|path| Stamp::of(as_path(path))).map(|stamp| stamp.size()).sum();
        if bare_ms < MIN_GAIN * (HIT_MS + ((HIT_MS_PER_MEGABYTE * bytes) >> 20)) {
            return Err(Reason::Link.with("restoring it would be hardly quicker"));
        }
        if self.config.max_size > 0 && bytes > self.config.max_size / 20 {
            return Err(Reason::Link.with("it would take more than a twentieth of the cache"));
        }
        if self.family.is_none() && has_dates(&self.line.output) {
            return Err(Reason::Link.with("the archive records when its members were made"));
        }
        Ok(())
    }

    fn latest_entry(&self) -> Entry {
        let kind = if self.line.reads_output { "latest indexes" } else { "latest results" };
        Entry { kind: Kind::Note, key: Hasher::new(kind).add(&self.place.cwd).add(&self.line.output).finish() }
    }

    fn as_it_is_now(&self) -> Latest {
        let Self { line, cache, .. } = self;
        let flags = line.args.iter().map(|arg| arg.text()).filter(|text| !line.sources.contains(text)).collect();
        let digest = |path: &BString| (path.clone(), cache.stamps.digest(as_path(path)).unwrap_or_default());
        let sources = line.sources.iter().chain(line.reads_output.then_some(&line.output));
        Latest { bundles: Vec::new(), flags, sources: sources.map(digest).collect() }
    }

    /// For a miss whose key has no manifests: what has changed since the output was last made.
    pub(super) fn cause_without_manifests(&self) -> Cause {
        let old = self.cache.store.read::<Latest>(self.latest_entry()).filter(|_| self.line.purpose != Purpose::Probe);
        let (Some(old), new) = (old, self.as_it_is_now()) else { return Cause::FirstSeen };
        let only_in = |these: &Latest, those: &Latest| {
            these.flags.iter().filter(|flag| !those.flags.contains(flag)).take(8).map(BString::to_string).collect()
        };
        match new.sources.iter().find(|source| !old.sources.contains(source)) {
            _ if old.flags != new.flags => Cause::Flags { removed: only_in(&old, &new), added: only_in(&new, &old) },
            Some(_) if self.line.purpose == Purpose::Compile => Cause::SourceChanged,
            Some((path, _)) => {
                Cause::HeaderChanged(crate::action::absolute(&self.place.cwd, path).display().to_string())
            }
            None if old.sources != new.sources => Cause::SourceChanged,
            None => Cause::Evicted { needed_size: 0 },
        }
    }

    pub(super) fn note_result(&self, manifest: &Manifest) {
        if self.line.purpose == Purpose::Probe {
            return;
        }
        let store = &self.cache.store;
        let mut bundles = store.read::<Latest>(self.latest_entry()).unwrap_or_default().bundles;
        bundles.retain(|bundle| *bundle != manifest.bundle);
        bundles.insert(0, manifest.bundle);
        for key in bundles.split_off(bundles.len().min(MAX_RESULTS_PER_LINK)) {
            // A result without outputs is tiny, and shares its bundle with others.
            if self.line.purpose == Purpose::Link && !self.line.reads_output {
                store.remove(Entry { kind: Kind::Bundle, key });
            }
        }
        let _ = store.write(self.latest_entry(), &Latest { bundles, ..self.as_it_is_now() });
    }
}

/// Whether `ar` ran without its deterministic mode, in which every member has the date 0.
fn has_dates(archive: &[u8]) -> bool {
    let mut start = [0; 36];
    let read =
        std::fs::File::open(as_path(archive)).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    read.is_err() || start[24..].trim_ascii().as_bstr() != "0"
}
