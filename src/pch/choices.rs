//! The prefixes that could stand for the start of a source, from the shortest to the longest.
//!
//! A prefix ends between two of the source's leading directives, or enters the header that one of them
//! includes and ends between two of that header's.

use super::Unit;
use super::prefix::{Directive, Entered, Prefix};
use crate::bytes::{as_path, concat, join, split_path};
use crate::digest::Digest;
use crate::inputs::directives::{Operand, leading_directives, operand};
use crate::inputs::pragmas::{Effect, Pragma};
use crate::inputs::text::{identifier, keyword};
use crate::inputs::{SearchPath, Searcher, Stamp, Start};
use crate::reason::pch::{NoPch, Refusal};
use bstr::{BString, ByteSlice};

const MAX_DIRECTIVES: usize = 200;
/// Headers are entered this deep, and only while there are fewer choices than this.
const MAX_DEPTH: usize = 3;
const MAX_CHOICES: usize = 100;
/// A file's leading directives are looked for in this many bytes.
const HEAD_BYTES: usize = 32 << 10;

/// One of a file's leading directives.
#[derive(Debug, PartialEq)]
struct Leading {
    line: usize,
    text: BString,
    /// It stands in an `#if` or a `diagnostic push` that a later leading directive closes.
    is_enclosed: bool,
}

struct Collector<'a> {
    unit: &'a Unit<'a>,
    search: &'a SearchPath,
    searcher: Searcher<'a>,
    seen: Vec<BString>,
    choices: Vec<Prefix>,
}

impl Unit<'_> {
    /// The prefixes that an automatic PCH could hold, or why there are none.
    pub fn choices(&self) -> Result<Vec<Prefix>, Refusal> {
        let path = &self.invocation.source;
        let source = std::fs::read(as_path(path))?;
        let search = self.invocation.reading(self.toolchain).search;
        let mut collector = Collector {
            unit: self,
            search: &search,
            searcher: Searcher::new(&search),
            seen: Vec::new(),
            choices: Vec::new(),
        };
        let as_directive =
            |name: &BString| Leading { line: 0, text: concat(&[b"#include \"", name, b"\""]), is_enclosed: false };
        let forced: Vec<_> = self.invocation.forced_includes().map(as_directive).collect();
        let (own, stop) = leading(read_head(&source));
        let mut prefix = Prefix::default();
        if collector.collect(&forced, b"./", None, &mut prefix) {
            collector.collect(&own, path, Some(&[]), &mut prefix);
        }
        match stop {
            _ if !collector.choices.is_empty() => Ok(collector.choices),
            Some((line, text)) => Err(NoPch::EarlyDirective.with(format!("line {line}, `{text}`,"))),
            None => Err(NoPch::NoInclude.into()),
        }
    }
}

