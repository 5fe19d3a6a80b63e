//! `run`: any build command, with its compilers and CMake caught as they are executed.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod catch;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod inspect;
pub mod links;
pub mod names;
mod relay;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod tracer;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub mod tracer {
    use super::*;

    pub fn run(_: &Command, _: Vec<bstr::BString>) -> io::Result<(ExitStatus, Seen)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn catcher() -> crate::cmake::Catcher {}
}

use crate::bytes::{as_bytes, split_path};
use crate::explain::Build;
use crate::explain::text::{Paint, STRONG, now_ms};
use crate::journal::{BUILD_VARIABLE, Journal, Totals};
use crate::process::{Command, exit_code};
use anyhow::Result;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitStatus;

/// Run a build with every compile going through the launcher; on a terminal, end with a line of hits and misses
#[derive(clap::Args)]
pub struct Args {
    /// Also look for compilers below this program, as below shells, build tools and interpreters
    #[arg(long, value_name = "NAME")]
    follow: Vec<OsString>,
    /// The build command and its arguments
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// What the command is known to have started.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Seen {
    launcher: bool,
    build_tool: bool,
    /// The names of programs that were not followed.
    unknown: BTreeSet<String>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let start_ms = now_ms();
        // A name given from outside makes several commands one build.
        let given = std::env::var(BUILD_VARIABLE).ok().filter(|name| !name.is_empty());
        let name = given.unwrap_or_else(|| format!("{start_ms:x}-{:x}", std::process::id()));
        let command = Command::new(as_bytes(&self.command[0])).args(self.command[1..].iter().map(as_bytes));
        let command = command.env(BUILD_VARIABLE, &name);
        let ended = match tracer::run(&command, self.follow.iter().map(|name| as_bytes(name).into()).collect()) {
            Ok((status, seen)) => Ok((status, seen.build_tool && !seen.launcher && !seen.unknown.is_empty(), seen)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => run_with_links(command.clone())
                .map(|status| (status, names::is_build_tool(split_path(&command.program).1), Seen::default())),
            Err(error) => Err(error),
        };
        // `exec` reports a command that cannot start.
        let Ok((status, may_have_missed, seen)) = ended else { return Ok(command.exec()) };
        if status.code().is_some() && (may_have_missed || io::stderr().is_terminal()) {
            print_closing_line(&name, start_ms, &seen);
        }
        Ok(exit_code(status))
    }
}

fn run_with_links(mut command: Command) -> io::Result<ExitStatus> {
    if !links::are_on_path() {
        match links::put_on_path(command.clone()) {
            Ok(with_links) => {
                command = with_links;
                say(
                    "ptrace is not available, so compilers are caught by links on PATH; one called by its path is missed",
                );
            }
            Err(error) => say(&format!("running without the cache: {error:#}")),
        }
    }
    relay::run(command.to_std())
}

/// Off a terminal, only a build that the launcher had no part in is worth a line.
fn print_closing_line(name: &str, start_ms: u64, seen: &Seen) {
    let on_terminal = io::stderr().is_terminal();
    match super::open_here().map(|(_, store)| Build::named(&Journal(&store.folder), name, start_ms)) {
        Ok(build) if build.totals == Totals::default() || !on_terminal && build.compiles().next().is_none() => {
            let unknown = Vec::from_iter(seen.unknown.iter().map(|name| name.escape_debug().to_string())).join(", ");
            let hint = if unknown.is_empty() { unknown } else { format!("; these were not followed: {unknown}") };
            say(&format!("no compile went through the launcher{hint}"));
        }
        Ok(build) if on_terminal => say(&build.summary()),
        Ok(_) => {}
        Err(error) => say(&format!("{error:#}")),
    }
}

fn say(line: &str) {
    let mut stderr = io::stderr();
    let _ = writeln!(stderr, "{} {line}", Paint::for_stream(&stderr).apply(STRONG, "sdfg-launch:"));
}
