//! Reads the command line that gcc and clang share, and judges the values that a table's row cannot.

use super::flags::{self, Arg, Effects, Flag, Paths, Pch, Role, Sees, UNKNOWN};
pub use super::gnu_table::FLAGS;
use crate::bytes::{AnyOf, concat};
use bstr::{BString, ByteSlice};

/// The sanitizers that are safe with a PCH, and decided by the tokens alone.
#[rustfmt::skip]
const SANITIZERS: [&str; 28] = [
    "address", "leak", "thread", "undefined", "alignment", "bool", "bounds", "bounds-strict", "builtin", "enum",
    "float-cast-overflow", "float-divide-by-zero", "integer-divide-by-zero", "nonnull-attribute", "null", "object-size",
    "pointer-compare", "pointer-overflow", "pointer-subtract", "return", "returns-nonnull-attribute", "shift",
    "shift-base", "shift-exponent", "signed-integer-overflow", "unreachable", "vla-bound", "vptr",
];

pub fn split(family_flags: &[Flag], words: &[BString]) -> Vec<Arg> {
    split_by(&[family_flags, FLAGS], words)
}

pub fn split_by(tables: &[&[Flag]], mut words: &[BString]) -> Vec<Arg> {
    let mut args = Vec::new();
    while let Some(first) = words.first() {
        match flags::take(tables, &mut words) {
            Some(arg) => args.push(refine(arg)),
            None => {
                args.push(Arg::refused(first));
                words = &words[1..];
            }
        }
    }
    args
}

/// The effects of a flag of one word.
pub fn effects_of(word: BString) -> Effects {
    flags::take(&[FLAGS], &mut [word].as_slice()).map_or(Effects::UNKNOWN, |arg| effects_by_name(&arg))
}

/// Whether the flag has no row of its own, but is in the compilers' lists and was judged to see only tokens.
pub fn is_token_flag(arg: &Arg) -> bool {
    const LISTED: &[u8] = include_bytes!("token_flags.txt");
    let name = arg.words[0].split_str("=").next().unwrap_or_default();
    let is_whole = |at: usize| LISTED[at - 1].is_ascii_whitespace() && LISTED[at + name.len()].is_ascii_whitespace();
    matches!(arg.name, "-W" | "-f") && !arg.value.is_empty() && LISTED.find_iter(name).any(is_whole)
}

fn effects_by_name(arg: &Arg) -> Effects {
    if is_token_flag(arg) { Effects { pch: Pch::Unsafe, ..Effects::NONE } } else { arg.effects }
}

/// Settles what depends on a flag's value.
fn refine(mut arg: Arg) -> Arg {
    arg.effects = effects_by_name(&arg);
    let items = || arg.value.split_str(",");
    match (arg.name, arg.role) {
        // To a PCH and to comments, these are the same as `-fNAME` and `-WNAME`.
        ("-fno-" | "-Werror=", _) => {
            let Effects { pch, sees, .. } = effects_of(concat(&[&arg.name.as_bytes()[..2], &arg.value]));
            arg.effects = Effects { pch, sees, ..arg.effects };
        }
        ("-fsanitize=", _) if !items().all(|name| name.is_one_of(&SANITIZERS)) => {
            arg.effects = Effects { pch: Pch::Unsafe, sees: Sees::Comments, ..arg.effects };
        }
        (_, Role::MayRead) => match arg.words[0].rsplit_once_str("=") {
            None | Some((_, [])) => arg.role = Role::Plain,
            Some((_, setting)) => arg.value = setting.into(),
        },
        // Distributions pass -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3 and the like.
        ("-Wp,", _) if items().all(is_harmless_macro_flag) => arg.role = Role::Plain,
        ("-Wa," | "-Xassembler", _)
            if items().all(|it| is_harmless_assembler_flag(it) || is_assembler_debug_flag(it)) =>
        {
            if items().any(is_assembler_debug_flag) {
                arg.effects.paths = Paths::Any;
            }
            arg.role = Role::Plain;
        }
        _ if has_unknown_value(&arg) => (arg.role, arg.effects) = (UNKNOWN, Effects::UNKNOWN),
        _ => {}
    }
    arg
}

fn has_unknown_value(Arg { name, role, value, .. }: &Arg) -> bool {
    match (*name, role) {
        ("-Wp," | "-Wa," | "-Xassembler", _) => true,
        ("-Wp,-MD," | "-Wp,-MMD,", _) => value.contains(&b','),
        ("-fopt-info", _) => value.contains(&b'='),
        ("-m", _) => value.contains(&b'/'),
        (_, Role::Search(_)) => {
            value.is_empty() || value.starts_with(b"=") || value.starts_with(b"$SYSROOT") || value.ends_with(b".hmap")
        }
        _ => false,
    }
}

