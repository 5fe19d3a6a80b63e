//! Finds the directives in a file that make the preprocessor look for other files.
//!
//! Conditionals and most comments are ignored, so the answer is a superset of what a compile acts
//! on. That makes it fast, and an extra look-up costs only an extra fact.

mod constructs;
mod leading;
mod probes;

pub use leading::leading_directives;
pub use probes::{ASKERS, Probe, probes};

use super::text::{ends_line, identifier, is_word, occurrences, quoted_length, skip_blanks};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// No longer operand is expanded.
const MAX_OPERAND_BYTES: usize = 1024;

/// What follows `#include` or stands in `__has_include( )`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operand {
    Quoted(BString),
    Angled(BString),
    /// This text, which starts with an identifier, has to be expanded.
    Computed(BString),
    /// Only the preprocessor could tell.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Include {
    pub operand: Operand,
    /// Whether it is an `#include_next`.
    pub next: bool,
}

#[derive(Default)]
pub struct Directives {
    pub includes: Vec<Include>,
    pub pragma_once: bool,
    /// A construct that reads files in a way we do not follow, or that we do not know.
    pub unsupported: Option<String>,
}

/// `text` is normalized, here and below.
pub fn scan(text: &[u8]) -> Directives {
    let mut found = Directives::default();
    for hash in memchr::memchr_iter(b'#', text).filter(|&hash| starts_line(&text[..hash])) {
        let (name, rest) = identifier(skip_blanks(&text[hash + 1..]));
        match name {
            b"include" | b"include_next" | b"import" => {
                found.pragma_once |= name == b"import";
                // What starts like neither a name nor a macro is prose: "#include's protect themselves".
                let is_valid = skip_blanks(rest).first().is_some_and(|&byte| is_word(byte) || b"\"<".contains(&byte));
                if is_valid && let Some(operand) = operand(rest) {
                    found.includes.push(Include { operand, next: name == b"include_next" });
                }
            }
            b"pragma" if identifier(skip_blanks(rest)).0 == b"once" => found.pragma_once = true,
            _ if found.unsupported.is_none() => {
                found.unsupported = constructs::unknown_directive(text, hash, name, rest)
            }
            _ => {}
        }
    }
    found.unsupported = found.unsupported.or_else(|| constructs::unknown_operator(text));
    found
}

/// The name of each `#define`, and the rest of its line.
pub fn definitions(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    occurrences(text, b"define").filter_map(|at| {
        let (before, rest) = text.split_at(at + "define".len());
        let (b"", _) = definition_head(&before[before.rfind_byte(b'\n').map_or(0, |end| end + 1)..])? else {
            return None;
        };
        let (name, body) = identifier(skip_blanks(rest));
        Some((name, &body[..operand_length(body, false)]))
    })
}

/// The rest of the line of each `#if` and `#elif`.
pub fn conditions(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_condition = |(word, _): &(&[u8], &[u8])| matches!(*word, b"if" | b"elif");
    directives_in(text).filter(is_condition).map(|(_, rest)| &rest[..operand_length(rest, false)])
}

pub fn operand(text: &[u8]) -> Option<Operand> {
    let text = skip_blanks(text);
    let until =
        |end: u8| text[1..].find_byteset([end, b'\n']).filter(|&at| text[at + 1] == end).map(|at| text[1..=at].into());
    match text.first() {
        _ if ends_line(text) => None,
        Some(b'"') => until(b'"').map(Operand::Quoted),
        Some(b'<') => Some(until(b'>').map_or(Operand::Opaque, Operand::Angled)),
        _ if identifier(text).0.is_empty() => Some(Operand::Opaque),
        _ => match operand_length(text, true) {
            length @ ..=MAX_OPERAND_BYTES => Some(Operand::Computed(text[..length].into())),
            _ => Some(Operand::Opaque),
        },
    }
}

/// The length up to the end of the line, which a comment can put off, or else to a bracket that closes none of its own.
fn operand_length(text: &[u8], ends_at_bracket: bool) -> usize {
    let (mut length, mut depth) = (0, 0);
    loop {
        let rest = skip_blanks(&text[length..]);
        depth += i32::from(rest.starts_with(b"(")) - i32::from(rest.starts_with(b")"));
        if ends_line(rest) || ends_at_bracket && (depth < 0 || length > MAX_OPERAND_BYTES) {
            return length;
        }
        length = text.len() - rest.len() + if matches!(rest[0], b'"' | b'\'') { quoted_length(rest) } else { 1 };
    }
}

fn starts_line(before: &[u8]) -> bool {
    let blanks = before.iter().rev().take_while(|byte| b" \t\x0b\x0c\0".contains(byte)).count();
    matches!(before[..before.len() - blanks], [] | [.., b'\n'] | [.., b'*', b'/'])
}

/// The word and the rest of each directive that this line may be, since a comment before it can hold a `#` too.
fn directives_in(line: &[u8]) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
    let hashes = memchr::memchr_iter(b'#', line).filter(|&hash| starts_line(&line[..hash]));
    hashes.map(|hash| identifier(skip_blanks(&line[hash + 1..])))
}

/// The macro's name and its parameters, if `line` is the start of a `#define`.
fn definition_head(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (_, rest) = directives_in(line).find(|(word, _)| *word == b"define")?;
    let (name, rest) = identifier(skip_blanks(rest));
    Some((name, rest.strip_prefix(b"(").and_then(|list| list.split_str(")").next()).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::assembler::has_unfollowed_directive;
    use crate::inputs::text::normalize;
    use proptest::prelude::*;

    fn operands(text: &str) -> Vec<Operand> {
        scan(&normalize(text.into())).includes.into_iter().map(|include| include.operand).collect()
    }

    #[test]
    fn finds_includes_however_they_are_written() {
        for text in [
            "\u{feff}#include <a.h>\r\n",
            "int x;\r#include <a.h>",
            "#inc\\\nlude \\ \r\n<a.h>",
            "/* one\n two */ # /* three\n */ include/**/<a.h>",
            "%:include<a.h>",
            "??=include <a.h>",
        ] {
            assert_eq!(operands(text), [Operand::Angled("a.h".into())], "{text:?}");
        }
        assert_eq!(operands("/*\n #include's guard themselves */ // #include <a.h>\nputs(\"#include <a.h>\");"), []);
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn any_text_scans_and_splices_are_invisible(
            text in r#"(#|include|define|__has_include|X|\.i|[ \n<>"()/*]){0,24}"#,
            at: prop::sample::Index,
        ) {
            let mut spliced = text.clone();
            spliced.insert_str(at.index(text.len() + 1), "\\\n");
            let text = text.as_bytes();
            prop_assert_eq!(normalize(spliced.into()), text);
            let _ = (scan(text), has_unfollowed_directive(text), probes(text, b"__has_include").count(), definitions(text).count());
        }
    }
}
