//! The checks that need the code after the PCH, and so come after the compile.

use super::numbering::Renumbered;
use super::outline::{self, Names, Tokens};
use super::preprocessed;
use super::stored::Details;
use super::{Loaded, Unit, forgotten, gcc_numbers};
use crate::bytes::{AnyOf, as_path, concat};
use crate::compiler::{Invocation, MacroFlag, covers_private_fields, is_safe_warning};
use crate::inputs::directives::definitions;
use crate::inputs::pragmas::warnings_enabled;
use crate::inputs::text::{directive_lines, identifier, is_word, occurrences};
use crate::inputs::{Fact, Inputs, MacroName, SourceFile, Stamp};
use crate::process::{Command, Finished, Stderr};
use crate::reason::pch::{NoPch, Refusal};
use bstr::{BString, ByteSlice};
use object::{Object, ObjectSection};

/// With these, code can read the name of a type, in which clang writes the path of a lambda or an unnamed class.
const TYPE_NAMERS: [&str; 5] =
    ["__PRETTY_FUNCTION__", "__FUNCSIG__", "__builtin_FUNC", "__builtin_dump_struct", "function_name"];

/// A run of the preprocessor over the code after the PCH, which the checks need for some sources.
pub struct Preprocessor {
    command: Command,
    early: Option<Finished>,
    pub was_needed: bool,
}

impl Preprocessor {
    pub fn new(loading: &Invocation) -> Self {
        Self { command: loading.show_later_code_command(), early: None, was_needed: false }
    }

    /// It can take half as long as the compile, which then need not wait for it.
    pub fn run_beside<T>(&mut self, compile: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || self.command.capture(Stderr::NoTerminal));
            let compiled = compile();
            self.early = thread.ok().and_then(|thread| thread.join().ok()?.ok());
            compiled
        })
    }

    fn result(&mut self) -> std::io::Result<Finished> {
        self.was_needed = true;
        self.early.take().map_or_else(|| self.command.capture(Stderr::NoTerminal), Ok)
    }
}

