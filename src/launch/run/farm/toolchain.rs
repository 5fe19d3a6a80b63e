//! What a worker needs of a toolchain. A small sample is compiled here under the tracer, and then on the farm with the
//! files that the trace shows. The toolchain travels only if both give the same.

use super::stay::Stay;
use super::{first_error, variables};
use crate::bytes::{AnyOf, as_bytes, as_path, concat, split_path};
use crate::compiler::{Family, Language, Role, presentation, without_temporary_names};
use crate::digest::{Digest, Hasher};
use crate::farm::{Farm, Job, Tree, wait_for_lock};
use crate::inputs::Fact;
use crate::launch::plan::identity::on_this_machine;
use crate::launch::plan::{Compile, Plan};
use crate::process::{Command, Finished, Stderr};
use crate::trace::{self, Trace, Tracer};
use bstr::{BString, ByteSlice};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// It has code, and a message that shows quotes, colours and the character set, but is no error under any flag.
const SAMPLE: &str = "#pragma message(\"sample\")\nint sdfg_sample(volatile int *sdfg_place);\n\
                      int sdfg_sample(volatile int *sdfg_place) { return *sdfg_place / 3; }\n";
/// The toolchain's identity does not cover its runtime libraries, nor the workers. So a trial does not last.
const LIFE_OF_SUCCESS: Duration = Duration::from_secs(3600);
const LIFE_OF_FAILURE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub struct Travelling {
    paths: Vec<BString>,
    /// A worker prints messages as they are printed here.
    pub prints_alike: bool,
}

#[derive(Serialize, Deserialize)]
enum Verdict {
    Travels(Travelling),
    Native,
    Stays(String),
}

/// It is equal for the compiles that one audit covers.
pub fn kind_of(plan: &Plan) -> Hasher {
    let mut hasher = plan.invocation.audit_key();
    hasher.add("farm").add(plan.identity.digest);
    hasher
}

impl Travelling {
    /// Only one compile of a parallel build makes the trial, so the toolchain is uploaded once.
    pub fn find(farm: &Farm, compile: Compile, residue: &[Fact]) -> Result<Self, Stay> {
        let Compile { plan, cache, .. } = compile;
        let mut key = kind_of(plan);
        key.add(Farm::name(&plan.config)).add(presentation()).add_all(&plan.invocation.command.name);
        let key = on_this_machine(key.finish());
        let mut verdict = recall(key, compile);
        if verdict.is_none() {
            let _lock = wait_for_lock(&cache.store.folder, &format!("farm-trial-{key:.2}"), || false);
            verdict = recall(key, compile);
            if verdict.is_none() {
                farm.check_not_paused()?;
                let new = verdict.insert(make_trial(farm, compile, residue)?);
                let _ = cache.store.folder.remember(key, &(SystemTime::now(), new));
            }
        }
        match verdict.expect("it was recalled or made") {
            Verdict::Travels(toolchain) => Ok(toolchain),
            Verdict::Native => Err(Stay::Native),
            Verdict::Stays(problem) => Err(Stay::Toolchain(problem)),
        }
    }

    /// Starts the tree of a compile, with all that does not depend on its source.
    pub fn tree(&self, plan: &Plan, residue: &[Fact]) -> Result<Tree, Stay> {
        let mut tree = Tree::new()?;
        let environment = &plan.invocation.command.environment;
        let folders = variables::naming_folders(plan).iter().filter_map(|name| environment.get(name));
        let named = plan.invocation.named_inputs(&plan.place.cwd).map_err(Stay::Unpredictable)?;
        let search_path = plan.invocation.reading(&plan.identity.toolchain).search.folders;
        let of_command = folders.chain(&named).chain(&plan.invocation.response_files).chain(&search_path);
        for path in self.paths.iter().chain(residue.iter().flat_map(Fact::paths)).chain(of_command) {
            tree.add(path)?;
        }
        Ok(tree)
    }
}

fn recall(key: Digest, compile: Compile) -> Option<Verdict> {
    let (made, verdict): (SystemTime, Verdict) = compile.cache.store.folder.recall(key)?;
    let life = if matches!(verdict, Verdict::Stays(_)) { LIFE_OF_FAILURE } else { LIFE_OF_SUCCESS };
    if made.elapsed().ok()? < life { Some(verdict) } else { None }
}

