//! Whether the usual C++ compilers load a precompiled header. One that declines says nothing.

use super::Finding;
use crate::bytes::{as_path, variable};
use crate::compiler::try_pch;
use crate::config::{Config, PchMode};
use crate::process::find_program;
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
        findings.push(match try_pch(&compiler) {
            Ok(()) => Finding::fine(format!("{compiler} loads precompiled headers")),
            Err(error) => Finding::problem(
                format!("{compiler} declines precompiled headers: {error:#}"),
                "if it is a wrapper, make it pass its arguments on unchanged; or set pch=off",
            ),
        });
    }
    findings
}
