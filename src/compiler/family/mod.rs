//! The families of compilers. Each is one file, or one folder, that implements `Rules`.

mod clang;
mod clang_config;
mod gcc;
mod hipcc;
mod intel;
pub mod nvcc;
mod nvhpc;
mod offload;
mod repairs;
mod rules;
mod specs;

pub use repairs::{may_need_repair, refuses};
pub use rules::PchLoading;
pub(super) use rules::{Fails, Quirks, Rules};
pub use specs::macros_tested;

use super::ask::ask;
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    Gcc,
    Clang,
    Nvcc,
    Hipcc,
    Intel,
    Nvhpc,
}

impl Family {
    pub(super) fn rules(self) -> &'static dyn Rules {
        match self {
            Self::Gcc => &gcc::Gcc,
            Self::Clang => &clang::Clang,
            Self::Nvcc => &nvcc::Nvcc,
            Self::Hipcc => &hipcc::Hipcc,
            Self::Intel => &intel::Intel,
            Self::Nvhpc => &nvhpc::Nvhpc,
        }
    }

    pub fn gains_from_allocator(self) -> bool {
        self.rules().quirks().gains_from_allocator
    }

    /// Tells the family by its predefined macros. `compiler` is started, so its file must have shown that it is one.
    pub fn probe(compiler: &Command) -> Result<Self, Declined> {
        let compiler = compiler.without_args();
        let answer = ask(compiler.clone().args(["-E", "-dM", "-v", "-x", "c", "/dev/null"]).env(hipcc::VERBOSE, "1"))?;
        let defines = |name: &str| answer.status.success() && answer.stdout.contains_str(format!("#define {name} "));
        let family = if answer.stdout.contains_str(hipcc::SIGN) {
            // On NVIDIA's platform it stands before nvcc.
            if !defines("__clang__") {
                return Err(Reason::Wrapper.with(&compiler.program));
            }
            Family::Hipcc
        } else if defines("__NVCOMPILER") {
            Family::Nvhpc
        } else if defines("__INTEL_LLVM_COMPILER") {
            Family::Intel
        } else if defines("__clang__") || answer.stderr.contains_str("flang version") {
            Family::Clang
        } else if defines("__GNUC__") && !defines("__NVCC__") && !defines("__INTEL_COMPILER") {
            Family::Gcc
        } else if ask(compiler.clone().args(["--version"]))?.stdout.contains_str("Cuda compilation tools") {
            Family::Nvcc
        } else {
            return Err(Reason::Compiler.with(&compiler.program));
        };
        Ok(family)
    }
}
