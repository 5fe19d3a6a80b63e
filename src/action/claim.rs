//! Lets two equal misses on one machine run once. The first claims the key, and the second waits for its result.
//!
//! A claim is a lock on one byte of a file, so it ends with its process and tells who has it. The byte's place says
//! which key it is for, and at which priority.

use super::{Hit, Results};
use crate::digest::{Digest, Hasher};
use crate::process::is_stopped;
use rustix::process::{Flock, FlockType, fcntl_getlk};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant, SystemTime};

const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(2);
/// Equal keys can have different headers, as in two jobs on different commits. Those must not go on taking turns, so
/// after a wait in vain nobody waits for this long.
const PAUSE: Duration = Duration::from_secs(60);
const PRIORITIES: libc::off_t = 64;

pub enum Turn {
    /// The action has to run. Others wait for it until this is dropped.
    Ours(Claim),
    /// Another process has run it meanwhile.
    Taken(Box<Hit>),
}

pub struct Claim(Option<File>);

impl Results<'_> {
    /// Call it after a miss. `look_up` is tried once more after a wait.
    pub fn take_turn(&self, look_up: impl FnOnce() -> Option<Hit>) -> Turn {
        let file = self.cache.store.folder.open_local("locks/claims", File::options().read(true).write(true));
        let claim = Claim(file.ok().filter(|_| !self.config.recache));
        let key = self.action.key();
        if claim.holder(key).is_some() && !self.has_waited_in_vain() {
            let started = Instant::now();
            while claim.holder(key).is_some() && started.elapsed() < PATIENCE {
                std::thread::sleep(POLL + started.elapsed() / 100);
            }
            if let Some(hit) = look_up() {
                return Turn::Taken(Box::new(hit));
            }
            let _ = self.cache.store.folder.remember(vain_wait(), &SystemTime::now());
        }
        if !self.config.read_only {
            claim.lock(first_byte(key) + niceness());
        }
        Turn::Ours(claim)
    }

    fn has_waited_in_vain(&self) -> bool {
        let when = self.cache.store.folder.recall::<SystemTime>(vain_wait());
        when.is_some_and(|when| when.elapsed().is_ok_and(|since| since < PAUSE))
    }
}

impl Claim {
    /// A process that has claimed the key, is at work, and has no lower priority than ours.
    fn holder(&self, key: Digest) -> Option<u32> {
        let (start, length) = (first_byte(key) as u64, niceness() as u64 + 1);
        let lock = fcntl_getlk(self.0.as_ref()?, &Flock { start, length, ..FlockType::WriteLock.into() }).ok()??;
        // A process in another container has no id here, so nothing shows whether it is stopped.
        Some(lock.pid?.as_raw_nonzero().get() as u32).filter(|&process| is_stopped(process) == Some(false))
    }

    /// rustix locks only whole files.
    fn lock(&self, byte: libc::off_t) {
        let Some(file) = &self.0 else { return };
        // SAFETY: the struct is plain data, for which zeroes are valid.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as libc::c_short, byte, 1);
        // SAFETY: the command takes a pointer to this struct, which is a live local.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &raw const lock) };
    }
}

fn first_byte(key: Digest) -> libc::off_t {
    let number = libc::off_t::from_le_bytes(key.0.first_chunk().copied().unwrap_or_default());
    number.rem_euclid(libc::off_t::MAX / PRIORITIES) * PRIORITIES
}

/// From 0 for the highest priority to 39 for the lowest, which the launcher's own background jobs have.
fn niceness() -> libc::off_t {
    (rustix::process::getpriority_process(None).unwrap_or(0) + 20).into()
}

fn vain_wait() -> Digest {
    Hasher::new("waited in vain").finish()
}
