//! Whether the usual C++ compilers load a precompiled header. One that declines says nothing.

use super::Finding;
use crate::bytes::{as_bytes, as_path, variable};
use crate::config::{Config, PchMode};
use crate::process::{Command, Stderr, find_program};
use anyhow::{Result, ensure};
use bstr::ByteSlice;

pub fn examine(config: &Config) -> Vec<Finding> {
    if config.pch == PchMode::Off {
        return vec![Finding::note("pch is off, so misses are no faster than the bare compiler", "unset pch")];
    }
    if variable("SOURCE_DATE_EPOCH").is_some() {
        let text = "SOURCE_DATE_EPOCH is set, so no automatic precompiled header is used";
        return vec![Finding::note(text, "unset it outside reproducible builds")];
    }
    let chosen = variable("CXX").unwrap_or_default();
    let chosen = chosen.fields_with(char::is_whitespace).take_while(|word| !word.starts_with(b"-")).last();
    let mut examined = Vec::new();
    let mut findings = Vec::new();
    for compiler in chosen.into_iter().chain([&b"c++"[..], b"g++", b"clang++"]).filter_map(find_program) {
        let Some(real) = as_path(&compiler).canonicalize().ok().filter(|real| !examined.contains(real)) else {
            continue;
        };
        examined.push(real);
        findings.push(match probe(&compiler) {
            Ok(()) => Finding::fine(format!("{compiler} loads precompiled headers")),
            Err(error) => Finding::problem(
                format!("{compiler} declines precompiled headers: {error:#}"),
                "if it is a wrapper, make it pass its arguments on unchanged; or set pch=off",
            ),
        });
    }
    findings
}

/// The header warns when it is parsed, and not when it is loaded.
fn probe(compiler: &[u8]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let paths = ["probe.h", "probe.h.gch", "probe.cpp", "probe.o"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], "#warning parsed-again\nconst int known = 1;\n")?;
    std::fs::write(&paths[2], "int used = known;\n")?;
    let [header, pch, source, object] = paths.each_ref().map(|path| as_bytes(path).as_bytes());
    let run = |args: &[&[u8]]| {
        let finished = Command::new(compiler).args(args).capture(Stderr::NoTerminal)?;
        let complaint = finished.stderr.lines().find(|line| line.contains_str("error")).unwrap_or(b"it fails");
        ensure!(finished.status.success(), "{}", complaint.as_bstr());
        Ok(finished.stderr)
    };
    run(&[b"-x", b"c++-header", header, b"-o", pch])?;
    let warnings = run(&[b"-include", header, b"-c", source, b"-o", object])?;
    ensure!(!warnings.contains_str("parsed-again"), "it parses the header again");
    Ok(())
}
