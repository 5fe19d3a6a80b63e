//! Has gcc's assembler work beside the compiler. Even with no idle core, that is cheaper than a temporary file.
//!
//! The assembler makes its output as it starts. So it gets a file of ours, or else a compile that fails would lose the
//! old object, and one that is killed would leave an empty one.

use crate::bytes::{as_bytes, as_path};
use crate::compiler::pipe::{has_assembler_messages, is_as_without_pipe};
use crate::digest::{Digest, Hasher};
use crate::launch::observe::Audit;
use crate::launch::plan::Compile;
use crate::launch::plan::identity::on_this_machine;
use crate::process::{Command, Finished, has_spare_memory};
use crate::technique::Technique;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Pipe<'a> {
    compile: Compile<'a>,
    object: PathBuf,
    was_used: AtomicBool,
}

impl<'a> Pipe<'a> {
    /// `None` where it could not work or would not help.
    pub fn new(compile: Compile<'a>, audit: &Audit, scratch: &Path) -> Option<Self> {
        let Compile { plan, cache, .. } = compile;
        let is_wanted = plan.config.allows(Technique::Pipe) && plan.config.prefix.is_empty();
        let is_fit = || audit.has_gnu_assembler && cache.store.folder.recall(messages_key(compile)) != Some(true);
        if !is_wanted || !plan.invocation.can_pipe() || !is_fit() || !has_spare_memory() {
            return None;
        }
        Some(Self { compile, object: scratch.join("piped.o"), was_used: false.into() })
    }

    /// `capture` runs the compile, once or twice.
    pub fn run(&self, compile: &Command, capture: impl Fn(&Command) -> io::Result<Finished>) -> io::Result<Finished> {
        let Compile { plan, cache, .. } = self.compile;
        self.was_used.store(false, Relaxed);
        let Some(piped) = plan.invocation.piped(compile, as_bytes(&self.object)) else { return capture(compile) };
        let finished = capture(&piped)?;
        if is_as_without_pipe(&finished) && (!finished.status.success() || self.write_output().is_ok()) {
            self.was_used.store(true, Relaxed);
            return Ok(finished);
        }
        log::debug!("the compile runs again without a pipe");
        let finished = capture(compile)?;
        if finished.status.success() && has_assembler_messages(&finished) {
            let _ = cache.store.folder.remember(messages_key(self.compile), &true);
        }
        Ok(finished)
    }

    /// Does to the output what the assembler does. It writes into an empty file, and removes any other first.
    fn write_output(&self) -> io::Result<()> {
        let (mut object, output) = (File::open(&self.object)?, as_path(&self.compile.plan.invocation.output));
        if output.metadata().is_ok_and(|old| old.len() > 0) {
            std::fs::remove_file(output)?;
        }
        let mut file = File::options().read(true).write(true).create(true).truncate(true).open(output)?;
        io::copy(&mut object, &mut file).map(drop)
    }

    pub fn was_used(&self) -> bool {
        self.was_used.load(Relaxed)
    }
}

/// A source about which the assembler has something to say would be compiled twice after each edit.
fn messages_key(compile: Compile) -> Digest {
    on_this_machine(Hasher::new("has assembler messages").add(compile.plan.source_bytes()).finish())
}
