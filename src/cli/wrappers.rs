//! `wrappers`: the files of `wrappers/`, for installs that deliver only the program.

use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

macro_rules! wrapper {
    ($name:literal, $mode:literal) => {
        ($name, $mode, include_str!(concat!("../../wrappers/", $name)))
    };
}

const WRAPPERS: [(&str, u32, &str); 3] =
    [wrapper!("SdfgLaunch.cmake", 0o666), wrapper!("SdfgLaunchHeaders.cmake", 0o666), wrapper!("nvcc_wrapper", 0o777)];

/// Write the CMake includes and the nvcc_wrapper script to DIR
#[derive(clap::Args)]
pub struct Args {
    /// Such as your project's cmake folder
    dir: PathBuf,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        std::fs::create_dir_all(&self.dir).with_context(|| format!("cannot create {}", self.dir.display()))?;
        for (name, mode, text) in WRAPPERS {
            let path = self.dir.join(name);
            if let Ok(old) = std::fs::read(&path) {
                ensure!(old == text.as_bytes(), "{} exists and differs; move it away first", path.display());
            } else {
                let file = std::fs::File::options().write(true).create_new(true).mode(mode).open(&path);
                file.and_then(|mut file| file.write_all(text.as_bytes()))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            writeln!(out, "{}", path.display())?;
        }
        Ok(0)
    }
}
