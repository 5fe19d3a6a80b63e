//! The macros that NVRTC starts with.

use super::flags::{Architecture, Flags};
use crate::bytes::{as_bytes, as_path, join, variable};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};

/// The version of CUDA whose NVRTC will compile the bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl std::str::FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut numbers = text.split('.').map(|number| number.parse::<u8>().ok().map(u32::from));
        let version = numbers.next().flatten().zip(numbers.next().unwrap_or(Some(0)));
        version.map(|(major, minor)| Self { major, minor }).context("expected a version such as 12.6")
    }
}

impl Version {
    /// That of the first toolkit among the search folders, under CUDA_HOME or CUDA_PATH, around
    /// nvcc, or in /usr/local/cuda. 13.0 if there is none.
    pub fn detect(folders: &[BString]) -> Self {
        let nvcc = crate::process::find_program(b"nvcc").and_then(|nvcc| as_path(&nvcc).canonicalize().ok());
        let around_nvcc = nvcc.as_ref().and_then(|nvcc| Some(as_bytes(nvcc.parent()?.parent()?).into()));
        let roots = [variable("CUDA_HOME"), variable("CUDA_PATH"), around_nvcc, Some("/usr/local/cuda".into())];
        let below = ["include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"];
        let toolkits = roots.into_iter().flatten().flat_map(|root| below.map(|below| join(&root, below.as_bytes())));
        let mut folders = folders.iter().cloned().chain(toolkits);
        folders.find_map(|folder| Self::of_headers(&folder)).unwrap_or(Self { major: 13, minor: 0 })
    }

    fn of_headers(folder: &[u8]) -> Option<Self> {
        let text = std::fs::read(as_path(&join(folder, b"cuda_runtime_api.h"))).ok()?;
        let number = text.split_once_str("#define CUDART_VERSION")?.1.lines().next()?.trim_ascii();
        let number: u32 = number.to_str().ok()?.parse().ok()?;
        Some(Self { major: number / 1000, minor: number % 1000 / 10 })
    }

    pub(super) fn default_architecture(self) -> Architecture {
        Architecture { number: if self.major >= 13 { 75 } else { 52 }, suffix: None }
    }
}

/// Directives that define all that NVRTC and the flags do.
pub(super) fn directives(flags: &Flags, Version { major, minor }: Version, architecture: Architecture) -> Vec<u8> {
    let (cuda, arch) = (major * 1000 + minor * 10, architecture.number * 10);
    let cplusplus = flags.cplusplus.unwrap_or(if major >= 12 { 201703 } else { 201402 });
    let mut macros = vec![
        format!("__cplusplus {cplusplus}L"),
        format!("__CUDACC_VER_MAJOR__ {major}"),
        format!("__CUDACC_VER_MINOR__ {minor}"),
        format!("CUDART_VERSION {cuda}"),
        format!("__CUDA_ARCH__ {arch}"),
    ];
    if architecture.suffix == Some('a') {
        macros.push(format!("__CUDA_ARCH_FEAT_SM{}_ALL 1", architecture.number));
        macros.extend((cuda >= 12090).then(|| format!("__CUDA_ARCH_SPECIFIC__ {arch}")));
    }
    if architecture.suffix.is_some() && cuda >= 12090 {
        macros.push(format!("__CUDA_ARCH_FAMILY_SPECIFIC__ {arch}"));
    }
    let macros: String = macros.iter().map(|definition| format!("#define {definition}\n")).collect();
    [macros.as_bytes(), include_bytes!("predefined.h"), &flags.directives].concat()
}
