//! Borrowing the cores that a build leaves idle.

use crate::bytes::variable;
use bstr::ByteSlice;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

const LOAD: &str = "/proc/loadavg";
/// A core also looks idle while the build tool is between two jobs, so it must be idle at two looks this far apart.
const FIRST_PAUSE: Duration = Duration::from_millis(8);
/// The pause between looks doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// A shell that has forked can run beside its child for about this long.
const OVERLAP: Duration = Duration::from_micros(400);
const MIN_FREE_MEMORY: u64 = 1 << 30;

/// The cores that this process may use. Job tokens go back when it is dropped.
pub struct Cores {
    limit: usize,
    /// `None` where the user has chosen `limit`, whatever else runs.
    load: Option<Load>,
    jobserver: Option<jobserver::Client>,
    tokens: Vec<jobserver::Acquired>,
}

impl Cores {
    pub fn exactly(count: usize) -> Self {
        Self { limit: count.max(1), load: None, jobserver: None, tokens: Vec::new() }
    }

    /// Those that are idle, within the limits of the Make or Ninja above us. Takes a first look at the load.
    pub fn of_build() -> Self {
        if pretends_idle() {
            return Self::exactly(3);
        }
        let cores = crate::host::cores();
        if cores == 1 || !has_spare_memory() {
            return Self::exactly(1);
        }
        // SAFETY: inherited descriptors are checked to be pipes, and are opened anew.
        let jobserver = unsafe { jobserver::Client::from_env_ext(true) }.client.ok();
        // Make before 4.4 hides its jobserver from ordinary recipes. Then its `-j` is all that we have.
        let make_flags = variable("MAKEFLAGS").filter(|_| jobserver.is_none()).unwrap_or_default();
        let limits = [Some(cores), jobs_flag(make_flags.split_str(" ")), ninja_jobs()];
        let limit = limits.into_iter().flatten().min().unwrap_or(1);
        Self { limit, load: (limit > 1).then(Load::new), jobserver, tokens: Vec::new() }
    }

    /// What runs below this process does our work, and so is not the load of others.
    pub fn count_as_ours(&mut self, process: u32) {
        if let Some(load) = &mut self.load {
            load.helper = Some(process);
        }
    }

    /// How many programs may run now: at least one and those `running`, and at most `wanted`. It never waits.
    pub fn take(&mut self, running: usize, wanted: usize) -> usize {
        let least = running.max(1);
        let busy = self.load.as_mut().filter(|_| wanted > least).map_or(0, Load::others);
        let mut count = self.limit.saturating_sub(busy).min(wanted).max(least);
        if let Some(jobserver) = &self.jobserver {
            // The first core is the one that the build tool gave us.
            self.tokens.truncate(count - 1);
            let missing = count - 1 - self.tokens.len();
            self.tokens.extend(std::iter::from_fn(|| jobserver.try_acquire().ok()?).take(missing));
            count = self.tokens.len() + 1;
        }
        if count > least {
            log::debug!("{count} programs run side by side");
        }
        count
    }
}

/// Returns whether a core has been idle at two looks in a row, which it waits for no longer than `patience`. Even
/// the lowest priority takes a good share from a build whose jobs are short.
pub fn wait_for_idle_core(patience: Duration) -> bool {
    let (deadline, mut load) = (Instant::now() + patience, Load::new());
    while !pretends_idle() && load.others() >= crate::host::cores() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(FIRST_PAUSE);
    }
    true
}

/// With little free memory, another program beside our compiler could make both fail.
pub fn has_spare_memory() -> bool {
    crate::host::free_memory().is_none_or(|free| free >= MIN_FREE_MEMORY)
}

/// Tells within microseconds whether this thread takes its core from nobody.
pub struct SpareCore {
    load: File,
    cores: usize,
    last_free: Option<Instant>,
}

