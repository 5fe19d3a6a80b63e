//! Puts back the state that a PCH loses, by a short header that the compiler reads right after it.

use super::debug_info::{ImportFile, Imports};
use super::preprocessed::{Item, Line, MARKED_HEADER};
use super::rules::Flaw;
use super::{Prefix, Unit};
use crate::bytes::{AnyOf, concat};
use crate::compiler::{MacroFlag, PchQuirks, covers_private_fields, is_safe_warning};
use crate::inputs::Inputs;
use crate::inputs::pragmas::{Effect, OpenPushes, Pragma, State, warnings_enabled};
use crate::inputs::text::{identifier, occurrences};
use crate::process::Stderr;
use crate::reason::pch::NoPch;
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice, ByteVec};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The macros that gcc's `optimize` pragma may change, whenever it is read.
const OPTIMIZE_MACROS: [&str; 5] =
    ["__OPTIMIZE__", "__OPTIMIZE_SIZE__", "__NO_INLINE__", "__FAST_MATH__", "__NO_MATH_ERRNO__"];
/// A macro has this value where a pop found nothing to bring back.
const NOT_PUSHED: &str = "sdfg_not_pushed";
const SHOWN: &str = "sdfg_value_of";
const MAX_PUSHES: usize = 4;
/// gcc's PCH remembers its diagnostic pragmas from this version on.
const GCC_KEEPS_DIAGNOSTICS: u32 = 15;
/// The warnings that may be muted. Each is raised by the compiler proper, and has no level.
const MUTABLE_WARNINGS: [&str; 10] = [
    "-Wignored-attributes",
    "-Wclass-memaccess",
    "-Wdeprecated-declarations",
    "-Wdeprecated-copy",
    "-Wint-in-bool-context",
    "-Wsign-compare",
    "-Wtype-limits",
    "-Wunused-parameter",
    "-Wshadow",
    "-Wfloat-equal",
];

/// After a PCH, a pragma about these would hold from the source's first line, and so for the comments above it.
const LEXER_WARNINGS: [&str; 9] = [
    "-Wall",
    "-Wmost",
    "-Weverything",
    "-Wcomment",
    "-Wtrigraphs",
    "-Wbidi",
    "-Wunicode",
    "-Winvalid-utf8",
    "-Wbackslash",
];

#[derive(Debug, Default)]
pub struct Replay {
    /// The pops that end the precompiled header, so that it leaves no push open.
    pub closing: BString,
    /// It goes first, outside any system header, so that a warning about one of its macros is noticed.
    pub macros: BString,
    pub text: BString,
    pub imports: Imports,
    /// The warnings that pragmas switch off for all of the prefix's own code, if the PCH forgets that. A flag mutes
    /// each, and the replay switches it on for the later code. Should it be printed there, the compile runs again.
    pub muted: Vec<BString>,
    /// A pragma may have changed the compiler's own macros.
    pub has_options: bool,
}

/// Each name with what follows it in its `#define`.
type Macros = BTreeMap<BString, BString>;

/// The pragmas of one state that still matter, in their order.
#[derive(Default)]
struct InForce<'a> {
    lines: Vec<(Effect, &'a Line<'a>, BString)>,
    pushes: Vec<usize>,
}

impl<'a> InForce<'a> {
    /// Returns whether it is anything but a pop without a push.
    fn follow(&mut self, effect: Effect, line: &'a Line<'a>, text: BString) -> bool {
        if let Effect::Push(_) = effect {
            self.pushes.push(self.lines.len());
        }
        self.lines.push((effect, line, text));
        if let Effect::Pop(_) = effect {
            let Some(push) = self.pushes.pop() else { return false };
            if !self.has(Effect::Optimize, push) {
                self.lines.truncate(push);
            }
        }
        true
    }

    fn ignores(&self, warning: &str) -> bool {
        self.lines.iter().any(|(.., text)| text.split_str("\"").nth(1) == Some(warning.as_bytes()))
    }

    fn has(&self, wanted: Effect, from: usize) -> bool {
        self.lines[from..].iter().any(|(effect, ..)| *effect == wanted)
    }
}

