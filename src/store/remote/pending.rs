//! Uploads under way, so that a CI job can wait for them before its machine goes away. Each is a file,
//! made before the uploading process starts and locked for as long as that lives.

use crate::store::Folder;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io;
use std::time::Duration;

const FOLDER: &str = "uploads";
/// How long a process may take from being started to taking its lock.
const START: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct PendingUpload(String);

impl PendingUpload {
    pub fn announce(folder: &Folder) -> io::Result<Self> {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let pending = Self(format!("{FOLDER}/{}-{}", std::process::id(), now.as_nanos()));
        pending.open(folder).map(|_| pending)
    }

    /// In the uploading process.
    pub fn during<T>(self, folder: &Folder, upload: impl FnOnce() -> T) -> T {
        let _lock = self.open(folder).and_then(|file| file.lock().map(|()| file));
        let result = upload();
        let _ = fs::remove_file(folder.local().join(&self.0));
        under_way(folder);
        result
    }

    pub fn wait_for_all(folder: &Folder) {
        while under_way(folder) > 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn open(&self, folder: &Folder) -> io::Result<File> {
        folder.open_local(&self.0, File::options().write(true))
    }
}

/// Removes the files of killed processes as it counts.
fn under_way(folder: &Folder) -> usize {
    let is_alive = |file: &fs::DirEntry| {
        let age = file.metadata().and_then(|status| status.modified()).ok().and_then(|time| time.elapsed().ok());
        let alive =
            age.is_some_and(|age| age < START) || File::open(file.path()).is_ok_and(|file| file.try_lock().is_err());
        if !alive {
            let _ = fs::remove_file(file.path());
        }
        alive
    };
    fs::read_dir(folder.local().join(FOLDER)).into_iter().flatten().flatten().filter(is_alive).count()
}
