//! `clean`: trimming or emptying the cache.

use crate::explain::text::count;
use anyhow::{Context, Result};
use bytesize::ByteSize;
use std::io::Write;
use std::time::Duration;

/// Trim the cache to max_size, end waiting CUDA front ends, and remove what killed processes left behind
#[derive(clap::Args)]
pub struct Args {
    /// Remove every result and precompiled header; settings, statistics and shims stay
    #[arg(long)]
    pub all: bool,
    /// Also remove what has not been used for this long, such as 30d or 12h
    #[arg(long, alias = "evict-older-than", value_name = "AGE", value_parser = parse_age, conflicts_with = "all")]
    pub older_than: Option<Duration>,
}

pub fn parse_age(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).ok().with_context(|| format!("`{text}` is not an age such as 30d, 12h or 600s"))
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        let (_, store) = super::open_here()?;
        let failure = || format!("cannot clean {}", store.folder.dir().display());
        let ended = crate::cuda::waiting::end_all(&store.folder);
        if ended > 0 {
            writeln!(out, "Ended {}.", count(ended, "waiting CUDA front end"))?;
        }
        let before = store.usage().with_context(failure)?.size;
        if self.all {
            store.remove_all().with_context(failure)?;
        }
        if let Some(age) = self.older_than {
            store.remove_unused_for(age);
        }
        let after = store.rescan().with_context(failure)?.size;
        writeln!(out, "Freed {}; the cache holds {}.", ByteSize(before.saturating_sub(after)), ByteSize(after))?;
        Ok(0)
    }
}
