//! Borrowing the cores that a build leaves idle.

use crate::bytes::{as_path, variable};
use bstr::ByteSlice;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};

/// A core also looks idle while the build tool is between two jobs.
const SECOND_LOOK: std::time::Duration = std::time::Duration::from_millis(25);

/// Cores beyond the one that is ours anyway. Job tokens go back when this is dropped.
#[derive(Default)]
pub struct SpareCores {
    pub count: usize,
    /// Nothing else runs, and no build tool has set a limit.
    pub is_unopposed: bool,
    tokens: Option<(File, Vec<u8>)>,
}

impl SpareCores {
    /// At most `wanted`, and never waits for one to come free.
    pub fn borrow(wanted: usize) -> Self {
        let cores = crate::host::cores();
        if wanted == 0 || cores == 1 {
            return Self::default();
        }
        let flags = variable("MAKEFLAGS").unwrap_or_default();
        let option = |start: &str| {
            flags.fields_with(char::is_whitespace).filter_map(|word| word.strip_prefix(start.as_bytes())).last()
        };
        let jobs = option("-j").and_then(|jobs| jobs.to_str().ok()?.parse::<usize>().ok());
        let mut busy = busy_threads().unwrap_or(cores);
        if busy < cores {
            std::thread::sleep(SECOND_LOOK);
            busy = busy.max(busy_threads().unwrap_or(cores));
        }
        let jobserver = option("--jobserver-auth=").or_else(|| option("--jobserver-fds=")).and_then(open_jobserver);
        // Make closes the jobserver's pipe for ordinary recipes. Then its limit is all that we have.
        let Some(mut jobserver) = jobserver else {
            let count = wanted.min(cores.min(jobs.unwrap_or(cores)).saturating_sub(busy));
            return Self { count, is_unopposed: busy == 1 && jobs.is_none(), tokens: None };
        };
        let mut tokens = vec![0; wanted.min(cores.saturating_sub(busy))];
        // A signal must not end us while we hold tokens.
        let count = super::defer_signals().and_then(|()| jobserver.read(&mut tokens)).unwrap_or(0);
        tokens.truncate(count);
        Self { count, is_unopposed: false, tokens: Some((jobserver, tokens)) }
    }
}

impl Drop for SpareCores {
    fn drop(&mut self) {
        if let Some((jobserver, tokens)) = &mut self.tokens {
            let _ = jobserver.write_all(tokens);
        }
    }
}

/// `auth` is `fifo:PATH`, or the two ends of a pipe as `READ,WRITE`. It is opened anew, so that it
/// does not block for us and still does for Make.
fn open_jobserver(auth: &[u8]) -> Option<File> {
    let path = match auth.strip_prefix(b"fifo:") {
        Some(path) => as_path(path).to_owned(),
        None => {
            let (read, write) = auth.to_str().ok()?.split_once(',')?;
            let [read, write] = [read, write].map(|end| std::path::PathBuf::from(format!("/proc/self/fd/{end}")));
            (read.read_link().ok()? == write.read_link().ok()?).then_some(read)?
        }
    };
    path.metadata().ok().filter(|status| status.file_type().is_fifo())?;
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

/// The threads that want one of our cores, this one included. Those nicer than us give way, and do
/// not count. `None` where the system does not say.
fn busy_threads() -> Option<usize> {
    let ours = ThreadStatus::read("/proc/thread-self".as_ref())?;
    let allowed = allowed_cpus();
    let numbered = |folder: &std::path::Path| {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit()).map(|entry| entry.path())
    };
    let threads = numbered("/proc".as_ref()).flat_map(|process| numbered(&process.join("task")));
    let competes = |other: &ThreadStatus| other.is_busy && other.nice <= ours.nice && allowed(other.cpu);
    Some(threads.filter_map(|thread| ThreadStatus::read(&thread)).filter(competes).count().max(1))
}

#[cfg(target_os = "linux")]
fn allowed_cpus() -> impl Fn(usize) -> bool {
    // SAFETY: the set is plain data, for which zeroes are valid, and its size is passed along.
    let set = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0).then_some(set)
    };
    // SAFETY: the number is within the set.
    move |cpu| set.is_none_or(|set| cpu >= libc::CPU_SETSIZE as usize || unsafe { libc::CPU_ISSET(cpu, &set) })
}

#[cfg(not(target_os = "linux"))]
fn allowed_cpus() -> impl Fn(usize) -> bool {
    |_| true
}

struct ThreadStatus {
    /// Running, ready to run, or waiting for a disk.
    is_busy: bool,
    nice: i32,
    cpu: usize,
}

impl ThreadStatus {
    fn read(folder: &std::path::Path) -> Option<Self> {
        let text = std::fs::read(folder.join("stat")).ok()?;
        // The fields of proc_pid_stat(5) from the third on; the second is a name in brackets.
        let fields: Vec<&str> = text.rsplit_once_str(") ")?.1.to_str().ok()?.split(' ').collect();
        Some(Self {
            is_busy: matches!(*fields.first()?, "R" | "D"),
            nice: fields.get(16)?.parse().ok()?,
            cpu: fields.get(36)?.parse().ok()?,
        })
    }
}
