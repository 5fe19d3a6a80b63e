//! Reads of a candidate's files only those that can bear on some macros.
//!
//! Most of the text is in system headers that never mention them. Such a file matters only for the pieces that their
//! names could be pasted from, and that much fits into one answer in the table of stamps.

use super::changes::Candidate;
use super::summary::read_layout;
use crate::bytes::as_path;
use crate::compiler::may_show_comments;
use crate::digest::{Digest, Hasher};
use crate::inputs::pragmas::warnings_enabled;
use crate::inputs::{Dialect, Layout, Stamp, is_defined_on_linux, plain_words};
use crate::launch::plan::Compile;
use bstr::BString;
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};

/// The answer for a file that has to be read. Any other is a Bloom filter of the pieces in the file.
const RELEVANT: Digest = Digest([0xff; 32]);
/// With more pieces than this, every file is read.
const MAX_PIECES: usize = 1 << 14;

pub struct Relevant<'a> {
    candidate: &'a Candidate,
    compile: Compile<'a>,
    dialect: Dialect,
    /// The files that were read, by their digests.
    pub layouts: BTreeMap<Digest, Layout>,
    /// The words in the others that may be pieces of the names.
    pub pieces: BTreeSet<BString>,
}

impl<'a> Relevant<'a> {
    pub fn new(candidate: &'a Candidate, dialect: Dialect, compile: Compile<'a>) -> Self {
        Self { candidate, compile, dialect, layouts: BTreeMap::new(), pieces: BTreeSet::new() }
    }

    /// Adds the files that have changed, or mention one of `names`. `None` if a file has changed meanwhile.
    pub fn read(&mut self, names: &BTreeSet<BString>) -> Option<()> {
        let Self { candidate, compile, dialect, .. } = *self;
        let is_too_much = names.iter().map(|name| name.len().pow(2) / 2).sum::<usize>() > MAX_PIECES;
        let pieces = names.iter().filter(|_| !is_too_much).flat_map(|name| pieces_of(name));
        let pieces: HashMap<&[u8], [u8; 3]> = pieces.map(|piece| (piece, bits_of(piece))).collect();
        let question = Hasher::new("relevant 2").add(postcard::to_stdvec(&dialect).ok()?).add_all(names).finish();
        for (path, digest) in candidate.sources() {
            if self.layouts.contains_key(&digest) {
                continue;
            }
            let (stamp, stamps) = (Stamp::of(as_path(path))?, &compile.cache.stamps);
            let is_needed = is_too_much || candidate.changed_files.contains(&digest);
            let mut answer = if is_needed { Some(RELEVANT) } else { stamps.recall(&stamp, question.as_ref()) };
            if answer.is_none_or(|answer| answer == RELEVANT) {
                let layout = read_layout(path, digest, dialect, compile)?;
                if answer.is_none() && Stamp::of(as_path(path)) == Some(stamp) {
                    stamps.remember(&stamp, question.as_ref(), *answer.insert(answer_for(&layout, names, &pieces)));
                }
                if answer? == RELEVANT {
                    self.layouts.insert(digest, layout);
                    continue;
                }
            }
            let Some(Digest(filter)) = answer.filter(|answer| *answer != Digest::default()) else { continue };
            let has_bit = |bit: &u8| filter[usize::from(bit / 8)] & 1 << (bit % 8) != 0;
            self.pieces.extend(pieces.iter().filter(|(_, bits)| bits.iter().all(has_bit)).map(|(it, _)| (*it).into()));
        }
        Some(())
    }
}

fn answer_for(layout: &Layout, names: &BTreeSet<BString>, pieces: &HashMap<&[u8], [u8; 3]>) -> Digest {
    let texts = layout.joined_texts();
    let names_system = layout.definitions.iter().any(|it| is_defined_on_linux(it.name()).is_some())
        || layout.other_defined_names().iter().any(|name| is_defined_on_linux(name).is_some());
    if names_system || texts.iter().any(|text| may_show_comments(text) || warnings_enabled(text).next().is_some()) {
        return RELEVANT;
    }
    let initials: HashSet<u8> = pieces.keys().map(|piece| piece[0]).chain([b'p']).collect();
    let is_initial: [bool; 256] = std::array::from_fn(|byte| initials.contains(&(byte as u8)));
    let mut filter = [0; 32];
    for word in texts.iter().flat_map(|text| plain_words(text)) {
        if !is_initial[usize::from(word[0])] {
            continue;
        }
        let bits = pieces.get(word);
        if word == b"poison" || bits.is_some() && names.contains(bstr::BStr::new(word)) {
            return RELEVANT;
        }
        bits.into_iter().flatten().for_each(|bit| filter[usize::from(bit / 8)] |= 1 << (bit % 8));
    }
    Digest(filter)
}

/// Every part of a name, and the whole.
fn pieces_of(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    (1..=name.len()).flat_map(|length| name.windows(length))
}

fn bits_of(piece: &[u8]) -> [u8; 3] {
    Digest::of(piece).0.first_chunk().copied().unwrap_or_default()
}
