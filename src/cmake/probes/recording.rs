//! What a probe did, with everything that it rests on; and the reasons not to keep one.

use super::environment::{self, Variables};
use super::probe::{Probe, Purpose};
use super::shortage;
use crate::bytes::{as_path, join, split_path};
use crate::digest::Digest;
use crate::inputs::Stamps;
use crate::trace::run::Trace;
use crate::trace::sighting::{Access, Sighting, State};
use anyhow::{Result, bail, ensure};
use bstr::{BString, ByteSlice};
use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

/// `why` names at most this many variables.
const MAX_NAMED: usize = 5;

/// What a probe's folder holds, by relative name.
pub type Files = BTreeMap<BString, Vec<u8>>;

#[derive(Serialize, Deserialize)]
pub struct Recording {
    sightings: Vec<Sighting>,
    /// The one build folder that it is good for, if it shows where it ran.
    only_in: Option<BString>,
    variables: Variables,
    pub code: u8,
    /// The resource limits that it ran under.
    limits: Digest,
    /// Whether it may be served. A failure may be only once a later run has failed in the same way.
    pub is_confirmed: bool,
    /// Stdout and stderr, generalised.
    pub printed: [BString; 2],
    outputs: Vec<Output>,
    pub wall_ms: u64,
}

#[derive(Serialize, Deserialize)]
struct Output {
    name: BString,
    executable: bool,
    contents: BString,
}

impl Output {
    fn shows(&self, text: &[u8]) -> bool {
        loaded_parts(&self.contents).unwrap_or_else(|| vec![&self.contents]).iter().any(|part| part.contains_str(text))
    }
}

impl Recording {
    /// `before` is what the probe's folder held. The error says why the run cannot stand for another.
    pub fn new(probe: &Probe, before: &Files, trace: &Trace, stamps: &Stamps) -> Result<Self> {
        if let Some(doubt) = &trace.doubt {
            bail!("{doubt}");
        }
        if trace.code != 0 {
            shortage::rule_out(&probe.launch, trace)?;
        }
        ensure!(!before.values().any(|text| reads_clock(text)), "its source uses the date or time");
        let sightings = sightings(probe, trace, stamps)?;
        let mut variables = Variables::default();
        for Sighting { path, state, .. } in &sightings {
            let State::Content { mode, .. } = state else { continue };
            let text = read_unless_program(path)?;
            ensure!(!reads_clock(&text), "{path} uses the date or time");
            variables.note_file(path, mode & 0o111 != 0, &text);
        }
        variables.note_values(&probe.launch.environment);
        let outputs = outputs(probe, before)?;
        // Such a program could open `__FILE__`, and that folder would be gone.
        let names_this_run = |output: &Output| probe.random_names().any(|name| output.shows(name));
        ensure!(
            !outputs.iter().any(|output| output.executable && names_this_run(output)),
            "its program holds the random name of its folder"
        );
        let homes = probe.homes();
        let printed = trace.printed.each_ref().map(|text| probe.generalise(text));
        let shows_folder = homes.iter().any(|home| {
            sightings.iter().any(|sighting| sighting.path.starts_with(home))
                || printed.iter().any(|text| text.contains_str(home))
                || outputs.iter().any(|output| output.shows(home))
        });
        Ok(Self {
            sightings,
            only_in: shows_folder.then(|| homes[1].into()),
            variables,
            code: trace.code,
            limits: shortage::limits(),
            is_confirmed: trace.code == 0,
            printed,
            outputs,
            wall_ms: 0,
        })
    }

    pub fn is_for_another_folder(&self, probe: &Probe) -> bool {
        self.only_in.as_ref().is_some_and(|home| home != probe.homes()[1])
    }

    pub fn changed_variables(
        &self,
        probe: &Probe,
        files: &Files,
        stamps: &Stamps,
    ) -> BTreeMap<BString, Option<Digest>> {
        let read = self.sightings.iter().filter(|sighting| matches!(sighting.state, State::Content { .. }));
        self.variables.changes(&probe.launch.environment, read.map(|sighting| sighting.path.as_bstr()), files, stamps)
    }

    /// Why the probe might not do the same now.
    pub fn objection(&self, probe: &Probe, files: &Files, stamps: &Stamps) -> Option<String> {
        // A cache can come from anywhere, and must not choose where we write.
        if !self.outputs.iter().all(|output| probe.may_make(&probe.particularise(&output.name))) {
            return Some("a recording names a file outside its folder".into());
        }
        if self.is_for_another_folder(probe) {
            return Some("a probe depends on its build folder".into());
        }
        if self.code != 0 && self.limits != shortage::limits() {
            return Some("a probe failed under other resource limits".into());
        }
        let variables = self.changed_variables(probe, files, stamps);
        if !variables.is_empty() {
            let names = bstr::join(", ", variables.keys().take(MAX_NAMED));
            let more = if variables.len() > MAX_NAMED { " and more" } else { "" };
            return Some(format!("the environment changed in {}{more}", names.as_bstr()));
        }
        self.sightings.iter().find_map(|sighting| sighting.change(stamps))
    }

