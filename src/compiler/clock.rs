//! Tells whether a compile expanded `__DATE__`, `__TIME__` or `__TIMESTAMP__`, at no cost.
//!
//! Searching the sources would miss a pasted name, and warnings can be switched off. But a compiler
//! loads the time zone only to expand one of them. So `TZ` names a copy of the zone's file, and the
//! copy's access time shows whether it was read.

use super::Invocation;
use super::ask::ask;
use crate::bytes::{as_path, join};
use crate::inputs::text::occurrences;
use crate::process::{Command, Environment, Finished, Stderr, anonymous_file, path_for_others};
use crate::reason::Declined;
use bstr::ByteSlice;
use std::fs::{File, FileTimes};
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

pub const EPOCH: &str = "SOURCE_DATE_EPOCH";

/// The best test that a toolchain allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Clock {
    Zone,
    /// This serves nvcc, which always loads the zone: gcc's preprocessor fails on an invalid `SOURCE_DATE_EPOCH` only
    /// when it expands `__DATE__` or `__TIME__`.
    Epoch,
    /// The sources are only searched for the three names.
    #[default]
    Text,
}

pub struct ClockWatch {
    clock: Clock,
    zone_copy: Option<File>,
    /// The copy is not the real zone, so a compile that read it has the wrong time.
    made_up: bool,
}

impl ClockWatch {
    pub fn start(clock: Clock, command: &mut Command) -> io::Result<Self> {
        let mut watch = Self { clock, zone_copy: None, made_up: clock == Clock::Epoch };
        match clock {
            Clock::Zone => {
                let zone = real_zone(&command.environment);
                watch.made_up = zone.is_none();
                let mut copy = anonymous_file()?;
                copy.write_all(&zone.unwrap_or_else(|| b"no zone".into()))?;
                copy.set_times(FileTimes::new().set_accessed(UNIX_EPOCH))?;
                let path = format!(":{}", path_for_others(&copy)?);
                command.environment.set("TZ", path);
                watch.zone_copy = Some(copy);
            }
            Clock::Epoch => command.environment.set(EPOCH, "invalid"),
            Clock::Text => {}
        }
        Ok(watch)
    }

    pub fn tripped(&self, finished: &Finished) -> bool {
        match &self.zone_copy {
            Some(copy) => copy.metadata().and_then(|status| status.accessed()).map_or(true, |time| time != UNIX_EPOCH),
            None => self.clock == Clock::Epoch && !finished.status.success() && finished.stderr.contains_str(EPOCH),
        }
    }

    /// Whether a compile that tripped the watch must run again without it.
    pub fn spoils_result(&self) -> bool {
        self.made_up
    }
}

impl Clock {
    /// Whether `text` has a name that the watch would not notice.
    pub fn slips_past(self, text: &[u8]) -> bool {
        self.unwatched_names().iter().any(|name| occurrences(text, name.as_bytes()).next().is_some())
    }

    pub(super) fn unwatched_names(self) -> &'static [&'static str] {
        match self {
            Self::Zone => &[],
            Self::Epoch => &["__TIMESTAMP__"],
            Self::Text => &["__TIMESTAMP__", "__TIME__", "__DATE__"],
        }
    }
}

impl Invocation {
    /// Whether a compile that tripped its watch read only the date and time that `SOURCE_DATE_EPOCH` fixes.
    pub fn clock_is_fixed(&self, clock: Clock) -> bool {
        if self.command.environment.get(EPOCH).is_none_or(|epoch| epoch.is_empty()) {
            return false;
        }
        clock == Clock::Epoch || self.obeys_epoch().unwrap_or(false) && self.reads_no_timestamp().unwrap_or(false)
    }

    fn obeys_epoch(&self) -> Result<bool, Declined> {
        let (_file, path) = source_with("__DATE__\n")?;
        Ok(ask(self.probe_command().args(["-E", "-w", &path]).env(EPOCH, "0"))?.stdout.contains_str("1970"))
    }

    /// With the other two macros out of the way, only `__TIMESTAMP__` is left to load the zone.
    fn reads_no_timestamp(&self) -> io::Result<bool> {
        let mut command = self.without_outputs().args(["-E", "-w", "-U__DATE__", "-U__TIME__", "-o", "/dev/null"]);
        let watch = ClockWatch::start(Clock::Zone, &mut command)?;
        let pass = command.capture(Stderr::NoTerminal)?;
        Ok(pass.status.success() && !watch.tripped(&pass))
    }
}

/// Whether `compiler`, which ends in `-x LANGUAGE`, loads the time zone to expand `__TIME__`.
pub(super) fn loads_zone_for_time(compiler: &Command) -> Result<bool, Declined> {
    let (_file, path) = source_with("__TIME__\n")?;
    let mut command = compiler.clone().args(["-E", &path]);
    let watch = ClockWatch::start(Clock::Zone, &mut command)?;
    Ok(watch.tripped(&ask(command)?))
}

/// Returns a file with this text, and the path that names it while it stays open.
fn source_with(text: &str) -> io::Result<(File, String)> {
    let mut file = anonymous_file()?;
    file.write_all(text.as_bytes())?;
    path_for_others(&file).map(|path| (file, path))
}

/// The file that the C library would load. `None` where `TZ` is a rule such as `EST5`.
fn real_zone(environment: &Environment) -> Option<Vec<u8>> {
    let name = environment.get("TZ").map_or(b"/etc/localtime".as_slice(), |name| name);
    let folder = environment.get("TZDIR").map_or(b"/usr/share/zoneinfo".as_slice(), |folder| folder);
    let zone = std::fs::read(as_path(&join(folder, name.strip_prefix(b":").unwrap_or(name))));
    zone.ok().filter(|zone| !zone.is_empty())
}