impl Unit<'_> {
    /// Fails if the bare compiler might have given something else than the compile that has just run.
    pub(super) fn confirm(
        &self,
        preprocessor: &mut Preprocessor,
        loaded: &Loaded,
        inputs: &Inputs,
    ) -> Result<(), Refusal> {
        // A bare gcc skips a copy of a `#pragma once` header only if their times agree too. Under a PCH it always does.
        for fact in &inputs.facts {
            if let Fact::Twins { paths: [one, other], same_time: false, .. } = fact {
                return Err(NoPch::Twins.with(format!("{one} and {other}")));
            }
        }
        let Details { respelled, renumbered, class_parts, sought, widened, .. } = &loaded.details;
        let is_at_risk = !respelled.is_empty() || *renumbered != Renumbered::None;
        let object =
            if is_at_risk { std::fs::read(as_path(&self.invocation.output)).unwrap_or_default() } else { Vec::new() };
        if sections(&object).any(|(is_debug, bytes)| !is_debug && renumbered.shows_in(bytes)) {
            return Err(NoPch::Renumbered.into());
        } else if !respelled.is_empty() && self.may_show_paths(&loaded.details, inputs, &object) {
            return Err(NoPch::Respelled.into());
        }
        if loaded.purpose().is_exact() && self.invocation.output_names_offset() {
            return Err(NoPch::Offset.into());
        }
        if self.invocation.pch_quirks().renumbers_declarations
            && self.invocation.has_debug_info()
            && loaded.purpose().is_exact()
        {
            let mut outputs = self.invocation.outputs().into_iter().flat_map(|path| std::fs::read(as_path(&path)));
            let splits = |file: &SourceFile| file.has(b"splits", &self.cache.stamps, gcc_numbers::may_split_variables);
            let splits_variables = || {
                inputs.files.iter().any(splits)
                    || self.invocation.macro_flags().iter().any(|flag| flag.body().contains_str("optimize"))
            };
            if outputs.any(|bytes| gcc_numbers::shows_in_debug_info(&bytes, splits_variables)) {
                return Err(NoPch::TracksVariables.into());
            }
        }
        let (held, later): (Vec<_>, Vec<_>) = inputs.files.iter().partition(|file| loaded.holds(file));
        // The prefix map that names a held `x.h` would rename a later `x.hpp` too.
        if later.iter().any(|file| loaded.details.bare_names.keys().any(|start| file.path.starts_with(start))) {
            return Err(NoPch::Respelled.into());
        }
        let stamps = &self.cache.stamps;
        let has_target_pragma =
            || held.iter().any(|file| file.has(b"GCC target", stamps, |text| text.contains_str("GCC target")));
        let may_ask = |file: &&&SourceFile| {
            file.has(b"asks for a builtin", stamps, |text| declarable_builtin(text, || true).is_some())
        };
        for file in later.iter().filter(|_| self.invocation.pch_quirks().lexes_ahead).filter(may_ask) {
            if let Some(name) = declarable_builtin(file.text(), has_target_pragma) {
                return Err(NoPch::Builtin.with(name));
            }
        }
        let later: Vec<_> = later.into_iter().filter(|file| !self.is_standard(&file.path)).collect();
        for file in later.iter().filter(|_| self.invocation.pch_quirks().leaves_out_tables) {
            if file.has(b"OpenMP's state", stamps, forgotten::has_openmp_state) {
                return Err(NoPch::NeedsForgotten.with("OpenMP's `requires` or `hint`"));
            } else if file.has(b"a mangled label", stamps, forgotten::has_mangled_label) {
                return Err(NoPch::NeedsForgotten.with("an `asm` label with a mangled name"));
            }
        }
        let mut warns_of_fields = self.invocation.warns_of_private_fields();
        for name in later.iter().flat_map(|file| warnings_enabled(file.text())).flatten() {
            warns_of_fields |= covers_private_fields(name);
            if !is_safe_warning(name) {
                return Err(NoPch::EnablesWarning.with(name.as_bstr()));
            }
        }
        if let Some(name) =
            widened.iter().find(|name| later.iter().any(|file| occurrences(file.text(), name).next().is_some()))
        {
            return Err(NoPch::WidenedNamespace.with(name));
        } else if (!warns_of_fields || class_parts.is_empty()) && sought.is_empty() {
            return Ok(());
        }
        let code = self.later_code(preprocessor, &later, inputs)?;
        check_declarations(&loaded.details, &outline::tokens(&code), warns_of_fields)
    }

    /// The code of the `later` files. The preprocessor runs only if their declarations cannot be read without it.
    fn later_code(
        &self,
        preprocessor: &mut Preprocessor,
        later: &[&SourceFile],
        inputs: &Inputs,
    ) -> Result<Vec<u8>, Refusal> {
        let text = bstr::join("\n", later.iter().map(|file| file.text()));
        let is_plain = later.iter().all(|file| has_whole_groups(file.text()));
        if is_plain && !needs_preprocessor(&outline::tokens(&text), inputs, &self.invocation.macro_flags()) {
            return Ok(text);
        }
        let finished = preprocessor.result()?;
        if !finished.status.success() {
            return Err(NoPch::Failed.into());
        }
        let later: foldhash::HashSet<_> = later.iter().map(|file| Some(file.stamp.identity())).collect();
        let lines = preprocessed::read(&finished.stdout).swap_remove(0).lines;
        // `#line` can name a file that does not exist.
        let is_later = |file| Stamp::identity_of(file).is_none() || later.contains(&Stamp::identity_of(file));
        let by_file = lines.chunk_by(|one, next| one.file == next.file).filter(|lines| is_later(lines[0].file));
        Ok(preprocessed::code(by_file.flatten()))
    }

    fn may_show_paths(&self, details: &Details, inputs: &Inputs, object: &[u8]) -> bool {
        let names_types = |file: &SourceFile| {
            !self.is_standard(&file.path)
                && !file.path.ends_with(b"/assert.h")
                && file.has(b"names types", &self.cache.stamps, |text| text.contains_any(&TYPE_NAMERS))
        };
        // An older clang finds a header's neighbours through the absolute folder that the PCH holds.
        inputs.respelled.iter().any(|(listed, bare)| listed.starts_with(b"/") && !bare.starts_with(b"/"))
            || details.respells_types && inputs.files.iter().any(names_types)
            || self.object_has_any(object, &details.respelled, inputs)
    }

    /// Whether the object has a path that starts so, and that is not how the bare compiler spells an input.
    /// clang's debug information joins each path to its folder, but writes it as it is in the name of a type.
    fn object_has_any(&self, bytes: &[u8], starts: &[BString], inputs: &Inputs) -> bool {
        let has_any = |bytes: &[u8], lead: &[u8]| {
            let is_bare = |at: usize| inputs.files.iter().any(|file| bytes[at + lead.len()..].starts_with(&file.path));
            starts.iter().any(|start| !bytes.find_iter(&concat(&[lead, start])).all(is_bare))
        };
        let lead_in_debug = if self.invocation.pch_quirks().respells_paths { " at " } else { "" };
        sections(bytes).any(|(is_debug, bytes)| has_any(bytes, if is_debug { lead_in_debug.as_bytes() } else { b"" }))
    }
}

/// The contents of each section, and whether it is debug information. LLVM's intermediate code is one section.
fn sections(bytes: &[u8]) -> impl Iterator<Item = (bool, &[u8])> {
    let Ok(object) = object::File::parse(bytes) else { return vec![(false, bytes)].into_iter() };
    let is_debug = |section: &object::Section| section.name().is_ok_and(|name| name.starts_with(".debug"));
    Vec::from_iter(object.sections().map(|section| (is_debug(&section), section.data().unwrap_or_default())))
        .into_iter()
}

