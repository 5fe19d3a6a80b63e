//! Stat before content: a host-local table of what is known about a file with a given stat.
//!
//! The table is a file of fixed-size slots that check themselves, so processes share it without
//! locks, and a torn or damaged slot is merely unknown.

use super::{Moment, Stamp};
use crate::digest::Digest;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const SETS: u64 = 1 << 16;
const SLOTS_PER_SET: usize = 4;
/// 16 bytes that name the stamp and question, 16 that check the answer, and the answer.
const SLOT_BYTES: usize = 64;
const LARGE_BYTES: u64 = 8 << 20;
const MAX_THREADS: usize = 8;

pub struct Stamps {
    pub(super) table: Option<File>,
    /// This moment is taken before any stat, so that what counts as settled was so when it was read.
    opened: Moment,
}

impl Stamps {
    /// Without a table, everything is worked out from contents.
    pub fn new(table: Option<File>) -> Self {
        Self::at(table, Moment::now())
    }

    /// `now` decides which files are settled.
    pub fn at(table: Option<File>, now: Moment) -> Self {
        Self { table, opened: now }
    }

    /// The digest of a regular file's contents.
    pub fn digest(&self, path: &Path) -> io::Result<Digest> {
        let stamp = Stamp::look(path)?.ok_or(rustix::io::Errno::NOENT)?;
        if !stamp.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        if let Some(digest) = self.recall(&stamp, b"") {
            return Ok(digest);
        }
        let file = File::open(path)?;
        let digest = Digest::of_reader(&file)?;
        if Stamp::of_file(&file)? == stamp {
            self.remember(&stamp, b"", digest);
        }
        Ok(digest)
    }

    /// Works out the digests of the large ones among these files side by side. The first `ar` on a machine with
    /// several versions of LLVM would otherwise wait a tenth of a second for them.
    pub fn digest_large_files<'a>(&self, files: impl Iterator<Item = (&'a Path, Stamp)>) {
        let is_due =
            |stamp: &Stamp| stamp.size() > LARGE_BYTES && self.trusts(stamp) && self.recall(stamp, b"").is_none();
        let due = foldhash::HashMap::from_iter(
            files.filter(|it| is_due(&it.1)).map(|(path, stamp)| (stamp.identity(), path)),
        );
        if due.len() < 2 || self.table.is_none() {
            return;
        }
        std::thread::scope(|scope| {
            for path in due.into_values().take(MAX_THREADS) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, || self.digest(path));
            }
        });
    }

    /// The digest of `contents`, which were read from a file that had `stamp` before and after.
    pub fn digest_of_contents(&self, stamp: &Stamp, contents: &[u8]) -> Digest {
        self.answer(stamp, b"", || Digest::of(contents))
    }

    pub fn answer(&self, stamp: &Stamp, question: &[u8], work_out: impl FnOnce() -> Digest) -> Digest {
        self.recall(stamp, question).unwrap_or_else(|| {
            let answer = work_out();
            self.remember(stamp, question, answer);
            answer
        })
    }

    pub fn recall(&self, stamp: &Stamp, question: &[u8]) -> Option<Digest> {
        self.read(slot_name(stamp, question))
    }

    /// Whether the file is old enough that a change would show in its stamp.
    pub(super) fn trusts(&self, stamp: &Stamp) -> bool {
        stamp.is_settled(self.opened)
    }

    pub(super) fn has_seal(&self, seal: Digest) -> bool {
        self.read(seal.0).is_some()
    }

    pub(super) fn add_seal(&self, seal: Digest) {
        self.write(seal.0, Digest::default());
    }

    fn read(&self, name: [u8; 32]) -> Option<Digest> {
        let set = self.read_set(&name)?;
        let slot = set.iter().find(|slot| slot[..16] == name[..16])?;
        let answer = Digest(slot[32..].try_into().ok()?);
        (*slot == fill_slot(&name, answer)).then_some(answer)
    }

    pub fn remember(&self, stamp: &Stamp, question: &[u8], answer: Digest) {
        if self.trusts(stamp) {
            self.write(slot_name(stamp, question), answer);
        }
    }

    /// Records the digest of a file that nobody rewrites, however young it is.
    pub fn vouch(&self, stamp: &Stamp, digest: Digest) {
        self.write(slot_name(stamp, b""), digest);
    }

    fn write(&self, name: [u8; 32], answer: Digest) {
        let (Some(table), Some(set)) = (&self.table, self.read_set(&name)) else { return };
        let reusable = set.iter().position(|slot| slot[..16] == name[..16] || slot[..16] == [0; 16]);
        let slot = reusable.unwrap_or(std::process::id() as usize % SLOTS_PER_SET);
        let _ = table.write_all_at(&fill_slot(&name, answer), set_offset(&name) + (slot * SLOT_BYTES) as u64);
    }

    fn read_set(&self, name: &[u8; 32]) -> Option<[[u8; SLOT_BYTES]; SLOTS_PER_SET]> {
        let mut set = [[0; SLOT_BYTES]; SLOTS_PER_SET];
        self.table.as_ref()?.read_at(set.as_flattened_mut(), set_offset(name)).ok()?;
        Some(set)
    }
}

pub(super) fn slot_name(stamp: &Stamp, question: &[u8]) -> [u8; 32] {
    let words = stamp.to_words();
    match question {
        [] => blake3::hash(words.as_flattened()).into(),
        _ => blake3::hash(&[words.as_flattened(), question].concat()).into(),
    }
}

fn set_offset(name: &[u8; 32]) -> u64 {
    u64::from(u32::from_le_bytes([name[28], name[29], name[30], name[31]])) % SETS * (SLOTS_PER_SET * SLOT_BYTES) as u64
}

fn fill_slot(name: &[u8; 32], answer: Digest) -> [u8; SLOT_BYTES] {
    let mut slot = [0; SLOT_BYTES];
    slot[..32].copy_from_slice(name);
    slot[32..].copy_from_slice(&answer.0);
    // Folding the answer into the name's second half shows any damage to either.
    for (byte, answer) in (0..16).cycle().zip(answer.0) {
        slot[16 + byte] = slot[16 + byte].rotate_left(3) ^ answer;
    }
    slot
}
