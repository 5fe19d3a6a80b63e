//! cudafe++ and cicc, which each parse one preprocessed file. A run may be stored already, or have started ahead.

use super::graph::Stop;
use super::module_id::has_process_id;
use super::pipeline::{MAKES_MODULE_ID, MODULE_ID, NvccStep, Pipeline, Tool};
use super::shortcuts::Obstacle;
use super::temporary::{TEMPORARY, is_temporary, rename};
use super::{NvccCall, waiting};
use crate::action::{Action, Manifest, Output};
use crate::bytes::as_path;
use crate::compiler::presentation;
use crate::digest::{Digest, Hasher};
use crate::journal::Cause;
use crate::process::Finished;
use crate::technique::{Technique, Techniques};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

pub struct FrontEnd<'a> {
    call: &'a NvccCall<'a>,
    pub step: &'a NvccStep,
    /// The number of the step that writes `input`.
    pub preprocessor: usize,
    pub input: &'a BString,
    /// Whether its results are worth their room in the cache.
    is_stored: bool,
    text: OnceLock<Option<Vec<u8>>>,
    key: OnceLock<Digest>,
}

/// A run whose outputs are in their places.
pub struct Parsed {
    pub finished: Finished,
    /// The module id that it was given. For cicc, it counts only if cudafe++ has made the same.
    pub module_id: Option<BString>,
    pub techniques: Techniques,
    /// The CPU time that was spent before this compile began.
    pub saved_ms: u64,
}

impl Parsed {
    pub fn fresh(finished: Finished, module_id: Option<BString>) -> Self {
        Self { finished, module_id, techniques: Techniques::default(), saved_ms: 0 }
    }
}

/// The stored runs on one text.
struct StoredRuns<'a> {
    front_end: &'a FrontEnd<'a>,
    key: Digest,
    /// Any id will do while that of cudafe++ is not known.
    module_id: Option<&'a BString>,
}

#[derive(Serialize, Deserialize)]
struct Details {
    files: Vec<BString>,
    module_id: Option<BString>,
}

impl Action for StoredRuns<'_> {
    fn key(&self) -> Digest {
        self.key
    }

    fn path_of(&self, output: &[u8]) -> Option<BString> {
        self.front_end.outputs().get(output.to_str().ok()?.parse::<usize>().ok()?).cloned()
    }

    fn accepts(&self, manifest: &Manifest) -> Result<(), Cause> {
        let details: Details = postcard::from_bytes(&manifest.data).map_err(|_| Cause::Damaged)?;
        let fits = self.module_id.is_none_or(|id| details.module_id.as_ref() == Some(id))
            && manifest.presentation.is_none_or(|then| then == presentation());
        if fits { Ok(()) } else { Err(Cause::FirstSeen) }
    }
}

impl<'a> FrontEnd<'a> {
    /// `None` for a step of another tool.
    pub fn new(call: &'a NvccCall<'a>, pipeline: &'a Pipeline, step: &'a NvccStep) -> Option<Self> {
        let is_stored = match step.tool {
            // The last step's result is the compile's.
            Tool::Cicc => !pipeline.steps.last()?.writes.iter().any(|file| step.writes.contains(file)),
            // Its output is as large as its input, and the same input comes again mostly when only times have changed.
            Tool::Cudafe => pipeline.records_times(),
            _ => return None,
        };
        let preprocessor = step.needs.iter().copied().find(|&need| pipeline.steps[need].tool == Tool::Preprocessor)?;
        let input = &pipeline.steps[preprocessor].writes[0];
        Some(Self { call, step, preprocessor, input, is_stored, text: OnceLock::new(), key: OnceLock::new() })
    }

    /// The input, once the preprocessor has succeeded. `None` if it could be taken for a temporary file's name.
    pub fn text(&self) -> Option<&[u8]> {
        let read = || std::fs::read(as_path(self.input)).ok().filter(|text| !text.contains_str(TEMPORARY));
        self.text.get_or_init(read).as_deref()
    }

    /// The words of the command that name its files. They differ from one compile to the next.
    pub fn files(&self) -> Vec<BString> {
        self.step.command.args.iter().filter(|word| self.is_file(word)).cloned().collect()
    }

    fn is_file(&self, word: &BString) -> bool {
        is_temporary(word) || self.step.writes.contains(word)
    }

    /// The files that it writes and that are used. cicc also writes two listings, which nothing reads.
    pub fn outputs(&self) -> Vec<BString> {
        let listings = ["--gen_c_file_name", "--gen_device_file_name"].map(|option| self.step.value(option));
        let is_used = |file: &&BString| self.step.tool == Tool::Cudafe || !listings.contains(&Some(file.as_slice()));
        self.step.writes.iter().filter(is_used).cloned().collect()
    }

