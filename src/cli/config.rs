//! `config`: showing and changing settings.

use crate::config::{self, Config, SETTINGS, Scope, find_setting};
use crate::store::{Endpoint, Remote};
use anyhow::{Result, ensure};
use std::io::Write;
use std::path::Path;

/// Show each setting and where its value came from, or get or set one
#[derive(Default, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print one value
    Get {
        /// The setting
        name: String,
    },
    /// Write a value to your config file
    Set {
        /// The setting
        name: String,
        /// Its new value
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Write to sdfg-launch.toml in this folder instead
        #[arg(long)]
        project: bool,
    },
    /// Remove a value from your config file
    Unset {
        /// The setting
        name: String,
        /// Remove it from sdfg-launch.toml in this folder instead
        #[arg(long)]
        project: bool,
    },
    /// Say what each setting means
    Describe,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        let here = std::env::current_dir()?;
        let file = |project| if project { Ok(here.join(config::PROJECT_FILE)) } else { config::user_file() };
        match self.action {
            None => return list(&config::assignments(&here)?, out),
            Some(Action::Get { name }) => writeln!(out, "{}", (find_setting(&name)?.show)(&Config::load(&here)?))?,
            Some(Action::Set { name, value, project }) => {
                ensure!(!project || find_setting(&name)?.scope == Scope::Anywhere, "a project cannot set `{name}`");
                set(&file(project)?, &name, &value)?;
            }
            Some(Action::Unset { name, project }) => config::set_in_file(&file(project)?, &name, None)?,
            Some(Action::Describe) => {
                SETTINGS.iter().try_for_each(|setting| writeln!(out, "{:17} {}", setting.name, setting.help))?;
            }
        }
        Ok(0)
    }
}

/// Writes a value, unless it could never be used.
pub fn set(file: &Path, name: &str, value: &str) -> Result<()> {
    if name == "remote" || name == "farm" {
        let mut config = Config::default();
        find_setting(name)?.assign(&mut config, value.as_bytes(), None)?;
        Remote::validate(&config.remote.unwrap_or_default())?;
        config.farm.map(|farm| Endpoint::of_farm(&farm, None)).transpose()?;
    }
    config::set_in_file(file, name, Some(value))
}

fn list(assignments: &[config::Assignment], out: &mut dyn Write) -> Result<u8> {
    let config = Config::from_assignments(assignments)?;
    for setting in SETTINGS {
        let assignment = assignments.iter().rfind(|assignment| assignment.setting.name == setting.name);
        let origin = assignment.map_or("default".to_owned(), |assignment| assignment.origin.to_string());
        writeln!(out, "{:40}  ({origin})", format!("{} = {}", setting.name, (setting.show)(&config)))?;
    }
    let complaints = config::misspelled_variables();
    ensure!(complaints.is_empty(), "{}", complaints.join("\n"));
    Ok(0)
}
