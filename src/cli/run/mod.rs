//! `run`: any build command, with the shims first on PATH.

mod relay;

use super::shims;
use crate::bytes::{as_bytes, concat, variable};
use crate::digest::Hasher;
use crate::explain::Build;
use crate::explain::text::{Paint, STRONG, now_ms};
use crate::journal::{BUILD_VARIABLE, Journal, Totals};
use crate::process::{Command, exit_code};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

/// Run a build with the launcher in effect; on a terminal, end with a line of hits and misses
#[derive(clap::Args)]
pub struct Args {
    /// The build command and its arguments
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut command = Command::new(as_bytes(&self.command[0])).args(self.command[1..].iter().map(as_bytes));
        match shim_folder() {
            Ok(shims) => {
                command = command.env("PATH", concat(&[as_bytes(&shims), b":", &variable("PATH").unwrap_or_default()]))
            }
            Err(error) => eprintln!("sdfg-launch: running without the cache: {error:#}"),
        }
        let start_ms = now_ms();
        // A name given from outside makes several commands one build.
        let given = std::env::var(BUILD_VARIABLE).ok().filter(|name| !name.is_empty());
        let name = given.unwrap_or_else(|| format!("{start_ms:x}-{:x}", std::process::id()));
        command = command.env(BUILD_VARIABLE, &name);
        // Only the closing line needs us to stay. `exec` also reports a command that cannot start.
        let Some(Ok(status)) = std::io::stderr().is_terminal().then(|| relay::run(&command)) else {
            return Ok(command.exec());
        };
        if status.code().is_some() {
            print_closing_line(&name, start_ms);
        }
        Ok(exit_code(status))
    }
}

fn print_closing_line(name: &str, start_ms: u64) {
    let line = match super::open_here().map(|(_, store)| Build::named(&Journal(&store.folder), name, start_ms)) {
        Ok(build) if build.totals == Totals::default() => {
            "no compile went through the launcher; if one should have, try `sdfg-launch doctor`".to_owned()
        }
        Ok(build) => build.summary(),
        Err(error) => format!("{error:#}"),
    };
    let mut stderr = std::io::stderr();
    let _ = writeln!(stderr, "{} {line}", Paint::for_stream(&stderr).apply(STRONG, "sdfg-launch:"));
}

/// Build trees remember the shims' paths, so the folder is permanent and outside the cache. Each
/// set of tools has its own, as no build may find a compiler that its PATH does not have.
fn shim_folder() -> Result<PathBuf> {
    let names = shims::installed_tools();
    let set = Hasher::new("shims").add(as_bytes(&std::env::current_exe()?)).add_all(&names).finish();
    let folder = dirs::data_dir().context("there is no home folder")?.join(format!("sdfg-launch/shims/{set:.12}"));
    shims::create(&folder, &names)?;
    Ok(folder)
}
