//! What no PCH may hold. Each rule is for a difference that a later edit could bring out, so that the check on
//! the real source cannot stand in for it.

use super::preprocessed::{self, Item, Line, MARKED_HEADER, Pass};
use super::{Prefix, Purpose, Unit};
use super::{forgotten, outline};
use crate::bytes::{as_path, concat, without_bom};
use crate::inputs::text::{directive_lines, occurrences, words};
use crate::inputs::{SourceFile, Stamp};
use crate::reason::pch::{NoPch, Refusal};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

/// No PCH may hold this directive.
#[derive(Debug, PartialEq)]
pub struct Flaw {
    pub directive: usize,
    pub why: Refusal,
}

impl Flaw {
    pub fn new(directive: usize, why: impl Into<Refusal>) -> Self {
        Self { directive, why: why.into() }
    }
}

impl Unit<'_> {
    /// What is wrong with a preprocessed prefix, apart from its pragmas.
    pub(super) fn flaws(&self, prefix: &Prefix, passes: &[Pass]) -> [Option<Flaw>; 5] {
        let lines = passes.get(1).map_or(&[][..], |pass| &pass.lines);
        let mut predefined = passes.iter().take(1).flat_map(|pass| &pass.lines);
        let has_contracts = predefined.any(|line| matches!(line.item, Item::Macro(b"__cpp_contracts", _)));
        let mut by_directive = lines.chunk_by(|one, next| one.directive == next.directive);
        [
            passes_flaw(prefix, passes),
            conditional_flaw(prefix, passes),
            lines.iter().find_map(|line| Some(Flaw::new(line.directive, self.hazard_in_line(line, prefix)?))),
            by_directive.find_map(|it| self.declaration_flaw(it, has_contracts)),
            self.caller_path_flaw(lines),
        ]
    }

    /// `lines` are those of one directive.
    fn declaration_flaw(&self, lines: &[Line], has_contracts: bool) -> Option<Flaw> {
        let (quirks, code) = (self.invocation.pch_quirks(), preprocessed::code(lines));
        let tokens = outline::tokens(&code);
        if let Some(what) = forgotten::lost_from(lines, &tokens, quirks, has_contracts) {
            return Some(Flaw::new(lines[0].directive, NoPch::Forgotten.with(what)));
        }
        for declaration in outline::declarations(&tokens) {
            if quirks.renumbers_lambdas && outline::has_numbered_lambda(declaration, false) {
                let head = bstr::join(" ", outline::head(declaration).iter().take(12));
                return Some(Flaw::new(lines[0].directive, NoPch::Lambda.with(head.as_bstr())));
            } else if quirks.confuses_specializations && outline::specializes_twice(declaration) {
                return Some(Flaw::new(lines[0].directive, NoPch::MemberSpecializations));
            }
        }
        None
    }

    /// A default argument in one header can ask for the path of a caller in another, and compute with it.
    fn caller_path_flaw(&self, lines: &[Line]) -> Option<Flaw> {
        let code = || lines.iter().filter(|line| matches!(line.item, Item::Code(_)) && !self.is_built_in(line.file));
        let asker = code().position(|line| matches!(line.item, Item::Code(code) if asks_for_path(code)))?;
        let caller = code().skip(asker).find(|line| self.is_respelled(line.file))?;
        self.invocation
            .pch_quirks()
            .respells_paths
            .then(|| Flaw::new(caller.directive, NoPch::RelativePath.with("a default argument")))
    }

    fn hazard_in_line(&self, line: &Line, prefix: &Prefix) -> Option<Refusal> {
        let (Item::Code(code) | Item::Pragma(code)) = line.item else { return None };
        // A broad PCH has no source to be checked on.
        if prefix.purpose == Purpose::Broad && code.contains_str(concat(&[MARKED_HEADER.as_bytes(), b"\""])) {
            Some(NoPch::Place.with("__BASE_FILE__"))
        } else if prefix.purpose == Purpose::Broad && code.contains_str("__ioinit") {
            Some(NoPch::Initialiser.into())
        } else if line.is_system && line.file.starts_with(b"/") && !line.file.contains_str("/./")
            || !self.is_respelled(line.file)
        {
            None
        } else if asks_for_path(code) || code.contains_str("omp ") {
            Some(NoPch::RelativePath.with("its own code"))
        } else {
            Some(NoPch::RelativePath.with(self.invocation.flag_that_shows_paths()?))
        }
    }

    pub(super) fn hazard_in_file(&self, file: &SourceFile, prefix: &Prefix) -> Option<Refusal> {
        let is_named_by_path = || {
            let by_path = prefix.directives.iter().filter(|directive| directive.text.ends_with(b"\""));
            by_path.filter_map(|it| Stamp::identity_of(it.name.as_ref()?)).any(|it| it == file.stamp.identity())
        };
        if self.toolchain.clock.slips_past(file.text()) {
            Some(NoPch::Clock.into())
        } else if file.text().contains_str("__INCLUDE_LEVEL__") {
            Some(NoPch::Place.with("__INCLUDE_LEVEL__"))
        } else if file.text().contains_str("include_next") && is_named_by_path() {
            Some(NoPch::Place.with("#include_next"))
        } else if self.invocation.pch_quirks().rereads_marked_files && has_once_after_mark(file) {
            Some(NoPch::ByteOrderMark.into())
        } else {
            None
        }
    }
}

