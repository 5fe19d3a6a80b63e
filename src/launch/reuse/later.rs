//! Preprocesses the sources of new results once the build has paused, so that no compile waits for it.
//!
//! When a condition is edited, the old text is gone, and only these tokens can show that nothing has changed. Each
//! request is a file. It holds a command line, so it is signed, and no environment, which may hold passwords.

use super::similar::Similar;
use crate::bytes::variable;
use crate::config::Config;
use crate::digest::{Digest, Hasher};
use crate::launch::plan::{Compile, Key, Plan};
use crate::launch::stored::Stored;
use crate::process::{Job, die_if_interrupted, start_beside, wait_for_idle_core};
use crate::store::{Folder, Store, signed};
use anyhow::{Context, Result, ensure};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The build counts as paused after this long without a miss.
const PAUSE: Duration = Duration::from_secs(1);
/// Another process is started for no fewer requests than this.
const REQUESTS_PER_WORKER: usize = 4;

#[derive(Serialize, Deserialize)]
struct Request {
    folder: BString,
    words: Vec<BString>,
    /// The job has its own environment, under which the command must come to the same key.
    key: Digest,
    bundle: Digest,
}

/// Asks for the tokens of the compile whose result is in `bundle`. It replaces any request for the same output.
pub fn request_tokens(Compile { plan, key, cache }: Compile, bundle: Digest) -> Option<()> {
    let request = Request { folder: plan.place.cwd.clone(), words: plan.called.words(), key: key.digest(), bundle };
    let bytes = signed::seal(purpose(), &request)?;
    let name = format!("{}/{:.16}", queue_name(), Digest::of(&plan.absolute_output()));
    let _ = fs::remove_file(cache.store.folder.local().join(&name));
    cache.store.folder.open_local(&name, File::options().write(true)).ok()?.write_all(&bytes).ok()?;
    if !cfg!(debug_assertions) || variable("SDFG_TEST_TOKENS_ON_DEMAND").is_none() {
        cache.detach(&Preprocess::WhenIdle);
    }
    Some(())
}

fn purpose() -> Digest {
    Hasher::new("request for tokens").finish()
}

fn queue_name() -> String {
    format!("token-queue/{}", rustix::process::geteuid().as_raw())
}

fn queued(folder: &Folder) -> Vec<PathBuf> {
    fs::read_dir(folder.local().join(queue_name())).into_iter().flatten().flatten().map(|file| file.path()).collect()
}

fn has_paused(folder: &Folder) -> bool {
    let changed = folder.local().join(queue_name()).metadata().and_then(|status| status.modified());
    changed.ok().and_then(|changed| changed.elapsed().ok()).is_none_or(|age| age >= PAUSE)
}

/// The job that works through the requests.
#[derive(Serialize, Deserialize)]
pub enum Preprocess {
    WhenIdle,
    Now,
}

impl Job for Preprocess {
    const NAME: &str = "tokens";
    const TIME_LIMIT_SECONDS: u32 = 3600;

    fn run(self) -> Result<()> {
        let folder = Store::open(&Config::load_outside_projects()?)?.folder;
        if let Self::Now = self {
            queued(&folder).iter().for_each(|path| _ = serve_unless_taken(path));
            return Ok(());
        }
        loop {
            while !has_paused(&folder) {
                std::thread::sleep(PAUSE / 4);
            }
            let mut served = 0;
            for path in queued(&folder) {
                wait_for_idle_core(PAUSE);
                served += usize::from(serve_unless_taken(&path));
            }
            if served == 0 || queued(&folder).is_empty() {
                return Ok(());
            }
        }
    }
}

impl Preprocess {
    /// Serves all requests now, on every core.
    pub fn finish(folder: &Folder) {
        let (requests, here) = (queued(folder), File::open("."));
        for _ in 1..crate::host::cores().min(requests.len() / REQUESTS_PER_WORKER) {
            start_beside(&Self::Now);
        }
        requests.iter().for_each(|path| _ = serve_unless_taken(path));
        // The background job may hold one, and never get a core. Serving a request twice does no harm.
        requests.iter().for_each(|path| _ = serve_and_remove(path));
        let _ = here.map(rustix::process::fchdir);
    }
}

/// This and the next say whether they have removed the request.
fn serve_unless_taken(path: &Path) -> bool {
    File::open(path).is_ok_and(|claim| claim.try_lock().is_ok() && serve_and_remove(path))
}

fn serve_and_remove(path: &Path) -> bool {
    let Ok(bytes) = fs::read(path) else { return false };
    if let Err(error) = signed::unseal(purpose(), &bytes).context("the request is not ours").and_then(serve) {
        log::debug!("no tokens are stored: {error:#}");
    }
    die_if_interrupted();
    // A newer compile may have put its own in this place.
    fs::read(path).is_ok_and(|now| now == bytes) && fs::remove_file(path).is_ok()
}

fn serve(request: Request) -> Result<()> {
    let (plan, cache) = Plan::again_in(&request.folder, &request.words)?;
    let key = Key::new(&plan, &cache).ok().filter(|key| key.digest() == request.key);
    let key = key.context("the source or the environment has changed")?;
    let is_added =
        Similar::new(&Stored::new(Compile { plan: &plan, key: &key, cache: &cache })).add_tokens(request.bundle);
    cache.settle();
    ensure!(is_added.is_some(), "a file has changed, or tokens do not tell the whole story");
    Ok(())
}
