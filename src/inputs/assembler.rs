//! Finds the directives by which the assembler reads files, or records the working directory.

use super::text::{identifier, is_word, occurrences, skip_blanks};
use bstr::ByteSlice;
use memchr::memmem;

/// Whether inline or plain assembly here might depend on something that no depfile or flag shows.
pub fn has_unfollowed_directive(text: &[u8]) -> bool {
    let mut dots = [".i", ".I", ".file", ".FILE"].into_iter().flat_map(|start| memmem::find_iter(text, start));
    dots.any(|dot| !is_member_access(&text[..dot]) && is_unfollowed(&text[dot + 1..]))
        || occurrences(text, b"incbin").next().is_some()
        || text.contains_str(r#""include \""#)
}

/// `text` follows a dot.
fn is_unfollowed(text: &[u8]) -> bool {
    let (name, rest) = identifier(text);
    let starts = |directive: &[u8]| directive.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let operand = skip_blanks(rest.strip_prefix(b"\\t").unwrap_or(rest));
    if name.eq_ignore_ascii_case(b"incbin") || name.eq_ignore_ascii_case(b"include") {
        // A macro may name the file, so only what C does with a member rules the directive out. No assembler takes a
        // name in angle brackets, which Linux has in a comment that most of its sources include.
        !matches!(operand, [b'=' | b'(' | b'[' | b'.' | b'<', ..])
    } else if name.eq_ignore_ascii_case(b"file") {
        // With a number, it starts debug information that has the working directory, even without `-g`.
        operand.first().is_some_and(u8::is_ascii_digit)
    } else {
        // `".inc" "bin"` is one string to the compiler, and `.inc##bin` is one word.
        let goes_on = operand.starts_with(b"##")
            || rest.strip_prefix(b"\"").is_some_and(|next| next.trim_ascii_start().starts_with(b"\""));
        goes_on && (starts(b"incbin") || starts(b"include"))
    }
}

/// `options.include`, as against `"\t.include`.
fn is_member_access(before: &[u8]) -> bool {
    matches!(before, [.., first, last] if (is_word(*last) || b")]".contains(last)) && *first != b'\\')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_the_assembler_read_files_and_record_its_folder() {
        for text in [
            r#"asm(".incbin \"a\"");"#,
            r#".INCLUDE "a""#,
            r#"asm("\t.include \"a\"")"#,
            r#"asm(".inc" "bin x")"#,
            r#"asm(".incl" "ude x")"#,
            r#"asm("." "incbin x")"#,
            ".include BOARD",
            ".include \\name",
            "#define READ .include\n",
            "DIRECTIVE(incbin, \"a\")",
            r#"asm(".file\t1 \"a.c\"")"#,
        ] {
            assert!(has_unfollowed_directive(text.as_bytes()), "{text}");
        }
        let code = "#include \"a.inc\"\nset.include(\"a\"); f().include; { .include = 1, .file = 2 };\n.file \"a.c\"";
        assert!(!has_unfollowed_directive(code.as_bytes()));
        assert!(!has_unfollowed_directive(b"/* asm(\".include <a.h>\") */"));
    }
}
