//! A folder for one user on one host, for what must not lie in a cache folder that others share.

use crate::bytes::as_bytes;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// This user's own folder in `parent`, where anybody may write. If somebody else has taken its usual
/// name, it gets a random suffix, and later calls find it by its owner.
pub(super) fn private_folder(parent: &Path) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let is_private = |path: &Path| {
        path.symlink_metadata()
            .is_ok_and(|status| status.is_dir() && status.uid() == user && status.mode() & 0o022 == 0)
    };
    let usual = parent.join(format!("sdfg-launch-{user}"));
    let _ = DirBuilder::new().mode(0o700).create(&usual);
    if is_private(&usual) {
        return Ok(usual);
    }
    let prefix = format!("sdfg-launch-{user}-");
    // Processes that each made one at the same moment agree on the first by name.
    let find = || {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let named = entries.filter(|entry| as_bytes(&entry.file_name()).starts_with(prefix.as_bytes()));
        named.map(|entry| entry.path()).filter(|path| is_private(path)).min()
    };
    if let Some(found) = find() {
        return Ok(found);
    }
    let made =
        tempfile::Builder::new().prefix(&prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    log::warn!("{} is not private to this user, so {} takes its place", usual.display(), made.path().display());
    let found = find().ok_or_else(|| io::Error::other(format!("{} keeps no folder private", parent.display())))?;
    let _ = made.keep();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_somebody_else_has_taken_is_avoided_for_good() {
        let user = rustix::process::geteuid();
        let mut squats: Vec<fn(&Path) -> io::Result<()>> =
            vec![|path| fs::write(path, ""), |path| std::os::unix::fs::symlink(".", path), |path| {
                fs::create_dir(path).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o777)))
            }];
        if user.is_root() {
            squats.push(|path| fs::create_dir(path).and_then(|()| std::os::unix::fs::chown(path, Some(65534), None)));
        }
        for squat in squats {
            let parent = tempfile::tempdir().unwrap();
            let taken = ["", "-0"].map(|suffix| parent.path().join(format!("sdfg-launch-{}{suffix}", user.as_raw())));
            taken.iter().for_each(|path| squat(path).unwrap());
            let ours = private_folder(parent.path()).unwrap();
            assert!(!taken.contains(&ours) && ours.metadata().unwrap().mode() & 0o777 == 0o700);
            assert_eq!(private_folder(parent.path()).unwrap(), ours);
        }
    }
}
