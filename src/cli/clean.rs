//! `clean`: trimming or emptying the cache.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use std::io::Write;

/// Trim the cache to max_size, and remove what killed processes left behind
#[derive(clap::Args)]
pub struct Args {
    /// Remove every result and precompiled header; settings, statistics and shims stay
    #[arg(long)]
    all: bool,
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        let (_, store) = super::open_here()?;
        let failure = || format!("cannot clean {}", store.folder.dir().display());
        let before = store.usage().with_context(failure)?.size;
        if self.all {
            store.remove_all().with_context(failure)?;
        }
        let after = store.rescan().with_context(failure)?.size;
        writeln!(out, "Freed {}; the cache holds {}.", ByteSize(before.saturating_sub(after)), ByteSize(after))?;
        Ok(0)
    }
}
