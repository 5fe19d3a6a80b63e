//! `cmake`: the way into the CMake shim, by subcommand, by link, or from `run`.

use super::run::{links, tracer};
use crate::cmake::{self, arguments};
use crate::process::Command;
use bstr::BString;

/// `command` is CMake's name as called, then its arguments.
pub fn main(command: &[BString]) -> u8 {
    let Some(program) = cmake::real_cmake(&command[0]) else {
        eprintln!("sdfg-launch: there is no cmake on PATH, other than links to sdfg-launch");
        return 127;
    };
    let mut cmake = Command::new(program).args(&command[1..]);
    if matches!(arguments::parse(&cmake.args), arguments::Request::Configure(_)) {
        cmake = links::take_off_path(cmake);
    }
    cmake::run(cmake, tracer::catcher())
}
