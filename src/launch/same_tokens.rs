//! Hits after changes that do not reach the compiler: an unused macro, a comment, an unused `-D`.
//!
//! Those take a preprocessor run, which a cold build and an ordinary edit should not pay for. So a
//! source is watched only once a miss has given the same output as the compile before, and
//! is then preprocessed only while the code in its files stands as it did in a stored compile.

use super::hit::{self, Hit};
use super::key::Key;
use super::manifest::{Manifest, Manifests, Reach};
use super::plan::Plan;
use super::record;
use super::restore::restore;
use crate::bytes::{as_bytes, as_path};
use crate::cache::Cache;
use crate::compiler::{ClockWatch, Exposure};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Fact, Inputs, LineMarker, Listing, Spacing, check_all, layout_digest};
use crate::journal::Via;
use crate::process::{Command, Job, Stderr};
use crate::store::{Entry, Kind};
use anyhow::Context;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

const MAX_LAYOUTS: usize = 16;

/// Kept for a source that has had such a miss.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TokenHistory {
    /// What its latest compile read.
    files: Vec<BString>,
    /// How the code stood in its latest compiles.
    layouts: Vec<Digest>,
}

/// This mechanism's part in one miss.
pub struct SameTokens<'a> {
    plan: &'a Plan,
    key: &'a Key,
    cache: &'a Cache,
    preprocessed: bool,
    tokens: Option<Tokens>,
}

impl<'a> SameTokens<'a> {
    /// Preprocesses if that may lead to a hit.
    pub fn new(plan: &'a Plan, key: &'a Key, cache: &'a Cache, history: Option<&TokenHistory>) -> Self {
        let preprocessed = !plan.config.recache && history.is_some_and(|history| history.may_hit(cache));
        Self { plan, key, cache, preprocessed, tokens: preprocessed.then(|| Tokens::of(plan, key, cache)).flatten() }
    }

    pub fn serve(&self) -> Option<Hit> {
        self.tokens.as_ref()?.serve(self.plan, self.key, self.cache)
    }

    /// After the compile has been stored. `to_no_effect` says that an edit left its output as it was.
    pub fn learn(self, manifest: &Manifest, inputs: &Inputs, to_no_effect: bool, history: &mut Option<TokenHistory>) {
        let Self { plan, key, cache, .. } = self;
        if !to_no_effect && history.is_none() || plan.invocation.sees_more_than_tokens() {
            return;
        }
        history.get_or_insert_default().note(inputs, cache);
        if !self.preprocessed && !to_no_effect {
            // An ordinary edit, whose author is waiting.
            cache.detach(&LearnTokens(plan.called.clone()));
        } else if let Some(tokens) = if self.preprocessed { self.tokens } else { Tokens::of(plan, key, cache) } {
            let _ = tokens.save(manifest, plan, cache);
        }
    }
}

/// The outcome of preprocessing.
struct Tokens {
    entry: Entry,
    inputs: Inputs,
}

impl TokenHistory {
    fn may_hit(&self, cache: &Cache) -> bool {
        self.layout(cache).is_some_and(|layout| self.layouts.contains(&layout))
    }

    fn note(&mut self, inputs: &Inputs, cache: &Cache) {
        self.files = inputs.files.iter().map(|file| file.path.clone()).collect();
        if let Some(layout) = self.layout(cache) {
            self.layouts.retain(|old| *old != layout);
            self.layouts.insert(0, layout);
            self.layouts.truncate(MAX_LAYOUTS);
        }
    }

    fn layout(&self, cache: &Cache) -> Option<Digest> {
        let layouts: Option<Vec<_>> =
            self.files.iter().map(|path| layout_digest(as_path(path), Spacing::Lines, &cache.stamps)).collect();
        Some(Hasher::new("layout").add_all(layouts?).finish())
    }
}

impl Tokens {
    /// `None` where tokens do not tell the whole story, or the preprocessor fails.
    fn of(plan: &Plan, key: &Key, cache: &Cache) -> Option<Self> {
        let invocation = &plan.invocation;
        let scratch = cache.store.folder.scratch().ok().filter(|_| !invocation.sees_more_than_tokens())?;
        let mut hasher = key.without_macros_or_source();
        let mut needs_columns = invocation.exposure() > Exposure::OnRequest;
        let mut listed = Vec::new();
        for (mut pass, depfile) in invocation.preprocess_commands(as_bytes(&scratch.path().join("listing")))? {
            let watch = ClockWatch::start(plan.identity.toolchain.clock, &mut pass).ok()?;
            let finished =
                pass.capture(Stderr::NoTerminal).ok().filter(|pass| pass.status.success() && !watch.tripped(pass))?;
            needs_columns |= invocation.asks_where_it_is(&finished.stdout);
            hasher.add(without_gaps(&finished.stdout)).add(&finished.stderr);
            listed.extend(crate::depfile::parse(&std::fs::read(as_path(&depfile)).ok()?)?);
        }
        let inputs = record::scan(plan, key, cache, Listing { files: &listed, complete: true })
            .ok()
            .filter(|inputs| !inputs.found_gch)?;
        let spacing = if needs_columns { Spacing::Columns } else { Spacing::Lines };
        for file in &inputs.files {
            let layout = layout_digest(as_path(&file.path), spacing, &cache.stamps)?;
            hasher.add(if invocation.records_file_contents() && layout != Digest::default() {
                file.digest
            } else {
                layout
            });
        }
        // The layouts were read after the trace.
        check_all(&inputs.facts, &cache.stamps).ok()?;
        Some(Self {
            entry: Entry { kind: Kind::Manifests, key: hasher.add_all(&listed).add_all(&plan.place.anchors).finish() },
            inputs,
        })
    }

