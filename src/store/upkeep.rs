//! Keeping the cache in order: indexing what was written, evicting, rebuilding the index and
//! collecting what killed processes left. All of it goes in small steps, so nobody is held up.

use super::index::{Index, Row, Usage};
use super::{Entry, Kind, Store};
use crate::digest::{Digest, Hasher};
use anyhow::Result;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime};

const SHARDS: u32 = 256;
const ROWS_PER_STEP: usize = 128;
/// Other hosts, and writers that found the index busy, add entries that it does not know.
const RESCAN_SECONDS: u64 = 24 * 3600;
const IDLE_PCH: Duration = Duration::from_secs(3600);
const ABANDONED_AFTER: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Upkeep {
    Done,
    /// There is more to do than the time allowed: call `finish_upkeep` where nobody waits.
    Unfinished,
}

impl Store {
    /// Tells the index what this process wrote, and spends up to about 40 ms on upkeep.
    pub fn settle(&self) -> Upkeep {
        if self.unindexed().is_empty() {
            return Upkeep::Done;
        }
        let budget = Duration::from_millis(20);
        let settled = self.with_index(budget, |index| {
            self.index_own_writes(index)?;
            match self.folder.lock("upkeep", Duration::ZERO) {
                Some(_lock) => self.work(index, Some(Instant::now() + budget)),
                None => Ok(Upkeep::Done),
            }
        });
        settled.unwrap_or_else(|error| {
            log::warn!("cannot update the index: {error:#}");
            self.leave_for_later();
            Upkeep::Done
        })
    }

    /// Leaves small writes to a later process's `settle`, since opening the index takes a sixth of our time for a short step.
    pub fn put_off_indexing(&self) {
        const BATCH: u64 = 32;
        const BACKLOG_BYTES_PER_CALL: u64 = 300;
        if self.unindexed().is_empty() {
            return;
        }
        let written: u64 = self.unindexed().iter().map(|&entry| self.row(entry).1).sum();
        let backlog = self.folder.local().join("backlog").metadata().map_or(0, |status| status.len());
        // A whole batch stays under a tenth of the limit.
        let is_small = self.max_size == 0 || written * BATCH < self.max_size / 10;
        if is_small
            && backlog < BATCH * BACKLOG_BYTES_PER_CALL
            && self.folder.recall::<u64>(self.written_key()).is_some()
        {
            self.leave_for_later();
        }
    }

    /// Brings the index up to date and the cache under its limit, however long that takes.
    pub fn finish_upkeep(&self) -> Result<Usage> {
        let patience = Duration::from_secs(10);
        let _lock = self.folder.lock("upkeep", patience);
        self.with_index(patience, |index| {
            self.index_own_writes(index)?;
            let _ = self.work(index, None)?;
            index.usage()
        })
    }

    /// Compares the whole index with the folders, then evicts.
    pub fn rescan(&self) -> Result<Usage> {
        self.with_index(Duration::from_secs(10), |index| index.set_scan(0, 0))?;
        self.finish_upkeep()
    }

    /// The index's totals, with the writes that were put off.
    pub fn usage(&self) -> Result<Usage> {
        self.with_index(Duration::from_millis(20), |index| self.index_own_writes(index).and_then(|()| index.usage()))
    }

    /// `Usage::written` at the latest upkeep, which takes no index to find out.
    pub fn written(&self) -> u64 {
        self.folder.recall(self.written_key()).unwrap_or_else(|| self.usage().map_or(0, |usage| usage.written))
    }

    /// Nothing is remembered under it before upkeep has brought the cache under this limit.
    fn written_key(&self) -> Digest {
        Hasher::new("bytes written").add(self.max_size.to_le_bytes()).finish()
    }

    /// Looks for damage without mending it.
    pub fn check_index(&self) -> Result<()> {
        Index::open(&self.folder, Duration::from_secs(10))?.check()
    }

    /// Removes every entry. Compiles that run meanwhile see misses.
    pub fn remove_all(&self) -> Result<()> {
        for entry in self.entries() {
            let _ = fs::remove_file(self.path(entry));
        }
        self.rescan().map(drop)
    }

    /// The index learns of it at the next `rescan`.
    pub fn remove_unused_for(&self, age: Duration) {
        let cutoff = nanoseconds_ago(age);
        for entry in self.entries().filter(|&entry| self.row(entry).2 < cutoff) {
            let _ = fs::remove_file(self.path(entry));
        }
    }

    /// The bytes that entries of one kind take.
    pub fn size_of(&self, kind: Kind) -> Result<u64> {
        self.with_index(Duration::from_secs(10), |index| {
            Ok(index.of_kind(kind, i64::MAX)?.iter().map(|row| row.1).sum())
        })
    }

    fn with_index<T>(&self, patience: Duration, task: impl Fn(&mut Index) -> Result<T>) -> Result<T> {
        let attempt = || task(&mut Index::open(&self.folder, patience)?);
        attempt().or_else(|error| {
            if Index::is_busy(&error) {
                return Err(error);
            }
            log::warn!("starting a new index: {error:#}");
            Index::discard(&self.folder);
            attempt()
        })
    }

    fn index_own_writes(&self, index: &mut Index) -> Result<()> {
        let mut entries = self.unindexed();
        let backlog = self.folder.local().join("backlog");
        if let Ok(names) = fs::read_to_string(&backlog) {
            let _ = fs::remove_file(&backlog);
            entries.extend(names.lines().filter_map(Entry::from_file_name));
        }
        index.update(&entries.iter().map(|&entry| self.row(entry)).collect::<Vec<_>>())?;
        entries.clear();
        Ok(())
    }

