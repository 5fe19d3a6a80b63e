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
mod nvcc_wrapper;
mod pch;
mod report;
mod run;
mod shims;
mod stats;
mod verify;
mod why;
mod wrappers;

use crate::bytes::{as_bytes, split_path};
use crate::config::Config;
use crate::launch;
use crate::store::Store;
use anyhow::{Context, Result};
use bstr::BString;
use std::io::Write;

/// Returns the exit code. A compile never builds clap's command tree.
pub fn main() -> u8 {
    start_logging();
    let args: Vec<BString> = std::env::args_os().map(|arg| as_bytes(&arg).into()).collect();
    let words: Vec<&[u8]> = args.iter().map(|arg| arg.as_slice()).collect();
    match words[..] {
        [_, b"--background", job] => background::run(job),
        [name, ..] if split_path(name).1 == b"cmake" => cmake::main(&args),
        [name, ..] if split_path(name).1 == b"nvcc_wrapper" => nvcc_wrapper::main(&args[1..]),
        [name, ..] if !split_path(name).1.starts_with(b"sdfg-launch") => launch::launch(&args),
        [_, b"cmake", ..] => cmake::main(&args[1..]),
        [_, first, ..] if nvcc_wrapper::is_ours(first) => nvcc_wrapper::main(&args[2..]),
        [_, b"--dry-run", name, ..] if nvcc_wrapper::is_ours(name) => nvcc_wrapper::dry_run(&args[3..]),
        [_, b"--dry-run", _, ..] => dry_run(&args[2..]),
        [_, first, ..] if !commands::is_ours(first) => launch::launch(&args[1..]),
        _ => commands::run(),
    }
}

fn dry_run(words: &[BString]) -> u8 {
    print_lines(launch::dry_run(words))
}

fn print_lines(lines: impl IntoIterator<Item = BString>) -> u8 {
    let text = bstr::concat(lines.into_iter().flat_map(|line| [line, "\n".into()]));
    u8::from(std::io::stdout().write_all(&text).is_err_and(|error| error.kind() != std::io::ErrorKind::BrokenPipe))
}

/// `SDFG_LAUNCH_LOG` is a level such as `debug`, for stderr, or the path of a file.
fn start_logging() {
    let Some(choice) = std::env::var_os("SDFG_LAUNCH_LOG").filter(|choice| !choice.is_empty()) else { return };
    let mut logger = env_logger::Builder::new();
    logger.format(|out, record| {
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
