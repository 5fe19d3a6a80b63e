//! The results that are filed under a compile's key without comments and macros: finding one that fits, and adding one.

use super::changes::{Candidate, digest_of_flags};
use super::later::request_tokens;
use super::summary::{
    Outline, Preprocessed, Summary, Tolerance, digest_of_code, macros_of_flags, name_in_flag, output_name, read_text,
};
use super::tokens::Tokens;
use super::unused::{Verdict, judge};
use crate::action::{Action, Hit, Manifest, Manifests, Reach};
use crate::bytes::as_bytes;
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs, Layout, Printed};
use crate::launch::plan::Compile;
use crate::launch::remote::Remotes;
use crate::launch::stored::{Stored, shows_more_than_tokens};
use crate::store::{Entry, Remote};
use crate::technique::Technique;
use bstr::BString;
use std::cell::OnceCell;

/// Judging a candidate takes a reading of all its files, so only the closest are tried.
const MAX_JUDGED: usize = 2;

pub struct Similar<'a> {
    stored: &'a Stored<'a>,
    /// It is empty if these flags or settings rule out any reuse.
    filed: OnceCell<Option<Stored<'a>>>,
    /// Today's, once they were needed.
    tokens: OnceCell<Option<Tokens>>,
}

impl<'a> Similar<'a> {
    pub fn new(stored: &'a Stored<'a>) -> Self {
        Self { stored, filed: OnceCell::new(), tokens: OnceCell::new() }
    }

