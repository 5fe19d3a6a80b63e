//! `man`: one manual page, from the definitions behind `--help` and those of the settings.

use crate::config::SETTINGS;
use anyhow::Result;
use bstr::ByteSlice;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use std::io::Write;

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "To read it:  sdfg-launch man | man -l -")]
pub struct Args {}

impl Args {
    pub fn run(self, program: clap::Command, out: &mut dyn Write) -> Result<u8> {
        let mut command = program.disable_help_subcommand(true);
        command.build();
        let man = Man::new(command.clone());
        man.render_title(out)?;
        man.render_name_section(out)?;
        let usage = command.render_usage().to_string();
        let mut synopsis = Roff::new();
        synopsis.control("SH", ["SYNOPSIS"]).control("nf", []);
        for line in usage.trim_start_matches("Usage:").lines() {
            synopsis.text([roman(line.trim())]);
        }
        synopsis.control("fi", []).to_writer(out)?;
        man.render_options_section(out)?;
        Roff::new().control("SH", ["COMMANDS"]).to_writer(out)?;
        command.get_subcommands().try_for_each(|subcommand| describe(subcommand, out))?;
        settings().to_writer(out)?;
        Ok(0)
    }
}

fn describe(command: &clap::Command, out: &mut dyn Write) -> Result<()> {
    let usage = command.clone().render_usage().to_string();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("SS", [usage.trim_start_matches("Usage: ")]).text([roman(about)]).to_writer(out)?;
    let mut options = Vec::new();
    Man::new(command.clone().mut_args(|arg| if arg.get_id() == "help" { arg.hide(true) } else { arg }))
        .render_options_section(&mut options)?;
    out.write_all(&options.replace(".SH OPTIONS\n", ""))?;
    command.get_subcommands().try_for_each(|subcommand| describe(subcommand, out))
}

fn settings() -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["SETTINGS"]).text([roman(
        "Each comes from its variable, or else from the nearest sdfg-launch.toml above the source, \
         or else from the file that `sdfg-launch config set` writes.",
    )]);
    for setting in SETTINGS {
        let variable = format!("SDFG_LAUNCH_{}", setting.name.to_uppercase());
        roff.control("TP", []).text([bold(setting.name), roman(", "), bold(variable)]).text([roman(setting.help)]);
    }
    roff
}
