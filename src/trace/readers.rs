//! The code that has run in a trace, and what may have read variables.

use super::{Look, Trace};
use crate::bytes::{as_path, split_path};
use crate::inputs::programs::{is_runtime_library, is_toolchain};
use crate::inputs::{Readers, is_known_tool};
use crate::process::{is_launcher, is_script};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;

impl Trace {
    /// The programs and libraries of the toolchain that have run.
    pub fn toolchain_code(&self) -> impl Iterator<Item = &BString> {
        self.runs.iter().map(|(program, _)| program).chain(&self.loaded).filter(|path| is_toolchain(path))
    }

    /// The programs that ran, and the libraries, scripts and settings among `inputs`, for which `counts` holds.
    pub fn variable_readers(&self, inputs: &[Look], counts: impl Fn(&BString) -> bool) -> Readers {
        // Sources, objects and the libraries of a link are data, whatever names they hold.
        let is_plugin = |path: &BString| self.loaded.contains(path) && !is_runtime_library(split_path(path).1);
        let is_data = |path: &BString| {
            (self.compiled.contains(path) || self.linked.contains(path)) && !is_plugin(path)
                || is_runtime_library(split_path(path).1)
                || path.ends_with_str(".o")
                || path.ends_with_str(".a")
        };
        // Within a compile, a link to the launcher only starts the real program.
        let may_be_launcher = |look: &Look| look.stamp().is_some_and(|it| it.is_executable());
        let is_launcher = |path: &BString| is_launcher(as_path(path));
        let programs = self.runs.iter().map(|(program, _)| program);
        let programs: BTreeSet<_> = programs.filter(|program| counts(program) && !is_launcher(program)).collect();
        let read = inputs.iter().filter(|look| look.reads_file() && !is_data(look.path) && counts(look.path));
        let read = read.filter(|look| !may_be_launcher(look) || !is_launcher(look.path));
        let files: BTreeSet<_> = read.map(|look| look.path).collect();
        Readers {
            may_read_any: !programs.iter().all(|program| is_known_tool(program))
                || files.iter().any(|file| is_script(as_path(file))),
            files: files.into_iter().cloned().collect(),
            ..Readers::default()
        }
    }
}
