//! Hits after an edit of comments alone, with no preprocessor run.
//!
//! A manifest keeps a digest of the code in each of the project's files. A file that has changed, but whose
//! code stands as it did, counts as unchanged.

use super::miss::{Miss, Reuse};
use crate::action::Manifest;
use crate::bytes::{as_path, split_path};
use crate::compiler::pragmas_hide_comments;
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs, Macros, SourceFile, layout_digest};
use crate::launch::plan::{Compile, Key};
use crate::technique::Technique;
use bstr::{BString, ByteSlice};
use foldhash::HashMap;

/// The start of a file's digest, and the start of the digest of its code.
type Pair = ([u8; 16], [u8; 16]);

fn start_of(digest: Digest) -> [u8; 16] {
    digest.0.first_chunk().copied().unwrap_or_default()
}

/// What a manifest keeps for `Comments`. It is empty if comments might reach the outputs or what was printed.
pub fn code_digests(Compile { plan, cache, .. }: Compile, inputs: &Inputs, printed: &[u8]) -> BString {
    let invocation = &plan.invocation;
    let is_enabled = invocation.cannot_see_comments() && !inputs.found_gch;
    let hides_quotes = !printed.is_empty() && has_renamed_files(inputs);
    if !is_enabled || hides_quotes || !inputs.files.iter().all(|file| pragmas_hide_comments(file.text())) {
        return BString::default();
    }
    let is_installed =
        |file: &SourceFile| plan.identity.toolchain.folders.iter().any(|folder| file.path.starts_with(folder));
    // Diagnostics quote lines, comments and all, from the files that they name.
    let is_quoted = |file: &SourceFile| printed.contains_str(split_path(&file.path).1);
    let pair = |file: &SourceFile| {
        let (content, code) = layout_digest(as_path(&file.path), Macros::Keep, &cache.stamps)?;
        (content == file.digest).then(|| (start_of(content), start_of(code)))
    };
    let mut pairs: Vec<Pair> =
        inputs.files.iter().filter(|file| !is_installed(file) && !is_quoted(file)).filter_map(pair).collect();
    // Two files with the same code could become twins, which `#pragma once` takes for one.
    let mut counts: HashMap<_, usize> = HashMap::default();
    pairs.iter().for_each(|(_, code)| *counts.entry(*code).or_default() += 1);
    pairs.retain(|(_, code)| counts[code] == 1);
    postcard::to_stdvec(&pairs).unwrap_or_default().into()
}

/// After `#line`, a diagnostic quotes a file under another name.
pub fn has_renamed_files(inputs: &Inputs) -> bool {
    inputs.files.iter().any(|file| file.line_directives().next().is_some())
}

pub struct Comments;

impl Reuse for Comments {
    fn technique(&self) -> Technique {
        Technique::Comments
    }

    fn find(&mut self, Miss { stored, previous, .. }: &Miss) -> Option<Manifest> {
        let compile @ Compile { plan, key, .. } = stored.compile;
        if !plan.invocation.cannot_see_comments() {
            return None;
        }
        let mut candidates = stored.candidates();
        // The key covers the source, which may have had other comments at the latest miss.
        if let Some(previous) = previous.filter(|previous| previous.key.source != key.source) {
            candidates.extend(stored.under(Key { source: previous.key.source, ..key.clone() }.digest()).candidates());
        }
        let mut updated = candidates.into_iter().filter_map(|manifest| with_todays_comments(manifest, compile));
        updated.find(|manifest| stored.results().check(manifest).is_ok())
    }
}

/// `None` unless some file has changed, and each that has did so only in its comments.
fn with_todays_comments(mut manifest: Manifest, compile: Compile) -> Option<Manifest> {
    let stamps = &compile.cache.stamps;
    let mut pairs: Vec<Pair> = postcard::from_bytes(&manifest.data).ok()?;
    let codes: HashMap<_, _> = pairs.iter().copied().collect();
    let mut has_changed = false;
    for fact in &mut manifest.facts {
        let Fact::Content { path, digest } = fact else { continue };
        let Some(&code) = codes.get(&start_of(*digest)) else { continue };
        if stamps.digest(as_path(path)).ok()? != *digest {
            let (content, _) =
                layout_digest(as_path(path), Macros::Keep, stamps).filter(|(_, now)| start_of(*now) == code)?;
            pairs.iter_mut().filter(|(_, old)| *old == code).for_each(|pair| pair.0 = start_of(content));
            (*digest, has_changed) = (content, true);
        }
    }
    manifest.data = postcard::to_stdvec(&pairs).ok()?.into();
    has_changed.then_some(manifest)
}
