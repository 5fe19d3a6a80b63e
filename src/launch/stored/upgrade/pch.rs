//! Which results from a precompiled header of an earlier release are still right.

use crate::action::Manifest;
use crate::bytes::{AnyOf, as_path, without_dots};
use crate::compiler::{Arg, Family, lacks_checksums};
use crate::depfile::without_leading_dots;
use crate::inputs::{Fact, Stamp};
use crate::journal::Cause;
use crate::launch::plan::Compile;
use crate::pch::gcc_numbers;
use crate::technique::Technique::{BroadPch, ForcedPch, NvccPch, Pch};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;

/// Each check is for the epochs that it names, and for all earlier ones.
pub fn renew(manifest: &mut Manifest, compile: Compile) -> Result<(), Cause> {
    let mut had = |technique, epoch| manifest.techniques.renew(technique, epoch);
    let [pch_2, nvcc_1] = [had(Pch, 2), had(NvccPch, 1)];
    let pch_3 = pch_2 || had(Pch, 3);
    let pch_4 = pch_3 || had(Pch, 4);
    let pch_5 = pch_4 || had(Pch, 5);
    let any = [pch_5, nvcc_1, had(Pch, 6), had(NvccPch, 2), had(BroadPch, 1), had(ForcedPch, 1)].contains(&true);
    let may_be_wrong = (pch_2 || nvcc_1) && may_show_numbers(manifest, compile)
        || pch_3 && has_lost_checksums(manifest, compile)
        || pch_4 && may_have_lost_dots(manifest, compile)
        || pch_5 && may_lack_second_path(manifest, compile)
        || any && may_have_lost_tables(manifest, compile);
    if may_be_wrong { Err(Cause::Retired) } else { Ok(()) }
}

/// Whether the result's debug information may depend on the numbers that a PCH has shifted.
fn may_show_numbers(manifest: &Manifest, Compile { plan, cache, .. }: Compile) -> bool {
    if plan.invocation.family == Family::Clang || !plan.invocation.has_debug_info() {
        return false;
    }
    if plan.invocation.tracks_variables() {
        return true;
    }
    let Ok(mut bundle) = cache.store.open_bundle(manifest.bundle) else { return true };
    manifest
        .outputs
        .iter()
        .any(|_| bundle.read_part().map_or(true, |bytes| gcc_numbers::shows_in_debug_info(&bytes, || true)))
}

fn has_lost_checksums(manifest: &Manifest, Compile { plan, cache, .. }: Compile) -> bool {
    let object = || cache.store.open_bundle(manifest.bundle).and_then(|mut bundle| bundle.read_part());
    plan.invocation.pch_reorders_debug_info() && object().map_or(true, |bytes| lacks_checksums(&bytes))
}

/// Whether the debug information may name a header without a `.` that the bare compiler keeps. A depfile drops a
/// leading one too, so any relative path may have had it.
fn may_have_lost_dots(manifest: &Manifest, Compile { plan, .. }: Compile) -> bool {
    let may_have_dots = |path: &BString| !path.starts_with(b"/") || without_dots(path) != *path;
    let mut headers = manifest.facts.iter().filter_map(Fact::file_read).filter(|path| **path != plan.invocation.source);
    plan.invocation.pch_reorders_debug_info() && headers.any(may_have_dots)
}

/// Whether a directive leads to a prerequisite by a path that is none.
fn may_lack_second_path(manifest: &Manifest, Compile { plan, .. }: Compile) -> bool {
    if !plan.invocation.pch_quirks().respells_paths {
        return false;
    }
    let paths: HashSet<&[u8]> = manifest.prerequisites.iter().map(|path| path.as_slice()).collect();
    let files: HashSet<_> = paths.iter().filter_map(|path| Stamp::identity_of(path)).collect();
    let found = manifest.facts.iter().filter(|fact| matches!(fact, Fact::Content { .. } | Fact::Exists { .. }));
    found
        .flat_map(Fact::paths)
        .filter(|path| !paths.contains(without_leading_dots(path)))
        .any(|path| Stamp::identity_of(path).is_some_and(|file| files.contains(&file)))
}

/// Whether the PCH may have held something that `pch/forgotten.rs` now looks for.
fn may_have_lost_tables(manifest: &Manifest, Compile { plan, .. }: Compile) -> bool {
    let invocation = &plan.invocation;
    let has_flag = |is_one: fn(BString) -> bool| invocation.all_args().map(Arg::text).any(is_one);
    // The standard library's headers only mention these.
    let has_line = |signs: &[&str], in_attribute: &str| {
        let is_attribute =
            |line: &[u8]| line.contains_str(in_attribute) && line.contains_any(&["__attribute", "gnu::"]);
        let has_sign = |text: Vec<u8>| text.contains_any(signs) || text.lines().any(is_attribute);
        let files = manifest.facts.iter().filter_map(Fact::file_read);
        files
            .filter(|path| !path.contains_str("/include/c++/"))
            .any(|path| std::fs::read(as_path(path)).map_or(true, has_sign))
    };
    if plan.identity.toolchain.host.unwrap_or(invocation.family) == Family::Gcc {
        invocation.may_have_contracts()
            || has_flag(|flag| flag.starts_with(b"-fabi-"))
            || has_line(&["init_priority", "structor(", "structor__"], "structor")
    } else {
        has_flag(|flag| {
            flag.starts_with(b"-fopenmp") || flag.starts_with_any(&["-std", "--std"]) && flag.contains_str("++2")
        }) || has_line(&["type_tag_for_datatype", "undef __has_", "void __cxa_", "__builtin_vprintf"], "section")
    }
}
