//! What is known of environment variables by their names.

use bstr::ByteSlice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Shells and the launcher set it anew for each command.
    Never,
    /// It makes a compiler write files, or changes its flags behind our back.
    Refused,
    /// It names folders of headers, and is in a compile's key.
    Include,
    /// It changes what a compiler does in another way, and is in the key too.
    Compiler,
    /// It steers a driver. Its effect shows in the driver's plan, unless the family has it in the key.
    Driver,
    /// It is for linkers and archivers.
    Linker,
    /// It changes how messages look, and nothing else.
    Messages,
    /// It does so only on a terminal.
    Terminal,
    /// It differs between users, and changes no result of a compiler or linker. It may steer a build tool.
    User,
    /// It tells jobs and sessions apart, or is a credential. No tool that is known reads it.
    Session,
}

/// A `*` at either end of a name stands for any text. A whole name goes before such a pattern, and otherwise the first
/// row that matches counts. A test logs what the real tools read, and fails on a name that would go unnoticed.
const TABLE: &[(Purpose, &str)] = &[
    (Purpose::Never, "_ PWD OLDPWD SHLVL CCACHE_DISABLE SDFG_*"),
    (
        Purpose::Refused,
        "DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES GCC_COMPARE_DEBUG CCC_OVERRIDE_OPTIONS CCC_ADD_ARGS CC_PRINT_* CC_LOG_* \
         EXPERIMENTAL_SARIF_SOCKET FORCE_CLANG_DIAGNOSTICS_CRASH CXX_MODULE_MAPPER LLVM_OVERRIDE_PRODUCER \
         GCC_DIAGNOSTICS_LOG AS_SECURE_LOG_FILE DUMP_KNOBS_TO_FILE NVVMCCWIZ NVVM_IR_VER_CHK EDG_MODULES_PATH \
         FORCE_LLD_DIAGNOSTICS_CRASH LIBCTF_DEBUG",
    ),
    (Purpose::Include, "CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH"),
    (Purpose::Compiler, "GCC_EXEC_PREFIX COMPILER_PATH SDKROOT MACOSX_DEPLOYMENT_TARGET"),
    (
        Purpose::Driver,
        "PATH LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT XDG_CONFIG_HOME CLANG_NO_DEFAULT_CONFIG CLANG_CONFIG_PATH GCC_ROOT G++_ROOT \
         BINUTILS_ROOT RC_DEBUG_OPTIONS RC_DEBUG_PREFIX_MAP OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH CONDA_BUILD_SYSROOT \
         DEB_BUILD_OPTIONS \
         CUDA_PATH CICC_PATH TOP NVVMIR_LIBRARY_DIR LLVMC_FLAGS LLVMDIS_FLAGS NVASM_FLAGS NVDISASM_FLAGS _HERE_ \
         _NVVM_BRANCH_ _SPACE_ _TARGET_DIR_ _TARGET_SIZE_ compiler-bindir NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN \
         INCLUDES SYSTEM_INCLUDES CUDAFE_FLAGS PTXAS_FLAGS NVVM_FLAGS OCG_FLAGS NV_NVVM_VERSION EDG_BASE USR_INCLUDE \
         HIPCC_VERBOSE HIPCC_COMPILE_FLAGS_APPEND HIPCC_LINK_FLAGS_APPEND HCC_AMDGPU_TARGET HIP_USE_PERL_SCRIPTS \
         HIP_PLATFORM HIP_COMPILER HIP_RUNTIME HIP_PATH HIP_CLANG_PATH HIP_CLANG_LAUNCHER HIP_LIB_PATH HIP_ROCCLR_HOME \
         HIP_COMPILE_CXX_AS_HIP HIP_CLANG_HCC_COMPAT_MODE HIP_DEVICE_LIB_PATH ROCM_PATH HSA_PATH DEVICE_LIB_PATH \
         CL INCLUDE ICXCFG ICPXCFG GCCROOT CMPLRLIB MKLROOT TBBROOT IPPROOT IPPCRYPTOROOT DAALROOT PSTLROOT",
    ),
    (
        Purpose::Linker,
        "LIBRARY_PATH LPATH LD_RUN_PATH SOURCE_DATE_EPOCH ZERO_AR_DATE GNUTARGET LDEMULATION POSIXLY_CORRECT LIBRARIES \
         NVLINK_FLAGS LLD_VERSION LIB LINK MAKE",
    ),
    (
        Purpose::Messages,
        "LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES GCC_COLORS GCC_URLS TERM_URLS NO_COLOR GCC_EXTRA_DIAGNOSTIC_OUTPUT",
    ),
    (Purpose::Terminal, "TERM COLORTERM COLUMNS"),
    (
        Purpose::User,
        "HOME USER LOGNAME SHELL CI TMPDIR TMP TEMP TEMPDIR TZ TZDIR NOCOLOR MAKEFLAGS MFLAGS MAKELEVEL LC_* XDG_* \
         MALLOC_* MIMALLOC_* GLIBC_TUNABLES GLIBCXX_TUNABLES LLVM_SYMBOLIZER_PATH OMP_* KMP_* CUDA_ARCH *_VERSION",
    ),
    (
        Purpose::Session,
        "HOSTNAME SSH_* TMUX* STY WINDOW WINDOWID XDG_SESSION_ID DBUS_SESSION_* INVOCATION_ID JOURNAL_STREAM VSCODE_* \
         JPY_* PYTEST_* HYPERFINE_* MAKE_TERMOUT MAKE_TERMERR SLURM_* PBS_* LSB_* PMI_* PMIX_* OMPI_COMM_WORLD_* \
         OMPI_MCA_* GITHUB_* RUNNER_* ACTIONS_* CI_* GITLAB_* BUILDKITE_* CIRCLE_* TRAVIS_* DRONE_* JENKINS_* HUDSON_* \
         BUILD_NUMBER BUILD_ID BUILD_TAG BUILD_URL BUILD_DISPLAY_NAME JOB_NAME JOB_ID JOB_URL NODE_NAME EXECUTOR_NUMBER \
         BRANCH_NAME GIT_COMMIT GIT_BRANCH GIT_PREVIOUS_* *_TOKEN *_SECRET *PASSWORD *_ACCESS_KEY *_API_KEY \
         PIP_BUILD_TRACKER UV_INTERNAL__* _PYPROJECT_HOOKS_* *_PROXY *_proxy SSL_* OPENSSL_* CURL_*",
    ),
];

