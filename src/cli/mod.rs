//! The way in: by the name we were called under, as a launcher, or with a subcommand.

mod as_ccache;
mod background;
mod ccache;
mod clean;
mod cmake;
mod commands;
mod compile;
mod completions;
mod config;
mod doctor;
mod headers;
mod logging;
mod man;
mod nvcc_wrapper;
mod pch;
mod report;
mod run;
mod shims;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod static_glibc;
mod stats;
mod verify;
mod why;
mod wrappers;

use crate::bytes::{as_bytes, split_path};
use crate::compiler::nvcc_wrapper::is_ours as is_our_nvcc_wrapper;
use crate::config::Config;
use crate::store::Store;
use anyhow::{Context, Result};
use bstr::BString;

/// Returns the exit code. A compile never builds clap's command tree.
pub fn main() -> u8 {
    crate::process::set_up_signals();
    crate::process::carried::restore_saved();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    static_glibc::use_built_in_name_services();
    logging::start();
    let mut args: Vec<BString> = std::env::args_os().map(|arg| as_bytes(&arg).into()).collect();
    let is_ccache = as_ccache::adopt(&mut args);
    let words: Vec<&[u8]> = args.iter().map(|arg| arg.as_slice()).collect();
    match words[..] {
        [_, b"--background", job] => background::run(job),
        #[cfg(target_os = "linux")]
        [_, flag, ..] if flag == crate::farm::WORKER_FLAG.as_bytes() => crate::farm::worker::main(&args[2..]),
        [name, ..] if split_path(name).1 == b"cmake" => cmake::main(&args),
        [name, ..] if split_path(name).1 == b"nvcc_wrapper" => nvcc_wrapper::main(&args[1..], false),
        [_, b"-V" | b"--version"] if is_ccache => ccache::print_version(),
        [name, ..] if !is_ccache && !split_path(name).1.starts_with(b"sdfg-launch") => compile::main(&args),
        [_, b"cmake", ..] => cmake::main(&args[1..]),
        [_, first, ..] if is_our_nvcc_wrapper(first) => nvcc_wrapper::main(&args[2..], false),
        [_, b"--dry-run", name, ..] if is_our_nvcc_wrapper(name) => nvcc_wrapper::main(&args[3..], true),
        [_, b"--dry-run", [b'-', ..], ..] if is_ccache => commands::run(&args, is_ccache),
        [_, b"--dry-run", _, ..] => compile::dry_run(&args[2..], "\n"),
        [_, first, ..] if !commands::is_ours(first) => compile::main(&args[1..]),
        _ => commands::run(&args, is_ccache),
    }
}

fn config_here() -> Result<Config> {
    Config::load(&std::env::current_dir().context("cannot find the working directory")?)
}

/// The settings and the store that a subcommand works on.
fn open_here() -> Result<(Config, Store)> {
    let config = config_here()?;
    let store = Store::open(&config).context("cannot use the cache")?;
    Ok((config, store))
}
