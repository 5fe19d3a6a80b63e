//! Work that nobody waits for: this program again, as `sdfg-launch --background NAME`, with the job on
//! its standard input.

use super::anonymous_file;
use crate::bytes::{as_path, variable};
use bstr::ByteSlice;
use rustix::process::{self, Resource, Rlimit, Signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

/// With less free memory than this, the build needs all of it.
const MIN_FREE_MEMORY: u64 = 512 << 20;
/// A job whose time is up gets this long to clean up before it is killed.
const GRACE: Duration = Duration::from_secs(5);
const LOWEST_PRIORITY: i32 = 19;
/// Beside a busy process, this gets a tenth of a core.
const LOW_PRIORITY: i32 = 10;

/// It runs with the working directory and the environment of the process that started it.
pub trait Job: Serialize + DeserializeOwned {
    const NAME: &str;
    const TIME_LIMIT_SECONDS: u32 = 300;
    /// Whether it runs only on what the rest of the machine leaves. On a busy one it may then never finish.
    const GIVES_WAY_ENTIRELY: bool = true;
    /// Whether it gets a lower priority than the build, and a limit on its memory.
    const IS_RESTRICTED: bool = true;

    /// How many jobs of this kind may run at once for one cache.
    fn max_running() -> usize {
        1
    }

    fn run(self) -> anyhow::Result<()>;
}

/// Starts `job` in a session of its own, holding nothing of the build. The job keeps `slot`, a locked
/// file, open until it ends. Returns whether it started.
pub fn detach<J: Job>(job: &J, slot: File) -> bool {
    let free_memory = crate::host::free_memory().unwrap_or(u64::MAX);
    free_memory >= MIN_FREE_MEMORY
        && start::<J>(command_for(job).and_then(|command| detached::<J>(command, slot, free_memory)))
}

/// Starts `job` as part of the build: it gets the build's share of the processor, and ends with it on Ctrl-C.
pub fn start_beside<J: Job>(job: &J) {
    start::<J>(command_for(job));
}

/// A job only makes later work faster, so its starter can do without it.
fn start<J: Job>(command: io::Result<Command>) -> bool {
    let started = command.and_then(|mut command| command.spawn());
    started.inspect_err(|error| log::warn!("cannot start the background job {}: {error}", J::NAME)).is_ok()
}

fn command_for<J: Job>(job: &J) -> io::Result<Command> {
    let mut input = anonymous_file()?;
    postcard::to_io(job, io::BufWriter::new(&input)).map_err(io::Error::other)?.into_inner()?;
    input.rewind()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("sdfg-launch").args(["--background", J::NAME]);
    command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

fn detached<J: Job>(mut command: Command, slot: File, free_memory: u64) -> io::Result<Command> {
    command.stdout(slot);
    for jobserver in ["MAKEFLAGS", "MFLAGS", "CARGO_MAKEFLAGS"] {
        command.env_remove(jobserver);
    }
    // fakeroot's library waits for ever once its server has ended with the build.
    if let Some(preloaded) = variable("LD_PRELOAD") {
        let others = preloaded.split(|byte| b": ".contains(byte)).filter(|name| !name.contains_str("fakeroot"));
        command.env("LD_PRELOAD", as_path(&bstr::join(":", others)));
    }
    // The build tool's pipes and job tokens reach us as descriptors that stay open across exec.
    let inherited: Vec<i32> = std::fs::read_dir("/dev/fd")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&descriptor| descriptor > 2)
        .collect();
    let Rlimit { current, maximum } = process::getrlimit(Resource::Data);
    let share = (free_memory / 2 / J::max_running() as u64).max(MIN_FREE_MEMORY);
    let memory = Rlimit { current: Some(current.map_or(share, |limit| limit.min(share))), maximum };
    // SAFETY: these calls are async-signal-safe, and the closure allocates nothing.
    unsafe {
        command.pre_exec(move || {
            libc::setsid();
            // The alarm survives the exec, so it also ends a job that hangs before its first line.
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(J::TIME_LIMIT_SECONDS);
            if J::IS_RESTRICTED {
                let _ = process::setrlimit(Resource::Data, memory);
            }
            for &descriptor in &inherited {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(())
        });
    }
    Ok(command)
}

/// Reads the job from standard input and runs it. This is the job's own process.
pub fn run_job<J: Job>() -> anyhow::Result<()> {
    // SAFETY: alarm has no memory effects.
    unsafe { libc::alarm(J::TIME_LIMIT_SECONDS) };
    super::panics::watch();
    super::survive_file_size_limit();
    let is_detached = super::process_group() == std::process::id();
    if is_detached {
        // A job is the first to go when memory runs out.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        if J::IS_RESTRICTED {
            give_way(J::GIVES_WAY_ENTIRELY);
        }
    }
    // The alarm only asks the job to end, and a job that is stuck in a library never hears it.
    std::thread::Builder::new().spawn(move || {
        std::thread::sleep(Duration::from_secs(J::TIME_LIMIT_SECONDS.into()) + GRACE);
        let _ = if is_detached {
            process::kill_current_process_group(Signal::KILL)
        } else {
            process::kill_process(process::getpid(), Signal::KILL)
        };
    })?;
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::stdin(), &mut bytes)?;
    postcard::from_bytes::<J>(&bytes)?.run()
}

/// Lets the build have the processor first.
fn give_way(entirely: bool) {
    let priority = if entirely { LOWEST_PRIORITY } else { LOW_PRIORITY };
    let _ = process::setpriority_process(None, priority);
    // Without this, Linux takes the job's core for busy, and starts two compilers on the other.
    #[cfg(target_os = "linux")]
    if entirely {
        // SAFETY: the call reads one integer, the priority. musl has no wrapper for it.
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_IDLE, &0) };
    }
    // Linux shares the processor between sessions before it looks at the priority of a process.
    let _ = std::fs::write("/proc/self/autogroup", priority.to_string());
}
