//! Whether `##` could put a name together, which a search for the whole name would miss.

use super::directives::{ASKERS, conditions, definitions};
use super::text::{identifier, quoted_length, skip_blanks, words};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeSet;

/// Words that are parts of the names in question.
pub type Pieces = BTreeSet<BString>;

/// The pieces of `names` anywhere in normalized text.
pub fn pieces_in_code(text: &[u8], names: &[&str]) -> Pieces {
    code_words(text).filter(|word| names.iter().any(|name| is_piece(word, name.as_bytes()))).map(Into::into).collect()
}

/// The pieces of `name` in conditions and macros, which are all that a condition can get at.
pub fn pieces_in_directives(text: &[u8], name: &[u8]) -> Pieces {
    let in_macros = definitions(text).flat_map(|(_, rest)| words_of_macro(rest));
    conditions(text).flat_map(code_words).chain(in_macros).filter(|word| is_piece(word, name)).map(Into::into).collect()
}

pub fn can_paste(name: &[u8], pieces: &Pieces) -> bool {
    is_made_of(name, |piece| pieces.contains(piece.as_bstr()))
}

/// Whether the words that the conditions in `texts` lead to can make `name`. Any macro whose name they can make leads
/// to more.
pub fn conditions_can_paste(name: &[u8], texts: &[&[u8]]) -> bool {
    let mut unreached = HashMap::<_, Vec<_>>::default();
    for (defined, rest) in texts.iter().flat_map(|text| definitions(text)) {
        unreached.entry(defined).or_default().push(rest);
    }
    let mut new = Vec::from_iter(texts.iter().flat_map(|text| conditions(text)).flat_map(code_words));
    let (mut reached, mut pastes) = (HashSet::default(), false);
    while !new.is_empty() {
        while let Some(word) = new.pop() {
            reached.insert(word);
            for rest in unreached.remove(word).unwrap_or_default() {
                pastes |= rest.contains_str("##");
                new.extend(words_of_macro(rest));
            }
        }
        if pastes {
            new.extend(unreached.keys().filter(|defined| is_made_of(defined, |piece| reached.contains(piece))));
        }
    }
    pastes && is_made_of(name, |piece| reached.contains(piece) && is_piece(piece, name))
}

/// The scan gives up anyway where `__has_include` stands as an argument.
fn is_piece(word: &[u8], name: &[u8]) -> bool {
    word.len() < name.len() && word != ASKERS[0].as_bytes() && name.windows(word.len()).any(|part| part == word)
}

/// Whether two or more words spell `name`. The compiler's own macros can supply any number.
fn is_made_of(name: &[u8], is_word: impl Fn(&[u8]) -> bool) -> bool {
    let is_piece = |part: &[u8]| part.len() < name.len() && (matches!(part, [b'0'..=b'9']) || is_word(part));
    let mut cuts = vec![0];
    for end in 1..=name.len() {
        if cuts.iter().any(|&start| is_piece(&name[start..end])) {
            cuts.push(end);
        }
    }
    !name.is_empty() && cuts.last() == Some(&name.len())
}

/// `rest` follows the name in a `#define`. Parameters are left out, since they never stand for themselves.
fn words_of_macro(rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (parameters, body) = match rest.strip_prefix(b"(").and_then(|list| list.split_once_str(")")) {
        Some((parameters, body)) if !parameters.contains(&b'/') => (parameters, body),
        _ => (b"".as_slice(), rest),
    };
    code_words(body).filter(move |word| !words(parameters).any(|parameter| parameter == *word))
}

/// The words outside comments and literals.
fn code_words(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            text = skip_blanks(text);
            let (word, rest) = identifier(text);
            text = match (word, rest) {
                // This quote parts the digits of a number.
                ([b'0'..=b'9', ..], [b'\'', rest @ ..]) | ([_, ..], rest) => rest,
                (_, [b'/', b'/', ..]) => &rest[rest.find_byte(b'\n')?..],
                (_, [b'"' | b'\'', ..]) => &rest[quoted_length(rest)..],
                _ => rest.get(1..)?,
            };
            if !word.is_empty() {
                return Some(word);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_that_a_condition_leads_to_count() {
        let macros = "#define CAT(a, b) a ## b\n#define VIA_1 CAT(H, AS)\n#define OF(H, AS) H ## AS\n";
        for (condition, can) in [
            ("CAT(HA, S)(X)", true),
            ("CAT(VIA_, 1)(X)", true),
            ("CAT(A, B)", false),
            ("OF(1, 2) /* H AS */ || F(\"H\", AS)", false),
            ("HAS(X)", false),
        ] {
            let text = format!("{macros}#if {condition}\n");
            assert_eq!(conditions_can_paste(b"HAS", &[text.as_bytes()]), can, "{condition}");
            assert!(can_paste(b"HAS", &pieces_in_directives(text.as_bytes(), b"HAS")));
        }
    }
}
