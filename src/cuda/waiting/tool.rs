//! One front end in the holder: its scratch files, what it has seen so far, and its way from start to end.

use super::protocol::{Outcome, Resume, WaitingTool};
use crate::bytes::{as_bytes, as_path, join, split_path};
use crate::cuda::graph::TICK;
use crate::cuda::lock;
use crate::cuda::shortcuts::Obstacle;
use crate::cuda::temporary::is_temporary;
use crate::digest::Digest;
use crate::inputs::{Moment, Stamp};
use crate::process::{Collector, Command, Finished, end_with_us};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// A front end has taken 40 to 55 bytes of memory for each byte of CUB's and Thrust's text.
const MEMORY_PER_BYTE: u64 = 60;

/// A front end's run in the previous compile.
#[derive(Serialize, Deserialize)]
pub struct ToolPlan {
    pub key: Digest,
    pub name: String,
    pub command: Command,
    /// The words of the command that name files. The next three are among them.
    pub files: Vec<BString>,
    pub input: BString,
    pub outputs: Vec<BString>,
    /// cicc reads this file whenever it first needs the id.
    pub module_id_file: Option<BString>,
    /// What the next input is expected to start with.
    pub start: BString,
}

pub struct HeldTool {
    /// All of its files lie in `folder`.
    plan: ToolPlan,
    folder: BString,
    is_on_terminal: bool,
    created: Moment,
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// It is there from the tool's start until it is waited for.
    process: Option<u32>,
    /// How far it has asked to read its input.
    read: usize,
    /// The files outside its folder that it has named, as they were then.
    seen: Vec<(BString, Option<Stamp>)>,
    module_id: Option<BString>,
    has_read_module_id: bool,
    finished: Option<Finished>,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    NotStarted,
    Reading,
    Waiting,
    Resumed,
    Ended(Obstacle),
}

/// How a tool ended, and its CPU time.
pub type Ended = (ExitStatus, Duration);

/// What a system call that the tool is about to make would do.
pub enum Effect {
    /// Nothing that depends on a file.
    None,
    /// It reads the input up to this offset.
    ReadsInput(usize),
    Looks(BString),
    Writes(BString),
    Unknown(u64),
}

impl HeldTool {
    pub fn new(mut plan: ToolPlan, folder: &Path, is_on_terminal: bool) -> io::Result<Self> {
        std::fs::create_dir(folder)?;
        let (folder, files) = (BString::from(as_bytes(folder)), plan.files.clone());
        let words = plan.command.args.iter_mut().chain(&mut plan.files).chain(&mut plan.outputs);
        for word in words.chain([&mut plan.input]).chain(&mut plan.module_id_file).filter(|word| files.contains(word)) {
            // A temporary name without a folder is only copied into the output.
            if word.contains(&b'/') || !is_temporary(word) {
                *word = join(&folder, split_path(word).1);
            }
        }
        plan.command.environment.set("TMPDIR", &folder);
        std::fs::write(as_path(&plan.input), &plan.start)?;
        let (state, has_changed) = Default::default();
        Ok(Self { plan, folder, is_on_terminal, created: Moment::now(), state, has_changed })
    }

    pub fn key(&self) -> Digest {
        self.plan.key
    }

    pub fn input(&self) -> &[u8] {
        &self.plan.input
    }

    pub fn makes_module_id(&self) -> bool {
        self.plan.module_id_file.is_none()
    }

    pub fn expected_memory(&self) -> u64 {
        self.plan.start.len() as u64 * MEMORY_PER_BYTE
    }

    pub fn is_reading(&self) -> bool {
        lock(&self.state).phase == Phase::Reading
    }

    pub fn is_resumed(&self) -> bool {
        lock(&self.state).phase == Phase::Resumed
    }

    pub fn has_ended(&self) -> bool {
        matches!(lock(&self.state).phase, Phase::Ended(_))
    }

    /// `None` unless it is reading the start or waiting.
    pub fn status(&self, source: &str) -> Option<WaitingTool> {
        let state = lock(&self.state);
        let process = state.process?;
        let memory_bytes = match state.phase {
            Phase::Reading => self.expected_memory(),
            Phase::Waiting => resident_bytes(process)?,
            _ => return None,
        };
        let is_ready = state.phase == Phase::Waiting;
        Some(WaitingTool { source: source.into(), tool: self.plan.name.clone(), process, memory_bytes, is_ready })
    }

