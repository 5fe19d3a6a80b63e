//! The second half of the table of stamps, for answers that are longer than a digest. Its slots check themselves too.

use super::{Stamp, Stamps};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

/// The slots for digests lie before this place in the file.
const START: u64 = 16 << 20;
const SETS: u64 = 1 << 12;
const SLOTS_PER_SET: usize = 4;
/// 16 bytes that name the stamp and question, 16 that check the rest, and the answer.
const SLOT_BYTES: usize = 1024;

type Set = [[u8; SLOT_BYTES]; SLOTS_PER_SET];

/// The answers come from rules that change with each release, so only the program that gave one may use it.
static PROGRAM: LazyLock<Option<Stamp>> = LazyLock::new(|| Stamp::of(Path::new("/proc/self/exe")));

impl Stamps {
    pub fn recall_record<T: DeserializeOwned>(&self, stamp: &Stamp, question: &[u8]) -> Option<T> {
        let name = slot_name(stamp, question)?;
        let set = self.read_records(&name)?;
        let slot = set.iter().find(|slot| slot[..16] == name[..16])?;
        let (answer, unused) = postcard::take_from_bytes(&slot[32..]).ok()?;
        let length = SLOT_BYTES - unused.len();
        if slot[16..32] == checksum(&name, &slot[32..length]) { Some(answer) } else { None }
    }

    /// An answer that does not fit into a slot is not remembered.
    pub fn remember_record(&self, stamp: &Stamp, question: &[u8], answer: &impl Serialize) -> Option<()> {
        let name = slot_name(stamp, question).filter(|_| self.trusts(stamp))?;
        let mut slot = [0; SLOT_BYTES];
        let length = 32 + postcard::to_slice(answer, &mut slot[32..]).ok()?.len();
        let check = checksum(&name, &slot[32..length]);
        slot[..16].copy_from_slice(&name[..16]);
        slot[16..32].copy_from_slice(&check);
        let set = self.read_records(&name)?;
        let reusable = set.iter().position(|slot| slot[..16] == name[..16] || slot[..16] == [0; 16]);
        let number = reusable.unwrap_or(std::process::id() as usize % SLOTS_PER_SET);
        self.table.as_ref()?.write_all_at(&slot[..length], set_offset(&name) + (number * SLOT_BYTES) as u64).ok()
    }

    fn read_records(&self, name: &[u8; 32]) -> Option<Set> {
        let mut set = [[0; SLOT_BYTES]; SLOTS_PER_SET];
        self.table.as_ref()?.read_at(set.as_flattened_mut(), set_offset(name)).ok()?;
        Some(set)
    }
}

/// A question as only this program would ask it.
pub(super) fn own_question(question: &[u8]) -> Option<Vec<u8>> {
    Some([(*PROGRAM)?.to_words().as_flattened(), question].concat())
}

fn slot_name(stamp: &Stamp, question: &[u8]) -> Option<[u8; 32]> {
    Some(super::stamps::slot_name(stamp, &own_question(question)?))
}

fn checksum(name: &[u8; 32], answer: &[u8]) -> [u8; 16] {
    blake3::keyed_hash(name, answer).as_bytes().first_chunk().copied().unwrap_or_default()
}

fn set_offset(name: &[u8; 32]) -> u64 {
    START + u64::from(u16::from_le_bytes([name[30], name[31]])) % SETS * size_of::<Set>() as u64
}
