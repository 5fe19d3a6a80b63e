//! Compiles with a PCH, and makes the messages and the depfile those of the bare compiler.

use super::catalogue::{Pch, plain};
use super::confirm::Preprocessor;
use super::find::Match;
use super::stored::Details;
use super::{PchHistory, Purpose, RunStep, Scan, Unit, gcc_numbers};
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{Checksum, ClockWatch, MacroFlag, presentation, replace_checksums};
use crate::depfile::{without_leading_dots, write_in_place};
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs, SourceFile, Stamp};
use crate::process::Finished;
use crate::reason::Reason;
use crate::reason::pch::{NoPch, Refusal};
use bstr::BString;
use std::path::Path;

/// It starts each change of colour.
const ESCAPE: u8 = 0x1b;

/// The PCH that a compile used.
pub struct Loaded {
    pub(super) pch: Pch,
    pub(super) details: Details,
    /// The digests of the headers in it.
    contents: foldhash::HashSet<Digest>,
}

/// A compile that ran with a PCH and gave the bare compiler's result, which may be a failure.
pub struct Compiled {
    pub finished: Finished,
    pub listed: Vec<BString>,
    pub inputs: Inputs,
    pub loaded: Loaded,
    pub saved_ms: u64,
    /// How much of that went to pay for building the PCH.
    pub repaid_ms: u64,
}

impl Loaded {
    pub fn name(&self) -> String {
        self.pch.name()
    }

    pub fn purpose(&self) -> Purpose {
        self.pch.purpose
    }

    pub(super) fn holds(&self, file: &SourceFile) -> bool {
        self.contents.contains(&file.digest)
    }
}

