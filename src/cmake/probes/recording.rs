//! The manifest of a probe that has run, and the reasons not to keep one.

use super::launch::TracedRun;
use super::probe::{Probe, Purpose};
use crate::action::{Action, Manifest, Output, Reach};
use crate::bytes::{AnyOf, as_path, join, split_path};
use crate::digest::Digest;
use crate::inputs::{Access, Fact, Scope, Stamp, Stamps, Variables};
use crate::process::{Finished, is_script};
use crate::technique::{Technique, Techniques};
use crate::trace::Look;
use anyhow::{Result, anyhow, bail, ensure};
use bstr::{BString, ByteSlice};
use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

/// `why` names at most this many variables.
const MAX_NAMED: usize = 5;

/// What a probe's result rests on besides its facts. It is the `data` of the manifest.
#[derive(Serialize, Deserialize)]
pub struct Conditions {
    /// The one build folder that it is good for, if it shows where it ran.
    only_in: Option<BString>,
    variables: Variables,
}

/// How a probe differs from a recorded run in what tends to be new every time: its folder, and its variables.
#[derive(Default, PartialEq, Serialize)]
pub struct Differences {
    folder: Option<BString>,
    variables: BTreeMap<BString, Option<Digest>>,
}

impl Conditions {
    pub fn of(manifest: &Manifest, probe: &Probe) -> Option<Self> {
        let mut conditions: Self = postcard::from_bytes(&manifest.data).ok()?;
        conditions.variables = respelled(conditions.variables, |path| probe.place().localize(path));
        Some(conditions)
    }

    pub fn differences(&self, probe: &Probe, stamps: &Stamps) -> Differences {
        let home = probe.homes()[1];
        Differences {
            folder: self.only_in.as_ref().filter(|&other| other != home).map(|_| home.into()),
            variables: self.variables.changes(&probe.environment(), stamps),
        }
    }

    /// Why the probe might not do the same now, though the manifest's facts may hold.
    pub fn objection(&self, probe: &Probe, stamps: &Stamps) -> Option<String> {
        let Differences { folder, variables } = self.differences(probe, stamps);
        if folder.is_some() {
            Some("a probe depends on its build folder".into())
        } else if !variables.is_empty() {
            let more = if variables.len() > MAX_NAMED { " and more" } else { "" };
            Some(format!(
                "the environment changed in {}{more}",
                bstr::join(", ", variables.keys().take(MAX_NAMED)).as_bstr()
            ))
        } else {
            None
        }
    }
}

/// The manifest, and what was printed with this run's own names replaced. The error says why this run cannot
/// stand for another.
pub fn record(probe: &Probe, run: &TracedRun, stamps: &Stamps) -> Result<(Manifest, Finished)> {
    let TracedRun { finished, trace, .. } = run;
    if let Some(gap) = &trace.gap {
        bail!("{gap}");
    }
    if let Some(shortage) = trace.shortage {
        bail!("{shortage}");
    }
    ensure!(!probe.files.values().any(|text| reads_clock(text)), "its source uses the date or time");
    // Python's answers and hipcc's flags are known not to change by themselves.
    let is_hipcc = |(_, arguments): &(BString, Vec<BString>)| arguments.iter().any(|it| it.contains_str("/hipcc"));
    let inputs = trace.inputs();
    let is_known = probe.purpose == Purpose::Python || trace.runs.iter().any(is_hipcc);
    if let Some(sign) = trace.other_clock_reader(&inputs).filter(|_| !is_known && trace.has_script(&inputs)) {
        bail!("a script may ask for the time or the machine, by {sign}");
    }
    let (facts, paths) = facts(probe, run, stamps)?;
    for path in facts.iter().filter_map(Fact::file_read) {
        ensure!(!reads_clock(&read_unless_program(path)?), "{path} uses the date or time");
    }
    let mut readers = trace.variable_readers(&inputs, |path| probe.inside(path).is_none());
    // The probe's own folder will be gone, and its makefiles may name variables.
    let makefiles = probe.files.values().flat_map(|text| crate::inputs::text::words(text));
    readers.words = makefiles
        .filter(|word| !probe.random_names().any(|random| word.contains_str(random)))
        .map(BString::from)
        .collect();
    let variables = Variables::new(Scope::BuildTool, readers, &probe.environment(), stamps);
    let variables = respelled(variables, |path| *path = probe.place().portable(path));

    // CMake reads what a probe made, but none of the objects and intermediate files.
    let mut outputs = probe.read_folder(|name| name == b"CMakeFiles" || name == b"tmp")?;
    outputs.retain(|name, contents| probe.files.get(name) != Some(contents));
    for (name, contents) in &outputs {
        // Such a program could open `__FILE__`, and that folder would be gone.
        let names_this_run = probe.random_names().any(|random| shows(contents, random));
        ensure!(
            !names_this_run || !is_executable(&join(&probe.launch.folder, name)),
            "its program holds the random name of its folder"
        );
    }
    let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|text| Vec::from(probe.generalise(text)));
    let shows_folder = probe.homes().into_iter().any(|home| {
        paths.iter().any(|path| path.starts_with(home))
            || [&stdout, &stderr].iter().any(|text| text.contains_str(home))
            || outputs.values().any(|contents| shows(contents, home))
    });
    let asks_for_folder = |look: &Look| {
        is_script(as_path(look.path)) && look.text().is_some_and(|text| text.contains_any(&["PWD", "pwd", "getcwd"]))
    };
    let shows_folder = shows_folder || !is_known && inputs.iter().filter(|it| it.reads_file()).any(asks_for_folder);
    let conditions = Conditions { only_in: shows_folder.then(|| probe.homes()[1].into()), variables };
    let shows_anchor = |anchor: &BString| outputs.values().any(|contents| shows(contents, anchor));
    let portable = |(number, fact): (usize, &Fact)| {
        let Fact::Content { path, digest } = fact else { return None };
        probe.digests_of_script(path).filter(|[now, _]| now == digest).map(|[_, portable]| (number, portable))
    };
    let manifest = Manifest {
        portable_files: facts.iter().enumerate().filter_map(portable).collect(),
        reach: if probe.place().anchors.iter().any(shows_anchor) { Reach::ThisCheckout } else { Reach::AnyCheckout },
        outputs: outputs.keys().map(|name| Output::named(probe.generalise(name))).collect(),
        facts,
        condition: Some(Digest::of(&postcard::to_stdvec(&(&conditions.only_in, &conditions.variables))?)),
        data: postcard::to_stdvec(&conditions)?.into(),
        techniques: Techniques::of([Technique::CmakeProbes]),
        ..Manifest::default()
    };
    Ok((manifest, Finished { stdout, stderr, status: finished.status, ..Finished::default() }))
}

