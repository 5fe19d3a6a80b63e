//! The commands of one compile on the farm, each made to look as if it had run here.

use super::stay::Stay;
use super::{first_error, variables};
use crate::bytes::{as_bytes, as_path, join, paths_in, split_path};
use crate::compiler::Clock;
use crate::depfile::write_in_place;
use crate::farm::{Farm, Job, Tree, take_idle_slot};
use crate::inputs::{Fact, Stamp};
use crate::launch::plan::Compile;
use crate::launch::run::Attempt;
use crate::process::{Command, Finished};
use bstr::BString;
use std::cell::RefCell;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub struct Trip<'a> {
    pub farm: &'a Farm<'a>,
    pub attempt: &'a Attempt<'a>,
    pub residue: &'a [Fact],
    pub prints_alike: bool,
    pub tree: RefCell<Tree>,
    /// It is set by the first step that does not count, after which none is sent.
    pub stay: RefCell<Option<Stay>>,
}

impl Trip<'_> {
    /// `pch_files` are what the command needs of the cache. A command that fails is an error here, since only a failure
    /// on this machine may fail a build.
    pub fn run_step(&self, command: &Command, pch_files: &[&Path]) -> io::Result<Finished> {
        let mut stay = self.stay.borrow_mut();
        if stay.is_none() {
            match self.send(command, pch_files) {
                Ok(finished) if finished.status.success() => return Ok(finished),
                Ok(finished) if self.has_declined_pch(&finished, pch_files) => {
                    return Err(io::Error::other("the worker did not load it"));
                }
                Ok(finished) => *stay = Some(Stay::Failed(first_error(&finished))),
                Err(why) => *stay = Some(why),
            }
        }
        Err(io::Error::other("the compile stays here"))
    }

    fn has_declined_pch(&self, finished: &Finished, pch_files: &[&Path]) -> bool {
        !pch_files.is_empty() && self.attempt.compile.plan.invocation.declined_pch(&finished.stderr)
    }

    fn send(&self, command: &Command, pch_files: &[&Path]) -> Result<Finished, Stay> {
        let Compile { plan, cache, .. } = self.attempt.compile;
        let scratch = as_bytes(self.attempt.scratch());
        // A depfile must be no newer than its object, so it is written first.
        let mut outputs = vec![join(scratch, b"listing")];
        outputs.extend(plan.invocation.depfile.iter().map(|request| request.path.clone()));
        outputs.extend(plan.invocation.outputs());

        let mut tree = self.tree.borrow_mut();
        let in_scratch = paths_in(scratch).into_iter().filter(|path| !outputs.contains(path));
        let folders = outputs.iter().map(|path| BString::from(split_path(path).0));
        for path in in_scratch.chain(folders).chain(pch_files.iter().map(|path| as_bytes(path).into())) {
            tree.add(&path)?;
        }
        let report = self.farm.run(&Job {
            command: &variables::for_worker(command, plan, self.residue),
            tree: &tree,
            outputs: &outputs,
            watches_time_zone: plan.clock() == Clock::Zone,
            takes_back: &|| take_idle_slot(&plan.config, &cache.store.folder),
        })?;
        let finished = report.finished();
        if report.loaded_time_zone {
            return Err(Stay::Clock);
        }
        if !finished.status.success() {
            return Ok(finished);
        }
        if !finished.is_silent() && (report.lacked_terminal || !self.prints_alike) {
            return Err(Stay::Messages);
        }
        for (path, contents) in outputs.iter().zip(&report.outputs) {
            let Some(contents) = contents else { continue };
            if plan.writes_into(path, Stamp::of(as_path(path))) {
                write_in_place(as_path(path), contents)?;
            } else {
                replace(path, contents)?;
            }
        }
        Ok(finished)
    }
}

/// The file is created like any other, so the umask applies, and nobody sees only a part of it.
fn replace(path: &[u8], contents: &[u8]) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".sdfg-launch-").permissions(PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(as_path(split_path(path).0))?;
    file.write_all(contents)?;
    // ext4 flushes a file that is renamed over another.
    let _ = std::fs::remove_file(as_path(path));
    file.persist(as_path(path))?;
    Ok(())
}