    fn filed(&self) -> Option<&Stored<'a>> {
        self.filed.get_or_init(|| Some(self.stored.under(key(self.stored.compile)?))).as_ref()
    }

    /// A result with tokens is also filed without the source's conditional code, if it has any, since that may be skipped.
    fn filed_without_branches(&self) -> Option<Stored<'a>> {
        let compile @ Compile { plan, cache, .. } = self.stored.compile;
        let filed = self.filed().filter(|_| uses_tokens(compile))?;
        let text = read_text(&plan.invocation.source, cache.stamps.digest(&plan.source).ok()?, compile)?;
        let key = key_for(&digest_of_code(&Layout::of_live(&text, plan.dialect(), &Printed::default())), compile);
        Some(self.stored.under(key)).filter(|_| key != filed.key())
    }

    /// Looks on the remotes for this very compile, and then here and there for one that differs to no effect.
    pub fn find_elsewhere(&self) -> Option<Hit> {
        let mut remotes = self.stored.remotes();
        if let Some(remotes) = &mut remotes
            && let Some(hit) = remotes.look_up_beside(self.stored.results(), || Some(self.filed()?.results().entry()))
        {
            return Some(hit);
        }
        if self.stored.compile.plan.config.recache {
            return None;
        }
        let mut remotes = remotes.unwrap_or_default();
        match self.find_under(self.filed()?, &mut remotes) {
            Found::Hit(hit) => Some(*hit),
            Found::Others => None,
            Found::Nothing => match self.find_under(&self.filed_without_branches()?, &mut remotes) {
                Found::Hit(hit) => Some(*hit),
                _ => None,
            },
        }
    }

    fn find_under(&self, filed: &Stored, remotes: &mut Remotes) -> Found {
        let mut answers = remotes.take_answers().into_iter();
        let local = filed.results().manifests();
        if let Some(hit) = self.find_in(&local, None) {
            return Found::Hit(hit.into());
        }
        let has_any = |manifests: &Manifests| manifests.iter(filed.place()).next().is_some();
        let mut has_others = has_any(&local);
        for remote in remotes.iter_mut() {
            let found = answers.next().flatten().or_else(|| remote.fetch_record(filed.results().entry()));
            let manifests = found.unwrap_or_default().without(&local);
            if let Some(hit) = self.find_in(&manifests, Some(remote)) {
                return Found::Hit(hit.into());
            }
            has_others = has_others || has_any(&manifests);
        }
        if has_others { Found::Others } else { Found::Nothing }
    }

    fn find_in(&self, manifests: &Manifests, mut remote: Option<&mut Remote>) -> Option<Hit> {
        let (stored, compile @ Compile { plan, .. }) = (self.stored, self.stored.compile);
        let candidates = manifests.iter(&plan.place).filter(|manifest| manifest.may_reach(&plan.place));
        let adapted = candidates.filter_map(|mut manifest| stored.adapt(&mut manifest).ok().map(|()| manifest));
        let mut candidates = Vec::from_iter(adapted.filter_map(|manifest| Candidate::new(manifest, compile)));
        candidates.sort_by_key(|it| (it.has_other_directives, it.macros.len(), it.summary.tokens().is_none()));
        let is_allowed = |it: &Candidate| it.techniques().into_iter().all(|technique| plan.config.allows(technique));
        let is_usable = |it: &Candidate| is_allowed(it) && stored.results().check(&it.manifest).is_ok();
        let has_todays_tokens = |it: &Candidate| matches!(self.tokens.get(), Some(Some(today)) if it.summary.tokens() == Some(today.preprocessed.digest));
        let is_worth_it = |(rank, it): &(usize, Candidate)| *rank < MAX_JUDGED || has_todays_tokens(it);
        for (_, candidate) in candidates.into_iter().filter(is_usable).enumerate().filter(is_worth_it) {
            let (mut techniques, new_checksums) = (candidate.techniques(), candidate.new_checksums.clone());
            let mut manifest = match judge(&candidate, compile)? {
                Verdict::NoEffect => candidate.manifest,
                Verdict::Doubtful(names) if plan.config.allows(Technique::SameTokens) => {
                    techniques.push(Technique::SameTokens);
                    let Some(manifest) = self.with_same_tokens(candidate, &names) else { continue };
                    manifest
                }
                _ => continue,
            };
            if shows_more_than_tokens(&manifest, remote.as_deref_mut(), compile) {
                continue;
            }
            if let Some(checksums) = new_checksums {
                let Some(bundle) = checksums.put_into(manifest.bundle, remote.as_deref_mut(), compile) else {
                    continue;
                };
                manifest.bundle = bundle;
            }
            if let Some(hit) = stored.refile(manifest, &techniques, remote.as_deref_mut()) {
                return Some(hit);
            }
        }
        None
    }

    /// The candidate's manifest with today's facts, if the preprocessor shows that the changes have no effect.
    fn with_same_tokens(&self, candidate: Candidate, doubtful: &[BString]) -> Option<Manifest> {
        let compile = self.stored.compile;
        // Another output is another variant in the same build, which must not wait for a preprocessor.
        if candidate.summary.output != output_name(compile) {
            return None;
        }
        let digests =
            |it: &Preprocessed| it.digests(candidate.summary.tolerance, candidate.manifest.presentation.is_some());
        let old = match &candidate.summary.preprocessed {
            Some(preprocessed) => digests(preprocessed),
            None => digests(&tokens_with_old_flags(&candidate, doubtful, compile)?.preprocessed),
        };
        let Tokens { inputs, .. } = self.tokens().filter(|tokens| digests(&tokens.preprocessed) == old)?;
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

    /// Files the result of the compile that has just been stored, and says where.
    pub fn add(&self, manifest: &Manifest, inputs: &Inputs, printed: &[u8]) -> Option<Entry> {
        let (filed, compile @ Compile { plan, .. }) = (self.filed()?, self.stored.compile);
        if manifest.condition.is_some() {
            return None;
        }
        let summary = Summary::new(compile, inputs, printed)?;
        // Results for the same files under other macros must not replace each other.
        let condition = Some(digest_of_flags(compile));
        let manifest = Manifest { condition, data: postcard::to_stdvec(&summary).ok()?.into(), ..manifest.clone() };
        filed.results().save(&manifest).ok()?;
        let is_probe = plan.invocation.is_build_system_probe(as_bytes(&plan.source));
        if uses_tokens(compile) && summary.tolerance != Tolerance::Nothing && !is_probe {
            request_tokens(compile, manifest.bundle);
        }
        Some(filed.results().entry())
    }

    /// Runs the preprocessor, and adds its findings to the manifest that `add` has filed for these files and `bundle`.
    pub fn add_tokens(&self, bundle: Digest) -> Option<()> {
        let (filed, condition) = (self.filed()?, Some(digest_of_flags(self.stored.compile)));
        let is_ours = |it: &Manifest| {
            (it.bundle, it.condition) == (bundle, condition)
                && it.anchors == filed.place().anchors
                && filed.results().check_facts(it).is_ok()
        };
        let mut manifest = filed.results().manifests().iter(filed.place()).find(is_ours)?;
        let mut summary: Summary = postcard::from_bytes(&manifest.data).ok()?;
        summary.add(&self.tokens().filter(|tokens| tokens.belong_to(&manifest))?.preprocessed);
        manifest.data = postcard::to_stdvec(&summary).ok()?.into();
        filed.results().save(&manifest).ok()?;
        match self.filed_without_branches().filter(|second| second.results().save(&manifest).is_ok()) {
            Some(second) => second.share_update(&manifest, Some(filed.results().entry())),
            None => filed.share_update(&manifest, None),
        }
        Some(())
    }
}

enum Found {
    Hit(Box<Hit>),
    /// The key has results, but none fits.
    Others,
    Nothing,
}

fn uses_tokens(Compile { plan, .. }: Compile) -> bool {
    plan.invocation.sees_only_tokens() && plan.config.allows(Technique::SameTokens)
}

fn key_for(code: &[u8], compile: Compile) -> Digest {
    compile.key.without_macros_or_source().add("the same code 2").add(code).finish()
}

fn key(compile @ Compile { plan, .. }: Compile) -> Option<Digest> {
    let techniques = [Technique::Comments, Technique::UnusedDefines, Technique::SameTokens];
    if !plan.invocation.cannot_see_comments() || !techniques.into_iter().any(|it| plan.config.allows(it)) {
        return None;
    }
    let (_, outline) = Outline::of(&plan.invocation.source, plan.dialect(), compile)?;
    Some(key_for(&outline.code, compile))
}

/// The tokens that the stored result was made from, if putting back some plain flags is enough to get them.
fn tokens_with_old_flags(candidate: &Candidate, doubtful: &[BString], compile: Compile) -> Option<Tokens> {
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
    Tokens::of(&plan.invocation.with_macro_flags(&flags).ok()?, compile)
}
