//! gcc numbers its declarations differently after a PCH, which loses its caches of types and concepts. How far the numbers
//! shift depends on the code after the PCH, so no trial can rule it out. The code never depends on them, but this does.

use crate::bytes::AnyOf;
use crate::inputs::text::{occurrences, skip_blanks};
use bstr::ByteSlice;
use object::{Object, ObjectSection};

/// `DW_OP_piece` and `DW_OP_bit_piece`.
const PIECES: [u8; 2] = [0x93, 0x9d];

/// Whether the debug information of a build that is unoptimised but for pragmas may depend on the numbers.
///
/// Some releases name the fields of a coroutine's frame `D.1234`. And where gcc has split a variable, it lists the moves
/// of the pieces in the order of their numbers. It splits complex numbers at any level, and others if `splits_variables`.
pub fn shows_in_debug_info(bytes: &[u8], splits_variables: impl FnOnce() -> bool) -> bool {
    let Ok(object) = object::File::parse(bytes) else { return false };
    let any_section = |name: &str, test: &dyn Fn(&[u8]) -> bool| {
        let mut named = object.sections().filter(|section| section.name().is_ok_and(|it| it.contains(name)));
        named.any(|section| section.uncompressed_data().map_or(true, |contents| test(&contents)))
    };
    // The strings are often compressed, so the symbols are asked first. Split debug information has none.
    let may_have_coroutine = bytes.contains_str("rame.actor") || object.section_by_name(".debug_str.dwo").is_some();
    if may_have_coroutine && any_section("debug_str", &|strings| strings.split_str("\0").any(starts_with_number)) {
        return true;
    }
    any_section("debug_loc", &|lists| lists.find_byteset(PIECES).is_some())
        && (splits_variables() || any_section("debug_str", &|strings| strings.contains_str("complex ")))
}

/// Whether a pragma or attribute in the text may have gcc split variables. `-Og`, which fmt asks for, splits none.
pub fn may_split_variables(text: &[u8]) -> bool {
    let asks_for_more = |rest: &[u8]| {
        let line = rest.lines().next().unwrap_or_default();
        let list = line.split_str(")").next().unwrap_or_default();
        let is_harmless = |option: &[u8]| {
            let option = option.trim_with(|it| " \t(\"\\-".contains(it));
            option.is_one_of(&["Og", "O0"]) || option.starts_with_any(&["no-", "fno-"]) && !option.contains(&b' ')
        };
        !list.split_str(",").all(is_harmless)
    };
    ["optimize", "__optimize__"].into_iter().any(|word| {
        occurrences(text, word.as_bytes()).any(|at| {
            let rest = skip_blanks(&text[at + word.len()..]);
            (rest.starts_with(b"(") || text[..at].trim_ascii_end().ends_with(b"GCC")) && asks_for_more(rest)
        })
    })
}

/// Whether a message names a temporary by its number.
pub fn shows_in_messages(messages: &[u8]) -> bool {
    messages.find_iter("D.").any(|at| starts_with_number(&messages[at..]))
}

/// Whether preprocessed code may lead to debug information that `shows_in_debug_info`.
pub fn may_show_for(code: &[u8]) -> bool {
    let is_coroutine = |word: &str| occurrences(code, word.as_bytes()).next().is_some();
    let has_pragma = occurrences(code, b"optimize").chain(occurrences(code, b"__optimize__")).next().is_some();
    ["co_await", "co_yield", "co_return"].into_iter().any(is_coroutine) || has_pragma
}

fn starts_with_number(name: &[u8]) -> bool {
    let rest = ["D.", "_D", "D"].iter().find_map(|start| name.strip_prefix(start.as_bytes())).unwrap_or_default();
    rest.iter().take_while(|byte| byte.is_ascii_digit()).count() >= 4
}