/// Make and CMake put such names together as they run, so not finding one in them proves nothing.
const OF_BUILD_TOOLS: &str = "\
    LD_* LC_* GLIBC_* MALLOC_* BASH_* CMAKE_* MAKE* NINJA_* GCC_* CC_* CCC_* CLANG_* LLVM_* NVCC_* CUDA* HIP* ROCM_* \
    *PATH *FLAGS *ROOT *DIR *HOME LANG* TZ OUTPUT_CHARSET";

/// Builds set these, and compilers hold them as keywords or as the ends of other strings.
const PLAIN_WORDS: &str = "\
    ARCHITECTURE BACKEND BRANCH BUILD CHANNEL COMMIT COMPILER CONFIG CONFIGURATION CONTEXT DEBUG DEFAULT DEVICE DISPLAY \
    DOMAIN EDITOR ENVIRONMENT FEATURES FLAGS FORCE GROUP HOSTTYPE IMAGE INSTALL LABEL LEVEL MACHINE MODULE NAMESPACE \
    OPTIONS OUTPUT PACKAGE PLATFORM PREFIX PROFILE PROJECT PYTHON RANLIB REGION RELEASE REVISION SECRET SESSION SHARED \
    SOURCE STAGE STATIC STRIP SYSTEM TARGET THREADS TIMEOUT TOKEN TOOLCHAIN VARIANT VENDOR VERBOSE VERSION WORKSPACE";

/// The table in a form that is quick to ask, since every hit asks it about every variable.
struct Index {
    whole: foldhash::HashMap<&'static [u8], Purpose>,
    patterns: Vec<(&'static str, Purpose)>,
}

static INDEX: std::sync::LazyLock<Index> = std::sync::LazyLock::new(|| {
    let rows = TABLE.iter().flat_map(|(purpose, names)| names.split(' ').map(|name| (name, *purpose)));
    let (patterns, whole): (Vec<_>, Vec<_>) = rows.partition(|(name, _)| name.starts_with('*') || name.ends_with('*'));
    Index { whole: whole.into_iter().map(|(name, purpose)| (name.as_bytes(), purpose)).collect(), patterns }
});

impl Purpose {
    pub fn of(name: &[u8]) -> Option<Self> {
        let by_pattern = || INDEX.patterns.iter().find(|(pattern, _)| matches(pattern, name)).map(|(_, it)| *it);
        INDEX.whole.get(name).copied().or_else(by_pattern)
    }

    /// The names in its row. Keys depend on their order.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        TABLE.iter().filter(move |(purpose, _)| *purpose == self).flat_map(|(_, names)| names.split(' '))
    }
}

pub(super) fn is_of_build_tools(name: &[u8]) -> bool {
    OF_BUILD_TOOLS.split(' ').any(|pattern| matches(pattern, name))
}

pub(super) fn is_new_in_each_job(name: &[u8]) -> bool {
    ["TMP*", "TEMP*", "MAKE*", "MFLAGS"].iter().any(|pattern| matches(pattern, name))
}

/// Whether finding this name in a compiler says nothing, since a compiler holds a dictionary of such words.
pub(super) fn is_plain_word(name: &[u8]) -> bool {
    let is_listed = || PLAIN_WORDS.split(' ').any(|word| word.as_bytes() == name);
    !name.contains(&b'_') && (name.len() < 5 || name.iter().any(u8::is_ascii_lowercase) || is_listed())
}

fn matches(pattern: &str, name: &[u8]) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with_str(end),
        (_, Some(start)) => name.starts_with_str(start),
        _ => name == pattern.as_bytes(),
    }
}
