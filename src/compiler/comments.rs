//! Whether a compiler is known to see no more than its tokens and their places, under its flags and pragmas.

use super::flags::Sees;
use super::{Arg, Exposure, Family, Invocation, Language, Role, Toolchain, gnu_flags};
use crate::bytes::{AnyOf, concat, lines_after};
use crate::inputs::pragmas::{Effect, Pragma, State, is_spelled_out, warnings_enabled};
use crate::inputs::{Dialect, LineComments};
use crate::process::Command;
use crate::reason::Declined;
use bstr::{BString, ByteSlice};

/// In these standards, `//` starts no comment.
const C90: [&str; 4] = ["c89", "c90", "iso9899:1990", "iso9899:199409"];

impl Invocation {
    /// Whether the outputs are the same for any comments that leave the code where it is, but for checksums of files.
    pub fn cannot_see_comments(&self) -> bool {
        self.sees() < Sees::Comments
    }

    pub fn dialect(&self, toolchain: &Toolchain) -> Dialect {
        let is_c90 = |arg: &Arg| arg.name == "-ansi" || arg.name.contains("std") && arg.value.is_one_of(&C90);
        let line_comments = match self.language {
            Language::C if self.all_args().any(is_c90) => LineComments::Unknown,
            Language::C => LineComments::Extension,
            _ => LineComments::Plain,
        };
        // A wrong guess costs only hits.
        let others = ["android", "mingw", "windows", "apple", "wasm", "emscripten", "-none", "-elf"];
        let is_cross = self.values(Role::Target).chain(&toolchain.folders).any(|text| text.contains_any(&others));
        let is_for_linux = cfg!(target_os = "linux") && self.has_one_pass() && !is_cross;
        Dialect { line_comments, records_directives: !self.sees_only_tokens(), is_for_linux }
    }

    /// Whether a flag may keep a message from naming its file as that was read, or its warning.
    pub fn reshapes_messages(&self) -> bool {
        let is_harmless = |flag: &BString| flag.contains_str("color") || flag == "-fdiagnostics-show-option";
        let mut flags = self.all_args().map(Arg::text).filter(|flag| flag.starts_with(b"-f"));
        flags.any(|flag| flag.contains_any(&["diagnostics", "-show-"]) && !is_harmless(&flag))
    }

    /// The others compile generated code too, or add macros in passes of their own.
    pub fn has_one_pass(&self) -> bool {
        matches!((self.family, self.language), (Family::Gcc | Family::Clang, Language::C | Language::Cxx))
    }

    /// Prints all definitions up to the end of a file, whose path has to be added. With `-dM`, gcc would not warn.
    pub fn listing_macros(&self) -> Command {
        use Role::*;
        let is_of_source =
            |arg: &Arg| matches!(arg.role, Source | Action(_) | Output | Dep(_) | Side(_) | Force | Search(_));
        let quiet = Some("-Qunused-arguments").filter(|_| self.family == Family::Clang);
        self.command_with(|arg| !is_of_source(arg)).args(quiet).args(["-E", "-dD", "-x", self.language.name()])
    }

    /// The same compile with these flags in place of its `-D` and `-U`.
    pub fn with_macro_flags(&self, flags: &[&[u8]]) -> Result<Self, Declined> {
        let mut other = self.clone();
        other.args.retain(|arg| !matches!(arg.role, Role::Define | Role::Undefine));
        other.command = other.command_with(|_| true);
        other.add(&Vec::from_iter(flags.iter().map(|&flag| BString::from(flag))))?;
        Ok(other)
    }

    /// Whether the outputs are the same for any macros that give the same tokens.
    pub fn sees_only_tokens(&self) -> bool {
        self.sees() == Sees::Tokens
    }

    /// Whether even a comment in a file with code in it changes the outputs, by the file's checksum.
    pub fn records_file_contents(&self, toolchain: &Toolchain) -> bool {
        self.host_quirks(toolchain).records_file_contents
            && self.exposure() > Exposure::OnRequest
            && self.may_have_debug_info()
    }

    /// Whether those checksums are all in the line table of the object, which is then the only output.
    pub fn has_checksums_only_in_object(&self, toolchain: &Toolchain) -> bool {
        let has_other_output = self.all_args().any(|arg| matches!(arg.role, Role::Side(_)));
        self.records_file_contents(toolchain) && self.has_one_pass() && self.has_plain_line_table() && !has_other_output
    }

    fn may_have_debug_info(&self) -> bool {
        self.has_debug_info() || self.all_args().any(|arg| arg.role != Role::Plain && arg.shows_every_path())
    }

    /// Whether the device's code has line information, to which ptxas adds each source file's size and time.
    pub fn records_source_times(&self) -> bool {
        let has_device_code = self.language == Language::Cuda || self.family == Family::Nvhpc;
        // clang has no flag of its own for that.
        let is_by_default = self.family == Family::Clang && self.has_debug_info();
        has_device_code && (is_by_default || self.all_args().any(|arg| arg.effects.sees == Sees::Times))
    }

    /// Whether an output depends on the files that `#line` names: gcc's verbose assembly quotes them, and clang's coverage
    /// notes spell the path of one that exists otherwise.
    pub fn reads_renamed_files(&self) -> bool {
        let has_clang_notes = self.family != Family::Gcc && self.all_args().any(|arg| arg.role == Role::Side("gcno"));
        has_clang_notes || self.all_args().any(|arg| arg.name == "-fverbose-asm")
    }

