//! clang's log of the headers that it reads, which unlike its depfile covers the device's passes.

use crate::bytes::concat;
use crate::depfile::without_leading_dots;
use crate::process::Command;
use bstr::{BString, ByteSlice};

/// Makes every pass append the headers that it reads to `log`.
pub fn of_all_headers(command: Command, log: &[u8]) -> Command {
    command.env("CC_PRINT_HEADERS", "1").env("CC_PRINT_HEADERS_FILE", log)
}

pub fn of_user_headers(command: Command, log: &[u8]) -> Command {
    command.args([b"-Xclang".as_slice(), b"-header-include-file", b"-Xclang", log])
}

/// The log of `Invocation::list_command`.
pub fn beside(depfile: &[u8]) -> BString {
    concat(&[depfile, b".all-passes"])
}

/// Appends the logged headers that `listed` lacks.
pub fn merge(listed: &mut Vec<BString>, log: &[u8]) {
    let mut known: foldhash::HashSet<BString> = listed.iter().cloned().collect();
    // Names are escaped as in a string literal.
    let names = log.lines().map(|line| without_leading_dots(line).replace("\\\"", "\""));
    listed
        .extend(names.map(|name| BString::from(name.replace("\\\\", "\\"))).filter(|name| known.insert(name.clone())));
}
