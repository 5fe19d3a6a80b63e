//! Records: small values stored under a key, as a checksum followed by zstd-compressed postcard.

use super::{Entry, Folder, Kind, Store};
use crate::digest::{Digest, Hasher};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Write};

/// The limit holds both before and after compression.
pub const MAX_RECORD_BYTES: u64 = 64 << 20;

thread_local! {
    // Each new context asks the processor what it can do, which is slow in a virtual machine.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

impl Store {
    /// Changes a note that many compiles write. Under great contention the change is dropped.
    pub fn update_note<T: Default + Serialize + DeserializeOwned, R>(
        &self,
        key: crate::digest::Digest,
        patience: std::time::Duration,
        change: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let _lock = self.folder.lock(&format!("note-{key:.2}"), patience)?;
        let entry = Entry { kind: super::Kind::Note, key };
        let mut value = self.read(entry).unwrap_or_default();
        let result = change(&mut value);
        self.write(entry, &value).ok().map(|()| result)
    }

    /// `None` if the record is missing or damaged.
    pub fn read<T: DeserializeOwned>(&self, entry: Entry) -> Option<T> {
        let value = decode(entry, self.open_entry(entry).ok()?);
        if value.is_none() {
            log::warn!("{} is damaged", self.path(entry).display());
        }
        value
    }

    pub fn write<T: Serialize>(&self, entry: Entry, value: &T) -> io::Result<()> {
        let mut file = self.folder.temporary_file()?;
        file.write_all(&encode(entry, value)?)?;
        // ext4 flushes a file that is renamed over another, which takes milliseconds.
        let _ = std::fs::remove_file(self.path(entry));
        self.adopt(entry, file)
    }
}

/// Memos are records about this host. They lie in a fixed number of slots, so they need no eviction.
impl Folder {
    pub fn recall<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        memo_slots(key).iter().find_map(|slot| self.read_memo(slot, key))
    }

    /// A reader that sees it half written takes it for damaged.
    pub fn remember<T: Serialize>(&self, key: Digest, value: &T) -> io::Result<()> {
        let bytes = encode(Entry { kind: Kind::Note, key }, value)?;
        let mut slots = memo_slots(key);
        for slot in slots.iter().filter(|slot| self.read_memo::<()>(slot, key).is_some()) {
            let _ = std::fs::remove_file(self.local().join(slot));
        }
        // An empty slot comes first, and then the older one.
        slots.sort_by_cached_key(|slot| self.local().join(slot).metadata().and_then(|it| it.modified()).ok());
        let _ = std::fs::remove_file(self.local().join(&slots[0]));
        self.open_local(&slots[0], File::options().write(true))?.write_all(&bytes)
    }

    fn read_memo<T: DeserializeOwned>(&self, slot: &str, key: Digest) -> Option<T> {
        decode(Entry { kind: Kind::Note, key }, File::open(self.local().join(slot)).ok()?)
    }
}

/// With only one slot each, two memos that every compile needs could keep evicting each other.
fn memo_slots(key: Digest) -> [String; 2] {
    let digits = format!("{key:.6}");
    [&digits[..3], &digits[3..]].map(|name| format!("memos/{name}"))
}

/// For `deserialize_with` on a last field that older values lack. An older reader ignores its bytes.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(source: D) -> Result<T, D::Error> {
    Ok(T::deserialize(source).unwrap_or_default())
}

pub fn encode<T: Serialize>(entry: Entry, value: &T) -> io::Result<Vec<u8>> {
    let plain = postcard::to_stdvec(value).map_err(io::Error::other)?;
    if plain.len() as u64 > MAX_RECORD_BYTES {
        return Err(io::Error::other("a record is larger than 64 MiB"));
    }
    let packed = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(1)?;
        compressor.compress(&plain)
    })?;
    Ok([checksum(entry, &packed).as_ref(), &packed].concat())
}

pub fn decode<T: DeserializeOwned>(entry: Entry, reader: impl Read) -> Option<T> {
    let packed = unseal(entry, reader)?;
    let size = zstd::zstd_safe::get_frame_content_size(&packed).ok()?.filter(|&size| size <= MAX_RECORD_BYTES)?;
    let plain = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&packed, size as usize)).ok()?;
    postcard::from_bytes(&plain).ok()
}

pub(super) fn unseal(entry: Entry, mut reader: impl Read) -> Option<Vec<u8>> {
    let mut expected = Digest::default();
    reader.read_exact(&mut expected.0).ok()?;
    let mut packed = Vec::with_capacity(32 << 10);
    reader.take(MAX_RECORD_BYTES).read_to_end(&mut packed).ok()?;
    (checksum(entry, &packed) == expected).then_some(packed)
}

/// Covers the key, so a record that turns up under another name is refused.
fn checksum(entry: Entry, packed: &[u8]) -> Digest {
    Hasher::new("record").add(entry.key).add(packed).finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn two_memos_that_want_one_slot_both_stay() {
        let dir = tempfile::TempDir::new().unwrap();
        let folder = Store::open(&Config { dir: dir.path().join("cache"), ..Config::default() }).unwrap().folder;
        let [one, other] = [1, 2].map(|third_byte| {
            let mut key = Digest::default();
            key.0[2] = third_byte;
            key
        });
        for (key, value) in [(one, 1), (other, 2), (one, 3), (other, 4), (other, 5)] {
            folder.remember(key, &value).unwrap();
        }
        assert_eq!([one, other].map(|key| folder.recall::<i32>(key)), [Some(3), Some(5)]);
    }
}
