//! Compares a trace with what the scan, the flag tables and the toolchain's probe predicted.

use crate::action::absolute;
use crate::bytes::{as_path, join, split_path};
use crate::compiler::{Family, objects};
use crate::inputs::programs::library_name;
use crate::inputs::{Access, Fact, FileId, Inputs, Readers, Scope, Stamp, Variables, split_names};
use crate::launch::plan::{Compile, Plan};
use crate::process::is_script;
use crate::reason::{Declined, Reason};
use crate::trace::{Look, Trace, records_input_times, records_time};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::path::PathBuf;

/// What a compile rests on that nothing predicted.
pub struct Residue {
    pub facts: Vec<Fact>,
    /// It would be the same for any other source.
    pub is_constant: bool,
}

pub fn find(compile: Compile, trace: &Trace, inputs: &Inputs) -> Result<Residue, Declined> {
    let Compile { plan, cache, .. } = compile;
    let invocation = &plan.invocation;
    check_writes(compile, trace)?;
    let mut predicted = Predicted::new(plan, inputs)?;
    let mut looks = trace.inputs();
    looks.retain(|look| !cache.holds(look.path));
    let readers = trace.variable_readers(&looks, |path| !is_searched_already(plan, inputs, path));
    if let Some(reader) = trace.other_clock_reader(&looks).filter(|_| invocation.family != Family::Hipcc) {
        return Err(Reason::Clock.with(reader));
    }
    looks.retain(|look| !predicted.covers(look));
    let mut facts = trace.facts(&looks, &cache.stamps, plan.started)?;
    let is_constant = !readers.may_read_any
        && invocation.what_needs_tracing().is_none()
        && !looks.iter().any(|look| predicted.may_depend_on_source(look));
    let searched_bytes = if is_constant { 256 } else { 1 << 20 };
    let hit_renews_time = is_constant && invocation.family == Family::Clang && objects::has_time(&invocation.output);
    // A header may have been written within the same second, and its time is a fact.
    let may_have_time = hit_renews_time || records_input_times(&invocation.output);
    if !may_have_time && records_time(&invocation.output, searched_bytes, plan.started) {
        return Err(Reason::Clock.with(&invocation.output));
    }
    // The toolchain's probe shows what the driver makes of `native`, but not what a script behind it does.
    if !is_constant && trace.targets_this_processor(&looks, &cache.stamps) {
        facts.push(Fact::Processor(crate::host::processor_digest()));
    }
    facts.extend(trace.time_facts(&looks, &cache.stamps));
    if readers != Readers::default() {
        // No plan shows how such a program finds others.
        let scope = if readers.may_read_any { Scope::Command } else { Scope::Compile };
        facts.push(Fact::Variables(Variables::new(scope, readers, &invocation.command.environment, &cache.stamps)));
    }
    Ok(Residue { facts, is_constant })
}

/// Whether the toolchain's identity covers the variables that this file reads, or it is a source and reads none.
fn is_searched_already(plan: &Plan, inputs: &Inputs, path: &BString) -> bool {
    let Plan { invocation, identity, .. } = plan;
    let file = Stamp::identity_of(path);
    // What hipcc's scripts read is in the table. Any other script may read anything.
    let is_own = invocation.family == Family::Hipcc || !is_script(as_path(path));
    inputs.files.iter().any(|source| Some(source.stamp.identity()) == file)
        || invocation.response_files.contains(path)
        || identity.toolchain.libraries.iter().any(|library| library == split_path(path).1)
        || is_own && identity.stamps.iter().any(|watched| watched.stamp.map(|stamp| stamp.identity()) == file)
}

/// Declines if the compile changed a file that a hit would not restore.
fn check_writes(Compile { plan, cache, .. }: Compile, trace: &Trace) -> Result<(), Declined> {
    let invocation = &plan.invocation;
    let full = |path: &BString| absolute(&plan.place.cwd, path);
    let depfile = invocation.depfile.iter().map(|request| request.path.clone());
    let declared: Vec<BString> =
        invocation.outputs().into_iter().chain(depfile).chain(invocation.removed_file()).collect();
    let is_declared = |path: &BString| {
        let is_same_file =
            |other: &BString| Stamp::identity_of(path).is_some_and(|file| Some(file) == Stamp::identity_of(other));
        cache.holds(path) || declared.iter().any(|other| full(other) == full(path) || is_same_file(other))
    };
    let changed = trace.changed_paths();
    let unexpected = changed.iter().copied().find(|path| !is_declared(path));
    let unexpected = unexpected.or(trace.added_to(&changed).filter(|path| !cache.holds(path)));
    unexpected.map_or(Ok(()), |path| Err(Reason::Output.with(format_args!("it also writes {path}"))))
}

/// The paths that a hit checks already, however they are spelled.
struct Predicted<'a> {
    plan: &'a Plan,
    files: HashSet<FileId>,
    /// Each by the deepest folder that exists, and the rest of its path.
    absent: HashSet<(FileId, BString)>,
    /// The folders where headers are looked for.
    header_folders: Vec<PathBuf>,
    /// Those of the source and the output.
    own_folders: [Option<PathBuf>; 2],
    folders: HashMap<BString, Option<FileId>>,
}

