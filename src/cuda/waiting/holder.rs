//! The background job that starts one source's front ends, and holds them for its next compile.

use super::protocol::{self, Request, Resume, Status};
use super::registry::{Registry, socket_name};
use super::tool::{HeldTool, ToolPlan};
use crate::config::Config;
use crate::cuda::module_id::with_process_id;
use crate::cuda::shortcuts::Obstacle;
use crate::digest::Digest;
use crate::process::{Cores, Job, wait_for_idle_core};
use crate::store::Store;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

const IDLE_LIMIT: Duration = Duration::from_secs(600);
/// On a machine that stays busy for this long, the remaining tools are not started.
const CORE_PATIENCE: Duration = Duration::from_secs(60);
/// How often the holder checks that it is still wanted, and that there is still memory for it.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub struct HoldFrontEnds {
    pub(super) name: Digest,
    pub(super) source: String,
    pub(super) is_on_terminal: bool,
    pub(super) module_id: Option<BString>,
    pub(super) tools: Vec<ToolPlan>,
}

struct Holder {
    registry: Registry,
    name: String,
    source: String,
    started: SystemTime,
    tools: Vec<Arc<HeldTool>>,
}

impl Job for HoldFrontEnds {
    const NAME: &str = "waiting";
    /// A tool that is let go at the last moment may still take long.
    const TIME_LIMIT_SECONDS: u32 = 2 * 3600;
    /// The tools become part of a later compile, and a priority cannot be raised again.
    const IS_RESTRICTED: bool = false;

    fn max_running() -> usize {
        16
    }

    /// Its threads are not joined. The kernel kills the tools when this process ends, however it does.
    fn run(self) -> anyhow::Result<()> {
        anyhow::ensure!(crate::trace::is_permitted(), Obstacle::NoPtrace);
        let folder = Store::open(&Config::load_outside_projects()?)?.folder;
        let (scratch, registry, name) = (folder.scratch()?, Registry::create(&folder)?, socket_name(self.name));
        let listener = registry.listen(&name)?;
        let mut tools = Vec::new();
        for (number, plan) in self.tools.into_iter().enumerate() {
            tools.push(Arc::new(HeldTool::new(plan, &scratch.path().join(number.to_string()), self.is_on_terminal)?));
        }
        let holder = Arc::new(Holder { registry, name, source: self.source, started: SystemTime::now(), tools });
        let starter = Arc::clone(&holder);
        std::thread::Builder::new().spawn(move || starter.start_tools(self.module_id))?;
        let asker = holder.serve(&listener);
        holder.tools.iter().for_each(|tool| tool.end(Obstacle::NothingWaits));
        drop(scratch);
        drop(asker);
        Ok(())
    }
}

impl Holder {
    fn status(&self) -> Status {
        let tools = self.tools.iter().filter_map(|tool| tool.status(&self.source)).collect();
        Status { process: std::process::id(), started: self.started, tools }
    }

    fn start_tools(&self, mut module_id: Option<BString>) {
        let deadline = Instant::now() + CORE_PATIENCE;
        for tool in &self.tools {
            match self.start_tool(tool, module_id.as_ref(), deadline) {
                Ok(process) if tool.makes_module_id() => module_id = module_id.map(|id| with_process_id(&id, process)),
                Ok(_) => {}
                Err(obstacle) => tool.end(obstacle),
            }
        }
        while self.reading() > 0 {
            std::thread::sleep(PAUSE);
        }
        // The job's slot, which is our stdout, stands for work in progress, and waiting is none.
        let _ = rustix::fs::flock(io::stdout(), rustix::fs::FlockOperation::Unlock);
    }

    /// Returns the tool's process id.
    fn start_tool(
        &self,
        tool: &Arc<HeldTool>,
        module_id: Option<&BString>,
        deadline: Instant,
    ) -> Result<u32, Obstacle> {
        let _turn = self.registry.take_turn().map_err(|error| Obstacle::CannotWait(error.to_string()))?;
        if !self.wait_for_core(deadline) {
            return Err(Obstacle::NothingWaits);
        }
        if !self.registry.make_room(&self.name, &self.status(), tool.expected_memory()) {
            return Err(Obstacle::NoMemory);
        }
        tool.start(module_id)
    }

    /// The load that `Cores` sees leaves out our own tools.
    fn wait_for_core(&self, deadline: Instant) -> bool {
        let mut cores = Cores::of_build();
        while Instant::now() < deadline {
            match self.reading() {
                0 => return wait_for_idle_core(deadline.saturating_duration_since(Instant::now())),
                reading if cores.take(reading, reading + 1) > reading => return true,
                _ => std::thread::sleep(PAUSE),
            }
        }
        false
    }

    fn reading(&self) -> usize {
        self.tools.iter().filter(|tool| tool.is_reading()).count()
    }

    /// Answers requests for as long as there is a use for it. Returns the connection that has asked it to end.
    fn serve(self: &Arc<Self>, listener: &UnixListener) -> Option<UnixStream> {
        let (socket, started) = (self.registry.identity(&self.name), Instant::now());
        let mut checked = started;
        let watcher = Arc::clone(self);
        std::thread::Builder::new().spawn(move || watcher.watch_memory()).ok()?;
        loop {
            if protocol::is_readable(listener, CHECK_INTERVAL)
                && let Ok((client, _)) = listener.accept()
            {
                match protocol::receive(&client) {
                    Ok(Request::Status) => _ = protocol::send(&client, &self.status()),
                    Ok(Request::End) => return Some(client),
                    Ok(Request::Resume(request)) => {
                        let holder = Arc::clone(self);
                        let _ = std::thread::Builder::new().spawn(move || holder.resume(&request, &client));
                    }
                    Err(_) => {}
                }
            }
            if checked.elapsed() < CHECK_INTERVAL {
                continue;
            }
            checked = Instant::now();
            if self.registry.identity(&self.name) != socket {
                return None;
            }
            let is_wanted = started.elapsed() < IDLE_LIMIT && std::env::current_dir().is_ok();
            if !self.tools.iter().any(|tool| tool.is_resumed() || is_wanted && !tool.has_ended()) {
                self.registry.remove(&self.name);
                return None;
            }
        }
    }

    /// It has a thread of its own, since it asks the other holders, which may be asking us.
    fn watch_memory(&self) {
        loop {
            std::thread::sleep(CHECK_INTERVAL);
            if !self.registry.make_room(&self.name, &self.status(), 0)
                && let Some(last) = self.tools.iter().rfind(|tool| !tool.has_ended() && !tool.is_resumed())
            {
                last.end(Obstacle::NoMemory);
            }
        }
    }

    fn resume(&self, request: &Resume, client: &UnixStream) -> io::Result<()> {
        let Some(tool) = self.tools.iter().find(|tool| tool.key() == request.key) else {
            return protocol::send(client, &Err::<(), _>(Obstacle::OtherCommand));
        };
        let resumed = tool.resume(request);
        let answered = protocol::send(client, &resumed);
        if resumed.is_err() {
            return answered;
        }
        let is_abandoned = || answered.is_err() || protocol::is_readable(client, Duration::ZERO);
        let sent = tool.outcome(is_abandoned).map_or(Ok(()), |outcome| protocol::send(client, &outcome));
        tool.end(Obstacle::NothingWaits);
        sent
    }
}
