//! Where things lie in the cache folder, and who may touch them.
//!
//! ```text
//! v1/entries/ab/<digest>.<kind>   safe to share between hosts
//! v1/tmp/                         entries being written
//! v1/local/                       index, journal, stamps, locks and scratch: one host only
//! ```

use super::private::private_folder;
use crate::bytes::as_bytes;
use crate::digest::Digest;
use crate::host::{is_on_network, umask};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempDir};

const FORMAT: &str = "v1";

#[derive(Clone)]
pub struct Folder {
    dir: PathBuf,
    local: PathBuf,
    shared: bool,
}

/// A lock is held until it is dropped, or until the process dies.
pub struct Lock(pub File);

impl Folder {
    pub(super) fn open(dir: PathBuf, shared: bool) -> io::Result<Self> {
        if !dir.is_absolute() {
            return Err(io::Error::other("there is no home folder; set SDFG_LAUNCH_DIR"));
        } else if umask() & 0o700 != 0 {
            // What we made now would stay closed to all later calls.
            return Err(io::Error::other("the umask takes permissions from a file's own owner"));
        }
        let mut folder = Self { local: dir.join(FORMAT).join("local"), dir, shared };
        refuse_foreign(&folder.dir.join(FORMAT), shared)?;
        if is_on_network(&folder.dir) {
            // SQLite's locks and appends are not safe between hosts.
            let private = private_folder(Path::new("/var/tmp")).or_else(|_| private_folder(Path::new("/tmp")))?;
            let on_this_host = private.join(format!("{:.16}-{FORMAT}", Digest::of(as_bytes(&folder.dir))));
            let on_the_mount = std::mem::replace(&mut folder.local, on_this_host);
            if !folder.local.exists() {
                folder.copy_journal_from(&on_the_mount);
            }
        }
        Ok(folder)
    }

    /// Keeps the statistics of a folder that an earlier release took for local, or that was moved onto a mount.
    fn copy_journal_from(&self, old_local: &Path) {
        for segment in fs::read_dir(old_local.join("journal")).into_iter().flatten().flatten() {
            let copy = self.local.join("journal").join(segment.file_name());
            let _ = self.with_parent(&copy, || fs::copy(segment.path(), &copy));
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder for files that only this host may open.
    pub fn local(&self) -> &Path {
        &self.local
    }

    /// Whether the path is one of ours. The user may keep other files in `dir`.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.local) || path.strip_prefix(&self.dir).is_ok_and(|rest| rest.starts_with(FORMAT))
    }

    pub fn has_entries(&self) -> bool {
        self.dir.join(FORMAT).join("entries").is_dir()
    }

    pub(super) fn shard(&self, first_byte: u8) -> PathBuf {
        self.dir.join(format!("{FORMAT}/entries/{first_byte:02x}"))
    }

    /// The two folders where killed processes leave things.
    pub(super) fn temporary_folders(&self) -> [PathBuf; 2] {
        [self.dir.join(FORMAT).join("tmp"), self.local.join("scratch")]
    }

    /// An empty file that `Store::adopt` can rename into place.
    pub fn temporary_file(&self) -> io::Result<NamedTempFile> {
        let [tmp, _] = self.temporary_folders();
        let file = self.with_parent(&tmp.join("new"), || NamedTempFile::new_in(&tmp))?;
        self.set_file_mode(file.as_file())?;
        Ok(file)
    }

    /// A working folder on local disk. Its name starts with the process id, which tells upkeep
    /// when it is abandoned.
    pub fn scratch(&self) -> io::Result<TempDir> {
        let [_, scratch] = self.temporary_folders();
        self.with_parent(&scratch.join("new"), || {
            TempDir::with_prefix_in(format!("{}-work.", std::process::id()), &scratch)
        })
    }

    /// Opens a file under `local`, and creates it if need be.
    pub fn open_local(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let path = self.local.join(name);
        let file = self.with_parent(&path, || options.create(true).mode(0o600).open(&path))?;
        // This fails for another user's file, whose owner has set the mode already.
        let _ = self.set_file_mode(&file);
        Ok(file)
    }

    /// `None` if another process on this host still holds it after `patience`.
    pub fn lock(&self, name: &str, patience: Duration) -> Option<Lock> {
        let file = self.open_local(&format!("locks/{name}"), File::options().write(true)).ok()?;
        let deadline = Instant::now() + patience;
        while file.try_lock().is_err() {
            if Instant::now() >= deadline {
                return None;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(Lock(file))
    }

    /// The lock that one of the background jobs named `job` holds while it runs.
    pub fn job_slot(&self, job: &str, slot: usize, patience: Duration) -> Option<Lock> {
        self.lock(&format!("job-{job}-{slot}"), patience)
    }

    pub(super) fn set_file_mode(&self, file: &File) -> io::Result<()> {
        if self.shared { file.set_permissions(Permissions::from_mode(0o660)) } else { Ok(()) }
    }

    /// Runs `create`, and again after making the folder of `path` if that was missing.
    pub(super) fn with_parent<T>(&self, path: &Path, mut create: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match (create(), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                self.make_folder(parent)?;
                create()
            }
            (result, _) => result,
        }
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        if !path.starts_with(&self.dir) && !path.starts_with(&self.local) {
            return fs::create_dir_all(path);
        }
        match self.with_parent(path, || DirBuilder::new().mode(0o700).create(path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Ok(()) if self.shared => fs::set_permissions(path, Permissions::from_mode(0o2770)),
            result => result,
        }
    }
}

/// Whoever can write to the cache decides what gets linked.
fn refuse_foreign(path: &Path, shared: bool) -> io::Result<()> {
    let Ok(status) = path.symlink_metadata() else { return Ok(()) };
    let owner_is_trusted = shared || [0, rustix::process::geteuid().as_raw()].contains(&status.uid());
    if owner_is_trusted && (status.is_symlink() || status.mode() & 0o002 == 0) {
        return Ok(());
    }
    let problem = if owner_is_trusted {
        "anybody can write to it; run `chmod -R o-w` on it"
    } else {
        "another user owns it; change its owner, or set shared=true to trust its group"
    };
    Err(io::Error::other(format!("{}: {problem}", path.display())))
}
