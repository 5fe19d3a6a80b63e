//! What a compiler can see of a file besides its preprocessed tokens: where its code stands, which
//! macros it is written with, and comments that silence warnings.

use super::text::{identifier, quoted_length};
use super::{Stamp, Stamps};
use crate::digest::Digest;
use bstr::ByteSlice;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    /// Lines and indentation, which warnings look at.
    Lines,
    /// Every column, for debug information and `source_location`.
    Columns,
}

/// A digest of the file without its comments and macro directives. `Digest::default()` for a file
/// with nothing else in it.
pub fn layout_digest(path: &Path, spacing: Spacing, stamps: &Stamps) -> Option<Digest> {
    let question: &[u8] = if spacing == Spacing::Lines { b"\0lines" } else { b"\0columns" };
    let stamp = Stamp::of(path)?;
    stamps.recall(&stamp, question).or_else(|| {
        let code = layout(&std::fs::read(path).ok()?, spacing);
        let digest = if code.is_empty() { Digest::default() } else { Digest::of(&code) };
        (Stamp::of(path)? == stamp).then(|| stamps.answer(&stamp, question, || digest))
    })
}

pub(super) fn layout(text: &[u8], spacing: Spacing) -> Vec<u8> {
    let mut code = Vec::new();
    let mut in_directive = false;
    for (number, line) in blank_comments(text).lines().enumerate() {
        let words = line.trim_ascii();
        let directive = words.strip_prefix(b"#").map(|rest| identifier(rest.trim_ascii_start()).0);
        // What the other directives do shows in the tokens.
        in_directive |= directive.is_some_and(|name| {
            name != b"pragma" && name != b"line" && name.first().is_some_and(u8::is_ascii_alphabetic)
        });
        if !in_directive && !words.is_empty() {
            code.extend(format!("\n{number}:").bytes());
            match spacing {
                Spacing::Columns => code.extend(line.trim_ascii_end()),
                Spacing::Lines => {
                    code.extend(&line[..line.len() - line.trim_ascii_start().len()]);
                    code.extend(bstr::join(" ", words.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())));
                }
            }
        }
        in_directive &= words.ends_with(b"\\");
    }
    code
}

/// Comments become blanks of the same size, but for those that gcc takes for `[[fallthrough]]`.
fn blank_comments(text: &[u8]) -> Vec<u8> {
    let mut blanked = text.to_vec();
    let mut at = 0;
    while let Some(start) = text[at..].find_byteset("/\"'").map(|offset| at + offset) {
        let rest = &text[start..];
        let line_length = rest.find_byte(b'\n').unwrap_or(rest.len());
        let (length, is_comment) = match rest {
            [b'/', b'/', ..] => (line_length, true),
            [b'/', b'*', inside @ ..] => (inside.find("*/").map_or(rest.len(), |end| end + 4), true),
            [b'/', ..] => (1, false),
            _ => (quoted_length(&rest[..line_length]), false),
        };
        at = start + length;
        let lowered = if is_comment { rest[..length].to_ascii_lowercase() } else { Vec::new() };
        if is_comment && !lowered.contains_str("fall") {
            blanked[start..at].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
    }
    blanked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_what_a_compiler_can_see() {
        let same =
            |one: &str, other: &str, spacing| layout(one.as_bytes(), spacing) == layout(other.as_bytes(), spacing);
        assert!(same("#define A 1 \\\n + 2\nint x; // a", "#define B \\\n 3\nint x; /* b */", Spacing::Columns));
        assert!(same("int /* a */ x;", "int x;", Spacing::Lines));
        assert!(!same("int /* a */ x;", "int x;", Spacing::Columns));
        assert!(!same("int x;", "\nint x;", Spacing::Lines));
        assert!(!same("f();", "  f();", Spacing::Lines));
        assert!(!same("f(); // fall through", "f(); // go on", Spacing::Lines));
        assert!(!same("s = \"//\"; a;", "s = \"//\";  a;", Spacing::Columns));
    }
}
