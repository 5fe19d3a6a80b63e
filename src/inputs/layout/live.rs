//! The layout of just those parts of a file that reach the compiler, going by the preprocessor's output.
//!
//! A section is what lies between two conditional directives. It is left out if nothing was printed for its lines.

use super::{Dialect, Layout, Lexer};
use crate::bytes::AnyOf;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

/// A set of line numbers, with one bit for each.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lines(Vec<u8>);

impl Lines {
    pub fn insert(&mut self, number: usize) {
        if self.0.len() <= number / 8 {
            self.0.resize(number / 8 + 1, 0);
        }
        self.0[number / 8] |= 1 << (number % 8);
    }

    fn has_any(&self, mut numbers: std::ops::RangeInclusive<usize>) -> bool {
        numbers.any(|number| self.0.get(number / 8).is_some_and(|bits| bits & 1 << (number % 8) != 0))
    }
}

/// The lines of one file for which the preprocessor has printed something.
#[derive(Default)]
pub struct Printed {
    pub code: Lines,
    pub definitions: Lines,
}

pub(super) struct Sections<'a> {
    printed: &'a Printed,
    /// How many conditionals are open.
    depth: usize,
    /// How many parentheses the code has left open, and how many the current line has.
    parentheses: isize,
    parentheses_in_line: isize,
    start: Start,
}

/// The lexer's state where the current section starts.
#[derive(Default)]
struct Start {
    line: usize,
    code: usize,
    definitions: usize,
    gap: usize,
    parentheses: isize,
}

impl Layout {
    /// Only its `code` and the texts of its `definitions` mean anything.
    pub fn of_live(text: &[u8], dialect: Dialect, printed: &Printed) -> Self {
        let sections = Sections { printed, depth: 0, parentheses: 0, parentheses_in_line: 0, start: Start::default() };
        Self::read(text, Dialect { is_for_linux: false, ..dialect }, Some(sections))
    }
}

impl Sections<'_> {
    /// `text` is part of a line, outside comments and literals.
    pub fn count_parentheses(&mut self, text: &[u8]) {
        let count = |byte| memchr::memchr_iter(byte, text).count() as isize;
        self.parentheses_in_line += count(b'(') - count(b')');
    }

    pub fn end_line(&mut self, is_code: bool) {
        let in_line = std::mem::take(&mut self.parentheses_in_line);
        if is_code {
            self.parentheses += in_line;
        }
    }
}

impl Lexer<'_> {
    /// Ends a section if the directive `name` is a conditional.
    pub(super) fn follow_sections(&mut self, name: &[u8]) {
        let opens = name.is_one_of(&["if", "ifdef", "ifndef"]);
        if self.sections.is_none() || !opens && !name.is_one_of(&["elif", "elifdef", "elifndef", "else", "endif"]) {
            return;
        }
        let line = self.lines_before() + 1;
        let Self { sections: Some(sections), layout, state, .. } = self else { return };
        let Sections { printed, start, .. } = &*sections;
        // The arguments of a macro are printed on the line of its name, which may be in an earlier section.
        let may_be_dead = sections.depth > 0 && start.parentheses == 0;
        if may_be_dead && !printed.definitions.has_any(start.line..=line) {
            layout.definitions.truncate(start.definitions);
        }
        if may_be_dead && !printed.code.has_any(start.line..=line) && !has_silent_pragma(&layout.code[start.code..]) {
            layout.code.truncate(start.code);
            (state.gap, sections.parentheses) = (start.gap, 0);
        }
        sections.depth = (sections.depth + usize::from(opens)).saturating_sub(usize::from(name == b"endif"));
        let (code, definitions) = (layout.code.len(), layout.definitions.len());
        sections.start = Start { line, code, definitions, gap: state.gap, parentheses: sections.parentheses };
    }
}

/// The preprocessor obeys some pragmas and does not print them. Those of Microsoft's compiler are not among them.
fn has_silent_pragma(code: &[u8]) -> bool {
    let is_printed =
        |at: usize| code[at + 5..].trim_ascii_start().starts_with_any(&["warning", "comment", "intrinsic"]);
    !code.find_iter("ragma").all(is_printed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether an edit of `old` shows, if tokens were printed for these lines.
    fn shows_edit(text: &str, lines: &[usize]) -> bool {
        let mut printed = Printed::default();
        lines.iter().for_each(|&number| printed.code.insert(number));
        let [one, other] = [text, &text.replace("old", "new")];
        let code = |text: &str| Layout::of_live(text.as_bytes(), Dialect::PLAIN, &printed).code;
        code(one) != code(other)
    }

    #[test]
    fn a_section_is_left_out_only_if_it_cannot_have_been_compiled() {
        assert!(!shows_edit("#if A\nold(\")\");\n#else\nlive;\n#endif\n", &[4]));
        assert!(!shows_edit("f(\"(\");\n#if A\n#pragma warning(old)\n#error old\n#endif\n", &[1]));
        assert!(shows_edit("#if A\nlive;\nold;\n#endif\n", &[2]));
        assert!(shows_edit("#if A\n#endif\nold;\n#if A\n#endif\n", &[]));
        assert!(shows_edit("CALL(\")\",\n#if A\nold\n#endif\n);\n", &[1]));
        assert!(shows_edit("#if A\n#pragma GCC poison old\n#endif\n", &[]));
    }
}