/// Whether it is a `-D` or `-U` that names no header and no other macro. Neither the scan nor the proof that a macro is
/// unused sees these.
pub fn is_harmless_macro_flag(flag: &[u8]) -> bool {
    let [b'-', b'D' | b'U', definition @ ..] = flag else { return false };
    match crate::inputs::text::identifier(definition) {
        ([], _) => false,
        (_, [b'=', value @ ..]) => value.iter().all(u8::is_ascii_digit),
        (_, rest) => rest.is_empty(),
    }
}

fn is_assembler_debug_flag(flag: &[u8]) -> bool {
    flag == b"-g"
        || flag.starts_with_any(&["-gdwarf", "--gdwarf", "-gstabs", "--gstabs", "--gsframe", "--debug-prefix-map="])
}

fn is_harmless_assembler_flag(flag: &[u8]) -> bool {
    let harmless = [
        "-m",
        "--mlink-relax",
        "--noexecstack",
        "--32",
        "--64",
        "--compress-debug",
        "--nocompress-debug",
        "--fatal-warnings",
        "--no-warn",
        "-W",
        "--generate-missing-build-notes",
    ];
    flag.starts_with_any(&harmless) && !flag.contains(&b'/')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::flags::{Files, Search};
    use crate::reason::Reason;

    fn parse(line: &str) -> Vec<Arg> {
        split(&[], &Vec::from_iter(line.split(' ').map(BString::from)))
    }

    #[test]
    fn the_longest_spelling_wins_and_every_item_of_a_list_is_judged() {
        for (line, role) in [
            ("-isystem inc", Role::Search(Search::System)),
            ("-z now", Role::Plain),
            ("-ftime-report", Role::Decline(Reason::Timing)),
            ("-fnext-year=a.txt", Role::MayRead),
            ("-fnext-year=/a.txt", UNKNOWN),
            ("-fdiagnostics-format=sarif-file", UNKNOWN),
            ("-fopt-info-vec-optimized=report", UNKNOWN),
            ("-Wa,--noexecstack,-mbig-obj", Role::Plain),
            ("-Wa,-gstabs,-ahlms=a.lst", UNKNOWN),
            ("-Wa,-mfile=/a", UNKNOWN),
            ("-Wp,-DA=1,-include,a.h", UNKNOWN),
            ("-Wp,-DA=B", UNKNOWN),
        ] {
            assert_eq!(Vec::from_iter(parse(line).iter().map(|arg| arg.role)), [role], "{line}");
        }
    }

    #[test]
    fn the_flags_of_everyday_builds_allow_every_shortcut() {
        let line = "-c a.cpp -o a.o -MD -MF a.d -Iinc -isystem sys -DX=1 -include config.h -std=c++20 -O2 -g -fPIC \
            -Wall -Wextra -Werror -Werror=format-security -Wno-anything -Wshadow=local -pedantic-errors \
            -fno-sanitize=vptr -fno-omit-frame-pointer -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3 \
            -fstack-protector-strong -fcf-protection -frandom-seed=out/a.o -fdiagnostics-color=always";
        for arg in parse(line) {
            assert_eq!(arg.effects, Effects::NONE, "{}", arg.text());
        }
    }

    #[test]
    fn an_unknown_flag_allows_none() {
        for arg in parse("-fnext-year -fPIC-next-year -gnext-year --next-year -Wp,-C") {
            assert_eq!(arg.effects, Effects::UNKNOWN, "{}", arg.text());
        }
        // No warning, and nothing that is switched off, reads a file.
        for arg in parse("-Wnext-year -Werror=unused-macros -fno-next-year -fsanitize=address,memory") {
            let Effects { files, pch, sees, .. } = arg.effects;
            assert_eq!((files, pch, sees), (Files::Known, Pch::Unsafe, Sees::Comments), "{}", arg.text());
        }
    }

    #[test]
    fn each_question_has_its_own_answer() {
        for (flag, effects) in [
            ("-g3", Effects { pch: Pch::Unsafe, sees: Sees::Macros, ..Effects::NONE }),
            ("-Werror=implicit-fallthrough=1", Effects { sees: Sees::Comments, ..Effects::NONE }),
            ("-Werror=stack-usage=512", Effects { pch: Pch::Unsafe, ..Effects::NONE }),
            ("-fpeephole2", Effects { pch: Pch::Unsafe, ..Effects::NONE }),
            ("-fpeep", Effects::UNKNOWN),
            ("-frounding-math", Effects { pch: Pch::Gcc, ..Effects::NONE }),
            ("-flto=thin", Effects { pch: Pch::Unsafe, paths: Paths::Spelled, ..Effects::NONE }),
            ("-Wa,-gstabs,--noexecstack", Effects { paths: Paths::Any, ..Effects::NONE }),
        ] {
            assert_eq!(parse(flag)[0].effects, effects, "{flag}");
        }
    }

    #[test]
    fn only_the_spellings_that_also_start_unknown_flags_have_two_rows() {
        let mut seen = std::collections::BTreeSet::new();
        let repeated = FLAGS.iter().flat_map(|flag| flag.spellings).filter(|spelling| !seen.insert(**spelling));
        assert_eq!(Vec::from_iter(repeated), [&"-g", &"-W"]);
    }
}
