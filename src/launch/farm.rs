//! `prefix`: what a compile farm can be given, and what must not be kept of its answer.

use crate::bytes::{as_path, split_path};
use crate::compiler::Invocation;
use crate::config::Config;
use crate::process::{Command, find_program};
use bstr::{BString, ByteSlice};

/// A farm gets preprocessed text and returns one object. A profile or an ignore list would not reach
/// it, and a `.dwo` or `.gcno` file would be lost without a word.
pub fn can_take(invocation: &Invocation, cwd: &[u8]) -> bool {
    let reads_nothing_else = |named: Vec<BString>| !named.iter().any(|path| as_path(path).exists());
    invocation.side_outputs().is_empty() && invocation.named_inputs(cwd).is_ok_and(reads_nothing_else)
}

/// Drops lines such as `distcc[12] Warning: failed to distribute`, which are not true of a later hit.
pub fn drop_own_messages(prefix: &[BString], stderr: &mut Vec<u8>) {
    let Some(program) = prefix.first() else { return };
    let is_own = |line: &&[u8]| {
        line.split_once_str("[").is_some_and(|(name, _)| name.eq_ignore_ascii_case(split_path(program).1))
    };
    *stderr = bstr::concat(stderr.lines_with_terminator().filter(|line| !is_own(line)));
}

/// The command behind `prefix`. A prefix that is not installed is left out, not fatal.
pub fn with_prefix(config: &Config, command: Command) -> Command {
    let Some((name, prefix_args)) = config.prefix.split_first() else { return command };
    let Some(program) = find_program(name).filter(|path| as_path(path).exists()) else {
        log::warn!("there is no {name} to use as a prefix");
        return command;
    };
    let args = [prefix_args, &[command.name.unwrap_or(command.program)], &command.args].concat();
    Command { program, name: None, args, env: command.env }
}