impl Unit<'_> {
    /// On `Err`, which says why, nothing was printed and the compile must run without a PCH.
    pub fn run_with_pch(
        &self,
        found: &Match,
        history: &mut PchHistory,
        scratch: &Path,
        scan: Scan,
        run_step: RunStep,
    ) -> Result<Compiled, Refusal> {
        let pch = &found.pch;
        if let Some((_, reason)) = history.avoid.as_ref().filter(|(avoided, _)| *avoided == pch.file) {
            return Err(reason.clone());
        }
        let mut compiled = self
            .load(found, history, scratch, scan, run_step)
            .inspect_err(|why| self.learn_from(why, found, history))?;
        let cpu_ms = compiled.finished.cpu.as_millis() as u64;
        compiled.saved_ms =
            history.bare_cpu_ms.map_or(pch.gain_ms, |bare| bare.saturating_sub(cpu_ms)).min(pch.build_ms);
        compiled.repaid_ms = compiled.saved_ms.min(pch.build_ms.saturating_sub(pch.saved_ms));
        self.amend(pch, |pch| (pch.uses, pch.saved_ms) = (pch.uses + 1, pch.saved_ms + compiled.saved_ms));
        Ok(compiled)
    }

    fn load(
        &self,
        found: &Match,
        history: &mut PchHistory,
        scratch: &Path,
        scan: Scan,
        run_step: RunStep,
    ) -> Result<Compiled, Refusal> {
        let Match { pch, details, prefix } = found;
        // A compile that runs twice loses about what two others gain.
        if pch.fallbacks >= 3 && 2 * pch.fallbacks > pch.uses {
            return Err(NoPch::OftenInVain.into());
        }
        if !details.warnings.is_empty() && details.presentation != presentation() {
            return Err(NoPch::StoredWarnings.into());
        }
        let header = self.cache.store.path(plain(pch.header));
        if self.bare_messages(details, prefix, b"", as_bytes(&header), as_bytes(scratch)).is_none() {
            return Err(NoPch::StoredWarnings.into());
        }
        let file = self.cache.store.path(plain(pch.file));
        let flags = self.loading_flags(&file, details, scratch)?;
        let invocation = self.invocation.with_pch(&flags, scratch)?;
        let listing = scratch.join("listing");
        let steps = invocation.steps(self.config, as_bytes(&listing));
        let mut command = steps.compile.clone();
        let watch = ClockWatch::start(self.toolchain.clock, &mut command)?;
        let compile = || steps.run_with(&invocation, &command, &|step| run_step(step, &[&file, &header]));
        let mut preprocessor = Preprocessor::new(&invocation);
        // A tracer waits for any child.
        let starts_early = history.was_preprocessed && self.invocation.tracer.get().is_none();
        let (mut finished, _) = if starts_early { preprocessor.run_beside(compile) } else { compile() }?;
        let failed = !finished.status.success();
        let listed = invocation.read_depfile(as_bytes(&listing));
        let _ = std::fs::remove_file(&listing);
        // An error will be mended, but a warning may stay.
        let because = |reason: NoPch| Err(if failed { NoPch::Failed.into() } else { reason.into() });
        if failed && invocation.declined_pch(&finished.stderr) {
            return Err(NoPch::NotLoaded.into());
        } else if pch.purpose == Purpose::Broad && (failed || !finished.is_silent()) {
            return Err(NoPch::WarnedWithBroad.into());
        } else if failed && !self.invocation.is_ordinary_failure(&finished) || listed.is_err() {
            return Err(NoPch::Failed.into());
        } else if self.invocation.pch_quirks().highlights_code && finished.stderr.contains(&ESCAPE) {
            return because(NoPch::Colours);
        } else if self.invocation.pch_quirks().renumbers_declarations
            && gcc_numbers::shows_in_messages(&finished.stderr)
        {
            return because(NoPch::MessageInPch);
        } else if watch.tripped(&finished) {
            return Err(NoPch::ReadsClock.into());
        } else if !self.cache.is_intact(pch.file) {
            return Err(NoPch::Evicted.into());
        }
        match self.bare_messages(details, prefix, &finished.stderr, as_bytes(&header), as_bytes(scratch)) {
            Some(messages) => finished.stderr = messages,
            None => return because(NoPch::MessageInPch),
        }

        let listed = listed?;
        let was_read = |path: &BString| {
            listed
                .iter()
                .any(|it| it == without_leading_dots(path) || Stamp::identity_of(it) == Stamp::identity_of(path))
        };
        if let Some(missed) = prefix.entered.iter().find(|header| !was_read(&header.path)) {
            return Err(NoPch::HeaderSkipped.with(&missed.path));
        }
        let (from_pch, listed) = self.split_listing(listed);
        let listed = self.merge(found, listed, steps.complete, &[&header, scratch]);
        let hoisted =
            prefix.directives.iter().filter(|_| pch.purpose == Purpose::Broad).filter_map(|it| it.name.clone());
        let inputs = scan(&listed, &Vec::from_iter(hoisted)).map_err(|declined| match declined.reason {
            // A file that is saved during this compile says nothing about the next.
            Reason::InputChanged => Refusal::from(declined),
            _ => NoPch::Uncached.with(declined),
        })?;
        check_hidden_paths(&from_pch, &listed, &inputs)?;
        let contents = details.facts.iter().filter_map(content).map(|(_, digest)| digest);
        let loaded = Loaded { pch: pch.clone(), details: details.clone(), contents: contents.collect() };
        self.confirm(&mut preprocessor, &loaded, &inputs)?;
        if history.was_preprocessed != preprocessor.was_needed {
            history.was_preprocessed = preprocessor.was_needed;
            history.save(self);
        }
        if !failed && !details.import_files.is_empty() {
            self.correct_checksums(details, &inputs).ok_or(NoPch::Checksums)?;
        }
        inputs.check_texts()?;
        self.invocation.write_depfile(&listed)?;
        Ok(Compiled { finished, listed, inputs, loaded, saved_ms: 0, repaid_ms: 0 })
    }

    /// Gives the object the checksum of each header that an import file has stood for.
    fn correct_checksums(&self, details: &Details, inputs: &Inputs) -> Option<()> {
        let source = inputs.files.iter().find(|file| file.path == self.invocation.source)?;
        let source = Checksum::of_file(&source.path, source.digest, &self.cache.stamps)?;
        let pairs = Vec::from_iter(details.import_files.iter().map(|file| (Checksum::of(&file.text), file.checksum)));
        let path = as_path(&self.invocation.output);
        let mut object = std::fs::read(path).ok()?;
        replace_checksums(&mut object, source, &pairs)?;
        write_in_place(path, &object).ok()
    }

    /// The PCH's files with the source and the entered headers among them, and then the rest. That is
    /// the order in which a bare compile reads them.
    fn merge(
        &self,
        Match { details, prefix, .. }: &Match,
        listed: Vec<BString>,
        with_system: bool,
        ours: &[&Path],
    ) -> Vec<BString> {
        let bare = |path: &BString| BString::from(without_leading_dots(path));
        let mapper = self.invocation.module_mapper().filter(|_| details.lists_mapper).map(|path| (0, path));
        let mut others =
            mapper.into_iter().chain(prefix.entered.iter().map(|it| (it.position, bare(&it.path)))).peekable();
        let mut merged = Vec::new();
        for file in details.listed.iter().filter(|file| with_system || !file.is_system) {
            merged.extend(
                std::iter::from_fn(|| others.next_if(|(position, _)| *position < file.position)).map(|(_, path)| path),
            );
            merged.push(file.path.clone().unwrap_or_else(|| bare(&self.invocation.source)));
        }
        merged.extend(others.map(|(_, path)| path));
        let is_ours = |path: &BString| ours.iter().any(|start| as_path(path).starts_with(start));
        let spelled: foldhash::HashSet<&BString> = merged.iter().collect();
        let rest: Vec<_> = listed.into_iter().filter(|path| !spelled.contains(path) && !is_ours(path)).collect();
        merged.extend(rest);
        merged
    }

    /// clang first lists the files of the PCH, by paths of its own making, and then the source and what that includes.
    fn split_listing(&self, mut listed: Vec<BString>) -> (Vec<BString>, Vec<BString>) {
        let source = without_leading_dots(&self.invocation.source);
        let start =
            listed.iter().position(|path| path == source).filter(|_| self.invocation.pch_quirks().respells_paths);
        let later = listed.split_off(start.unwrap_or(0));
        (listed, later)
    }

    fn learn_from(&self, why: &Refusal, Match { pch, prefix, .. }: &Match, history: &mut PchHistory) {
        match why.reason {
            NoPch::Other | NoPch::OftenInVain | NoPch::StoredWarnings | NoPch::Failed | NoPch::Evicted => return,
            NoPch::NotLoaded => {
                let others = self.other_macros(pch).unwrap_or_default();
                let names: Vec<_> = others.iter().map(MacroFlag::name).collect();
                if !names.is_empty() && self.test_macros(pch, &names) {
                    return;
                }
            }
            _ => history.avoid = Some((pch.file, why.clone())),
        }
        if matches!(
            why.reason,
            NoPch::PrivateFields
                | NoPch::SecondPath
                | NoPch::Concept
                | NoPch::WidenedNamespace
                | NoPch::Renumbered
                | NoPch::Checksums
        ) {
            history.note_too_long(prefix.chain(), why.clone());
        }
        self.amend(pch, |pch| pch.fallbacks += 1);
    }
}

fn content(fact: &Fact) -> Option<(&BString, Digest)> {
    if let Fact::Content { path, digest } = fact { Some((path, *digest)) } else { None }
}

/// clang lists no path twice. So it does not show whether later code names a header by the path that the PCH has made
/// for it, which the bare compiler would then list.
fn check_hidden_paths(from_pch: &[BString], listed: &[BString], inputs: &Inputs) -> Result<(), Refusal> {
    let mut hidden: foldhash::HashSet<&BString> = from_pch.iter().collect();
    listed.iter().for_each(|path| _ = hidden.remove(path));
    // An older clang spells even a header's only path otherwise than the scan.
    let has_two_paths = |digest| inputs.facts.iter().filter_map(content).filter(|it| it.1 == digest).count() > 1;
    for fact in &inputs.facts {
        match fact {
            Fact::Content { path, digest } if hidden.contains(path) && has_two_paths(*digest) => {
                return Err(NoPch::SecondPath.with(path));
            }
            // clang also lists a file that it is only asked about.
            Fact::Exists { path } if hidden.contains(path) => return Err(NoPch::SecondPath.with(path)),
            _ => {}
        }
    }
    Ok(())
}
