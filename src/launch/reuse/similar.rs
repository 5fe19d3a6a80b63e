//! The results that are filed under a compile's key without comments and macros: finding one that fits, and adding one.

use super::changes::{Candidate, digest_of_flags};
use super::summary::{Outline, Summary, macros_of_flags, name_in_flag, output_name};
use super::tokens::Tokens;
use super::unused::{Verdict, judge};
use crate::action::{Action, Hit, Manifest, Manifests, Reach};
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs};
use crate::launch::plan::Compile;
use crate::launch::remote::Remotes;
use crate::launch::stored::Stored;
use crate::store::{Entry, Remote};
use crate::technique::Technique;
use bstr::BString;
use std::cell::OnceCell;
use std::thread::JoinHandle;

/// Judging a candidate takes a reading of all its files, so only the closest are tried.
const MAX_JUDGED: usize = 2;

pub struct Similar<'a> {
    stored: &'a Stored<'a>,
    /// It is empty if these flags or settings rule out any reuse.
    filed: OnceCell<Option<Stored<'a>>>,
    fetching: Option<JoinHandle<Vec<(Remote, Manifests)>>>,
    /// Today's, once they were needed.
    tokens: OnceCell<Option<Tokens>>,
    /// The fingerprints of results that only tokens could have shown to be right, and that had none.
    doubted: Vec<Digest>,
}

impl<'a> Similar<'a> {
    pub fn new(stored: &'a Stored<'a>) -> Self {
        Self { stored, filed: OnceCell::new(), fetching: None, tokens: OnceCell::new(), doubted: Vec::new() }
    }

    fn filed(&self) -> Option<&Stored<'a>> {
        self.filed.get_or_init(|| Some(self.stored.under(key(self.stored.compile)?))).as_ref()
    }

    /// Starts to ask the remotes, while the caller does something else.
    pub fn fetch_ahead(&mut self) {
        if let (Some(filed), Some(remotes)) = (self.filed(), self.stored.remotes()) {
            let entry = filed.results().entry();
            self.fetching = std::thread::Builder::new().spawn(move || remotes.fetch(entry)).ok();
        }
    }

    pub fn find(&mut self, remotes: Remotes) -> Option<Hit> {
        // The thread ends here in any case, so that none is left when the compiler starts.
        let fetched = self.fetching.take().map(|thread| thread.join().unwrap_or_default());
        let entry = self.filed()?.results().entry();
        let local = self.filed()?.results().manifests();
        if self.stored.compile.plan.config.recache {
            return None;
        }
        if let Some(hit) = self.find_in(&local, None) {
            return Some(hit);
        }
        fetched
            .unwrap_or_else(|| remotes.fetch(entry))
            .into_iter()
            .find_map(|(mut remote, manifests)| self.find_in(&manifests.without(&local), Some(&mut remote)))
    }

    fn find_in(&mut self, manifests: &Manifests, mut remote: Option<&mut Remote>) -> Option<Hit> {
        let (stored, compile @ Compile { plan, .. }) = (self.stored, self.stored.compile);
        let candidates = manifests.iter(&plan.place).filter(|manifest| manifest.may_reach(&plan.place));
        let adapted = candidates.filter_map(|mut manifest| stored.adapt(&mut manifest).ok().map(|()| manifest));
        let mut candidates = Vec::from_iter(adapted.filter_map(|manifest| Candidate::new(manifest, compile)));
        candidates.sort_by_key(|it| (it.has_other_directives, it.macros.len(), it.summary.tokens.is_none()));
        let is_allowed = |it: &Candidate| it.techniques().into_iter().all(|technique| plan.config.allows(technique));
        let is_usable = |it: &Candidate| is_allowed(it) && stored.results().check(&it.manifest).is_ok();
        for candidate in candidates.into_iter().filter(is_usable).take(MAX_JUDGED) {
            let mut techniques = candidate.techniques();
            let manifest = match judge(&candidate, compile)? {
                Verdict::NoEffect => candidate.manifest,
                Verdict::Doubtful(names) if plan.config.allows(Technique::SameTokens) => {
                    techniques.push(Technique::SameTokens);
                    let Some(manifest) = self.with_same_tokens(candidate, &names) else { continue };
                    manifest
                }
                _ => continue,
            };
            if let Some(hit) = stored.refile(manifest, &techniques, remote.as_deref_mut()) {
                return Some(hit);
            }
        }
        None
    }

    /// The candidate's manifest with today's facts, if the preprocessor shows that the changes have no effect.
    fn with_same_tokens(&mut self, candidate: Candidate, doubtful: &[BString]) -> Option<Manifest> {
        let compile = self.stored.compile;
        // Another output is another variant in the same build, which must not wait for a preprocessor.
        if candidate.summary.output != output_name(compile) {
            return None;
        }
        let Some(old) = candidate.summary.tokens.or_else(|| tokens_with_old_flags(&candidate, doubtful, compile))
        else {
            self.doubted.extend(candidate.summary.fingerprint);
            return None;
        };
        let Tokens { inputs, .. } = self.tokens().filter(|tokens| tokens.digest == old)?;
        // The result reaches other checkouts only as long as it finds the same files in the same way.
        let has_same_files =
            candidate.sources().map(|(path, _)| path).eq(inputs.facts.iter().filter_map(Fact::file_read));
        let facts = [&inputs.facts, &candidate.manifest.facts[candidate.summary.scanned..]].concat();
        let (place, manifest) = (&compile.plan.place, Manifest { facts, ..candidate.manifest });
        if has_same_files && !inputs.absolute_names.iter().any(|name| place.is_anchored(name)) {
            return Some(manifest);
        }
        Some(Manifest { reach: Reach::ThisCheckout, portable_files: Vec::new(), ..manifest })
            .filter(|it| it.may_reach(place))
    }

    fn tokens(&self) -> Option<&Tokens> {
        let compile = self.stored.compile;
        self.tokens.get_or_init(|| Tokens::of(&compile.plan.invocation, compile)).as_ref()
    }

    /// Files the result of the compile that has just been stored, and says where. `fingerprint` is that of its output.
    pub fn add(
        &self,
        manifest: &Manifest,
        inputs: &Inputs,
        printed: &[u8],
        fingerprint: Option<Digest>,
    ) -> Option<Entry> {
        let (filed, compile) = (self.filed()?, self.stored.compile);
        if manifest.condition.is_some() {
            return None;
        }
        let mut summary = Summary { fingerprint, ..Summary::new(compile, inputs, printed)? };
        // A change that had no effect this time may come again.
        let was_in_vain = fingerprint.is_some_and(|fingerprint| self.doubted.contains(&fingerprint));
        if was_in_vain || self.tokens.get().is_some() {
            let are_of_this_compile = |tokens: &&Tokens| {
                let has_same_files = tokens
                    .inputs
                    .facts
                    .iter()
                    .filter(|it| it.file_read().is_some())
                    .all(|it| inputs.facts.contains(it));
                has_same_files && !manifest.techniques.has(Technique::BroadPch)
            };
            summary.tokens = self.tokens().filter(are_of_this_compile).map(|tokens| tokens.digest);
        }
        // Results for the same files under other macros must not replace each other.
        let condition = Some(digest_of_flags(compile));
        let manifest = Manifest { condition, data: postcard::to_stdvec(&summary).ok()?.into(), ..manifest.clone() };
        filed.results().save(&manifest).ok()?;
        Some(filed.results().entry())
    }
}

