//! Work that nobody waits for: this program again, as `sdfg-launch --background NAME`, with the job on
//! its standard input.

use super::anonymous_file;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// It runs with the working directory and the environment of the process that started it.
pub trait Job: Serialize + DeserializeOwned {
    const NAME: &str;
    const TIME_LIMIT_SECONDS: u32 = 300;

    fn run(self) -> anyhow::Result<()>;
}

/// Starts `job` in a session of its own, holding nothing of the build.
pub fn detach<J: Job>(job: &J) {
    start::<J>(command_for(job).and_then(detached));
}

/// Starts `job` as part of the build: it gets the build's share of the processor, and ends with it on Ctrl-C.
pub fn start_beside<J: Job>(job: &J) {
    start::<J>(command_for(job));
}

/// A job only makes later work faster, so its starter can do without it.
fn start<J: Job>(command: io::Result<Command>) {
    if let Err(error) = command.and_then(|mut command| command.spawn()) {
        log::warn!("cannot start the background job {}: {error}", J::NAME);
    }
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

fn detached(mut command: Command) -> io::Result<Command> {
    for jobserver in ["MAKEFLAGS", "MFLAGS", "CARGO_MAKEFLAGS"] {
        command.env_remove(jobserver);
    }
    // The build tool's pipes and job tokens reach us as descriptors that stay open across exec.
    let inherited: Vec<i32> = std::fs::read_dir("/dev/fd")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&descriptor| descriptor > 2)
        .collect();
    // SAFETY: setsid and fcntl are async-signal-safe, and the closure allocates nothing.
    unsafe {
        command.pre_exec(move || {
            libc::setsid();
            for &descriptor in &inherited {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(())
        });
    }
    Ok(command)
}

/// In the job's own process.
pub fn run_job<J: Job>() -> anyhow::Result<()> {
    // SAFETY: alarm has no memory effects.
    unsafe { libc::alarm(J::TIME_LIMIT_SECONDS) };
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::stdin(), &mut bytes)?;
    postcard::from_bytes::<J>(&bytes)?.run()
}
