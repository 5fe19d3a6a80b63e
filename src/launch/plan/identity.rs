//! A compiler's identity: probed and hashed once, then remembered for as long as its files' stats stay.

use crate::bytes::as_path;
use crate::cache::Cache;
use crate::compiler::{Family, Invocation, Toolchain, may_need_repair, refuses};
use crate::digest::{Digest, Hasher};
use crate::inputs::{AbsentNames, Access, Fact, Moment, Readers, Scope, Stamp, Unwanted, Variables, check_all};
use crate::process::{Command, Stderr};
use crate::reason::{Declined, Reason};
use bstr::BString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How long to wait for another process that is asking the same question.
const PATIENCE: std::time::Duration = std::time::Duration::from_millis(300);

pub struct Identity {
    pub toolchain: Toolchain,
    /// It is the same on every machine that has the same toolchain.
    pub digest: Digest,
    /// The files, and the facts about folders, whose change calls for a new probe.
    pub stamps: Vec<WatchedFile>,
    pub watched: Vec<Fact>,
}

#[derive(Serialize, Deserialize)]
pub struct WatchedFile {
    pub path: BString,
    pub stamp: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
struct Memo<T> {
    stamps: Vec<WatchedFile>,
    facts: Vec<Fact>,
    value: T,
}

/// An answer, and the paths and variables on which it depends.
struct Answer<T> {
    value: T,
    watched: Vec<BString>,
    variables: Option<Variables>,
    /// Something can change that no path shows, so the answer must not be kept.
    is_volatile: bool,
}

impl<T> Answer<T> {
    fn of_program(value: T, program: &BString) -> Self {
        Self { value, watched: vec![program.clone()], variables: None, is_volatile: false }
    }
}

/// `compiler` must be known to be one, since it is started.
pub fn family(compiler: &Command, cache: Option<&Cache>) -> Result<Family, Declined> {
    // hipcc stands before nvcc or before clang, as this variable says.
    let platform = compiler.environment.get("HIP_PLATFORM");
    let key = Hasher::new("driver").add(&compiler.program).add_all(platform).finish();
    Ok(remembered(key, cache, || Ok(Answer::of_program(Family::probe(compiler)?, &compiler.program)))?.value)
}

/// `called`, with the flags that its compiler refuses translated or left out. `None` if there are none.
pub fn repaired(called: &Command, cache: Option<&Cache>) -> Option<Command> {
    if !may_need_repair(&called.args) {
        return None;
    }
    family(called, cache).ok()?.repair(called, |flag| {
        let key = Hasher::new("refuses").add(&called.program).add(flag).finish();
        let ask = || Ok(Answer::of_program(refuses(called, flag)?, &called.program));
        remembered(key, cache, ask).is_ok_and(|memo| memo.value)
    })
}

/// Whether this question to a compiler fails. The answer lasts as long as the program does.
pub fn fails(question: &Command, cache: Option<&Cache>) -> bool {
    let key = Hasher::new("fails").add(&question.program).add_all(&question.args).finish();
    let ask = || Ok(Answer::of_program(!question.capture(Stderr::NoTerminal)?.status.success(), &question.program));
    remembered(key, cache, ask).is_ok_and(|memo| memo.value)
}

pub fn identify(invocation: &Invocation, cwd: &[u8], cache: Option<&Cache>) -> Result<Identity, Declined> {
    identify_behind(Digest::default(), invocation, cwd, cache)
}

/// `behind` stands for whatever else the answer depends on.
pub fn identify_behind(
    behind: Digest,
    invocation: &Invocation,
    cwd: &[u8],
    cache: Option<&Cache>,
) -> Result<Identity, Declined> {
    let key = Hasher::new("identity").add(invocation.probe_key(cwd)?).add(behind).finish();
    let memo = remembered(key, cache, || match probe(invocation, cache) {
        // Some target flags are valid only beside others, as `-mcmodel=kernel` is beside `-fno-PIE`.
        Err(declined) if declined.reason == Reason::Flag && !invocation.probes_with_all_flags => {
            Ok(Answer::of_program(None, &invocation.command.program))
        }
        answer => answer,
    })?;
    match memo.value {
        Some((toolchain, digest)) => Ok(Identity { toolchain, digest, stamps: memo.stamps, watched: memo.facts }),
        None => identify(&invocation.probing_with_all_flags(), cwd, cache),
    }
}

fn probe(invocation: &Invocation, cache: Option<&Cache>) -> Result<Answer<Option<(Toolchain, Digest)>>, Declined> {
    let mut toolchain = invocation.probe_toolchain()?;
    // Without a cache there is no use for the digest, and a compiler is 200 MB.
    let Some(Cache { stamps, .. }) = cache else {
        return Ok(Answer::of_program(Some((toolchain, Digest::default())), &invocation.command.program));
    };
    let mut hasher = Hasher::new("compiler");
    hasher.add_all(&toolchain.description);
    // The first compile on every new CI runner waits for both.
    let (digests, variables) = std::thread::scope(|scope| {
        let variables = scope.spawn(|| {
            // Libraries of bitcode are data, in which any short name occurs by chance.
            let files: BTreeSet<_> = toolchain.files.iter().filter(|file| !file.ends_with(b".bc")).cloned().collect();
            let readers = Readers { files: files.into_iter().collect(), ..Readers::default() };
            Variables::new(Scope::Compile, readers, &invocation.command.environment, stamps)
        });
        (Vec::from_iter(toolchain.files.iter().map(|path| stamps.digest(as_path(path)))), variables.join())
    });
    for (path, digest) in toolchain.files.iter().zip(digests) {
        hasher.add(digest.map_err(|error| Reason::Compiler.with(format_args!("{path}: {error}")))?);
    }
    let variables = variables.map_err(|_| Reason::Panic)?;
    if !variables.values().is_empty() {
        hasher.add_all(variables.values().iter().flat_map(|(name, digest)| [name.as_slice(), digest.as_ref()]));
        toolchain.takes_flags_from_variables = invocation.takes_flags_from(variables.values().keys(), &toolchain);
        toolchain.variables = variables.values().clone().into_iter().collect();
    }
    // Every hit reads the rest of the toolchain, so it is kept small.
    toolchain.description.clear();
    let watched = [std::mem::take(&mut toolchain.files), std::mem::take(&mut toolchain.watched)].concat();
    let is_volatile = toolchain.volatile;
    Ok(Answer { value: Some((toolchain, hasher.finish())), watched, variables: Some(variables), is_volatile })
}

fn remembered<T: Serialize + DeserializeOwned>(
    key: Digest,
    cache: Option<&Cache>,
    work_out: impl FnOnce() -> Result<Answer<T>, Declined>,
) -> Result<Memo<T>, Declined> {
    let known = || cache.and_then(|cache| recall(key, cache));
    if let Some(memo) = known() {
        return Ok(memo);
    }
    // A parallel build starts with many compiles that would each probe and hash the same toolchain.
    let _lock = cache.and_then(|cache| cache.store.folder.lock(&format!("probe-{key:.2}"), PATIENCE));
    known().map_or_else(|| renew(key, cache, work_out), Ok)
}

/// Stats, and the CPU behind `-march=native`, mean something only on one running machine.
pub fn on_this_machine(key: Digest) -> Digest {
    Hasher::new("memo 7").add(key).add(crate::host::boot()).add(env!("CARGO_PKG_VERSION")).finish()
}

fn recall<T: DeserializeOwned>(key: Digest, cache: &Cache) -> Option<Memo<T>> {
    let holds = |memo: &Memo<T>| {
        memo.stamps.iter().all(|file| Stamp::of(as_path(&file.path)) == file.stamp)
            && check_all(&memo.facts, &cache.stamps).is_ok()
    };
    cache.store.folder.recall(on_this_machine(key)).filter(holds)
}

fn renew<T: Serialize>(
    key: Digest,
    cache: Option<&Cache>,
    work_out: impl FnOnce() -> Result<Answer<T>, Declined>,
) -> Result<Memo<T>, Declined> {
    let started = Moment::now();
    let Answer { value, watched, variables, is_volatile } = work_out()?;
    let mut memo = Memo { stamps: Vec::new(), facts: Vec::from_iter(variables.map(Fact::Variables)), value };
    let Some(cache) = cache else { return Ok(memo) };
    let (mut absent, mut seen, mut lasts) = (AbsentNames::default(), foldhash::HashSet::default(), !is_volatile);
    for path in watched.iter().filter(|path| seen.insert(*path)) {
        // A folder is judged by the names in it, since a sandbox gives it a new stamp for each compile.
        match Stamp::look(as_path(path)) {
            Ok(None) => absent.add(b"", path, |folder| as_path(folder).is_dir()),
            Ok(Some(stamp)) if stamp.is_folder() => {
                lasts &= !stamp.changed_since(started);
                memo.facts.push(Fact::seen(path, Access::Read, &cache.stamps));
            }
            stamp => {
                let stamp = stamp.ok().flatten();
                lasts &= stamp.is_none_or(|stamp| stamp.is_settled(started));
                memo.stamps.push(WatchedFile { path: path.clone(), stamp });
            }
        }
    }
    memo.facts.extend(absent.facts(Unwanted::Anything));
    if lasts {
        let _ = cache.store.folder.remember(on_this_machine(key), &memo);
    }
    Ok(memo)
}
