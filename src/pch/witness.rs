//! The last check of a new PCH: a short text is compiled after it and without it, and must come out the same.
//!
//! State that a PCH loses shows only in the code that follows, so compiling the prefix alone cannot find it.

use super::numbering::{Renumbered, without_numbers};
use super::rules::Flaw;
use super::trial::have_same_lines;
use super::{Prefix, Purpose, Unit};
use crate::bytes::{as_bytes, concat};
use crate::compiler::MacroFlag;
use crate::inputs::text::identifier;
use crate::process::{Finished, Stderr};
use crate::reason::pch::NoPch;
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::path::{Path, PathBuf};

/// The macros that pragmas can define or take away.
const MACROS: [&str; 16] = [
    "__OPTIMIZE__",
    "__OPTIMIZE_SIZE__",
    "__NO_INLINE__",
    "__FAST_MATH__",
    "__NO_MATH_ERRNO__",
    "__EXCEPTIONS",
    "__SSE3__",
    "__SSE4_1__",
    "__SSE4_2__",
    "__POPCNT__",
    "__AVX__",
    "__AVX2__",
    "__FMA__",
    "__AVX512F__",
    "__BMI2__",
    "__ARM_FEATURE_SVE",
];

/// The name of `sdfg_state<…>::sdfg_value` spells out the packing and the macros, and its symbol has the visibility.
const STATE: &str = "
struct sdfg_layout { char sdfg_small; long double sdfg_large; };
template <int, int, long> struct sdfg_state { static int sdfg_value; };
template <int sdfg_a, int sdfg_b, long sdfg_c> int sdfg_state<sdfg_a, sdfg_b, sdfg_c>::sdfg_value = 1;
#ifdef __cpp_modules
template struct sdfg_state<sizeof(sdfg_layout), sdfg_macros, __cpp_modules>;
#else
template struct sdfg_state<sizeof(sdfg_layout), sdfg_macros, 0>;
#endif
double sdfg_code(double sdfg_a, double sdfg_b);
double sdfg_code(double sdfg_a, double sdfg_b) { int sdfg_unused; return sdfg_a * sdfg_b + sdfg_a / 3; }
const char *sdfg_text();
const char *sdfg_text() { return \"text\"; }
";

/// The initialiser must run after those of the prefix, and the unnamed types show how those are numbered.
const ORDER: &str = "
static struct { int sdfg_get(int sdfg_a) { return sdfg_a; } } sdfg_unnamed;
int sdfg_next();
extern int sdfg_last;
int sdfg_last = sdfg_unnamed.sdfg_get(sdfg_next());
#if __cplusplus >= 201103L
int sdfg_next() { return [] { return 1; }(); }
#endif
";

pub struct Witness<'a> {
    unit: &'a Unit<'a>,
    prefix: &'a Prefix,
    macros: &'a [MacroFlag],
    source: PathBuf,
    bare: Compiled,
}

pub struct Compiled {
    pub finished: Finished,
    code: BString,
}

impl<'a> Witness<'a> {
    /// Compiles the witness without a PCH. Only a prefix of the source's own goes before it, as the others are
    /// not in the source and must leave the state as it is at the start of a file.
    pub fn new(unit: &'a Unit, prefix: &'a Prefix, macros: &'a [MacroFlag], scratch: &Path) -> Result<Self> {
        let bits: String =
            MACROS.iter().zip(0..).map(|(name, bit)| format!("#ifdef {name}\n+ {}\n#endif\n", 1 << bit)).collect();
        let state = format!("enum {{ sdfg_macros = 0\n{bits}}};{STATE}");
        let source = scratch.join("witness.cpp");
        if prefix.purpose.is_exact() {
            std::fs::write(&source, concat(&[&prefix.text(), state.as_bytes(), ORDER.as_bytes()]))?;
        } else {
            std::fs::write(&source, state)?;
        }
        let bare = Compiled::new(unit, macros, &source, None)?;
        Ok(Self { unit, prefix, macros, source, bare })
    }

    /// What is wrong even before there is a PCH.
    pub fn early_flaw(&self) -> Option<Flaw> {
        let Compiled { finished, code } = &self.bare;
        // clang puts off an initialiser that has no side effects, and keeps its place only without a PCH.
        let needed = finished.stderr.lines().filter(|line| is_about_initialiser(line)).count();
        let emitted = code
            .lines()
            .filter(|line| line.starts_with(b"define") && line.contains_str("__cxx_global_var_init"))
            .count();
        if !finished.status.success() {
            Some(self.blame(&finished.stderr, NoPch::Incomplete))
        } else if needed + usize::from(code.contains_str("__ioinit")) > emitted && needed > 0 {
            Some(self.blame(&finished.stderr, NoPch::InitialiserOrder))
        } else {
            None
        }
    }

