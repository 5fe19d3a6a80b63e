//! The results that one remote has not received yet. Each is a file whose name says what to upload, so the
//! queue outlives processes and outages, and a few jobs can work through any number of results.

use crate::digest::Digest;
use crate::store::{Entry, Folder};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

const FOLDER: &str = "upload-queue";
/// It ends the name of an item that is an update.
const UPDATE: &str = "-update";
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
/// Uploads that have failed go last. So one fails this often only if the server dislikes it in particular.
const MAX_FAILURES: u64 = 10;

/// A result in the local store: its bundle, and the record that must lead readers to it.
#[derive(Clone, Copy)]
pub struct Upload {
    pub record: Entry,
    pub bundle: Digest,
    /// A second record that leads to the same bundle.
    pub other_record: Option<Entry>,
    /// Only the records have changed. The bundle is on the remote already, if the last of them is.
    pub is_update: bool,
}

/// What to do about an upload that another process is working on.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Skip,
    Block,
}

pub struct Queue {
    folder: Folder,
    name: String,
}

/// The file's length counts its failures.
pub struct Item {
    pub path: PathBuf,
    pub upload: Upload,
    queued_ns: u128,
}

/// Keeps other processes from an item until it is dropped.
pub struct Claim<'a>(&'a Item, File);

impl Queue {
    pub fn new(folder: &Folder, place: Digest) -> Self {
        Self { folder: folder.clone(), name: format!("{FOLDER}/{place:.16}") }
    }

    pub fn push(&self, upload: Upload) -> io::Result<()> {
        let other = upload.other_record.map(|record| format!("-{}", record.file_name())).unwrap_or_default();
        let ending = if upload.is_update { UPDATE } else { "" };
        let name = format!("{}/{}-{}-{}{other}{ending}", self.name, now_ns(), upload.record.file_name(), upload.bundle);
        self.folder.open_local(&name, File::options().write(true)).map(drop)
    }

    /// Oldest first, but for those that have failed.
    pub fn items(&self) -> Vec<Item> {
        let mut items = items_in(self.folder.local().join(&self.name));
        items.sort_by_cached_key(|item| (item.path.metadata().map_or(0, |status| status.len()), item.queued_ns));
        items
    }

    /// Covers every remote's queue, since nobody else looks at that of a remote that is no longer set.
    pub fn drop_expired(&self) {
        let queues = fs::read_dir(self.folder.local().join(FOLDER)).into_iter().flatten().flatten();
        let is_expired = |item: &Item| now_ns().abs_diff(item.queued_ns) > MAX_AGE.as_nanos();
        for item in queues.flat_map(|queue| items_in(queue.path())).filter(is_expired) {
            let _ = fs::remove_file(item.path);
        }
    }
}

impl Item {
    fn at(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (mut parts, is_update) = (name.split('-'), name.ends_with(UPDATE));
        let queued_ns = parts.next()?.parse().ok()?;
        let (record, bundle) = (Entry::from_file_name(parts.next()?)?, Digest::from_hex(parts.next()?)?);
        let upload = Upload { record, bundle, other_record: parts.next().and_then(Entry::from_file_name), is_update };
        Some(Self { path, upload, queued_ns })
    }

    /// `None` if another process has it, or has finished it.
    pub fn claim(&self, wait: Wait) -> Option<Claim<'_>> {
        let file = File::options().write(true).open(&self.path).ok()?;
        match wait {
            Wait::Skip => file.try_lock().ok()?,
            Wait::Block => file.lock().ok()?,
        }
        self.path.exists().then_some(Claim(self, file))
    }
}

impl Claim<'_> {
    pub fn remove(self) {
        let _ = fs::remove_file(&self.0.path);
    }

    pub fn count_failure(self) {
        let failures = self.1.metadata().map_or(0, |status| status.len()) + 1;
        if failures < MAX_FAILURES { _ = self.1.set_len(failures) } else { self.remove() }
    }
}

fn items_in(queue: PathBuf) -> Vec<Item> {
    fs::read_dir(queue).into_iter().flatten().flatten().filter_map(|file| Item::at(file.path())).collect()
}

fn now_ns() -> u128 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
}