/// An error is about this moment or this compile, and is not remembered.
fn make_trial(farm: &Farm, compile: Compile, residue: &[Fact]) -> Result<Verdict, Stay> {
    let Compile { plan, cache, .. } = compile;
    if !trace::is_permitted() {
        return Ok(Verdict::Stays("ptrace is not permitted, so its files cannot be found".into()));
    }
    let scratch = cache.store.folder.scratch()?;
    let sample = Sample::new(plan, scratch.path())?;
    let command = variables::for_worker(&sample.command, plan, residue);
    let tracer = Tracer::default();
    let here = tracer.capture(&command, Stderr::LikeOurs)?;
    let trace = tracer.trace();
    if let Some(gap) = &trace.gap {
        return Ok(Verdict::Stays(gap.to_string()));
    } else if !here.status.success() {
        return Ok(Verdict::Stays(format!("a sample fails here: {}", first_error(&here))));
    } else if trace.targets_this_processor(&[], &compile.cache.stamps)
        || plan.identity.toolchain.flag_text().lines().any(gives_native)
    {
        return Ok(Verdict::Native);
    }
    let object = sample.fingerprint()?;
    let mut toolchain = Travelling { paths: paths_of_toolchain(&trace, compile), prints_alike: false };
    let mut tree = toolchain.tree(plan, residue)?;
    tree.add(&sample.source)?;
    tree.keep_time(&sample.source);
    let outputs = std::slice::from_ref(&sample.output);
    let job = Job { command: &command, tree: &tree, outputs, watches_time_zone: false, takes_back: &|| false };
    let report = farm.run(&job)?;
    let there = report.finished();
    let Some(Some(sent_back)) = report.outputs.first().filter(|_| there.status.success()) else {
        return Ok(Verdict::Stays(format!("a sample fails on the farm: {}", first_error(&there))));
    };
    if without_temporary_names(sent_back) != object && sample.repeats(&command, object)? {
        return Ok(Verdict::Stays("a sample gives another object on the farm".into()));
    }
    let messages = |finished: &Finished| [&finished.stdout, &finished.stderr].map(|it| without_temporary_names(it));
    toolchain.prints_alike =
        messages(&here) == messages(&there) && variables::messages_are_in_english(&command.environment);
    Ok(Verdict::Travels(toolchain))
}

/// A whole specs file mentions the flag too, in its conditions.
fn gives_native(line: &[u8]) -> bool {
    line.contains_str("=native") && !line.contains(&b'%')
}

struct Sample {
    command: Command,
    source: BString,
    output: BString,
}

impl Sample {
    /// It has the flags that all compiles of this kind share.
    fn new(plan: &Plan, scratch: &Path) -> std::io::Result<Self> {
        let invocation = &plan.invocation;
        let name = split_path(&invocation.source).1;
        let stem = concat(&[as_bytes(scratch), b"/sample"]);
        let source = concat(&[&stem, name.rfind_byte(b'.').map_or(b"", |dot| &name[dot..])]);
        let has_code = matches!(invocation.language, Language::C | Language::Cxx | Language::Cuda);
        std::fs::write(as_path(&source), if has_code { SAMPLE } else { "" })?;
        let shared = invocation.command_with(|arg| match arg.role {
            Role::Source | Role::Output | Role::Dep(_) | Role::Force | Role::IncludePch | Role::Profile => false,
            // nvcc includes its runtime's header, which a flag may have to lead it to.
            Role::Define | Role::Undefine | Role::Search(_) => invocation.family == Family::Nvcc,
            _ => true,
        });
        let output = concat(&[&stem, b".out"]);
        let depfile = concat(&[&stem, b".d"]);
        let listing = [b"-MD".as_slice(), b"-MF", &depfile].into_iter().filter(|_| invocation.depfile.is_some());
        Ok(Self { command: shared.args(listing).args([&source, &"-o".into(), &output]), source, output })
    }

    fn fingerprint(&self) -> std::io::Result<Digest> {
        Ok(without_temporary_names(&std::fs::read(as_path(&self.output))?))
    }

    /// Some flags, such as gcc's `-flto`, put a random number into each object.
    fn repeats(&self, command: &Command, object: Digest) -> std::io::Result<bool> {
        command.capture(Stderr::LikeOurs)?;
        Ok(self.fingerprint()? == object)
    }
}

/// It leaves out what belongs to the sample, or to the compile that it stands for.
fn paths_of_toolchain(trace: &Trace, Compile { plan, cache, .. }: Compile) -> Vec<BString> {
    // Other files of the system, such as the list of its users, are none of a worker's business.
    let is_for_tools = |path: &&BString| path.contains_any(&["/ld.so.", "/locale", "/gconv", "terminfo"]);
    let programs = trace.runs.iter().map(|(program, _)| program);
    let mut paths: BTreeSet<BString> = programs.clone().filter_map(|program| loader_of(program)).collect();
    paths.extend(programs.chain(trace.paths_found()).chain(trace.system_paths.iter().filter(is_for_tools)).cloned());
    let is_kernels = |path: &BString| ["/dev", "/proc", "/sys"].iter().any(|top| as_path(path).starts_with(top));
    let named = plan.invocation.named_inputs(&plan.place.cwd).unwrap_or_default();
    let is_own = |path: &BString| cache.holds(path) || named.contains(path) || trace.written.contains_key(path);
    paths.retain(|path| !is_own(path) && !is_kernels(path) && as_path(path).exists());
    paths.into_iter().collect()
}

/// The kernel opens a program's dynamic loader, so no trace shows it.
fn loader_of(program: &[u8]) -> Option<BString> {
    let file = ReadCache::new(std::fs::File::open(as_path(program)).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &file).ok()?;
    segments.iter().find_map(|segment| Some(segment.interpreter(endian, &file).ok()??.into()))
}
