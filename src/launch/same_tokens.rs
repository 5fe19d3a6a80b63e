//! Hits after changes that do not reach the compiler, such as that of an unused macro in a header.
//!
//! Those take a preprocessor run, which a cold build and an ordinary edit should not pay for. So a
//! source is watched only once a miss has given the same output as the compile before, and
//! is then preprocessed only while the code in its files stands as it did in a stored compile.

use super::audit::Audit;
use super::comments::has_renamed_files;
use super::compile::Compile;
use super::history::Seen;
use super::key::Key;
use super::plan::Plan;
use super::{checkouts, record, remote};
use crate::action::{Hit, Manifest, Reach};
use crate::bytes::{as_bytes, as_path};
use crate::cache::Cache;
use crate::compiler::{ClockWatch, Family, pragmas_are_spelled_out};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Fact, Inputs, LineMarker, Listing, Macros, check_all, layout_digest, mentioned_definitions};
use crate::journal::{Cause, Via};
use crate::process::{Command, Job, Stderr};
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
    compile: &'a Compile<'a>,
    previous: Option<&'a Seen>,
    /// What a compile rests on besides its sources, if that is known without tracing it.
    other_facts: Option<&'a [Fact]>,
    was_preprocessed: bool,
    tokens: Option<Tokens>,
}

impl<'a> SameTokens<'a> {
    /// Preprocesses if that may lead to a hit. `previous` is the source's latest miss.
    pub fn new(compile: &'a Compile<'a>, audit: &'a Audit, previous: Option<&'a Seen>) -> Self {
        let other_facts = audit.known_residue();
        let may_hit =
            || previous.and_then(|seen| seen.tokens.as_ref()).is_some_and(|history| history.may_hit(compile.cache));
        let was_preprocessed = !compile.plan.config.recache && other_facts.is_some() && may_hit();
        let tokens = was_preprocessed.then(|| Tokens::of(compile)).flatten();
        Self { compile, previous, other_facts, was_preprocessed, tokens }
    }

    pub fn serve(&self) -> Option<Hit> {
        self.tokens.as_ref()?.serve(self.compile, self.other_facts?)
    }