impl SpareCore {
    pub fn new() -> Option<Self> {
        let (load, cores) = (File::open(LOAD).ok()?, crate::host::cores());
        if cores > 1 { Some(Self { load, cores, last_free: None }) } else { None }
    }

    /// Threads on cores that we may not use count too, so it errs towards no.
    pub fn is_free(&mut self) -> bool {
        runnable_threads(&self.load).is_some_and(|threads| self.is_free_with(threads, Instant::now()))
    }

    /// One thread too many is borne for a moment, but only after the core was free.
    fn is_free_with(&mut self, threads: usize, now: Instant) -> bool {
        if threads <= self.cores {
            self.last_free = Some(now);
        }
        threads <= self.cores + 1 && self.last_free.is_some_and(|then| now - then < OVERLAP)
    }
}

/// The threads that can run on the whole machine, this one included.
fn runnable_threads(load: &File) -> Option<usize> {
    let mut line = [0; 64];
    load.read_at(&mut line, 0).ok()?;
    line.split_str("/").next()?.rsplit_str(" ").next()?.to_str().ok()?.parse().ok()
}

/// Tests run side by side, and so leave no core idle.
fn pretends_idle() -> bool {
    cfg!(debug_assertions) && variable("SDFG_TEST_IDLE_CORES").is_some()
}

/// The last `-j N` or `-jN`, where that is a limit.
fn jobs_flag<'a>(words: impl Iterator<Item = &'a [u8]>) -> Option<usize> {
    let words: Vec<_> = words.take_while(|word| *word != b"--").collect();
    let value = words.iter().enumerate().rev().find_map(|(at, word)| {
        let switches = word.strip_prefix(b"-")?.trim_start_with(|switch| switch == 'v');
        let joined = switches.strip_prefix(b"j")?;
        Some(if joined.is_empty() { words.get(at + 1).copied().unwrap_or_default() } else { joined })
    });
    value?.to_str().ok()?.parse().ok().filter(|&jobs| jobs > 0)
}

/// Ninja tells its children nothing, so its limit is read from its command line.
fn ninja_jobs() -> Option<usize> {
    let ninja = lineage().find(|&process| ThreadStatus::of(process).is_some_and(|status| status.is_ninja))?;
    jobs_flag(std::fs::read(format!("/proc/{ninja}/cmdline")).ok()?.split_str("\0"))
}

/// Whether a process is stopped, or has started this one. Waiting for it would then never end.
pub fn is_stopped_or_above_us(process: u32) -> bool {
    ThreadStatus::of(process).is_some_and(|status| status.is_stopped) || lineage().any(|above| above == process)
}

/// This process, its parent, and so on.
fn lineage() -> impl Iterator<Item = u32> {
    let parent = |&process: &u32| ThreadStatus::of(process).map(|status| status.parent).filter(|&parent| parent > 0);
    std::iter::successors(Some(std::process::id()), parent)
}

/// How many threads of other programs want one of our cores.
struct Load {
    last_two: [usize; 2],
    next_look: Instant,
    pause: Duration,
    helper: Option<u32>,
}

impl Load {
    fn new() -> Self {
        let mut load = Self { last_two: [usize::MAX; 2], next_look: Instant::now(), pause: FIRST_PAUSE, helper: None };
        load.others();
        load
    }

    fn others(&mut self) -> usize {
        let now = Instant::now();
        if now >= self.next_look {
            self.last_two = [self.last_two[1], busy_threads(self.helper).unwrap_or(usize::MAX)];
            // A look costs more on a machine with many threads.
            let cost = if self.pause == FIRST_PAUSE { Duration::ZERO } else { 20 * now.elapsed() };
            self.next_look = now + self.pause.max(cost);
            self.pause = LONGEST_PAUSE.min(2 * self.pause);
        }
        self.last_two[0].max(self.last_two[1])
    }
}

