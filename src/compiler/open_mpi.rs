//! Open MPI's wrappers only add flags, and say which in a fifth of the time that it takes to run a
//! compiler through them.

use super::ask::answer;
use super::{Driver, Invocation, Role, Toolchain, gnu_flags};
use crate::bytes::as_path;
use crate::process::{Command, find_program, is_script};
use bstr::ByteSlice;

/// The command that the wrapper would run for a probe. `None` for any other program, and where more
/// lies behind the words than they show.
pub fn shown(invocation: &Invocation) -> Option<Command> {
    let real = as_path(&invocation.command.program).canonicalize().ok()?;
    if !real.ends_with("opal_wrapper") || is_script(&real) {
        return None;
    }
    let line = answer(invocation.probe_command().args(["-c", "/dev/null", "--showme"])).ok()?.stdout;
    let mut words = line.fields_with(char::is_whitespace);
    let compiler = Command::new(find_program(words.next()?)?).args(words);
    // A second program, a response file or a specs file.
    let hides_more =
        |arg: &super::Arg| arg.role == Role::TargetPath || arg.role == Role::Source && arg.value != "/dev/null";
    let is_plain =
        !is_script(as_path(&compiler.program)) && !gnu_flags::split(&[], &compiler.args).iter().any(hides_more);
    is_plain.then_some(compiler)
}

/// Where `shown` stands in for a per-call fingerprint, the probe must watch what that leaves out.
pub fn complete_probe(invocation: &Invocation, toolchain: &mut Toolchain) {
    if let Some(compiler) = shown(invocation) {
        toolchain.volatile |= Driver::probe(&compiler).map_or(true, |driver| driver.is_wrapper);
        toolchain.is_known_wrapper = !toolchain.volatile;
        toolchain.watched.push(compiler.program);
    }
}
