//! Hits after a change of `-D` or `-U` flags whose names the source never uses.
//!
//! One preprocessor run with those names poisoned proves it, even for a name that is pasted together.

use super::compile::Compile;
use super::key::Key;
use super::remote;
use crate::action::{Hit, Manifest};
use crate::bytes::as_bytes;
use crate::compiler::{Driver, Family, pragmas_are_spelled_out};
use crate::inputs::Fact;
use crate::inputs::text::{identifier, occurrences};
use crate::journal::Via;
use crate::process::Stderr;
use bstr::{BString, ByteSlice};

/// Serves the result that the flags of `previous` gave for today's files, and stores it for a direct hit next time.
pub fn serve(compile: &Compile, previous: Option<&Key>) -> Option<Hit> {
    let Compile { plan, key, .. } = *compile;
    let old = Key { source: key.source, ..previous.filter(|old| old.differs_only_in_text(key))?.clone() };
    let invocation = &plan.invocation;
    let Driver { family, is_wrapper } = invocation.driver;
    let is_plain = matches!(family, Family::Gcc | Family::Clang) && !is_wrapper && invocation.sees_only_tokens();
    let names = changed_names(&old, key).filter(|_| is_plain && !plan.config.recache)?;
    // A message may name any macro, and gcc loads a `.gch` only under the macros that it was built with.
    let is_usable = |manifest: &Manifest| {
        let has_gch = manifest.facts.iter().filter_map(Fact::file_read).any(|path| path.contains_str(".gch"));
        let is_unconditional = manifest.presentation.is_none() && manifest.condition.is_none() && !manifest.is_v1;
        is_unconditional
            && !has_gch
            && manifest.anchors == plan.place.anchors
            && compile.results().check_facts(manifest).is_ok()
    };
    let manifest = compile.under(old.digest()).results().manifests().iter(&plan.place).find(is_usable)?;
    let hit = compile.results().serve(are_unused(compile, &names)?.then_some(manifest)?, |_| {}).ok()?;
    let _ = compile.results().save(&hit.manifest);
    remote::share(&hit.manifest, compile.results());
    Some(Hit { via: Via::Preprocessed, ..hit })
}

/// `None` if no macro differs, or if the flags that stay mention one that does.
fn changed_names<'a>(old: &'a Key, new: &'a Key) -> Option<Vec<&'a [u8]>> {
    let flags = |key: &'a Key| key.args.iter().filter(|(_, is_macro)| *is_macro).map(|(text, _)| text);
    let name = |flag: &'a BString| {
        let definition = flag.strip_prefix(b"-D").or(flag.strip_prefix(b"-U"))?;
        Some(identifier(definition.trim_ascii_start()).0).filter(|name| !name.is_empty())
    };
    let only_in = |one: &'a Key, other: &'a Key| flags(one).filter(move |flag| flags(other).all(|it| it != *flag));
    let names: Vec<&[u8]> = only_in(old, new).chain(only_in(new, old)).map(name).collect::<Option<_>>()?;
    let others = |key: &'a Key| flags(key).filter(|flag| name(flag).is_none_or(|name| !names.contains(&name)));
    let mentions_one = |flag: &BString| names.iter().any(|name| occurrences(flag, name).next().is_some());
    let is_alone = others(old).eq(others(new)) && !others(new).any(mentions_one);
    (is_alone && !names.is_empty()).then_some(names)
}

fn are_unused(compile: &Compile, names: &[&[u8]]) -> Option<bool> {
    let scratch = compile.cache.store.folder.scratch().ok()?;
    let header = scratch.path().join("poison.h");
    let lines = names.iter().flat_map(|name| [b"#undef ", *name, b"\n#pragma GCC poison ", name, b"\n"]);
    std::fs::write(&header, bstr::concat(lines)).ok()?;
    let passes = compile.plan.invocation.preprocess_commands(as_bytes(&scratch.path().join("listing")))?;
    let [(mut pass, _)] = passes.try_into().ok()?;
    pass.args.splice(..0, ["-Wfatal-errors".into(), "-include".into(), as_bytes(&header).into()]);
    let finished = pass.capture(Stderr::NoTerminal).ok()?;
    Some(finished.status.success() && finished.stderr.is_empty() && pragmas_are_spelled_out(&finished.stdout))
}
