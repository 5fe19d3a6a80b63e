//! Skips ptxas where the PTX is as before, as it is after an edit of the host's code.

use super::plan::Step;
use super::{Compile, is_clean};
use crate::action::{Action, Manifest, Outcome, Output, Run, run_cached};
use crate::bytes::as_path;
use crate::digest::Digest;
use crate::process::Finished;
use crate::reason::Reason;
use bstr::{BString, ByteSlice};
use std::io;

const CUBIN: &str = "cubin";

struct Ptxas<'a> {
    key: Digest,
    /// A target that keeps only the PTX has none. ptxas then just checks it.
    cubin: Option<&'a BString>,
}

impl Action for Ptxas<'_> {
    fn key(&self) -> Digest {
        self.key
    }

    fn path_of(&self, output: &[u8]) -> Option<BString> {
        self.cubin.filter(|_| output == CUBIN.as_bytes()).cloned()
    }
}

pub fn run(compile: &Compile, step: &Step, ptx: &BString) -> io::Result<Finished> {
    let text = std::fs::read(as_path(ptx))?;
    // For line information, ptxas looks at the source files that the PTX names.
    if text.contains_str("\t.file") || step.needs.len() > 1 || !step.command.args.contains(ptx) {
        return compile.run_step(&step.command);
    }
    let cubin = step.writes.first();
    let flags = step.command.args.iter().filter(|&word| word != ptx && Some(word) != cubin);
    let action = Ptxas { key: compile.hasher("ptxas 1").add_all(flags).add(&text).finish(), cubin };
    let run = || {
        let finished = compile.run_step(&step.command)?;
        let outputs = cubin.map(|_| Output::named(CUBIN)).into_iter().collect();
        // Its messages name the temporary file, or tell how long it took.
        let manifest = is_clean(&finished).then(|| Manifest { outputs, ..Manifest::default() });
        io::Result::Ok(Run { finished, manifest: manifest.ok_or(Reason::CompileFailed.into()) })
    };
    Ok(match run_cached(&action, compile.cache, compile.config, run)? {
        Outcome::Hit(hit) => {
            log::debug!("ptxas is skipped");
            hit.finished
        }
        Outcome::Miss(run) => run.finished,
    })
}
