//! One action on the server: its start, the wait for it, and its cancellation.

use super::Session;
use super::grpc::{Call, TICK};
use super::messages::{self as api, ActionResult, Digest, Operation, Status};
use super::status::NOT_FOUND;
use crate::process::interrupted;
use anyhow::{Context, Result, ensure};
use humantime::format_duration;
use prost::Message;
use std::time::{Duration, Instant};

const EXECUTION: &str = "build.bazel.remote.execution.v2.Execution";
const OPERATIONS: &str = "google.longrunning.Operations";

/// Every action is queued for a moment, even on an idle farm.
const USUAL_QUEUE_TIME: Duration = Duration::from_secs(1);
/// Ctrl-C waits no longer than this for the server to hear of it.
const TIME_TO_CANCEL: Duration = Duration::from_millis(300);

/// One run of an action. It outlasts a connection, so that the next one can go on waiting for the same operation.
pub struct Execution<'a> {
    pub request: api::ExecuteRequest,
    /// This is called while the action is queued. It returns true to do the work on this machine after all.
    pub takes_back: &'a dyn Fn() -> bool,
    /// The server's name for this execution, while it runs there.
    pub operation: Option<String>,
}

impl<'a> Execution<'a> {
    /// The server's own cache of actions is left alone, since no two of ours are equal.
    pub fn new(instance_name: String, action_digest: Digest, output: &str, takes_back: &'a dyn Fn() -> bool) -> Self {
        let inline_output_files = vec![output.to_owned()];
        let request = api::ExecuteRequest {
            instance_name,
            skip_cache_lookup: true,
            action_digest,
            inline_stderr: true,
            inline_output_files,
        };
        Self { request, takes_back, operation: None }
    }
}

impl Session<'_> {
    /// Gives `None` if the action was taken back.
    pub fn execute(&self, execution: &mut Execution) -> Result<Option<ActionResult>> {
        let mut call = match execution.operation.clone() {
            Some(name) => self.channel.call(EXECUTION, "WaitExecution", &api::Named { name })?,
            None => self.channel.call(EXECUTION, "Execute", &execution.request)?,
        };
        let ended = self.wait(&mut call, execution);
        match ended.as_ref().err().and_then(anyhow::Error::downcast_ref::<Status>) {
            Some(status) if status.code == NOT_FOUND => execution.operation = None,
            // The next try goes on waiting for it.
            Some(status) if status.retry_after().is_some() => {}
            _ => self.cancel(call, execution.operation.take()),
        }
        ended
    }

    fn wait(&self, call: &mut Call, execution: &mut Execution) -> Result<Option<ActionResult>> {
        let config = self.farm.config;
        let (started, mut last_heard) = (Instant::now(), Instant::now());
        // Some servers say nothing until the end, so silence is taken for a queue only after a while.
        let (mut is_queued, mut grace) = (true, config.farm_timeout);
        loop {
            if let Some(operation) = call.poll::<Operation>(TICK)? {
                if operation.done {
                    execution.operation = None;
                    return result_of(operation).map(Some);
                }
                let metadata = api::ExecuteOperationMetadata::decode(operation.metadata.unwrap_or_default().value)?;
                log::debug!("the farm's operation {} is in stage {}", operation.name, metadata.stage);
                (is_queued, grace) = ((1..api::EXECUTING).contains(&metadata.stage), USUAL_QUEUE_TIME);
                (execution.operation, last_heard) = (Some(operation.name), Instant::now());
            }
            ensure!(!interrupted(), "interrupted");
            if is_queued && started.elapsed() > grace && (execution.takes_back)() {
                return Ok(None);
            }
            let (limit, what) =
                if is_queued { (config.farm_queue_timeout, "worker") } else { (config.farm_run_timeout, "result") };
            ensure!(started.elapsed() < limit, "no {what} within {}", format_duration(limit));
            // A long compile is silent, and so is a dead server. gRPC servers hang up on a client that pings them.
            if last_heard.elapsed() > config.farm_timeout {
                self.ask_capabilities()?.answer::<()>()?;
                last_heard = Instant::now();
            }
        }
    }

    /// Some servers end an action once nobody waits for it, and others when they are asked to.
    fn cancel(&self, call: Call, operation: Option<String>) {
        drop(call);
        let Some(name) = operation else { return };
        let Ok(mut call) = self.channel.call(OPERATIONS, "CancelOperation", &api::Named { name }) else { return };
        let _ = call.poll::<()>(TIME_TO_CANCEL);
    }
}

fn result_of(operation: Operation) -> Result<ActionResult> {
    operation.error.unwrap_or_default().into_result()?;
    let response = api::ExecuteResponse::decode(operation.response.unwrap_or_default().value)?;
    response.status.unwrap_or_default().into_result()?;
    response.result.context("the server has ended an action without a result")
}