    /// Lists our writes in a backlog, which the next process that opens the index adds to it.
    fn leave_for_later(&self) {
        let names: String =
            std::mem::take(&mut *self.unindexed()).iter().map(|entry| entry.file_name() + "\n").collect();
        let backlog = self.folder.open_local("backlog", fs::File::options().append(true));
        let _ = backlog.and_then(|mut file| std::io::Write::write_all(&mut file, names.as_bytes()));
    }

    fn work(&self, index: &mut Index, deadline: Option<Instant>) -> Result<Upkeep> {
        self.collect_leftovers();
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
        let mut usage = index.usage()?;
        if usage.next_shard >= SHARDS && now.abs_diff(usage.scanned) > RESCAN_SECONDS {
            usage.next_shard = 0;
        }
        let out_of_time = || deadline.is_some_and(|deadline| Instant::now() > deadline);
        for shard in usage.next_shard..SHARDS {
            if out_of_time() || !self.scan_shard(index, shard as u8, &out_of_time)? {
                index.set_scan(shard, now)?;
                return Ok(Upkeep::Unfinished);
            }
        }
        if usage.next_shard < SHARDS {
            index.set_scan(SHARDS, now)?;
        }
        self.evict_idle_pchs(index)?;
        while self.max_size > 0 && index.usage()?.size > self.max_size {
            if out_of_time() {
                return Ok(Upkeep::Unfinished);
            }
            self.evict_some(index)?;
        }
        let _ = self.folder.remember(self.written_key(), &index.usage()?.written);
        Ok(Upkeep::Done)
    }

    /// Returns whether the whole shard was scanned in time.
    fn scan_shard(&self, index: &mut Index, shard: u8, out_of_time: &impl Fn() -> bool) -> Result<bool> {
        let mut indexed: foldhash::HashMap<_, _> =
            index.shard(shard)?.into_iter().map(|(entry, size, _)| (entry, size)).collect();
        let on_disk: Vec<Entry> = self.entries_in(shard).collect();
        for entries in on_disk.chunks(ROWS_PER_STEP) {
            let rows = entries.iter().map(|&entry| self.row(entry));
            index.update(&rows.filter(|(entry, size, _)| indexed.remove(entry) != Some(*size)).collect::<Vec<_>>())?;
            if out_of_time() {
                return Ok(false);
            }
        }
        index.update(&indexed.into_keys().map(|entry| self.row(entry)).collect::<Vec<_>>())?;
        Ok(true)
    }

    /// A precompiled header is as large as hundreds of results and takes seconds to build again, so an idle one goes first.
    fn evict_idle_pchs(&self, index: &mut Index) -> Result<()> {
        let is_full = |index: &Index| anyhow::Ok(self.max_size > 0 && index.usage()?.size > self.max_size);
        let cutoff = nanoseconds_ago(IDLE_PCH);
        let candidates = if is_full(index)? { index.of_kind(Kind::Plain, cutoff)? } else { Vec::new() };
        for (entry, ..) in candidates {
            if is_full(index)? && self.row(entry).2 < cutoff {
                let _ = fs::remove_file(self.path(entry));
            }
            index.update(&[self.row(entry)])?;
        }
        Ok(())
    }

    /// A hit touches its files and not the index, so a candidate's row may be out of date.
    fn evict_some(&self, index: &mut Index) -> Result<()> {
        let mut excess = index.usage()?.size.saturating_sub(self.max_size);
        let oldest = index.least_recently_used(ROWS_PER_STEP as u32)?;
        anyhow::ensure!(!oldest.is_empty(), "the index's total does not match its rows");
        let mut changes: Vec<Row> = Vec::new();
        let mut oldest_kept = i64::MAX;
        for (entry, size, used) in oldest {
            if excess == 0 || used > oldest_kept {
                break;
            }
            let current @ (_, size_now, used_now) = self.row(entry);
            if size_now > 0 && used_now != used {
                oldest_kept = oldest_kept.min(used_now);
                changes.push(current);
            } else {
                let _ = fs::remove_file(self.path(entry));
                excess = excess.saturating_sub(size);
                changes.push((entry, 0, 0));
            }
        }
        index.update(&changes)
    }

    fn row(&self, entry: Entry) -> Row {
        self.path(entry).metadata().map_or((entry, 0, 0), |status| {
            let used = status.mtime().saturating_mul(1_000_000_000).saturating_add(status.mtime_nsec());
            (entry, status.len().max(1), used)
        })
    }

    fn collect_leftovers(&self) {
        let files = self.folder.temporary_folders().into_iter().flat_map(fs::read_dir).flatten().flatten();
        for file in files {
            let age = file.metadata().and_then(|status| status.modified()).ok().and_then(|time| time.elapsed().ok());
            // A live process in another container looks dead from here, hence the minute.
            let limit = if owner_is_dead(&file.file_name()) { Duration::from_secs(60) } else { ABANDONED_AFTER };
            if age.is_some_and(|age| age > limit) {
                let _ = fs::remove_file(file.path()).or_else(|_| fs::remove_dir_all(file.path()));
            }
        }
    }
}

/// The time that long ago, on the scale of a row's last use.
fn nanoseconds_ago(age: Duration) -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_nanos() as i64
}

fn owner_is_dead(name: &std::ffi::OsStr) -> bool {
    let pid =
        name.to_str().and_then(|name| name.split_once('-')?.0.parse().ok()).and_then(rustix::process::Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}
