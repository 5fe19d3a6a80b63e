//! Compiles with a PCH, and makes the warnings and the depfile those of the bare compiler.

use super::catalogue::{Catalogue, Pch, plain};
use super::find::Match;
use super::{Compile, PchHistory, Prefix};
use crate::bytes::{as_bytes, as_path, concat, split_path};
use crate::compiler::{ClockWatch, MacroFlag, presentation};
use crate::config::PchMode;
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs, Stamp};
use crate::process::Finished;
use bstr::{BString, ByteSlice};
use std::path::Path;

/// A compile that went through with a PCH.
pub struct Loaded {
    pub finished: Finished,
    pub listed: Vec<BString>,
    pub name: String,
    pub saved_ms: u64,
    /// How many directives the PCH held.
    pub length: usize,
    file: Digest,
}

impl Compile<'_> {
    /// On `Err`, which says why, nothing was printed and the compile must run without a PCH.
    pub fn run_with_pch(
        &self,
        prefix: &Prefix,
        pch_history: &mut PchHistory,
        scratch: &Path,
    ) -> Result<Loaded, String> {
        let mut found = self.find(prefix, &Catalogue::load(self.store));
        let builds_now = (prefix.forced || self.config.pch == PchMode::Eager) && !self.config.read_only;
        if builds_now && !found.as_ref().is_ok_and(|found| found.length == prefix.directives.len()) {
            found = match self.build(prefix) {
                Ok(()) => self.find(prefix, &Catalogue::load(self.store)),
                Err(error) => found.map_err(|_| format!("{error:#}")),
            };
        }
        let found = found?;
        if pch_history.avoid == Some(found.pch.file) {
            return Err("with the PCH it had to be compiled again last time, as when it warns about a header".into());
        }
        let mut loaded =
            self.load(prefix, &found, scratch).map_err(|setback| self.learn_from(setback, &found.pch, pch_history))?;
        let cpu_ms = loaded.finished.cpu.as_millis() as u64;
        let typical = found.pch.saved_ms.checked_div(found.pch.uses).unwrap_or(found.pch.build_ms / 2);
        loaded.saved_ms =
            pch_history.bare_cpu_ms.map_or(typical, |bare| bare.saturating_sub(cpu_ms)).min(found.pch.build_ms);
        self.amend(&found.pch, |pch| (pch.uses, pch.saved_ms) = (pch.uses + 1, pch.saved_ms + loaded.saved_ms));
        Ok(loaded)
    }

    /// The last check of a compile with a PCH, once its inputs are traced. A bare gcc skips a copy of
    /// a `#pragma once` header only if their times agree too, but under a PCH it always does.
    pub fn confirm(&self, loaded: &Loaded, inputs: &Inputs, pch_history: &mut PchHistory) -> Result<(), String> {
        let Some(Fact::Twins { paths: [one, other], .. }) =
            inputs.facts.iter().find(|fact| matches!(fact, Fact::Twins { same_time: false, .. }))
        else {
            return Ok(());
        };
        pch_history.avoid = Some(loaded.file);
        Err(format!("a PCH could take {one} and {other} for one file"))
    }

    fn load(&self, prefix: &Prefix, Match { pch, details, length }: &Match, scratch: &Path) -> Result<Loaded, Setback> {
        if pch.fallbacks >= 3 && pch.fallbacks > pch.uses {
            return Err(Setback::Other("most compiles with this PCH had to run again without it".into()));
        }
        if !details.warnings.is_empty() && details.presentation != presentation() {
            return Err(Setback::Other("the PCH's warnings were stored for another terminal or locale".into()));
        }
        let other = |error: &dyn std::fmt::Display| Setback::Other(error.to_string());
        let invocation =
            self.invocation.with_pch(&self.store.path(plain(pch.file)), scratch).map_err(|error| other(&error))?;
        let steps = invocation.steps(self.config, as_bytes(&scratch.join("listing")));
        let mut command = steps.compile.clone();
        let watch = ClockWatch::start(self.toolchain.clock, &mut command).map_err(|error| other(&error))?;
        let (mut finished, listed) = steps.run(&invocation, &command).map_err(|error| other(&error))?;
        let listed = match listed {
            Err(_) if invocation.declined_pch(&finished.stderr) => return Err(Setback::Declined(prefix.cut(*length))),
            Err(_) => return Err(other(&"errors must come from a bare compile")),
            Ok(_) if watch.tripped(&finished) => return Err(Setback::Doubt),
            Ok(listed) => listed,
        };
        if !self.is_intact(plain(pch.file)) {
            return Err(other(&"the PCH was damaged or evicted while it was in use"));
        }
        let header = self.store.path(plain(pch.header));
        let names_header = |path: &BString| finished.stderr.contains_str(concat(&[b"/", split_path(path).1, b":"]));
        let about_prefix = !finished.stderr.is_empty()
            && (details.all_headers.iter().any(names_header)
                || names_header(&as_bytes(&header).into())
                || finished.stderr.contains_str(as_bytes(scratch)));
        if about_prefix || !invocation.warnings_join(&details.warnings, &finished.stderr) {
            return Err(Setback::Doubt);
        }
        finished.stderr.splice(..0, self.replay(&details.warnings, as_bytes(&header), prefix));
        let in_pch = if steps.complete { &details.all_headers } else { &details.user_headers };
        let listed = self.merge(in_pch, listed, &[&header, &scratch.join("prefix.h")]);
        self.invocation.write_depfile(&listed).map_err(|error| other(&error))?;
        Ok(Loaded { finished, listed, name: pch.name(), saved_ms: 0, length: *length, file: pch.file })
    }

    /// The PCH's warnings, with include chains that end in the source.
    fn replay(&self, warnings: &[u8], header: &[u8], prefix: &Prefix) -> Vec<u8> {
        let place = |line: usize| match prefix.forced {
            true => self.invocation.pch_quirks().forced_include_place.into(),
            false => concat(&[&self.invocation.source, format!(":{line}").as_bytes()]),
        };
        // From the last, so that line 1 is not taken for the start of line 12.
        let numbered = prefix.directives.iter().enumerate().rev().filter(|_| !warnings.is_empty());
        numbered.fold(warnings.to_vec(), |text, (n, directive)| {
            text.replace(concat(&[header, format!(":{}", n + 1).as_bytes()]), place(directive.line))
        })
    }

    /// The source, the PCH's headers, then the rest: the order in which a bare compile reads them.
    fn merge(&self, in_pch: &[BString], listed: Vec<BString>, ours: &[&Path]) -> Vec<BString> {
        let source = BString::from(crate::depfile::without_leading_dots(&self.invocation.source));
        let mut merged = [&[source], in_pch].concat();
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

    fn learn_from(&self, setback: Setback, pch: &Pch, pch_history: &mut PchHistory) -> String {
        match setback {
            Setback::Other(reason) => reason,
            Setback::Declined(prefix) => {
                let others = self.other_macros(pch).unwrap_or_default();
                let names: Vec<_> = others.iter().map(MacroFlag::name).collect();
                if names.is_empty() || !self.test_macros(pch, &prefix, &names) {
                    self.amend(pch, |pch| pch.fallbacks += 1);
                }
                "the compiler declined the PCH".into()
            }
            Setback::Doubt => {
                pch_history.avoid = Some(pch.file);
                self.amend(pch, |pch| pch.fallbacks += 1);
                "with the PCH it warned about a header or read the clock, so it was compiled again without".into()
            }
        }
    }
}

enum Setback {
    Declined(Prefix),
    /// It compiled, but the bare compiler might have printed something else.
    Doubt,
    Other(String),
}
