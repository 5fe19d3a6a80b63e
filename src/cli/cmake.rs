//! `cmake`: the way into the CMake shim, by subcommand or by link.

use crate::process::{Command, find_program};
use bstr::BString;

/// `command` is CMake's name as called, then its arguments.
pub fn main(command: &[BString]) -> u8 {
    Command::new(find_program(&command[0]).unwrap_or_default()).args(&command[1..]).exec()
}

/// Background jobs whose names start with `cmake`.
pub fn background(_job: &[u8]) -> anyhow::Result<()> {
    anyhow::bail!("there is no such job")
}
