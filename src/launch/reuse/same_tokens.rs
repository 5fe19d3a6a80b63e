//! Hits after changes that do not reach the compiler, such as that of an unused macro in a header.
//!
//! Those take a preprocessor run, which a cold build and an ordinary edit should not pay for. So a
//! source is watched only once a miss has given the same output as the compile before, and
//! is then preprocessed only while the code in its files stands as it did in a stored compile.

use super::comments::{code_digests, has_renamed_files};
use super::miss::{Miss, Reuse};
use crate::action::{Manifest, Reach};
use crate::bytes::{as_bytes, as_path};
use crate::cache::Cache;
use crate::compiler::{ClockWatch, Family, shows_every_macro_use};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Fact, Inputs, LineMarker, Listing, Macros, check_all, layout_digest, mentioned_definitions};
use crate::journal::Cause;
use crate::launch::history::{Seen, TokenHistory};
use crate::launch::observe;
use crate::launch::plan::{Compile, Key, Plan};
use crate::launch::stored::{Stored, reach};
use crate::process::{Command, Job, Stderr};
use crate::technique::Technique;
use anyhow::Context;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

const MAX_LAYOUTS: usize = 16;

#[derive(Default)]
pub struct SameTokens {
    was_preprocessed: bool,
    tokens: Option<Tokens>,
}

impl Reuse for SameTokens {
    fn technique(&self) -> Technique {
        Technique::SameTokens
    }

    /// Preprocesses only if that may lead to a hit.
    fn find(&mut self, miss: &Miss) -> Option<Manifest> {
        let (compile, residue) = (miss.stored.compile, miss.residue?);
        if !miss.previous?.tokens.as_ref()?.may_hit(compile.cache) {
            return None;
        }
        compile.plan.started.wait_until_past();
        (self.was_preprocessed, self.tokens) = (true, Tokens::of(compile));
        self.tokens.as_ref()?.find(miss.stored, residue)
    }

    fn learn(&mut self, miss: &Miss, manifest: &Manifest, inputs: &Inputs, cause: &Cause, seen: &mut Seen) {
        let compile @ Compile { plan, key, cache } = miss.stored.compile;
        let was_edited = matches!(cause, Cause::SourceChanged | Cause::HeaderChanged(_) | Cause::Flags { .. });
        let is_alike = |old: &Seen| old.fingerprint == seen.fingerprint && old.key.differs_only_in_text(key);
        let to_no_effect = was_edited && miss.previous.is_some_and(is_alike);
        // clang's suggestions name macros that nothing uses.
        let may_name_macros = manifest.presentation.is_some() && plan.invocation.family != Family::Gcc;
        let is_conditional = manifest.condition.is_some() || may_name_macros;
        if !to_no_effect && seen.tokens.is_none() || is_conditional || !plan.invocation.sees_only_tokens() {
            return;
        }
        seen.tokens.get_or_insert_default().note(inputs, cache);
        if !self.was_preprocessed && to_no_effect {
            self.tokens = Tokens::of(compile);
        } else if !self.was_preprocessed {
            // This is an ordinary edit, whose author is waiting.
            cache.detach(&LearnTokens(plan.called.clone()));
        }
        if let Some(tokens) = &self.tokens {
            let _ = tokens.save(manifest, miss.stored);
        }
    }
}

/// The outcome of preprocessing.
struct Tokens {
    key: Digest,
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
            self.files.iter().map(|path| Some(layout_digest(as_path(path), Macros::Drop, &cache.stamps)?.1)).collect();
        Some(Hasher::new("layout").add_all(layouts?).finish())
    }
}

