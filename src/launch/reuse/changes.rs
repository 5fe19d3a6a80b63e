//! What sets today's files and flags apart from those of a stored result.

use super::checksums::NewChecksums;
use super::summary::{Listing, Macros, Outline, Summary, Tolerance, macros_of_flags, read_text};
use crate::action::Manifest;
use crate::bytes::as_path;
use crate::digest::{Digest, Hasher};
use crate::inputs::{Dialect, Fact, Layout};
use crate::launch::plan::Compile;
use crate::technique::Technique;
use bstr::BString;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// Each changed macro is compared with all the flags, so with more than this a compile is cheaper.
const MAX_CHANGED_MACROS: usize = 256;

/// A stored result for the same code.
pub struct Candidate {
    /// Its facts have the digests of today's files.
    pub manifest: Manifest,
    pub summary: Summary,
    /// Today's digests of the files that differ.
    pub changed_files: HashSet<Digest>,
    pub macros: BTreeMap<BString, Change>,
    /// A conditional or an include has changed, or code that was skipped, or a file whose macros are not listed.
    pub has_other_directives: bool,
    /// It is there if the object has a checksum of a changed file.
    pub new_checksums: Option<NewChecksums>,
    has_other_checksum: bool,
    has_other_comments: bool,
    has_other_flags: bool,
}

/// How one macro has changed.
#[derive(Clone, Copy, Default)]
pub struct Change {
    pub is_in_file: bool,
    /// It is not defined in the same places any more.
    pub has_moved: bool,
    /// Before or after, it is something other than a literal.
    pub is_complex: bool,
}

impl Candidate {
    /// `None` if the code has changed, or something else that these flags or the stored messages can show.
    pub fn new(manifest: Manifest, compile @ Compile { plan, key, cache }: Compile) -> Option<Self> {
        let summary: Summary = postcard::from_bytes(&manifest.data).ok()?;
        let (changed_files, macros, has_other_directives, has_other_comments) = Default::default();
        let has_other_flags = manifest.condition != Some(digest_of_flags(compile));
        let mut candidate = Self {
            manifest,
            summary,
            changed_files,
            macros,
            has_other_directives,
            new_checksums: None,
            has_other_checksum: false,
            has_other_comments,
            has_other_flags,
        };
        let mut digests = Vec::new();
        for number in 0..candidate.summary.scanned {
            let Fact::Content { path, digest: old } = candidate.manifest.facts.get(number)?.clone() else { continue };
            let mut new = old;
            if candidate.summary.files.contains_key(&old) && cache.stamps.digest(as_path(&path)).ok()? != old {
                new = candidate.compare_file(&path, old, compile)?;
                candidate.changed_files.insert(new);
                candidate.manifest.facts[number] = Fact::Content { path, digest: new };
            }
            digests.push((old, new));
        }
        let old_flags = candidate.summary.flags.clone();
        candidate.compare_macros(&old_flags, &macros_of_flags(key.macro_flags()), false);
        if candidate.macros.len() > MAX_CHANGED_MACROS {
            return None;
        }
        let is_tolerated = match candidate.summary.tolerance {
            _ if !candidate.has_other_macros() && !has_other_flags => true,
            _ if !plan.invocation.sees_only_tokens() => false,
            Tolerance::Any => true,
            Tolerance::OtherLiterals => {
                // The preprocessor can show that such changes are all in skipped branches.
                candidate.has_other_directives |= candidate.macros.values().any(|it| it.has_moved || it.is_complex);
                !candidate.has_other_directives || candidate.summary.preprocessed.is_some()
            }
            Tolerance::Nothing => false,
        };
        (candidate.manifest.condition, candidate.manifest.data) = Default::default();
        if !is_tolerated || !has_same_twins(&digests) || candidate.techniques().is_empty() {
            return None;
        }
        if candidate.has_other_checksum {
            candidate.new_checksums = Some(NewChecksums::new(&candidate, &digests, compile)?);
        }
        Some(candidate)
    }

