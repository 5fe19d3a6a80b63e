//! Results of earlier releases: which of them are still right, and where to find them.

mod pch;

use super::checkouts::reach;
use super::outputs::shows_more_than_tokens;
use crate::action::{Manifest, Reach};
use crate::compiler::{Exposure, Family, Invocation, Role, macros_tested, objects};
use crate::digest::{Digest, Hasher};
use crate::inputs::text::{directive_lines, identifier};
use crate::inputs::{Fact, Inputs, Listing, SourceFile, Stamp};
use crate::journal::Cause;
use crate::launch::history::History;
use crate::launch::observe;
use crate::launch::plan::{Compile, Key, Plan, identity};
use crate::process::Command;
use crate::technique::{Technique, Techniques};
use bstr::{BString, ByteSlice};

/// Adds the facts that today's scan would give the result, and today's techniques, unless it may be wrong. This happens
/// once, when its facts hold. It is then stored in today's format.
pub fn complete(manifest: &mut Manifest, compile: Compile) -> Result<(), Cause> {
    let is_unnamed = manifest.techniques.is_empty();
    if is_unnamed {
        name_techniques(manifest, compile)?;
    }
    pch::renew(manifest, compile)?;
    let earlier = [(Technique::Comments, 2), (Technique::UnusedDefines, 1), (Technique::SameTokens, 3)];
    let [comments, defines, tokens] = earlier.map(|(it, epoch)| manifest.techniques.renew(it, epoch));
    if (defines || tokens) && macros_tested(&compile.plan.identity.toolchain.flag_text()).next().is_some()
        || (comments || defines || tokens) && shows_more_than_tokens(manifest, None, compile)
    {
        return Err(Cause::Retired);
    }
    // The trace's first two epochs erred only in traced commands.
    manifest.techniques.renew(Technique::Trace, 1);
    manifest.techniques.renew(Technique::Trace, 2);
    if manifest.techniques.renew(Technique::Scan, 2) {
        let inputs = scan_again(manifest, compile).ok_or(Cause::Retired)?;
        let is_new = |fact: &Fact| matches!(fact, Fact::NoFiles { .. }) && !manifest.facts.contains(fact);
        manifest.facts.extend(Vec::from_iter(inputs.facts.into_iter().filter(is_new)));
    } else if manifest.techniques.renew(Technique::Scan, 1) {
        // Its messages may quote a comment that had changed.
        if manifest.techniques.has(Technique::Comments) && manifest.presentation.is_some() {
            return Err(Cause::Retired);
        }
        let mut inputs = scan_again(manifest, compile).ok_or(Cause::Retired)?;
        if !covers(manifest, compile.plan, &inputs) || manifest.is_v1 && has_clang_pragma(compile.plan, &inputs) {
            return Err(Cause::Retired);
        }
        if is_unnamed && has_target_pragma(compile.plan, &inputs) || lacks_facts(manifest, compile.plan, &inputs) {
            return Err(Cause::Retired);
        }
        inputs.check_texts().map_err(|_| Cause::Retired)?;
        inputs.facts.retain(|fact| fact.file_read().is_none() && !manifest.facts.contains(fact));
        manifest.facts.extend(inputs.facts);
    }
    Ok(())
}

/// Whether the compiler may have looked at files that an earlier scan did not know of, and that may have changed since.
fn lacks_facts(manifest: &Manifest, plan: &Plan, inputs: &Inputs) -> bool {
    let looks_further =
        plan.invocation.all_args().any(|arg| arg.name.ends_with("shadow-header") || arg.name == "-Weverything");
    let may_quote = match inputs.renamed_files() {
        Ok(names) => !names.is_empty() && plan.invocation.reads_renamed_files(),
        Err(_) => manifest.presentation.is_some(),
    };
    (looks_further || may_quote) && !manifest.techniques.has(Technique::Trace)
}

/// Names the techniques that may have made a result from before they were stored.
fn name_techniques(manifest: &mut Manifest, compile: Compile) -> Result<(), Cause> {
    let Plan { invocation, forced_header, config, .. } = compile.plan;
    if is_of_retired_kind(manifest, compile) {
        return Err(Cause::Retired);
    }
    let mut techniques = vec![Technique::Scan, Technique::Upgrade];
    if invocation.family == Family::Nvcc {
        techniques.extend([Technique::NvccSteps, Technique::NvccStart, Technique::NvccPch]);
        techniques.extend([Technique::NvccEarlyHost, Technique::NvccCubin]);
    }
    if forced_header.is_some() {
        techniques.push(Technique::ForcedPch);
    }
    if !config.prefix.is_empty() {
        techniques.push(Technique::Prefix);
    }
    manifest.techniques = Techniques::at_first_epoch(techniques);
    Ok(())
}

