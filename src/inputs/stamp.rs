//! A file's stat as a value, and when it is old enough to show every later change.

use crate::bytes::as_path;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Instant, SystemTime};

/// A younger file can change again without its times changing, on coarse file systems.
const SETTLED_NANOS: i128 = 2 * SECOND;
const SECOND: i128 = 1_000_000_000;

/// A device and an inode.
pub type FileId = (u64, u64);

/// Changes whenever the file does, once it is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: i128,
    changed: i128,
}

impl Stamp {
    pub fn new(status: &Metadata) -> Self {
        let nanos = |seconds, nanos| i128::from(seconds) * SECOND + i128::from(nanos);
        Self {
            device: status.dev(),
            inode: status.ino(),
            size: status.size(),
            modified: nanos(status.mtime(), status.mtime_nsec()),
            changed: nanos(status.ctime(), status.ctime_nsec()),
        }
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub(super) fn from_stat(status: &rustix::fs::Stat) -> Self {
        Self {
            device: status.st_dev as u64,
            inode: status.st_ino as u64,
            size: status.st_size as u64,
            modified: status.st_mtime as i128 * SECOND + status.st_mtime_nsec as i128,
            changed: status.st_ctime as i128 * SECOND + status.st_ctime_nsec as i128,
        }
    }

    pub(super) fn to_words(self) -> [[u8; 8]; 5] {
        [self.device, self.inode, self.size, self.modified as u64, self.changed as u64].map(u64::to_le_bytes)
    }

    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|status| Self::new(&status))
    }

    /// The same for every path to one file.
    pub fn identity(&self) -> FileId {
        (self.device, self.inode)
    }

    pub fn identity_of(path: &[u8]) -> Option<FileId> {
        Self::of(as_path(path)).map(|stamp| stamp.identity())
    }

    pub fn is_settled(&self, now: Moment) -> bool {
        self.changed + SETTLED_NANOS < now.wall
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn modified_seconds(&self) -> i64 {
        self.modified.div_euclid(SECOND) as i64
    }

    pub fn changed_since(&self, moment: Moment) -> bool {
        // A file system that keeps whole seconds may have rounded the time down.
        let latest = self.changed + if self.changed % SECOND == 0 { SECOND } else { 0 };
        let (earliest, now) = moment.span_since();
        // A time far ahead was stamped before an earlier jump of the clock.
        latest >= earliest && self.changed < now + 60 * SECOND
    }
}

/// A time to compare with stamps.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    wall: i128,
    /// Never jumps, and so shows when the wall clock does.
    steady: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: wall_clock(), steady: Instant::now() }
    }

    /// The lowest and the highest time that the wall clock may have shown since, if it jumped once.
    fn span_since(self) -> (i128, i128) {
        // In this order, and in the other in `now`, a delay between the two readings is not taken for a jump.
        let (elapsed, now) = (self.steady.elapsed().as_nanos() as i128, wall_clock());
        (self.wall.min(now - elapsed), now.max(self.wall + elapsed))
    }

    /// Returns once files that change are sure to be stamped after this moment: within a tick.
    pub fn wait_until_past(self) {
        for _ in 0..40 {
            if stamping_clock() >= self.wall {
                return;
            }
            std::thread::sleep(std::time::Duration::from_micros(500));
        }
    }
}

fn wall_clock() -> i128 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i128)
}

/// The kernel stamps files from a clock that lags by up to one tick.
fn stamping_clock() -> i128 {
    #[cfg(target_os = "linux")]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        i128::from(time.tv_sec) * SECOND + i128::from(time.tv_nsec)
    }
    #[cfg(not(target_os = "linux"))]
    wall_clock()
}