/// Fails if the code after a PCH declares something that the compiler would judge by what it has forgotten.
pub(super) fn check_declarations(details: &Details, later: Tokens, warns_of_fields: bool) -> Result<(), Refusal> {
    let mut class_parts = Names::from_iter(details.class_parts.iter().filter(|_| warns_of_fields).cloned());
    outline::add_aliases(&mut class_parts, later);
    if let Some(name) = outline::defined_names(later).intersection(&class_parts).min() {
        return Err(NoPch::PrivateFields.with(identifier(name).0.as_bstr()));
    }
    let declared = outline::names_for_earlier_types(later, &details.signatures);
    match details.sought.iter().find(|name| declared.contains(*name)) {
        Some(name) => Err(NoPch::Concept.with(identifier(name).0.as_bstr())),
        None => Ok(()),
    }
}

/// Whether each branch of a conditional holds whole declarations or statements, so that reading a skipped one is harmless.
fn has_whole_groups(text: &[u8]) -> bool {
    let (mut starts, mut at) = (Vec::new(), 0);
    for line in text.lines_with_terminator() {
        let word = directive_lines(line).next().map_or(b"".as_slice(), |(word, _)| word);
        if word.starts_with(b"el") || word == b"endif" {
            let tokens = outline::tokens(&text[starts.pop().unwrap_or(0)..at]);
            if !is_balanced(&tokens) || !matches!(tokens[..], [] | [.., b";" | b"}"]) {
                return false;
            }
        }
        if word.starts_with(b"el") || word.starts_with(b"if") {
            starts.push(at);
        }
        at += line.len();
    }
    true
}

fn is_balanced(tokens: Tokens) -> bool {
    let count = |bracket: &str| tokens.iter().filter(|token| **token == bracket.as_bytes()).count();
    count("{") == count("}") && count("(") == count(")")
}

/// Whether a macro stands among the declarations, or holds one of their brackets.
fn needs_preprocessor(tokens: Tokens, inputs: &Inputs, flags: &[MacroFlag]) -> bool {
    let heads = outline::declarations(tokens).into_iter().flat_map(outline::head);
    let words: foldhash::HashSet<&[u8]> = heads.copied().collect();
    let names = Vec::from_iter(words.iter().map(|word| MacroName::new(word)));
    let defines_word = |file: &SourceFile| {
        names.iter().any(|name| file.may_define(name)) && definitions(file.text()).any(|(name, _)| words.contains(name))
    };
    !is_balanced(tokens)
        || flags.iter().any(|flag| words.contains(flag.name()))
        || inputs.files.iter().any(defines_word)
}

/// A name that a conditional passes to `__has_builtin` or a wrapper of it, and that a header can declare
/// or a `target` pragma can add. gcc preprocesses a whole file before it parses any, but a PCH is parsed.
pub fn declarable_builtin(text: &[u8], has_target_pragma: impl Fn() -> bool) -> Option<BString> {
    let ends =
        ["_builtin", "_BUILTIN"].into_iter().flat_map(|ending| text.find_iter(ending).map(move |at| at + ending.len()));
    let asked = |end: usize| {
        let start = text[..end].iter().rposition(|&byte| !is_word(byte)).map_or(0, |at| at + 1);
        let asker = text[start..end].to_ascii_lowercase();
        let line = &text[text[..start].rfind_byte(b'\n').map_or(0, |at| at + 1)..start];
        let (directive, head) = directive_lines(line).next()?;
        let name = identifier(text[end..].trim_ascii_start().strip_prefix(b"(")?.trim_ascii_start()).0;
        let is_parameter = directive == b"define" && (head.is_empty() || identifier(head).1.starts_with(b"("));
        let is_of_target = ["_ia32_", "_aarch64_", "_arm_"].iter().any(|part| name.contains_str(part));
        let is_fixed = name.starts_with(b"__") && !(is_of_target && has_target_pragma());
        let is_question = asker.ends_with(b"has_builtin") || asker.ends_with(b"have_builtin");
        (is_question && !is_parameter && !is_fixed).then(|| name.into())
    };
    ends.into_iter().find_map(asked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_builtin_that_a_header_can_change_counts() {
        for (text, name) in [
            ("#if __has_builtin(memcpy)", "memcpy"),
            ("# elif MY_HAVE_BUILTIN ( __builtin_ia32_x )", "__builtin_ia32_x"),
            ("#define FAST __has_builtin(abs)", "abs"),
        ] {
            assert_eq!(declarable_builtin(text.as_bytes(), || true).unwrap(), name);
        }
        let harmless = "#ifdef __has_builtin\n#define HAS_BUILTIN(x) __has_builtin(x)\n#if HAS_BUILTIN(__builtin_trap)\n// __has_builtin(abs)";
        assert_eq!(declarable_builtin(harmless.as_bytes(), || true), None);
    }
}
