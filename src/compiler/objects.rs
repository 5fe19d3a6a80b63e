//! What clang writes into an object that is in none of the files that it reads.

use super::{Family, Invocation};
use crate::bytes::as_path;
use crate::inputs::{Fact, Stamp};
use bstr::{BString, ByteSlice};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::UNIX_EPOCH;

/// Where the header of an object for Windows has the time of its compile, unless it has zero there.
fn time_offset(object: &File) -> Option<u64> {
    let mut header = [0; 12];
    object.read_exact_at(&mut header, 0).ok()?;
    let offset = match header {
        // It starts with the processor, or else with the mark of a big object.
        [0x64, 0x86 | 0xaa, ..] | [0x4c | 0xc4, 0x01, ..] | [0x41, 0xa6, ..] => 4,
        [0, 0, 0xff, 0xff, ..] => 8,
        _ => return None,
    };
    (header[offset..offset + 4] != [0; 4]).then_some(offset as u64)
}

pub fn has_time(object: &[u8]) -> bool {
    File::open(as_path(object)).is_ok_and(|object| time_offset(&object).is_some())
}

/// Gives a restored object the time that a compile would give it now.
pub fn renew_time(object: &File) -> std::io::Result<()> {
    let Some(offset) = time_offset(object) else { return Ok(()) };
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
    object.write_all_at(&now.to_le_bytes(), offset)
}

/// OpenMP's target regions are named after the device and inode of the file that they stand in.
pub fn names_inode(object: &[u8]) -> bool {
    object.contains_str("__omp_offloading_")
}

/// Helpers for two of OpenMP's clauses are named after an offset among all the text that clang has read.
pub fn names_offset(object: &[u8]) -> bool {
    object.contains_str("reduction_size.") || object.contains_str("pl_cond.")
}

impl Invocation {
    pub fn may_name_offsets(&self) -> bool {
        self.family != Family::Gcc && self.all_args().flat_map(|arg| &arg.words).any(|word| word.contains_str("openmp"))
    }

    /// Any other comment, flag or PCH would move that offset.
    pub fn output_names_offset(&self) -> bool {
        self.may_name_offsets() && std::fs::read(as_path(&self.output)).is_ok_and(|object| names_offset(&object))
    }
}

/// If an output names an inode, the identity of each file that `facts` say was read.
pub fn identity_facts<'a>(
    mut flags: impl Iterator<Item = &'a BString>,
    outputs: &[BString],
    facts: &[Fact],
) -> Vec<Fact> {
    let has_name = |output: &BString| std::fs::read(as_path(output)).is_ok_and(|object| names_inode(&object));
    if !flags.any(|flag| flag.contains_str("openmp")) || !outputs.iter().any(has_name) {
        return Vec::new();
    }
    let identity = |path: &BString| Some(Fact::Identity { path: path.clone(), identity: Stamp::identity_of(path)? });
    facts.iter().filter_map(Fact::file_read).filter_map(identity).collect()
}