impl Replay {
    /// For the pragmas and attributes of a preprocessed prefix. Fails with the first whose effect cannot be put back.
    pub fn of(lines: &[Line], quirks: PchQuirks, predefined: &[Line]) -> Result<Self, Flaw> {
        let (mut diagnostics, mut options) = (InForce::default(), InForce::default());
        let mut others = OpenPushes::default();
        let keeps_diagnostics = quirks.keeps_diagnostics || gcc_version(predefined) >= GCC_KEEPS_DIAGNOSTICS;
        let mut switched_on = BTreeSet::new();
        let mut muted: Option<Vec<&str>> = None;
        for line in lines {
            let text = match line.item {
                Item::Pragma(text) => text,
                Item::Code(code) => {
                    if !keeps_diagnostics && !line.is_system {
                        // The warning would be lost where a template of the prefix is instantiated.
                        if let Some((_, pragma, _)) = diagnostics.lines.iter().find(|it| it.0 == Effect::Warn) {
                            return Err(forgotten(pragma));
                        }
                        muted.get_or_insert_with(|| MUTABLE_WARNINGS.into()).retain(|name| diagnostics.ignores(name));
                    }
                    for attribute in optimize_attributes(code).filter(|_| quirks.has_option_pragmas) {
                        let name = format!(")) void sdfg_replay_{}();", options.lines.len());
                        let start = concat(&[b"__attribute__((", attribute]);
                        if !options.lines.last().is_some_and(|(.., text)| text.starts_with(&start)) {
                            options.follow(Effect::Optimize, line, concat(&[&start, name.as_bytes()]));
                        }
                    }
                    continue;
                }
                _ => continue,
            };
            let (effect, directive) = (Pragma::of(text).effect, concat(&[b"#pragma ", text]));
            // gcc looks for a warning only once something has switched it on, and no PCH remembers that.
            if effect == Effect::Warn && !quirks.keeps_diagnostics {
                switched_on.insert(concat(&[
                    b"#pragma GCC diagnostic push\n",
                    &directive,
                    b"\n#pragma GCC diagnostic pop\n",
                ]));
            }
            let is_known =
                |name: Option<&[u8]>| name.is_some_and(|it| is_safe_warning(it) && !covers_private_fields(it));
            let is_safe = match effect.state() {
                Some(State::Diagnostics) => {
                    warnings_enabled(text).all(is_known) && diagnostics.follow(effect, line, directive)
                }
                Some(State::Options) => !quirks.has_option_pragmas || options.follow(effect, line, directive),
                _ => others.follow(effect, line),
            };
            if !is_safe {
                return Err(forgotten(line));
            }
        }
        if let Some(line) = others.outermost() {
            return Err(forgotten(line));
        }
        if let Some((_, line, _)) = diagnostics.lines.iter().find(|(.., text)| text.contains_any(&LEXER_WARNINGS)) {
            return Err(forgotten(line));
        }
        // The source runs its own pragmas after the replay, which changes their order.
        let from_own = diagnostics.lines.iter().skip_while(|(_, line, _)| !line.is_own());
        let only_ignores = from_own.clone().all(|(effect, ..)| *effect == Effect::Set(State::Diagnostics));
        if let Some((_, line, _)) = from_own.clone().find(|(_, line, _)| !line.is_own() && !only_ignores) {
            return Err(forgotten(line));
        }
        let closing = "#pragma GCC diagnostic pop\n".repeat(diagnostics.pushes.len())
            + &"#pragma GCC pop_options\n".repeat(options.pushes.len());
        let replayed = diagnostics.lines.iter().chain(&options.lines).filter(|(_, line, _)| !line.is_own());
        let text = bstr::concat(replayed.flat_map(|(.., text)| [text.as_slice(), b"\n"]));
        Ok(Self {
            closing: closing.into(),
            text: concat(&[&bstr::concat(switched_on), &text]),
            muted: muted.into_iter().flatten().map(BString::from).collect(),
            has_options: !options.lines.is_empty(),
            ..Self::default()
        })
    }

    /// The header to precompile.
    pub fn precompiled_text(&self, prefix: &Prefix) -> Vec<u8> {
        [&prefix.text()[..], &self.closing].concat()
    }

    /// The header to read after the PCH. It is empty if there is nothing to put back.
    pub fn header(&self) -> BString {
        let unmuted = self.muted.iter().map(|name| format!("#pragma GCC diagnostic warning \"{name}\"\n"));
        let imports =
            (0..self.imports.files.len()).map(|number| format!("#include \"{}\"\n", ImportFile::name(number)));
        let rest = concat(&[String::from_iter(unmuted).as_bytes(), &self.text, String::from_iter(imports).as_bytes()]);
        if rest.is_empty() {
            self.macros.clone()
        } else {
            concat(&[&self.macros, b"#pragma GCC system_header\n", &rest])
        }
    }
}

