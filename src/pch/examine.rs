//! Reads the preprocessed prefix, run twice, for anything that a PCH would change.

use super::Prefix;
use crate::inputs::LineMarker;
use crate::inputs::text::identifier;
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

const MARK: &str = "sdfg_launch_next_directive";

/// The prefix must end before this directive.
#[derive(Debug, PartialEq)]
pub struct Flaw {
    pub directive: usize,
    pub reason: String,
}

/// What would show in the outputs for this compile.
pub struct Hazards<'a> {
    /// Text that must not be among the tokens, with what it stands for.
    pub texts: Vec<(BString, &'static str)>,
    /// Whether some code can learn its own path.
    pub asks_for_path: &'a dyn Fn(usize, &[u8]) -> bool,
    pub forgets_diagnostic_pragmas: bool,
}

/// The header to preprocess: the prefix, with a mark after each directive, and again if the source
/// will repeat it. Using a name of `poisoned` is an error, even where it is pasted together.
pub fn probe_text(prefix: &Prefix, poisoned: &[&[u8]], repeat: bool) -> Vec<u8> {
    let poison = poisoned.iter().flat_map(|name| [b"#pragma GCC poison ", *name, b"\n"]);
    let once = prefix.directives.iter().flat_map(|directive| [&directive.text[..], b"\n", MARK.as_bytes(), b"\n"]);
    bstr::concat(poison.chain(once.clone()).chain(once.filter(|_| repeat)))
}

pub fn find_flaw(prefix: &Prefix, preprocessed: &[u8], hazards: &Hazards) -> Option<Flaw> {
    let pieces: Vec<&[u8]> = preprocessed.split_str(MARK).collect();
    let length = prefix.directives.len();
    if pieces.len() != if prefix.forced { length + 1 } else { 2 * length + 1 } {
        return Some(Flaw { directive: 0, reason: "swallows what follows it".into() });
    }
    let mut state = State::default();
    let mut last_balanced = 0;
    for (directive, piece) in pieces[..length].iter().enumerate() {
        if let Err(reason) = state.first_pass(directive, piece, hazards) {
            return Some(Flaw { directive, reason });
        }
        if state.open.is_empty() {
            last_balanced = directive + 1;
        }
    }
    if let Some(kind) = state.open.first() {
        return Some(Flaw { directive: last_balanced, reason: format!("leaves `#pragma {kind} push` open") });
    }
    state.second_pass(&pieces[length..pieces.len() - 1])
}

#[derive(Default)]
struct State<'a> {
    macros: HashMap<&'a [u8], &'a [u8]>,
    files: HashSet<&'a [u8]>,
    /// The kinds of pragma that were pushed and not yet popped.
    open: Vec<&'static str>,
}

enum Line<'a> {
    /// A name, and its definition unless it is undefined.
    Macro(&'a [u8], Option<&'a [u8]>),
    Pragma(&'a [u8]),
    Marker {
        file: &'a [u8],
    },
    Code(&'a [u8]),
}

fn lines(piece: &[u8]) -> impl Iterator<Item = Line<'_>> {
    piece.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).map(|line| match line.split_once_str(" ") {
        Some((b"#define", rest)) => Line::Macro(identifier(rest).0, Some(rest)),
        Some((b"#undef", name)) => Line::Macro(name, None),
        Some((b"#pragma", rest)) => Line::Pragma(rest),
        Some((b"#ident", _)) => Line::Pragma(b"ident"),
        _ => LineMarker::parse(line).map_or(Line::Code(line), |marker| Line::Marker { file: marker.file }),
    })
}

impl<'a> State<'a> {
    fn first_pass(&mut self, directive: usize, piece: &'a [u8], hazards: &Hazards) -> Result<(), String> {
        if (hazards.asks_for_path)(directive, piece) {
            return Err("asks for its own path, which a PCH would spell differently".into());
        }
        for line in lines(piece) {
            match line {
                Line::Macro(name, Some(definition)) => drop(self.macros.insert(name, definition)),
                Line::Macro(name, None) => drop(self.macros.remove(name)),
                Line::Marker { file } => drop(self.files.insert(file)),
                Line::Pragma(text) if self.follow_pragma(text, hazards.forgets_diagnostic_pragmas) => {}
                Line::Pragma(text) => return Err(format!("has `#pragma {}`, which a PCH may forget", text.as_bstr())),
                Line::Code(code) => {
                    let mut shown = hazards.texts.iter().filter(|_| code.contains(&b'"'));
                    if let Some((_, what)) = shown.find(|(text, _)| code.contains_str(text)) {
                        return Err(format!("expands {what}, which would differ"));
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the pragma is known to leave nothing behind that a PCH could lose.
    fn follow_pragma(&mut self, text: &[u8], forgets_diagnostics: bool) -> bool {
        let words: Vec<&str> = text
            .split(|byte| b" \t(),".contains(byte))
            .filter_map(|word| word.to_str().ok())
            .filter(|word| !word.is_empty())
            .collect();
        let words = words.strip_prefix(&["GCC"]).or(words.strip_prefix(&["clang"])).unwrap_or(&words);
        let kind = match words.first() {
            Some(&"diagnostic") => "diagnostic",
            Some(&"visibility") => "visibility",
            Some(&"pack") => "pack",
            Some(&"attribute") => "attribute",
            Some(&("push_options" | "pop_options" | "target")) => "options",
            // These belong to the statement or declaration that follows.
            Some(&"omp") => {
                return !matches!(words.get(1), Some(&("requires" | "begin" | "assumes")))
                    && !words.contains(&"target");
            }
            Some(
                &("unroll" | "nounroll" | "ivdep" | "loop" | "acc" | "system_header" | "once" | "region" | "endregion"
                | "mark"),
            ) => return true,
            // Counted in the files themselves, as only some compilers show them here.
            Some(&("push_macro" | "pop_macro")) | None => return true,
            _ => return false,
        };
        let has = |word: &str| words.iter().take(2).any(|it| it.starts_with(word));
        if has("push") {
            self.open.push(kind);
            true
        } else if has("pop") {
            self.open.iter().rposition(|open| *open == kind).map(|at| self.open.remove(at)).is_some()
        } else {
            // A forgotten `ignored` makes a compile print more, and that is noticed. The reverse is not.
            self.open.contains(&kind) && !(kind == "diagnostic" && forgets_diagnostics && !has("ignored"))
        }
    }

    /// The source repeats the directives after the PCH. That may undefine and define, if it ends the same.
    fn second_pass(&self, pieces: &[&'a [u8]]) -> Option<Flaw> {
        let flaw = |directive| Flaw { directive, reason: "has an effect when it is included twice".into() };
        let mut changed = HashMap::default();
        for (directive, piece) in pieces.iter().enumerate() {
            for line in lines(piece) {
                match line {
                    Line::Macro(name, definition) => drop(changed.insert(name, (definition, directive))),
                    Line::Marker { file } if self.files.contains(file) => {}
                    _ => return Some(flaw(directive)),
                }
            }
        }
        let lasting =
            changed.into_iter().filter(|(name, (definition, _))| self.macros.get(name).copied() != *definition);
        // The culprit may be a later header, which undid what this directive does.
        lasting.map(|(_, (_, directive))| directive).min().map(|directive| flaw(directive.max(pieces.len() - 1)))
    }
}
