//! Starts cudafe++ and cicc before the next edit of a source comes.
//!
//! Both parse their input as they read it. So a background job, the holder, gives each the start of its last input, and
//! stops it at the read that would meet the end. If the next compile's input begins with those bytes, the holder appends
//! the rest and lets the tool go on. The tool is unchanged, and reads the bytes that a fresh run would.
//!
//! This file is the compile's side.

mod holder;
mod protocol;
mod registry;
mod tool;

#[cfg(has_tracer)]
mod calls;

#[cfg(not(has_tracer))]
mod calls {
    pub fn follow(_: &mut std::process::Command, _: &super::tool::HeldTool) -> std::io::Result<super::tool::Ended> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

pub use holder::HoldFrontEnds;
pub use protocol::WaitingTool;
pub use registry::{end_all, list};

use super::NvccCall;
use super::front_end::{FrontEnd, Parsed, names_temporary_file};
use super::graph::Stop;
use super::pipeline::Tool;
use super::shortcuts::Obstacle;
use crate::bytes::as_bytes;
use crate::compiler::presentation;
use crate::digest::{Digest, Hasher};
use crate::inputs::{Purpose, Stamp};
use crate::process::Finished;
use crate::technique::{Technique, Techniques};
use bstr::{BString, ByteSlice};
use protocol::{Outcome, Request, Resume};
use registry::Registry;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tool::ToolPlan;

/// How long either side waits for an answer that takes no work.
const PATIENCE: Duration = Duration::from_secs(2);

/// A digest of what a process inherits besides its arguments and variables.
static INHERITED: LazyLock<Digest> = LazyLock::new(|| {
    let mut hasher = Hasher::new("inherited");
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let is_inherited = |line: &&[u8]| {
        ["Umask:", "Uid:", "Gid:", "Groups:", "Cpus_allowed:"].iter().any(|name| line.starts_with_str(name))
    };
    hasher.add_all(status.lines().filter(is_inherited));
    hasher.add(std::fs::read("/proc/self/cgroup").unwrap_or_default());
    for namespace in ["mnt", "pid", "user"] {
        hasher.add(as_bytes(&std::fs::read_link(format!("/proc/self/ns/{namespace}")).unwrap_or_default()));
    }
    let priority = rustix::process::getpriority_process(None).ok();
    hasher.add(format!("{:?}", ([b"/", b"."].map(|folder| Stamp::identity_of(folder)), priority)));
    hasher.add(crate::host::limits()).add(presentation()).finish()
});

/// Lets a waiting tool do the work of `front_end`.
pub fn resume(
    call: &NvccCall,
    front_end: &FrontEnd,
    module_id: Option<&BString>,
    stop: &Stop,
) -> Result<Parsed, Obstacle> {
    if is_in_ci(call) {
        return Err(Obstacle::InCi);
    }
    let started = Instant::now();
    let holder = connect(call).ok_or(Obstacle::NothingWaits)?;
    let (text, key) = front_end.text().zip(key(call, front_end)).ok_or(Obstacle::NothingWaits)?;
    let request = Resume { key, text: text.into(), module_id: module_id.cloned() };
    let lost = |error: std::io::Error| Obstacle::CannotWait(error.to_string());
    protocol::send(&holder, &Request::Resume(request)).map_err(lost)?;
    protocol::receive::<Result<(), Obstacle>>(&holder).map_err(lost)??;
    while !protocol::is_readable(&holder, super::graph::TICK) {
        if stop.is_asked() {
            return Err(lost(std::io::ErrorKind::Interrupted.into()));
        }
    }
    let outcome: Outcome = protocol::receive(&holder).map_err(lost)?;
    log::debug!("a waiting {:?} has ended with {}", front_end.step.tool, outcome.status);
    let cpu = outcome.cpu.min(started.elapsed());
    let (stdout, stderr) = (outcome.stdout.into(), outcome.stderr.into());
    let status = ExitStatusExt::from_raw(outcome.status);
    let finished = Finished { status, stdout, stderr, cpu, ..Finished::default() };
    // These are the codes for errors in the source. Any other failure may be one of the holder's scratch folder.
    if !matches!(finished.status.code(), Some(0..=2)) || names_temporary_file(&finished) {
        return Err(Obstacle::CannotWait(format!("it ended with {}", finished.status)));
    }
    if finished.status.success() && outcome.outputs.first().is_none_or(Option::is_none) {
        return Err(Obstacle::CannotWait("its output is gone".into()));
    }
    for (path, text) in front_end.outputs().iter().zip(&outcome.outputs) {
        if text.as_ref().is_some_and(|text| front_end.deliver(path, text, &outcome.files).is_none()) {
            return Err(Obstacle::CannotWait("its output cannot be renamed".into()));
        }
    }
    let saved_ms = (outcome.cpu - cpu).as_millis() as u64;
    Ok(Parsed {
        finished,
        module_id: outcome.module_id,
        techniques: Techniques::of([Technique::NvccWaiting]),
        saved_ms,
    })
}

/// The process that holds this source's tools, if there is one.
pub fn holder_of(call: &NvccCall) -> Option<u32> {
    Some(protocol::status(&connect(call)?).ok()?.process)
}

/// Has each front end read this many bytes of its input, in the background. `module_id` is the guess for cicc.
pub fn start(call: &NvccCall, front_ends: &[(&FrontEnd, usize)], module_id: Option<&BString>) {
    if is_in_ci(call) || !call.may_use(Technique::NvccWaiting) {
        return;
    }
    let mut tools = Vec::from_iter(front_ends.iter().filter_map(|&(it, length)| plan(call, it, length)));
    // cudafe++ serves every architecture, and cicc may need its process id.
    tools.sort_by_key(|tool| tool.module_id_file.is_some());
    if !tools.is_empty() {
        call.cache.detach(&HoldFrontEnds {
            name: call.subject(),
            source: crate::action::absolute(call.cwd, &call.invocation.source).display().to_string(),
            is_on_terminal: std::io::stderr().is_terminal(),
            module_id: module_id.cloned(),
            tools,
        });
    }
}

fn plan(call: &NvccCall, front_end: &FrontEnd, length: usize) -> Option<ToolPlan> {
    // A short start is not worth the memory.
    let text = front_end.text().filter(|text| length > text.len() / 8)?;
    let name = match (front_end.step.tool, front_end.step.value("-arch")) {
        (Tool::Cicc, Some(architecture)) => format!("cicc for {}", architecture.as_bstr()),
        _ => "cudafe++".to_owned(),
    };
    Some(ToolPlan {
        key: key(call, front_end)?,
        name,
        command: front_end.step.command.clone(),
        files: front_end.files(),
        input: front_end.input.clone(),
        outputs: front_end.outputs(),
        module_id_file: front_end.given_module_id().map(BString::from),
        start: text[..length].into(),
    })
}

/// Covers all that a tool is started with. The hasher starts with the variables that the toolchain's programs name.
fn key(call: &NvccCall, front_end: &FrontEnd) -> Option<Digest> {
    let command = &front_end.step.command;
    let counts = |name: &BString| match Purpose::of(name) {
        None | Some(Purpose::Never | Purpose::Session) => false,
        // The tool runs no program, and the holder gives it a temporary folder of its own.
        Some(_) => !["PATH", "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "TMPDIR"].iter().any(|other| name == other),
    };
    let variables = command.environment.iter().filter(|(name, _)| counts(name)).flat_map(<[&BString; 2]>::from);
    let mut hasher = front_end.hasher("cuda waiting")?;
    Some(hasher.add(&command.program).add(call.cwd).add_all(variables).add(*INHERITED).finish())
}

fn connect(call: &NvccCall) -> Option<std::os::unix::net::UnixStream> {
    Registry::open(&call.cache.store.folder).ok()?.connect(&registry::socket_name(call.subject())).ok()
}

fn is_in_ci(call: &NvccCall) -> bool {
    let environment = &call.invocation.command.environment;
    let is_set = |name: &&str| environment.get(name).is_some_and(|it| !matches!(it.as_slice(), b"" | b"0" | b"false"));
    // Jenkins, Azure Pipelines and TeamCity do not set `CI`.
    ["CI", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION"].iter().any(is_set)
}
