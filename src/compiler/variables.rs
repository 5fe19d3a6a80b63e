//! The environment variables that a compiler reads.

use super::{Family, Invocation};
use crate::bytes::{as_bytes, variable};
use crate::digest::{Digest, Hasher};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io::IsTerminal;

pub(super) const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

const OTHER_VARIABLES: [&str; 4] = ["GCC_EXEC_PREFIX", "COMPILER_PATH", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"];

// In the lists below, a name that ends in `_` stands for every name that starts so.

/// These make a compiler write files, or change its flags behind our back.
const REFUSED_VARIABLES: &str = "\
    DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES GCC_COMPARE_DEBUG CCC_OVERRIDE_OPTIONS CCC_ADD_ARGS CC_PRINT_ CC_LOG_ \
    EXPERIMENTAL_SARIF_SOCKET FORCE_CLANG_DIAGNOSTICS_CRASH CXX_MODULE_MAPPER LLVM_OVERRIDE_PRODUCER \
    GCC_DIAGNOSTICS_LOG AS_SECURE_LOG_FILE DUMP_KNOBS_TO_FILE NVVMCCWIZ NVVM_IR_VER_CHK EDG_MODULES_PATH \
    FORCE_LLD_DIAGNOSTICS_CRASH LIBCTF_DEBUG";

/// These steer a driver, so their effect shows in its plan. They call for a new probe, and are not in the key.
const DRIVER_VARIABLES: &str = "\
    PATH HOME LD_LIBRARY_PATH LD_PRELOAD XDG_CONFIG_HOME CLANG_ ROCM_ HIP_ CUDA_PATH GCC_ROOT BINUTILS_ROOT RC_DEBUG_ \
    G++_ROOT LLVM_ OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH CONDA_BUILD_SYSROOT DEB_BUILD_OPTIONS CICC_PATH TOP \
    NVVMIR_LIBRARY_DIR LLVMC_FLAGS LLVMDIS_FLAGS NVASM_FLAGS NVDISASM_FLAGS _HERE_ _NVVM_BRANCH_ _SPACE_ _TARGET_ \
    compiler-bindir";

/// What assemblers, linkers and known wrappers read besides.
const TOOL_VARIABLES: &str = "\
    LIBRARY_PATH LPATH SOURCE_DATE_EPOCH ZERO_AR_DATE GNUTARGET LDEMULATION POSIXLY_CORRECT COLLECT_ LD_ LLD_ MOLD_ \
    LIBRARIES NVLINK_FLAGS OMPI_CC OMPI_CXX OMPI_FC OMPI_F77 OMPI_CPPFLAGS OMPI_CFLAGS OMPI_CXXFLAGS OMPI_FCFLAGS \
    OMPI_FFLAGS OMPI_LDFLAGS OMPI_LIBS OMPI_MPICC OMPI_MPICXX OMPI_MPIFC OPAL_ MPICH_ I_MPI_ CRAY_ CRAYPE_ PE_";

#[rustfmt::skip]
const PRESENTATION_VARIABLES: [&str; 10] = [
    "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "GCC_COLORS", "GCC_URLS", "TERM_URLS", "NO_COLOR",
    "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
];
const TERMINAL_VARIABLES: [&str; 3] = ["TERM", "COLORTERM", "COLUMNS"];

/// A traced command has no plan to show the effect of a variable, so its result rests on all of these. The
/// files that the home folder leads to are in its trace.
pub fn traced_variables() -> impl Iterator<Item = &'static str> {
    let of_families = [Family::Nvcc, Family::Hipcc].into_iter().flat_map(|family| family.rules().quirks().variables);
    let listed = INCLUDE_VARIABLES.iter().chain(&OTHER_VARIABLES).chain(of_families).copied();
    listed
        .chain([DRIVER_VARIABLES, TOOL_VARIABLES].into_iter().flat_map(|list| list.split(' ')))
        .filter(|name| *name != "HOME")
}

/// Whether the launcher does something about this variable. The tests ask it of each one that a compiler reads.
pub fn is_known_variable(name: &str) -> bool {
    let others = PRESENTATION_VARIABLES.into_iter().chain(TERMINAL_VARIABLES).chain(REFUSED_VARIABLES.split(' '));
    traced_variables().chain(others).chain(["HOME", "NOCOLOR"]).any(|entry| stands_for(entry, name.as_bytes()))
}

fn stands_for(entry: &str, name: &[u8]) -> bool {
    name == entry.as_bytes() || entry.ends_with('_') && name.starts_with(entry.as_bytes())
}

/// Each variable of ours that `list` names, with its value.
fn set_variables(list: &'static str) -> impl Iterator<Item = (BString, BString)> {
    let entries: Vec<&str> = list.split(' ').collect();
    let is_listed = move |name: &[u8]| entries.iter().any(|entry| stands_for(entry, name));
    let listed = std::env::vars_os().filter(move |(name, _)| is_listed(as_bytes(name)));
    listed.map(|(name, value)| (as_bytes(&name).into(), as_bytes(&value).into()))
}

pub(super) fn refused_variables() -> impl Iterator<Item = BString> {
    set_variables(REFUSED_VARIABLES).map(|(name, _)| name)
}

pub fn check_variables() -> Result<(), Declined> {
    refused_variables().next().map_or(Ok(()), |name| Err(Reason::Variable.with(name)))
}

/// Names and values in turn.
pub(super) fn driver_variables() -> Vec<BString> {
    let sorted: std::collections::BTreeMap<_, _> = set_variables(DRIVER_VARIABLES).collect();
    sorted.into_iter().flat_map(<[BString; 2]>::from).collect()
}

/// A digest of what changes how diagnostics look, and nothing else.
pub fn presentation() -> Digest {
    let on_terminal: &[&str] = if std::io::stderr().is_terminal() { &TERMINAL_VARIABLES } else { &[] };
    let mut hasher = Hasher::new("presentation");
    hasher.add_all(PRESENTATION_VARIABLES.iter().chain(on_terminal).map(|name| format!("{:?}", variable(name))));
    if !on_terminal.is_empty() {
        // Only nvcc reads this one.
        variable("NOCOLOR").inspect(|value| _ = hasher.add(value));
        // gcc takes the width from stdin, clang from stderr.
        let sizes = [rustix::termios::tcgetwinsize(std::io::stdin()), rustix::termios::tcgetwinsize(std::io::stderr())];
        hasher.add_all(sizes.map(|size| size.map_or(0, |size| size.ws_col).to_le_bytes()));
    }
    hasher.finish()
}

impl Invocation {
    /// The variables that are set and can change the outputs.
    pub fn variables(&self) -> Vec<(String, BString)> {
        let names = INCLUDE_VARIABLES.iter().chain(&OTHER_VARIABLES).chain(self.quirks().variables);
        // A valid date matters only to code that reads the clock, and is then a fact of its result.
        let bad_epoch = variable("SOURCE_DATE_EPOCH").is_some_and(|epoch| epoch.to_str_lossy().parse::<u32>().is_err());
        let names = names.copied().chain(bad_epoch.then_some("SOURCE_DATE_EPOCH"));
        names.filter_map(|name| Some((name.to_owned(), variable(name)?))).collect()
    }
}
