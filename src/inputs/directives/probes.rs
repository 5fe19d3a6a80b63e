//! Finds the uses of `__has_include`, and of the macros that pass their arguments on to it.

use super::{MAX_OPERAND_BYTES, Operand, definition_head, directives_in, operand, operand_length};
use crate::bytes::concat;
use crate::inputs::text::{ends_line, occurrences, skip_blanks, words};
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
}