impl Collector<'_> {
    /// Adds the directives of `file` to `prefix`, and notes each place where it can end. `outer` is the file's
    /// include chain, if that starts in the source. Returns whether it got through them all.
    fn collect(&mut self, directives: &[Leading], file: &[u8], outer: Option<&[BString]>, prefix: &mut Prefix) -> bool {
        let folder = self.folder_of(file);
        let mut has_new_include = false;
        for Leading { line, text, is_enclosed } in directives {
            let place = concat(&[file, format!(":{line}").as_bytes()]);
            let trail = outer.map(|outer| [outer, &[place]].concat());
            let mut directive = Directive { text: text.clone(), trail: trail.clone().unwrap_or_default(), name: None };
            if let (b"include", rest) = keyword(text) {
                let Some((included, path)) = operand(rest).and_then(|operand| self.resolve(operand, &folder)) else {
                    return false;
                };
                if let Some(path) = path.filter(|_| !is_enclosed) {
                    self.enter(path, trail.as_deref(), prefix);
                }
                (directive, has_new_include) = (Directive { trail: directive.trail, ..included }, true);
            }
            prefix.push(directive);
            if prefix.directives.len() > MAX_DIRECTIVES {
                return false;
            }
            if !is_enclosed && std::mem::take(&mut has_new_include) {
                self.choices.push(prefix.clone());
            }
        }
        true
    }

    /// Notes the prefixes that end inside a header.
    fn enter(&mut self, path: BString, trail: Option<&[BString]>, outer: &Prefix) {
        if self.seen.contains(&path) {
            return;
        }
        self.seen.push(path.clone());
        let Ok(text) = std::fs::read(as_path(&path)) else { return };
        let mut head = read_head(&text);
        let guard = take_guard(&mut head);
        let is_defined = |guard: &BString| {
            outer.guards().any(|other| other == guard.as_slice())
                || self.unit.invocation.macro_flags().iter().any(|flag| flag.name() == guard.as_slice())
        };
        if outer.entered.len() == MAX_DEPTH
            || self.choices.len() >= MAX_CHOICES
            || guard.as_ref().is_some_and(is_defined)
        {
            return;
        }
        let mut prefix = outer.clone();
        let position = outer.directives.len();
        prefix.entered.push(Entered { path: path.clone(), digest: Digest::of(&text), guard, position });
        self.collect(&leading(head).0, &path, trail, &mut prefix);
    }

    /// The compiler's name for the folder of a file that has an `#include`.
    fn folder_of(&self, file: &[u8]) -> BString {
        let Unit { invocation, toolchain, .. } = self.unit;
        let folder = split_path(file).0;
        let folder = if folder.is_empty() { invocation.pch_quirks().current_folder.as_bytes() } else { folder };
        if !toolchain.has_one_name_per_folder() {
            return folder.into();
        }
        let identity = Stamp::identity_of(folder);
        let searched = self.search.folders.iter().find(|it| Stamp::identity_of(it) == identity);
        searched.cloned().unwrap_or_else(|| folder.into())
    }

    /// The directive that finds the same header from the cache folder, and the header's path if it is
    /// the project's own.
    fn resolve(&mut self, operand: Operand, folder: &[u8]) -> Option<(Directive, Option<BString>)> {
        let (name, is_quoted) = match operand {
            Operand::Quoted(name) => (name, true),
            Operand::Angled(name) => (name, false),
            _ => return None,
        };
        let quote_folders = self.search.folders[..self.search.angled_start].iter().map(|folder| folder.as_slice());
        let mut near =
            [folder].into_iter().chain(quote_folders).filter(|_| is_quoted).map(|folder| join(folder, &name));
        if let Some(path) = near.find(|path| as_path(path).is_file()) {
            let absolute = join(&self.unit.respelled_folder(), &path);
            let text = concat(&[b"#include \"", &absolute, b"\""]);
            let can_be_quoted = absolute.find_byteset("\"\n\\").is_none();
            return can_be_quoted
                .then_some((Directive { text, trail: Vec::new(), name: Some(path.clone()) }, Some(path)));
        }
        if name.find_byteset(">\\'").is_some() {
            return None;
        }
        // A folder that stands twice gives several results, and may be a system folder after all.
        let found = self.searcher.look_up(&name, &Start::Angled).found;
        let own_folders = self.search.angled_start + self.unit.invocation.include_folders().count();
        let is_own = found.iter().all(|it| it.path == found[0].path && it.position.is_some_and(|n| n < own_folders));
        Some((Directive::angled(name), found.into_iter().next().filter(|_| is_own).map(|found| found.path)))
    }
}

/// The directives before a file's first token, with their lines. Continued lines are joined.
fn read_head(text: &[u8]) -> Vec<(usize, BString)> {
    let whole_lines =
        if text.len() > HEAD_BYTES { text[..HEAD_BYTES].rfind_byte(b'\n').unwrap_or(0) } else { text.len() };
    let (mut joined, mut owed_breaks) = (Vec::new(), 0);
    for line in text[..whole_lines].lines() {
        // Compilers disagree on the line of an #include that is continued.
        match line.strip_suffix(b"\\").filter(|_| keyword(line.trim_ascii_start()).0 != b"include") {
            Some(start) => {
                joined.extend(start);
                owed_breaks += 1;
            }
            None => {
                joined.extend(line);
                joined.extend(std::iter::repeat_n(b'\n', 1 + std::mem::take(&mut owed_breaks)));
            }
        }
    }
    joined.truncate(joined.rfind_byte(b'\n').unwrap_or(0));
    leading_directives(&joined).into_iter().map(|(line, text)| (line, text.into())).collect()
}

