//! Builds the PCH for the longest prefix that is safe, and notes why the longer ones are not.

use super::catalogue::{Catalogue, Pch};
use super::examine::Examined;
use super::numbering::Renumbered;
use super::rules::Flaw;
use super::trial::Trial;
use super::witness::{Witness, blamed_directive};
use super::{PchHistory, Prefix, Purpose, Unit, preprocessed};
use crate::bytes::as_bytes;
use crate::compiler::{MacroFlag, presentation};
use crate::depfile::without_leading_dots;
use crate::digest::{Digest, Hasher};
use crate::inputs::text::occurrences;
use crate::inputs::{Inputs, check_all};
use crate::process::{Finished, Stderr, children_cpu};
use crate::reason::pch::{NoPch, Refusal};
use crate::store::Lock;
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use std::path::Path;
use std::time::Duration;

/// One call gives up after precompiling this many prefixes. A later one goes on from there.
const MAX_BUILDS: usize = 8;

/// How an attempt at one prefix ended.
enum Verdict {
    Built,
    /// No PCH may hold it. This was found before anything was compiled.
    Rejected(Digest, Refusal),
    Failed(Flaw),
    /// It may serve other sources, but not this one.
    TooLong(Flaw),
}

impl Unit<'_> {
    /// Held by the one process that builds for the sources that `name` stands for.
    pub(super) fn build_lock(&self, name: Digest) -> Result<Lock> {
        let name = Hasher::new("build lock").add(self.family()).add(name).finish();
        self.cache
            .store
            .folder
            .lock(&format!("pch-{name:.3}"), Duration::ZERO)
            .ok_or_else(|| Refusal::from(NoPch::Building).into())
    }

    /// Builds for the last of `choices` that is safe, unless that has a PCH already.
    pub fn build(&self, choices: &[Prefix], history: &mut PchHistory) -> Result<()> {
        let Some(longest) = choices.last() else { return Ok(()) };
        let _lock = self.build_lock(longest.chains[0])?;
        let scratch = self.cache.store.folder.scratch()?;
        let (mut trial, mut builds, mut bisects) = (None, 0, false);
        while builds < MAX_BUILDS {
            let catalogue = Catalogue::load(&self.cache.store);
            let allowed = self.allowed(choices, &catalogue, history).0;
            let best = self.find(&allowed, &catalogue).ok();
            let longer = allowed.rsplit(|prefix| best.as_ref().is_some_and(|best| best.prefix == **prefix)).next();
            let Some(longer @ [.., last]) = longer else { break };
            let prefix = if bisects { longer[longer.len() / 2] } else { last };
            let trial = match &mut trial {
                Some(trial) => trial,
                None => trial.insert(Trial::new(self, prefix, scratch.path())?),
            };
            let examined = self.examine(prefix, scratch.path())?;
            let facts = examined.inputs.facts.clone();
            let (chain, why) = match self.attempt(prefix, examined, trial, scratch.path())? {
                Verdict::Built => {
                    builds += 1;
                    continue;
                }
                Verdict::TooLong(flaw) => {
                    self.note_too_long(prefix, flaw, history);
                    continue;
                }
                Verdict::Rejected(chain, why) => (chain, why),
                Verdict::Failed(flaw) => {
                    trial.check_unedited()?;
                    // A difference does not say which header is to blame.
                    (builds, bisects) = (builds + 1, bisects || builds > 0 && flaw.directive == prefix.last());
                    if flaw.why.reason == NoPch::Renumbered {
                        self.note_too_long(prefix, flaw, history);
                        continue;
                    }
                    (prefix.chains[flaw.directive], self.describe(prefix, flaw))
                }
            };
            log::debug!("no PCH: {why}");
            self.save_rejection(chain, facts, why)?;
            Catalogue::reject(&self.cache.store, (self.family(), chain));
        }
        Ok(())
    }

    fn note_too_long(&self, prefix: &Prefix, flaw: Flaw, history: &mut PchHistory) {
        log::debug!("no PCH: {}", flaw.why);
        history.note_too_long(prefix.chains[flaw.directive.min(prefix.last())], flaw.why);
        history.save(self);
    }

    /// The cheap checks come first.
    fn attempt(&self, prefix: &Prefix, mut examined: Examined, trial: &mut Trial, scratch: &Path) -> Result<Verdict> {
        let rejected = |flaw: Flaw| Ok(Verdict::Rejected(prefix.chains[flaw.directive], self.describe(prefix, flaw)));
        if let Some(flaw) = examined.flaw.take() {
            return rejected(flaw);
        } else if let Some(why) = self.conflict_with_entered(prefix, &examined.inputs, scratch)? {
            return Ok(Verdict::Rejected(prefix.site(), why));
        }
        let passes = preprocessed::read(&examined.preprocessed);
        let alone = Vec::from_iter(passes.iter().take(2).flat_map(|pass| &pass.lines).copied());
        let later = match trial.lines_after(prefix, &alone) {
            Ok(later) => later,
            Err(flaw) => return trial.check_unedited().and_then(|()| rejected(flaw)),
        };
        // What the user forces in by name may change the object.
        let is_exact = prefix.purpose.is_exact();
        if is_exact {
            if let Err(flaw) = trial.check_later_code(&examined.details, &alone, &later) {
                return Ok(Verdict::TooLong(flaw));
            }
            trial.compile_bare()?;
        }
        let built = self.precompile(prefix, examined, Some(&*trial).filter(|_| is_exact), scratch)?;
        Ok(built.map_or_else(Verdict::Failed, |()| Verdict::Built))
    }

    pub(super) fn describe(&self, prefix: &Prefix, flaw: Flaw) -> Refusal {
        let text = prefix.directives[flaw.directive].text.replace(self.respelled_folder(), "");
        Refusal { directive: Some(text.as_bstr().to_string()), ..flaw.why }
    }

    /// The compiler reads the entered headers after the PCH, so the PCH must know nothing of them.
    fn conflict_with_entered(&self, prefix: &Prefix, inputs: &Inputs, scratch: &Path) -> Result<Option<Refusal>> {
        let Some(innermost) = prefix.entered.last() else { return Ok(None) };
        let is_entered = |digest| prefix.entered.iter().any(|header| header.digest == digest);
        let guards: Vec<_> = prefix.guards().collect();
        let conflicts = inputs.files.iter().any(|file| is_entered(file.digest))
            || !guards.is_empty()
                && self.reads_any(&prefix.text(), &self.invocation.macro_flags(), &guards, scratch)?;
        Ok(conflicts.then(|| NoPch::KnowsEnteredHeader.with(&innermost.path)))
    }

    /// The command line's macros that the prefix may read. The rest can differ from use to use.
    fn macros_read(&self, prefix: &Prefix, inputs: &Inputs, scratch: &Path) -> Result<Vec<MacroFlag>> {
        let all = self.invocation.macro_flags();
        let is_mentioned = |flag: &&MacroFlag| {
            let mut texts = inputs.files.iter().map(|file| file.text()).chain(all.iter().map(MacroFlag::body));
            flag.name().is_empty() || texts.any(|text| occurrences(text, flag.name()).next().is_some())
        };
        let (read, unread): (Vec<_>, Vec<_>) = all.iter().partition(is_mentioned);
        let read: Vec<_> = read.into_iter().cloned().collect();
        let names: Vec<_> = unread.iter().map(|flag| flag.name()).collect();
        // A name that stands nowhere can still be pasted together.
        let can_drop = !names.is_empty()
            && prefix.purpose != Purpose::Generated
            && !self.invocation.has_macro_debug_info()
            && !self.reads_any(&prefix.text(), &read, &names, scratch)?;
        Ok(if can_drop { read } else { all })
    }

    /// Builds the PCH of a prefix that was examined, and adds it to the catalogue if it passes its witness and `trial`.
    pub(super) fn precompile(
        &self,
        prefix: &Prefix,
        Examined { inputs, mut details, mut replay, preprocessed, .. }: Examined,
        trial: Option<&Trial>,
        scratch: &Path,
    ) -> Result<Result<(), Flaw>> {
        let cpu_before = children_cpu().saturating_sub(trial.map_or(Duration::ZERO, Trial::bare_cpu));
        let macros = self.macros_read(prefix, &inputs, scratch)?;
        let witness = Witness::new(self, prefix, &macros, scratch)?;
        if let Some(flaw) = witness.early_flaw() {
            return Ok(Err(flaw));
        }
        let has_consteval = || occurrences(&preprocessed, b"consteval").next().is_some();
        if self.invocation.pch_quirks().leaves_out_tables
            && has_consteval()
            && self.has_escalated_function(prefix, &macros, scratch)?
        {
            return Ok(Err(Flaw::new(prefix.last(), NoPch::Escalated)));
        }
        // clang looks for the header again whenever it loads the PCH.
        std::fs::write(scratch.join("header"), replay.precompiled_text(prefix))?;
        let header = self.cache.store.adopt_plain(&scratch.join("header"))?;
        let (header_path, output, depfile) =
            (self.cache.store.path(header), scratch.join("pch"), scratch.join("built"));
        let mut command = self.invocation.precompile_command(&macros, &header_path, &output, &depfile);
        if prefix.purpose == Purpose::Broad {
            command = command.args(self.invocation.instantiation_flag());
        }
        // If the cache has lost the header meanwhile, that is to blame and not the prefix.
        let check_header = || if self.cache.is_intact(header.key) { Ok(()) } else { Err(NoPch::Evicted.with("")) };
        let finished = command.args(self.spelling_flags()).capture(Stderr::LikeOurs)?;
        check_header()?;
        let size = output.metadata().map_or(0, |status| status.len());
        if let Some(reason) = self.fault_of_build(prefix, &finished, as_bytes(&header_path)) {
            return Ok(Err(Flaw::new(blamed_directive(&finished.stderr, as_bytes(&header_path), prefix), reason)));
        } else if self.config.max_size > 0 && size > self.config.max_size / 2 {
            return Ok(Err(Flaw::new(prefix.last(), NoPch::TooLarge)));
        }
        if replay.has_options {
            self.replay_option_macros(prefix, (&output, &macros), &mut replay, scratch)?;
        }
        details.replay = replay.header();
        let loading = self.loading_flags(&output, &details, scratch)?;
        let checked = witness.check(&loading, &finished.stderr)?;
        check_header()?;
        let mut gain_ms;
        (gain_ms, details.renumbered) = match checked {
            Ok(measured) => measured,
            Err(flaw) => return Ok(Err(flaw)),
        };
        if !prefix.purpose.is_exact() {
            // A source saves about a third of what it takes to precompile.
            (gain_ms, details.renumbered) = (finished.cpu.as_millis() as u64 / 3, Renumbered::None);
        }

        let own = self.invocation.read_depfile(as_bytes(&depfile)).ok().context("the compiler wrote no depfile")?;
        let folder = self.respelled_folder();
        let own: Vec<_> =
            own.iter().map(|path| without_leading_dots(path.strip_prefix(&folder[..]).unwrap_or(path))).collect();
        for listed in &mut details.listed {
            listed.is_system = listed.path.as_ref().is_some_and(|path| !own.contains(&path.as_slice()));
        }
        (details.warnings, details.presentation) = (finished.stderr.into(), presentation());
        details.lists_mapper = witness.lists_mapper();
        let as_bare =
            |printed: &[u8]| self.bare_messages(&details, prefix, printed, as_bytes(&header_path), as_bytes(scratch));
        let invocation = self.invocation.with_pch(&loading, scratch).map_err(Refusal::from)?;
        if let Some(trial) = trial
            && !trial.passes(&invocation, as_bare)?
        {
            check_header()?;
            let is_own_fault = trial.bare_outputs().any(|object| details.renumbered.shows_in(object));
            return Ok(Err(Flaw::new(
                prefix.last(),
                if is_own_fault { NoPch::Renumbered } else { NoPch::OtherObject },
            )));
        }
        ensure!(check_all(&details.facts, &self.cache.stamps).is_ok(), "a header changed while it was precompiled");
        let file = self.cache.store.adopt_plain(&output)?.key;
        self.cache.mark_intact(file);
        let pch = Pch {
            family: self.family(),
            chain: prefix.chain(),
            purpose: prefix.purpose,
            directives: prefix.directives.iter().map(|directive| directive.text.clone()).collect(),
            compiler: self.invocation.command.program.clone(),
            macros: macros.clone(),
            tested_macros: prefix.guards().map(|guard| (guard.into(), false)).collect(),
            file,
            header: header.key,
            size,
            text_bytes: inputs.files.iter().map(|file| file.stamp.size()).sum(),
            build_ms: children_cpu().saturating_sub(cpu_before).as_millis() as u64,
            gain_ms,
            ..Pch::default()
        };
        self.save_details(&pch, details)?;
        Catalogue::add(&self.cache.store, pch);
        Ok(Ok(()))
    }

    fn fault_of_build(&self, prefix: &Prefix, finished: &Finished, header: &[u8]) -> Option<NoPch> {
        let is_about_header = |line: &[u8]| line.contains_str(header) && !line.contains_str("from ");
        let can_be_replayed = matches!(prefix.purpose, Purpose::Automatic | Purpose::Forced)
            && !finished.stderr.contains_str(self.respelled_folder())
            && finished.stdout.is_empty()
            && !finished.stderr.lines().any(is_about_header);
        if !finished.status.success() {
            Some(NoPch::Incomplete)
        } else if !finished.is_silent() && !can_be_replayed {
            Some(NoPch::Warning)
        } else {
            None
        }
    }
}
