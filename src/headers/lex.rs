//! Finding the directives of a file, as NVRTC's preprocessor does.

use crate::inputs::text::{identifier, is_word, quoted_length};
use bstr::ByteSlice;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub text: Rc<[u8]>,
    /// Whether white space came before this token.
    pub spaced: bool,
    /// The token names a macro and came out of that macro's expansion, so it never expands.
    pub painted: bool,
}

impl Token {
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        Self { text: text.as_ref().into(), spaced: false, painted: false }
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text.as_bytes()
    }

    pub fn is_name(&self) -> bool {
        self.text.first().is_some_and(|byte| !byte.is_ascii_digit()) && self.text.iter().all(|&byte| is_word(byte))
    }
}

/// The tokens as text again.
pub fn spell(tokens: &[Token]) -> Vec<u8> {
    let mut text = Vec::new();
    for token in tokens {
        if token.spaced && !text.is_empty() {
            text.push(b' ');
        }
        text.extend(token.text.iter());
    }
    text
}

#[derive(Debug)]
pub struct Directive {
    pub name: Rc<[u8]>,
    pub operands: Vec<Token>,
    /// The span reaches from the `#` to just before the line break, in the file's own bytes.
    pub span: Range<usize>,
    /// Its line, counted from 0.
    pub line: usize,
    /// There is code between the directive before and this one.
    pub follows_code: bool,
}

pub struct Outline {
    pub directives: Vec<Directive>,
    pub ends_with_code: bool,
}

pub fn outline(original: &[u8]) -> Outline {
    let (text, splices) = splice(original);
    let unspliced = |at: usize| {
        let before = splices.partition_point(|&(place, _)| place <= at);
        at + before.checked_sub(1).map_or(0, |last| splices[last].1)
    };
    let mut lexer = Lexer { text: &text, at: 0 };
    let mut directives = Vec::new();
    let (mut follows_code, mut starts_line, mut line, mut counted) = (false, true, 0, 0);
    while let Some(word) = lexer.word(false) {
        let start = unspliced(lexer.at - word.len());
        let tokens = match word {
            b"#" | b"%:" if starts_line => lexer.rest_of_line(),
            b"_Pragma" if lexer.skip(&[b"(", b"\"once\"", b")"]) => vec![Token::new("pragma"), Token::new("once")],
            _ => {
                starts_line = word == b"\n";
                follows_code |= !starts_line;
                continue;
            }
        };
        starts_line = false;
        let Some((name, operands)) = tokens.split_first() else { continue };
        line += original[counted..start].find_iter("\n").count();
        counted = start;
        let span = start..unspliced(lexer.at);
        directives.push(Directive { name: name.text.clone(), operands: operands.to_vec(), span, line, follows_code });
        follows_code = false;
    }
    Outline { directives, ends_with_code: follows_code }
}

/// Whether all that is not UTF-8 lies in comments.
pub fn code_is_utf8(text: &[u8]) -> bool {
    text.is_utf8() || words(text).all(|word| word.is_utf8())
}

/// The tokens and line breaks of `text`, without its comments.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut lexer = Lexer { text, at: 0 };
    std::iter::from_fn(move || lexer.word(false))
}

/// Joins continued lines. Each splice is a place in the result and the bytes removed up to there.
fn splice(original: &[u8]) -> (Vec<u8>, Vec<(usize, usize)>) {
    let (mut text, mut splices) = (Vec::with_capacity(original.len()), Vec::new());
    let mut copied = 0;
    for backslash in memchr::memchr_iter(b'\\', original) {
        let length = match original[backslash + 1..] {
            [b'\n', ..] => 2,
            [b'\r', b'\n', ..] => 3,
            _ => continue,
        };
        text.extend(&original[copied..backslash]);
        copied = backslash + length;
        splices.push((text.len(), copied - text.len()));
    }
    text.extend(&original[copied..]);
    (text, splices)
}

