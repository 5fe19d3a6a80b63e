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
