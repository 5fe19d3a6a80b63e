//! When a result made in one checkout is right for another.
//!
//! The flags must be known to hide the path, which is settled when the result is stored. The code
//! must not ask for it either, which takes a preprocessor run, so that waits for a second checkout.

use crate::action::{Manifest, Reach, absolute};
use crate::bytes::{AnyOf, as_path};
use crate::cache::Cache;
use crate::compiler::{Exposure, Role};
use crate::config::Relocate;
use crate::digest::Digest;
use crate::inputs::{Fact, Inputs};
use crate::journal::Cause;
use crate::launch::plan::portable::portable_digest;
use crate::launch::plan::{Compile, Plan};
use crate::process::Stderr;
use bstr::{BString, ByteSlice};
use std::cell::OnceCell;

/// With `relocate`, the facts about generated files that name the checkout and about PCHs, with their portable digests.
pub fn portable_files(Compile { plan, cache, .. }: Compile, inputs: &Inputs) -> Vec<(usize, Digest)> {
    let invocation = &plan.invocation;
    let portable = |(number, fact): (usize, &Fact)| {
        let Fact::Content { path, digest } = fact else { return None };
        let is_named = *path == invocation.source || invocation.values(Role::Force).any(|name| name == path);
        if plan.config.relocate == Relocate::Off || !is_named && !path.ends_with_any(&[".gch", ".pch"]) {
            return None;
        }
        let portable = portable_digest(path, &plan.place, cache)?;
        cache.stamps.digest(as_path(path)).is_ok_and(|now| now == *digest).then_some((number, portable))
    };
    inputs.facts.iter().enumerate().filter_map(portable).collect()
}

/// Makes the facts about a manifest's `portable_files` those of this checkout.
pub fn adapt(manifest: &mut Manifest, Compile { plan, cache, .. }: Compile) -> Result<(), Cause> {
    let is_from_here = manifest.anchors == plan.place.anchors;
    for (number, portable) in &manifest.portable_files {
        let Some(Fact::Content { path, digest }) = manifest.facts.get_mut(*number) else { return Err(Cause::Damaged) };
        let now = cache.stamps.digest(as_path(path)).ok();
        if is_from_here && now == Some(*digest) {
            continue;
        }
        let Some(now) = now.filter(|_| portable_digest(path, &plan.place, cache) == Some(*portable)) else {
            return Err(Cause::HeaderChanged(absolute(&plan.place.cwd, path).display().to_string()));
        };
        *digest = now;
    }
    Ok(())
}

/// Whether a header is named by an absolute path in this checkout that would be the same in another.
fn has_fixed_include(plan: &Plan, inputs: &Inputs, portable_files: &[(usize, Digest)]) -> bool {
    let Plan { invocation, place, .. } = plan;
    let portable = Vec::from_iter(portable_files.iter().filter_map(|(number, _)| inputs.facts[*number].file_read()));
    let (generated, others): (Vec<_>, Vec<_>) = inputs.files.iter().partition(|file| portable.contains(&&file.path));
    let anchored = Vec::from_iter(inputs.absolute_names.iter().filter(|name| place.is_anchored(name)));
    let moves = |name: &&BString| {
        invocation.values(Role::Force).any(|forced| forced == *name)
            || generated.iter().any(|file| file.text().contains_str(name))
    };
    !anchored.is_empty()
        && (!anchored.iter().all(moves)
            || others.iter().any(|file| place.is_named_in(file.text()))
            || invocation.values(Role::Define).any(|text| place.is_named_in(text)))
}

/// How far the result of the compile that has just run can reach.
pub fn reach(plan: &Plan, inputs: &Inputs, portable_files: &[(usize, Digest)], printed: bool) -> Reach {
    let Plan { invocation, place, .. } = plan;
    let is_anchored = |path: &bstr::BString| place.is_anchored(path);
    // These would be stored relative to the root, though the compiler finds them there from anywhere.
    let fixed_path_inside = has_fixed_include(plan, inputs, portable_files)
        || plan.identity.toolchain.folders.iter().any(is_anchored)
        || invocation.variables().iter().any(|(_, value)| place.is_named_in(value))
        || invocation.hidden.iter().any(|arg| place.is_named_in(&arg.value))
        || inputs.respelled.iter().any(|(listed, spelled)| is_anchored(listed) != is_anchored(spelled));
    // Messages are renamed for another checkout, and a quoted line must not be.
    let may_quote_root = || {
        inputs.files.iter().any(|file| place.is_named_in(file.text()))
            || invocation.values(Role::Define).any(|text| place.is_named_in(text))
    };
    if fixed_path_inside || !flags_hide_path(plan, &inputs.facts) || printed && may_quote_root() {
        return Reach::ThisCheckout;
    }
    let reads_by_relative_paths = !inputs.files.iter().any(|file| is_anchored(&file.path));
    let hides_path = |path: &bstr::BString| {
        let Ok(bytes) = std::fs::read(as_path(path)) else { return *path != invocation.output };
        // gcc's code for LTO has the working directory, compressed or not, for the linker's debug information alone.
        let has_lto_code = || invocation.hides_relative_paths() && bytes.contains_str(".gnu.lto_");
        !place.is_named_in(&bytes) || has_lto_code() && !place.is_named_in(&bytes.replace(&place.cwd, ""))
    };
    let output_hides_path = || invocation.outputs().iter().all(hides_path);
    match plan.config.relocate {
        _ if reads_by_relative_paths && plan.exposure() == Exposure::OnRequest => Reach::AnyCheckout,
        Relocate::Off => Reach::Unproven,
        _ if is_small(plan) && output_hides_path() => Reach::AnyCheckout,
        _ => Reach::ThisCheckout,
    }
}

