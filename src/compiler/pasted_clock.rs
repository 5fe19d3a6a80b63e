//! A name of the clock that `##` puts together, where no watch would notice it.

use super::{Clock, Invocation};
use crate::inputs::pasting::{Pieces, can_paste, pieces_in_code};
use crate::inputs::text::normalize;
use crate::process::Stderr;
use std::io;

impl Clock {
    /// The words of a text from which one of the unwatched names could be made.
    pub fn pieces(self, text: &[u8]) -> Pieces {
        let mut pieces = pieces_in_code(text, self.unwatched_names());
        // Every large library has each letter as a name somewhere, so letters count only where one file has enough.
        let with_underscore = pieces.iter().cloned().chain(["_".into()]).collect();
        if !self.can_be_pasted(&with_underscore) {
            pieces.retain(|piece| !matches!(piece[..], [b'A'..=b'Z']));
        }
        pieces
    }

    /// Does what `pieces` does, for a file as it was read.
    pub fn pieces_in_file(self, bytes: &[u8]) -> Pieces {
        self.pieces(&normalize(bytes.into()))
    }

    pub fn can_be_pasted(self, pieces: &Pieces) -> bool {
        self.unwatched_names().iter().any(|name| can_paste(name.as_bytes(), pieces))
    }

    /// Whether preprocessed text has a string that one of the unwatched names could have become.
    pub fn may_show_in(self, text: &[u8]) -> bool {
        // They are in the order of the names. A dot stands for any byte, and a zero for a digit.
        let shapes = &["... ... .0 00:00:00 0000", "00:00:00", "... .0 0000"][..self.unwatched_names().len()];
        let fits = |(wanted, byte): (u8, &u8)| match wanted {
            b'.' => true,
            b'0' => byte.is_ascii_digit(),
            _ => wanted == *byte,
        };
        let starts_with = |rest: &[u8], shape: &str| rest.len() > shape.len() && shape.bytes().zip(rest).all(fits);
        memchr::memchr_iter(b'"', text).any(|quote| shapes.iter().any(|shape| starts_with(&text[quote + 1..], shape)))
    }
}

impl Invocation {
    /// Runs the preprocessor with the unwatched names undefined, so that each use stays in its output.
    pub fn reaches_clock(&self, clock: Clock) -> io::Result<bool> {
        let passes = self.family.rules().preprocess(self).unwrap_or_else(|| vec![self.without_outputs().args(["-E"])]);
        for pass in passes {
            let undefined = clock.unwatched_names().iter().map(|name| format!("-U{name}"));
            let finished = pass.args(["-w"]).args(undefined).capture(Stderr::NoTerminal)?;
            if !finished.status.success() || clock.slips_past(&finished.stdout) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
