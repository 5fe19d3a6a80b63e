//! Finds the directives by which the assembler reads files.

use super::text::{is_word, skip_blanks};
use bstr::ByteSlice;
use memchr::memmem;

/// Whether inline or plain assembly here might read a file, which no depfile would show.
pub fn has_assembler_input(text: &[u8]) -> bool {
    let directive = |at: usize| {
        let rest = &text[at..];
        let starts = |word: &[u8]| rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let quote_follows =
            |length: usize| matches!(skip_blanks(&rest[length..]), [b'"', ..] | [b'\\', b'"' | b't', ..]);
        // ".inc" "bin" is the same string to the compiler.
        let split = |length: usize| {
            starts(&b".incbin"[..length])
                && rest[length..].strip_prefix(b"\"").is_some_and(|next| next.trim_ascii_start().starts_with(b"\""))
        };
        starts(b".incbin")
            || starts(b".include") && quote_follows(8) && !is_member_access(&text[..at])
            || (2..7).any(split)
    };
    memmem::find_iter(text, ".i").chain(memmem::find_iter(text, ".I")).any(directive) || text.contains_str("\"incbin")
}

/// `options.include`, as against `"\t.include`.
fn is_member_access(before: &[u8]) -> bool {
    matches!(before, [.., first, last] if is_word(*last) && *first != b'\\')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_the_assembler_read_files() {
        for text in [
            r#"asm(".incbin \"a\"");"#,
            r#".INCLUDE "a""#,
            r#"asm("\t.include \"a\"")"#,
            r#"asm(".inc" "bin x")"#,
            r#"asm("." "incbin x")"#,
        ] {
            assert!(has_assembler_input(text.as_bytes()), "{text}");
        }
        assert!(!has_assembler_input(b"#include \"a.inc\"\nset.include(\"a\"); it.index;"));
    }
}
