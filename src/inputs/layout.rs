//! A file taken apart into its code, the directives that steer the preprocessor, and its macros.
//!
//! Warnings and debug information see more than tokens: the line and column of all code, how far the lines between
//! statements are indented, and comments that stand for `[[fallthrough]]`. All of that stays. Only a comment that is
//! known to be harmless is left out, and a file that this small lexer might misread counts as code throughout.

mod live;

pub use live::{Lines, Printed};

use super::platform::Branches;
use super::text::{identifier, is_word, keyword, normalize, occurrences, skip_blanks, words};
use crate::bytes::AnyOf;
use bstr::{BString, ByteSlice};
use live::Sections;
use serde::Serialize;
use std::ops::Range;

/// Stands where a line's comment starts.
const MARK: u8 = 1;
const MANY_COMMENTS: usize = 64;

/// What the flags say about how to read a file.
#[derive(Clone, Copy, Serialize)]
pub struct Dialect {
    pub line_comments: LineComments,
    /// Debug information has the lines of macros and includes, so they are code.
    pub records_directives: bool,
    /// The code for other systems is left out like a comment.
    pub is_for_linux: bool,
}

#[cfg(any(test, fuzzing))]
impl Dialect {
    pub const PLAIN: Self = Self { line_comments: LineComments::Plain, records_directives: false, is_for_linux: true };
}

/// What `//` means.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum LineComments {
    Plain,
    /// The first one in a file may be warned about, as in GNU C90.
    Extension,
    /// They are code, as in C90.
    Unknown,
}

#[derive(Default, PartialEq)]
pub struct Layout {
    /// Each line has its number and its columns.
    pub code: Vec<u8>,
    /// Conditionals and includes, each with its place among the code.
    pub steering: Vec<u8>,
    /// The conditions in which the value of a macro may count.
    pub conditions: Vec<u8>,
    pub definitions: Vec<Definition>,
    /// Some branch was taken for one of another system.
    pub has_dead_branch: bool,
}

/// A `#define` or an `#undef`.
#[derive(PartialEq)]
pub struct Definition {
    /// The whole directive.
    pub text: Vec<u8>,
    /// The same from the macro's name on, with its lines joined.
    joined: Vec<u8>,
    pub is_undef: bool,
    /// It stands right after an `#ifndef` of its name.
    pub is_guarded: bool,
    /// It stands in a branch for another system.
    pub is_dead: bool,
    /// How much code and steering comes before it.
    pub place: [usize; 2],
}

impl Definition {
    pub fn name(&self) -> &[u8] {
        identifier(&self.joined).0
    }

    /// Its parameters and what it expands to.
    pub fn body(&self) -> &[u8] {
        identifier(&self.joined).1
    }

    /// The `#define` or `#undef` as a compiler can read it.
    pub fn on_one_line(&self) -> Vec<u8> {
        let start: &[u8] = if self.is_undef { b"#undef " } else { b"#define " };
        let rest = self.joined.iter().map(|&byte| if matches!(byte, MARK | b'\n') { b' ' } else { byte });
        start.iter().copied().chain(rest).chain(*b"\n\n").collect()
    }

    /// What warnings can see of it beside its tokens. Blanks count only if it has several lines, for their indentation.
    pub fn shape(&self) -> Vec<u8> {
        let has_one_line = !self.text.contains(&b'\n');
        self.text.iter().copied().filter(|byte| !has_one_line || !matches!(*byte, b' ' | b'\t' | MARK)).collect()
    }

    /// Whether it expands to one number or one string.
    pub fn is_literal(&self) -> bool {
        match self.body().trim_ascii() {
            [b'"', inside @ .., b'"'] => !inside.contains(&b'"'),
            body @ [b'0'..=b'9', ..] => body.iter().all(|&byte| is_word(byte) || byte == b'.'),
            _ => false,
        }
    }
}

impl Layout {
    /// All of its words are in these, with continued lines joined.
    pub fn joined_texts(&self) -> [Vec<u8>; 3] {
        let definitions = bstr::join("\n", self.definitions.iter().map(|definition| &definition.joined));
        [normalize(self.code.clone()), normalize(self.steering.clone()), definitions]
    }

