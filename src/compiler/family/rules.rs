//! What sets a family apart: what it does as functions, and what it is like as data.

use crate::compiler::pch_quirks::PchQuirks;
use crate::compiler::response::ResponseFiles;
use crate::compiler::{Arg, Clock, Invocation, Language, Steps, Toolchain, steps};
use crate::config::Config;
use crate::depfile::Layout;
use crate::process::Command;
use crate::reason::Declined;
use bstr::BString;

type Words = &'static [&'static str];

/// Whether a question to a compiler fails. The answer is remembered.
pub type Fails<'a> = &'a dyn Fn(&Command) -> bool;

pub struct Quirks {
    /// Those that change the outputs, besides the ones that every compiler reads.
    pub variables: Words,
    /// Flags that some of its releases refuse, each with what stands in for it.
    pub repairs: &'static [(&'static str, Words)],
    /// The flags that make it say which loops it vectorised.
    pub vector_report: Words,
    /// Its driver stands before clang, and gives that flags of its own.
    pub adds_flags: bool,
    /// Whether it takes `-ffile-prefix-map`.
    pub maps_prefixes: bool,
    pub compiles_device_code: bool,
    /// Its outputs can show any path, whatever the flags.
    pub shows_every_path: bool,
    /// `__PRETTY_FUNCTION__` and its kin may name a lambda or an unnamed type by its place.
    pub names_types_by_place: bool,
    /// Its debug information has a checksum of each file with code in it, and its coverage maps the lines.
    pub records_file_contents: bool,
    /// With a fixed seed it cannot tell old coverage counts from new, and deletes them.
    pub deletes_seeded_counts: bool,
    /// The test of the clock that is left behind a program that loads the time zone anyway.
    pub clock_behind_wrapper: Clock,
    /// The headers that the code includes which it generates from a CUDA source.
    pub in_generated_code: Words,
    pub depfile_layout: Layout,
    /// A preprocessor of its own names the depfile's target: without `./`, and under `-Wp,-MD` not
    /// knowing the output's name.
    pub preprocessor_names_target: bool,
    /// `None` if it gets no PCH of ours.
    pub our_pch: Option<PchQuirks>,
    pub pch_loading: PchLoading,
    /// The preloaded allocator makes it at least 8% faster.
    pub gains_from_allocator: bool,
}

impl Quirks {
    /// What is safe to assume of a compiler that takes gcc's flags.
    pub const USUAL: Self = Self {
        variables: &[],
        repairs: &[],
        vector_report: &[],
        adds_flags: false,
        maps_prefixes: true,
        compiles_device_code: true,
        shows_every_path: false,
        names_types_by_place: true,
        records_file_contents: false,
        deletes_seeded_counts: true,
        clock_behind_wrapper: Clock::Text,
        in_generated_code: &[],
        depfile_layout: Layout::Gcc,
        preprocessor_names_target: false,
        our_pch: None,
        pch_loading: PchLoading::BesideHeader,
        gains_from_allocator: false,
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PchLoading {
    /// It takes `NAME.gch` in place of the first header.
    BesideHeader,
    /// It takes `-include-pch`, which its driver makes of `-include NAME` if `NAME.pch` or `NAME.gch` exists. Such a
    /// PCH holds its inputs' times, and is refused once they differ.
    ByFlag,
}

/// The defaults are gcc's.
pub trait Rules {
    fn quirks(&self) -> &'static Quirks;

    /// Expands response files and gives each argument its role.
    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined>;

    /// The source's language, if it is not what gcc would make of `-x` and the source's name.
    fn language(&self, _command: &Command, _args: &[Arg], _source: &[u8]) -> Option<Language> {
        None
    }

    /// Applies the family's repairs and settings, and unpacks forwarded flags into `hidden`.
    fn adjust(&self, _invocation: &mut Invocation, _config: &Config, _fails: Fails) -> Result<(), Declined> {
        Ok(())
    }

    /// Asks the compiler what it would run for this invocation.
    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined>;

    /// Shows what may have changed since a probe though no file has, such as the GPUs that are plugged in. It is
    /// taken for every compile.
    fn per_call_fingerprint(&self, _invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        Ok(Vec::new())
    }

    /// The words that bring `flag` to the compiler of the host's code.
    fn for_host(&self, flag: &[u8]) -> Vec<BString> {
        vec![flag.into()]
    }

    /// The commands of a miss. `spare_depfile` is for a listing that the user did not ask for.
    fn steps(&self, invocation: &Invocation, _config: &Config, spare_depfile: &[u8]) -> Steps {
        steps::with_depfile_flags(invocation, spare_depfile)
    }

    /// Writes a depfile with every header, and compiles nothing.
    fn list_command(&self, invocation: &Invocation, depfile: &[u8]) -> Command {
        steps::listing(invocation, depfile)
    }

    /// One command per pass that prints the preprocessed source, and takes gcc's depfile flags.
    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<Command>> {
        Some(vec![invocation.without_outputs().args(["-E"])])
    }

    fn fingerprint(&self, output: &std::path::Path) -> std::io::Result<crate::digest::Digest> {
        crate::digest::Digest::of_reader(std::fs::File::open(output)?)
    }

    /// The files that a depfile of this compiler lists.
    fn read_depfile(&self, text: &[u8]) -> Option<Vec<BString>> {
        crate::depfile::parse(text)
    }
}
