//! The environment variables that a compiler reads.

use super::Invocation;
use crate::bytes::variable;
use crate::digest::{Digest, Hasher};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io::IsTerminal;

pub(super) const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

const OTHER_VARIABLES: [&str; 4] = ["GCC_EXEC_PREFIX", "COMPILER_PATH", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"];

/// These make a compiler write files, or change its flags behind our back.
const REFUSED_VARIABLES: [&str; 8] = [
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_PROC_STAT",
    "CC_LOG_DIAGNOSTICS",
];

/// A digest of what changes how diagnostics look, and nothing else.
pub fn presentation() -> Digest {
    const ALWAYS: [&str; 10] = [
        "LANG",
        "LANGUAGE",
        "LC_ALL",
        "LC_CTYPE",
        "LC_MESSAGES",
        "GCC_COLORS",
        "GCC_URLS",
        "TERM_URLS",
        "NO_COLOR",
        "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
    ];
    let on_terminal: &[&str] = if std::io::stderr().is_terminal() { &["TERM", "COLORTERM", "COLUMNS"] } else { &[] };
    let mut hasher = Hasher::new("presentation");
    hasher.add_all(ALWAYS.iter().chain(on_terminal).map(|name| format!("{:?}", variable(name))));
    if !on_terminal.is_empty() {
        // gcc takes the width from stdin, clang from stderr.
        let sizes = [rustix::termios::tcgetwinsize(std::io::stdin()), rustix::termios::tcgetwinsize(std::io::stderr())];
        hasher.add_all(sizes.map(|size| size.map_or(0, |size| size.ws_col).to_le_bytes()));
    }
    hasher.finish()
}

impl Invocation {
    pub(super) fn check_variables(&self) -> Result<(), Declined> {
        REFUSED_VARIABLES
            .iter()
            .find(|name| variable(name).is_some())
            .map_or(Ok(()), |name| Err(Reason::Variable.with(name)))
    }

    /// The variables that are set and can change the outputs.
    pub fn variables(&self) -> Vec<(String, BString)> {
        let names = INCLUDE_VARIABLES.iter().chain(&OTHER_VARIABLES).chain(self.quirks().variables);
        // A valid date matters only to code that reads the clock, which is never cached.
        let bad_epoch = variable("SOURCE_DATE_EPOCH").is_some_and(|epoch| epoch.to_str_lossy().parse::<u32>().is_err());
        let names = names.copied().chain(bad_epoch.then_some("SOURCE_DATE_EPOCH"));
        names.filter_map(|name| Some((name.to_owned(), variable(name)?))).collect()
    }
}