fn key(compile @ Compile { plan, key, .. }: Compile) -> Option<Digest> {
    let techniques = [Technique::Comments, Technique::UnusedDefines, Technique::SameTokens];
    if !plan.invocation.cannot_see_comments() || !techniques.into_iter().any(|it| plan.config.allows(it)) {
        return None;
    }
    let (_, outline) = Outline::of(&plan.invocation.source, plan.dialect(), compile)?;
    Some(key.without_macros_or_source().add("the same code 2").add(outline.code).finish())
}

/// The tokens that the stored result was made from, if putting back some plain flags is enough to get them.
fn tokens_with_old_flags(candidate: &Candidate, doubtful: &[BString], compile: Compile) -> Option<Digest> {
    let Compile { plan, key, .. } = compile;
    let is_doubtful = |flag: &&[u8]| doubtful.iter().any(|name| name == name_in_flag(flag));
    let old = candidate.summary.plain_flags.iter().map(|flag| flag.as_slice()).filter(is_doubtful);
    let flags = Vec::from_iter(key.macro_flags().filter(|flag| !is_doubtful(flag)).chain(old));
    let macros = macros_of_flags(flags.iter().copied());
    let is_put_back =
        |name: &BString| !candidate.macros[name].is_in_file && macros.get(name) == candidate.summary.flags.get(name);
    let has_only_flags = !candidate.has_other_directives && doubtful.iter().all(is_put_back);
    if !plan.invocation.has_one_pass() || !has_only_flags || candidate.manifest.techniques.has(Technique::BroadPch) {
        return None;
    }
    Some(Tokens::of(&plan.invocation.with_macro_flags(&flags).ok()?, compile)?.digest)
}