fn gcc_version(predefined: &[Line]) -> u32 {
    let version = |line: &Line| match line.item {
        Item::Macro(b"__GNUC__", Some(definition)) => definition.rsplit_once_str(" ")?.1.to_str().ok()?.parse().ok(),
        _ => None,
    };
    predefined.iter().find_map(version).unwrap_or(0)
}

fn forgotten(line: &Line) -> Flaw {
    let text = if let Item::Pragma(text) = line.item { text } else { b"" };
    Flaw::new(line.directive, NoPch::Pragma.with(text.as_bstr()))
}

/// Each `optimize(…)` in a line with attributes.
fn optimize_attributes(code: &[u8]) -> impl Iterator<Item = &[u8]> {
    let has_attributes = code.contains_str("optimize") && (code.contains_str("attribute") || code.contains_str("[["));
    let names = ["optimize", "__optimize__"].into_iter().filter(move |_| has_attributes);
    names.flat_map(|name| occurrences(code, name.as_bytes())).filter_map(|at| {
        let operand = identifier(&code[at..]).1.trim_ascii_start().strip_prefix(b"(")?.trim_ascii_start();
        let is_literal = operand.first().is_some_and(|&first| first == b'"' || first.is_ascii_digit());
        let is_in_attribute = [b"(".as_slice(), b",", b"::"].iter().any(|it| code[..at].trim_ascii_end().ends_with(it));
        let length = code[at..].find_byte(b')').map_or(code.len() - at, |end| end + 1);
        Some(&code[at..at + length]).filter(|_| is_literal && is_in_attribute)
    })
}

/// What follows each `#pragma clang` or `_Pragma("clang` in a file's text, with the start of its line.
fn clang_pragmas(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    occurrences(text, b"clang").filter_map(|at| {
        let line = &text[text[..at].rfind_byte(b'\n').map_or(0, |end| end + 1)..at];
        let before = line.trim_end_with(|c| " \t(\"\\".contains(c)).to_ascii_lowercase();
        let is_pragma = before.ends_with(b"pragma") || line.contains_str("_Pragma");
        Some((line.trim_ascii_start(), text[at..].lines().next()?)).filter(|_| is_pragma)
    })
}

/// The macros that `push_macro` may save in this text. `None` stands for one that is a macro's argument.
fn pushed_macros(text: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let operands = occurrences(text, b"push_macro").map(|at| text[at + "push_macro".len()..].trim_ascii_start());
    operands.filter_map(|rest| rest.strip_prefix(b"(")).map(|operand| {
        let quoted = operand.trim_start_with(|c| " \\".contains(c)).strip_prefix(b"\"")?;
        Some(identifier(quoted).0).filter(|name| !name.is_empty())
    })
}

fn read_macros(printed: &[u8]) -> Macros {
    let definitions = printed.lines().filter_map(|line| line.strip_prefix(b"#define ")).map(identifier);
    definitions.map(|(name, rest)| (name.into(), rest.trim_ascii_end().into())).collect()
}

/// Gives `name` the definition that it has in `macros`, if any.
fn redefine(name: &[u8], macros: &Macros) -> BString {
    let mut text = concat(&[b"#undef ", name, b"\n"]);
    if let Some(rest) = macros.get(name.as_bstr()) {
        text.push_str(concat(&[b"#define ", name, rest, b"\n"]));
    }
    text
}

