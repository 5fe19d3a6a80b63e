//! The server's store of contents: what it lacks, uploads within its limits, and checked downloads.

use super::blob::{Blob, digest_of, finish};
use super::grpc::Call;
use super::messages::{self as api, Digest};
use super::{Session, Unsent, wait_for_lock};
use crate::digest::Hasher;
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use foldhash::HashSet;
use prost::bytes::Bytes;
use ring::digest::SHA256;
use std::collections::VecDeque;
use std::io::Read;
use std::time::SystemTime;

const CAPABILITIES: &str = "build.bazel.remote.execution.v2.Capabilities";
const STORAGE: &str = "build.bazel.remote.execution.v2.ContentAddressableStorage";
const BYTE_STREAM: &str = "google.bytestream.ByteStream";

/// gRPC servers refuse a message above 4 MiB unless they are set up otherwise, and may state no limit of their own.
const MAX_BATCH_BYTES: usize = 2 << 20;
/// A blob's digest and framing take at most this much of a batch.
const BYTES_PER_BLOB: usize = 100;
const MAX_DIGESTS_PER_QUESTION: usize = 10_000;
const CHUNK_BYTES: usize = 256 << 10;
const MAX_OPEN_UPLOADS: usize = 16;
/// When more than this is missing, it is a toolchain or a PCH that the other compiles of a build are about to send too.
const SHARED_BYTES: usize = 1 << 20;
/// A download is held in memory.
const MAX_DOWNLOAD_BYTES: i64 = 1 << 30;

enum Upload<'a> {
    Batch(Call<'a>, usize),
    Stream(Call<'a>, i64),
}

impl Session<'_> {
    pub fn ask_capabilities(&self) -> Result<Call<'_>> {
        self.channel.call(CAPABILITIES, "GetCapabilities", &api::Named { name: self.instance() })
    }

    /// Sends those of `blobs` that the server lacks.
    pub fn upload(&self, blobs: &[Blob]) -> Result<()> {
        let mut seen = HashSet::default();
        // Every server should have the empty blob, but justbuild needs it sent like any other.
        let wanted = Vec::from_iter(blobs.iter().filter(|blob| seen.insert(&blob.digest)));
        let capabilities = self.ask_capabilities()?;
        let missing = self.find_missing(&wanted);
        let limits = check_capabilities(capabilities.answer()?)?;
        let mut missing = missing?;
        let largest = missing.iter().map(|blob| blob.digest.size_bytes).max().unwrap_or(0);
        if limits.max_cas_blob_size_bytes > 0 && largest > limits.max_cas_blob_size_bytes {
            let limit = ByteSize(limits.max_cas_blob_size_bytes as u64);
            return Err(Unsent(format!("a file is larger than the server's limit of {limit}")).into());
        }
        let mut lock = None;
        if missing.iter().map(|blob| blob.size()).sum::<usize>() > SHARED_BYTES {
            lock = wait_for_lock(&self.farm.cache.store.folder, "farm-upload", || false);
            ensure!(self.farm.pause().is_none(), "another upload has failed");
            missing = self.find_missing(&missing)?;
        }
        let stated = usize::try_from(limits.max_batch_total_size_bytes).ok().filter(|&limit| limit > 0);
        let sent = self.send(&missing, stated.map_or(MAX_BATCH_BYTES, |limit| limit.min(MAX_BATCH_BYTES)));
        drop(lock);
        sent
    }

    fn find_missing<'b>(&self, blobs: &[&'b Blob]) -> Result<Vec<&'b Blob>> {
        let mut calls = Vec::new();
        for blobs in blobs.chunks(MAX_DIGESTS_PER_QUESTION) {
            let digests = blobs.iter().map(|blob| blob.digest.clone()).collect();
            let request = api::Digests { instance_name: self.instance(), digests };
            calls.push(self.channel.call(STORAGE, "FindMissingBlobs", &request)?);
        }
        let mut missing = HashSet::default();
        for call in calls {
            missing.extend(call.answer::<api::Digests>()?.digests);
        }
        log::debug!("the farm lacks {} of {} blobs", missing.len(), blobs.len());
        Ok(blobs.iter().copied().filter(|blob| missing.contains(&blob.digest)).collect())
    }

    fn send(&self, blobs: &[&Blob], batch_bytes: usize) -> Result<()> {
        let mut open = VecDeque::new();
        for group in in_batches(blobs, batch_bytes) {
            if open.len() == MAX_OPEN_UPLOADS {
                open.pop_front().map_or(Ok(()), Upload::finish)?;
            }
            open.push_back(match group {
                [blob] if blob.size() + BYTES_PER_BLOB > batch_bytes => self.start_stream(blob)?,
                _ => self.start_batch(group)?,
            });
        }
        open.into_iter().try_for_each(Upload::finish)
    }

    fn start_batch(&self, blobs: &[&Blob]) -> Result<Upload<'_>> {
        let mut request = api::BatchUpdateBlobsRequest { instance_name: self.instance(), requests: Vec::new() };
        for blob in blobs {
            let data = read_piece(&mut blob.open().map_err(Unsent::from)?, blob.size())?;
            ensure!(digest_of(&data) == blob.digest, Unsent::changed());
            request.requests.push(api::BlobUpdate { digest: blob.digest.clone(), data });
        }
        Ok(Upload::Batch(self.channel.call(STORAGE, "BatchUpdateBlobs", &request)?, blobs.len()))
    }

    fn start_stream(&self, blob: &Blob) -> Result<Upload<'_>> {
        let (mut call, mut reader) = (self.channel.open(BYTE_STREAM, "Write")?, blob.open().map_err(Unsent::from)?);
        let mut resource_name = self.resource_name(&format!("uploads/{}/blobs", new_uuid()), &blob.digest);
        let mut hasher = ring::digest::Context::new(&SHA256);
        for offset in (0..blob.size()).step_by(CHUNK_BYTES) {
            let data = read_piece(&mut reader, CHUNK_BYTES.min(blob.size() - offset))?;
            hasher.update(&data);
            let finish_write = offset + data.len() == blob.size();
            // Not every server checks a blob, and others would get the wrong contents under this name.
            ensure!(!finish_write || finish(hasher.clone()).to_string() == blob.digest.hash, Unsent::changed());
            let resource_name = std::mem::take(&mut resource_name);
            let request = api::WriteRequest { resource_name, write_offset: offset as i64, finish_write, data };
            // The server ends the call early if somebody else has sent the blob meanwhile.
            if !call.send(&request, finish_write)? {
                break;
            }
        }
        Ok(Upload::Stream(call, blob.digest.size_bytes))
    }

    /// `inlined` is what the server has sent along with the digest, if anything.
    pub fn download(&self, digest: &Digest, inlined: &Bytes) -> Result<Vec<u8>> {
        ensure!((0..=MAX_DOWNLOAD_BYTES).contains(&digest.size_bytes), "a result has {} bytes", digest.size_bytes);
        let mut bytes = inlined.to_vec();
        if bytes.is_empty() && digest.size_bytes > 0 {
            let request = api::Named { name: self.resource_name("blobs", digest) };
            let mut call = self.channel.call(BYTE_STREAM, "Read", &request)?;
            while let Some(api::ReadResponse { data }) = call.receive().context("cannot fetch a result")? {
                bytes.extend_from_slice(&data);
                ensure!(bytes.len() as i64 <= digest.size_bytes, "a result is longer than its digest says");
            }
        }
        ensure!(digest_of(&bytes) == *digest, "a result does not match its digest");
        Ok(bytes)
    }

    fn resource_name(&self, kind: &str, Digest { hash, size_bytes }: &Digest) -> String {
        let instance = self.instance();
        format!("{instance}{}{kind}/{hash}/{size_bytes}", if instance.is_empty() { "" } else { "/" })
    }
}

