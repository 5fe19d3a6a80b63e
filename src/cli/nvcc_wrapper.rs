//! Entry by the name `nvcc_wrapper`: a C++ compiler that is really nvcc.

use super::compile;
use crate::bytes::{as_bytes, as_path, join, split_path, variable};
use crate::compiler::nvcc_wrapper::{Line, without_pragma_ident};
use crate::process::{Command, Stderr, die_if_interrupted, exit_code, find_program, wait};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};

pub fn main(words: &[BString], dry_run: bool) -> u8 {
    run(words, dry_run).unwrap_or_else(|error| {
        eprintln!("nvcc_wrapper: {error:#}");
        1
    })
}

fn run(words: &[BString], dry_run: bool) -> Result<u8> {
    let mut line = Line::parse(words)?;
    let set = |name| variable(name).filter(|value| !value.is_empty());
    let host =
        line.host_compiler.clone().or_else(|| set("NVCC_WRAPPER_DEFAULT_COMPILER")).unwrap_or_else(|| "g++".into());
    if line.host_version {
        return Ok(Command::new(host).args(["--version"]).exec());
    }
    // SAFETY: no other thread has been started.
    unsafe {
        std::env::set_var("SDFG_LAUNCH_NVCC_DEPFILE", "split");
        if let Some(folder) = set("NVCC_WRAPPER_TMPDIR") {
            std::env::set_var("TMPDIR", as_path(&folder));
        }
    }
    let only_shows = dry_run || line.show;
    let copies = if line.replace_pragma_ident && !only_shows { replace_sources(&mut line)? } else { None };
    let command = if line.host_only {
        [vec![host], line.host_args()].concat()
    } else {
        let nvcc = set("CUDA_ROOT").map_or_else(|| "nvcc".into(), |root| join(&root, b"bin/nvcc"));
        let nvcc = find_program(&nvcc).context("there is no nvcc on PATH, and CUDA_ROOT is not set")?;
        [vec![nvcc.clone()], line.nvcc_args(&host, || release(&nvcc).unwrap_or(u32::MAX))].concat()
    };
    if dry_run {
        return Ok(compile::dry_run(&command, "\n"));
    }
    if line.show || set("NVCC_WRAPPER_SHOW_COMMANDS_BEING_RUN").is_some_and(|switch| switch == "1") {
        let code = compile::dry_run(&command, " && ");
        if line.show {
            return Ok(code);
        }
    }
    let Some(copies) = copies else { return Ok(compile::main(&command)) };
    // A temporary source is not worth caching, and we must stay to remove it.
    let ended = Command::new(command[0].clone()).args(&command[1..]).start().and_then(wait);
    drop(copies);
    die_if_interrupted();
    let (status, _) = ended.with_context(|| format!("cannot run {}", command[0]))?;
    Ok(exit_code(status))
}

fn release(nvcc: &[u8]) -> Option<u32> {
    let banner = Command::new(nvcc).args(["--version"]).capture(Stderr::NoTerminal).ok()?.stdout;
    banner.split_once_str(", V")?.1.split_str(".").next()?.to_str().ok()?.parse().ok()
}

/// Puts a changed copy in the place of each source that has `#pragma ident`, and returns their folder.
fn replace_sources(line: &mut Line) -> Result<Option<tempfile::TempDir>> {
    let copies = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut homes = Vec::new();
    for (number, source) in line.sources.iter_mut().enumerate() {
        let Some(text) = std::fs::read(as_path(source)).ok().and_then(|text| without_pragma_ident(&text)) else {
            continue;
        };
        let (home, name) = split_path(source);
        let folder = copies.path().join(number.to_string());
        let copy = folder.join(as_path(name));
        std::fs::create_dir(folder).and_then(|()| std::fs::write(&copy, text)).context("cannot copy the source")?;
        homes.push(join(home, b"."));
        *source = as_bytes(&copy).into();
    }
    homes.iter().for_each(|home| line.search_beside(home));
    Ok((!homes.is_empty()).then_some(copies))
}
