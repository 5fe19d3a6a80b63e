//! `run`: any build command, with the shims first on PATH.

use super::shims;
use crate::bytes::{as_bytes, concat, variable};
use crate::digest::Hasher;
use crate::process::Command;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::PathBuf;

/// Run a build with the launcher in effect
#[derive(clap::Args)]
pub struct Args {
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
        Ok(command.exec())
    }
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