impl Upload<'_> {
    fn finish(self) -> Result<()> {
        match self {
            Self::Batch(call, count) => {
                let responses = call.answer::<api::BatchUpdateBlobsResponse>()?.responses;
                let is_whole = responses.len() == count;
                responses.into_iter().try_for_each(|response| response.status.into_result())?;
                ensure!(is_whole, "the server answers for only a part of an upload");
                Ok(())
            }
            Self::Stream(call, size) => {
                let kept = call.answer::<api::WriteResponse>()?.committed_size;
                ensure!(kept == size, "the server has kept {kept} of {size} bytes");
                Ok(())
            }
        }
    }
}

fn check_capabilities(
    api::ServerCapabilities { cache, execution }: api::ServerCapabilities,
) -> Result<api::CacheCapabilities> {
    ensure!(execution.exec_enabled, "the server runs no commands for this instance; it may be only a cache");
    ensure!(cache.digest_functions.contains(&api::SHA256), "the server does not name files by SHA-256");
    Ok(cache)
}

/// Each group fits into `limit`, or is one blob that does not.
fn in_batches<'a, 'b>(mut blobs: &'a [&'b Blob], limit: usize) -> impl Iterator<Item = &'a [&'b Blob]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = blobs.iter().take_while(|blob| {
            total += blob.size() + BYTES_PER_BLOB;
            total <= limit
        });
        let count = fitting.count().max(1);
        blobs.split_off(..count)
    })
}

fn read_piece(reader: &mut impl Read, length: usize) -> Result<Bytes, Unsent> {
    let mut piece = vec![0; length];
    reader.read_exact(&mut piece)?;
    Ok(piece.into())
}

/// Makes a UUID in the form of version 4, which keeps two uploads of one blob apart.
fn new_uuid() -> String {
    let unique = format!("{} {:?}", std::process::id(), SystemTime::now());
    let hex = Hasher::new("upload").add(crate::host::boot()).add(unique).finish().to_string();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_keep_to_the_limit_and_a_large_blob_goes_alone() {
        let blobs = [400, 400, 1, 5000, 900, 901].map(|size| Blob::of_bytes(vec![0; size]));
        let sizes = |group: &[&Blob]| Vec::from_iter(group.iter().map(|blob| blob.size()));
        let groups = Vec::from_iter(in_batches(&blobs.each_ref(), 1000).map(sizes));
        assert_eq!(groups, [vec![400, 400], vec![1], vec![5000], vec![900], vec![901]]);
    }
}