    /// The names that it may define or undefine outside `definitions`: in a guard, or in a line that counts as code.
    pub fn other_defined_names(&self) -> Vec<BString> {
        let mut names = Vec::new();
        for text in [&self.code, &self.steering].map(|text| normalize(text.replace([MARK], " "))) {
            for word in [b"define".as_slice(), b"undef"] {
                let rests = occurrences(&text, word).map(|at| skip_blanks(&text[at + word.len()..]));
                names.extend(rests.map(|rest| identifier(rest).0.into()));
            }
        }
        names
    }

    pub fn of(text: &[u8], dialect: Dialect) -> Self {
        Self::read(text, dialect, None)
    }

    fn read(text: &[u8], dialect: Dialect, sections: Option<Sections>) -> Self {
        let mut lexer = Lexer { text, dialect, layout: Self::default(), state: State::default(), sections };
        match lexer.read() {
            Some(()) => lexer.layout,
            None => Self { code: [b"\0", text].concat(), ..Self::default() },
        }
    }
}

struct Lexer<'a> {
    text: &'a [u8],
    dialect: Dialect,
    layout: Layout,
    state: State,
    /// It is there if dead sections are left out.
    sections: Option<Sections<'a>>,
}

#[derive(Default)]
struct State {
    /// Where the line starts. It goes on past a backslash, and through a comment.
    start: usize,
    /// Its harmless comments.
    comments: Vec<Range<usize>>,
    comment_count: usize,
    /// It has a number such as `1'000`.
    has_separator: bool,
    /// Some compilers or standards read it in another way, so its comments stay.
    is_ambiguous: bool,
    /// Where the line after the latest code starts, and whether a directive has come since.
    gap: usize,
    gap_has_directive: bool,
    /// The name that the previous line has tested with `#ifndef`.
    guard: Option<Vec<u8>>,
    has_line_comments: bool,
    branches: Branches,
    /// A place in the text, and how many lines come before it.
    counted: (usize, usize),
}