fn is_of_retired_kind(manifest: &Manifest, compile: Compile) -> bool {
    let Plan { invocation, identity, .. } = compile.plan;
    let used_automatic_pch = manifest.old_pch_kind != 0;
    // Traces passed over some files, and nothing showed which variables a plugin or a specs file reads.
    let rests_on_trace = manifest.condition.is_some() || invocation.what_needs_tracing().is_some();
    let flag_text = identity.toolchain.flag_text();
    let has_unseen_flags = flag_text.contains_str("%:getenv") || invocation.family == Family::Intel;
    // A macro that the key does not show could expand to the name of a `-D`, which then passed for unused.
    let has_unseen_macro = defines_macro_as_text(&flag_text)
        || flag_text.contains_str("-include ")
        || invocation.all_args().any(|arg| arg.name == "-Wp," && defines_macro_as_text(&arg.value));
    // The first release's rules for hits on the same tokens had gaps.
    let may_be_same_tokens = manifest.is_v1 && History::load(compile).has_watched_tokens();
    // Nothing says whether nvcc's host code had a PCH, with which gcc forgets the answers of concepts.
    let may_have_concepts = invocation.family == Family::Nvcc
        && invocation.all_args().any(|arg| arg.name.contains("std") && arg.value.contains_str("++2"));
    let object = compile.cache.store.open_bundle(manifest.bundle).and_then(|mut bundle| bundle.read_part());
    let names_inode = object.is_ok_and(|object| objects::names_inode(&object));
    used_automatic_pch
        || rests_on_trace
        || has_unseen_flags
        || has_unseen_macro
        || may_be_same_tokens
        || may_have_concepts
        || names_inode
        || invocation.records_source_text()
}

fn defines_macro_as_text(flags: &[u8]) -> bool {
    let definitions = flags.split_str("-D").skip(1).map(|rest| identifier(rest.trim_ascii_start()).1);
    definitions.filter_map(|rest| rest.strip_prefix(b"=")).any(|value| !value.first().is_some_and(u8::is_ascii_digit))
}

/// `None` if today's scan would not vouch for the result.
fn scan_again(manifest: &Manifest, compile: Compile) -> Option<Inputs> {
    let Plan { invocation, config, .. } = compile.plan;
    // Earlier releases always asked nvcc for a depfile, which changes what its preprocessors print.
    if invocation.family == Family::Nvcc && manifest.presentation.is_some() && !is_from_later_steps(manifest, compile) {
        return None;
    }
    let complete =
        invocation.steps(config, b"listing").complete && !(manifest.is_v1 && invocation.has(Role::RecordsCommand));
    let inputs = observe::scan(compile, Listing { files: &manifest.prerequisites, complete }, &[]).ok()?;
    observe::check_pasted_clock(compile, &inputs).ok()?;
    // An old output may lie in the way of a header by now.
    let outputs = invocation.outputs().into_iter().chain(invocation.depfile.as_ref().map(|it| it.path.clone()));
    let outputs = Vec::from_iter(outputs.filter_map(|path| Stamp::identity_of(&path)));
    let is_output = |path: &BString| Stamp::identity_of(path).is_some_and(|file| outputs.contains(&file));
    if inputs.unread.iter().any(is_output) { None } else { Some(inputs) }
}

/// Whether the first message is from cudafe++, cicc or ptxas. The preprocessors ran before those.
fn is_from_later_steps(manifest: &Manifest, compile: Compile) -> bool {
    let stderr = compile.cache.store.open_bundle(manifest.bundle).and_then(|mut bundle| {
        (0..=manifest.outputs.len()).try_for_each(|_| bundle.skip_part())?;
        bundle.read_part()
    });
    let is_later = |line: &[u8]| line.starts_with(b"ptxas ") || line.contains_str("): warning #");
    stderr.is_ok_and(|text| text.lines().find(|line| !line.starts_with(b"nvcc warning")).is_none_or(is_later))
}

