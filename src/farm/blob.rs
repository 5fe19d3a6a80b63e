//! Contents as a server names them: by their SHA-256 and their size.

use super::messages::Digest;
use crate::bytes::as_path;
use crate::cache::Cache;
use crate::digest::Hasher;
use crate::inputs::Stamp;
use bstr::BString;
use prost::bytes::Bytes;
use ring::digest::{Context, SHA256};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

/// From this size on, a file's SHA-256 is remembered by its contents. A PCH gets a new stamp with each use.
const LARGE_BYTES: u64 = 1 << 20;

pub struct Blob {
    pub digest: Digest,
    contents: Contents,
}

enum Contents {
    Bytes(Bytes),
    File(BString),
}

impl Blob {
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        Self { digest: digest_of(&bytes), contents: Contents::Bytes(bytes.into()) }
    }

    pub fn of_message(message: &impl prost::Message) -> Self {
        Self::of_bytes(message.encode_to_vec())
    }

    pub fn of_file(path: &BString, stamp: &Stamp, cache: &Cache) -> io::Result<Self> {
        let hash = match cache.stamps.recall(stamp, b"sha256") {
            Some(known) => known,
            None if stamp.size() >= LARGE_BYTES => hash_large_file(path, stamp, cache)?,
            None => hash_file(path, stamp, cache)?,
        };
        let digest = Digest { hash: hash.to_string(), size_bytes: stamp.size() as i64 };
        Ok(Self { digest, contents: Contents::File(path.clone()) })
    }

    pub fn size(&self) -> usize {
        self.digest.size_bytes as usize
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.contents {
            Contents::Bytes(bytes) => Box::new(&bytes[..]),
            Contents::File(path) => Box::new(File::open(as_path(path))?),
        })
    }
}

pub fn digest_of(bytes: &[u8]) -> Digest {
    let mut hasher = Context::new(&SHA256);
    hasher.update(bytes);
    Digest { hash: finish(hasher).to_string(), size_bytes: bytes.len() as i64 }
}

pub fn finish(hasher: Context) -> crate::digest::Digest {
    crate::digest::Digest(hasher.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
}

fn hash_large_file(path: &BString, stamp: &Stamp, cache: &Cache) -> io::Result<crate::digest::Digest> {
    let key = || cache.stamps.digest(as_path(path)).map(|contents| Hasher::new("sha256").add(contents).finish());
    let before = key()?;
    if let Some(known) = cache.store.folder.recall(before) {
        return Ok(known);
    }
    let hash = hash_file(path, stamp, cache)?;
    if key()? == before {
        let _ = cache.store.folder.remember(before, &hash);
    }
    Ok(hash)
}

fn hash_file(path: &BString, stamp: &Stamp, cache: &Cache) -> io::Result<crate::digest::Digest> {
    let file = File::open(as_path(path))?;
    let (mut reader, mut hasher) = (BufReader::with_capacity(64 << 10, &file), Context::new(&SHA256));
    while let piece @ [_, ..] = reader.fill_buf()? {
        hasher.update(piece);
        let length = piece.len();
        reader.consume(length);
    }
    let hash = finish(hasher);
    if Stamp::of_file(&file)? == *stamp {
        cache.stamps.remember(stamp, b"sha256", hash);
    }
    Ok(hash)
}
