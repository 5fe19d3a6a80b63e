//! A point in time, to be compared with the times that file systems give to files.

use super::stamp::SECOND;
use super::{Stamp, mounts};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// A younger file can change again without its times changing, on coarse file systems.
const SETTLED: i128 = 2 * SECOND;
/// Clocks that differ by less than this are taken to be one, since files are stamped once per tick.
const SAME_CLOCK: i128 = SECOND / 20;
/// How far the clock of a file server may be behind ours, if we could not read it.
const UNREAD_SERVER_LAG: i128 = 5 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    wall: i128,
    /// Never jumps, and so shows when the wall clock does.
    steady: Instant,
    /// A device whose clock was read, and how far that clock is ahead of ours.
    skew: Option<(u64, i128)>,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: wall_clock(), steady: Instant::now(), skew: None }
    }

    /// The clock as it will be, for tests that need settled files and should not sleep.
    #[cfg(test)]
    pub fn after(self, delay: Duration) -> Self {
        Self { wall: self.wall + delay.as_nanos() as i128, ..self }
    }

    /// This moment by the clock of the file system that holds `written` too, which is a file that we
    /// have just made. A file server stamps files by its own clock.
    pub fn by_clock_of(self, written: &Path) -> Self {
        let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let touch = Timestamps { last_access: time(UTIME_NOW), last_modification: time(UTIME_OMIT) };
        let before = wall_clock();
        let stamp =
            rustix::fs::utimensat(CWD, written, &touch, AtFlags::empty()).ok().and_then(|()| Stamp::of(written));
        let Some(stamp) = stamp else { return self };
        let after = wall_clock();
        let is_same_clock = (before - SAME_CLOCK..after + SAME_CLOCK).contains(&stamp.changed());
        Self { skew: Some((stamp.identity().0, if is_same_clock { 0 } else { stamp.changed() - after })), ..self }
    }

    pub(super) fn is_long_after(self, changed: i128) -> bool {
        changed + SETTLED < self.wall || settled_for_tests(changed)
    }

    /// Whether a change at this time, by the clock of `device`, can have come after this moment.
    pub(super) fn may_precede(self, changed: i128, device: u64) -> bool {
        let (lag, lead) = match self.skew {
            Some((measured, skew)) if measured == device => (-skew, skew),
            _ if mounts::is_known_network(device) => (UNREAD_SERVER_LAG, 0),
            _ => (0, 0),
        };
        // A file system that keeps whole seconds may have rounded the time down.
        let latest = changed + if changed % SECOND == 0 { SECOND } else { 0 };
        let (earliest, now) = self.span_since();
        // A time far ahead was stamped before an earlier jump of the clock.
        latest + lag >= earliest && changed < now + lead + 60 * SECOND
    }

    /// The lowest and the highest time that the wall clock may have shown since, if it jumped once.
    fn span_since(self) -> (i128, i128) {
        // The clocks are read in this order here and in the other in `now`, so a delay is not taken for a jump.
        let (elapsed, now) = (self.steady.elapsed().as_nanos() as i128, wall_clock());
        (self.wall.min(now - elapsed), now.max(self.wall + elapsed))
    }

    /// The seconds that a program may have read from the clock since this moment. `time` lags by up to a tick.
    pub fn seconds_since(self) -> std::ops::RangeInclusive<i64> {
        let (earliest, latest) = self.span_since();
        ((earliest - SAME_CLOCK) / SECOND) as i64..=(latest / SECOND) as i64
    }

    /// Returns once files that change are sure to be stamped after this moment, which takes up to one tick.
    pub fn wait_until_past(self) {
        for attempt in 0..40 {
            if stamping_clock() >= self.wall || attempt == 0 && hurry_stamps().is_some_and(|time| time >= self.wall) {
                return;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

/// The test suite names a time, in nanoseconds, before which every change counts as settled.
fn settled_for_tests(changed: i128) -> bool {
    static BEFORE: std::sync::LazyLock<Option<i128>> =
        std::sync::LazyLock::new(|| std::env::var("SDFG_TEST_SETTLED_BEFORE").ok()?.parse().ok());
    cfg!(debug_assertions) && BEFORE.is_some_and(|time| changed < time)
}

fn wall_clock() -> i128 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i128)
}

/// From 6.13 on, Linux gives a file the exact time if it changes right after a stat, and stamps no file earlier from
/// then on. This has it do so, and returns the time that a new file gets afterwards.
fn hurry_stamps() -> Option<i128> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let file = crate::process::anonymous_file().ok()?;
    Stamp::of_file(&file).ok()?;
    file.set_len(1).ok()?;
    Some(Stamp::of_file(&crate::process::anonymous_file().ok()?).ok()?.changed())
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