#[derive(Clone)]
struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Lexer<'a> {
    /// Stops before the line break.
    fn rest_of_line(&mut self) -> Vec<Token> {
        let mut tokens: Vec<Token> = Vec::new();
        loop {
            let names_header = match &tokens[..] {
                [only] => only.is("include") || only.is("include_next"),
                [.., test, open] => open.is("(") && test.text.starts_with(b"__has_include"),
                [] => false,
            };
            let before = self.at;
            match self.word(names_header) {
                None => return tokens,
                Some(b"\n") => {
                    self.at -= 1;
                    return tokens;
                }
                Some(word) => tokens.push(Token { spaced: before + word.len() < self.at, ..Token::new(word) }),
            }
        }
    }

    fn skip(&mut self, words: &[&[u8]]) -> bool {
        let mut ahead = self.clone();
        let found = words.iter().all(|&word| ahead.word(false) == Some(word));
        if found {
            *self = ahead;
        }
        found
    }

    /// The next token or line break.
    fn word(&mut self, names_header: bool) -> Option<&'a [u8]> {
        loop {
            let rest = &self.text[self.at..];
            self.at += match rest {
                [] => return None,
                [b' ' | b'\t' | b'\r' | 0x0b | 0x0c, ..] => 1,
                [b'/', b'/', ..] => rest.find_byte(b'\n').unwrap_or(rest.len()),
                [b'/', b'*', body @ ..] => body.find("*/").map_or(rest.len(), |end| end + 4),
                _ => {
                    let header = if names_header { header_length(rest) } else { None };
                    let length = header.unwrap_or_else(|| length(rest));
                    self.at += length;
                    return Some(&rest[..length]);
                }
            };
        }
    }
}

fn header_length(text: &[u8]) -> Option<usize> {
    let close = match text[0] {
        b'<' => b'>',
        b'"' => b'"',
        _ => return None,
    };
    let end = 1 + memchr::memchr2(close, b'\n', &text[1..])?;
    (text[end] == close).then_some(end + 1)
}

/// The length of the token that starts `text`.
fn length(text: &[u8]) -> usize {
    match text {
        [b'"' | b'\'', ..] => quoted_length(text),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |&at: &usize| match text[at] {
                b'+' | b'-' => b"eEpP".contains(&text[at - 1]),
                b'\'' => text.get(at + 1).is_some_and(|&byte| is_word(byte)),
                byte => byte == b'.' || is_word(byte),
            };
            1 + (1..text.len()).take_while(continues).count()
        }
        [first, ..] if is_word(*first) => {
            let (name, rest) = identifier(text);
            name.len()
                + match (name, rest) {
                    (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', ..]) => raw_length(rest).unwrap_or(0),
                    (b"L" | b"u" | b"U" | b"u8", [b'"' | b'\'', ..]) => quoted_length(rest),
                    _ => 0,
                }
        }
        [b'.', b'.', b'.', ..] => 3,
        [b'#', b'#', ..] | [b'%' | b':', b':', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => 2,
        [b'<', b'<', ..] | [b'>', b'>', ..] | [b'<' | b'>' | b'=' | b'!', b'=', ..] => 2,
        _ => 1,
    }
}

fn raw_length(text: &[u8]) -> Option<usize> {
    let open = text[..text.len().min(18)].find_byte(b'(')?;
    let close = [b")", &text[1..open], b"\""].concat();
    Some(text[open..].find(&close).map_or(text.len(), |end| open + end + close.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn only_real_directives_are_found() {
        let text =
            "/* \n#a */ R\"x(\n#b)\")x\" 1'0 /*\n#c */ // \\\n#d\n /**/ # inc\\\r\nlude <a//b.h> // c\n%:e 'x\nx #f";
        let found = outline(text.as_bytes()).directives;
        let spelled: Vec<_> = found.iter().map(|found| (&text[found.span.clone()], found.line)).collect();
        assert_eq!(spelled, [("# inc\\\r\nlude <a//b.h> // c", 5), ("%:e 'x", 7)]);
        assert_eq!(spell(&found[0].operands), b"<a//b.h>");
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn spans_are_in_order_and_inside_the_text(text in r#"(#|include|[\\\n\r "'/*<>()R1.]|_Pragma\("once"\)){0,30}"#) {
            let mut end = 0;
            for directive in outline(text.as_bytes()).directives {
                prop_assert!(end <= directive.span.start && directive.span.start < directive.span.end);
                end = directive.span.end;
            }
            prop_assert!(end <= text.len());
        }
    }
}