/// Removes a header's opening `#ifndef NAME` and `#define NAME`, and returns the name.
fn take_guard(head: &mut Vec<(usize, BString)>) -> Option<BString> {
    head.retain(|(_, text)| keyword(text) != (b"pragma", b"once"));
    let [(_, test), (_, definition), ..] = &head[..] else { return None };
    let (b"define", definition) = keyword(definition) else { return None };
    let name = BString::from(identifier(definition).0);
    let tests_it = match keyword(test) {
        (b"ifndef", rest) => rest == name.as_slice(),
        (b"if", rest) => rest.replace(" ", "").replace("(", "").replace(")", "") == *concat(&[b"!defined", &name]),
        _ => false,
    };
    tests_it.then(|| head.drain(..2)).map(|_| name)
}

/// The directives that can be run ahead of time, and the first that cannot.
fn leading(head: Vec<(usize, BString)>) -> (Vec<Leading>, Option<(usize, BString)>) {
    let mut directives: Vec<Leading> = Vec::new();
    let (mut conditionals, mut pushes) = (Vec::new(), Vec::new());
    for (line, text) in head {
        let (word, rest) = keyword(&text);
        let mut opened_at = None;
        match word {
            b"include" if rest.ends_with(b">") && rest.starts_with(b"<") => {}
            b"include" if rest.ends_with(b"\"") && rest.starts_with(b"\"") => {}
            b"define" | b"undef" | b"error" => {}
            b"if" | b"ifdef" | b"ifndef" => conditionals.push(directives.len()),
            b"elif" | b"elifdef" | b"elifndef" | b"else" if !conditionals.is_empty() => {}
            b"endif" if !conditionals.is_empty() => opened_at = conditionals.pop(),
            // The preprocessor passes these on, so they are judged later if their branch is taken.
            b"pragma" if Pragma::of(rest).may_run_twice() => match Pragma::of(rest).effect {
                Effect::Push(_) => pushes.push(directives.len()),
                Effect::Pop(_) => opened_at = pushes.pop(),
                _ => {}
            },
            _ => return (directives, Some((line, text))),
        }
        let enclosed = opened_at.map_or(&mut [][..], |start| &mut directives[start..]);
        enclosed.iter_mut().for_each(|directive| directive.is_enclosed = true);
        directives.push(Leading { line, text, is_enclosed: false });
    }
    (directives, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(text: &str) -> Option<BString> {
        take_guard(&mut read_head(text.as_bytes()))
    }

    #[test]
    fn a_guard_is_a_test_and_a_definition_of_one_name() {
        assert_eq!(guard("// c\r\n#pragma once\r\n#ifndef A\r\n#define A 1\r\n").unwrap(), "A");
        assert_eq!(guard("#if !defined(A)\n#define A\n").unwrap(), "A");
        for text in ["#ifndef A\n#define B\n", "#if !defined(A) && B\n#define A\n", "#ifdef A\n#define A\n", ""] {
            assert_eq!(guard(text), None, "{text}");
        }
    }

    #[test]
    fn a_prefix_cannot_end_in_a_block_that_is_closed_soon_after() {
        let text = "#if A || \\\n  B\n#include <a>\n#endif\n#ifdef WHOLE_FILE\n#include <b>\nint x;\n#endif\n";
        let (directives, stop) = leading(read_head(text.as_bytes()));
        let ends = Vec::from_iter(directives.iter().filter(|it| !it.is_enclosed).map(|it| it.line));
        assert_eq!((ends, stop), (vec![4, 5, 6], None));
        assert_eq!(directives[0].text, "#if A ||   B");
    }

    #[test]
    fn it_stops_at_what_would_mean_something_else_in_the_cache_folder() {
        for line in ["#include_next <a>", "#include NAME", "#line 5", "#pragma GCC system_header", "#endif", "#else"] {
            let (directives, stop) = leading(read_head(format!("#include <a>\n{line}\n#include <b>\n").as_bytes()));
            assert_eq!((directives.len(), stop), (1, Some((2, line.into()))));
        }
    }
}
