//! The only room that knows a flag. Each family of compilers is one file that implements `Rules`.

mod clang;
mod clock;
mod database;
mod effects;
mod flags;
mod gcc;
mod gnu_flags;
mod invocation;
mod nvcc;
mod nvcc_flags;
mod precompile;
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
pub use steps::Steps;
pub use toolchain::{Driver, Toolchain};

use crate::config::Config;
use crate::depfile::Layout;
use crate::reason::Declined;
use bstr::BString;
use response::ResponseFiles;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Family {
    Gcc,
    Clang,
    Nvcc,
}

impl Family {
    fn rules(self) -> &'static dyn Rules {
        match self {
            Self::Gcc => &gcc::Gcc,
            Self::Clang => &clang::Clang,
            Self::Nvcc => &nvcc::Nvcc,
        }
    }
}

/// What sets a family apart. The defaults are gcc's.
trait Rules {
    /// Expands response files and gives each argument its role.
    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined>;

    /// Applies the family's repairs and settings, and unpacks forwarded flags into `hidden`.
    fn adjust(&self, _invocation: &mut Invocation, _config: &Config) -> Result<(), Declined> {
        Ok(())
    }

    /// Asks the compiler what it would run for this invocation.
    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined>;

    /// Variables that change the outputs, besides those of `effects`.
    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The commands of a miss. `spare_depfile` is for a listing that the user did not ask for.
    fn steps(&self, invocation: &Invocation, _config: &Config, spare_depfile: &[u8]) -> Steps {
        steps::with_depfile_flags(invocation, spare_depfile)
    }

    /// One command per pass that prints the preprocessed source, and takes gcc's depfile flags.
    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<crate::process::Command>> {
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
