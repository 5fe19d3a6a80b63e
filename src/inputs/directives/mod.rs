//! Finds the directives in a file that make the preprocessor look for other files.
//!
//! Conditionals and most comments are ignored, so the answer is a superset of what a compile acts
//! on. That makes it fast, and an extra look-up costs only an extra fact.

mod constructs;
mod leading;

pub use leading::leading_directives;

use super::text::{ends_line, identifier, is_word, occurrences, quoted_length, skip_blanks, words};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

pub const ASKERS: [&str; 2] = ["__has_include", "__has_include_next"];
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

/// One use of `__has_include`, or of a macro that stands for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    /// `in_macro` says that it is asked from whichever file expands the macro.
    Of { operand: Operand, in_macro: bool },
    /// This macro passes its argument on.
    Wrapper(BString),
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

/// The uses of `name`, which is `__has_include`, `__has_include_next` or a wrapper of one.
pub fn probes<'a>(text: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = Probe> + 'a {
    occurrences(text, name).filter_map(|at| probe_at(text, at, name))
}

fn probe_at(text: &[u8], at: usize, name: &[u8]) -> Option<Probe> {
    let line = &text[text[..at].rfind_byte(b'\n').map_or(0, |end| end + 1)..at];
    let definition = definition_head(line);
    let after = skip_blanks(&text[at + name.len()..]);
    let Some(argument) = after.strip_prefix(b"(") else {
        let aliases = definition.filter(|(defined, _)| !defined.is_empty() && ends_line(after));
        return aliases.map(|(defined, _)| Probe::Wrapper(defined.into()));
    };
    let operand = operand(argument)?;
    match (definition, &operand) {
        // The fallback definition for compilers that lack it.
        (Some((b"", _)), _) => None,
        (Some((defined, parameters)), Operand::Computed(name)) if is_parameter(name, parameters) => {
            Some(Probe::Wrapper(defined.into()))
        }
        (Some((_, parameters)), Operand::Angled(text) | Operand::Computed(text))
            if words(text).any(|word| is_parameter(word, parameters)) =>
        {
            Some(Probe::Of { operand: Operand::Opaque, in_macro: true })
        }
        // Prose in a comment.
        (None, Operand::Computed(_) | Operand::Opaque) if !is_directive(line) => None,
        _ => Some(Probe::Of { operand, in_macro: definition.is_some() }),
    }
}

fn is_parameter(name: &[u8], parameters: &[u8]) -> bool {
    name == b"__VA_ARGS__" || words(parameters).any(|word| word == name)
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

fn is_directive(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"#") || line.contains_str("*/")
}

/// The macro's name and its parameters, if `line` is the start of a `#define`.
fn definition_head(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let hash = line.find_byte(b'#').filter(|&hash| starts_line(&line[..hash]))?;
    let (b"define", rest) = identifier(skip_blanks(&line[hash + 1..])) else { return None };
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

    #[test]
    fn tells_wrappers_of_has_include_from_uses() {
        let text = b"#ifndef __has_include\n#define __has_include(x) 0\n#endif\n\
                     #define HAS(x) __has_include(x)\n#define ALIAS __has_include\n\
                     #define IN_SYS(x) __has_include(<sys/x>)\n// __has_include(some header)\n\
                     #if defined(__has_include) && __has_include(\"a.h\")\n";
        let expected = [
            Probe::Wrapper("HAS".into()),
            Probe::Wrapper("ALIAS".into()),
            Probe::Of { operand: Operand::Opaque, in_macro: true },
            Probe::Of { operand: Operand::Quoted("a.h".into()), in_macro: false },
        ];
        assert_eq!(Vec::from_iter(probes(text, b"__has_include")), expected);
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