/// Today's scan follows more than its first epoch did. It must lead to no file or time that the facts lack.
fn covers(manifest: &Manifest, plan: &Plan, inputs: &Inputs) -> bool {
    let known: foldhash::HashSet<_> = manifest.facts.iter().filter_map(Fact::file_read).collect();
    // The headers that nvcc's own code includes change only with the toolkit.
    let of_toolkit = &inputs.files[inputs.files.len() - inputs.read_by_generated_code..];
    let is_of_toolkit =
        |path: &BString| of_toolkit.iter().any(|file| Stamp::identity_of(path) == Some(file.stamp.identity()));
    let is_covered = |fact: &Fact| match fact {
        Fact::Content { path, .. } => known.contains(path) || is_of_toolkit(path),
        // If an earlier scan missed a `__has_include`, the file may have appeared since.
        Fact::Exists { path } => known.contains(path) || manifest.facts.contains(fact),
        Fact::Modified { .. } => manifest.facts.contains(fact),
        _ => true,
    };
    let reaches_here = manifest.anchors == plan.place.anchors
        || reach(plan, inputs, &[], manifest.presentation.is_some()) != Reach::ThisCheckout;
    inputs.facts.iter().all(is_covered) && reaches_here
}

/// clang's preprocessor alone expands no macros in a pragma, so the first release could take a used macro for unused.
fn has_clang_pragma(plan: &Plan, inputs: &Inputs) -> bool {
    let toolchain = &plan.identity.toolchain;
    let is_built_in = |file: &SourceFile| toolchain.folders.iter().any(|folder| file.path.starts_with(folder));
    let has_pragma = |file: &SourceFile| {
        file.text().contains_str("_Pragma")
            || directive_lines(file.text()).any(|(name, rest)| name == b"pragma" && !rest.starts_with(b"once"))
    };
    toolchain.host.unwrap_or(plan.invocation.family) != Family::Gcc
        && inputs.files.iter().any(|file| !is_built_in(file) && has_pragma(file))
}

/// gcc's preprocessor alone may not define the macros of such a pragma, so a used macro could pass for unused.
fn has_target_pragma(plan: &Plan, inputs: &Inputs) -> bool {
    let toolchain = &plan.identity.toolchain;
    let is_compilers_own = |file: &SourceFile| file.path.contains_str("/lib/gcc/");
    let has_pragma = |file: &SourceFile| {
        let mut after_gcc = file.text().find_iter("GCC").map(|at| file.text()[at + 3..].trim_ascii_start());
        after_gcc.any(|rest| rest.starts_with(b"target") || rest.starts_with(b"optimize"))
    };
    toolchain.host.unwrap_or(plan.invocation.family) == Family::Gcc
        && inputs.files.iter().any(|file| !is_compilers_own(file) && has_pragma(file))
}

/// The key under which an earlier release filed this compile, if that may be another one.
pub fn old_key(compile: Compile) -> Option<Digest> {
    match &compile.plan.wrapper {
        Some(wrapper) => key_behind_open_mpi(wrapper, compile),
        None => key_with_every_path(compile).or_else(|| key_with_real_digests(compile)),
    }
}

/// Those releases took the wrapper for the compiler, and probed through it.
fn key_behind_open_mpi(wrapper: &Command, compile @ Compile { plan, key, cache }: Compile) -> Option<Digest> {
    let as_called = Invocation::parse(plan.invocation.family, wrapper.clone()).ok()?.probing_with_all_flags();
    let old = Key { args: Key::args_of(&as_called, plan.invocation.exposure(), &plan.place), ..key.clone() };
    // The probe takes long, so it is run only for a source that this machine has compiled in that way.
    if plan.invocation.command != plan.called || History::load(compile).closest(plan)?.key.args != old.args {
        return None;
    }
    let added = plan.called.args.iter().filter(|word| !wrapper.args.contains(word));
    let behind = Hasher::new("behind Open MPI").add(plan.identity.digest).add_all(added).finish();
    let identity = identity::identify_behind(behind, &as_called, &plan.place.cwd, Some(cache)).ok()?;
    Some(Key { compiler: Key::compiler_of(&as_called, identity.digest), ..old }.digest())
}

/// `relocate` once took generated sources and PCHs as they were.
fn key_with_real_digests(Compile { plan, cache, .. }: Compile) -> Option<Digest> {
    plan.pch_recipe.or_else(|| plan.portable_source(cache))?;
    Some(Key::with_exposure(plan, cache, plan.invocation.exposure()).ok()?.digest())
}

/// Some flags once put the output's name and folder into the key.
fn key_with_every_path(Compile { plan, cache, .. }: Compile) -> Option<Digest> {
    if !plan.invocation.once_showed_every_path() || plan.invocation.exposure() == Exposure::Everything {
        return None;
    }
    Some(Key::with_exposure(plan, cache, Exposure::Everything).ok()?.digest())
}
