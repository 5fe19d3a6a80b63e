//! From the words we were started with to the real compiler, past other launchers in the chain.

use crate::bytes::{concat, variable};
use crate::process::{Command, RUNNING, find_program, first_on_path, is_cache_name, is_other_cache};
use bstr::BString;

pub struct Call {
    pub command: Command,
    /// Started by a compiler or a cache above us, which caches the whole.
    pub is_nested: bool,
}

impl Call {
    pub fn new(mut words: &[BString]) -> Self {
        while words.len() > 1 && is_cache_name(&words[0]) && !words[1].starts_with(b"-") {
            words = &words[1..];
        }
        let name = &words[0];
        let Some(program) = find_program(name) else {
            eprintln!("sdfg-launch: {name}: no such compiler on PATH, and no such subcommand (see --help)");
            std::process::exit(127);
        };
        let running = variable(RUNNING);
        let mut command = Command::new(program.clone()).args(&words[1..]);
        // gcc and nvcc find their own files through argv[0], so a bare name stays only where PATH
        // leads them to themselves.
        if !name.contains(&b'/') && first_on_path(name).as_ref() == Some(&program) {
            command.name = Some(name.clone());
        }
        let chain = running.as_ref().map_or(program.clone(), |above| concat(&[above, b":", &program]));
        Self {
            command: command.env(RUNNING, chain).env("CCACHE_DISABLE", "1"),
            is_nested: running.is_some() || parent_is_cache(),
        }
    }
}

/// ccache sets this variable for the compilers that it starts, but so may a user.
fn parent_is_cache() -> bool {
    let parent = || std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    variable("CCACHE_DISABLE").is_some() && parent().is_some_and(|program| is_other_cache(&program))
}
