//! Intel's icx and icpx: clang, with some flags of its own.

use super::clang::{self, Clang};
use super::{Quirks, Rules};
use crate::compiler::flags::{Flag, Role, UNKNOWN, table};
use crate::compiler::response::ResponseFiles;
use crate::compiler::{Arg, Invocation, Toolchain};
use crate::process::Command;
use crate::reason::{Declined, Reason};
use Role::*;
use bstr::BString;

#[rustfmt::skip]
const FLAGS: &[Flag] = table! {
    Nothing  Target,                         Known  Safe   Tokens   Hidden  => "-xHost" "-xHOST" "-xhost" "-qtbb" "-fast";
    // The driver gives these to clang.
    Nothing  Plain,                          Known  Safe   Tokens   Hidden  => "--intel" "-fveclib=SVML";
    Joined   Target,                         Known  Safe   Tokens   Hidden  => "-xCORE-" "-xCOMMON-" "-xAVX" "-xSSE"
        "-ax" "-qmkl" "-qopenmp" "-fiopenmp";
    Equals   Plain,                          Known  Unsafe Comments Hidden  => "-fp-model";
    Joined   Plain,                          Known  Unsafe Comments Hidden  => "-qopt-" "-qno-";
    Nothing  Plain,                          Known  Unsafe Comments Any     => "-ipo";
    // Releases differ in which report files they write.
    Joined   UNKNOWN                         => "-qopt-report";
};

// It refuses to print its intermediate code, by which a PCH of ours is checked.
const QUIRKS: Quirks = Quirks {
    vector_report: &["-qopt-report"],
    adds_flags: true,
    our_pch: None,
    gains_from_allocator: false,
    ..clang::QUIRKS
};

pub struct Intel;

impl Rules for Intel {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        clang::split(FLAGS, words, files)
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        if invocation.language.has_device_passes() {
            return Err(Reason::Language.with(&invocation.source));
        }
        // Its debug information has the command line, even under `-gno-record-command-line`.
        Ok(Toolchain { describes_command: true, ..Clang.probe(invocation)? })
    }

    fn list_command(&self, invocation: &Invocation, depfile: &[u8]) -> Command {
        Clang.list_command(invocation, depfile)
    }
}
