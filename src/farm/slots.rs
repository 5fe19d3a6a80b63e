//! With a farm, a build starts far more jobs than this machine has cores. So work that is done here takes a slot.
//!
//! A slot is a POSIX lock on a file. Such a lock stays with a process that becomes the compiler, ends with it however it
//! ends, and is not passed on to a daemon that it starts.

use crate::config::Config;
use crate::process::{interrupted, is_stopped_or_above_us};
use crate::store::{Folder, Lock};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Each look costs a call for each slot, and hundreds of jobs may be waiting.
const PAUSE: Duration = Duration::from_millis(20);
/// Make names its job server by low descriptors that it may have closed. Ours must not be taken for one of those.
const LOWEST_DESCRIPTOR: i32 = 100;
/// Whoever waits for a slot holds a shared lock on this file.
const WAITING: &str = "locks/farm-waiting";

/// A process takes one slot at most, and keeps it to its end.
static HAS_SLOT: AtomicBool = AtomicBool::new(false);

/// Waits until this process may work here. Without a farm, it returns at once.
pub fn wait_for_slot(config: &Config, folder: &Folder) {
    if !config.uses_farm() || HAS_SLOT.load(Ordering::Relaxed) {
        return;
    }
    let count = config.farm_local_jobs.filter(|&jobs| jobs > 0).unwrap_or_else(crate::host::cores);
    let (Ok(mut slots), Ok(waiting)) = (open_slots(count, folder), open(folder, WAITING)) else { return };
    let _ = fcntl_lock(&waiting, FlockOperation::NonBlockingLockShared);
    let Some(free) = wait_for_one(&slots, || false) else { return };
    keep(slots.swap_remove(free));
}

/// Takes a slot for work that could travel, if one is free and nobody is waiting for it.
pub fn take_idle_slot(config: &Config, folder: &Folder) -> bool {
    let count = config.farm_local_jobs.unwrap_or_else(crate::host::cores);
    if count == 0 || HAS_SLOT.load(Ordering::Relaxed) {
        return count > 0;
    }
    let is_wanted = |waiting: File| fcntl_getlk(&waiting, &Flock::from(FlockType::WriteLock)) != Ok(None);
    if open(folder, WAITING).is_ok_and(is_wanted) {
        return false;
    }
    let free = open_slots(count, folder).into_iter().flatten().find(try_lock);
    free.map(keep).is_some()
}

/// Waits for a lock that another process holds while it does what this one would do too. Gives `None` if it
/// `need_not_wait` any longer, or would wait for ever.
pub fn wait_for_lock(folder: &Folder, name: &str, need_not_wait: impl Fn() -> bool) -> Option<Lock> {
    let file = open(folder, &format!("locks/{name}")).ok()?;
    wait_for_one(std::slice::from_ref(&file), need_not_wait)?;
    Some(Lock(file))
}

/// Locks one of `files`, and says which.
fn wait_for_one(files: &[File], need_not_wait: impl Fn() -> bool) -> Option<usize> {
    for look in 0_u64.. {
        if let Some(free) = files.iter().position(try_lock) {
            return Some(free);
        }
        // A job that Ctrl-Z has stopped must not hold up other builds, nor a job its own child.
        if interrupted() || need_not_wait() || look % 50 == 1 && files.iter().all(is_held_in_vain) {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    None
}

fn open(folder: &Folder, name: &str) -> std::io::Result<File> {
    folder.open_local(name, File::options().read(true).write(true))
}

/// Closing any descriptor of a file gives up its lock, so each is moved before it is locked.
fn open_slots(count: usize, folder: &Folder) -> std::io::Result<Vec<File>> {
    let moved = |file: File| rustix::io::fcntl_dupfd_cloexec(&file, LOWEST_DESCRIPTOR).map_or(file, File::from);
    (0..count).map(|number| open(folder, &format!("locks/farm-slot-{number}")).map(moved)).collect()
}

/// Where the file system has no locks, nobody waits.
fn try_lock(file: &File) -> bool {
    use rustix::io::Errno;
    !matches!(fcntl_lock(file, FlockOperation::NonBlockingLockExclusive), Err(Errno::AGAIN | Errno::ACCESS))
}

fn keep(slot: File) {
    let _ = rustix::io::fcntl_setfd(&slot, rustix::io::FdFlags::empty());
    std::mem::forget(slot);
    HAS_SLOT.store(true, Ordering::Relaxed);
}

fn is_held_in_vain(file: &File) -> bool {
    let holder = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok().flatten().and_then(|lock| lock.pid);
    holder.is_some_and(|process| is_stopped_or_above_us(process.as_raw_nonzero().get() as u32))
}
