//! A source, cut into a start that seldom changes and a tail that is being edited.
//!
//! The cut comes after the source's last `#include`. While one of its headers is being edited, it comes after the last
//! `#include` of that header instead, and the tail goes on through the rest of each file that includes it.

use crate::bytes::{as_path, without_bom};
use crate::inputs::directives::leading_directives;
use crate::inputs::text::{identifier, line_directives, normalize};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// One step on the way from a source to a header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inclusion {
    /// The header's path, as line markers spell it.
    pub header: BString,
    /// The line of the `#include` in the file before it.
    pub line: usize,
}

pub struct Source {
    pub way: Vec<Inclusion>,
    /// The source, and then each header on the way.
    pub files: Vec<CutFile>,
}

pub struct CutFile {
    pub name: BString,
    text: Vec<u8>,
    /// The length of the start in bytes.
    cut: usize,
    pub start_lines: usize,
}

impl Source {
    /// `None` for a name that line markers would spell with escapes, and where `#line` hides which line is which.
    pub fn read(path: &BString, way: &[Inclusion]) -> Option<Self> {
        let mut files = Vec::new();
        for (depth, name) in [path].into_iter().chain(way.iter().map(|step| &step.header)).enumerate() {
            let text = std::fs::read(as_path(name)).ok().filter(|_| name.find_byteset("\\\"\n").is_none())?;
            if line_directives(&normalize(text.clone())).next().is_some() {
                return None;
            }
            let text = without_bom(&text);
            let start_lines = match way.get(depth) {
                Some(step) => step.line,
                None => last_include(text, usize::from(depth > 0 && has_guard(text)))?,
            };
            files.push(CutFile::new(name, text, start_lines));
        }
        Some(Self { way: way.to_vec(), files })
    }

    /// The file in which the tail begins.
    pub fn innermost(&self) -> &CutFile {
        &self.files[self.way.len()]
    }

    pub fn is_cut_in_header(&self) -> bool {
        !self.way.is_empty()
    }

    /// Whether this line of this file belongs to the tail.
    pub fn is_in_tail(&self, name: &[u8], line: usize) -> bool {
        self.files.iter().any(|file| file.name == name && line > file.start_lines)
    }

    pub fn tail_includes(&self) -> bool {
        self.files.iter().any(|file| file.tail().lines().any(|line| directive(line) == b"include"))
    }

    /// Whether the start means the same in a file of another name or folder.
    pub fn start_is_shareable(&self) -> bool {
        let is_shareable = |directive: &&[u8]| {
            let (name, rest) = identifier(directive[1..].trim_ascii_start());
            !rest.contains(&b'"')
                && (name == b"define" || name == b"include" && rest.trim_ascii_start().starts_with(b"<"))
        };
        let directives = only_directives(self.files[0].start());
        !self.is_cut_in_header() && directives.is_some_and(|directives| directives.iter().all(is_shareable))
    }
}

impl CutFile {
    fn new(name: &BString, text: &[u8], start_lines: usize) -> Self {
        let cut = text.lines_with_terminator().take(start_lines).map(<[u8]>::len).sum();
        Self { name: name.clone(), text: text.to_vec(), cut, start_lines }
    }

    pub fn start(&self) -> &[u8] {
        &self.text[..self.cut]
    }

    pub fn tail(&self) -> &[u8] {
        &self.text[self.cut..]
    }

    /// Directives that open as many conditionals as are open at the cut, each in a branch that is taken.
    pub fn open_conditionals(&self) -> Vec<u8> {
        let mut open = Vec::new();
        for line in self.start().lines() {
            open.resize(depth_after(open.len(), line), "#if 1\n");
            // Another `#else` in the tail must still be an error.
            if let (b"else", Some(last)) = (directive(line), open.last_mut()) {
                *last = "#if 0\n#else\n";
            }
        }
        open.concat().into()
    }

    /// Whether the start has only directives and closed comments from this line on.
    pub fn has_no_code_from(&self, line: usize) -> bool {
        let skipped: usize = self.start().lines_with_terminator().take(line.saturating_sub(1)).map(<[u8]>::len).sum();
        (1..=self.start_lines + 1).contains(&line) && only_directives(&self.start()[skipped..]).is_some()
    }

