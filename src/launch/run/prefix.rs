//! Compiles behind the setting `prefix`, such as distcc.

use super::attempt::{Attempt, Compiled, Runner};
use crate::launch::plan::Plan;
use crate::launch::plan::prefix::with_prefix;
use crate::reason::Declined;
use crate::technique::Technique;
use std::time::Instant;

pub struct PrefixRunner;

impl Runner for PrefixRunner {
    fn run(&mut self, attempt: &Attempt) -> Result<Option<Compiled>, Declined> {
        let Plan { config, invocation, .. } = attempt.compile.plan;
        // Of nvcc's steps, only the host compile goes behind the prefix.
        if config.prefix.is_empty() || crate::cuda::runs_steps(invocation, config) {
            return Ok(None);
        }
        let (started, command) = (Instant::now(), with_prefix(config, attempt.command().clone()));
        let mut compiled = attempt.run(&command, &|command| attempt.run_step(command))?;
        // The time is not spent on our processors.
        compiled.bare_ms = started.elapsed().as_millis() as u64;
        compiled.techniques.add(Technique::Prefix);
        Ok(Some(compiled))
    }
}
