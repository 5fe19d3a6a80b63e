//! Bundles: a list of unnamed parts in one zstd stream, each after its length. The reader decides
//! where each part goes, so an entry cannot choose which files get written.

use super::{Entry, Kind, Store};
use crate::digest::Digest;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::path::Path;

/// The largest window that is read: 512 KiB. Writers keep to 32 KiB, which loses little on object
/// code and lets the reader go round in the same few pages.
const MAX_WINDOW_LOG: u32 = 19;
const WINDOW_LOG: u32 = 15;
const BUFFER_BYTES: usize = 16 << 10;
const LARGE_PART_BYTES: u64 = 4 << 20;
const LARGE_BUFFER_BYTES: usize = 256 << 10;

pub enum Part<'a> {
    Bytes(&'a [u8]),
    File(&'a Path),
}

/// A checked bundle, to be read part by part.
pub struct Bundle(BufReader<zstd::Decoder<'static, BufReader<File>>>);

impl Store {
    pub fn write_bundle(&self, parts: &[Part]) -> io::Result<Digest> {
        let mut file = self.folder.temporary_file()?;
        let mut encoder = zstd::Encoder::new(file.as_file_mut(), 1)?;
        encoder.window_log(WINDOW_LOG)?;
        for part in parts {
            match part {
                Part::Bytes(bytes) => append(&mut encoder, bytes.len() as u64, *bytes)?,
                Part::File(path) => {
                    let file = File::open(path)?;
                    append(&mut encoder, file.metadata()?.len(), file)?;
                }
            }
        }
        encoder.finish()?.rewind()?;
        let key = Digest::of_reader(file.as_file())?;
        self.adopt(Entry { kind: Kind::Bundle, key }, file)?;
        Ok(key)
    }

    /// A damaged bundle is removed, and gives `ErrorKind::InvalidData`.
    pub fn open_bundle(&self, key: Digest) -> io::Result<Bundle> {
        let entry = Entry { kind: Kind::Bundle, key };
        let file = self.open_entry(entry)?;
        // One buffer for checking and for unpacking: each fresh page costs as much as a system call.
        let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
        let mut hasher = blake3::Hasher::new();
        io::copy(&mut file, &mut hasher)?;
        if Digest::from(hasher.finalize()) != key {
            self.remove(entry);
            return Err(io::Error::new(ErrorKind::InvalidData, "a stored result is damaged"));
        }
        file.rewind()?;
        Bundle::new(file)
    }
}

fn append(sink: &mut impl Write, size: u64, source: impl Read) -> io::Result<()> {
    sink.write_all(&size.to_le_bytes())?;
    let copied = io::copy(&mut source.take(size), sink)?;
    if copied == size { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

impl Bundle {
    /// The largest part that is written to a file, and that is held in memory.
    const MAX_FILE_BYTES: u64 = 16 << 30;
    const MAX_MEMORY_BYTES: u64 = 256 << 20;

    pub(super) fn new(file: BufReader<File>) -> io::Result<Self> {
        let mut decoder = zstd::Decoder::with_buffer(file)?;
        decoder.window_log_max(MAX_WINDOW_LOG)?;
        Ok(Self(BufReader::with_capacity(BUFFER_BYTES, decoder)))
    }

    pub fn copy_part(&mut self, file: &mut File) -> io::Result<()> {
        let size = self.next_size(Self::MAX_FILE_BYTES)?;
        // Large writes take half the time, and a large buffer pays only for a large file.
        let capacity = if size > LARGE_PART_BYTES { LARGE_BUFFER_BYTES } else { 0 };
        let mut file = BufWriter::with_capacity(capacity, file);
        self.copy(size, &mut file)?;
        file.flush()
    }

    pub fn skip_part(&mut self) -> io::Result<()> {
        let size = self.next_size(Self::MAX_FILE_BYTES)?;
        self.copy(size, &mut io::sink())
    }

    pub fn read_part(&mut self) -> io::Result<Vec<u8>> {
        let (size, mut bytes) = (self.next_size(Self::MAX_MEMORY_BYTES)?, Vec::new());
        self.copy(size, &mut bytes)?;
        Ok(bytes)
    }

    fn next_size(&mut self, limit: u64) -> io::Result<u64> {
        let mut size = [0; 8];
        self.0.read_exact(&mut size)?;
        match u64::from_le_bytes(size) {
            size if size > limit => Err(io::Error::new(ErrorKind::InvalidData, "a stored file is too large")),
            size => Ok(size),
        }
    }

    fn copy(&mut self, size: u64, sink: &mut impl Write) -> io::Result<()> {
        let mut part = (&mut self.0).take(size);
        while part.limit() > 0 {
            let chunk = part.fill_buf()?;
            if chunk.is_empty() {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            sink.write_all(chunk)?;
            let written = chunk.len();
            part.consume(written);
        }
        Ok(())
    }
}