    /// Starts the tool under a thread of its own, and returns its process id.
    pub fn start(self: &Arc<Self>, module_id: Option<&BString>) -> Result<u32, Obstacle> {
        let mut state = lock(&self.state);
        if state.phase != Phase::NotStarted {
            return Err(Obstacle::NothingWaits);
        }
        self.give_module_id(&mut state, module_id)?;
        self.created.wait_until_past();
        let tool = Arc::clone(self);
        std::thread::Builder::new().spawn(move || tool.run()).map_err(cannot_wait)?;
        let is_starting = |state: &mut State| state.phase == Phase::NotStarted;
        let state = self.has_changed.wait_while(state, is_starting).unwrap_or_else(PoisonError::into_inner);
        state.process.ok_or(Obstacle::NothingWaits)
    }

    fn run(&self) {
        let follow = |Collector { writers: [stdout, stderr], .. }: &Collector| {
            let mut command = self.plan.command.to_std();
            command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
            end_with_us(&mut command);
            self.allow(Effect::Looks(self.plan.command.program.clone()));
            super::calls::follow(&mut command, self)
        };
        let finished = Collector::new([false, self.is_on_terminal], false).and_then(|it| it.collect(follow));
        let mut state = lock(&self.state);
        match finished {
            Ok(finished) if state.phase == Phase::Resumed => state.finished = Some(finished),
            Ok(finished) => {
                self.end_with(&mut state, Obstacle::CannotWait(format!("it ended with {}", finished.status)))
            }
            Err(error) => self.end_with(&mut state, cannot_wait(error)),
        }
        self.has_changed.notify_all();
    }

    /// The tracer says when the process is there, and when its id is about to be free for another.
    pub fn set_process(&self, process: Option<u32>) {
        let mut state = lock(&self.state);
        state.process = process;
        if state.phase == Phase::NotStarted {
            state.phase = Phase::Reading;
        }
        self.has_changed.notify_all();
    }

    /// Judges a call before it is made, and does not return while the tool has to wait. Returns whether the tool still
    /// has to be traced. If not, it has been resumed or killed.
    pub fn allow(&self, effect: Effect) -> bool {
        let mut state = lock(&self.state);
        if state.phase == Phase::Resumed {
            return false;
        }
        let is_own = |path: &BString| split_path(path).0 == self.folder;
        match effect {
            Effect::None => {}
            Effect::ReadsInput(end) if end <= self.plan.start.len() => state.read = state.read.max(end),
            Effect::ReadsInput(_) if state.phase == Phase::Reading => {
                log::debug!("{} waits after {} bytes", self.plan.name, state.read);
                state.phase = Phase::Waiting;
                let is_waiting = |state: &mut State| state.phase == Phase::Waiting;
                drop(self.has_changed.wait_while(state, is_waiting));
                return false;
            }
            Effect::ReadsInput(_) => {}
            Effect::Looks(path) if self.plan.module_id_file.as_ref() == Some(&path) => state.has_read_module_id = true,
            Effect::Looks(path) | Effect::Writes(path) if is_own(&path) => {}
            // These tell a process about itself and the machine.
            Effect::Looks(path) if ["/proc/", "/sys/", "/dev/"].iter().any(|it| path.starts_with_str(it)) => {}
            Effect::Looks(path) => match Stamp::of(as_path(&path)) {
                // A second change within the clock's tick would leave the same stamp.
                Some(stamp) if !stamp.is_folder() && stamp.changed_since(self.created) => {
                    self.end_with(&mut state, Obstacle::FileChanged(path));
                }
                stamp => state.seen.push((path, stamp)),
            },
            Effect::Writes(path) => self.end_with(&mut state, Obstacle::CannotWait(format!("it writes to {path}"))),
            Effect::Unknown(call) => self.end_with(&mut state, Obstacle::CannotWait(format!("it makes call {call}"))),
        }
        if matches!(state.phase, Phase::Ended(_)) {
            kill(&state);
        }
        state.phase == Phase::Reading
    }

