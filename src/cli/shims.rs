//! `shims`: links to this program under the names of the tools that it stands in for.

use super::run::names::gets_link;
use crate::bytes::{as_bytes, as_path, paths_in, shell_line, split_path};
use crate::process::{find_program, is_launcher, path_folders};
use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Create links in DIR for every compiler on PATH, and for ar and cmake; then put DIR first on PATH
#[derive(clap::Args)]
pub struct Args {
    /// A folder for the links alone
    dir: PathBuf,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        let names = installed_tools();
        create(&self.dir, &names)?;
        writeln!(out, "Linked {}.", bstr::join(", ", &names).as_bstr())?;
        let dir = std::path::absolute(&self.dir)?;
        writeln!(out, "To use them: export PATH={}:\"$PATH\"", shell_line([as_bytes(&dir)]))?;
        Ok(0)
    }
}

/// Only tools that exist get a link: a build that finds `clang` on PATH will try to use it.
pub fn installed_tools() -> BTreeSet<BString> {
    let files = path_folders().into_iter().flat_map(|folder| paths_in(&folder));
    let names: BTreeSet<BString> = files.map(|file| split_path(&file).1.into()).collect();
    names.into_iter().filter(|name| gets_link(name) && find_program(name).is_some()).collect()
}

pub fn create(dir: &Path, names: &BTreeSet<BString>) -> Result<()> {
    let launcher = std::env::current_exe()?;
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    for link in names.iter().map(|name| dir.join(as_path(name))) {
        if link.read_link().is_ok_and(|target| target == launcher) {
            continue;
        }
        if link.symlink_metadata().is_ok() && !(link.is_symlink() && is_launcher(&link)) {
            bail!("{} exists and is not a link to sdfg-launch; choose a folder of its own", link.display());
        }
        // By rename, as other builds may be using the old link.
        let new = tempfile::Builder::new().make_in(dir, |new| std::os::unix::fs::symlink(&launcher, new));
        new.and_then(|new| Ok(new.persist(&link)?)).with_context(|| format!("cannot create {}", link.display()))?;
    }
    Ok(())
}
