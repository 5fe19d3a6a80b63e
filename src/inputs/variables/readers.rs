//! The files that may read variables, and the names that occur in them.

use crate::bytes::as_path;
use crate::digest::Digest;
use crate::inputs::programs::{has_part, is_shell, is_toolchain};
use crate::inputs::{Stamp, Stamps, read_constants};
use aho_corasick::packed;
use bstr::{BString, ByteSlice};

/// A smaller file is not the tool that its name says, but something that a user has put in its place.
const MIN_TOOL_BYTES: u64 = 32 << 10;
/// This many names are searched for at once.
const GROUP: usize = 32;

/// Whether this is a compiler, a linker, a build tool or one of their libraries. These ask for variables by name, and
/// the table has those of their names that are plain words.
pub fn is_known_tool(path: &[u8]) -> bool {
    has_tool_s_name(path) && Stamp::of(as_path(path)).is_some_and(|stamp| stamp.size() >= MIN_TOOL_BYTES)
}

fn has_tool_s_name(path: &[u8]) -> bool {
    is_toolchain(path) || is_shell(path) || has_part(path, &["make", "gmake", "ninja", "cmake", "rm"])
}

/// The names that occur in the file: those of `if_in_tool` if it is a known tool, and else those of `if_in_other`.
/// If it cannot be read, all do. The answer is remembered, since a compiler is 100 MB.
pub(super) fn names_in<'a>(
    file: &[u8],
    if_in_tool: &[&'a BString],
    if_in_other: &[&'a BString],
    stamps: &Stamps,
) -> Vec<&'a BString> {
    let Some(stamp) = Stamp::of(as_path(file)) else { return if_in_other.to_vec() };
    let is_known = has_tool_s_name(file) && stamp.size() >= MIN_TOOL_BYTES;
    let names = if is_known { if_in_tool } else { if_in_other };
    let mut found = Vec::new();
    // The answer has one bit for each name.
    for names in names.chunks(8 * size_of::<Digest>()) {
        let question = [b"names ".as_slice(), &bstr::join("=", names)].concat();
        let Digest(bits) =
            stamps.answer(&stamp, &question, || search(file, is_known, names).unwrap_or(Digest([!0; 32])));
        found.extend(names.iter().enumerate().filter(|(n, _)| bits[n / 8] >> (n % 8) & 1 == 1).map(|(_, name)| *name));
    }
    found
}

fn search(file: &[u8], is_known: bool, names: &[&BString]) -> Option<Digest> {
    // A linker stores a string as the end of a longer one if it can, so only what follows a name says where it ends.
    // Strings in Rust and Go have no such end, so a name of several words counts wherever it is in an unknown program.
    let as_string =
        |name: &&BString| [name.as_slice(), if is_known || !name.contains(&b'_') { &b"\0"[..] } else { b"" }].concat();
    let mut strings = Vec::from_iter(names.iter().map(as_string));
    // No known tool is written in Rust or Go, so one with their variables has only taken the name, and may read any.
    if is_known {
        strings.extend([b"RUST_BACKTRACE".to_vec(), b"GODEBUG".to_vec()]);
    }
    let groups = Vec::from_iter(strings.chunks(GROUP).map(|strings| (strings, fast_searcher(strings))));
    let mut bits = [0; 32];
    let mut mark = |n: usize| if n < names.len() { bits[n / 8] |= 1 << (n % 8) } else { bits = [!0; 32] };
    let visit = |piece: &[u8]| {
        if !piece.contains(&0) {
            names.iter().enumerate().filter(|(_, name)| text_has_name(piece, name)).for_each(|(n, _)| mark(n));
        } else {
            for (number, (strings, searcher)) in groups.iter().enumerate() {
                find_each(piece, strings, searcher.as_ref(), |n| mark(number * GROUP + n));
            }
        }
    };
    read_constants(as_path(file), visit).ok().map(|()| Digest(bits))
}

/// It is many times as fast as an automaton, but takes only so many strings, and needs SIMD.
fn fast_searcher(strings: &[Vec<u8>]) -> Option<packed::Searcher> {
    packed::Config::new().heuristic_pattern_limits(false).builder().extend(strings).build()
}

/// Calls `mark` with the index of each of `strings` that occurs in `piece`.
fn find_each(piece: &[u8], strings: &[Vec<u8>], searcher: Option<&packed::Searcher>, mut mark: impl FnMut(usize)) {
    let Some(searcher) = searcher else {
        return (0..strings.len()).filter(|&n| piece.contains_str(&strings[n])).for_each(mark);
    };
    let mut rest = piece;
    while let Some(found) = searcher.find(rest) {
        // One string may be the start or the end of another.
        rest = &rest[found.start()..];
        (0..strings.len()).filter(|&n| rest.starts_with(&strings[n])).for_each(&mut mark);
        rest = &rest[1..];
    }
}

/// Whether the text has the name as a word, or a start from which a script may put it together, as in `SITE_${kind}`.
fn text_has_name(text: &[u8], name: &[u8]) -> bool {
    // gcc's specs are full of single words, and have one way to read a variable.
    if text.starts_with(b"*") {
        return text.split_str("%:getenv(").skip(1).any(|rest| rest.trim_ascii_start().starts_with(name));
    }
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let has_word = |word: &[u8]| {
        text.find_iter(word)
            .any(|at| !text[..at].last().is_some_and(is_part) && !text.get(at + word.len()).is_some_and(is_part))
    };
    has_word(name) || name.find_iter("_").any(|at| at > 1 && has_word(&name[..=at]))
}

#[cfg(test)]
mod tests {
    /// The crate looks for SIMD only with one of its features, and the search is right without it, but far slower.
    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_fast_searcher_is_there() {
        assert!(super::fast_searcher(&[b"CFLAGS\0".to_vec(), b"LANG\0".to_vec()]).is_some());
    }
}
