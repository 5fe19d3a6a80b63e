//! `cmake`: the way into the CMake shim, by subcommand or by link.

use crate::bytes::as_path;
use crate::cmake::{self, CommonHeaders};
use crate::process::{self, Command};
use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};

/// `command` is CMake's name as called, then its arguments.
pub fn main(command: &[BString]) -> u8 {
    let Some(program) = cmake::real_cmake() else {
        eprintln!("sdfg-launch: there is no cmake on PATH, other than links to sdfg-launch");
        return 127;
    };
    cmake::run(Command::new(program).args(&command[1..]))
}

/// Background jobs whose names start with `cmake`.
pub fn background(job: &[u8]) -> Result<()> {
    match job.to_str()? {
        cmake::COMPILE_AHEAD_JOB => cmake::compile_ahead(),
        CommonHeaders::JOB => precompile(process::read_job()?),
        _ => bail!("there is no such job"),
    }
}

/// Builds the PCH that the launcher would soon have built by itself.
fn precompile(CommonHeaders { tree, compile, names }: CommonHeaders) -> Result<()> {
    std::env::set_current_dir(as_path(&tree))?;
    crate::launch::build_pch_of(&compile, names)
}