/// Changes the paths of the files that may read the variables.
fn respelled(mut variables: Variables, respell: impl Fn(&mut BString)) -> Variables {
    variables.reader_paths_mut().iter_mut().for_each(respell);
    variables
}

/// The facts about all that the probe saw outside its own folder, and the paths that they are about.
fn facts(
    probe: &Probe,
    TracedRun { trace, started, .. }: &TracedRun,
    stamps: &Stamps,
) -> Result<(Vec<Fact>, Vec<BString>)> {
    let is_jobserver = |path: &[u8]| Some(path) == probe.launch.jobserver();
    if let Some(path) =
        trace.changed_paths().into_iter().find(|path| probe.inside(path).is_none() && !is_jobserver(path))
    {
        bail!("it writes {path}");
    }
    let leads_to_folder =
        |path: &[u8]| probe.own_folders().iter().any(|folder| as_path(folder).starts_with(as_path(path)));
    let (mut looks, mut paths, mut modules) = (Vec::new(), Vec::new(), None);
    for look @ Look { path, access, .. } in trace.inputs() {
        if let Some(name) = probe.inside(path) {
            ensure!(access != Access::Read || !probe.is_left_out_of_key(name), "it reads {path}");
        } else if access == Access::Read
            && probe.purpose == Purpose::Python
            && as_path(path) == as_path(&probe.launch.folder)
        {
            modules = Some(path);
        } else if !is_jobserver(path) && (access == Access::Read || !leads_to_folder(path)) {
            paths.push(out_of_folder(probe, path)?);
            looks.push(look);
        }
    }
    let looks: Vec<_> = looks.into_iter().zip(&paths).map(|(look, path)| Look { path, ..look }).collect();
    let mut facts = trace.facts(&looks, stamps, *started).map_err(|declined| anyhow!("{declined}"))?;
    facts.extend(modules.map(|folder| Fact::seen(folder, Access::ListModules, stamps)));
    paths.extend(modules.cloned());
    Ok((facts, paths))
}

/// A path that climbs out of the probe's folder, spelled without that folder's random name.
fn out_of_folder(probe: &Probe, path: &BString) -> Result<BString> {
    let Some(rest) = probe.own_folders().iter().find_map(|folder| path.strip_prefix(folder.as_slice())) else {
        return Ok(path.clone());
    };
    let Some(rest) = rest.strip_prefix(b"/../") else { bail!("it looks at {path}") };
    Ok(join(split_path(&probe.launch.folder).0, rest))
}

fn is_executable(path: &[u8]) -> bool {
    Stamp::of(as_path(path)).is_some_and(|stamp| stamp.is_executable())
}

/// Reads a file, but gives no text for a program, a library or other binary data.
fn read_unless_program(path: &[u8]) -> io::Result<Vec<u8>> {
    let (mut file, mut text) = (File::open(as_path(path))?, Vec::new());
    (&file).take(256).read_to_end(&mut text)?;
    if text.contains(&0) || text.starts_with(b"!<arch>") {
        return Ok(Vec::new());
    }
    file.read_to_end(&mut text).map(|_| text)
}

/// The names count inside a longer word too, since not all that a probe reads is C.
fn reads_clock(text: &[u8]) -> bool {
    !text.starts_with(b"\x7fELF") && text.contains_any(&["__DATE__", "__TIME__", "__TIMESTAMP__"])
}

/// Whether `text` is in a file, and for a program whether it is in what that can see of itself.
fn shows(file: &[u8], text: &[u8]) -> bool {
    loaded_parts(file).unwrap_or_else(|| vec![file]).iter().any(|part| part.contains_str(text))
}

/// These leave out the debug information. `None` for anything but a 64-bit ELF program.
fn loaded_parts(file: &[u8]) -> Option<Vec<&[u8]>> {
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, file).ok().filter(|segments| !segments.is_empty())?;
    segments.iter().map(|segment| segment.data(endian, file).ok()).collect()
}
