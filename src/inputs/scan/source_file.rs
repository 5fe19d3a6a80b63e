//! One file that a compile has read. What the scan finds in it is remembered by its stamp, so a header is read once
//! and not for every source. Its text is read again only for a question whose answer is not remembered.

use crate::bytes::{as_path, names_descriptor};
use crate::digest::Digest;
use crate::inputs::assembler::has_unfollowed_directive;
use crate::inputs::directives::{self, ASKERS, Directives, Include, Operand, Probe};
use crate::inputs::pasting::{Pieces, pieces_in_directives};
use crate::inputs::records::own_question;
use crate::inputs::text::{has_trigraph_splice, line_directives, normalize};
use crate::inputs::{Stamp, Stamps};
use crate::reason::{Declined, Reason};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::OnceLock;

/// A larger file is no source text that a person wrote, and is not worth holding in memory.
const MAX_FILE_BYTES: u64 = 512 << 20;

pub struct SourceFile {
    pub path: BString,
    pub stamp: Stamp,
    pub digest: Digest,
    pub includes: Vec<Include>,
    pub(super) findings: Findings,
    /// It holds `None` if the file had changed when its text was needed.
    text: OnceLock<Option<Vec<u8>>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    pub pragma_once: bool,
    /// The uses of `__has_include` and `__has_include_next`.
    pub probes: Vec<Probe>,
    /// The words from which a condition could paste one of those two names.
    pub pieces_of_askers: Pieces,
    has_line_directive: bool,
    /// A Bloom filter of the names that it defines as macros.
    macros: [[u8; 32]; 4],
}

/// A name's bits in the filter of a file's macros.
pub struct MacroName([usize; 3]);

impl MacroName {
    pub fn new(name: &[u8]) -> Self {
        let hash = foldhash::quality::FixedState::default().hash_one(name) as usize;
        Self([0, 10, 20].map(|shift| (hash >> shift) % 1024))
    }
}

impl SourceFile {
    pub(super) fn load(path: &BString, stamp: Stamp, stamps: &Stamps) -> Result<Self, Declined> {
        if let Some((digest, includes, findings)) = stamps.recall_record(&stamp, b"scan") {
            return Ok(Self { path: path.clone(), stamp, digest, includes, findings, text: OnceLock::new() });
        }
        let bytes = read(path, &stamp)?;
        let digest = stamps.digest_of_contents(&stamp, &bytes);
        let (text, Directives { includes, pragma_once, .. }) = read_directives(bytes, path)?;
        let mut findings = Findings {
            pragma_once,
            probes: ASKERS.iter().flat_map(|asker| directives::probes(&text, asker.as_bytes())).collect(),
            pieces_of_askers: pieces_in_directives(&text, ASKERS[1].as_bytes()),
            has_line_directive: line_directives(&text).next().is_some(),
            macros: Default::default(),
        };
        for bit in directives::definitions(&text).flat_map(|(name, _)| MacroName::new(name).0) {
            findings.macros.as_flattened_mut()[bit / 8] |= 1 << (bit % 8);
        }
        stamps.remember_record(&stamp, b"scan", &(digest, &includes, &findings));
        Ok(Self { path: path.clone(), stamp, digest, includes, findings, text: Some(text).into() })
    }

    /// Its contents after `normalize`. They are empty if it has changed since the scan, which `Inputs::check_texts` tells.
    pub fn text(&self) -> &[u8] {
        self.text.get_or_init(|| read(&self.path, &self.stamp).ok().map(normalize)).as_deref().unwrap_or_default()
    }

    pub(super) fn has_lost_text(&self) -> bool {
        self.text.get() == Some(&None)
    }

    /// Whether `test` holds for its text, or may hold. `question` must tell the test from every other.
    pub fn has(&self, question: &[u8], stamps: &Stamps, test: impl FnOnce(&[u8]) -> bool) -> bool {
        let question = own_question(question);
        if let Some(answer) = question.as_ref().and_then(|question| stamps.recall(&self.stamp, question)) {
            return answer != Digest::default();
        }
        let holds = test(self.text());
        if self.has_lost_text() {
            return true;
        }
        if let Some(question) = question {
            stamps.remember(&self.stamp, &question, Digest([holds.into(); 32]));
        }
        holds
    }

    /// What `find` gives for its text. `question` must tell the search from every other.
    pub fn pieces(&self, question: &[u8], stamps: &Stamps, find: impl FnOnce(&[u8]) -> Pieces) -> Pieces {
        if let Some(pieces) = stamps.recall_record(&self.stamp, question) {
            return pieces;
        }
        let pieces = find(self.text());
        if !self.has_lost_text() {
            stamps.remember_record(&self.stamp, question, &pieces);
        }
        pieces
    }

    /// It may say yes for a macro that it does not define.
    pub fn may_define(&self, name: &MacroName) -> bool {
        name.0.iter().all(|bit| self.findings.macros.as_flattened()[bit / 8] & (1 << (bit % 8)) != 0)
    }

    /// For each `#line` or line marker, the file that it names, if it names one.
    pub fn line_directives(&self) -> impl Iterator<Item = Option<&[u8]>> {
        line_directives(if self.findings.has_line_directive { self.text() } else { b"" })
    }
}

/// Fails unless the file has `stamp` after it was read.
fn read(path: &BString, stamp: &Stamp) -> Result<Vec<u8>, Declined> {
    if stamp.size() > MAX_FILE_BYTES {
        return Err(Reason::UnexplainedInput.with(format_args!("{path} is larger than 512 MiB")));
    }
    let unreadable = |error| Reason::UnexplainedInput.with(format_args!("{path}: {error}"));
    let file =
        std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(as_path(path)).map_err(unreadable)?;
    let mut bytes = vec![0; stamp.size() as usize];
    (&file).read_exact(&mut bytes).map_err(unreadable)?;
    let after = Stamp::of_file(&file).map_err(unreadable)?;
    if !after.is_file() {
        return Err(Reason::UnexplainedInput.with(format_args!("{path} is not a regular file")));
    }
    if after != *stamp {
        return Err(Reason::InputChanged.with(path));
    }
    Ok(bytes)
}

/// The normalized text and its directives, unless it reads files in a way that the scan cannot follow.
fn read_directives(bytes: Vec<u8>, path: &BString) -> Result<(Vec<u8>, Directives), Declined> {
    if has_trigraph_splice(&bytes) {
        return Err(Reason::UnexplainedInput.with(format_args!("a line that ends in ??/ in {path}")));
    }
    let text = normalize(bytes);
    let found = directives::scan(&text);
    if let Some(construct) = &found.unsupported {
        return Err(Reason::UnexplainedInput.with(format_args!("{construct} in {path}")));
    }
    // What one run has read from there is gone, so the compile must not run twice.
    let is_descriptor = |include: &Include| match &include.operand {
        Operand::Quoted(name) | Operand::Angled(name) => names_descriptor(name),
        _ => false,
    };
    if found.includes.iter().any(is_descriptor) {
        return Err(Reason::UnexplainedInput.with(format_args!("an include of an open file in {path}")));
    }
    if has_unfollowed_directive(&text) {
        return Err(Reason::AssemblerInput.with(path));
    }
    Ok((text, found))
}

/// Why the scan would decline a compile of this source, as far as its own text shows.
pub fn unscannable(source: &[u8], path: &BString) -> Option<Declined> {
    read_directives(source.into(), path).err()
}