    /// Gives the tool the rest of its input, if all that it has seen so far is what a fresh run would see.
    pub fn resume(&self, request: &Resume) -> Result<(), Obstacle> {
        let mut state = lock(&self.state);
        match &state.phase {
            Phase::Ended(obstacle) => return Err(obstacle.clone()),
            Phase::Resumed => return Err(Obstacle::NothingWaits),
            _ => {}
        }
        let completed = self.complete_input(&mut state, request);
        match &completed {
            Ok(()) => state.phase = Phase::Resumed,
            Err(obstacle) => self.end_with(&mut state, obstacle.clone()),
        }
        self.has_changed.notify_all();
        completed
    }

    fn complete_input(&self, state: &mut State, request: &Resume) -> Result<(), Obstacle> {
        if state.phase == Phase::NotStarted {
            return Err(Obstacle::NothingWaits);
        }
        let rest = request.text.strip_prefix(&self.plan.start[..state.read]).ok_or(Obstacle::StartChanged)?;
        if let Some((path, _)) = state.seen.iter().find(|(path, then)| !is_as_it_was(path, then.as_ref())) {
            return Err(Obstacle::FileChanged(path.clone()));
        }
        self.give_module_id(state, request.module_id.as_ref())?;
        if !self.makes_module_id() && state.module_id.is_none() {
            return Err(Obstacle::OtherModuleId);
        }
        // What the tool has read stays untouched, since its last read may be under way.
        let mut input = std::fs::File::options().append(true).open(as_path(&self.plan.input)).map_err(cannot_wait)?;
        input.set_len(state.read as u64).and_then(|()| input.write_all(rest)).map_err(cannot_wait)
    }

    fn give_module_id(&self, state: &mut State, module_id: Option<&BString>) -> Result<(), Obstacle> {
        let (Some(file), Some(id)) = (&self.plan.module_id_file, module_id) else { return Ok(()) };
        if state.module_id.as_ref() == Some(id) {
            return Ok(());
        }
        if state.has_read_module_id {
            return Err(Obstacle::OtherModuleId);
        }
        state.module_id = Some(id.clone());
        std::fs::write(as_path(file), id).map_err(cannot_wait)
    }

    /// Waits for a resumed tool to end, unless the compile `is_abandoned` before.
    pub fn outcome(&self, is_abandoned: impl Fn() -> bool) -> Option<Outcome> {
        let mut state = lock(&self.state);
        while state.finished.is_none() && state.phase == Phase::Resumed && !is_abandoned() {
            state = self.has_changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        let Finished { status, stdout, stderr, cpu, .. } = state.finished.take()?;
        let read = |path: &BString| std::fs::read(as_path(path)).ok().map(BString::from);
        Some(Outcome {
            status: status.into_raw(),
            stdout: stdout.into(),
            stderr: stderr.into(),
            cpu,
            files: self.plan.files.clone(),
            outputs: self.plan.outputs.iter().map(read).collect(),
            module_id: state.module_id.clone(),
        })
    }

    /// Kills the tool. A compile that asks for it later is told `obstacle`.
    pub fn end(&self, obstacle: Obstacle) {
        self.end_with(&mut lock(&self.state), obstacle);
    }

    fn end_with(&self, state: &mut State, obstacle: Obstacle) {
        if !matches!(state.phase, Phase::Ended(_)) {
            if obstacle != Obstacle::NothingWaits {
                log::debug!("{} no longer waits: {obstacle}", self.plan.name);
            }
            state.phase = Phase::Ended(obstacle);
        }
        kill(state);
        self.has_changed.notify_all();
    }
}

fn kill(state: &State) {
    if let Some(process) = state.process.and_then(|process| rustix::process::Pid::from_raw(process as i32)) {
        let _ = rustix::process::kill_process(process, rustix::process::Signal::KILL);
    }
}

/// A folder is only passed through, so what else is in it does not matter.
fn is_as_it_was(path: &[u8], then: Option<&Stamp>) -> bool {
    match (Stamp::of(as_path(path)), then) {
        (Some(now), Some(then)) if then.is_folder() => now.identity() == then.identity(),
        (now, then) => now.as_ref() == then,
    }
}

fn resident_bytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix(" kB"))?;
    Some(size.trim().parse::<u64>().ok()? << 10)
}

fn cannot_wait(error: io::Error) -> Obstacle {
    Obstacle::CannotWait(error.to_string())
}