    /// Whether gcc's depfile names the module mapper, as later versions' do.
    pub fn lists_mapper(&self) -> bool {
        let invocation = self.unit.invocation;
        let listed = invocation.read_depfile(as_bytes(&self.source.with_extension("bare.d"))).unwrap_or_default();
        invocation.module_mapper().is_some_and(|mapper| listed.contains(&mapper))
    }

    /// Compiles the witness with the flags that load a PCH, whose build printed `warnings`. Returns the CPU
    /// milliseconds saved, and which types the PCH renumbers.
    pub fn check(&self, loading: &[BString], warnings: &[u8]) -> Result<Result<(u64, Renumbered), Flaw>> {
        let (bare, loaded) = (&self.bare, Compiled::new(self.unit, self.macros, &self.source, Some(loading))?);
        let last = |reason| Ok(Err(Flaw::new(self.prefix.last(), reason)));
        let is_exact = self.prefix.purpose.is_exact();
        let mut extra = Vec::from_iter(warning_flags(&loaded.finished.stderr).chain(warning_flags(warnings)));
        let is_lost = |text| extra.iter().position(|it| *it == text).map(|at| extra.swap_remove(at)).is_none();
        let loses_warning = warning_flags(&bare.finished.stderr).any(is_lost);
        // A generated start has static functions that only its real tail uses.
        let changes_warnings = loses_warning || !extra.is_empty() && self.prefix.purpose != Purpose::Generated;
        if !loaded.finished.status.success() || bare.lines_with(&["sdfg_state"]) != loaded.lines_with(&["sdfg_state"]) {
            last(NoPch::OtherState)
        } else if is_exact && !have_same_lines(bare.lines(), loaded.lines()) {
            last(NoPch::OtherCode)
        } else if self.prefix.purpose == Purpose::Broad && loaded.initialisers() > bare.initialisers() {
            last(NoPch::SomeInitialiser)
        } else if is_exact && !self.unit.invocation.is_silenced() && changes_warnings {
            Ok(Err(self.blame(&bare.finished.stderr, NoPch::Warning)))
        } else {
            let saved_ms = bare.finished.cpu.saturating_sub(loaded.finished.cpu).as_millis() as u64;
            Ok(Ok((saved_ms, Renumbered::between(&bare.code, &loaded.code))))
        }
    }

    fn blame(&self, messages: &[u8], reason: NoPch) -> Flaw {
        Flaw::new(blamed_directive(messages, as_bytes(&self.source), self.prefix), reason)
    }
}

impl Compiled {
    fn new(unit: &Unit, macros: &[MacroFlag], source: &Path, loading: Option<&[BString]>) -> Result<Self> {
        let output = source.with_extension("s");
        let command = unit.invocation.witness_command(macros, source, &output, loading).args(unit.spelling_flags());
        let finished = command.capture(Stderr::NoTerminal)?;
        let code = std::fs::read(&output).unwrap_or_default();
        let _ = std::fs::remove_file(&output);
        // LLVM's metadata holds offsets into the text that was parsed, and its numbers follow the order of debug information.
        let code = bstr::join("\n", code.lines().filter(|line| !line.starts_with(b"!")));
        let code = bstr::join("!", code.split_str("!").map(|it| it.trim_start_with(|c| c.is_ascii_digit()))).into();
        Ok(Self { finished, code })
    }

    fn lines(&self) -> Vec<BString> {
        self.code.lines().map(without_numbers).collect()
    }

    fn lines_with(&self, names: &[&str]) -> Vec<&[u8]> {
        let lines = self.code.lines().filter(|line| names.iter().any(|name| line.contains_str(name)));
        // What follows a comma may be the number of a label.
        lines.filter_map(|line| line.split_str(",").next()).filter(|line| !line.contains_str(".L")).collect()
    }

    fn initialisers(&self) -> usize {
        self.lines_with(&["_GLOBAL__sub_I_", "__cxx_global_var_init"]).len()
    }
}

fn is_about_initialiser(line: &[u8]) -> bool {
    line.contains_str("requires a global constructor") || line.contains_str("requires a global destructor")
}

/// The first word of each warning's flag, which does not depend on the locale or on colours.
fn warning_flags(messages: &[u8]) -> impl Iterator<Item = &[u8]> {
    let warnings = messages.lines().filter(|line| line.contains_str("warning: ") && !is_about_initialiser(line));
    warnings.map(|line| line.rsplit_once_str("-W").map_or(b"".as_slice(), |(_, flag)| identifier(flag).0))
}

/// The directive that the first include chain in `messages` starts from. `header` has directive N on line N.
pub fn blamed_directive(messages: &[u8], header: &[u8], prefix: &Prefix) -> usize {
    let line_number =
        |rest: &[u8]| rest.split(|byte| !byte.is_ascii_digit()).next()?.to_str().ok()?.parse::<usize>().ok();
    let separator = concat(&[header, b":"]);
    let mut lines = messages.split_str(&separator).skip(1).filter_map(line_number);
    lines.find(|line| (1..=prefix.directives.len()).contains(line)).map_or(prefix.last(), |line| line - 1)
}