    /// The file with the module id, if another step makes it.
    pub fn given_module_id(&self) -> Option<&[u8]> {
        self.step.value(MODULE_ID).filter(|_| !self.step.has(MAKES_MODULE_ID))
    }

    /// The start of a key that covers the tool and its command, less the names of its files.
    pub fn hasher(&self, kind: &str) -> Option<Hasher> {
        let words = self.step.command.args.iter().map(|word| if self.is_file(word) { b"" } else { word.as_slice() });
        let mut hasher = self.call.hasher_for(kind, &self.step.command)?;
        hasher.add_all(words);
        Some(hasher)
    }

    /// Does without a fresh run, if it can. `module_id` is that of cudafe++, if this is cicc and it is known by now.
    pub fn reuse(&self, module_id: Option<&BString>, stop: &Stop) -> Option<Parsed> {
        self.restore(module_id).or_else(|| self.resume(module_id, stop))
    }

    fn resume(&self, module_id: Option<&BString>, stop: &Stop) -> Option<Parsed> {
        if !self.call.may_use(Technique::NvccWaiting) {
            return None;
        }
        let resumed = waiting::resume(self.call, self, module_id, stop);
        resumed.map_err(|obstacle| self.call.shortcuts.miss(Technique::NvccWaiting, obstacle)).ok()
    }

    fn stored_runs<'b>(&'b self, module_id: Option<&'b BString>) -> Option<StoredRuns<'b>> {
        // With this flag, cicc copies lines of the sources as they are on disk.
        let reads_sources = self.step.command.args.iter().any(|word| word.ends_with(b"show-src"));
        if !self.is_stored || reads_sources || !self.call.may_use(Technique::NvccPtx) {
            return None;
        }
        let (text, mut hasher) = (self.text()?, self.hasher("cuda front end")?);
        // Line information names each source by its absolute path.
        let key = *self.key.get_or_init(|| hasher.add(self.call.cwd).add(text).finish());
        Some(StoredRuns { front_end: self, key, module_id })
    }

    fn restore(&self, module_id: Option<&BString>) -> Option<Parsed> {
        let Some(hit) = self.call.find(&self.stored_runs(module_id)?) else {
            self.call.shortcuts.miss(Technique::NvccPtx, Obstacle::NewDeviceCode);
            return None;
        };
        let Details { files, module_id } = postcard::from_bytes(&hit.manifest.data).ok()?;
        for path in self.outputs() {
            self.deliver(&path, &std::fs::read(as_path(&path)).ok()?, &files)?;
        }
        let Manifest { techniques, bare_ms, .. } = hit.manifest;
        Some(Parsed { finished: hit.finished, module_id, techniques, saved_ms: bare_ms })
    }

    /// Writes one output of a run whose files had other names.
    pub fn deliver(&self, path: &[u8], text: &[u8], files_then: &[BString]) -> Option<()> {
        std::fs::write(as_path(path), rename(text, files_then, &self.files())?).ok()
    }

    /// Makes a run count for this compile, and keeps it for later ones.
    pub fn accept(&self, parsed: Parsed) -> Finished {
        self.call.shortcuts.take(&parsed.techniques);
        self.call.shortcuts.save_ms(parsed.saved_ms);
        if parsed.finished.status.success() && !parsed.techniques.has(Technique::NvccPtx) {
            self.store(&parsed);
        }
        parsed.finished
    }

    fn store(&self, Parsed { finished, module_id, techniques, saved_ms }: &Parsed) -> Option<()> {
        let runs = self.stored_runs(None)?;
        let own_id = || Some(std::fs::read(as_path(self.step.value(MODULE_ID)?)).ok()?.into());
        // No later compile has the same process id.
        let is_unique = module_id.clone().or_else(own_id).is_some_and(|id| has_process_id(&id));
        if is_unique || names_temporary_file(finished) {
            return None;
        }
        let mut manifest = Manifest {
            outputs: (0..self.outputs().len()).map(|number| Output::named(number.to_string())).collect(),
            bare_ms: finished.cpu.as_millis() as u64 + saved_ms,
            presentation: if finished.is_silent() { None } else { Some(presentation()) },
            condition: module_id.as_ref().map(|id| Digest::of(id)),
            data: postcard::to_stdvec(&Details { files: self.files(), module_id: module_id.clone() }).ok()?.into(),
            techniques: techniques.clone(),
            ..Manifest::default()
        };
        manifest.techniques.add(Technique::NvccPtx);
        self.call.keep(&runs, manifest, finished);
        Some(())
    }
}

pub fn names_temporary_file(finished: &Finished) -> bool {
    finished.stdout.contains_str(TEMPORARY) || finished.stderr.contains_str(TEMPORARY)
}