    /// Leaves nothing behind if it fails, as the build tool would take a part for the whole.
    pub fn restore_outputs(&self, probe: &Probe) -> io::Result<()> {
        let path = |output: &Output| join(&probe.launch.folder, &probe.particularise(&output.name));
        let restore = |output: &Output| {
            let path = path(output);
            fs::create_dir_all(as_path(split_path(&path).0))?;
            let mode = if output.executable { 0o777 } else { 0o666 };
            let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(as_path(&path))?;
            file.write_all(&output.contents)
        };
        self.outputs.iter().try_for_each(restore).inspect_err(|_| {
            self.outputs.iter().for_each(|output| drop(fs::remove_file(as_path(&path(output)))));
        })
    }
}

/// What the probe saw outside its own folder and its temporary files.
fn sightings(probe: &Probe, trace: &Trace, stamps: &Stamps) -> Result<Vec<Sighting>> {
    let is_jobserver = |path: &[u8]| Some(path) == environment::jobserver(&probe.launch.environment);
    for (path, &existed) in trace.written.iter().filter(|(path, _)| probe.inside(path).is_none() && !is_jobserver(path))
    {
        let now = State::of(path, Access::LookAtLink, stamps);
        // `mkdir -p` tries to make folders that exist.
        ensure!(now == if existed { State::Folder } else { State::Absent }, "it writes {path}");
    }
    let is_temporary = |path: &[u8]| trace.written.get(path.as_bstr()) == Some(&false);
    let leads_to_folder =
        |path: &[u8]| probe.own_folders().iter().any(|folder| as_path(folder).starts_with(as_path(path)));
    // nvcc lists /tmp to find what it has to remove.
    let holds_temporary = |path: &[u8]| {
        trace.written.iter().any(|(file, existed)| !existed && as_path(split_path(file).0) == as_path(path))
    };
    let mut sightings = Vec::new();
    for ((path, access), state) in trace.inputs.iter().filter(|((path, _), _)| !is_jobserver(path)) {
        if let Some(name) = probe.inside(path) {
            ensure!(*access != Access::Read || !probe.is_left_out_of_key(name), "it reads {path}");
            continue;
        }
        if is_temporary(path) || is_temporary(split_path(path).0) || *access != Access::Read && leads_to_folder(path) {
            continue;
        }
        if matches!(state, State::Listing(_)) && holds_temporary(path) {
            continue;
        }
        let is_in_working_directory = || as_path(path) == as_path(&probe.launch.folder);
        if matches!(state, State::Listing(_)) && probe.purpose == Purpose::Python && is_in_working_directory() {
            let access = Access::ListModules;
            sightings.push(Sighting { path: path.clone(), access, state: State::of(path, access, stamps) });
            continue;
        }
        let sighting = Sighting { path: out_of_folder(probe, path)?, access: *access, state: state.clone() };
        if let Some(change) = sighting.change(stamps) {
            bail!("{change} while it ran");
        }
        // The stat of a kernel's file does not change with its contents.
        let is_kernels =
            matches!(state, State::Content { .. }) && (path.starts_with(b"/sys/") || path.starts_with(b"/proc/"));
        ensure!(*access != Access::Read || *state != State::Special && !is_kernels, "it talks to {path}");
        sightings.push(sighting);
    }
    sightings.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(sightings)
}

/// A path that climbs out of the probe's folder, spelled without that folder's random name.
fn out_of_folder(probe: &Probe, path: &BString) -> Result<BString> {
    let Some(rest) = probe.own_folders().iter().find_map(|folder| path.strip_prefix(folder.as_slice())) else {
        return Ok(path.clone());
    };
    let Some(rest) = rest.strip_prefix(b"/../") else { bail!("it looks at {path}") };
    Ok(join(split_path(&probe.launch.folder).0, rest))
}

/// CMake reads what a probe made, but none of the objects and intermediate files.
fn outputs(probe: &Probe, before: &Files) -> io::Result<Vec<Output>> {
    let after = probe.files(|name| name == b"CMakeFiles" || name == b"tmp")?;
    let made = after.into_iter().filter(|(name, contents)| before.get(name) != Some(contents));
    made.map(|(name, contents)| {
        let executable = as_path(&join(&probe.launch.folder, &name)).metadata()?.mode() & 0o100 != 0;
        Ok(Output { name: probe.generalise(&name), executable, contents: contents.into() })
    })
    .collect()
}

/// Empty for a program, a library or other binary data.
fn read_unless_program(path: &[u8]) -> io::Result<Vec<u8>> {
    let (mut file, mut text) = (File::open(as_path(path))?, Vec::new());
    (&file).take(256).read_to_end(&mut text)?;
    if text.contains(&0) || text.starts_with(b"!<arch>") {
        return Ok(Vec::new());
    }
    file.read_to_end(&mut text).map(|_| text)
}

/// Also inside a longer word, since not all that a probe reads is C.
fn reads_clock(text: &[u8]) -> bool {
    !text.starts_with(b"\x7fELF")
        && ["__DATE__", "__TIME__", "__TIMESTAMP__"].iter().any(|name| text.contains_str(name))
}

/// What a program can see of itself, which leaves out its debug information. `None` for anything but a
/// 64-bit ELF program.
fn loaded_parts(file: &[u8]) -> Option<Vec<&[u8]>> {
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, file).ok().filter(|segments| !segments.is_empty())?;
    segments.iter().map(|segment| segment.data(endian, file).ok()).collect()
}
