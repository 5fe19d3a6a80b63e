//! A compiler's identity: probed and hashed once, then remembered for as long as its files' stats stay.

use crate::bytes::as_path;
use crate::cache::Cache;
use crate::compiler::{Driver, Invocation, Toolchain, may_need_repair, refuses};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Moment, Stamp};
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::BString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// Stats, and the CPU behind `-march=native`, mean something only on one running machine.
static MACHINE: LazyLock<Vec<u8>> = LazyLock::new(crate::host::boot);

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

/// For a wrapper this is only what it led to last time: `identify` declines if that has changed.
pub fn driver(compiler: &Command, cache: Option<&Cache>) -> Result<Driver, Declined> {
    remembered(driver_key(compiler), cache, || Ok((Driver::probe(compiler)?, Some(vec![compiler.program.clone()]))))
}

/// Asks a wrapper anew, and says whether it now leads to another kind of compiler.
pub fn wrapper_has_changed(compiler: &Command, cache: Option<&Cache>) -> bool {
    let (Some(cache), key) = (cache, driver_key(compiler)) else { return false };
    let Some(old) = recall::<Driver>(key, cache).filter(|driver| driver.is_wrapper) else { return false };
    let anew = renew(key, cache, || Ok((Driver::probe(compiler)?, Some(vec![compiler.program.clone()]))));
    anew.is_ok_and(|new| new != old)
}

fn driver_key(compiler: &Command) -> Digest {
    Hasher::new("driver").add(&compiler.program).finish()
}

/// `called`, with the flags that its compiler refuses translated or left out. `None` if there are none.
pub fn repaired(called: &Command, cache: Option<&Cache>) -> Option<Command> {
    let known = || driver(called, cache).ok().filter(|driver| driver.has_repairs_for(&called.args));
    let mut driver = may_need_repair(&called.args).then(known)??;
    if driver.is_wrapper && wrapper_has_changed(called, cache) {
        driver = known()?;
    }
    driver.repair(called, |flag| {
        let key = Hasher::new("refuses").add(&called.program).add(flag).finish();
        let lasts = (!driver.is_wrapper).then(|| vec![called.program.clone()]);
        remembered(key, cache, || Ok((refuses(called, flag)?, lasts))).unwrap_or(false)
    })
}

pub fn identify(invocation: &Invocation, cwd: &[u8], cache: Option<&Cache>) -> Result<Identity, Declined> {
    remembered(invocation.probe_key(cwd)?, cache, || {
        let Invocation { driver, command, .. } = invocation;
        if driver.is_wrapper && cache.is_some() && Driver::probe(command)? != *driver {
            return Err(Reason::Compiler.with(&command.program));
        }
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
    let Some(cache) = cache else { return Ok(work_out()?.0) };
    recall(key, cache).map_or_else(|| renew(key, cache, work_out), Ok)
}

fn on_this_machine(key: Digest) -> Digest {
    Hasher::new("memo").add(key).add(&*MACHINE).add(env!("CARGO_PKG_VERSION")).finish()
}

fn recall<T: DeserializeOwned>(key: Digest, cache: &Cache) -> Option<T> {
    let holds = |memo: &Memo<T>| memo.stamps.iter().all(|(path, stamp)| Stamp::of(as_path(path)) == *stamp);
    Some(cache.store.folder.recall(on_this_machine(key)).filter(holds)?.value)
}

fn renew<T: Serialize>(
    key: Digest,
    cache: &Cache,
    work_out: impl FnOnce() -> Result<(T, Option<Vec<BString>>), Declined>,
) -> Result<T, Declined> {
    let started = Moment::now();
    let (value, paths) = work_out()?;
    let Some(mut paths) = paths else { return Ok(value) };
    paths.sort();
    paths.dedup();
    let memo =
        Memo { stamps: paths.into_iter().map(|path| (path.clone(), Stamp::of(as_path(&path)))).collect(), value };
    if memo.stamps.iter().all(|(_, stamp)| stamp.is_none_or(|stamp| stamp.is_settled(started))) {
        let _ = cache.store.folder.remember(on_this_machine(key), &memo);
    }
    Ok(memo.value)
}
