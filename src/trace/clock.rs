//! Whether a traced result depends on the time: on the clock, or on when its inputs were changed.
//!
//! Reading the clock takes no system call, so a trace cannot show it. These are the signs that it leaves.

use super::{Look, Trace};
use crate::bytes::as_path;
use crate::inputs::programs::{is_compiler, is_file_tool, is_shell, is_toolchain};
use crate::inputs::{Access, Fact, Moment, Stamps, pragmas};
use crate::process::is_script;
use bstr::{BString, ByteSlice};
use std::io::Read;

/// With these words, bash gives a script something new in each run or on each machine.
const CHANGING_WORDS: [&str; 8] = ["EPOCHREALTIME", "SECONDS", "RANDOM", "%(", "$$", "PPID", "BASHPID", "HOSTNAME"];

impl Trace {
    /// Whether a compiler proper loaded the time zone, as it does to expand `__DATE__` and its kin.
    pub fn compiler_loaded_zone(&self) -> Option<&BString> {
        self.zone_readers.iter().find(|program| is_compiler(program))
    }

    pub fn has_script(&self, inputs: &[Look]) -> bool {
        let is_run = |look: &Look| look.reads_file() && look.stamp().is_some_and(|stamp| stamp.is_executable());
        let is_read_by_shell = |look: &Look| self.scripts.contains(look.path) && look.text().is_some();
        inputs.iter().any(|look| is_run(look) && is_script(as_path(look.path)) || is_read_by_shell(look))
    }

    /// A script, or a program other than a compiler, that may have read the clock. Where a script runs, that is any
    /// program that is not known to work on files alone.
    pub fn other_clock_reader<'a>(&'a self, inputs: &[Look<'a>]) -> Option<&'a BString> {
        // A shell may have its script as an argument.
        let has_script = !self.scripts.is_empty() || self.has_script(inputs);
        let changes = |text: &[u8]| CHANGING_WORDS.iter().any(|word| text.contains_str(word));
        let may_read_clock = |(program, arguments): &&(BString, Vec<BString>)| match is_shell(program) {
            true => arguments.iter().any(|argument| changes(argument)),
            false => {
                has_script && !is_toolchain(program) && !is_file_tool(program) && !program.ends_with(b"/opal_wrapper")
            }
        };
        let is_changing = |look: &&Look| self.scripts.contains(look.path) && look.text().is_some_and(|it| changes(&it));
        let program = self.runs.iter().find(may_read_clock).map(|(program, _)| program);
        let zone_reader = self.zone_readers.iter().find(|program| !is_compiler(program));
        program.or(zone_reader).or_else(|| inputs.iter().find(is_changing).map(|look| look.path))
    }

    /// The times of the inputs that a program judged by their stat, and never read. clang does so with the headers in
    /// a module or PCH, and a script may with any file. The rest of a toolchain only asks whether a file is there.
    pub fn time_facts(&self, inputs: &[Look], stamps: &Stamps) -> Vec<Fact> {
        let is_by_compiler = |look: &Look| self.compiled.contains(look.path);
        let read_by_compiler = || inputs.iter().filter(|look| is_by_compiler(look));
        let mut facts = Vec::new();
        if read_by_compiler().any(|look| look.has_text("compares times", stamps, pragmas::compares_times)) {
            facts.extend(
                read_by_compiler().filter(|it| it.stamp().is_some_and(|it| it.is_file())).flat_map(Look::time_fact),
            );
        }
        let is_judged = |look: &&Look| {
            look.access != Access::Read && look.stamp().is_some_and(|stamp| stamp.is_file() && !stamp.is_executable())
        };
        let judged: Vec<_> = inputs.iter().filter(is_judged).collect();
        let loads_module = judged.iter().any(|look| is_by_compiler(look))
            && self.looks.keys().any(|(path, access)| {
                *access == Access::Read && self.compiled.contains(path) && records_input_times(path)
            });
        let counts = |look: &&Look| self.examined.contains(look.path) || loads_module && is_by_compiler(look);
        facts.extend(judged.into_iter().filter(counts).filter_map(Look::time_fact));
        facts
    }
}

/// Whether this is one of clang's modules or PCHs, or a program for macOS. Both hold the times of their inputs.
pub fn records_input_times(path: &[u8]) -> bool {
    // With `-gmodules`, a module is wrapped in an object.
    let has_ending = [".pcm", ".pch", ".gch"].iter().any(|ending| path.ends_with_str(ending));
    match start_of(path, 16).as_slice() {
        [b'C', b'P', b'C', b'H', ..] => true,
        [0xcf, 0xfa, 0xed, 0xfe, _, _, _, _, _, _, _, _, kind, ..] => *kind != 1,
        start => has_ending && start.starts_with(b"\x7fELF"),
    }
}

/// Whether the first `length` bytes of an output hold a second of this run, as a number or in digits. PE, COFF and
/// XCOFF have it in their headers, and so has an archive that is not deterministic.
pub fn records_time(output: &[u8], length: u64, started: Moment) -> bool {
    let (bytes, seconds) = (start_of(output, length), started.seconds_since());
    let is_of_run = |number: u32| seconds.contains(&i64::from(number));
    let is_number = |word: &[u8; 4]| is_of_run(u32::from_le_bytes(*word)) || is_of_run(u32::from_be_bytes(*word));
    let is_digits =
        |at: usize| bytes.get(at..at + 10).and_then(|it| it.to_str().ok()?.parse().ok()).is_some_and(is_of_run);
    // The number's highest byte comes last or first.
    let [earliest, latest] = [seconds.start(), seconds.end()].map(|second| (second >> 24) as u8);
    let mut starts = memchr::memchr2_iter(earliest, latest, &bytes).flat_map(|at| [at.saturating_sub(3), at]);
    starts.any(|at| bytes[at..].first_chunk().is_some_and(is_number))
        || bytes.find_iter(&seconds.start().to_string()[..1]).any(is_digits)
}

pub(super) fn start_of(path: &[u8], length: u64) -> Vec<u8> {
    let mut start = Vec::with_capacity(length.min(4096) as usize);
    let _ = std::fs::File::open(as_path(path)).and_then(|file| file.take(length).read_to_end(&mut start));
    start
}