    /// Returns today's digest of the file.
    fn compare_file(&mut self, path: &BString, old: Digest, compile: Compile) -> Option<Digest> {
        let invocation = &compile.plan.invocation;
        let file = self.summary.files.get(&old)?.clone();
        let (digest, outline) = Outline::of(path, compile.plan.dialect(), compile)?;
        // Whether the code for other systems is skipped is found out only later.
        let any_system = Dialect { is_for_linux: false, ..compile.plan.dialect() };
        let has_code = || Outline::of(path, any_system, compile).is_none_or(|(_, whole)| whole.has_code());
        self.has_other_checksum |= invocation.records_file_contents(&compile.plan.identity.toolchain)
            && (*path == invocation.source || invocation.has_macro_debug_info() || has_code());
        let live = self.summary.preprocessed.as_ref().and_then(|preprocessed| preprocessed.files.get(&old));
        let has_other_code = outline.code != file.outline.code;
        // Other checksums take a new bundle.
        let can_replace = !self.summary.checksums.is_empty() && !compile.plan.config.read_only;
        if self.has_other_checksum && !can_replace || has_other_code && live.is_none() {
            return None;
        }
        if !has_other_code && outline.directives == file.outline.directives {
            self.has_other_comments = true;
            return Some(digest);
        }
        let (text, dialect) = (read_text(path, digest, compile)?, compile.plan.dialect());
        if has_other_code && !live?.has_same_code(&text, dialect) {
            return None;
        }
        let layout = Layout::of(&text, dialect);
        if live.is_some_and(|live| !live.has_its_definitions_in(&layout)) {
            return None;
        }
        if let Some(old) = file.listing().filter(|_| !has_other_code) {
            let new = Listing::of(&layout);
            self.has_other_directives |= old.steering != new.steering;
            self.has_other_comments |= old.macros == new.macros;
            self.compare_macros(&old.macros, &new.macros, true);
        } else {
            self.has_other_directives = true;
        }
        Some(digest)
    }

    fn compare_macros(&mut self, old: &Macros, new: &Macros, is_in_file: bool) {
        for name in old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)) {
            let (old, new) = (old.get(name), new.get(name));
            let change = self.macros.entry(name.clone()).or_default();
            change.has_moved |= old.map(|it| it.places) != new.map(|it| it.places);
            change.is_complex |= old.into_iter().chain(new).any(|it| !it.is_literal);
            change.is_in_file |= is_in_file;
        }
    }

    pub fn has_other_macros(&self) -> bool {
        self.has_other_directives || !self.macros.is_empty()
    }

    /// The files that were read, with today's digests.
    pub fn sources(&self) -> impl Iterator<Item = (&BString, Digest)> {
        self.manifest.facts[..self.summary.scanned].iter().filter_map(|fact| match fact {
            Fact::Content { path, digest } => Some((path, *digest)),
            _ => None,
        })
    }

    /// Each kind of change has its own name in the setting `without`.
    pub fn techniques(&self) -> Vec<Technique> {
        let kinds = [
            (Technique::Comments, self.has_other_comments),
            (Technique::UnusedDefines, self.has_other_flags),
            (Technique::SameTokens, self.has_other_directives || self.macros.values().any(|change| change.is_in_file)),
        ];
        kinds.into_iter().filter(|(_, applies)| *applies).map(|(technique, _)| technique).collect()
    }
}

pub fn digest_of_flags(compile: Compile) -> Digest {
    Hasher::new("macros").add_all(compile.key.macro_flags()).finish()
}

/// `#pragma once` takes files with the same text for one. `digests` has each file's old and new one.
fn has_same_twins(digests: &[(Digest, Digest)]) -> bool {
    let new_by_old: HashMap<_, _> = digests.iter().copied().collect();
    let new: HashSet<_> = new_by_old.values().collect();
    new.len() == new_by_old.len() && digests.iter().all(|(old, new)| new_by_old[old] == *new)
}
