//! hipcc on the AMD platform: a script before clang that compiles C++ sources as HIP.

use super::clang::{self, Clang};
use super::{Fails, Quirks, Rules};
use crate::bytes::{AnyOf, as_bytes, as_path, join};
use crate::compiler::flags::{Flag, Role, table};
use crate::compiler::response::ResponseFiles;
use crate::compiler::{Arg, Invocation, Language, Steps, Toolchain};
use crate::config::Config;
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

/// With this variable set, hipcc prints the command that it runs.
pub const VERBOSE: &str = "HIPCC_VERBOSE";
pub const SIGN: &str = "hipcc-cmd:";

#[rustfmt::skip]
const FLAGS: &[Flag] = table! {
    Nothing  Role::Action("o"),              Known  Safe   Tokens   Hidden  => "--genco";
    Joined   Role::Target,                   Known  Safe   Tokens   Hidden  => "--hipcc-"
        "--amdhsa-code-object-version=";
};

#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    VERBOSE, "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "HCC_AMDGPU_TARGET", "HIP_USE_PERL_SCRIPTS",
    "HIP_PLATFORM", "HIP_COMPILER", "HIP_RUNTIME", "HIP_PATH", "HIP_CLANG_PATH", "HIP_CLANG_LAUNCHER",
    "HIP_LIB_PATH", "HIP_ROCCLR_HOME", "HIP_COMPILE_CXX_AS_HIP", "HIP_CLANG_HCC_COMPAT_MODE", "HIP_DEVICE_LIB_PATH",
    "ROCM_PATH", "HSA_PATH", "DEVICE_LIB_PATH", "CUDA_PATH",
];

const QUIRKS: Quirks =
    Quirks { variables: VARIABLES, adds_flags: true, our_pch: None, gains_from_allocator: false, ..clang::QUIRKS };

pub struct Hipcc;

impl Rules for Hipcc {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        // It copies a response file to a new temporary name, and does not see the flags inside.
        if let Some(word) = words.iter().find(|word| word.starts_with(b"@")) {
            return Err(Reason::ResponseFile.with(word));
        }
        clang::split(FLAGS, words, files)
    }

    fn language(&self, command: &Command, args: &[Arg], source: &[u8]) -> Option<Language> {
        if args.iter().take_while(|arg| arg.role != Role::Source).any(|arg| arg.role == Role::Language) {
            return None;
        }
        let as_hip = command.environment.get("HIP_COMPILE_CXX_AS_HIP").is_none_or(|switch| switch != "0");
        (as_hip && source.ends_with_any(&[".cpp", ".cxx", ".cc", ".C", ".cu", ".cuh"])).then_some(Language::Hip)
    }

    fn adjust(&self, invocation: &mut Invocation, config: &Config, fails: Fails) -> Result<(), Declined> {
        // It hands the output's name to a shell between double quotes.
        if invocation.output.find_byteset("$`\"\\").is_some() {
            return Err(Reason::Output.with(&invocation.output));
        }
        Clang.adjust(invocation, config, fails)
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        let mut toolchain = Clang.probe(invocation)?;
        if let Some(home) = as_path(&invocation.command.program).canonicalize()?.parent() {
            let beside =
                ["hipcc.pl", "hipcc.bin", "hipvars.pm", ".hipVersion", "../lib/.hipInfo", "../share/hip/version"];
            toolchain.watched.extend(beside.map(|name| join(as_bytes(home), name.as_bytes())));
        }
        Ok(toolchain)
    }

    /// A look costs a quarter of a second. hipcc itself goes by its variables and its files, unless
    /// it must ask which GPUs are plugged in.
    fn per_call_fingerprint(&self, invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        let is_target = |arg: &&Arg| matches!(arg.name, "--offload-arch=" | "--amdgpu-target=");
        let mut targets = invocation.args.iter().filter(is_target).peekable();
        let named = targets.peek().is_some() || invocation.command.environment.get("HCC_AMDGPU_TARGET").is_some();
        if named && targets.all(|arg| arg.value != "native") {
            return Ok(Vec::new());
        }
        clang::plan(invocation)
    }

    fn steps(&self, invocation: &Invocation, config: &Config, spare_depfile: &[u8]) -> Steps {
        Clang.steps(invocation, config, spare_depfile)
    }

    fn list_command(&self, invocation: &Invocation, depfile: &[u8]) -> Command {
        Clang.list_command(invocation, depfile)
    }

    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<Command>> {
        Clang.preprocess(invocation)
    }
}