    /// After the compile has been stored, and before `seen` is.
    pub fn learn(self, manifest: &Manifest, inputs: &Inputs, cause: &Cause, seen: &mut Seen) {
        let Compile { plan, key, cache, .. } = *self.compile;
        let was_edited = matches!(cause, Cause::SourceChanged | Cause::HeaderChanged(_) | Cause::Flags { .. });
        let is_alike = |old: &Seen| old.fingerprint == seen.fingerprint && old.key.differs_only_in_text(key);
        let to_no_effect = was_edited && self.previous.is_some_and(is_alike);
        // clang's suggestions name macros that nothing uses.
        let may_name_macros = manifest.presentation.is_some() && plan.invocation.driver.family != Family::Gcc;
        let is_conditional = manifest.condition.is_some() || may_name_macros;
        if !to_no_effect && seen.tokens.is_none() || is_conditional || !plan.invocation.sees_only_tokens() {
            return;
        }
        seen.tokens.get_or_insert_default().note(inputs, cache);
        if !self.was_preprocessed && !to_no_effect {
            // This is an ordinary edit, whose author is waiting.
            cache.detach(&LearnTokens(plan.called.clone()));
        } else if let Some(tokens) = if self.was_preprocessed { self.tokens } else { Tokens::of(self.compile) } {
            let _ = tokens.save(manifest, self.compile);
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
    fn of(compile: &Compile) -> Option<Self> {
        let Compile { plan, key, cache, .. } = *compile;
        let invocation = &plan.invocation;
        let scratch = cache.store.folder.scratch().ok().filter(|_| invocation.sees_only_tokens())?;
        let mut hasher = key.without_macros_or_source();
        hasher.add("same tokens 2");
        let mut listed = Vec::new();
        for (mut pass, depfile) in invocation.preprocess_commands(as_bytes(&scratch.path().join("listing")))? {
            let watch = ClockWatch::start(plan.identity.toolchain.clock, &mut pass).ok()?;
            let is_usable = |pass: &crate::process::Finished| {
                pass.status.success() && !watch.tripped(pass) && pragmas_are_spelled_out(&pass.stdout)
            };
            let finished = pass.capture(Stderr::NoTerminal).ok().filter(is_usable)?;
            hasher.add(without_gaps(&finished.stdout)).add(&finished.stderr);
            listed.extend(crate::depfile::parse(&std::fs::read(as_path(&depfile)).ok()?)?);
        }
        let listing = Listing { files: &listed, complete: true };
        let inputs = record::scan(compile, listing, &[]).ok().filter(|inputs| !inputs.found_gch)?;
        for file in &inputs.files {
            let (_, layout) = layout_digest(as_path(&file.path), Macros::Drop, &cache.stamps)?;
            hasher.add(if invocation.records_file_contents() && layout != Digest::default() {
                file.digest
            } else {
                layout
            });
        }
        let macros = invocation.reading(&plan.identity.toolchain).macros;
        let texts = inputs.files.iter().map(|file| file.text.as_slice()).chain([macros.as_slice()]);
        hasher.add_all(mentioned_definitions(&Vec::from_iter(texts)));
        // The layouts were read after the scan.
        check_all(&inputs.facts, &cache.stamps).ok()?;
        Some(Self { key: hasher.add_all(&listed).add_all(&plan.place.anchors).finish(), inputs })
    }

    /// Serves a result for the same tokens, and stores it for a direct hit next time.
    fn serve(&self, compile: &Compile, other_facts: &[Fact]) -> Option<Hit> {
        let mut hit = compile.under(self.key).results().find().ok()?;
        let stays_here = other_facts.iter().flat_map(Fact::paths).any(|path| compile.plan.place.is_anchored(path));
        if !stays_here {
            hit.manifest.reach = checkouts::reach(compile.plan, &self.inputs, hit.manifest.presentation.is_some());
        }
        hit.manifest.facts = [&self.inputs.facts, other_facts].concat();
        hit.manifest.data = super::comments::code_digests(compile, &self.inputs, &hit.finished);
        let _ = compile.results().save(&hit.manifest);
        remote::share(&hit.manifest, compile.results());
        Some(Hit { via: Via::Preprocessed, ..hit })
    }

    /// Files under these tokens the result of a compile whose facts still hold.
    fn save(&self, manifest: &Manifest, compile: &Compile) -> anyhow::Result<()> {
        let cache = compile.cache;
        anyhow::ensure!(check_all(&manifest.facts, &cache.stamps).is_ok(), "an input has changed since the compile");
        let mut bundle = cache.store.open_bundle(manifest.bundle)?;
        manifest.outputs.iter().try_for_each(|_| bundle.skip_part())?;
        let printed = [bundle.read_part()?, bundle.read_part()?].concat();
        // gcc suggests macros for a function that is not declared.
        let is_about_macros = printed.contains_str("<command") || printed.contains_str("implicit-function");
        anyhow::ensure!(!is_about_macros, "a diagnostic depends on the macros");
        anyhow::ensure!(printed.is_empty() || !has_renamed_files(&self.inputs), "a diagnostic may quote any file");
        // Diagnostics quote lines, comments and all, from the files that they name.
        let is_quoted = |path: &BString| printed.contains_str(crate::bytes::split_path(path).1);
        let sources: foldhash::HashSet<_> = self.inputs.files.iter().map(|file| file.digest).collect();
        let still_counts = |fact: &&Fact| matches!(fact, Fact::Content { path, digest } if is_quoted(path) || !sources.contains(digest));
        let facts = manifest.facts.iter().filter(still_counts).cloned().collect();
        Ok(compile.under(self.key).results().save(&Manifest {
            facts,
            reach: Reach::ThisCheckout,
            ..manifest.clone()
        })?)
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
        let compile = Compile::new(&plan, &key, &cache);
        let results = compile.results();
        let holds = |manifest: &Manifest| {
            manifest.anchors == plan.place.anchors && !manifest.is_v1 && results.check_facts(manifest).is_ok()
        };
        let manifest = results.manifests().iter(&plan.place).find(holds).context("the result is out of date")?;
        Tokens::of(&compile).context("it has no usable tokens")?.save(&manifest, &compile)?;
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
