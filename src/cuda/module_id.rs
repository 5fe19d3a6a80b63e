//! Lets cicc run beside cudafe++, for which it waits only to read the module's id.
//!
//! The id names the source's first external definition, and cicc can work that out itself. But where cudafe++
//! needs an id before it has met one, as for DaCe's code under `-rdc`, it ends the id with its process id instead.
//! Either way the early cicc counts only if its id turns out to be that of cudafe++.

use super::NvccCall;
use super::front_end::Parsed;
use super::graph::{children, this_thread};
use super::pipeline::{MAKES_MODULE_ID, MODULE_ID, NvccStep};
use super::source::Source;
use crate::bytes::{as_bytes, as_path};
use crate::process::{Command, Finished};
use crate::store::{Entry, Kind};
use bstr::{BString, ByteSlice};
use rustix::process::Pid;
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

/// For this long, in steps of a millisecond, cicc waits for the process of cudafe++ to appear.
const PATIENCE_MS: u32 = 200;

pub struct ModuleId<'a> {
    call: &'a NvccCall<'a>,
    cudafe: &'a NvccStep,
    /// Holds whether the last id of a source that starts alike had a process id.
    entry: Entry,
    had_process_id: bool,
    /// The thread that runs cudafe++.
    thread: OnceLock<Pid>,
    guess: OnceLock<Option<Vec<u8>>>,
}

impl<'a> ModuleId<'a> {
    pub fn new(call: &'a NvccCall<'a>, cudafe: &'a NvccStep, source: Option<&Source>) -> Self {
        let mut hasher = call.hasher("cuda module id");
        hasher.add(source.map_or(call.invocation.source.as_slice(), |source| source.files[0].start()));
        let entry = Entry { kind: Kind::Note, key: hasher.add([u8::from(cudafe.has("--device-c"))]).finish() };
        let had_process_id = call.cache.store.read(entry).unwrap_or(false);
        Self { call, cudafe, entry, had_process_id, thread: OnceLock::new(), guess: OnceLock::new() }
    }

    /// Whether an early cicc must not start before cudafe++ does.
    pub fn expects_process_id(&self) -> bool {
        self.had_process_id
    }

    pub fn run_cudafe(&self) -> io::Result<Finished> {
        self.thread.get_or_init(this_thread);
        self.call.run_step(&self.cudafe.command)
    }

    /// Runs cicc before cudafe++ has ended, with `file` for its id. Returns `None` if there is no id to try.
    pub fn run_early(&self, cicc: &NvccStep, file: &Path) -> io::Result<Option<Parsed>> {
        let Some(command) = self.early_command(cicc, file) else { return Ok(None) };
        let finished = self.call.run_step(&command)?;
        Ok(Some(Parsed::fresh(finished, std::fs::read(file).ok().filter(|id| !id.is_empty()).map(BString::from))))
    }

    fn early_command(&self, cicc: &NvccStep, file: &Path) -> Option<Command> {
        let command = cicc.replacing(cicc.value(MODULE_ID)?, as_bytes(file));
        let _ = std::fs::remove_file(file);
        if !self.had_process_id {
            return Some(command.args([MAKES_MODULE_ID]));
        }
        std::fs::write(file, self.guess.get_or_init(|| self.guess()).as_ref()?).ok()?;
        Some(command)
    }

    /// An empty file gets the same id, but for the process.
    fn guess(&self) -> Option<Vec<u8>> {
        let [empty, code, id] = ["empty.ii", "empty.cpp", "empty.id"].map(|name| self.call.scratch.join(name));
        std::fs::write(&empty, "").ok()?;
        let mut command = self.cudafe.command.clone();
        *command.args.last_mut()? = as_bytes(&empty).into();
        for (written, instead) in self.cudafe.writes.iter().zip([&code, &id]) {
            *command.args.iter_mut().find(|word| *word == written)? = as_bytes(instead).into();
        }
        self.call.run_step(&command).ok()?;
        let process = self.wait_for_cudafe()?.as_raw_nonzero().to_string();
        Some([without_process_id(&std::fs::read(id).ok()?)?, process.as_bytes()].concat())
    }

    fn wait_for_cudafe(&self) -> Option<Pid> {
        for _ in 0..PATIENCE_MS {
            if let Some(process) = self.thread.get().and_then(|thread| children(thread).pop()) {
                return Some(process);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        None
    }

    /// What cudafe++ has made, once it has succeeded.
    pub fn real(&self) -> Option<BString> {
        std::fs::read(as_path(self.cudafe.value(MODULE_ID)?)).ok().map(BString::from)
    }

    pub fn learn(&self) {
        if let Some(now) = self.real().map(|id| has_process_id(&id)).filter(|now| *now != self.had_process_id) {
            let _ = self.call.cache.store.write(self.entry, &now);
        }
    }
}

pub fn has_process_id(id: &[u8]) -> bool {
    without_process_id(id).is_some()
}

/// The id that a cudafe++ with this process id would make in the place of `id`.
pub fn with_process_id(id: &[u8], process: u32) -> BString {
    without_process_id(id).map_or(id.into(), |start| [start, process.to_string().as_bytes()].concat().into())
}

/// `None` unless the id ends in a checksum and a process id, as `_1c33532d_4_a_cu_bf22101d_6043` does.
fn without_process_id(id: &[u8]) -> Option<&[u8]> {
    let [process, checksum, _] = id.rsplitn_str(3, "_").collect::<Vec<_>>()[..] else { return None };
    let is_process = (1..8).contains(&process.len()) && process.iter().all(u8::is_ascii_digit);
    let is_checksum = checksum.len() == 8 && checksum.iter().all(u8::is_ascii_hexdigit);
    if is_process && is_checksum { Some(&id[..id.len() - process.len()]) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_s_name_is_no_process_id() {
        assert_eq!(without_process_id(b"_1c33532d_4_a_cu_bf22101d_6043").unwrap(), b"_1c33532d_4_a_cu_bf22101d_");
        for id in ["_1c33532d_4_a_cu__Z1fv", "_1c33532d_4_a_cu_41035127", "_1c33532d_4_a_cu_step_2"] {
            assert_eq!(without_process_id(id.as_bytes()), None, "{id}");
        }
    }
}
