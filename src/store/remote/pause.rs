//! After a failure, every process on this host leaves a remote or the farm alone for a while. The mark is a file
//! that holds the reason, and whose age says how long ago that was.

use crate::digest::Hasher;
use crate::store::Folder;
use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

const LENGTH: Duration = Duration::from_secs(60);

/// Each direction has its own pause: a refused upload must not stop hits, and an upload mends a damaged entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Fetch,
    Upload,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Pause {
    pub reason: String,
    pub seconds_left: u64,
}

pub struct Pauses {
    folder: Folder,
    stem: String,
}

impl Pauses {
    /// A corrected URL or token is tried at once.
    pub fn new(folder: &Folder, url: &str, token: Option<&str>) -> Self {
        // The digest is kept too short to confirm a guessed password.
        let stem = format!("pauses/{:.4}", Hasher::new("remote").add(url).add_all(token).finish());
        Self { folder: folder.clone(), stem }
    }

    pub fn current(&self, direction: Direction) -> Option<Pause> {
        let path = self.folder.local().join(self.name(direction));
        // The clock may have been set back since.
        let age = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
        let seconds_left = LENGTH.checked_sub(age)?.as_secs() + 1;
        Some(Pause { reason: fs::read_to_string(&path).unwrap_or_default(), seconds_left })
    }

    /// If no pause can be recorded, a silent server would cost every compile a wait.
    pub fn can_begin(&self) -> bool {
        rustix::fs::access(self.folder.local(), rustix::fs::Access::WRITE_OK).is_ok()
    }

    pub fn begin(&self, direction: Direction, error: &anyhow::Error) {
        let reason = format!("{error:#}");
        log::warn!("pausing a server ({direction:?}): {reason}");
        let mark = self.folder.open_local(&self.name(direction), File::options().write(true).truncate(true));
        let _ = mark.and_then(|mut mark| mark.write_all(reason.as_bytes()));
    }

    pub fn end(&self, direction: Direction) {
        let _ = fs::remove_file(self.folder.local().join(self.name(direction)));
    }

    fn name(&self, direction: Direction) -> String {
        format!("{}.{direction:?}", self.stem)
    }
}
