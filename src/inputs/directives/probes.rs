//! Finds the uses of `__has_include`, and of the macros that pass their arguments on to it.

use super::{MAX_OPERAND_BYTES, Operand, definition_head, directives_in, operand, operand_length};
use crate::bytes::concat;
use crate::inputs::text::{ends_line, identifier, occurrences, skip_blanks, words};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

pub const ASKERS: [&str; 2] = ["__has_include", "__has_include_next"];
/// A mention is judged by at most this much of its line, so that one long line takes no quadratic time.
const MAX_LINE_BYTES: usize = 16 << 10;

/// One use of `__has_include`, or of a macro that stands for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    /// `in_macro` says that it is asked from whichever file expands the macro.
    Of { operand: Operand, in_macro: bool },
    /// This macro passes its arguments on.
    Wrapper(BString),
}

const UNKNOWN: Probe = Probe::Of { operand: Operand::Opaque, in_macro: true };

/// The uses of `name`, which is `__has_include`, `__has_include_next` or a wrapper of one.
pub fn probes<'a>(text: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = Probe> + 'a {
    occurrences(text, name).flat_map(|at| probes_at(text, at, name))
}

fn probes_at(text: &[u8], at: usize, name: &[u8]) -> Vec<Probe> {
    let earliest = at.saturating_sub(MAX_LINE_BYTES);
    let line = match text[earliest..at].rfind_byte(b'\n') {
        Some(end) => &text[earliest + end + 1..at],
        None if earliest == 0 => &text[..at],
        None => return vec![UNKNOWN],
    };
    let (definition, after) = (definition_head(line), skip_blanks(&text[at + name.len()..]));
    match (definition, after.strip_prefix(b"(")) {
        // The name is being defined, as it is for compilers that lack the operator.
        (Some((b"", _)), _) => Vec::new(),
        (Some((defined, _)), None) if ends_line(after) => vec![Probe::Wrapper(defined.into())],
        (_, None) if is_expanded(line) => vec![UNKNOWN],
        (_, None) => Vec::new(),
        (_, Some(list)) => {
            let is_operator = ASKERS.iter().any(|asker| asker.as_bytes() == name);
            // A wrapper may pass on any of its arguments.
            let operands = if is_operator { Vec::from_iter(operand(list)) } else { arguments(list) };
            operands.into_iter().filter_map(|it| probe_of(it, line, definition, is_operator)).collect()
        }
    }
}

fn probe_of(operand: Operand, line: &[u8], definition: Option<(&[u8], &[u8])>, is_operator: bool) -> Option<Probe> {
    let is_directive = line.trim_ascii_start().starts_with(b"#") || line.contains_str("*/");
    let operand = match operand {
        // This is prose in a comment.
        Operand::Computed(_) | Operand::Opaque if !is_directive => return None,
        // Only where it stands right in a condition is such a name one token. Elsewhere its words are expanded.
        Operand::Angled(name) if definition.is_some() || !is_operator => with_brackets(&name),
        other => other,
    };
    if let (Some((defined, parameters)), Operand::Computed(text)) = (definition, &operand) {
        let is_parameter = |name: &[u8]| name == b"__VA_ARGS__" || words(parameters).any(|word| word == name);
        if is_parameter(text) {
            return Some(Probe::Wrapper(defined.into()));
        } else if words(text).any(is_parameter) {
            return Some(UNKNOWN);
        }
    }
    Some(Probe::Of { operand, in_macro: definition.is_some() })
}

fn with_brackets(name: &[u8]) -> Operand {
    Operand::Computed(concat(&[b"<", name, b">"]))
}

/// Whether a macro's name after this start of a line may be expanded in a condition, and so get its bracket from there.
fn is_expanded(line: &[u8]) -> bool {
    let before = line.trim_ascii_end();
    let is_tested = before.strip_suffix(b"(").unwrap_or(before).trim_ascii_end().ends_with(b"defined");
    let is_in_comment = line.contains_str("//") || line.rfind("/*") > line.rfind("*/");
    let is_in_string = line.find_iter("\"").count() % 2 == 1;
    !is_tested
        && !is_in_comment
        && !is_in_string
        && directives_in(line).any(|(word, _)| matches!(word, b"if" | b"elif" | b"define"))
}

