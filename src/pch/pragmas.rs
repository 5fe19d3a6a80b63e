//! The pragmas that a PCH may hold. This is an allow list: any other may leave state that a PCH loses.

use super::examine::Flaw;
use super::preprocessed::{Item, Line};
use crate::inputs::text::{identifier, occurrences, words};
use bstr::{BString, ByteSlice};

/// What a pragma does to the code after it.
#[derive(Debug, PartialEq)]
enum Effect {
    /// It belongs to the statement or declaration that follows.
    Local,
    Push(&'static str),
    Pop(&'static str),
    /// It holds until the next `Pop` of this kind.
    Set(&'static str),
    Unknown,
}

fn effect(pragma: &[u8]) -> Effect {
    let words: Vec<&[u8]> = words(pragma).take(4).collect();
    let in_scope = |kind, action: &[u8]| match action {
        b"push" => Effect::Push(kind),
        b"pop" => Effect::Pop(kind),
        _ => Effect::Set(kind),
    };
    match words[..] {
        // If a PCH forgets `ignored`, the compile prints more, which is noticed. The reverse is not.
        [b"GCC" | b"clang", b"diagnostic", action @ (b"push" | b"pop" | b"ignored"), ..] => in_scope("diagnostic", action),
        [b"GCC", b"visibility", action, ..] => in_scope("visibility", action),
        [b"clang", b"attribute", action, ..] => in_scope("attribute", action),
        [b"pack", action, ..] => in_scope("pack", action),
        [b"pack"] => Effect::Set("pack"),
        // `optimize` is not here: its macros and the layout of constants outlast the pop.
        [b"GCC", b"push_options"] => Effect::Push("options"),
        [b"GCC", b"pop_options"] => Effect::Pop("options"),
        [b"GCC", b"target", ..] => Effect::Set("options"),
        [b"GCC", b"unroll" | b"ivdep" | b"novector" | b"system_header", ..]
        | [b"clang", b"loop" | b"system_header", ..]
        | [b"unroll" | b"nounroll" | b"once" | b"region" | b"endregion" | b"mark", ..]
        | [b"omp", b"parallel" | b"for" | b"simd" | b"atomic" | b"critical" | b"barrier" | b"flush", ..]
        | [b"omp", b"single" | b"master" | b"ordered" | b"section" | b"sections" | b"task" | b"taskwait", ..]
        | [b"omp", b"declare", b"simd" | b"reduction", ..]
        // `unbalanced_macro` counts these in the files, as only some compilers show them.
        | [b"push_macro" | b"pop_macro", ..]
        | [] => Effect::Local,
        _ => Effect::Unknown,
    }
}

/// The first pragma of a preprocessed prefix that a PCH may not hold.
pub fn find_flaw(lines: &[Line]) -> Option<Flaw> {
    let mut open: Vec<(&str, usize)> = Vec::new();
    for line in lines {
        let Item::Pragma(text) = line.item else { continue };
        let innermost = |kind| open.iter().rposition(|(open, _)| *open == kind);
        let is_safe = match effect(text) {
            Effect::Local => true,
            Effect::Push(kind) => {
                open.push((kind, line.directive));
                true
            }
            Effect::Pop(kind) => innermost(kind).map(|at| open.remove(at)).is_some(),
            // The source runs its own pragmas again after the PCH.
            Effect::Set(kind) => innermost(kind).is_some() || kind == "diagnostic" && line.is_own(),
            Effect::Unknown => false,
        };
        if !is_safe {
            return Some(Flaw::new(
                line.directive,
                format!("has `#pragma {}`, which a PCH may forget", text.as_bstr()),
            ));
        }
    }
    open.first().map(|&(kind, directive)| Flaw::new(directive, format!("leaves `#pragma {kind} push` open")))
}

/// A `#pragma clang` in a header's own text that may act without showing in preprocessed text.
pub fn hidden_clang_pragma(text: &[u8]) -> Option<BString> {
    const SHOWN_OR_SAFE: [&str; 10] = [
        "diagnostic",
        "attribute",
        "loop",
        "system_header",
        "fp",
        "optimize",
        "section",
        "assume_nonnull",
        "poison",
        "force_cuda_host_device",
    ];
    let after_pragma = |at: usize| {
        let before = text[..at].trim_end_with(|c| " \t(\"\\".contains(c));
        before.ends_with(b"pragma") || before.ends_with(b"Pragma") || before.ends_with(b"PRAGMA")
    };
    let names = occurrences(text, b"clang").filter(|&at| after_pragma(at));
    let mut names = names.map(|at| identifier(text[at + "clang".len()..].trim_ascii_start()).0);
    names.find(|name| !name.is_empty() && !SHOWN_OR_SAFE.iter().any(|safe| safe.as_bytes() == *name)).map(BString::from)
}

/// Of these texts, one that pushes a macro which none pops. clang's PCH forgets `push_macro`.
pub fn unbalanced_macro<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Option<usize> {
    let mut balance: foldhash::HashMap<&[u8], (i32, usize)> = Default::default();
    for (number, text) in texts.enumerate() {
        for (pragma, step) in [("push_macro", 1), ("pop_macro", -1)] {
            let operands = occurrences(text, pragma.as_bytes()).map(|at| text[at + pragma.len()..].trim_ascii_start());
            for quoted in operands.filter_map(|rest| rest.strip_prefix(b"(")) {
                let name = identifier(quoted.trim_start_with(|c| " \\\"".contains(c))).0;
                balance.entry(name).or_insert((0, number)).0 += step;
            }
        }
    }
    balance.into_values().filter(|(pushes, _)| *pushes > 0).map(|(_, number)| number).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flaw(pragmas: &str) -> Option<String> {
        let text: String = pragmas.split("; ").map(|pragma| format!("#pragma {pragma}\n")).collect();
        find_flaw(&crate::pch::preprocessed::read(text.as_bytes())[0].lines).map(|flaw| flaw.reason)
    }

    #[test]
    fn known_pragmas_are_safe_between_a_push_and_its_pop() {
        for pragmas in [
            "GCC diagnostic push; GCC diagnostic ignored \"-Wall\"; GCC diagnostic pop",
            "pack(push, 1); pack(2); pack(pop); GCC visibility push(default); GCC visibility pop",
            "GCC push_options; GCC target(\"avx2\"); GCC pop_options; omp parallel for; GCC unroll 4",
        ] {
            assert_eq!(flaw(pragmas), None);
        }
    }

    #[test]
    fn any_other_ends_the_prefix() {
        for pragmas in [
            "pack(1)",
            "GCC diagnostic pop",
            "GCC visibility push(hidden)",
            "GCC diagnostic ignored \"-Wall\"",
            "GCC diagnostic push; GCC diagnostic error \"-Wall\"; GCC diagnostic pop",
            "GCC push_options; GCC optimize(\"O3\"); GCC pop_options",
            "omp threadprivate(x)",
            "STDC FP_CONTRACT OFF",
            "of next year",
        ] {
            assert!(flaw(pragmas).is_some(), "{pragmas}");
        }
    }

    #[test]
    fn pragmas_that_the_preprocessor_swallows_are_found_in_the_text() {
        assert_eq!(hidden_clang_pragma(b"_Pragma(\"clang deprecated(OLD)\")").unwrap(), "deprecated");
        assert_eq!(hidden_clang_pragma(b"#pragma clang diagnostic push // for clang only"), None);
        let [push, pop] = [b"#pragma push_macro(\"M\")".as_slice(), b"#pragma pop_macro(\"M\")"];
        assert_eq!(unbalanced_macro([pop, push].into_iter()), None);
        assert_eq!(unbalanced_macro([b"", push].into_iter()), Some(1));
    }
}
