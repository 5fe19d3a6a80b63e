//! Work that nobody waits for: this program again, in its own session, holding nothing of the build.

use super::anonymous_file;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

const TIME_LIMIT_SECONDS: u32 = 300;

/// Starts `sdfg-launch --background NAME` with `job` on its standard input.
pub fn detach(name: &str, job: &impl Serialize) -> io::Result<()> {
    let mut input = anonymous_file()?;
    postcard::to_io(job, io::BufWriter::new(&input)).map_err(io::Error::other)?.into_inner()?;
    input.rewind()?;
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command.arg0("sdfg-launch").args(["--background", name]);
    command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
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
    command.spawn().map(drop)
}

/// In the detached process: reads the job, and starts the clock that ends it after five minutes.
pub fn read_job<T: DeserializeOwned>() -> io::Result<T> {
    // SAFETY: alarm has no memory effects.
    unsafe { libc::alarm(TIME_LIMIT_SECONDS) };
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::stdin(), &mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
