//! Keeps links from filling the cache or being traced in vain, and remembers the latest results for each output.

use super::{Tool, Traced};
use crate::action::Manifest;
use crate::bytes::as_path;
use crate::compiler::Purpose;
use crate::digest::{Digest, Hasher};
use crate::inputs::{Fact, Stamp};
use crate::journal::Cause;
use crate::process::Finished;
use crate::reason::{Declined, Reason};
use crate::store::{Entry, Kind};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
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

/// A link's misses since its last hit.
#[derive(Default, Serialize, Deserialize)]
struct Misses {
    count: usize,
    /// A digest of the inputs of each that ran untraced, newest first.
    untraced: Vec<Digest>,
}

impl Traced<'_> {
    /// Tracing and storing may take longer than a fast linker does. So a link that keeps missing runs bare until the
    /// same inputs come again.
    pub(super) fn check_link_is_worth_tracing(&self) -> Result<(), Declined> {
        if self.line.purpose != Purpose::Link || self.config.recache {
            return Ok(());
        }
        let folder = &self.cache.store.folder;
        let mut misses: Misses = folder.recall(self.latest_entry().key).unwrap_or_default();
        misses.count += 1;
        let mut verdict = Ok(());
        if misses.count > MAX_RESULTS_PER_LINK {
            let inputs = self.digest_of_inputs();
            if misses.untraced.contains(&inputs) {
                misses.untraced.retain(|other| *other != inputs);
            } else {
                misses.untraced.insert(0, inputs);
                misses.untraced.truncate(MAX_RESULTS_PER_LINK);
                verdict = Err(Reason::Link.with("its inputs have been new each time"));
            }
        }
        let _ = folder.remember(self.latest_entry().key, &misses);
        verdict
    }

    pub(super) fn end_run_of_misses(&self) {
        let (folder, key) = (&self.cache.store.folder, self.latest_entry().key);
        if self.line.purpose == Purpose::Link && folder.recall::<Misses>(key).is_some_and(|misses| misses.count > 0) {
            let _ = folder.remember(key, &Misses::default());
        }
    }

    /// The key lacks the libraries that the linker searches for. The latest result for the key names them.
    fn digest_of_inputs(&self) -> Digest {
        let latest = self.results().manifests().iter(&self.place).next().unwrap_or_default();
        let digest = |path: &BString| self.cache.stamps.digest(as_path(path)).unwrap_or_default();
        Hasher::new("link inputs")
            .add(self.key)
            .add_all(latest.facts.iter().filter_map(Fact::file_read).map(digest))
            .finish()
    }

    pub(super) fn check_link_is_worth_storing(&self, outputs: &[BString], finished: &Finished) -> Result<(), Declined> {
        let sizes = outputs.iter().filter_map(|path| Stamp::of(as_path(path))).map(|stamp| stamp.size());
        let bytes = sizes.sum::<u64>() + finished.stdout.len() as u64;
        if (finished.cpu.as_millis() as u64) < MIN_GAIN * (HIT_MS + ((HIT_MS_PER_MEGABYTE * bytes) >> 20)) {
            return Err(Reason::Link.with("restoring it would be hardly quicker"));
        }
        if self.config.max_size > 0 && bytes > self.config.max_size / 20 {
            return Err(Reason::Link.with("it would take more than a twentieth of the cache"));
        }
        if self.tool == Tool::Archiver && has_dates(&self.line.output) {
            return Err(Reason::Link.with("the archive records when its members were made"));
        }
        Ok(())
    }

    fn latest_entry(&self) -> Entry {
        let kind = match self.tool {
            Tool::Nm => "latest symbols",
            _ if self.line.reads_output => "latest indexes",
            _ => "latest results",
        };
        Entry { kind: Kind::Note, key: Hasher::new(kind).add(&self.place.cwd).add(&self.line.output).finish() }
    }

    fn as_it_is_now(&self) -> Latest {
        let Self { line, cache, .. } = self;
        let sources: HashSet<_> = line.sources.iter().collect();
        let flags = line.args.iter().map(|arg| arg.text()).filter(|text| !sources.contains(text)).collect();
        let digest = |path: &BString| (path.clone(), cache.stamps.digest(as_path(path)).unwrap_or_default());
        let sources = line.sources.iter().chain(Some(&line.output).filter(|_| line.reads_output));
        Latest { bundles: Vec::new(), flags, sources: sources.map(digest).collect() }
    }

    /// For a miss whose key has no manifests: what has changed since the output was last made.
    pub(super) fn cause_without_manifests(&self) -> Cause {
        let old = self.cache.store.read::<Latest>(self.latest_entry()).filter(|_| self.line.purpose != Purpose::Probe);
        let (Some(old), new) = (old, self.as_it_is_now()) else { return Cause::FirstSeen };
        let only_in = |these: &Latest, those: &Latest| {
            let those: HashSet<_> = those.flags.iter().collect();
            these.flags.iter().filter(|flag| !those.contains(flag)).take(8).map(BString::to_string).collect()
        };
        let old_sources: HashSet<_> = old.sources.iter().collect();
        match new.sources.iter().find(|source| !old_sources.contains(source)) {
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
            if self.line.purpose == Purpose::Link && !manifest.outputs.is_empty() {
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