    /// Stands for the start from this line on, which has no code. Of its directives only `#pragma once` leaves a
    /// trace in the preprocessor's output.
    pub fn blank_from(&self, line: usize) -> Vec<u8> {
        let lines = self.start().lines_with_terminator().skip(line.saturating_sub(1));
        bstr::concat(lines.map(|line| if line.trim_ascii() == b"#pragma once" { line } else { b"\n" }))
    }
}

/// The number of lines through the last `#include`, and through the conditionals around it but the outermost `kept`.
/// It is a guess from single lines. Whoever stores a start checks it against the real preprocessor.
fn last_include(text: &[u8], kept: usize) -> Option<usize> {
    let (mut start_lines, mut depth, mut has_included) = (0, 0, false);
    for (line, number) in text.lines_with_terminator().zip(1..) {
        has_included |= directive(line) == b"include";
        depth = depth_after(depth, line);
        if has_included && depth <= kept && line.ends_with(b"\n") {
            (start_lines, has_included) = (number, false);
        }
    }
    if has_included { None } else { Some(start_lines) }
}

/// Whether one `#ifndef` holds all of the other directives.
fn has_guard(text: &[u8]) -> bool {
    let is_counted = |line: &&[u8]| !matches!(directive(line), b"" | b"pragma");
    let lines = Vec::from_iter(text.lines().filter(is_counted));
    let mut depth = 0;
    let closing = lines.iter().position(|line| {
        depth = depth_after(depth, line);
        depth == 0
    });
    lines.first().is_some_and(|line| directive(line) == b"ifndef") && closing == Some(lines.len() - 1)
}

fn depth_after(depth: usize, line: &[u8]) -> usize {
    match directive(line) {
        b"if" | b"ifdef" | b"ifndef" => depth + 1,
        b"endif" => depth.saturating_sub(1),
        _ => depth,
    }
}

/// The name of the directive on this line. It is empty if there is none.
fn directive(line: &[u8]) -> &[u8] {
    line.trim_ascii_start().strip_prefix(b"#").map_or(b"", |rest| identifier(rest.trim_ascii_start()).0)
}

fn only_directives(text: &[u8]) -> Option<Vec<&[u8]>> {
    let directives = leading_directives(text);
    let reaches_end = leading_directives(&[text, b"#"].concat()).len() > directives.len();
    if reaches_end { Some(directives.into_iter().map(|(_, directive)| directive).collect()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, is_header: bool) -> Option<CutFile> {
        let text = text.as_bytes();
        Some(CutFile::new(&"a".into(), text, last_include(text, usize::from(is_header && has_guard(text)))?))
    }

    #[test]
    fn the_start_ends_with_the_last_include_and_its_conditional() {
        for (start, tail, is_shareable) in [
            ("", "// #include <no>\nint a;\n", true),
            ("/* a */\r\n#define A 1\r\n # include <a> // b\r\n", "#define B\r\nint a;", true),
            ("#include \"a.h\"\n", "", false),
            ("#include <a>\nint a;\n#if A\n#include <b>\n#endif\n", "#if B\n#endif\n", false),
        ] {
            let source = Source { way: Vec::new(), files: vec![cut(&[start, tail].concat(), false).unwrap()] };
            assert_eq!((source.innermost().tail().as_bstr(), source.start_is_shareable()), (tail.into(), is_shareable));
        }
        assert!(cut("#if A\n#include <a>\n", false).is_none());
        assert!(!cut("/*\n#include <a>\n// */\n", false).unwrap().has_no_code_from(1));
    }

    #[test]
    fn a_header_is_cut_inside_its_guard() {
        for (start, tail, open) in [
            ("#ifndef H\n#define H\n#if A\n#include <a>\n#endif\n", "int a;\n#endif\n", "#if 1\n"),
            ("#ifndef H\n#else\n#include <a>\n", "#endif\n", "#if 0\n#else\n"),
            ("#pragma once\n#ifndef A\n#include <a>\n#endif\n", "#define B\n", ""),
        ] {
            let file = cut(&[start, tail].concat(), true).unwrap();
            assert_eq!((file.tail().as_bstr(), file.open_conditionals()), (tail.into(), open.into()));
        }
    }
}
