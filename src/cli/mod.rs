//! The way in: by the name we were called under, as a launcher, or with a subcommand.

mod background;
mod clean;
mod cmake;
mod commands;
mod completions;
mod config;
mod doctor;
mod headers;
mod man;
mod report;
mod run;
mod shims;
mod stats;
mod why;

use crate::bytes::{as_bytes, split_path};
use crate::config::Config;
use crate::store::Store;
use anyhow::{Context, Result};
use bstr::BString;

/// Returns the exit code. A compile never builds clap's command tree.
pub fn main() -> u8 {
    start_logging();
    let args: Vec<BString> = std::env::args_os().map(|arg| as_bytes(&arg).into()).collect();
    let words: Vec<&[u8]> = args.iter().map(|arg| arg.as_slice()).collect();
    match words[..] {
        [_, b"--background", job] => background::run(job),
        [name, ..] if split_path(name).1 == b"cmake" => cmake::main(&args),
        [name, ..] if !split_path(name).1.starts_with(b"sdfg-launch") => compile(&args, false),
        [_, b"cmake", ..] => cmake::main(&args[1..]),
        [_, b"--dry-run", _, ..] => compile(&args[2..], true),
        [_, first, ..] if !commands::is_ours(first) => compile(&args[1..], false),
        _ => commands::run(),
    }
}

fn compile(command: &[BString], _dry_run: bool) -> u8 {
    let program = crate::process::find_program(&command[0]).unwrap_or_default();
    crate::process::Command::new(program).args(&command[1..]).exec()
}

/// `SDFG_LAUNCH_LOG` is a level such as `debug`, for stderr, or the path of a file.
fn start_logging() {
    let Some(choice) = std::env::var_os("SDFG_LAUNCH_LOG").filter(|choice| !choice.is_empty()) else { return };
    let mut logger = env_logger::Builder::new();
    logger.format(|out, record| {
        use std::io::Write;
        let time = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        writeln!(out, "{time} sdfg-launch[{}] {}", std::process::id(), record.args())
    });
    let mut level = log::LevelFilter::Debug;
    if as_bytes(&choice).contains(&b'/') || as_bytes(&choice).contains(&b'.') {
        let Ok(file) = std::fs::File::options().create(true).append(true).open(&choice) else { return };
        logger.target(env_logger::Target::Pipe(Box::new(file)));
    } else if let Some(named) = choice.to_str().and_then(|name| name.parse().ok()) {
        level = named;
    }
    // Libraries would log requests, credentials included.
    logger.filter_module("sdfg_launch", level).init();
}

/// The settings and the cache that a subcommand works on.
fn open_here() -> Result<(Config, Store)> {
    let config = Config::load(&std::env::current_dir().context("cannot find the working directory")?)?;
    let store = Store::open(config.dir.clone(), config.max_size, config.shared).context("cannot use the cache")?;
    Ok((config, store))
}
