//! The MD5 of each source file, which clang writes into a line table of DWARF 5 and nowhere else.

use crate::bytes::as_path;
use crate::digest::Digest;
use crate::inputs::{Stamp, Stamps};
use bstr::ByteSlice;
use md5::{Digest as _, Md5};
use object::{Architecture, CompressionFormat, Object, ObjectSection};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum([u8; 16]);

impl Checksum {
    pub fn of(text: &[u8]) -> Self {
        Self(Md5::digest(text).into())
    }

    /// `None` unless the file has this digest.
    pub fn of_file(path: &[u8], digest: Digest, stamps: &Stamps) -> Option<Self> {
        const QUESTION: &[u8] = b"\0md5";
        let stamp = Stamp::of(as_path(path)).filter(Stamp::is_file)?;
        if stamps.recall(&stamp, b"") == Some(digest)
            && let Some(answer) = stamps.recall(&stamp, QUESTION)
        {
            return answer.0.first_chunk().copied().map(Self);
        }
        let text = std::fs::read(as_path(path)).ok().filter(|text| Digest::of(text) == digest)?;
        let checksum = Self::of(&text);
        if Stamp::of(as_path(path)) == Some(stamp) {
            stamps.remember(&stamp, QUESTION, Digest([checksum.0; 2].as_flattened().try_into().ok()?));
        }
        Some(checksum)
    }
}

/// Puts the second of each pair in place of the first. `source` is the checksum that the object has of its source, and
/// finding it shows that the others can be found too. `None` if they cannot, as in a compressed table.
pub fn replace_checksums(object: &mut [u8], source: Checksum, pairs: &[(Checksum, Checksum)]) -> Option<()> {
    use Architecture::{Aarch64, Arm, I386, PowerPc64, Riscv32, Riscv64, X86_64};
    let file = object::File::parse(&*object).ok()?;
    // Other targets may keep more of the text, as BPF does with whole lines.
    if !matches!(file.architecture(), X86_64 | I386 | Aarch64 | Arm | PowerPc64 | Riscv32 | Riscv64) {
        return None;
    }
    let mut tables = file.sections().filter(|section| section.name() == Ok(".debug_line"));
    let (Some(section), None) = (tables.next(), tables.next()) else { return None };
    let range = section.compressed_file_range().ok().filter(|range| range.format == CompressionFormat::None)?;
    let table = object.get_mut(usize::try_from(range.offset).ok()?..)?.get_mut(..range.compressed_size as usize)?;
    if matches!(version(table)?, 2..=4) || !has_column(table) {
        return Some(());
    }
    table.find(source.0)?;
    // All are found first, since one file may now have the text that another had.
    let places = Vec::from_iter(pairs.iter().flat_map(|(old, new)| table.find_iter(&old.0).map(move |at| (at, new))));
    for (at, Checksum(new)) in places {
        table[at..at + new.len()].copy_from_slice(new);
    }
    Some(())
}

/// Whether the object has a line table of DWARF 5 without checksums. If one file has none, LLVM writes none at all.
pub fn lacks_checksums(bytes: &[u8]) -> bool {
    let Ok(object) = object::File::parse(bytes) else { return false };
    let table = object.section_by_name(".debug_line").and_then(|section| section.uncompressed_data().ok());
    table.is_some_and(|table| version(&table) == Some(5) && !has_column(&table))
}

/// `DW_LNCT_MD5` and `DW_FORM_data16` follow the columns for the path and the folder.
fn has_column(table: &[u8]) -> bool {
    table.contains_str([0x02, 0x0f, 0x05, 0x1e])
}

/// It follows the table's length, in either byte order.
fn version(table: &[u8]) -> Option<u8> {
    let length_bytes = if table.starts_with(&[0xff; 4]) { 12 } else { 4 };
    match table.get(length_bytes..)? {
        [0, version, ..] | [version, 0, ..] => Some(*version),
        _ => None,
    }
}
