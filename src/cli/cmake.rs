//! `cmake`: the way into the CMake shim, by subcommand or by link.

use crate::cmake;
use crate::process::Command;
use bstr::BString;

/// `command` is CMake's name as called, then its arguments.
pub fn main(command: &[BString]) -> u8 {
    let Some(program) = cmake::real_cmake() else {
        eprintln!("sdfg-launch: there is no cmake on PATH, other than links to sdfg-launch");
        return 127;
    };
    cmake::run(Command::new(program).args(&command[1..]))
}

/// Background jobs whose names start with `cmake`.
pub fn background(job: &[u8]) -> anyhow::Result<()> {
    anyhow::ensure!(job == cmake::COMPILE_AHEAD_JOB.as_bytes(), "there is no such job");
    cmake::compile_ahead()
}
