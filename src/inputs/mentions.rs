//! The macros that some files may use, as far as their text shows.
//!
//! Conditionals are ignored, so the answers err towards "used". A name is used if the text mentions it, or a macro that
//! is used does, or `##` could put it together from words that occur anywhere.

use super::layout::{Definition, Layout};
use super::text::normalize;
use foldhash::{HashMap, HashSet};

/// No longer name is tried for pieces. It counts as one that can be pasted.
const MAX_NAME: usize = 256;

pub type Names<'a> = HashSet<&'a [u8]>;

/// The layouts of all that one compile reads, with continued lines joined.
pub struct Texts(Vec<Layout>);

impl Texts {
    pub fn new(mut layouts: Vec<Layout>) -> Self {
        for text in layouts.iter_mut().flat_map(|it| [&mut it.code, &mut it.steering, &mut it.conditions]) {
            *text = normalize(std::mem::take(text));
        }
        Self(layouts)
    }

    pub fn layouts(&self) -> &[Layout] {
        &self.0
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.0.iter().flat_map(|layout| &layout.definitions)
    }

    pub fn mentions(&self) -> Mentions<'_> {
        let words_of = |part: fn(&Layout) -> &Vec<u8>| self.0.iter().flat_map(move |layout| plain_words(part(layout)));
        let mut bodies: HashMap<_, Vec<_>> = HashMap::default();
        self.definitions().for_each(|definition| bodies.entry(definition.name()).or_default().push(definition.body()));
        let code: Names = words_of(|layout| &layout.code).collect();
        let mut others: Names = bodies.values().flatten().flat_map(|body| plain_words(body)).collect();
        others.extend(words_of(|layout| &layout.conditions));
        let mut mentions = Mentions { bodies, words: [code, others], ..Mentions::default() };
        mentions.in_code = mentions.with_their_macros(mentions.words[0].iter().copied());
        let pasted = mentions.bodies.keys().copied().filter(|name| mentions.can_be_pasted(name));
        mentions.expanded = mentions.with_their_macros(words_of(|layout| &layout.conditions).chain(pasted));
        mentions.tested = words_of(|layout| &layout.steering).collect();
        mentions
    }
}

#[derive(Default)]
pub struct Mentions<'a> {
    bodies: HashMap<&'a [u8], Vec<&'a [u8]>>,
    /// Those of the code, and those of macros and conditions.
    words: [Names<'a>; 2],
    in_code: Names<'a>,
    /// What conditions and pasted names lead to.
    expanded: Names<'a>,
    tested: Names<'a>,
}

impl<'a> Mentions<'a> {
    /// Whether the code names it, directly or through other macros.
    pub fn is_in_code(&self, name: &[u8]) -> bool {
        self.in_code.contains(name)
    }

    pub fn may_be_expanded(&self, name: &[u8]) -> bool {
        self.is_in_code(name) || self.expanded.contains(name) || self.can_be_pasted(name)
    }

    /// Whether a conditional may ask if it is defined.
    pub fn is_tested(&self, name: &[u8]) -> bool {
        self.tested.contains(name)
    }

    pub fn has_word(&self, word: &[u8]) -> bool {
        self.words.iter().any(|words| words.contains(word))
    }

    fn with_their_macros(&self, names: impl Iterator<Item = &'a [u8]>) -> Names<'a> {
        let (mut found, mut pending) = (Names::default(), Vec::from_iter(names));
        while let Some(name) = pending.pop() {
            if found.insert(name) {
                pending.extend(self.bodies.get(name).into_iter().flatten().flat_map(|body| plain_words(body)));
            }
        }
        found
    }

    /// Whether it consists of two or more words. `__LINE__` and `__COUNTER__` can give any number.
    fn can_be_pasted(&self, name: &[u8]) -> bool {
        if name.len() > MAX_NAME || !name.iter().all(|&byte| is_plain(byte)) {
            return true;
        }
        let is_piece =
            |piece: &[u8]| piece.len() < name.len() && (matches!(piece, [b'0'..=b'9']) || self.has_word(piece));
        let mut is_reached = [false; MAX_NAME + 1];
        is_reached[0] = true;
        for start in 0..name.len() {
            for end in (start + 1..=name.len()).take(if is_reached[start] { MAX_NAME } else { 0 }) {
                is_reached[end] = is_reached[end] || is_piece(&name[start..end]);
            }
        }
        is_reached[name.len()]
    }
}

/// Flags decide whether `$` and other letters belong to a name, so they part words here.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn plain_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| !is_plain(byte)).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::Dialect;

    #[test]
    fn a_macro_is_used_by_code_by_a_condition_or_by_pasting() {
        let text = "#define OUTER (INNER)\n#define IDLE ONLY_IN_IDLE\n#define PASTED_7 BEHIND_PASTED\n\
                    #if COMPARED > 1\n#ifdef TESTED\nint x = OUT\\\nER + CAT(PAS, TED_); // NAMED\n#endif\n#endif\n";
        let texts = Texts::new(vec![Layout::of(text.as_bytes(), Dialect::PLAIN)]);
        let mentions = texts.mentions();
        let picked = |pick: &dyn Fn(&[u8]) -> bool| {
            let names = "INNER IDLE ONLY_IN_IDLE PASTED_7 BEHIND_PASTED COMPARED TESTED NAMED";
            Vec::from_iter(names.split(' ').filter(|name| pick(name.as_bytes()))).join(" ")
        };
        assert_eq!(picked(&|name| mentions.is_in_code(name)), "INNER");
        assert_eq!(picked(&|name| mentions.may_be_expanded(name)), "INNER PASTED_7 BEHIND_PASTED COMPARED");
        assert_eq!(picked(&|name| mentions.is_tested(name)), "COMPARED TESTED");
    }
}