/// Counts the threads that want one of our cores, or gives `None` where the system does not say. Those of this process
/// or of `helper` and below them do not count, nor do those nicer than us, which give way.
fn busy_threads(helper: Option<u32>) -> Option<usize> {
    let ours = ThreadStatus::read("/proc/thread-self".as_ref())?;
    if File::open(LOAD).is_ok_and(|load| runnable_threads(&load) == Some(1)) {
        return Some(0);
    }
    let numbered = |folder: &Path| {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse::<u32>().ok()?, entry.path())))
    };
    let allowed = allowed_cpus();
    let (mut parents, mut busy) = (foldhash::HashMap::default(), Vec::new());
    for (process, folder) in numbered("/proc".as_ref()) {
        for thread in numbered(&folder.join("task")).filter_map(|(_, folder)| ThreadStatus::read(&folder)) {
            parents.insert(process, thread.parent);
            if thread.is_busy && thread.nice <= ours.nice && allowed(thread.cpu) {
                busy.push(process);
            }
        }
    }
    let lineage = |process| std::iter::successors(Some(process), |child| parents.get(child).copied()).take(64);
    let is_ours = |process| process == std::process::id() || Some(process) == helper;
    Some(busy.into_iter().filter(|&process| !lineage(process).any(is_ours)).count())
}

#[cfg(target_os = "linux")]
fn allowed_cpus() -> impl Fn(usize) -> bool {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let set = sched_getaffinity(None).ok();
    move |cpu| set.is_none_or(|set| cpu >= CpuSet::MAX_CPU || set.is_set(cpu))
}

#[cfg(not(target_os = "linux"))]
fn allowed_cpus() -> impl Fn(usize) -> bool {
    |_| true
}

/// `None` if no such process can be seen.
pub fn is_stopped(process: u32) -> Option<bool> {
    Some(ThreadStatus::of(process)?.is_stopped)
}

struct ThreadStatus {
    is_ninja: bool,
    /// It is running, ready to run, or waiting for a disk.
    is_busy: bool,
    is_stopped: bool,
    parent: u32,
    nice: i32,
    cpu: usize,
}

impl ThreadStatus {
    fn of(process: u32) -> Option<Self> {
        Self::read(format!("/proc/{process}").as_ref())
    }

    fn read(folder: &Path) -> Option<Self> {
        let text = std::fs::read(folder.join("stat")).ok()?;
        // The fields of proc_pid_stat(5) from the third on; the second is a name in brackets.
        let (name, fields) = text.split_once_str("(")?.1.rsplit_once_str(") ")?;
        let fields: Vec<&str> = fields.to_str().ok()?.split(' ').collect();
        Some(Self {
            is_ninja: name.starts_with(b"ninja") || name == b"samu",
            is_busy: matches!(*fields.first()?, "R" | "D"),
            is_stopped: *fields.first()? == "T",
            parent: fields.get(1)?.parse().ok()?,
            nice: fields.get(16)?.parse().ok()?,
            cpu: fields.get(36)?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_stays_spare_during_a_fork_and_not_beside_more_work() {
        let mut spare = SpareCore { load: File::open("/dev/null").unwrap(), cores: 2, last_free: None };
        let start = Instant::now();
        let looks = [(3, 0), (2, 10), (3, 200), (4, 210), (3, 1000), (2, 1010)];
        let answers = looks.map(|(threads, micros)| spare.is_free_with(threads, start + Duration::from_micros(micros)));
        assert_eq!(answers, [false, true, true, false, false, true]);
        assert!(!spare.is_free(), "a load that cannot be read");
    }

    #[test]
    fn the_last_jobs_flag_is_the_limit() {
        for (line, limit) in [
            ("ninja -j1", Some(1)),
            ("ninja -j8 -C build -vj 2 all", Some(2)),
            ("ninja -j0", None),
            ("ks -j --no-print-directory", None),
            (" -j3 --jobserver-auth=3,4 -- FLAGS=a -j9", Some(3)),
        ] {
            assert_eq!(jobs_flag(line.as_bytes().split_str(" ")), limit, "{line}");
        }
    }
}
