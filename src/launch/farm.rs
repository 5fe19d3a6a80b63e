//! `prefix`: what a compile farm can be given, and what must not be kept of its answer.

use crate::bytes::{as_path, split_path};
use crate::compiler::Invocation;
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
