//! Hits after an edit of comments alone, with no preprocessor run.
//!
//! A manifest keeps a digest of the code in each of the project's files. A file that has changed, but whose
//! code stands as it did, counts as unchanged.

use super::compile::Compile;
use super::key::Key;
use super::remote;
use crate::action::{Hit, Manifest};
use crate::bytes::{as_path, split_path};
use crate::compiler::pragmas_hide_comments;
use crate::digest::Digest;
use crate::inputs::text::line_directives;
use crate::inputs::{Fact, Inputs, Macros, SourceFile, layout_digest};
use crate::journal::Via;
use crate::process::Finished;
use bstr::{BString, ByteSlice};
use foldhash::HashMap;

/// The start of a file's digest, and the start of the digest of its code.
type Pair = ([u8; 16], [u8; 16]);

fn start_of(digest: Digest) -> [u8; 16] {
    digest.0.first_chunk().copied().unwrap_or_default()
}

/// What a manifest keeps for `serve`. It is empty if comments might reach the outputs.
pub fn code_digests(compile: &Compile, inputs: &Inputs, finished: &Finished) -> BString {
    let Compile { plan, cache, .. } = *compile;
    let invocation = &plan.invocation;
    let is_enabled = invocation.cannot_see_comments() && !inputs.found_gch;
    let hides_quotes = !finished.is_silent() && has_renamed_files(inputs);
    if !is_enabled || hides_quotes || !inputs.files.iter().all(|file| pragmas_hide_comments(&file.text)) {
        return BString::default();
    }
    let is_installed =
        |file: &SourceFile| plan.identity.toolchain.folders.iter().any(|folder| file.path.starts_with(folder));
    // Diagnostics quote lines, comments and all, from the files that they name.
    let is_quoted = |file: &SourceFile| {
        [&finished.stdout, &finished.stderr].iter().any(|text| text.contains_str(split_path(&file.path).1))
    };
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
    inputs.files.iter().any(|file| line_directives(&file.text).next().is_some())
}

/// Serves a result whose files differ from today's only in comments, and stores it for a direct hit next
/// time. `previous` is the key of this source's latest miss, which may have had other comments in the source.
pub fn serve(compile: &Compile, previous: Option<&Key>) -> Option<Hit> {
    let Compile { plan, key, .. } = *compile;
    if plan.config.recache || !plan.invocation.cannot_see_comments() {
        return None;
    }
    let with_old_source =
        previous.filter(|old| old.source != key.source).map(|old| Key { source: old.source, ..key.clone() });
    let hit = [Some(key), with_old_source.as_ref()].into_iter().flatten().find_map(|filed| {
        let manifests = compile.under(filed.digest()).results().manifests();
        let mut candidates = manifests.iter(&plan.place).filter(|manifest| manifest.anchors == plan.place.anchors);
        candidates.find_map(|manifest| compile.results().serve(with_todays_comments(manifest, compile)?, |_| {}).ok())
    })?;
    let _ = compile.results().save(&hit.manifest);
    remote::share(&hit.manifest, compile.results());
    Some(Hit { via: Via::Preprocessed, ..hit })
}

/// `None` unless some file has changed, and each that has did so only in its comments.
fn with_todays_comments(mut manifest: Manifest, compile: &Compile) -> Option<Manifest> {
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
