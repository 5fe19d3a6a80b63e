//! Skips ptxas where the PTX is as before, as it is after an edit of the host's code.

use super::pipeline::NvccStep;
use super::shortcuts::Obstacle;
use super::{NvccCall, is_clean};
use crate::action::{Action, Manifest, Output};
use crate::bytes::as_path;
use crate::digest::Digest;
use crate::inputs::Stamp;
use crate::process::Finished;
use crate::technique::{Technique, Techniques};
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

pub fn run(call: &NvccCall, step: &NvccStep, ptx: &BString) -> io::Result<Finished> {
    let text = std::fs::read(as_path(ptx))?;
    let cubin = step.writes.first();
    let key = || {
        let flags = step.command.args.iter().filter(|&word| word != ptx && Some(word) != cubin);
        let mut hasher = call.hasher_for("ptxas 3", &step.command)?;
        hasher.add_all(flags).add(&text);
        for path in sources(&text)? {
            let described = Stamp::of(as_path(path)).map(|stamp| (stamp.size(), stamp.modified_seconds()));
            hasher.add(format!("{described:?}"));
        }
        Some(hasher.finish())
    };
    let Some(before) = key().filter(|_| step.needs.len() == 1 && step.command.args.contains(ptx)) else {
        return call.run_step(&step.command);
    };
    let action = Ptxas { key: before, cubin };
    if let Some(hit) = call.find(&action) {
        call.shortcuts.take_one(Technique::NvccCubin);
        call.shortcuts.save_ms(hit.manifest.bare_ms);
        return Ok(hit.finished);
    }
    call.shortcuts.miss(Technique::NvccCubin, Obstacle::NewPtx);
    let finished = call.run_step(&step.command)?;
    // Its messages name the temporary file, or tell how long it took.
    if is_clean(&finished) && key() == Some(before) {
        let manifest = Manifest {
            outputs: cubin.map(|_| Output::named(CUBIN)).into_iter().collect(),
            techniques: Techniques::of([Technique::NvccCubin]),
            bare_ms: finished.cpu.as_millis() as u64,
            ..Manifest::default()
        };
        call.keep(&action, manifest, &finished);
    }
    Ok(finished)
}

/// The files that line information names. ptxas puts the size and the time of each into the cubin. Returns `None` for
/// a line of another shape.
fn sources(ptx: &[u8]) -> Option<Vec<&[u8]>> {
    let named = |at: usize| {
        let path = ptx[at..].lines().next()?.split_once_str(" \"")?.1.strip_suffix(b"\"")?;
        if path.find_byteset("\\\"").is_none() { Some(path) } else { None }
    };
    ptx.find_iter("\t.file").map(named).collect()
}
