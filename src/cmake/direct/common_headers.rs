//! The headers that a generator's sources all start with.
//!
//! The launcher precompiles them once it has seen them three times. Two builds from one generator
//! are as good a sign, and come a few programs earlier.

use crate::bytes::as_path;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// A background job: precompile these headers for compiles like this one.
#[derive(Serialize, Deserialize)]
pub struct CommonHeaders {
    pub tree: BString,
    pub compile: Vec<BString>,
    /// Each name is that of an `#include <name>`.
    pub names: Vec<BString>,
}

impl CommonHeaders {
    pub const JOB: &str = "cmake-headers";
}

/// A misreading costs only a PCH that no compile takes.
pub(super) fn leading_names(source: &[u8]) -> Vec<BString> {
    let text = std::fs::read(as_path(source)).unwrap_or_default();
    let is_comment = |line: &[u8]| line.starts_with(b"//") || line.starts_with(b"/*") && line.ends_with(b"*/");
    let lines = text.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty() && !is_comment(line));
    lines.map_while(|line| Some(line.strip_prefix(b"#include <")?.strip_suffix(b">")?.into())).collect()
}
