//! Reads a prefix, as text and preprocessed, for anything that a PCH would change.

use super::preprocessed::{self, Item, Line, MARKED_HEADER, Pass};
use super::replay::Replay;
use super::rules::Flaw;
use super::stored::{Details, Listed};
use super::{Prefix, Purpose, Unit, debug_info, forgotten, outline};
use crate::bytes::{as_bytes, as_path, join, split_path, without_dots};
use crate::compiler::{Checksum, ClockWatch, MacroFlag};
use crate::depfile::without_leading_dots;
use crate::inputs::text::{directive_lines, words};
use crate::inputs::{self, Inputs, Listing, Moment, Reading, SourceFile, Stamp, Unscanned};
use crate::process::{Finished, Stderr};
use crate::reason::pch::NoPch;
use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A prefix that has been through the preprocessor.
pub struct Examined {
    pub inputs: Inputs,
    pub details: Details,
    pub flaw: Option<Flaw>,
    pub replay: Replay,
    pub preprocessed: Vec<u8>,
}

impl Unit<'_> {
    pub(super) fn examine(&self, prefix: &Prefix, scratch: &Path) -> Result<Examined> {
        // Only `pch_header` is sure not to be included again by the source.
        let text = preprocessed::marked_text(prefix, if prefix.purpose == Purpose::Forced { 1 } else { 2 });
        std::fs::write(scratch.join(MARKED_HEADER), text)?;
        let started = Moment::now();
        started.wait_until_past();
        // Our own `__COUNTER__` is an error under clang's `-pedantic-errors`. The witness sees the headers' warnings.
        let (finished, read_clock) = self.preprocess(&self.invocation.macro_flags(), &["-w"], scratch)?;
        let listed = self.invocation.read_depfile(as_bytes(&scratch.join("examined")));
        let listed = listed.ok().context("its first headers do not preprocess")?;
        let mut inputs = self.scan_prefix(&listed, scratch, started)?;
        if prefix.purpose == Purpose::Generated {
            // Its folder is about to go, and the prefix's chain stands for its text.
            let folder = as_path(split_path(&self.invocation.source).0);
            inputs.facts.retain_mut(|fact| !as_path(&fact.paths_mut()[0]).starts_with(folder));
        }

        let passes = preprocessed::read(&finished.stdout);
        let lines = passes.get(1).map_or(&[][..], |pass| &pass.lines);
        let mut opened_by = HashMap::default();
        for line in lines.iter().rev().filter(|line| line.item == Item::Opened) {
            opened_by.insert(Stamp::identity_of(line.file), line.directive);
        }
        let blame = |file: &SourceFile| opened_by.get(&Some(file.stamp.identity())).copied();
        let mut replay = Replay::default();
        let replayed = self.replay(prefix, (&passes, &inputs), &mut replay, scratch)?;
        let marks = self.replay_marks(&inputs, &mut replay).err();
        let keeps_names = self.invocation.pch_reorders_debug_info() && prefix.purpose.is_exact();
        let bare_names = debug_info::bare_names(if keeps_names { lines } else { &[] }, &self.respelled_folder());
        let (bare_names, unnamed) = bare_names.map_or_else(|flaw| (BTreeMap::new(), Some(flaw)), |names| (names, None));
        let flaws = [
            replayed,
            unnamed,
            marks.map(|(file, name)| Flaw::new(blame(&inputs.files[file]).unwrap_or(0), NoPch::Pragma.with(name))),
            inputs.files.iter().find_map(|file| Some(Flaw::new(blame(file)?, self.hazard_in_file(file, prefix)?))),
            (!finished.status.success()).then(|| Flaw::new(prefix.last(), NoPch::Twice)),
            read_clock.then(|| Flaw::new(prefix.last(), NoPch::Clock)),
        ];
        let flaw = self.flaws(prefix, &passes).into_iter().chain(flaws).flatten().min_by_key(|flaw| flaw.directive);

        let mut position = 0;
        let as_listed = |path: &BString| {
            position =
                opened_by.get(&Stamp::identity_of(path)).map_or(position, |&directive| position.max(directive + 1));
            let bare =
                path.strip_prefix(self.respelled_folder().as_slice()).map_or(path.as_slice(), without_leading_dots);
            Listed { path: (!path.ends_with_str(MARKED_HEADER)).then(|| bare.into()), position, is_system: true }
        };
        let mut listed = Vec::from_iter(listed.iter().map(as_listed));
        if self.invocation.pch_quirks().respells_paths {
            // Two paths can have become one, and clang lists each only once.
            let mut seen = HashSet::default();
            listed.retain(|file| seen.insert(file.path.clone()));
        }
        let details = Details {
            facts: inputs.facts.clone(),
            listed,
            respelled: self.respelled_starts(lines),
            words: if prefix.purpose == Purpose::Broad { words_read(lines, &inputs) } else { Vec::new() },
            muted: replay.muted.clone(),
            widened: replay.imports.widened.clone(),
            import_files: replay.imports.files.clone(),
            bare_names,
            ..self.outline(lines, prefix)
        };
        let flaw = flaw.map(|flaw| Flaw { directive: flaw.directive.min(prefix.last()), ..flaw });
        Ok(Examined { inputs, details, flaw, replay, preprocessed: finished.stdout })
    }

    /// Fills `replay` from the preprocessed prefix, or returns what cannot be put back.
    fn replay(
        &self,
        prefix: &Prefix,
        (passes, inputs): (&[Pass], &Inputs),
        replay: &mut Replay,
        scratch: &Path,
    ) -> Result<Option<Flaw>> {
        let quirks = self.invocation.pch_quirks();
        let lines = passes.get(1).map_or(&[][..], |pass| &pass.lines);
        *replay = match Replay::of(lines, quirks, &passes[0].lines) {
            Ok(replay) => replay,
            Err(flaw) => return Ok(Some(flaw)),
        };
        if !replay.muted.is_empty() {
            let enabled = self.invocation.enabled_warnings()?;
            replay.muted.retain(|name| enabled.contains(name));
        }
        if self.invocation.pch_reorders_debug_info() && prefix.purpose == Purpose::Automatic {
            let checksum_of = |path: &[u8]| {
                let identity = Stamp::identity_of(path).filter(|_| self.invocation.has_plain_line_table())?;
                let file = inputs.files.iter().find(|file| file.stamp.identity() == identity)?;
                Checksum::of_file(path, file.digest, &self.cache.stamps)
            };
            match debug_info::repeated_imports(lines, &self.respelled_folder(), checksum_of) {
                Ok(imports) => replay.imports = imports,
                Err(flaw) => return Ok(Some(flaw)),
            }
        }
        if quirks.leaves_out_tables {
            replay.text.extend(forgotten::naming_inline_functions(lines).iter());
        }
        if quirks.forgets_pushed_macros && !self.replay_pushes(prefix, (lines, inputs), replay, scratch)? {
            return Ok(Some(Flaw::new(prefix.last(), NoPch::PushedMacro)));
        }
        Ok(None)
    }

    /// What the code after the prefix is checked against.
    fn outline(&self, lines: &[Line], prefix: &Prefix) -> Details {
        let quirks = self.invocation.pch_quirks();
        let code_of = |is_wanted: &dyn Fn(&[Line]) -> bool| {
            preprocessed::code(lines.chunk_by(|one, next| one.file == next.file).filter(|it| is_wanted(it)).flatten())
        };
        let (all, beyond_standard) = (code_of(&|_| true), code_of(&|it| !self.is_standard(it[0].file)));
        let (all, beyond_standard) = (outline::tokens(&all), outline::tokens(&beyond_standard));
        let (own, mut details) = (code_of(&|it| !it[0].is_system), Details::default());
        if quirks.forgets_private_fields {
            let mut names = outline::class_parts(&outline::tokens(&own));
            outline::add_aliases(&mut names, &beyond_standard);
            details.class_parts = Vec::from_iter(names);
        }
        let has_concepts = outline::has(&all, "requires") || outline::has(&all, "concept");
        let has_own_types = outline::has(&beyond_standard, "::") || !own.is_empty();
        if has_concepts && has_own_types && prefix.purpose.is_exact() {
            let functions = outline::functions_sought(&all);
            details.signatures = outline::signatures(&beyond_standard, &functions);
            details.sought.extend(functions);
            // No concept asks about the C library's structures, which its headers declare and define in any order.
            let in_namespaces = outline::scoped_declarations(&all).into_iter().filter(|it| !it.namespaces.is_empty());
            let mut tokens = outline::tokens(&own);
            tokens.extend(in_namespaces.flat_map(|it| it.tokens.iter().copied().chain([b";".as_slice()])));
            details.sought.extend(outline::left_incomplete(&tokens, &all));
        }
        let respelled =
            code_of(&|it| quirks.respells_paths && self.is_respelled(it[0].file) && !self.is_built_in(it[0].file));
        Details {
            respells_types: outline::declarations(&outline::tokens(&respelled))
                .into_iter()
                .any(outline::has_unnamed_type),
            ..details
        }
    }

    /// Preprocesses the marked header with only these of the command line's macros. Also says whether that read the clock.
    pub(super) fn preprocess(&self, macros: &[MacroFlag], flags: &[&str], scratch: &Path) -> Result<(Finished, bool)> {
        let (header, depfile) = (scratch.join(MARKED_HEADER), scratch.join("examined"));
        let _ = std::fs::remove_file(&depfile);
        let mut command =
            self.invocation.examine_command(macros, &header, &depfile).args(flags).args(self.spelling_flags());
        let watch = ClockWatch::start(self.toolchain.clock, &mut command)?;
        let finished = command.capture(Stderr::NoTerminal)?;
        let read_clock = watch.tripped(&finished);
        Ok((finished, read_clock))
    }

    /// Whether a header with this text uses any of the macros `names`, even by pasting one together.
    pub(super) fn reads_any(&self, text: &[u8], macros: &[MacroFlag], names: &[&[u8]], scratch: &Path) -> Result<bool> {
        let poison = names.iter().flat_map(|name| [b"#pragma GCC poison ", *name, b"\n"]);
        std::fs::write(scratch.join(MARKED_HEADER), bstr::concat(poison.chain([text])))?;
        let (finished, _) = self.preprocess(macros, &[], scratch)?;
        Ok(!finished.status.success() || finished.stderr.contains_str("poison"))
    }

    fn scan_prefix(&self, listed: &[BString], scratch: &Path, started: Moment) -> Result<Inputs> {
        let files: Vec<_> = listed.iter().filter(|path| !path.ends_with_str(MARKED_HEADER)).cloned().collect();
        let source = as_bytes(&scratch.join(MARKED_HEADER)).into();
        let reading = Reading { source, ..self.invocation.reading(self.toolchain) };
        let mut inputs =
            match inputs::scan(&reading, Listing { files: &files, complete: true }, &self.cache.stamps, started) {
                Ok(inputs) if !inputs.found_gch => inputs,
                Err(Unscanned::Declined(declined)) => bail!("one of its first headers {declined}"),
                _ => bail!("it has a PCH of its own"),
            };
        inputs.facts.retain_mut(|fact| !fact.paths_mut()[0].starts_with(as_bytes(scratch)));
        Ok(inputs)
    }

    /// Whether the PCH names this file by another path than the bare compiler does.
    pub(super) fn is_respelled(&self, path: &[u8]) -> bool {
        let is_untidy =
            !path.starts_with(b"/") && !path.starts_with(b"<") || path.contains_str("/./") || path.contains_str("//");
        path.starts_with(&self.respelled_folder()) || self.invocation.pch_quirks().respells_paths && is_untidy
    }

    fn respelled_starts(&self, lines: &[Line]) -> Vec<BString> {
        let files = lines.iter().filter(|line| line.item == Item::Opened && self.is_respelled(line.file));
        let start = |line: &Line| {
            if !self.invocation.pch_quirks().respells_paths {
                self.respelled_folder()
            } else if line.file.starts_with(b"/") && !line.file.starts_with(&self.respelled_folder()) {
                join(&without_dots(split_path(line.file).0), b"")
            } else {
                join(self.cwd, b"")
            }
        };
        Vec::from_iter(BTreeSet::from_iter(files.map(start)))
    }
}

/// Every word that a macro could replace or that a conditional tests, as sorted hashes.
fn words_read(lines: &[Line], inputs: &Inputs) -> Vec<u32> {
    let shown = lines.iter().filter_map(|line| match line.item {
        Item::Code(text) | Item::Macro(_, Some(text)) | Item::Macro(text, None) => Some(text),
        _ => None,
    });
    let directives = inputs.files.iter().flat_map(|file| directive_lines(file.text()));
    let tested =
        directives.filter(|(word, _)| word.starts_with(b"if") || word.starts_with(b"elif")).map(|(_, rest)| rest);
    let hashes: HashSet<u32> = shown.chain(tested).flat_map(words).map(word_hash).collect();
    let mut hashes = Vec::from_iter(hashes);
    hashes.sort_unstable();
    hashes
}

/// FNV-1a, which is the same in every process.
pub(super) fn word_hash(word: &[u8]) -> u32 {
    word.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
