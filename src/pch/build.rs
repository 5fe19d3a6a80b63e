//! Builds the PCH for as much of a prefix as is safe, and rejects the rest.

use super::catalogue::{Catalogue, Details, Pch, RejectedPrefix, plain};
use super::examine::{self, Flaw, Hazards};
use super::{Compile, Prefix};
use crate::bytes::{as_bytes, concat, join, split_path};
use crate::compiler::{ClockWatch, MacroFlag, presentation};
use crate::inputs::text::occurrences;
use crate::inputs::{self, Inputs, Listing, Moment, Reading, Unscanned, check_all};
use crate::process::{Finished, Stderr};
use crate::store::Lock;
use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};
use std::path::Path;
use std::time::Duration;

const PROBE_HEADER: &str = "sdfg-launch-prefix.h";

/// A prefix that has been through the preprocessor.
struct Examined {
    inputs: Inputs,
    listed: Vec<BString>,
    flaw: Option<Flaw>,
}

impl Compile<'_> {
    /// Held by the one process that builds for sources that start like this.
    pub(super) fn build_lock(&self, prefix: &Prefix) -> Option<Lock> {
        self.store.folder.lock(&format!("pch-{:.3}", prefix.chains(self.family()).first()?), Duration::ZERO)
    }

    /// Does nothing if another process is at it, or has been.
    pub fn build(&self, prefix: &Prefix) -> Result<()> {
        let _lock = self.build_lock(prefix).context("another process is building its PCH")?;
        let scratch = self.store.folder.scratch()?;
        let mut prefix = prefix.clone();
        loop {
            let catalogue = Catalogue::load(self.store);
            prefix = self.before_rejection(&prefix, &catalogue).0;
            if prefix.directives.is_empty()
                || self.find(&prefix, &catalogue).is_ok_and(|found| found.length == prefix.directives.len())
            {
                return Ok(());
            }
            let Examined { inputs, listed, flaw } = self.examine(&prefix, scratch.path())?;
            let details = Details { facts: inputs.facts.clone(), all_headers: listed, ..Details::default() };
            let flaw = match flaw {
                Some(flaw) => flaw,
                None => match self.precompile(&prefix, &inputs, details, scratch.path())? {
                    Some(reason) => Flaw { directive: prefix.directives.len() - 1, reason },
                    None => return Ok(()),
                },
            };
            let reason = format!("`{}` {}", prefix.directives[flaw.directive].text, flaw.reason);
            log::debug!("no PCH: {reason}");
            let details = Details { facts: inputs.facts, ..Details::default() }.save(self.store)?;
            Catalogue::reject(
                self.store,
                RejectedPrefix { chain: prefix.chains(self.family())[flaw.directive], details, reason },
            );
            prefix = prefix.cut(flaw.directive);
        }
    }

    /// Preprocesses the probe header, with only these of the command line's macros. Also says
    /// whether that read the clock.
    fn preprocess(&self, macros: &[MacroFlag], scratch: &Path) -> Result<(Finished, bool)> {
        let header = scratch.join(PROBE_HEADER);
        let mut command = self.invocation.examine_command(macros, &header, &scratch.join("examined"));
        let watch = ClockWatch::start(self.toolchain.clock, &mut command)?;
        let finished = command.capture(Stderr::NoTerminal)?;
        let read_clock = watch.tripped(&finished);
        Ok((finished, read_clock))
    }

    fn examine(&self, prefix: &Prefix, scratch: &Path) -> Result<Examined> {
        std::fs::write(scratch.join(PROBE_HEADER), examine::probe_text(prefix, &[], !prefix.forced))?;
        let started = Moment::now();
        started.wait_until_past();
        let (finished, read_clock) = self.preprocess(&self.invocation.macro_flags(), scratch)?;
        let header: BString = as_bytes(&scratch.join(PROBE_HEADER)).into();
        let mut listed = self
            .invocation
            .read_depfile(as_bytes(&scratch.join("examined")))
            .ok()
            .context("its first headers do not preprocess")?;
        listed.retain(|path| !path.ends_with_str(PROBE_HEADER));
        let reading = Reading { source: header, ..self.invocation.reading(self.toolchain) };
        let mut inputs = match inputs::scan(&reading, Listing { files: &listed, complete: true }, self.stamps, started)
        {
            Ok(inputs) if !inputs.found_gch => inputs,
            Err(Unscanned::Declined(declined)) => bail!("one of its first headers {declined}"),
            _ => bail!("it has a PCH of its own"),
        };
        inputs.facts.retain_mut(|fact| !fact.paths_mut()[0].starts_with(as_bytes(scratch)));

        let mut texts = vec![(concat(&[PROBE_HEADER.as_bytes(), b"\""]), "__BASE_FILE__")];
        let respelled_from = prefix.directives.iter().position(|directive| directive.respelled);
        texts.extend(respelled_from.map(|_| (concat(&[b"\"", &self.respelled_folder()]), "__FILE__")));
        let all_respelled = self.invocation.pch_quirks().respells_paths
            && listed.iter().any(|path| !path.starts_with(b"/") || path.contains_str("/./"));
        let asks_for_path = |directive, code: &[u8]| {
            (all_respelled || respelled_from.is_some_and(|first| first <= directive))
                && self.invocation.asks_where_it_is(code)
        };
        let hazards = Hazards {
            texts,
            asks_for_path: &asks_for_path,
            forgets_diagnostic_pragmas: self.invocation.pch_quirks().forgets_diagnostic_pragmas,
        };
        let last = |reason: &str| Flaw { directive: prefix.directives.len() - 1, reason: reason.into() };
        let mentions_clock = inputs.files.iter().any(|file| self.toolchain.clock.slips_past(&file.text));
        let flaw = examine::find_flaw(prefix, &finished.stdout, &hazards)
            .or_else(|| (!finished.status.success()).then(|| last("fails when it is included twice")))
            .or_else(|| (read_clock || mentions_clock).then(|| last("follows a header that reads the clock")))
            .or_else(|| self.lost_state(&inputs).map(|word| last(&format!("follows a header with `{word}`"))))
            .or_else(|| {
                (all_respelled && !prefix.forced)
                    .then(|| last("follows a header whose path the PCH would spell differently"))
            })
            .or_else(|| self.forgets_macro_warnings(&inputs).then(|| last("follows a header that deprecates a macro")))
            .or_else(|| leaves_macro_pushed(&inputs).then(|| last("follows a header that leaves a macro pushed")));
        Ok(Examined { inputs, listed, flaw })
    }

    /// A word in the project's own headers that may leave state which a PCH loses.
    fn lost_state(&self, inputs: &Inputs) -> Option<&'static str> {
        let is_own = |path: &BString| !self.toolchain.folders.iter().any(|folder| path.starts_with(folder));
        let words = ["include_next", "__COUNTER__", "concept ", "optimize", "((pure))", "source_location"];
        let mut own = inputs.files.iter().filter(|file| is_own(&file.path));
        own.find_map(|file| {
            words
                .into_iter()
                .chain(self.invocation.warns_of_private_fields().then_some("class "))
                .find(|word| file.text.contains_str(word))
        })
    }

    fn forgets_macro_warnings(&self, inputs: &Inputs) -> bool {
        let pragmas = self.invocation.pch_quirks().lost_pragmas;
        inputs.files.iter().any(|file| pragmas.iter().any(|pragma| file.text.contains_str(pragma)))
    }

    /// How the PCH spells the folder of a source that was named by a relative path.
    fn respelled_folder(&self) -> BString {
        join(&join(self.cwd, split_path(&self.invocation.source).0), b"")
    }

    /// The command line's macros that the prefix may read. The rest can differ from use to use.
    fn macros_read(&self, prefix: &Prefix, inputs: &Inputs, scratch: &Path) -> Result<Vec<MacroFlag>> {
        let all = self.invocation.macro_flags();
        let is_mentioned = |flag: &&MacroFlag| {
            let mut texts = inputs.files.iter().map(|file| file.text.as_slice()).chain(all.iter().map(MacroFlag::body));
            flag.name().is_empty() || texts.any(|text| occurrences(text, flag.name()).next().is_some())
        };
        let (read, unread): (Vec<_>, Vec<_>) = all.iter().partition(is_mentioned);
        let read: Vec<_> = read.into_iter().cloned().collect();
        let names: Vec<_> = unread.iter().map(|flag| flag.name()).collect();
        // A name that stands nowhere can still be pasted together.
        let can_drop = !names.is_empty()
            && !self.invocation.has_macro_debug_info()
            && !self.reads_any(prefix, &read, &names, scratch)?;
        Ok(if can_drop { read } else { all })
    }

    pub(super) fn reads_any(
        &self,
        prefix: &Prefix,
        macros: &[MacroFlag],
        names: &[&[u8]],
        scratch: &Path,
    ) -> Result<bool> {
        std::fs::write(scratch.join(PROBE_HEADER), examine::probe_text(prefix, names, false))?;
        let (finished, _) = self.preprocess(macros, scratch)?;
        Ok(!finished.status.success() || finished.stderr.contains_str("poison"))
    }

    /// Returns why the prefix must be shorter, if it must.
    fn precompile(
        &self,
        prefix: &Prefix,
        inputs: &Inputs,
        mut details: Details,
        scratch: &Path,
    ) -> Result<Option<String>> {
        let macros = self.macros_read(prefix, inputs, scratch)?;
        // clang looks for the header again whenever it loads the PCH.
        std::fs::write(scratch.join("header"), prefix.text())?;
        let header = self.store.adopt_plain(&scratch.join("header"))?;
        let (header_path, output, depfile) = (self.store.path(header), scratch.join("pch"), scratch.join("built"));
        let finished =
            self.invocation.precompile_command(&macros, &header_path, &output, &depfile).capture(Stderr::LikeOurs)?;
        let shown_header = as_bytes(&header_path);
        let is_respelled = prefix.directives.iter().any(|directive| directive.respelled);
        let cannot_be_replayed = |line: &[u8]| line.contains_str(shown_header) && !line.contains_str("from ");
        let size = output.metadata().map_or(0, |status| status.len());
        if !finished.status.success() {
            return Ok(Some("does not compile without what follows it".into()));
        } else if !finished.stdout.is_empty()
            || finished.stderr.lines().any(cannot_be_replayed)
            || is_respelled && !finished.is_silent()
        {
            return Ok(Some("draws a warning that could not be shown as the compiler shows it".into()));
        } else if !prefix.forced && self.invocation.pch_reorders_code(&macros, &header_path, &output)? {
            return Ok(Some("defines things that a PCH would emit or initialise in another order".into()));
        } else if self.config.max_size > 0 && size > self.config.max_size / 2 {
            return Ok(Some("would take more than half of max_size as a PCH".into()));
        }
        ensure!(check_all(&details.facts, self.stamps).is_ok(), "a header changed while it was precompiled");
        details.user_headers =
            self.invocation.read_depfile(as_bytes(&depfile)).ok().context("the compiler wrote no depfile")?;
        details.user_headers.retain(|path| path != shown_header);
        let folder = self.respelled_folder();
        for path in details
            .all_headers
            .iter_mut()
            .chain(&mut details.user_headers)
            .filter(|path| is_respelled && path.starts_with(&folder))
        {
            *path = crate::depfile::without_leading_dots(&path[join(self.cwd, b"").len()..]).into();
        }
        (details.warnings, details.presentation) = (finished.stderr.into(), presentation());
        let file = self.store.adopt_plain(&output)?.key;
        self.mark_intact(plain(file));
        let pch = Pch {
            chain: *prefix.chains(self.family()).last().context("the prefix is empty")?,
            directives: prefix.directives.iter().map(|directive| directive.text.clone()).collect(),
            compiler: self.invocation.command.program.clone(),
            macros,
            tested_macros: Vec::new(),
            file,
            header: header.key,
            details: details.save(self.store)?,
            size,
            build_ms: finished.cpu.as_millis() as u64,
            uses: 0,
            saved_ms: 0,
            fallbacks: 0,
            wasted: 0,
        };
        Catalogue::add(self.store, pch);
        Ok(None)
    }
}

/// clang's PCH forgets `#pragma push_macro`.
fn leaves_macro_pushed(inputs: &Inputs) -> bool {
    let mut balance: foldhash::HashMap<&[u8], i32> = Default::default();
    for (text, (pragma, step)) in
        inputs.files.iter().flat_map(|file| [("push_macro", 1), ("pop_macro", -1)].map(|kind| (&file.text, kind)))
    {
        for rest in occurrences(text, pragma.as_bytes()).map(|at| text[at + pragma.len()..].trim_ascii_start()) {
            if let Some(quoted) = rest.strip_prefix(b"(") {
                let name = quoted.trim_start_with(|c| " \\\"".contains(c));
                *balance.entry(inputs::text::identifier(name).0).or_default() += step;
            }
        }
    }
    balance.values().any(|&pushes| pushes > 0)
}
