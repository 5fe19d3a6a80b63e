//! The journal: one line of JSON appended per call. Statistics, `why` and `report` are read from it.
//!
//! It is a ring of segments. When the newest is full, the oldest is dropped, and its counts are
//! kept in `totals`.

mod event;
mod totals;

pub use event::{Cause, Event, Outcome, PassedOver, PchUse, Via, Work};
pub use totals::Totals;

use crate::store::Folder;
use bstr::ByteSlice;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

/// 32 MiB in all, about 100,000 calls. A segment is counted in about 10 ms when it is dropped.
const SEGMENTS: usize = 16;
const SEGMENT_BYTES: u64 = 2 << 20;

/// Calls that have this as their build's name are left out of the journal.
pub const NOT_A_BUILD: &str = "(verify)";

pub struct Journal<'a>(pub &'a Folder);

impl Journal<'_> {
    pub fn append(&self, event: &Event) {
        if event.build != NOT_A_BUILD
            && let Err(error) = self.try_append(event)
        {
            log::warn!("cannot write to the journal: {error}");
        }
    }

    /// Makes the statistics start again from zero.
    pub fn zero(&self) {
        self.append(&Event::since(std::time::SystemTime::now(), String::new(), Outcome::Zeroed));
    }

    /// Gives the events oldest first. Damaged lines are skipped.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        (0..SEGMENTS).rev().flat_map(|age| self.segment(age))
    }

    /// Newest first, and only those with `text` in one of their strings, which is much quicker than
    /// parsing them all.
    pub fn search(&self, text: &str) -> impl Iterator<Item = Event> + use<> {
        let quoted = serde_json::Value::from(text).to_string();
        let finder = memchr::memmem::Finder::new(&quoted[1..quoted.len() - 1]).into_owned();
        // All are opened at once, so that a segment which moves up meanwhile is not read twice.
        let files: Vec<File> = (0..SEGMENTS).flat_map(|age| File::open(self.path(&age.to_string()))).collect();
        files.into_iter().flat_map(move |mut file| {
            let mut text = Vec::new();
            let _ = file.read_to_end(&mut text);
            let lines = text.rsplit_str("\n").filter(|line| finder.find(line).is_some());
            lines.filter_map(|line| serde_json::from_slice(line).ok()).collect::<Vec<Event>>()
        })
    }

    pub fn newest_first(&self) -> impl Iterator<Item = Event> + use<> {
        self.search("")
    }

    /// The events of one segment, where 0 is the newest, oldest first.
    pub fn segment(&self, age: usize) -> Vec<Event> {
        let text = fs::read(self.path(&age.to_string())).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    pub fn totals(&self) -> Totals {
        let mut totals = self.dropped_totals();
        self.events().for_each(|event| totals.add(&event));
        totals
    }

    fn try_append(&self, event: &Event) -> io::Result<()> {
        // The break comes first, so a line that a full disk cut short does not take this one with it.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, event)?;
        let mut file = self.0.open_local("journal/0", File::options().append(true))?;
        file.write_all(&line)?;
        if file.metadata()?.len() > SEGMENT_BYTES { self.rotate() } else { Ok(()) }
    }

    fn rotate(&self) -> io::Result<()> {
        let Some(_lock) = self.0.lock("journal", Duration::ZERO) else { return Ok(()) };
        if self.path("0").metadata()?.len() <= SEGMENT_BYTES {
            return Ok(());
        }
        let mut totals = self.dropped_totals();
        self.segment(SEGMENTS - 1).iter().for_each(|event| totals.add(event));
        let mut file = self.0.open_local("journal/totals.new", File::options().write(true).truncate(true))?;
        file.write_all(&serde_json::to_vec(&totals)?)?;
        fs::rename(self.path("totals.new"), self.path("totals"))?;
        let _ = fs::remove_file(self.path(&(SEGMENTS - 1).to_string()));
        for age in (0..SEGMENTS - 1).rev() {
            let _ = fs::rename(self.path(&age.to_string()), self.path(&(age + 1).to_string()));
        }
        Ok(())
    }

    fn dropped_totals(&self) -> Totals {
        let text = fs::read(self.path("totals")).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.local().join("journal").join(name)
    }
}
