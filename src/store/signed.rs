//! Entries that only this user can have written. A cache may be shared, or restored from anywhere, so the
//! secret that signs them lies outside it.

use super::{Entry, Store};
use crate::digest::{Digest, Hasher};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

type Secret = [u8; 32];

pub fn read<T: DeserializeOwned>(store: &Store, entry: Entry) -> Option<T> {
    let (signature, bytes): (Digest, Vec<u8>) = store.read(entry)?;
    verified(entry.key, signature, &bytes)
}

/// Without a home folder that can be written, nothing is stored.
pub fn write(store: &Store, entry: Entry, value: &impl Serialize) -> Option<()> {
    store.write(entry, &signed(entry.key, value)?).ok()
}

/// This and `unseal` are for a file that is no entry. `key` says what it is for.
pub fn seal(key: Digest, value: &impl Serialize) -> Option<Vec<u8>> {
    postcard::to_stdvec(&signed(key, value)?).ok()
}

pub fn unseal<T: DeserializeOwned>(key: Digest, sealed: &[u8]) -> Option<T> {
    let (signature, bytes) = postcard::from_bytes(sealed).ok()?;
    verified(key, signature, bytes)
}

fn signed(key: Digest, value: &impl Serialize) -> Option<(Digest, Vec<u8>)> {
    let secret = secret_path()?;
    if !secret.exists() {
        // Another process may make it at the same moment.
        let _ = create_secret(&secret);
    }
    let bytes = postcard::to_stdvec(value).ok()?;
    Some((sign(key, &bytes)?, bytes))
}

fn verified<T: DeserializeOwned>(key: Digest, signature: Digest, bytes: &[u8]) -> Option<T> {
    if signature != sign(key, bytes)? {
        return None;
    }
    postcard::from_bytes(bytes).ok()
}

fn sign(key: Digest, bytes: &[u8]) -> Option<Digest> {
    let secret = Secret::try_from(fs::read(secret_path()?).ok()?).ok()?;
    Some(Hasher::new("signature").add(secret).add(key).add(bytes).finish())
}

fn secret_path() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("sdfg-launch/secret"))
}

fn create_secret(path: &Path) -> io::Result<()> {
    let (mut secret, folder) = (Secret::default(), path.parent().unwrap_or(path));
    File::open("/dev/urandom")?.read_exact(&mut secret)?;
    fs::create_dir_all(folder)?;
    // Only its owner can read a temporary file.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&secret)?;
    Ok(file.persist_noclobber(path).map(drop)?)
}