/// `list` follows the bracket of a call.
fn arguments(list: &[u8]) -> Vec<Operand> {
    let length = operand_length(list, true);
    if length > MAX_OPERAND_BYTES {
        return vec![Operand::Opaque];
    }
    let mut depth = 0;
    let ends_argument = |byte: &u8| {
        depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
        *byte == b',' && depth == 0
    };
    list[..length].split(ends_argument).filter_map(operand).collect()
}

/// The names of headers that stand as arguments in a condition or in a macro, whatever is called with them. That finds
/// the uses of a wrapper whose own name is pasted together.
pub fn names_in_calls(text: &[u8]) -> impl Iterator<Item = Probe> {
    let starts = memchr::memchr2_iter(b'<', b'"', text).filter(|&at| {
        let before = text[at.saturating_sub(8)..at].trim_ascii_end();
        before.ends_with(b"(") || before.ends_with(b",")
    });
    starts.filter_map(|at| {
        let earliest = at.saturating_sub(MAX_OPERAND_BYTES);
        let line = &text[text[earliest..at].rfind_byte(b'\n').map_or(earliest, |end| earliest + end + 1)..at];
        let (word, _) = directives_in(line).next_back()?;
        let callee = line.trim_ascii_end().strip_suffix(b"(").unwrap_or_default().trim_ascii_end();
        let operand = match (word, operand(&text[at..text.len().min(at + MAX_OPERAND_BYTES)])?) {
            _ if ASKERS.iter().any(|asker| callee.ends_with_str(asker)) => return None,
            (b"if" | b"elif" | b"define", Operand::Angled(name)) if !name.contains(&b' ') => with_brackets(&name),
            // The names of warnings are asked about in the same way, and any macro may pass a string on.
            (b"if" | b"elif", Operand::Quoted(name)) if !identifier(&name).0.is_empty() || name.starts_with(b".") => {
                Operand::Quoted(name)
            }
            _ => return None,
        };
        let definition = definition_head(line);
        probe_of(operand, line, definition, false).filter(|probe| *probe != UNKNOWN)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(operand: Operand, in_macro: bool) -> Probe {
        Probe::Of { operand, in_macro }
    }

    #[test]
    fn tells_wrappers_of_has_include_from_uses() {
        let text = b"#ifndef __has_include\n#define __has_include(x) 0\n#endif // __has_include\n\
                     #define HAS(x) __has_include(x)\n#define ALIAS __has_include\n\
                     #define IN_SYS(x) __has_include(<sys/x>)\n// __has_include(some header)\n\
                     #if defined(__has_include) && __has_include(\"a.h\") /* or no __has_include */\n\
                     #define HAS_B __has_include(<b.h>)\n#if APPLY(__has_include, <c.h>)\n";
        let expected = [
            Probe::Wrapper("HAS".into()),
            Probe::Wrapper("ALIAS".into()),
            UNKNOWN,
            of(Operand::Quoted("a.h".into()), false),
            of(with_brackets(b"b.h"), true),
            UNKNOWN,
        ];
        assert_eq!(Vec::from_iter(probes(text, b"__has_include")), expected);
    }

    #[test]
    fn finds_names_that_are_passed_to_any_macro_of_a_condition() {
        let text = b"#if HAS(INCLUDE, <a.h>) || HAS(\"b.h\") || __has_warning(\"-Wall\") || __has_include(<c.h>)\n\
                     #define SAY puts(\"d.h\")\n#define IS_LESS(a) OP(a, <) || OP(a, >)\nf(<e.h>);\n";
        let expected = [of(with_brackets(b"a.h"), false), of(Operand::Quoted("b.h".into()), false)];
        assert_eq!(Vec::from_iter(names_in_calls(text)), expected);
    }
}
