//! A first configure: CMake runs with the launcher switched on and its probes served from the cache.

use super::arguments::{Configure, TOOLCHAIN_FILE};
use super::{Done, Shim};
use crate::bytes::{as_bytes, as_path, variable};
use crate::process::{Command, as_shell_finds, is_launcher};

/// Each language with the variable that chooses its compiler, and the usual choice.
const LANGUAGES: [(&str, &str, &str); 4] =
    [("C", "CC", "cc"), ("CXX", "CXX", "c++"), ("CUDA", "CUDACXX", "nvcc"), ("HIP", "HIPCXX", "clang++")];

/// Makes CMake put the launcher before each compiler that it may not reach through a shim.
pub fn switch_launcher_on(mut cmake: Command, request: &Configure) -> Command {
    let Ok(launcher) = std::env::current_exe() else { return cmake };
    let defined = |name: &str| request.definitions.iter().rfind(|(defined, _)| defined == name);
    let is_set = |name: &str| defined(name).is_some() || variable(name).is_some();
    for (language, chooser, usual) in LANGUAGES {
        let setting = format!("CMAKE_{language}_COMPILER_LAUNCHER");
        let chosen = defined(&format!("CMAKE_{language}_COMPILER")).map(|(_, compiler)| compiler.clone());
        let chosen = chosen.or_else(|| variable(chooser)).unwrap_or_else(|| usual.into());
        let is_shim = as_shell_finds(&chosen).is_some_and(|compiler| is_launcher(as_path(&compiler)));
        if (!is_shim || is_set(TOOLCHAIN_FILE)) && !is_set(&setting) {
            cmake = cmake.env(&setting, as_bytes(&launcher));
        }
    }
    cmake
}

/// The error says why CMake has not run.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn run(cmake: &Command, shim: &Shim) -> anyhow::Result<Done> {
    use anyhow::Context;
    let (status, tally) = super::probes::supervise(cmake, shim)
        .context("recording needs ptrace, which a container may forbid and a debugger or strace takes for itself")?;
    Ok(Done { status, sentence: tally.to_string(), saved_ms: tally.saved_ms })
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn run(_: &Command, _: &Shim) -> anyhow::Result<Done> {
    anyhow::bail!("recording needs Linux on x86-64 or AArch64")
}
