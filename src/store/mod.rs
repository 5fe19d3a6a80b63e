//! The cache folder: checksummed files written by rename, and an index that evicts the least
//! recently used. Knows nothing of compilers.

mod bundle;
mod folder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod index;
mod private;
mod record;
mod remote;
pub mod signed;
mod upkeep;

pub use bundle::{Bundle, Part};
pub use folder::{Folder, Lock};
pub use index::Usage;
pub use record::or_default;
pub use remote::{Direction, Endpoint, Pause, Pauses, Remote, Upload, Wait, trim_shared_folder};
pub use upkeep::Upkeep;

use crate::config::Config;
use crate::digest::Digest;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::NamedTempFile;

/// What an entry holds, which also decides its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    /// A record: the results known for a key, each with the facts that it rests on.
    Manifests,
    /// A bundle of files, named by its own digest.
    Bundle,
    /// A record of something learned on this machine. Never uploaded.
    Note,
    /// A file kept as it is, for another program to open, named by its own digest.
    Plain,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Manifests, Self::Bundle, Self::Note, Self::Plain];

    fn extension(self) -> &'static str {
        match self {
            Self::Manifests => "manifests",
            Self::Bundle => "bundle",
            Self::Note => "note",
            Self::Plain => "plain",
        }
    }
}

/// An entry's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub key: Digest,
}

impl Entry {
    pub fn file_name(self) -> String {
        format!("{}.{}", self.key, self.kind.extension())
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let (key, extension) = name.split_once('.')?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        Some(Self { kind, key: Digest::from_hex(key)? })
    }
}

pub struct Store {
    pub folder: Folder,
    /// It is 0 if there is no limit.
    max_size: u64,
    /// Entries that this process wrote or removed, until `settle` tells the index.
    unindexed: Mutex<Vec<Entry>>,
}

impl Store {
    /// Touches no index, so a hit pays nothing for it.
    pub fn open(config: &Config) -> io::Result<Self> {
        let folder = Folder::open(config.dir.clone(), config.shared)?;
        Ok(Self { folder, max_size: config.max_size, unindexed: Mutex::default() })
    }

    fn unindexed(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.unindexed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn path(&self, entry: Entry) -> PathBuf {
        self.folder.shard(entry.key.0[0]).join(entry.file_name())
    }

    /// Opens an entry and marks it as used: eviction goes by modification time.
    pub fn open_entry(&self, entry: Entry) -> io::Result<File> {
        let file = File::open(self.path(entry))?;
        let _ = touch(&file);
        Ok(file)
    }

    /// Moves a finished file from `Folder::temporary_file` into place.
    pub fn adopt(&self, entry: Entry, file: NamedTempFile) -> io::Result<()> {
        let path = self.path(entry);
        self.folder.with_parent(&path, || fs::rename(file.path(), &path))?;
        let _ = file.keep();
        self.unindexed().push(entry);
        Ok(())
    }

    /// Stores a file from `Folder::scratch` without compressing it.
    pub fn adopt_plain(&self, path: &std::path::Path) -> io::Result<Entry> {
        let entry = Entry { kind: Kind::Plain, key: Digest::of_reader(File::open(path)?)? };
        let place = self.folder.temporary_file()?.into_temp_path();
        if fs::rename(path, &place).is_err() {
            fs::copy(path, &place)?;
        }
        let file = File::open(&place)?;
        self.folder.set_file_mode(&file)?;
        self.adopt(entry, NamedTempFile::from_parts(file, place))?;
        Ok(entry)
    }

    /// The index forgets it at the next `settle`.
    pub fn remove(&self, entry: Entry) {
        if fs::remove_file(self.path(entry)).is_ok() {
            self.unindexed().push(entry);
        }
    }

    /// Whether the entry's bytes are those that were stored.
    pub fn is_intact(&self, entry: Entry) -> io::Result<bool> {
        let file = File::open(self.path(entry))?;
        match entry.kind {
            Kind::Bundle | Kind::Plain => Ok(Digest::of_reader(file)? == entry.key),
            Kind::Manifests | Kind::Note => Ok(record::unseal(entry, file).is_some()),
        }
    }

    /// Every entry, read from the folders and not from the index.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        (0..=u8::MAX).flat_map(|shard| self.entries_in(shard))
    }

    fn entries_in(&self, shard: u8) -> impl Iterator<Item = Entry> + use<> {
        let files = fs::read_dir(self.folder.shard(shard)).into_iter().flatten().flatten();
        files.filter_map(|file| Entry::from_file_name(file.file_name().to_str()?))
    }
}

/// "Now" for both times needs only write permission, which a group's members have.
pub(crate) fn touch(file: &File) -> io::Result<()> {
    use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now })?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use bstr::BString;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_cut_or_changed_entry_is_not_read(payload: Vec<u8>, at: prop::sample::Index, flip in 1..=255u8, cut: bool) {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::open(&Config { dir: folder.path().into(), ..Config::default() }).unwrap();
            let record = Entry { kind: Kind::Note, key: Digest::of(&payload) };
            store.write(record, &BString::from(payload.clone())).unwrap();
            prop_assert_eq!(store.read::<BString>(record).unwrap(), &payload[..]);
            // A well-sealed record of another shape, as another version might write.
            let _ = store.read::<Vec<(BString, Digest)>>(record);
            let bundle = Entry { kind: Kind::Bundle, key: store.write_bundle(&[Part::Bytes(&payload)]).unwrap() };
            for path in [record, bundle].map(|entry| store.path(entry)) {
                let mut bytes = std::fs::read(&path).unwrap();
                let at = at.index(bytes.len());
                if cut { bytes.truncate(at) } else { bytes[at] ^= flip }
                std::fs::write(path, bytes).unwrap();
            }
            prop_assert!(store.read::<BString>(record).is_none() && store.open_bundle(bundle.key).is_err());
        }
    }
}
