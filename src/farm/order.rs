//! What the launcher and its copy on a worker tell each other. Both are one binary, so the format may change freely.

use crate::process::{Environment, Finished};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

/// The first argument of the launcher on a worker. The command's own arguments follow.
pub const WORKER_FLAG: &str = "--farm-worker";
/// This folder in the input root holds the launcher, its libraries and the order.
pub const OWN_FOLDER: &str = ".sdfg-launch";
pub const ORDER: &str = "order";
/// Some servers hide the input root's `/tmp` below their own. So its files travel in our folder, under this name.
pub const TMP: &str = "tmp";
/// The action's only output, in the input root.
pub const REPORT: &str = "sdfg-launch-report";

#[derive(Default, Serialize, Deserialize)]
pub struct Order {
    /// Without a program, the worker only shows that it could run one.
    pub program: Option<BString>,
    pub folder: BString,
    pub environment: Environment,
    pub outputs: Vec<BString>,
    /// Each is a path and its target. Servers refuse links that are absolute or lead upwards, so the worker makes all.
    pub links: Vec<[BString; 2]>,
    pub own_files: Vec<OwnFile>,
    /// The widths of stdin and stderr, for each that is a terminal.
    pub terminals: [Option<u16>; 2],
    pub watches_time_zone: bool,
}

/// A file that needs an inode and a time of its own. A server may give equal files one inode, and any time.
#[derive(Serialize, Deserialize)]
pub struct OwnFile {
    /// On the user's machine, all of these paths lead to one file.
    pub paths: Vec<BString>,
    pub modified_seconds: i64,
}

/// What came of a command on a worker.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The contents of each output, if it was written.
    pub outputs: Vec<Option<BString>>,
    pub status: i32,
    pub stdout: BString,
    pub stderr: BString,
    pub cpu: Duration,
    pub loaded_time_zone: bool,
    /// The worker could not give the command the terminal that it would have had here.
    pub lacked_terminal: bool,
    /// The server only changed into the input root, so the worker had to make that `/`.
    pub needed_namespace: bool,
}

impl Report {
    pub fn finished(&self) -> Finished {
        let (stdout, stderr) = (self.stdout.to_vec(), self.stderr.to_vec());
        Finished { status: ExitStatus::from_raw(self.status), stdout, stderr, cpu: self.cpu, ..Finished::default() }
    }

    pub(super) fn encode(&self) -> anyhow::Result<Vec<u8>> {
        Ok(zstd::bulk::compress(&postcard::to_stdvec(self)?, 1)?)
    }

    pub(super) fn decode(packed: &[u8]) -> anyhow::Result<Self> {
        const MAX_BYTES: u64 = 4 << 30;
        let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().filter(|&size| size <= MAX_BYTES);
        let size = size.ok_or_else(|| anyhow::anyhow!("it has no size, or is too large"))?;
        Ok(postcard::from_bytes(&zstd::bulk::decompress(packed, size as usize)?)?)
    }
}
