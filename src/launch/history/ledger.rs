//! Which keys have been stored, and when. It must outlive the entries, to tell an eviction from a
//! first sight, so it is a table of fixed size outside them. A newer key may take an older one's slot.

use crate::digest::Digest;
use crate::store::Folder;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// 4 MiB when full. A slot is part of the key, then the store's count of bytes written.
const SLOTS: u64 = 1 << 18;
const SLOT_BYTES: usize = 16;

pub fn note(folder: &Folder, key: Digest, written: u64) -> io::Result<()> {
    open(folder)?.write_all_at(&[&key.0[..8], &written.to_le_bytes()].concat(), offset(key))
}

pub fn written_when_stored(folder: &Folder, key: Digest) -> Option<u64> {
    let mut slot = [0; SLOT_BYTES];
    open(folder).ok()?.read_exact_at(&mut slot, offset(key)).ok()?;
    Some(u64::from_le_bytes(slot.strip_prefix(&key.0[..8])?.try_into().ok()?))
}

fn open(folder: &Folder) -> io::Result<File> {
    folder.open_local("ledger", File::options().read(true).write(true))
}

fn offset(key: Digest) -> u64 {
    u64::from(u32::from_le_bytes([key.0[8], key.0[9], key.0[10], key.0[11]])) % SLOTS * SLOT_BYTES as u64
}
