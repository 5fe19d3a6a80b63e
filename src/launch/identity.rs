//! A compiler's identity: probed and hashed once, then remembered for as long as its files' stats stay.

use super::cache::Cache;
use crate::bytes::as_path;
use crate::compiler::{Driver, Invocation, Toolchain};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Moment, Stamp};
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::BString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// Stats, and the CPU behind `-march=native`, mean something only on one running machine.
static MACHINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    std::fs::read("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().into())
});

#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub toolchain: Toolchain,
    /// The same on every machine that has the same toolchain.
    pub digest: Digest,
}

#[derive(Serialize, Deserialize)]
struct Memo<T> {
    stamps: Vec<(BString, Option<Stamp>)>,
    value: T,
}

pub fn driver(compiler: &Command, cache: Option<&Cache>) -> Result<Driver, Declined> {
    let key = Hasher::new("driver").add(&compiler.program).finish();
    remembered(key, cache, || {
        let driver = Driver::probe(compiler)?;
        // A wrapper may lead to another family by the next call.
        Ok((driver, (!driver.is_wrapper).then(|| vec![compiler.program.clone()])))
    })
}

pub fn identify(invocation: &Invocation, cwd: &[u8], cache: Option<&Cache>) -> Result<Identity, Declined> {
    remembered(invocation.probe_key(cwd), cache, || {
        let mut toolchain = invocation.probe_toolchain()?;
        let mut hasher = Hasher::new("compiler");
        hasher.add_all(std::mem::take(&mut toolchain.description));
        let files = std::mem::take(&mut toolchain.files);
        // Without a cache there is no use for the digest, and a compiler is 200 MB.
        if let Some(cache) = cache {
            for path in &files {
                hasher.add(
                    cache
                        .stamps
                        .digest(as_path(path))
                        .map_err(|error| Reason::Compiler.with(format_args!("{path}: {error}")))?,
                );
            }
        }
        let watched = [files, std::mem::take(&mut toolchain.watched)].concat();
        let lasts = !toolchain.volatile;
        Ok((Identity { toolchain, digest: hasher.finish() }, lasts.then_some(watched)))
    })
}

/// `work_out` also gives the paths on which its answer depends, or `None` if it must not be kept.
fn remembered<T: Serialize + DeserializeOwned>(
    key: Digest,
    cache: Option<&Cache>,
    work_out: impl FnOnce() -> Result<(T, Option<Vec<BString>>), Declined>,
) -> Result<T, Declined> {
    let Some(Cache { store, .. }) = cache else { return Ok(work_out()?.0) };
    let key = Hasher::new("memo").add(key).add(&*MACHINE).add(env!("CARGO_PKG_VERSION")).finish();
    let holds = |memo: &Memo<T>| memo.stamps.iter().all(|(path, stamp)| Stamp::of(as_path(path)) == *stamp);
    if let Some(memo) = store.folder.recall(key).filter(holds) {
        return Ok(memo.value);
    }
    let started = Moment::now();
    let (value, paths) = work_out()?;
    let Some(mut paths) = paths else { return Ok(value) };
    paths.sort();
    paths.dedup();
    let memo =
        Memo { stamps: paths.into_iter().map(|path| (path.clone(), Stamp::of(as_path(&path)))).collect(), value };
    if memo.stamps.iter().all(|(_, stamp)| stamp.is_none_or(|stamp| stamp.is_settled(started))) {
        let _ = store.folder.remember(key, &memo);
    }
    Ok(memo.value)
}