    /// Serves a result for the same tokens, and stores it for a direct hit next time.
    fn serve(&self, plan: &Plan, key: &Key, cache: &Cache) -> Option<Hit> {
        let serves = |manifest: &Manifest| {
            hit::check_facts(manifest, plan, cache)
                .and_then(|()| hit::check_conditions(manifest, plan))
                .and_then(|()| restore(manifest, plan, cache))
                .is_ok()
        };
        let found = Manifests::load(&cache.store, self.entry).iter(&plan.place).find(serves)?;
        let reach = super::checkouts::reach(plan, &self.inputs, found.presentation.is_some());
        let manifest = Manifest { facts: self.inputs.facts.clone(), reach, ..found };
        if !plan.config.read_only {
            let _ = manifest.save(&cache.store, key.entry(), &plan.place);
            super::remote::share(&manifest, plan, key, cache);
        }
        Some(Hit { via: Via::Preprocessed, manifest })
    }

    /// Files under these tokens the result of a compile whose facts still hold.
    fn save(&self, manifest: &Manifest, plan: &Plan, cache: &Cache) -> anyhow::Result<()> {
        anyhow::ensure!(check_all(&manifest.facts, &cache.stamps).is_ok(), "an input has changed since the compile");
        let mut bundle = cache.store.open_bundle(manifest.bundle)?;
        for _ in 0..=manifest.side_outputs.iter().filter(|written| **written).count() {
            bundle.skip_part()?;
        }
        // Diagnostics quote lines, comments and all, from the files that they name.
        let printed = [bundle.read_part()?, bundle.read_part()?].concat();
        let quoted =
            self.inputs.files.iter().filter(|file| printed.contains_str(crate::bytes::split_path(&file.path).1));
        let facts = quoted.map(|file| Fact::Content { path: file.path.clone(), digest: file.digest }).collect();
        Ok(Manifest { facts, reach: Reach::ThisCheckout, ..manifest.clone() }.save(
            &cache.store,
            self.entry,
            &plan.place,
        )?)
    }
}

/// After an edit that did reach the compiler: files the result of this call under its tokens.
#[derive(Serialize, Deserialize)]
pub struct LearnTokens(Command);

impl Job for LearnTokens {
    const NAME: &str = "tokens";

    fn run(self) -> anyhow::Result<()> {
        let (plan, cache) = Plan::again(&self.0)?;
        let key = Key::new(&plan, &cache).ok().context("the source is gone")?;
        let holds = |manifest: &Manifest| {
            manifest.anchors == plan.place.anchors && hit::check_facts(manifest, &plan, &cache).is_ok()
        };
        let manifest = Manifests::load(&cache.store, key.entry())
            .iter(&plan.place)
            .find(holds)
            .context("the result is out of date")?;
        Tokens::of(&plan, &key, &cache).context("it has no usable tokens")?.save(&manifest, &plan, &cache)?;
        cache.settle();
        Ok(())
    }
}

/// Each line of code with its file and number, since a new `#define` changes the blank lines and markers
/// between them. In a raw string, though, those are text, so from the first one on all is kept.
fn without_gaps(preprocessed: &[u8]) -> Vec<u8> {
    let may_start_literal = |before: u8| !before.is_ascii_alphanumeric() && before != b'_' || b"uUL8".contains(&before);
    let is_raw_string = |&at: &usize| preprocessed[..at].last().is_some_and(|&before| may_start_literal(before));
    let first_raw_string = preprocessed.find_iter("R\"").find(is_raw_string);
    let (plain, rest) = preprocessed.split_at(first_raw_string.unwrap_or(preprocessed.len()));
    let mut kept = Vec::with_capacity(preprocessed.len());
    let (mut file, mut last_shown, mut number): (&[u8], &[u8], u64) = (b"", b"", 0);
    for line in plain.lines_with_terminator() {
        if let Some(marker) = LineMarker::parse(line) {
            // With its flags, which say whether warnings are silenced.
            (number, file) = (marker.number, &line[line.find_byte(b'"').unwrap_or(0)..]);
            continue;
        }
        if !line.trim_ascii().is_empty() {
            if std::mem::replace(&mut last_shown, file) != file {
                kept.extend(file);
            }
            kept.extend(number.to_le_bytes().iter().chain(line));
        }
        number += 1;
    }
    kept.extend(rest);
    kept
}
