//! Putting a question to a compiler, and reading the commands in its answer.

use super::variables::INCLUDE_VARIABLES;
use crate::bytes::{as_bytes, split_shell_line};
use crate::process::{Command, Finished, Stderr};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

/// Runs a probe in English, and without the user's include folders.
pub(super) fn ask(mut command: Command) -> Result<Finished, Declined> {
    command = INCLUDE_VARIABLES.iter().fold(command.env("LC_ALL", "C"), |command, name| command.env(name, ""));
    command
        .capture(Stderr::NoTerminal)
        .map_err(|error| Reason::Compiler.with(format_args!("{}: {error}", command.program)))
}

/// As `ask`, for a probe that must succeed.
pub(super) fn answer(command: Command) -> Result<Finished, Declined> {
    let finished = ask(command)?;
    if finished.status.success() {
        return Ok(finished);
    }
    let complaint = finished.stderr.lines().find(|line| line.contains_str("error") || line.contains_str("fatal"));
    Err(Reason::Flag.with(complaint.unwrap_or(b"the compiler refuses its flags").as_bstr()))
}

/// What `-###` prints for `compiler`, and the words of its commands that are the same every time.
pub(super) fn plan_of(compiler: &Command) -> Result<(Vec<u8>, Vec<BString>), Declined> {
    // clang really makes the temporary files that it names.
    let scratch = tempfile::tempdir()?;
    let command = compiler.clone().args(["-###", "-c", "/dev/null", "-o", "probe.o"]);
    let plan = answer(command.env("TMPDIR", as_bytes(scratch.path())))?.stderr;
    let varies = |word: &BString| {
        word.contains_str(as_bytes(scratch.path()))
            || word.ends_with(b".s")
            || word.contains_str("-compilation-dir=")
            || ["-cuid=", "-coverage-"].iter().any(|start| word.starts_with_str(start))
    };
    let description = plan.lines().filter_map(command_words).flatten().filter(|word| !varies(word)).collect();
    Ok((plan, description))
}

/// A command in the output of `-###` or `-v` is a line that starts with a blank.
pub(super) fn command_words(line: &[u8]) -> Option<Vec<BString>> {
    split_shell_line(line.strip_prefix(b" ").filter(|line| !line.starts_with(b"("))?).filter(|words| words.len() > 1)
}