impl Lexer<'_> {
    /// `None` where a real lexer is needed.
    fn read(&mut self) -> Option<()> {
        let text = self.text;
        let is_odd = |at: usize| {
            matches!(text[at..], [b'?', b'?', b'=' | b'/' | b'\'', ..] | [b'\r', ..] | [b'%', b':', ..])
                && !text[at..].starts_with(b"\r\n")
        };
        if memchr::memchr3_iter(b'?', b'%', b'\r', text).any(is_odd) {
            return None;
        }
        let mut at = 0;
        while let Some(offset) = text[at..].iter().position(|byte| matches!(byte, b'\n' | b'/' | b'"' | b'\'' | b'\\'))
        {
            if let Some(sections) = &mut self.sections {
                sections.count_parentheses(&text[at..at + offset]);
            }
            at += offset;
            at = match text[at..] {
                [b'\n', ..] => self.end_line(at),
                [b'/', b'/' | b'*', ..] => self.comment(at)?,
                [b'"' | b'\'', ..] => self.literal(at)?,
                [b'\\', ..] => self.backslash(at)?,
                _ => at + 1,
            };
        }
        self.end_line(text.len());
        if self.state.has_line_comments && self.dialect.line_comments == LineComments::Extension {
            self.layout.steering.push(b'/');
        }
        // A missing last line break can be warned about.
        if !text.ends_with(b"\n") && !text.is_empty() {
            self.layout.steering.push(b'$');
        }
        Some(())
    }

    /// This and the next two return where to go on.
    fn backslash(&self, at: usize) -> Option<usize> {
        let blanks = self.text[at + 1..].iter().take_while(|byte| b" \t\r\x0b\x0c".contains(byte)).count();
        let next = at + blanks + 2;
        if self.text.get(next - 1) != Some(&b'\n') {
            return Some(at + 1);
        }
        // Blanks after it are warned about, and so is the end of the file.
        let is_plain = matches!(self.text[at + 1..next - 1], [] | [b'\r']);
        let (before, after) = (self.text[..at].last().copied().unwrap_or(b' '), *self.text.get(next)?);
        let joins_token = matches!((before, after), (b'/', b'/' | b'*') | (_, b'\\'))
            || is_word(before) && matches!(after, b'"' | b'\'');
        (is_plain && !joins_token).then_some(next)
    }

    fn comment(&mut self, at: usize) -> Option<usize> {
        let (before, rest) = (&self.text[self.state.start..at], &self.text[at + 2..]);
        let is_block = self.text[at + 1] == b'*';
        let inside = if is_block { &rest[..rest.find("*/")?] } else { rest.lines().next().unwrap_or_default() };
        let end = at + 2 + inside.len() + if is_block { 2 } else { 0 };
        let goes_on = if is_block { inside.contains_str("*\\") } else { inside.trim_ascii_end().ends_with(b"\\") };
        if goes_on || !is_block && self.dialect.line_comments == LineComments::Unknown {
            return None;
        }
        self.state.has_line_comments |= !is_block;
        // Only a line's first comments are compared with all that is before them, which keeps the work linear.
        self.state.comment_count += 1;
        if self.state.comment_count == MANY_COMMENTS {
            self.state.is_ambiguous = true;
        }
        if self.state.comment_count < MANY_COMMENTS && before.contains(&b'#') {
            // In `#include <a//b>` it is no comment.
            let is_in_brackets = before.rfind_byte(b'<') > before.rfind_byte(b'>');
            if is_in_brackets && before.contains_any(&["include", "import", "embed"]) {
                return None;
            }
            // clang prints the whole line of a message.
            self.state.is_ambiguous |= words(before).any(|word| word.is_one_of(&["warning", "error"]));
        }
        // Without digit separators, the literal that one starts could end in this comment, or hide its start.
        if self.state.has_separator && inside.contains(&b'\n') {
            return None;
        }
        self.state.is_ambiguous |= self.state.has_separator && inside.contains(&b'\'');
        if is_harmless_comment(&self.text[at + 2..end]) && !self.state.is_ambiguous {
            self.state.comments.push(at..end);
        }
        Some(end)
    }

    fn literal(&mut self, at: usize) -> Option<usize> {
        let (before, rest) = (&self.text[self.state.start..at], &self.text[at..]);
        let length = before.iter().rev().take(256).take_while(|&&byte| is_word(byte) || b".'".contains(&byte)).count();
        let word = &before[before.len() - length..];
        let name = word.rsplit(|&byte| !is_word(byte)).next().unwrap_or_default();
        if rest[0] == b'"' && name.is_one_of(&["R", "LR", "uR", "UR", "u8R"]) {
            let delimiter = &rest[1..rest.iter().take(18).position(|&byte| byte == b'(')?];
            let raw = &rest[..rest.find([b")", delimiter, b"\""].concat())? + delimiter.len() + 2];
            // Without raw strings, a comment could start in it.
            let is_plain = word == name && !raw.contains_str("/*");
            return is_plain.then_some(at + raw.len());
        }
        let is_number = matches!(word, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]);
        if rest[0] == b'\'' && is_number && rest.get(1).is_some_and(|&byte| is_word(byte)) {
            self.state.has_separator = true;
            return Some(at + 1);
        }
        let mut end = at + 1;
        loop {
            match self.text.get(end) {
                Some(&byte) if byte == rest[0] => return Some(end + 1),
                Some(b'\\') if self.text.get(end + 1) == Some(&b'\\') && is_splice(&self.text[end + 1..]) => {
                    return None;
                }
                Some(b'\\') if is_splice(&self.text[end..]) => end += self.text[end..].find_byte(b'\n')? + 1,
                Some(b'\\') => end += 2,
                // A quote that is not closed, as in `#error don't`, reaches to the end of its line.
                Some(b'\n') if self.text[at..end].contains_str("/*") => return None,
                Some(b'\n') => {
                    self.state.is_ambiguous = true;
                    return Some(end);
                }
                Some(_) => end += 1,
                None => return None,
            }
        }
    }

    fn end_line(&mut self, end: usize) -> usize {
        let State { start, comments, .. } = &mut self.state;
        let mut code = &self.text[*start..end];
        loop {
            code = &code[..code.iter().rposition(|byte| !b" \t\r".contains(byte)).map_or(0, |last| last + 1)];
            let Some(comment) = comments.pop_if(|comment| comment.end >= *start + code.len()) else { break };
            code = &code[..comment.start - *start];
        }
        if !code.is_empty() {
            let mut line = code.to_vec();
            comments.drain(..).for_each(|comment| blank(&mut line[comment.start - *start..comment.end - *start]));
            self.add(line, end);
        }
        let state = &mut self.state;
        (state.start, state.comment_count, state.is_ambiguous, state.has_separator) = (end + 1, 0, false, false);
        end + 1
    }

    fn add(&mut self, line: Vec<u8>, end: usize) {
        let guard = self.state.guard.take();
        let first = line.iter().position(|byte| !matches!(*byte, b' ' | b'\t' | MARK)).unwrap_or(0);
        if self.dialect.records_directives {
            return self.add_code(&line, end);
        }
        if let Some(sections) = &mut self.sections {
            sections.end_line(line[first] != b'#');
        }
        if line[first] != b'#' {
            // A directive may follow a comment that has stayed, or some rare white space.
            if line.contains(&b'#') && (line[first] == b'/' || !line[first].is_ascii_graphic()) {
                self.state.branches.lose_track();
            }
            if !self.is_dead() || !self.is_skipped_silently(&line) {
                self.add_code(&line, end);
            }
            return;
        }
        let joined = normalize(line[first..].to_vec());
        let (name, rest) = keyword(&joined);
        let (operand, is_dead) = (identifier(rest).0, self.is_dead());
        self.state.branches.follow(name, rest);
        self.follow_sections(name);
        self.layout.has_dead_branch |= self.is_dead();
        let place = [self.layout.code.len(), self.layout.steering.len()];
        match name {
            // Such white space in a directive can be warned about.
            _ if line.find_byteset(b"\x0b\x0c\0").is_some() => return self.add_code(&line, end),
            // Compilers warn of an include guard that defines another name than it tests.
            b"define" if guard.as_ref().is_some_and(|tested| tested != operand) => self.add_steering(&line, true),
            b"define" if guard.is_some() && operand == rest => self.add_steering(&line, false),
            b"define" | b"undef" if !operand.is_empty() => {
                let (is_undef, is_guarded) = (name == b"undef", guard.is_some());
                self.layout.definitions.push(Definition {
                    text: line,
                    joined: rest.into(),
                    is_undef,
                    is_guarded,
                    is_dead,
                    place,
                });
            }
            b"ifdef" | b"ifndef" | b"elifdef" | b"elifndef" | b"else" | b"endif" => {
                self.state.guard = (name == b"ifndef").then(|| operand.into());
                self.add_steering(&line, false);
            }
            b"if" | b"elif" => {
                let mut pairs = [b"".as_slice()].into_iter().chain(words(rest)).zip(words(rest));
                let expands =
                    pairs.any(|(last, word)| last != b"defined" && word != b"defined" && !word[0].is_ascii_digit());
                if rest.starts_with(b"!") && words(rest).next() == Some(b"defined") && words(rest).count() == 2 {
                    self.state.guard = words(rest).last().map(Vec::from);
                }
                self.add_steering(&line, expands);
            }
            b"include" | b"include_next" => self.add_steering(&line, !rest.starts_with_any(&["\"", "<"])),
            b"pragma" if rest == b"once" => self.add_steering(&line, false),
            _ => return self.add_code(&line, end),
        }
        self.state.gap_has_directive = true;
    }

    fn is_dead(&self) -> bool {
        self.dialect.is_for_linux && self.state.branches.is_dead()
    }

    /// A compiler still reads a line that it skips, and may warn about it.
    fn is_skipped_silently(&self, line: &[u8]) -> bool {
        !self.state.is_ambiguous
            && !self.state.has_separator
            && line.iter().all(|byte| matches!(*byte, b' '..=b'~' | b'\t' | MARK))
            && !line.contains_any(&["/*", "//", "??", "\\u", "\\U", "\\N", "R\""])
    }

    fn lines_before(&mut self) -> usize {
        let (counted, number) = &mut self.state.counted;
        *number += memchr::memchr_iter(b'\n', &self.text[*counted..self.state.start]).count();
        *counted = self.state.start;
        *number
    }

    fn add_steering(&mut self, line: &[u8], expands_macros: bool) {
        // A macro may ask for `__LINE__`.
        if expands_macros {
            let number = self.lines_before();
            self.layout.steering.extend(format!("{number}:").bytes());
            self.layout.conditions.extend(line.iter().chain(b"\n"));
        }
        let Layout { code, steering, .. } = &mut self.layout;
        steering.extend(format!("{} ", code.len()).bytes());
        steering.extend(line.iter().chain(b"\n"));
    }

    fn add_code(&mut self, line: &[u8], end: usize) {
        let (code, state) = (&mut self.layout.code, &mut self.state);
        // Indentation warnings ask whether a directive, or a line that is indented less, lies between two statements.
        let is_between_statements = !code.is_empty() && matches!(line[0], b' ' | b'\t' | MARK);
        for skipped in self.text[state.gap..state.start].lines() {
            let indentation = skipped.len() - skipped.trim_ascii_start().len();
            if is_between_statements && indentation < skipped.len() {
                code.extend(skipped[..indentation].iter().chain(&[MARK]));
            }
            code.push(b'\n');
        }
        if state.gap_has_directive && state.gap > 0 {
            code.push(b'#');
        }
        code.extend(line);
        code.push(b'\n');
        // What was cut off its end may be a comment of several lines.
        let code_end = state.start + line.len();
        state.gap = self.text[code_end..end].find_byte(b'\n').map_or(end, |offset| code_end + offset) + 1;
        state.gap_has_directive = false;
    }
}

