//! Whether a probe may have failed for lack of resources, and not because of what it tests.

use super::launch::Launch;
use crate::bytes::as_path;
use crate::digest::{Digest, Hasher};
use crate::process::Finished;
use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use rustix::process::{Resource, getrlimit};

const MIN_FREE_BYTES: u64 = 128 << 20;
/// The trace does not show a write that failed, but the program's message may.
#[rustfmt::skip]
const COMPLAINTS: [&str; 8] = [
    "No space left", "quota exceeded", "Cannot allocate memory", "out of memory", "memory exhausted",
    "temporarily unavailable", "Too many open files", "Input/output error",
];

/// A failure stands only for a run under the same limits.
pub fn limits() -> Digest {
    use Resource::*;
    let limits = [As, Data, Stack, Fsize, Nofile, Nproc, Cpu].map(|limit| getrlimit(limit).current.unwrap_or(u64::MAX));
    Hasher::new("limits").add_all(limits.map(u64::to_le_bytes)).finish()
}

/// For a run that failed. The error names what was short.
pub fn rule_out(launch: &Launch, finished: &Finished) -> Result<()> {
    let temporary = launch.environment.iter().find_map(|variable| variable.strip_prefix(b"TMPDIR="));
    for folder in [launch.folder.as_slice(), temporary.unwrap_or(b"/tmp")] {
        let Ok(disk) = rustix::fs::statvfs(as_path(folder)) else { continue };
        // A file system with no fixed number of blocks or files reports none.
        let has_blocks = disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= MIN_FREE_BYTES;
        let has_files = disk.f_files == 0 || disk.f_favail >= 100;
        ensure!(has_blocks && has_files, "it failed while the disk of {} was nearly full", folder.as_bstr());
    }
    ensure!(crate::host::free_memory().is_none_or(|free| free >= MIN_FREE_BYTES), "it failed while memory was short");
    match COMPLAINTS
        .iter()
        .find(|words| [&finished.stdout, &finished.stderr].iter().any(|text| text.contains_str(words)))
    {
        Some(words) => bail!("it failed with \"{words}\""),
        None => Ok(()),
    }
}
