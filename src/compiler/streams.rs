//! Arguments that name a pipe or a device. What is read from one is gone, so such a command must run once, and bare.

use super::{Arg, Role};
use crate::bytes::{as_path, names_descriptor};
use crate::reason::{Declined, Reason};
use bstr::ByteSlice;

/// Declines unless every file that the arguments may name is a regular file, a folder, absent or `/dev/null`.
pub fn check_streams<'a>(args: impl Iterator<Item = &'a Arg>) -> Result<(), Declined> {
    for arg in args.filter(|arg| !matches!(arg.role, Role::Define | Role::Undefine | Role::Search(_))) {
        // A value may be a list for another program, as in `-Wl,-T,FILE` or `-Wl,--version-script=FILE`.
        let items = arg.value.split(|byte| b",=@ ".contains(byte)).filter(|item| item.len() < arg.value.len());
        if let Some(path) = items.chain([arg.value.as_slice()]).find(|item| is_stream(without_flag(item))) {
            let reason = if matches!(arg.role, Role::Output | Role::Dep(_)) { Reason::Output } else { Reason::Stdin };
            return Err(reason.with(path.as_bstr()));
        }
    }
    Ok(())
}

/// The path in an item such as `-T/dev/stdin`.
fn without_flag(item: &[u8]) -> &[u8] {
    if item.starts_with(b"-") { &item[item.find_byte(b'/').unwrap_or(item.len())..] } else { item }
}

fn is_stream(path: &[u8]) -> bool {
    let is_special = || as_path(path).metadata().is_ok_and(|status| !status.is_file() && !status.is_dir());
    names_descriptor(path) || !path.is_empty() && path != b"/dev/null" && is_special()
}
