//! Which file systems other hosts may share, and where this host keeps what must not lie on one.

use crate::bytes::as_bytes;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// By the magic numbers that `statfs` gives.
#[cfg(target_os = "linux")]
const NETWORK_FILE_SYSTEMS: &[u32] = &[
    0x6969,      // NFS
    0x517b,      // SMB
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
    0x6573_5546, // FUSE, which covers sshfs, GlusterFS, DAOS, JuiceFS, CVMFS and virtiofs
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x00c3_6400, // Ceph
    0xaad7_aaea, // PanFS
    0x1803_1977, // WekaFS
    0x2003_0528, // OrangeFS
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
    0x6163_6673, // ACFS
    0xa501_fcf5, // VxFS
    0xbeef_dead, // StorNext
    0x5346_414f, // OpenAFS
    0x6b41_4653, // kAFS
    0x7375_7245, // Coda
    0x0102_1997, // 9P
    0x786f_4256, // VirtualBox
    0xbacb_acbc, // VMware
    0x7c7c_6673, // Parallels
];

/// Whether `path`, or the nearest folder above it that exists, is on a network file system.
pub fn is_on_network(path: &Path) -> bool {
    path.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok()).is_some_and(|status| is_network(&status))
}

#[cfg(target_os = "linux")]
pub fn is_network(status: &rustix::fs::StatFs) -> bool {
    NETWORK_FILE_SYSTEMS.contains(&(status.f_type as u32))
}

#[cfg(not(target_os = "linux"))]
pub fn is_network(status: &rustix::fs::StatFs) -> bool {
    status.f_flags & libc::MNT_LOCAL as u32 == 0
}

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