impl Tokens {
    /// `None` where tokens do not tell the whole story, or the preprocessor fails.
    fn of(compile: Compile) -> Option<Self> {
        let Compile { plan, key, cache } = compile;
        let invocation = &plan.invocation;
        if !invocation.sees_only_tokens() {
            return None;
        }
        let scratch = cache.store.folder.scratch().ok()?;
        let mut hasher = key.without_macros_or_source();
        hasher.add("same tokens");
        let mut listed = Vec::new();
        for (mut pass, depfile) in invocation.preprocess_commands(as_bytes(&scratch.path().join("listing")))? {
            let watch = ClockWatch::start(plan.identity.toolchain.clock, &mut pass).ok()?;
            let finished = pass.capture(Stderr::NoTerminal).ok()?;
            if !finished.status.success() || watch.tripped(&finished) || !shows_every_macro_use(&finished.stdout) {
                return None;
            }
            hasher.add(without_gaps(&finished.stdout)).add(&finished.stderr);
            listed.extend(crate::depfile::parse(&std::fs::read(as_path(&depfile)).ok()?)?);
        }
        let listing = Listing { files: &listed, complete: true };
        let inputs = observe::scan(compile, listing, &[]).ok().filter(|inputs| !inputs.found_gch)?;
        for file in &inputs.files {
            let (_, layout) = layout_digest(as_path(&file.path), Macros::Drop, &cache.stamps)?;
            let has_checksum = invocation.records_file_contents() && layout != Digest::default();
            hasher.add(if has_checksum { file.digest } else { layout });
        }
        let macros = invocation.reading(&plan.identity.toolchain).macros;
        let texts = inputs.files.iter().map(|file| file.text()).chain([macros.as_slice()]);
        hasher.add_all(mentioned_definitions(&Vec::from_iter(texts)));
        // The layouts were read after the scan.
        check_all(&inputs.facts, &cache.stamps).ok()?;
        Some(Self { key: hasher.add_all(&listed).add_all(&plan.place.anchors).finish(), inputs })
    }

    fn find(&self, stored: &Stored, residue: &[Fact]) -> Option<Manifest> {
        let compile @ Compile { plan, cache, .. } = stored.compile;
        let mut candidates = stored.under(self.key).candidates().into_iter();
        let mut manifest = candidates.find(|manifest| stored.results().check(manifest).is_ok())?;
        let stays_here = residue.iter().flat_map(Fact::paths).any(|path| plan.place.is_anchored(path));
        if !stays_here {
            manifest.reach = reach(plan, &self.inputs, manifest.presentation.is_some());
        }
        manifest.facts = [&self.inputs.facts, residue].concat();
        manifest.data = code_digests(compile, &self.inputs, &printed(&manifest, cache).ok()?);
        Some(manifest)
    }

    /// Files under these tokens the result of a compile whose facts still hold.
    fn save(&self, manifest: &Manifest, stored: &Stored) -> anyhow::Result<()> {
        let cache = stored.compile.cache;
        anyhow::ensure!(check_all(&manifest.facts, &cache.stamps).is_ok(), "an input has changed since the compile");
        let printed = printed(manifest, cache)?;
        // gcc suggests macros for a function that is not declared.
        let is_about_macros = printed.contains_str("<command") || printed.contains_str("implicit-function");
        anyhow::ensure!(!is_about_macros, "a diagnostic depends on the macros");
        anyhow::ensure!(printed.is_empty() || !has_renamed_files(&self.inputs), "a diagnostic may quote any file");
        // Diagnostics quote lines, comments and all, from the files that they name.
        let is_quoted = |path: &BString| printed.contains_str(crate::bytes::split_path(path).1);
        let sources: foldhash::HashSet<_> = self.inputs.files.iter().map(|file| file.digest).collect();
        let still_counts = |fact: &&Fact| matches!(fact, Fact::Content { path, digest } if is_quoted(path) || !sources.contains(digest));
        let facts = manifest.facts.iter().filter(still_counts).cloned().collect();
        let manifest = Manifest { facts, reach: Reach::ThisCheckout, ..manifest.clone() };
        Ok(stored.under(self.key).results().save(&manifest)?)
    }
}

fn printed(manifest: &Manifest, cache: &Cache) -> std::io::Result<Vec<u8>> {
    let mut bundle = cache.store.open_bundle(manifest.bundle)?;
    manifest.outputs.iter().try_for_each(|_| bundle.skip_part())?;
    Ok([bundle.read_part()?, bundle.read_part()?].concat())
}

/// Files the result of this call under its tokens, after an edit that did reach the compiler.
#[derive(Serialize, Deserialize)]
pub struct LearnTokens(Command);

impl Job for LearnTokens {
    const NAME: &str = "tokens";

    fn run(self) -> anyhow::Result<()> {
        let (plan, cache) = Plan::again(&self.0)?;
        let key = Key::new(&plan, &cache).ok().context("the source is gone")?;
        let stored = Stored::new(Compile { plan: &plan, key: &key, cache: &cache });
        let holds = |manifest: &Manifest| stored.results().check_facts(manifest).is_ok();
        let manifest = stored.candidates().into_iter().find(holds).context("the result is out of date")?;
        Tokens::of(stored.compile).context("it has no usable tokens")?.save(&manifest, &stored)?;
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
