//! The only room that knows a flag. Each family of compilers is one file that implements `Rules`.

mod clang;
mod clock;
mod database;
mod effects;
mod flags;
mod gcc;
mod gnu_flags;
mod hipcc;
mod intel;
mod invocation;
mod kokkos_script;
mod nvcc;
mod nvcc_flags;
mod nvcc_plan;
mod nvcc_quoting;
pub mod nvcc_wrapper;
mod nvhpc;
mod offload;
mod precompile;
mod repairs;
mod response;
mod steps;
mod toolchain;

pub use clock::{Clock, ClockWatch};
pub use database::{DatabaseEntry, read_database, sample};
pub use effects::{Exposure, presentation};
pub use flags::{Arg, Role};
pub use invocation::without_leading_dots;
pub use invocation::{DepRequest, Invocation, Language, may_compile};
pub use nvcc::without_temporary_names;
pub use precompile::MacroFlag;
pub use repairs::{may_need_repair, refuses};
pub use steps::Steps;
pub use toolchain::{Driver, Toolchain};

use crate::config::Config;
use crate::depfile::Layout;
use crate::process::Command;
use crate::reason::Declined;
use bstr::BString;
use response::ResponseFiles;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Family {
    Gcc,
    Clang,
    Nvcc,
    Hipcc,
    Intel,
    Nvhpc,
    KokkosScript,
}

impl Family {
    fn rules(self) -> &'static dyn Rules {
        match self {
            Self::Gcc => &gcc::Gcc,
            Self::Clang => &clang::Clang,
            Self::Nvcc => &nvcc::Nvcc,
            Self::Hipcc => &hipcc::Hipcc,
            Self::Intel => &intel::Intel,
            Self::Nvhpc => &nvhpc::Nvhpc,
            Self::KokkosScript => &kokkos_script::KokkosScript,
        }
    }

    fn is_clang(self) -> bool {
        matches!(self, Self::Clang | Self::Hipcc | Self::Intel)
    }
}

/// What sets a family apart. The defaults are gcc's.
trait Rules {
    fn parse(&self, driver: Driver, command: Command) -> Result<Invocation, Declined> {
        Invocation::parse_words(driver, command)
    }

    /// Expands response files and gives each argument its role.
    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined>;

    /// Where it is not what gcc would make of `-x` and the source's name.
    fn language(&self, _args: &[Arg], _source: &[u8]) -> Option<Language> {
        None
    }

    /// Flags that some of its releases refuse, each with what stands in for it.
    fn repairs(&self) -> &'static [(&'static str, &'static [&'static str])] {
        &[]
    }

    /// Applies the family's repairs and settings, and unpacks forwarded flags into `hidden`.
    fn adjust(&self, _invocation: &mut Invocation, _config: &Config) -> Result<(), Declined> {
        Ok(())
    }

    /// Asks the compiler what it would run for this invocation.
    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined>;

    /// Shows, as cheaply as can be, what may have changed since a probe though no file has: above all,
    /// what a wrapper leads to. It is taken for every compile, so most compilers have nothing to show.
    fn glance(&self, invocation: &Invocation) -> Result<Vec<BString>, Declined>;

    /// The flags that make it say which loops it vectorised.
    fn vector_report(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it takes `-ffile-prefix-map`.
    fn maps_prefixes(&self) -> bool {
        true
    }

    /// The words that bring `flag` to the compiler of the host's code.
    fn for_host(&self, flag: &[u8]) -> Vec<BString> {
        vec![flag.into()]
    }

    /// Variables that change the outputs, besides those of `effects`.
    fn variables(&self) -> &'static [&'static str] {
        &[]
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

    fn depfile_layout(&self) -> Layout {
        Layout::Gcc
    }
}