impl Unit<'_> {
    /// clang forgets the pragmas that its preprocessor swallows. Those that mark a macro are repeated, which makes any
    /// use of it a warning that is noticed. Fails with the number of a file that may have run any other.
    pub(super) fn replay_marks(&self, inputs: &Inputs, replay: &mut Replay) -> Result<(), (usize, BString)> {
        let is_used = |name: &[u8]| {
            let uses = |text: &[u8], at: usize| {
                let before = text[..at].trim_end_with(|c| c == ' ' || c == '(' || c == '\t');
                !["define", "defined", "undef", "ifdef", "ifndef"].iter().any(|word| before.ends_with_str(word))
            };
            inputs.files.iter().any(|file| occurrences(file.text(), name).any(|at| uses(file.text(), at)))
        };
        for (number, file) in inputs.files.iter().enumerate().filter(|_| self.invocation.pch_quirks().has_clang_pragmas)
        {
            for (line, text) in clang_pragmas(file.text()).filter(|(_, text)| !Pragma::of(text).is_shown_by_clang()) {
                let (pragma, operand) = identifier(text["clang".len()..].trim_ascii_start());
                let marked = identifier(operand.trim_start_with(|c| c == ' ' || c == '(')).0;
                let definition = line.strip_prefix(b"#").and_then(|it| it.trim_ascii_start().strip_prefix(b"define"));
                let definition = definition.map(|rest| identifier(rest.trim_ascii_start()));
                let has_parameters = definition.is_some_and(|(_, rest)| rest.starts_with(b"("));
                if definition.is_some_and(|(name, _)| !is_used(name)) {
                    continue;
                } else if Pragma::of(text).effect != Effect::Mark || has_parameters {
                    return Err((number, concat(&[b"clang ", pragma])));
                }
                let mark = concat(&[b"#ifdef ", marked, b"\n#pragma clang ", pragma, b"(", marked, b")\n#endif\n"]);
                if !replay.text.contains_str(&mark) {
                    replay.text.push_str(mark);
                }
            }
        }
        Ok(())
    }

    /// clang forgets `push_macro`, and its preprocessor does not show it. So this pops each macro until nothing
    /// comes back. Returns whether it could put back what is left pushed.
    pub(super) fn replay_pushes(
        &self,
        prefix: &Prefix,
        (lines, inputs): (&[Line], &Inputs),
        replay: &mut Replay,
        scratch: &Path,
    ) -> Result<bool> {
        let pushed: BTreeSet<_> = inputs.files.iter().flat_map(|file| pushed_macros(file.text())).collect();
        let changed =
            lines.iter().filter_map(|line| if let Item::Macro(name, _) = line.item { Some(name) } else { None });
        let any = changed.filter(|_| pushed.contains(&None));
        let mut names: BTreeSet<&[u8]> = pushed.iter().flatten().copied().chain(any).collect();
        // For each number of pops from 1 on, the names that came back and the macros then.
        let mut levels: Vec<(BTreeSet<&[u8]>, Macros)> = Vec::new();
        while !names.is_empty() {
            // The compiler's own macros, such as `__LINE__`, have no definition to repeat.
            if levels.len() == MAX_PUSHES || !levels.is_empty() && names.iter().any(|name| name.ends_with(b"__")) {
                return Ok(false);
            }
            let pop = format!("#undef @\n#define @ {NOT_PUSHED}\n#pragma pop_macro(\"@\")\n").repeat(levels.len() + 1);
            let pops = bstr::concat(names.iter().map(|name| pop.as_bytes().replace("@", name)));
            let macros = self.macros_after(&[prefix.text(), pops].concat(), scratch)?;
            names.retain(|name| {
                macros.get(name.as_bstr()).is_none_or(|rest| rest.trim_ascii() != NOT_PUSHED.as_bytes())
            });
            levels.push((names.clone(), macros));
        }
        let Some((left_pushed, _)) = levels.first().filter(|(names, _)| !names.is_empty()) else { return Ok(true) };
        for (names, macros) in levels.iter().rev() {
            for name in names {
                replay.macros.push_str(concat(&[&redefine(name, macros), b"#pragma push_macro(\"", name, b"\")\n"]));
            }
        }
        let macros = self.macros_after(&prefix.text(), scratch)?;
        replay.macros.extend(bstr::concat(left_pushed.iter().map(|name| redefine(name, &macros))));
        Ok(true)
    }

    fn macros_after(&self, text: &[u8], scratch: &Path) -> Result<Macros> {
        std::fs::write(scratch.join(MARKED_HEADER), text)?;
        let command = self.invocation.list_macros_command(&self.invocation.macro_flags(), &scratch.join(MARKED_HEADER));
        Ok(read_macros(&command.capture(Stderr::NoTerminal)?.stdout))
    }

    /// gcc preprocesses a source before it parses any of it, but a PCH is parsed. So only a PCH keeps the macros
    /// that its `optimize` and `target` pragmas set. This gives those the values that the source would see.
    pub(super) fn replay_option_macros(
        &self,
        prefix: &Prefix,
        (pch, macros): (&Path, &[MacroFlag]),
        replay: &mut Replay,
        scratch: &Path,
    ) -> Result<()> {
        let bare = self.macros_after(&prefix.text(), scratch)?;
        let loading = self.invocation.loading_flags(pch, &replay.header(), scratch)?;
        let command = self.invocation.list_macros_command(macros, Path::new("/dev/null")).args(loading);
        let finished = command.capture(Stderr::NoTerminal)?;
        ensure!(finished.status.success(), NoPch::NotLoaded.with(""));
        let (loaded, flags) = (read_macros(&finished.stdout), self.invocation.macro_flags());
        let differing = bare.keys().chain(loaded.keys()).filter(|name| bare.get(*name) != loaded.get(*name));
        let names = differing.map(|name| name.as_slice()).chain(OPTIMIZE_MACROS.map(str::as_bytes));
        let names = BTreeSet::from_iter(names.filter(|name| !flags.iter().any(|flag| flag.name() == *name)));
        // A newer gcc acts on these pragmas as it preprocesses, but not when it only lists macros.
        let show = |name: &&[u8]| format!("#ifdef @\n{SHOWN} \"@\" @\n#endif\n").as_bytes().replace("@", name);
        std::fs::write(scratch.join(MARKED_HEADER), [prefix.text(), bstr::concat(names.iter().map(show))].concat())?;
        let printed = self.preprocess(&flags, &["-w", "-P"], scratch)?.0.stdout;
        let shown =
            printed.lines().filter_map(|line| line.strip_prefix(SHOWN.as_bytes())?.get(2..)?.split_once_str("\""));
        let values = shown.map(|(name, value)| (name.into(), value.into())).collect();
        names.into_iter().for_each(|name| replay.text.push_str(redefine(name, &values)));
        Ok(())
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(text: &[u8]) {
    let _ = (clang_pragmas(text).count(), pushed_macros(text).count(), optimize_attributes(text).count());
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The closing pops and the replayed lines, as `pragmas` are written.
    fn replay(pragmas: &str) -> Option<[String; 2]> {
        let text: String = pragmas.split("; ").map(|pragma| format!("#pragma {pragma}\n")).collect();
        let quirks = PchQuirks { has_option_pragmas: true, ..PchQuirks::default() };
        let replay = Replay::of(&crate::pch::preprocessed::read(text.as_bytes())[0].lines, quirks, &[]).ok()?;
        Some(
            [replay.closing, replay.text]
                .map(|text| text.to_string().replace("#pragma ", "").trim().replace('\n', "; ")),
        )
    }

    #[test]
    fn a_pragma_that_ends_with_its_pop_needs_no_replay() {
        for pragmas in [
            "GCC diagnostic push; GCC diagnostic ignored \"-Wall\"; GCC diagnostic pop",
            "pack(push, 1); pack(2); pack(pop); GCC visibility push(default); GCC visibility pop",
            "GCC push_options; GCC target(\"avx2\"); GCC pop_options; omp parallel for; GCC unroll 4",
        ] {
            assert_eq!(replay(pragmas).unwrap(), ["", ""]);
        }
    }

    #[test]
    fn one_that_outlasts_the_prefix_is_repeated() {
        let open = "GCC diagnostic ignored \"-Wa\"; GCC diagnostic push; GCC diagnostic error \"-Wvla\"";
        let [closing, text] = replay(open).unwrap();
        assert!(closing == "GCC diagnostic pop" && text.ends_with(open), "{closing} {text}");
        let optimized = "GCC push_options; GCC optimize(\"O3\"); GCC pop_options";
        assert_eq!(replay(optimized).unwrap(), ["", optimized]);
    }

    #[test]
    fn any_other_ends_the_prefix() {
        for pragma in [
            "pack(1)",
            "GCC diagnostic pop",
            "GCC diagnostic error \"-Wunused-macros\"",
            "GCC visibility push(hidden)",
            "omp threadprivate(x)",
            "STDC FP_CONTRACT OFF",
            "of next year",
        ] {
            assert_eq!(replay(pragma), None, "{pragma}");
        }
    }

    #[test]
    fn the_optimize_attribute_is_told_from_a_function_of_that_name() {
        let code = b"[[gnu::optimize (2)]] __attribute__((hot, __optimize__(\"O0\"))) void optimize(int level);";
        assert_eq!(Vec::from_iter(optimize_attributes(code)), [b"optimize (2)".as_slice(), b"__optimize__(\"O0\")"]);
    }
}