fn is_small(plan: &Plan) -> bool {
    as_path(&plan.invocation.output).metadata().is_ok_and(|status| status.len() < 128 << 20)
}

/// Whether a manifest from another checkout, whose facts hold here, may be served. `hides_path` keeps the
/// preprocessor's answer.
pub fn may_share(manifest: &Manifest, Compile { plan, cache, .. }: Compile, hides_path: &OnceCell<bool>) -> bool {
    let names_its_origin = || {
        let output = cache.store.open_bundle(manifest.bundle).and_then(|mut bundle| bundle.read_part());
        output.map_or(true, |output| manifest.anchors.iter().any(|anchor| output.contains_str(anchor)))
    };
    manifest.reach != Reach::ThisCheckout
        && flags_hide_path(plan, &manifest.facts)
        && (manifest.reach == Reach::AnyCheckout
            || !names_its_origin() && *hides_path.get_or_init(|| code_hides_path(plan, cache)))
}

fn flags_hide_path(plan: &Plan, facts: &[Fact]) -> bool {
    let Plan { invocation, place, .. } = plan;
    let read = || facts.iter().filter_map(Fact::file_read);
    // Prefix maps compare text, so one for /a/one also rewrites /a/one-more, and one for /a rewrites the root.
    let maps_unevenly = |(old, _): (&[u8], bool)| {
        if place.is_anchored(old) {
            read().any(|path| path.starts_with(old) && !place.is_anchored(path))
        } else {
            place.anchors.iter().any(|anchor| anchor.starts_with(old))
        }
    };
    let is_mapped = |path: &bstr::BString| {
        !place.is_anchored(path)
            || invocation.prefix_maps().any(|(old, in_debug_info)| in_debug_info && is_below(path, old))
    };
    // gcc names a system header by its real path where that is shorter, and a relative path can be long.
    let is_respelled = |folder: &bstr::BString| {
        !folder.starts_with(b"/")
            && as_path(folder).canonicalize().is_ok_and(|real| real.as_os_str().len() < folder.len())
    };
    !invocation.prefix_maps().any(maps_unevenly)
        && !invocation.system_folders().any(is_respelled)
        && match plan.exposure() {
            Exposure::OnRequest => true,
            Exposure::DebugInfo => read().chain([&place.cwd]).all(is_mapped),
            Exposure::Everything => {
                let is_relative = !read().any(|path| place.is_anchored(path));
                plan.config.relocate != Relocate::Off && invocation.hides_relative_paths() && is_relative
            }
        }
}

/// Whether `path` is `folder` or lies in it, by its spelling.
fn is_below(path: &[u8], folder: &[u8]) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| folder.ends_with(b"/") || matches!(rest, [] | [b'/', ..]))
}

/// If `__FILE__` never puts this checkout's root into the tokens, it puts no other there either.
fn code_hides_path(plan: &Plan, cache: &Cache) -> bool {
    let is_spelled_as_is = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\"\\?".contains(byte);
    let Ok(scratch) = cache.store.folder.scratch() else { return false };
    let passes = plan.invocation.preprocess_commands(crate::bytes::as_bytes(&scratch.path().join("listing")));
    // gcc names a system header by its real path, in which we would not know the root.
    let is_real = |anchor: &bstr::BString| as_path(anchor).canonicalize().is_ok_and(|real| real == as_path(anchor));
    plan.place.anchors.iter().all(is_real)
        && plan.place.anchors.iter().flat_map(|anchor| anchor.iter()).all(is_spelled_as_is)
        && passes.is_some_and(|passes| passes.iter().all(|(pass, _)| pass_hides_path(pass, plan)))
}

fn pass_hides_path(pass: &crate::process::Command, plan: &Plan) -> bool {
    let Ok(finished) = pass.capture(Stderr::NoTerminal) else { return false };
    let mut code = finished.stdout.lines().filter(|line| !line.starts_with(b"# "));
    finished.status.success()
        && !plan.invocation.asks_where_it_is(&finished.stdout)
        && !code.any(|line| plan.place.is_named_in(line))
}
