//! Compiles with a PCH, and makes the messages and the depfile those of the bare compiler.

use super::catalogue::{Pch, plain};
use super::find::Match;
use super::{Compile, PchHistory, Purpose, Scan};
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{ClockWatch, MacroFlag, presentation};
use crate::depfile::without_leading_dots;
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs, SourceFile, Stamp};
use crate::process::Finished;
use bstr::BString;
use std::path::Path;

/// It starts each change of colour.
const ESCAPE: u8 = 0x1b;

/// The PCH that a compile used.
pub struct Loaded {
    pub(super) pch: Pch,
    pub(super) respelled: Vec<BString>,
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

/// Why a compile must run without the PCH.
enum Setback {
    /// The compiler would not load it.
    Declined,
    /// It compiled, but the bare compiler might have given something else, and will next time too.
    Doubt(String),
    Other(String),
}

impl<E: std::fmt::Display> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Other(error.to_string())
    }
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

impl Compile<'_> {
    /// On `Err`, which says why, nothing was printed and the compile must run without a PCH.
    pub fn run_with_pch(
        &self,
        found: &Match,
        history: &mut PchHistory,
        scratch: &Path,
        scan: Scan,
    ) -> Result<Compiled, String> {
        let pch = &found.pch;
        if let Some((_, reason)) = history.avoid.as_ref().filter(|(avoided, _)| *avoided == pch.file) {
            return Err(format!("last time {reason}"));
        }
        let mut compiled = self.load(found, scratch, scan).map_err(|setback| self.learn_from(setback, pch, history))?;
        let cpu_ms = compiled.finished.cpu.as_millis() as u64;
        compiled.saved_ms =
            history.bare_cpu_ms.map_or(pch.gain_ms, |bare| bare.saturating_sub(cpu_ms)).min(pch.build_ms);
        compiled.repaid_ms = compiled.saved_ms.min(pch.build_ms.saturating_sub(pch.saved_ms));
        self.amend(pch, |pch| (pch.uses, pch.saved_ms) = (pch.uses + 1, pch.saved_ms + compiled.saved_ms));
        Ok(compiled)
    }

    fn load(&self, found: &Match, scratch: &Path, scan: Scan) -> Result<Compiled, Setback> {
        let Match { pch, details, prefix } = found;
        // A compile that runs twice loses about what two others gain.
        if pch.fallbacks >= 3 && 2 * pch.fallbacks > pch.uses {
            return Err("too many compiles with this PCH had to run again without it".into());
        }
        if !details.warnings.is_empty() && details.presentation != presentation() {
            return Err("the PCH's warnings were stored for another terminal or locale".into());
        }
        let header = self.cache.store.path(plain(pch.header));
        if self.bare_messages(found, b"", as_bytes(&header), as_bytes(scratch)).is_none() {
            return Err("the PCH's warnings have an include chain that cannot be shown as the compiler shows it".into());
        }
        let invocation = self.invocation.with_pch(&self.cache.store.path(plain(pch.file)), scratch)?;
        let listing = scratch.join("listing");
        let steps = invocation.steps(self.config, as_bytes(&listing));
        let mut command = steps.compile.clone();
        let watch = ClockWatch::start(self.toolchain.clock, &mut command)?;
        let (mut finished, _) = steps.run(&invocation, &command)?;
        let failed = !finished.status.success();
        let listed = invocation.read_depfile(as_bytes(&listing));
        let _ = std::fs::remove_file(&listing);
        if failed && invocation.declined_pch(&finished.stderr) {
            return Err(Setback::Declined);
        } else if pch.purpose == Purpose::Broad && (failed || !finished.is_silent()) {
            return Err(Setback::Doubt(
                "it failed or warned with the broad PCH, so it was compiled again without".into(),
            ));
        } else if failed && !self.invocation.is_ordinary_failure(&finished) || listed.is_err() {
            return Err("it failed in a way that the PCH may have caused".into());
        } else if self.invocation.pch_quirks().highlights_code && finished.stderr.contains(&ESCAPE) {
            let reason = "a PCH would take colours from its messages, so it was compiled again without";
            return Err(if failed { reason.into() } else { Setback::Doubt(reason.into()) });
        } else if watch.tripped(&finished) {
            return Err(Setback::Doubt("it read the clock, so it was compiled again without the PCH".into()));
        } else if !self.is_intact(plain(pch.file)) {
            return Err("the PCH was damaged or evicted while it was in use".into());
        }
        finished.stderr = match self.bare_messages(found, &finished.stderr, as_bytes(&header), as_bytes(scratch)) {
            Some(messages) => messages,
            None if failed => {
                return Err("its errors lead into a header under the PCH, so it was compiled again without".into());
            }
            None => {
                return Err(Setback::Doubt(
                    "it warned about a header under the PCH, so it was compiled again without".into(),
                ));
            }
        };

        let listed = listed?;
        let was_read = |path: &BString| {
            listed
                .iter()
                .any(|it| it == without_leading_dots(path) || Stamp::identity_of(it) == Stamp::identity_of(path))
        };
        if let Some(missed) = prefix.entered.iter().find(|header| !was_read(&header.path)) {
            return Err(Setback::Doubt(format!("the compiler did not read {}", missed.path)));
        }
        let listed = self.merge(found, listed, steps.complete, &[&header, &scratch.join("prefix.h")]);
        let hoisted =
            prefix.directives.iter().filter(|_| pch.purpose == Purpose::Broad).filter_map(|it| it.name.clone());
        let inputs =
            scan(&listed, &Vec::from_iter(hoisted)).map_err(|declined| Setback::Doubt(format!("it {declined}")))?;
        let contents = details
            .facts
            .iter()
            .filter_map(|fact| if let Fact::Content { digest, .. } = fact { Some(*digest) } else { None });
        let loaded = Loaded { pch: pch.clone(), respelled: details.respelled.clone(), contents: contents.collect() };
        if let Some(doubt) = self.doubt(&loaded, &inputs) {
            return Err(Setback::Doubt(doubt));
        }
        self.invocation.write_depfile(&listed)?;
        Ok(Compiled { finished, listed, inputs, loaded, saved_ms: 0, repaid_ms: 0 })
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
        let spelled: foldhash::HashSet<&BString> = merged.iter().collect();
        let mut rest: Vec<_> =
            listed.into_iter().filter(|path| !spelled.contains(path) && !ours.contains(&as_path(path))).collect();
        if self.invocation.pch_quirks().respells_paths && !rest.is_empty() {
            let known: foldhash::HashSet<_> = merged.iter().map(|path| Stamp::identity_of(path)).collect();
            rest.retain(|path| !known.contains(&Stamp::identity_of(path)));
        }
        merged.extend(rest);
        merged
    }

    fn learn_from(&self, setback: Setback, pch: &Pch, history: &mut PchHistory) -> String {
        match setback {
            Setback::Other(reason) => reason,
            Setback::Declined => {
                let others = self.other_macros(pch).unwrap_or_default();
                let names: Vec<_> = others.iter().map(MacroFlag::name).collect();
                if names.is_empty() || !self.test_macros(pch, &names) {
                    self.amend(pch, |pch| pch.fallbacks += 1);
                }
                "the compiler declined the PCH".into()
            }
            Setback::Doubt(reason) => {
                history.avoid = Some((pch.file, reason.clone()));
                self.amend(pch, |pch| pch.fallbacks += 1);
                reason
            }
        }
    }
}