impl<'a> Predicted<'a> {
    fn new(plan: &'a Plan, inputs: &Inputs) -> Result<Self, Declined> {
        let invocation = &plan.invocation;
        let search_path = invocation.reading(&plan.identity.toolchain).search.folders;
        let real = |folder: &[u8]| absolute(&plan.place.cwd, folder).canonicalize().ok();
        // The code that nvcc generates looks into the toolkit's folders alike for every source. CMake often names
        // those folders again, in another spelling.
        let built_in = plan.identity.toolchain.folders.iter().filter(|_| inputs.read_by_generated_code > 0);
        let built_in: Vec<_> = built_in.filter_map(|folder| real(folder)).collect();
        let header_folders = search_path.iter().filter_map(|folder| real(folder)).filter(|it| !built_in.contains(it));
        let own_folders = [&invocation.source, &invocation.output].map(|path| real(split_path(path).0));
        let (files, absent, folders) = Default::default();
        let mut predicted =
            Self { plan, files, absent, folders, own_folders, header_folders: header_folders.collect() };
        for fact in inputs.facts.iter().chain(&plan.identity.watched) {
            match fact {
                Fact::NoFiles { folder, names } | Fact::Nothing { folder, names } => {
                    split_names(names).for_each(|name| predicted.add(&join(folder, name)));
                }
                _ => fact.paths().iter().for_each(|path| predicted.add(path)),
            }
        }
        let named = invocation.named_inputs(&plan.place.cwd)?;
        let toolchain = plan.identity.stamps.iter();
        let others =
            named.iter().chain(&invocation.response_files).chain(&search_path).chain(toolchain.map(|file| &file.path));
        others.chain(&invocation.outputs()).for_each(|path| predicted.add(path));
        Ok(predicted)
    }

    fn add(&mut self, path: &[u8]) {
        if let Some(file) = Stamp::identity_of(path) {
            self.files.insert(file);
        } else if let Some((folder, rest)) = self.split_at_existing(path) {
            // To resolve a path, a program asks about each of its steps.
            let steps = rest.find_iter("/").chain([rest.len()]);
            self.absent.extend(steps.map(|end| (folder, rest[..end].into())));
        }
    }

    fn split_at_existing<'p>(&mut self, path: &'p [u8]) -> Option<(FileId, &'p [u8])> {
        let path = path.trim_end_with(|c| c == '/');
        let splits = path.rfind_iter("/").map(|slash| (&path[..slash.max(1)], &path[slash + 1..]));
        splits.chain([(b".".as_slice(), path)]).find_map(|(folder, rest)| {
            Some(((*self.folders.entry(folder.into()).or_insert_with(|| Stamp::identity_of(folder)))?, rest))
        })
    }

    fn covers(&mut self, look: &Look) -> bool {
        let Plan { invocation, identity, .. } = self.plan;
        let name = split_path(look.path).1;
        let is_loaded_at_start =
            library_name(name).is_some() && identity.toolchain.libraries.iter().any(|known| known == name);
        // Which GPUs there are shows in the answer that such a compiler gives on every call.
        let asks_for_gpus = || {
            matches!(invocation.family, Family::Hipcc | Family::Nvhpc)
                || invocation.language.has_device_passes()
                    && invocation.all_args().any(|arg| arg.value.ends_with(b"native"))
        };
        let is_device = ["/dev/", "/sys/", "/proc/"].iter().any(|start| look.path.starts_with_str(start))
            && !look.path.starts_with(b"/dev/shm/");
        if is_loaded_at_start || is_device && asks_for_gpus() && invocation.what_needs_tracing().is_none() {
            return true;
        }
        // Intel's driver asks whether each of its arguments is a file.
        let is_argument = || look.path.starts_with(b"-") || invocation.args.iter().any(|arg| arg.value == *look.path);
        if look.is_absent() && invocation.family == Family::Intel && is_argument() {
            return true;
        }
        // A compiler may look for its output before it writes it.
        if look.is_absent() && !as_path(look.path).exists() {
            return self
                .split_at_existing(look.path)
                .is_some_and(|(folder, rest)| self.absent.contains(&(folder, rest.into())));
        }
        Stamp::of(as_path(look.path)).is_some_and(|stamp| {
            // A compiler cares only for what is in a folder.
            let is_bare_folder = stamp.is_folder() && look.access != Access::Read;
            if look.is_absent() {
                return invocation.outputs().iter().any(|output| Stamp::identity_of(output) == Some(stamp.identity()));
            }
            is_bare_folder || self.files.contains(&stamp.identity())
        })
    }

    fn may_depend_on_source(&self, look: &Look) -> bool {
        let folder = as_path(look.path).ancestors().skip(1).find_map(|path| path.canonicalize().ok());
        let has_headers = |folder: &PathBuf| self.header_folders.iter().any(|other| folder.starts_with(other));
        !look.path.starts_with(b"/") || self.own_folders.contains(&folder) || folder.as_ref().is_some_and(has_headers)
    }
}