fn is_splice(text: &[u8]) -> bool {
    text[1..].iter().find(|byte| !b" \t\r\x0b\x0c".contains(byte)) == Some(&b'\n')
}

/// Leaves of a comment only the room that it takes, and where each of its lines starts.
fn blank(comment: &mut [u8]) {
    for line in comment.split_mut(|&byte| byte == b'\n') {
        let mut printed = line.iter_mut().filter(|byte| byte.is_ascii_graphic());
        printed.next().into_iter().for_each(|first| *first = MARK);
        printed.for_each(|byte| *byte = b' ');
    }
}

/// Whether no warning is about this comment, and gcc does not take it for `[[fallthrough]]`. `text` lacks its opening.
fn is_harmless_comment(text: &[u8]) -> bool {
    let is_directional =
        |c| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_suspect = |at: usize| match &text[at..] {
        [b' '..=b'.' | b'0'..=b'>' | b'g'..=b'~' | b'a'..=b'e', ..] => false,
        [b'/', b'*', ..] | [b'?', b'?', b'(' | b')' | b'<' | b'>' | b'!' | b'-', ..] => true,
        rest @ [b'\\', ..] => is_splice(rest),
        [b'f' | b'F', b'a' | b'A', b'l' | b'L', b'l' | b'L', rest @ ..] => {
            let mut letters = rest.iter().map(u8::to_ascii_lowercase).filter(|byte| !b"s \t-".contains(byte));
            letters.by_ref().take(3).eq(*b"thr")
        }
        [byte, ..] => byte.is_ascii_control() && !b"\t\r\n".contains(byte),
        [] => false,
    };
    (text.is_ascii() || text.to_str().is_ok_and(|text| !text.contains(is_directional)))
        && !(0..text.len()).any(is_suspect)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(text: &str) -> Layout {
        Layout::of(text.as_bytes(), Dialect::PLAIN)
    }

    #[test]
    fn harmless_comments_are_left_out() {
        for (one, other) in [
            ("int x;\n", "int x; // two, longer\n"),
            ("/* one\n * two\n */\nint x;\n", "// © A fallback.\n\n\nint x;\n"),
            ("#define A 1 /* a */\r\n#endif // A\r\n", "\r\n#define A 1 /* b */\r\n#endif // B\r\n"),
            ("int x; // a\n", "int x; // a\n\n// At the end.\n"),
            ("f(/* a b */ 1);\n", "f(/* abc */ 1);\n"),
            ("n = 5'000; // a\n", "n = 5'000;\n"),
            ("s = DIR\"/a\"; // a\n", "s = DIR\"/a\";\n"),
            ("s = R\"x(\n// \")x\"; // a\n", "s = R\"x(\n// \")x\"; // b\n"),
            ("#if 0\nit's prose\n#endif // a\n", "#if 0\nit's prose\n#endif\n"),
            ("f(); /* a\n*/\ng();\n", "f();\n\ng();\n"),
            (
                "#ifdef __linux__\n#else\n#if A\nf();\n#endif\n#endif\n",
                "#ifdef __linux__\n#else\n#if A\ng();\n#endif\n#endif\n",
            ),
        ] {
            assert!(layout(one) == layout(other), "{one}");
        }
        let [one, other] = ["#define A 1 \\\n + 2\nint x;\n", "#define B \\\n 3\nint x;\n"].map(layout);
        assert!(one.code == other.code && one.definitions != other.definitions);
        assert!(layout("// Only macros.\n#pragma once\n#define A 1\n").code.is_empty());
    }

    #[test]
    fn all_that_a_compiler_can_see_is_kept() {
        for (one, other) in [
            ("int /* a */ x;\n", "int /* ab */ x;\n"),
            ("int x;\n", "\nint x;\n"),
            ("if (x) f();\n", "if (x)  f();\n"),
            ("  f();\n// note\n  f();\n", "  f();\n  // note\n  f();\n"),
            ("f(); /* fall through */\n", "f(); /* fall  through */\n"),
            ("f(); /* a */\n", "f(); /* /* */\n"),
            ("f(); /* a */\n", "f(); /* a /*/\n"),
            ("f(); // a\n", "f(); // \u{202e}\n"),
            ("f(); // a\ng();\n", "f(); // a \\\ng();\n"),
            ("/* a\n b\n*/ f();\n", "/* a\n */ g(); /*\n*/ f();\n"),
            ("/* a\n f(); // */\n", "/* */\n f(); // */\n"),
            ("/* *\\\n/ f(); /* */\n", "/* *\\\n/ g(); /* */\n"),
            ("f(); /* a\n*/\ng();\n", "f();\ng();\n"),
            ("s = \"// a\";\n", "s = \"// b\";\n"),
            ("s = \"\\\n// a\";\n", "s = \"\\\n// b\";\n"),
            ("s = R\"(\n// a\n)\";\n", "s = R\"(\n// b\n)\";\n"),
            ("n = 1'0; s = \"'// a\";\n", "n = 1'0; s = \"'// b\";\n"),
            ("#include <a//b.h>\n", "#include <a//c.h>\n"),
            ("#warning a // b\n", "#warning a // c\n"),
            ("#define A 1\n", "#define A 2\n"),
            ("#if 0\nits\n#endif\n", "#if 0\nit's\n#endif\n"),
            ("#ifdef _WIN32\n#elif A\nf();\n#endif\n", "#ifdef _WIN32\n#elif A\ng();\n#endif\n"),
            ("#if 0\n\x0c#endif\nf();\n", "#if 0\n\x0c#endif\ng();\n"),
            ("#define A 1\nA\n\n", "\nA\n#define A 1\n"),
            ("#if __LINE__ > 1\n#endif\n", "\n#if __LINE__ > 1\n#endif\n"),
            ("f();\n// a\n", "f();\n// a"),
            ("f();\n", "f();\n/* open\n"),
        ] {
            assert!(layout(one) != layout(other), "{one}");
        }
    }
}
