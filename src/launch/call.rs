//! From the words we were started with to the real compiler, past other launchers in the chain.

use crate::bytes::{concat, variable};
use crate::process::{Command, RUNNING, as_shell_finds, find_program, is_cache_name, is_other_cache};
use anyhow::{Context, Result};
use bstr::BString;

pub struct Call {
    pub command: Command,
    /// Started from within a compile that a launcher above us caches whole.
    pub is_nested: bool,
}

impl Call {
    pub fn new(mut words: &[BString]) -> Result<Self> {
        while words.len() > 1 && is_cache_name(&words[0]) && !words[1].starts_with(b"-") {
            words = &words[1..];
        }
        let name = &words[0];
        let program = find_program(name)
            .with_context(|| format!("{name}: no such compiler on PATH, and no such subcommand (see --help)"))?;
        let running = variable(RUNNING);
        let mut command = Command::new(program.clone()).args(&words[1..]);
        // gcc and nvcc find their own files through argv[0], so a bare name stays only where PATH
        // leads them to themselves.
        if !name.contains(&b'/') && as_shell_finds(name).as_ref() == Some(&program) {
            command.name = Some(name.clone());
        }
        let chain = running.as_ref().map_or(program.clone(), |above| concat(&[above, b":", &program]));
        Ok(Self { command: command.env(RUNNING, chain).env("CCACHE_DISABLE", "1"), is_nested: running.is_some() })
    }
}

/// ccache sets this variable for the compilers that it starts, but so may a user.
pub fn parent_is_cache() -> bool {
    let parent = || std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    variable("CCACHE_DISABLE").is_some() && parent().is_some_and(|program| is_other_cache(&program))
}
