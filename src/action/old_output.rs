//! An output that is there already. One tool writes into it and another replaces it, and for most files nobody can tell
//! which has happened.

use crate::bytes::{as_bytes, as_path, join, split_path};
use crate::host::umask;
use bstr::ByteSlice;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use std::fs::Metadata;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Whether a new file in its place would have the same links, owner, mode and attributes. The permission to execute
/// does not count for a `program`, which gets it from the linker either way.
pub fn is_like_new_file(path: &[u8], status: &Metadata, program: bool) -> bool {
    if !status.is_file() || status.nlink() != 1 {
        return false;
    }
    let mode_bits = if program { 0o7666 } else { 0o7777 };
    let rights = |status: &Metadata| (status.uid(), status.gid(), status.mode() & mode_bits);
    let (folder, own_attributes) = (join(split_path(path).0, b"."), attributes(as_path(path)));
    let usual_rights = (geteuid().as_raw(), getegid().as_raw(), 0o666 & !umask());
    if rights(status) == usual_rights && own_attributes.is_empty() && !passes_on_rights(as_path(&folder)) {
        return true;
    }
    // The folder or the file system may have the last word, so only a new file shows what one gets.
    let mut builder = tempfile::Builder::new();
    let new = builder.prefix(".sdfg-launch-").permissions(PermissionsExt::from_mode(0o666));
    let Ok(new) = new.tempfile_in(as_path(&folder)) else { return false };
    new.as_file().metadata().is_ok_and(|new| rights(&new) == rights(status))
        && (program || attributes(new.path()) == own_attributes)
}

/// Whether new files in it get its group or its default ACL.
fn passes_on_rights(folder: &Path) -> bool {
    folder.metadata().map_or(true, |status| Mode::from_raw_mode(status.mode() as _).contains(Mode::SGID))
        || rustix::fs::getxattr(folder, "system.posix_acl_default", &mut [0u8; 0]).is_ok()
}

/// The extended attributes with their values, which include the ACL. The labels of security modules are left out, as
/// every file has them.
fn attributes(path: &Path) -> Vec<(Vec<u8>, Vec<u8>)> {
    let read = |get: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let mut bytes = [0; 1024];
        match get(&mut bytes) {
            Ok(length) => bytes[..length].to_vec(),
            // The path stands for what is too long, so that it equals no other file's.
            Err(Errno::RANGE) => as_bytes(path).to_vec(),
            Err(_) => Vec::new(),
        }
    };
    let names = read(&|buffer| rustix::fs::listxattr(path, buffer));
    let names = names.split_str("\0").filter(|name| !name.is_empty() && !name.starts_with(b"security."));
    names.map(|name| (name.to_vec(), read(&|buffer| rustix::fs::getxattr(path, name, buffer)))).collect()
}
