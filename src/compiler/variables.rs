//! The environment variables that a compiler reads.

use super::Invocation;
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
    GCC_DIAGNOSTICS_LOG AS_SECURE_LOG_FILE";

/// These steer a driver, so their effect shows in its plan. They call for a new probe, and are not in the key.
const DRIVER_VARIABLES: &str = "\
    PATH HOME LD_LIBRARY_PATH LD_PRELOAD XDG_CONFIG_HOME CLANG_ ROCM_ HIP_ CUDA_PATH GCC_ROOT BINUTILS_ROOT RC_DEBUG_ \
    LLVM_ OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH";

/// Every variable that a compiler, an assembler, a linker or a known wrapper reads. A traced command has no plan
/// to show their effect, so its result rests on all of them.
pub const TOOL_VARIABLES: &str = "\
    PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH LIBRARY_PATH LPATH COMPILER_PATH \
    SDKROOT MACOSX_DEPLOYMENT_TARGET SOURCE_DATE_EPOCH ZERO_AR_DATE GNUTARGET LDEMULATION POSIXLY_CORRECT BINUTILS_ROOT \
    GCC_EXEC_PREFIX GCC_ROOT COLLECT_ LD_ LLD_ MOLD_ CLANG_ LLVM_ RC_DEBUG_ ROCM_ HIP_ HIPCC_ HCC_ HSA_PATH DEVICE_LIB_PATH \
    CUDA_PATH NVCC_ INCLUDES SYSTEM_INCLUDES LIBRARIES CUDAFE_FLAGS PTXAS_FLAGS NVVM_FLAGS OCG_FLAGS NVLINK_FLAGS \
    OMPI_CC OMPI_CXX OMPI_FC OMPI_F77 OMPI_CPPFLAGS OMPI_CFLAGS OMPI_CXXFLAGS OMPI_FCFLAGS OMPI_FFLAGS OMPI_LDFLAGS OMPI_LIBS \
    OMPI_MPICC OMPI_MPICXX OMPI_MPIFC OPAL_ MPICH_ I_MPI_ CRAY_ CRAYPE_ PE_";

/// Each variable of ours that `list` names, with its value.
fn set_variables(list: &'static str) -> impl Iterator<Item = (BString, BString)> {
    let is_listed = move |name: &[u8]| {
        list.split(' ')
            .any(|entry| name == entry.as_bytes() || entry.ends_with('_') && name.starts_with(entry.as_bytes()))
    };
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
    /// The variables that are set and can change the outputs.
    pub fn variables(&self) -> Vec<(String, BString)> {
        let names = INCLUDE_VARIABLES.iter().chain(&OTHER_VARIABLES).chain(self.quirks().variables);
        // A valid date matters only to code that reads the clock, and is then a fact of its result.
        let bad_epoch = variable("SOURCE_DATE_EPOCH").is_some_and(|epoch| epoch.to_str_lossy().parse::<u32>().is_err());
        let names = names.copied().chain(bad_epoch.then_some("SOURCE_DATE_EPOCH"));
        names.filter_map(|name| Some((name.to_owned(), variable(name)?))).collect()
    }
}
