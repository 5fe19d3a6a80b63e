//! The macros that code may expand.
//!
//! Warnings ask which macro a token came from, and preprocessed text does not show that. So the same tokens
//! give the same messages only while these macros stay as they are.

use super::layout::{Macros, layout};
use super::text::{directive_lines, identifier, words};
use foldhash::{HashMap, HashSet};

/// Each definition of a name that the code of `texts` mentions, directly or through other definitions.
/// The texts are normalized, and conditionals are ignored.
pub fn mentioned_definitions<'a>(texts: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let definitions: Vec<&[u8]> = texts
        .iter()
        .flat_map(|text| directive_lines(text))
        .filter_map(|(keyword, rest)| (keyword == b"define").then_some(rest))
        .collect();
    let mut unmentioned: HashMap<&[u8], Vec<&[u8]>> = HashMap::default();
    definitions.iter().for_each(|definition| unmentioned.entry(identifier(definition).0).or_default().push(definition));
    let code: Vec<Vec<u8>> =
        texts.iter().map(|text| layout(text, Macros::Drop).unwrap_or_else(|| text.to_vec())).collect();
    let mut mentioned = HashSet::default();
    let mut pending: Vec<&[u8]> = code.iter().map(Vec::as_slice).collect();
    while let Some(text) = pending.pop() {
        for (name, bodies) in words(text).filter_map(|word| unmentioned.remove_entry(word)) {
            mentioned.insert(name);
            pending.extend(bodies);
        }
    }
    definitions.iter().filter(|definition| mentioned.contains(identifier(definition).0)).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_conditionals_mention_nothing() {
        let header = b"#define INNER 1\n#define OUTER (INNER)\n#define TESTED 2\n#define NAMED 3\n";
        let source = b"#if TESTED\nint x = OUTER; // NAMED\n#endif\n";
        assert_eq!(mentioned_definitions(&[header, source]), [b"INNER 1".as_slice(), b"OUTER (INNER)"]);
    }
}