fn has_once_after_mark(file: &SourceFile) -> bool {
    directive_lines(file.text()).any(|(word, rest)| word == b"pragma" && rest.starts_with(b"once"))
        && std::fs::read(as_path(&file.path)).is_ok_and(|text| without_bom(&text).len() < text.len())
}

fn asks_for_path(code: &[u8]) -> bool {
    code.contains_str("__builtin_FILE") || code.contains_str("source_location")
}

/// A conditional of the prefix that asks about its own file or folder, directly or through macros.
fn conditional_flaw(prefix: &Prefix, passes: &[Pass]) -> Option<Flaw> {
    let mut bodies: HashMap<&[u8], Vec<&[u8]>> = HashMap::default();
    for line in passes.iter().flat_map(|pass| &pass.lines) {
        if let Item::Macro(name, Some(definition)) = line.item {
            bodies.entry(name).or_default().push(&definition[name.len()..]);
        }
    }
    for (number, directive) in prefix.directives.iter().enumerate().filter(|(_, it)| it.is_conditional()) {
        let mut pending = vec![directive.text.as_slice()];
        while let Some(text) = pending.pop() {
            let is_place = |word: &&[u8]| match *word {
                b"__has_include" => occurrences(text, word).any(|at| !is_about_search_path(text, at)),
                word => matches!(word, b"__has_include_next" | b"__LINE__" | b"__INCLUDE_LEVEL__"),
            };
            if let Some(word) = words(text).find(is_place) {
                return Some(Flaw::new(number, NoPch::Place.with(word.as_bstr())));
            }
            pending.extend(words(text).filter_map(|word| bodies.remove(word)).flatten());
        }
    }
    None
}

/// Whether the `__has_include` at `at` is given a `<name>`, or is only tested for.
fn is_about_search_path(text: &[u8], at: usize) -> bool {
    let operand = text[at + "__has_include".len()..].trim_start_with(|c| " (".contains(c));
    operand.starts_with(b"<")
        || words(&text[..at]).last().is_some_and(|word| matches!(word, b"defined" | b"ifdef" | b"ifndef"))
}

/// The source runs the directives again after the PCH. That may undefine and define, if it ends the same.
pub(super) fn passes_flaw(prefix: &Prefix, passes: &[Pass]) -> Option<Flaw> {
    let [before, first, others @ ..] = passes else { return Some(Flaw::new(0, NoPch::Incomplete)) };
    if first.reached != prefix.directives.len() {
        return Some(Flaw::new(prefix.last(), NoPch::NotTaken));
    }
    let second = others.first()?;
    let twice = |directive| Some(Flaw::new(directive, NoPch::Twice));
    let mut macros = HashMap::default();
    let mut files = HashSet::default();
    for line in before.lines.iter().chain(&first.lines) {
        match line.item {
            Item::Macro(name, definition) => drop(macros.insert(name, definition)),
            Item::Opened => drop(files.insert(line.file)),
            _ => {}
        }
    }
    let is_repeated = |line: &Line| first.lines.iter().any(|it| it.item == line.item && it.file == line.file);
    let mut changed = HashMap::default();
    for line in &second.lines {
        match line.item {
            Item::Macro(name, definition) => drop(changed.insert(name, definition)),
            Item::Opened if files.contains(line.file) => {}
            Item::Pragma(_) if line.is_own() => {}
            // glibc's assert.h has no guard, and repeats its declarations.
            Item::Code(_) if line.file.ends_with(b"/assert.h") && line.is_system && is_repeated(line) => {}
            _ => return twice(line.directive),
        }
    }
    let own_pragmas =
        |pass: &Pass| pass.lines.iter().filter(|it| it.is_own() && matches!(it.item, Item::Pragma(_))).count();
    let ends_the_same = changed.iter().all(|(name, definition)| macros.get(name).copied().flatten() == *definition)
        && second.reached == first.reached
        && own_pragmas(second) == own_pragmas(first)
        && second.counter == first.counter.map(|counter| counter + 1);
    // The culprit may be a later header, which undid what an earlier one does.
    if ends_the_same { None } else { twice(prefix.last()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pch::Directive;

    /// For a prefix of one directive, whose two passes print these lines.
    fn flaw(first: &str, second: &str, counter: u32) -> Option<Refusal> {
        let pass = |lines, counter| {
            format!("sdfg_launch_mark 0\n{lines}\nsdfg_launch_mark 1\nsdfg_launch_counter {counter}\n")
        };
        let text = pass(first, 0) + &pass(second, counter);
        let prefix = Prefix::new(Purpose::Automatic, [Directive::angled("a.h".into())]);
        passes_flaw(&prefix, &preprocessed::read(text.as_bytes())).map(|flaw| flaw.why)
    }

    #[test]
    fn a_second_pass_may_redefine_macros_if_they_end_the_same() {
        let header = "# 1 \"a.h\" 1\n#undef A\n#define A 1";
        assert_eq!(flaw(&format!("{header}\nint x;"), header, 1), None);
    }

    #[test]
    fn any_other_effect_of_a_second_pass_is_a_flaw() {
        for (second, counter) in [("int x;", 1), ("#define A 2", 1), ("#undef A", 1), ("# 1 \"b.h\" 1", 1), ("", 2)] {
            assert!(flaw("#define A 1", second, counter).is_some(), "{second}");
        }
    }
}