    /// Whether the object may quote the source, as a contract does, or give places in it by their offsets in bytes, as
    /// LLVM's bitcode does for inline assembly.
    pub fn records_source_text(&self) -> bool {
        let has_bitcode = self.family != Family::Gcc && self.all_args().any(|arg| arg.name.starts_with("-flto"));
        self.may_have_contracts() || has_bitcode
    }

    /// Whether it is C++26 or later.
    pub fn may_have_contracts(&self) -> bool {
        self.all_args().any(|arg| {
            let version = arg.value.rsplit_once_str("++").map(|(_, version)| version);
            arg.name.contains("std") && matches!(version, Some([b'2', b'6'..=b'9' | b'c'..=b'z'] | [b'3', _]))
        })
    }

    fn sees(&self) -> Sees {
        let is_c_family = matches!(self.language, Language::C | Language::Cxx | Language::Cuda);
        if self.records_source_times() {
            Sees::Times
        } else if !is_c_family || self.has_own_pch() || self.records_source_text() {
            Sees::Comments
        } else {
            self.all_args().map(|arg| arg.effects.sees).max().unwrap_or(Sees::Tokens)
        }
    }
}

/// Whether every warning that a pragma in these texts may switch on is known not to read comments.
pub fn pragmas_hide_comments<'a>(texts: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
    let enabled = Vec::from_iter(texts.clone().flat_map(warnings_enabled));
    if !enabled.contains(&None) {
        return enabled.into_iter().flatten().all(is_about_tokens);
    }
    // A macro puts a pragma together, so any warning that is named anywhere may be switched on.
    texts.flat_map(warnings_named).all(is_about_tokens)
}

/// Whether the text can have a part in making `pragmas_hide_comments` false.
pub fn may_show_comments(text: &[u8]) -> bool {
    !warnings_enabled(text).all(|name| name.is_some_and(is_about_tokens)) || !warnings_named(text).all(is_about_tokens)
}

fn is_about_tokens(warning: &[u8]) -> bool {
    !warning.is_empty() && gnu_flags::effects_of(concat(&[b"-W", warning])).sees == Sees::Tokens
}

/// What follows each `-W` that starts a string or an argument, unless a pragma switches it off on the spot.
fn warnings_named(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.find_iter("-W").filter_map(|at| {
        let before = text[..at].trim_ascii_end();
        let is_ignored = before.trim_end_with(|c| "\"\\ ".contains(c)).ends_with(b"ignored");
        let length = text[at + 2..].find_byteset("\"\\),\n ").unwrap_or(0);
        (before.ends_with_any(&["\"", "(", ","]) && !is_ignored).then(|| &text[at + 2..][..length])
    })
}

/// Whether each pragma in preprocessed text is known to mean what it says there.
pub fn pragmas_are_spelled_out(preprocessed: &[u8]) -> bool {
    let mut pragmas = preprocessed.lines().filter_map(|line| line.trim_ascii_start().strip_prefix(b"#pragma"));
    pragmas.all(|pragma| is_spelled_out(pragma) && pragmas_hide_comments([pragma].into_iter()))
}

/// Whether the compiler sees the macros that the preprocessor saw in making this text. gcc defines `__AVX2__` after
/// `#pragma GCC target`, but before version 15 it is not known to do so when it only preprocesses. `preprocessed` must
/// come from `-dD`.
pub fn shows_every_macro_use(preprocessed: &[u8]) -> bool {
    let version = lines_after(preprocessed, "#define __GNUC__ ").next();
    let version: Option<u32> = version.and_then(|text| text.trim_ascii().to_str().ok()?.parse().ok());
    let obeys_target = version >= Some(15);
    // Before version 13 it also leaves out the warnings about directives that a pragma switches on.
    let obeys_warnings = version >= Some(13) || lines_after(preprocessed, "#define __clang__ ").next().is_some();
    if !obeys_warnings && crate::inputs::pragmas::warnings_enabled(preprocessed).next().is_some() {
        return false;
    }
    let is_shown = |pragma: Pragma| {
        let is_about_target = pragma.effect.state() == Some(State::Options) && pragma.effect != Effect::Optimize;
        pragma.leaves_macros_alone() || obeys_target && is_about_target
    };
    let pragmas = preprocessed.lines().filter_map(|line| line.trim_ascii_start().strip_prefix(b"#pragma"));
    pragmas_are_spelled_out(preprocessed) && pragmas.map(Pragma::of).all(is_shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pragmas_without_names_stand_for_themselves() {
        for pragma in [
            "pack(push, 4)",
            "GCC visibility push(default)",
            "GCC target(\"avx2\")",
            "GCC diagnostic ignored \"-Wall\"",
        ] {
            assert!(pragmas_are_spelled_out(format!("#pragma {pragma}\n").as_bytes()), "{pragma}");
        }
        for pragma in
            ["pack(push, N)", "unroll N", "omp simd", "next_year", "clang diagnostic warning \"-Wdocumentation\""]
        {
            assert!(!pragmas_are_spelled_out(format!("#pragma {pragma}\n").as_bytes()), "{pragma}");
        }
    }

    #[test]
    fn a_pragma_may_switch_on_only_known_warnings() {
        let hide = |text: &str| pragmas_hide_comments(text.as_bytes().lines());
        assert!(hide(r#"_Pragma("GCC diagnostic error \"-Wshadow\"") // a diagnostic here"#));
        assert!(!hide("#pragma clang diagnostic warning \"-Weverything\""));
        let composed = "#define DIAG(x) PRAGMA(GCC diagnostic x)\nDIAG(error \"-Wshadow\")\n";
        assert!(hide(&format!("{composed}DIAG(ignored \"-Wdocumentation\")")));
        assert!(!hide(&format!("{composed}DIAG(warning \"-Wdocumentation\")")));
    }
}
