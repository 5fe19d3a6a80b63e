//! The directives at the top of a source, written so that they mean the same from the cache folder.

use super::Compile;
use crate::bytes::{as_path, concat, join, split_path};
use crate::digest::{Digest, Hasher};
use crate::inputs::directives::{Operand, identifier, operand};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

const MAX_DIRECTIVES: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    /// As it stands in the precompiled header.
    pub text: BString,
    /// Its line in the source.
    pub line: usize,
    /// For an `#include`, the name as the source has it.
    pub name: Option<BString>,
    /// The compiler would reach the file by a relative path, and the PCH has an absolute one.
    pub respelled: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prefix {
    /// The last is an `#include`.
    pub directives: Vec<Directive>,
    /// From `pch_header`, so the source does not repeat it.
    pub forced: bool,
}

impl Directive {
    /// `#include <name>`
    pub fn angled(name: BString, line: usize) -> Self {
        Self { text: concat(&[b"#include <", &name, b">"]), line, name: Some(name), respelled: false }
    }
}

impl Prefix {
    pub fn of_source(source: &[u8], compile: &Compile) -> Self {
        let folder = split_path(&compile.invocation.source).0;
        let directive = |(line, text): (usize, &[u8])| {
            let (keyword, rest) = identifier(text[1..].trim_ascii_start());
            match (keyword, operand(rest)) {
                (b"define" | b"undef", _) => Some(Directive { text: text.into(), line, name: None, respelled: false }),
                (b"include", Some(Operand::Angled(name))) if rest.ends_with(b">") => {
                    Some(Directive::angled(name, line))
                }
                (b"include", Some(Operand::Quoted(name))) if rest.ends_with(b"\"") => {
                    let (path, respelled) = quoted_path(&name, folder, compile)?;
                    Some(Directive { text: concat(&[b"#include \"", &path, b"\""]), line, name: Some(name), respelled })
                }
                _ => None,
            }
        };
        let directives: Vec<_> =
            leading_directives(source).into_iter().map_while(directive).take(MAX_DIRECTIVES).collect();
        let length = directives.len();
        Self { directives, forced: false }.cut(length)
    }

    /// The longest prefix of at most `length` directives.
    #[must_use]
    pub fn cut(&self, length: usize) -> Self {
        let length =
            self.directives[..length].iter().rposition(|directive| directive.name.is_some()).map_or(0, |last| last + 1);
        Self { directives: self.directives[..length].to_vec(), forced: self.forced }
    }

    /// For each length from 1, a name for the directives up to there under one set of flags.
    pub fn chains(&self, family: Digest) -> Vec<Digest> {
        let mut hasher = Hasher::new("prefix");
        hasher.add(family).add([u8::from(self.forced)]);
        self.directives
            .iter()
            .map(|directive| hasher.add(&directive.text).add([u8::from(directive.respelled)]).finish())
            .collect()
    }

    /// The header to precompile: directive N on line N.
    pub fn text(&self) -> Vec<u8> {
        self.directives.iter().flat_map(|directive| directive.text.iter().copied().chain([b'\n'])).collect()
    }
}

/// How to name from the cache what `#include "name"` finds from a source in `folder`.
fn quoted_path(name: &[u8], folder: &[u8], compile: &Compile) -> Option<(BString, bool)> {
    let beside = join(folder, name);
    if !as_path(&beside).is_file() {
        // The search starts in the cache folder, and must not lead out of it.
        return (!name.contains_str("..")).then(|| (name.into(), false));
    }
    let respelled = !beside.starts_with(b"/");
    let path = join(compile.cwd, &beside);
    let would_show = respelled && compile.invocation.prefix_maps().next().is_some();
    (!would_show && path.find_byteset("\"\n\\").is_none()).then_some((path, respelled))
}

/// Each directive before the first token, with its line, less a trailing comment. Stops at whatever
/// takes a real lexer: continued lines, trigraphs, and comments inside a directive.
pub(super) fn leading_directives(source: &[u8]) -> Vec<(usize, &[u8])> {
    let mut directives = Vec::new();
    let mut in_comment = false;
    for (line, number) in source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source).lines().zip(1..) {
        let mut rest = line.trim_ascii();
        if rest.ends_with(b"\\") || rest.ends_with(b"??/") || rest.contains(&b'\r') {
            break;
        }
        while in_comment || rest.starts_with(b"/*") {
            let inside = if in_comment { rest } else { &rest[2..] };
            let after = inside.split_once_str("*/").map(|(_, after)| after.trim_ascii_start());
            (in_comment, rest) = (after.is_none(), after.unwrap_or_default());
            if in_comment {
                break;
            }
        }
        match without_comment(rest) {
            Some([]) => {}
            Some(directive @ [b'#', ..]) => directives.push((number, directive)),
            _ => break,
        }
    }
    directives
}

fn without_comment(line: &[u8]) -> Option<&[u8]> {
    let Some(start) = ["//", "/*"].iter().filter_map(|opening| line.find(opening)).min() else {
        return Some(line).filter(|line| !line.contains_str("??") && !line.contains_str("R\""));
    };
    let (code, comment) = line.split_at(start);
    let ends_line = comment.starts_with(b"//") || comment[2..].find("*/").is_some_and(|end| end + 4 == comment.len());
    let is_in_literal =
        code.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 || code.find_byteset("'\\").is_some();
    (ends_line && !is_in_literal).then(|| without_comment(code.trim_ascii_end())).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(source: &str) -> Vec<(usize, &str)> {
        leading_directives(source.as_bytes()).into_iter().map(|(line, text)| (line, text.to_str().unwrap())).collect()
    }

    #[test]
    fn reads_past_comments_to_the_first_token() {
        let source = "\u{feff}/* a\r\n#include <no> */ // b\r\n#include <a> // c\r\n\n # define X 1 /* d */\nint x;\n#include <b>";
        assert_eq!(lines(source), [(3, "#include <a>"), (5, "# define X 1")]);
    }

    #[test]
    fn stops_where_a_real_lexer_is_needed() {
        for trap in ["// goes on \\", "#include <b> /* open", "#define URL \"http://x\"", "#define A /* */ 1", "#inc\\"]
        {
            assert_eq!(lines(&format!("#include <a>\n{trap}\n#include <c>\n")), [(1, "#include <a>")], "{trap}");
        }
    }
}
