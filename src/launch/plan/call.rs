//! From the words we were started with to the real compiler, past other launchers in the chain.

use super::bear;
use crate::bytes::{as_bytes, as_path, concat, join, split_path, variable};
use crate::cache::Cache;
use crate::compiler::{is_binutil, is_binutil_file, is_compiler_file, open_mpi};
use crate::config::ccache;
use crate::digest::Digest;
use crate::inputs::Stamp;
use crate::process::{Command, RUNNING, WRAPPERS, as_shell_finds, find_other_cache, find_program};
use crate::process::{is_cache_name, is_launcher, is_other_cache, running_wrappers_with};
use anyhow::{Context, Result};
use bstr::BString;
use std::path::Path;

/// The `argv[0]` of a launcher that `run` has put in a compiler's place. The compiler's path and its
/// own `argv[0]` follow. `cli/run/catch.rs` writes it.
const CAUGHT: &str = "via-sdfg-launch";
/// In a folder of links that `run` made, this folder has a link to the compiler behind each of them.
const REAL_COMPILERS: &[u8] = b".compilers";

pub struct Call {
    /// The program as it was called.
    pub command: Command,
    /// Whether it was started from within a compile that a launcher above us caches whole.
    pub is_nested: bool,
}

impl Call {
    pub fn new(words: &[BString]) -> Result<Self> {
        let command = match words {
            [mark, path, name, args @ ..] if mark == CAUGHT => {
                #[cfg(target_os = "linux")]
                bear::leave();
                caught_command(path, name, args)?
            }
            _ => named_command(words)?,
        };
        Ok(Self { is_nested: command.environment.get(RUNNING).is_some(), command })
    }

    /// The command, marked so that no launcher or ccache below it caches a part of it again.
    pub fn marked(&self) -> Command {
        let Command { program, environment, .. } = &self.command;
        let chain = environment.get(RUNNING).map_or(program.clone(), |above| concat(&[above, b":", program]));
        self.command.clone().env(RUNNING, chain).env("CCACHE_DISABLE", "1")
    }

    /// The call of a compiler or an archiver that this comes to. `None` for a wrapper, which may do anything.
    pub fn tool(&self, cache: Option<&Cache>) -> Option<Command> {
        if bear::is_listening() {
            return None;
        }
        if is_tool(&self.command.program, cache) {
            return Some(self.marked());
        }
        let behind = Self::new(&open_mpi::expand(&self.command)?).ok()?;
        is_tool(&behind.command.program, cache).then(|| behind.marked())
    }
}

fn is_tool(program: &[u8], cache: Option<&Cache>) -> bool {
    let path = as_path(program);
    let (question, is_one): (&[u8], fn(&Path) -> bool) =
        if is_binutil(program) { (b"is an archiver", is_binutil_file) } else { (b"is a compiler", is_compiler_file) };
    let (Some(cache), Some(stamp)) = (cache, Stamp::of(path)) else { return is_one(path) };
    cache.stamps.answer(&stamp, question, || Digest([is_one(path).into(); 32])) != Digest::default()
}

/// The build has executed this very path, so it runs even if it is a wrapper that is running already.
fn caught_command(path: &BString, name: &BString, args: &[BString]) -> Result<Command> {
    if !is_other_cache(as_path(path)) && !is_launcher(as_path(path)) {
        return Ok(Command { name: Some(name.clone()), ..Command::new(path.clone()).args(args) });
    }
    match needed_cache(path, args) {
        Some(cache) => Ok(cache),
        None => Ok(Command::new(find_compiler(path)?).args(args)),
    }
}

/// The other cache that `name` leads to, if skipping it might change the result.
fn needed_cache(name: &[u8], args: &[BString]) -> Option<Command> {
    let cache = find_other_cache(name).filter(|_| ccache::may_change_command(args))?;
    // The compiler that it finds may be a link to us, which must not lead back to it.
    Some(Command::new(cache.clone()).args(args).env(WRAPPERS, running_wrappers_with(&cache)))
}

fn named_command(mut words: &[BString]) -> Result<Command> {
    while words.len() > 1 && is_cache_name(&words[0]) && !words[1].starts_with(b"-") {
        if let Some(cache) = needed_cache(&words[0], &words[1..]) {
            return Ok(cache);
        }
        words = &words[1..];
        // Our own link named `ccache` takes these words too.
        while words.len() > 1 && ccache::is_assignment(&words[0]) {
            words = &words[1..];
        }
    }
    let (name, found) = (&words[0], as_shell_finds(&words[0]));
    // PATH is searched a second time only if it led to a launcher.
    let program =
        find_compiler(&found.as_ref().map_or(name.clone(), |link| compiler_behind(link).unwrap_or(link.clone())));
    if program.as_ref().ok() != found.as_ref()
        && let Some(cache) = needed_cache(found.as_ref().unwrap_or(name), &words[1..])
    {
        return Ok(cache);
    }
    let program = program?;
    // gcc and nvcc find their own files through argv[0], so a bare name stays only where PATH
    // leads them to themselves.
    let keeps_name = !name.contains(&b'/') && found.as_ref() == Some(&program);
    Ok(Command { name: keeps_name.then(|| name.clone()), ..Command::new(program).args(&words[1..]) })
}

fn find_compiler(name: &BString) -> Result<BString> {
    find_program(name).with_context(|| format!("{name}: no such compiler on PATH, and no such subcommand (see --help)"))
}

/// The compiler that one of `run`'s links was made for, whatever PATH says now.
fn compiler_behind(link: &[u8]) -> Option<BString> {
    let (folder, name) = split_path(link);
    let compiler = as_path(&join(&join(folder, REAL_COMPILERS), name)).read_link().ok()?;
    Some(as_bytes(&compiler).into())
}

/// ccache sets this variable for the compilers that it starts, but so may a user.
pub fn parent_is_cache() -> bool {
    let parent = || std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    variable("CCACHE_DISABLE").is_some() && parent().is_some_and(|program| is_other_cache(&program))
}
