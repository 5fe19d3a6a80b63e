//! Results in the first format: which of them are still right, and where to find them.

use super::compile::Compile;
use super::history::History;
use super::key::Key;
use super::record;
use crate::action::{Hit, Manifest, Reach};
use crate::bytes::as_path;
use crate::compiler::{Exposure, Role};
use crate::inputs::{Fact, Listing, Stamp};
use crate::process::is_script;
use bstr::{BString, ByteSlice};

/// Asked once for each result, when its facts hold. It is then stored in today's format.
pub fn is_still_right(manifest: &Manifest, compile: &Compile) -> bool {
    let Compile { plan, cache, .. } = *compile;
    let invocation = &plan.invocation;
    let is_from_here = manifest.anchors == plan.place.anchors;
    // A hit on the same tokens was stored like any other result, and the rules for those had gaps.
    let may_be_same_tokens = || History::load(plan, cache).has_watched_tokens();
    // Nothing showed what a plugin, or a flag that no table had, reads and writes.
    if invocation.has_unknown_flags() || may_read_variables(compile) || may_be_same_tokens() {
        return false;
    }
    // Today's scan follows more than the first did. It must lead to no file that the facts lack.
    let files = &manifest.prerequisites;
    let complete = invocation.steps(&plan.config, b"listing").complete && !invocation.has(Role::RecordsCommand);
    let known: foldhash::HashSet<_> = manifest.facts.iter().filter_map(Fact::file_read).collect();
    record::scan(compile, Listing { files, complete }, &[]).is_ok_and(|inputs| {
        let reach = || super::checkouts::reach(plan, &inputs, manifest.presentation.is_some());
        // Those that nvcc's own code includes change only with the toolkit.
        let of_toolkit = &inputs.files[inputs.files.len() - inputs.read_by_generated_code..];
        let is_known = |path: &BString| {
            known.contains(path)
                || of_toolkit.iter().any(|file| Stamp::identity_of(path) == Some(file.stamp.identity()))
        };
        inputs.facts.iter().filter_map(Fact::file_read).all(is_known)
            && (is_from_here || reach() != Reach::ThisCheckout)
    })
}

/// Whether a wrapper stands before the compiler, other than a script that expands only its own variables.
fn may_read_variables(compile: &Compile) -> bool {
    let invocation = &compile.plan.invocation;
    let program = as_path(&invocation.command.program);
    let reads_variable = |text: Vec<u8>| {
        let mut names = text
            .split_str("$")
            .skip(1)
            .map(|rest| crate::inputs::text::identifier(rest.strip_prefix(b"{").unwrap_or(rest)).0);
        let is_own = |name: &[u8]| text.contains_str([name, b"="].concat()) && !name.iter().any(u8::is_ascii_uppercase);
        !text.starts_with(b"#!/bin/")
            || names.any(|name| name.first().is_some_and(u8::is_ascii_alphabetic) && !is_own(name))
    };
    invocation.has_unknown_wrapper && (!is_script(program) || std::fs::read(program).map_or(true, reads_variable))
}

/// `-frandom-seed` used to put the output's name and folder into the key.
pub fn find_under_old_key(compile: &Compile) -> Option<Hit> {
    let Compile { plan, cache, .. } = *compile;
    let has_seed = plan.invocation.all_args().any(|arg| arg.name == "-frandom-seed=");
    let old = (has_seed && plan.invocation.exposure() < Exposure::Everything)
        .then(|| Key::with_exposure(plan, cache, Exposure::Everything))?;
    let hit = compile.under(old.ok()?.digest()).results().find().ok()?;
    let _ = compile.results().save(&hit.manifest);
    Some(hit)
}
