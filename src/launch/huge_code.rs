//! Asks the kernel to keep a compiler's code on huge pages, so that each run maps it with a few faults and not hundreds.
//!
//! Those pages belong to the kernel's cache of the file. So no process has to hold them, and no compile is changed.

use super::plan::identity::on_this_machine;
use crate::allocator::has_huge_pages;
use crate::bytes::as_path;
use crate::cache::Cache;
use crate::config::Config;
use crate::digest::Hasher;
use crate::process::{Job, has_spare_memory};
use crate::technique::Technique;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime};

#[cfg(target_os = "linux")]
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The kernel may drop the pages, and reads small ones in their place. So it is asked again after this time.
const RENEWAL: Duration = Duration::from_secs(300);
/// Moving the code costs as much as fifty runs gain, so it is not done for a tool that a build calls once or twice.
const MIN_RUNS: u32 = 4;

#[derive(Serialize, Deserialize)]
struct Runs {
    since: SystemTime,
    count: u32,
}

/// A miss runs these programs and libraries of a toolchain.
pub fn note_run<'a>(programs: impl Iterator<Item = &'a BString>, config: &Config, cache: &Cache) {
    if !config.allows(Technique::HugeCode) {
        return;
    }
    let programs = BTreeSet::from_iter(programs);
    let key = on_this_machine(Hasher::new("huge code").add_all(&programs).finish());
    let is_recent = |runs: &Runs| runs.since.elapsed().is_ok_and(|age| age < RENEWAL);
    let mut runs =
        cache.store.folder.recall(key).filter(is_recent).unwrap_or(Runs { since: SystemTime::now(), count: 0 });
    runs.count += 1;
    let start = || cache.detach(&CollapseCode(programs.into_iter().cloned().collect()));
    if runs.count < MIN_RUNS || runs.count == MIN_RUNS && start() {
        let _ = cache.store.folder.remember(key, &runs);
    }
}

#[derive(Serialize, Deserialize)]
pub struct CollapseCode(Vec<BString>);

impl Job for CollapseCode {
    const NAME: &str = "huge-code";
    const TIME_LIMIT_SECONDS: u32 = 60;
    /// A first build keeps every core busy, and gains the most.
    const GIVES_WAY_ENTIRELY: bool = false;

    fn run(self) -> anyhow::Result<()> {
        // The kernel would do it even where huge pages are switched off.
        if !has_huge_pages() || !has_spare_memory() {
            return Ok(());
        }
        for path in &self.0 {
            let pages = File::open(as_path(path)).and_then(|file| collapse(&file));
            log::debug!("the huge pages of {path}: {pages:?}");
        }
        Ok(())
    }
}

/// The number of whole huge pages in the part of a program that is loaded. Its debug information lies behind that.
#[cfg(target_os = "linux")]
fn loaded_pages(file: &File) -> Option<usize> {
    use object::read::elf::{FileHeader, ProgramHeader};
    use object::{Endianness, ReadCache, elf};
    let file = ReadCache::new(file);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let loaded = header.program_headers(endian, &file).ok()?.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
    let end = loaded.map(|it| it.p_offset(endian).saturating_add(it.p_filesz(endian))).max()?;
    Some(end as usize / HUGE_PAGE_BYTES)
}

/// Returns how many huge pages the file has now.
#[cfg(target_os = "linux")]
fn collapse(file: &File) -> io::Result<usize> {
    use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
    /// Since Linux 6.1. A kernel that cannot do it for this file says so at once.
    const MADV_COLLAPSE: libc::c_int = 25;
    /// A compiler that is at work may hold one of the small pages for a moment.
    const TRIES: usize = 3;

    // SAFETY: the kernel chooses the place. The job ends soon, so it is never unmapped.
    let room =
        unsafe { mmap_anonymous(std::ptr::null_mut(), 2 * HUGE_PAGE_BYTES, ProtFlags::empty(), MapFlags::PRIVATE)? };
    let start = room.map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
    let mut collapsed = 0;
    for page in 0..loaded_pages(file).unwrap_or_default() {
        let (access, flags) = (ProtFlags::READ | ProtFlags::EXEC, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: it lies within `room`, and nothing reads it.
        unsafe { mmap(start, HUGE_PAGE_BYTES, access, flags, file, (page * HUGE_PAGE_BYTES) as u64)? };
        for _ in 0..TRIES {
            // SAFETY: this advice changes no contents.
            if unsafe { libc::madvise(start, HUGE_PAGE_BYTES, MADV_COLLAPSE) } == 0 {
                collapsed += 1;
                break;
            }
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
        }
    }
    Ok(collapsed)
}

#[cfg(not(target_os = "linux"))]
fn collapse(_: &File) -> io::Result<usize> {
    Ok(0)
}
