//! gcc and g++.

use super::response::ResponseFiles;
use super::{Arg, Invocation, Rules, Toolchain, gnu_flags};
use crate::process::find_program;
use crate::reason::Declined;
use bstr::{BString, ByteSlice};

pub struct Gcc;

impl Rules for Gcc {
    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        Ok(gnu_flags::split(&[], &files.expand(words, false, 0)?))
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        let mut toolchain = Toolchain { looks_for_gch: true, ..Toolchain::default() };
        let plan = toolchain.probe_gnu_style(&invocation.probe_command())?;
        toolchain.files.extend(real_driver(&plan));
        lines_after(&plan, "Reading specs from ").for_each(|path| toolchain.add_flag_file(path));
        if toolchain.clock == super::Clock::Text {
            toolchain.clock = super::Clock::Epoch;
        }
        // A new `as` or `specs` in one of these would be used.
        toolchain
            .watched
            .extend(lines_after(&plan, "COMPILER_PATH=").flat_map(|path| path.split_str(":")).map(BString::from));
        toolchain.watched.extend(invocation.values(super::Role::TargetPath).cloned());
        let seen = lines_after(&plan, "COLLECT_GCC_OPTIONS=").next().and_then(shlex::bytes::split).unwrap_or_default();
        let seen: Vec<BString> = seen.into_iter().map(BString::from).collect();
        toolchain.added_flags.extend(invocation.added_by_wrapper(gnu_flags::split(&[], &seen)));
        Ok(toolchain)
    }

    /// `-###` would not show the folders that a wrapper gives to the preprocessor through variables.
    fn glance(&self, invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        if !invocation.driver.is_wrapper {
            return Ok(Vec::new());
        }
        // Not -E, for which mpicxx leaves out its compiler flags. -Wp,-E keeps side files from being written.
        let command = invocation.probe_command().args(["-c", "-fsyntax-only", "-Wp,-E", "-w", "-v", "/dev/null"]);
        Ok(vec![super::toolchain::answer(command)?.stderr.into()])
    }

    fn vector_report(&self) -> &'static [&'static str] {
        &["-fopt-info-vec-optimized"]
    }
}

/// From the output of `-v` or `-###`.
pub fn real_driver(report: &[u8]) -> Option<BString> {
    find_program(lines_after(report, "COLLECT_GCC=").next()?)
}

pub fn lines_after<'a>(report: &'a [u8], start: &'a str) -> impl Iterator<Item = &'a [u8]> {
    report.lines().filter_map(move |line| line.strip_prefix(start.as_bytes()))
}
