//! Judges a candidate's changes by the text of today's files, with no run of the preprocessor over them.

use super::changes::{Candidate, Change};
use super::summary::{name_in_flag, read_layout};
use super::tokens::definitions_in;
use crate::bytes::as_bytes;
use crate::compiler::{Family, Language, pragmas_hide_comments};
use crate::digest::Hasher;
use crate::inputs::text::words;
use crate::inputs::{Definition, Layout, Mentions, Texts};
use crate::launch::plan::Compile;
use crate::launch::plan::identity::on_this_machine;
use crate::process::Stderr;
use bstr::BString;
use foldhash::HashMap;

pub enum Verdict {
    NoEffect,
    /// Only the preprocessor can tell what comes of these macros, and of any other directive that has changed.
    Doubtful(Vec<BString>),
    MayShow,
}

/// `None` if a file has changed meanwhile.
pub fn judge(candidate: &Candidate, compile: Compile) -> Option<Verdict> {
    let layouts = candidate.sources().map(|(path, digest)| read_layout(path, digest, compile));
    let mut layouts: Vec<Layout> = layouts.collect::<Option<_>>()?;
    let flags = compile.plan.invocation.reading(&compile.plan.identity.toolchain).macros;
    let bodies = layouts.iter().flat_map(|layout| &layout.definitions).map(Definition::body);
    if !pragmas_hide_comments(layouts.iter().map(|layout| &layout.code[..]).chain(bodies).chain([&flags[..]])) {
        return Some(Verdict::MayShow);
    }
    if !candidate.has_other_macros() {
        return Some(Verdict::NoEffect);
    }
    let mut changed: HashMap<&[u8], Vec<&Definition>> =
        candidate.macros.keys().map(|it| (&it[..], Vec::new())).collect();
    for definition in layouts.iter().flat_map(|layout| &layout.definitions) {
        changed.entry(definition.name()).and_modify(|definitions| definitions.push(definition));
    }
    let flag_text = compile.plan.identity.toolchain.flag_text();
    let may_show_unused = |name: &&BString| may_show_unused(name, &changed[name.as_slice()], &flag_text, compile);
    let mut doubtful: Vec<BString> = candidate.macros.keys().filter(may_show_unused).cloned().collect();
    let new =
        candidate.macros.iter().filter(|(_, change)| change.is_in_file).flat_map(|(name, _)| &changed[name.as_slice()]);
    let predefined = try_definitions(new.copied(), compile);
    layouts.push(Layout::of(predefined.as_ref().unwrap_or(&flags), compile.plan.invocation.dialect()));

    let texts = Texts::new(layouts);
    let mentions = texts.mentions();
    if candidate.macros.keys().any(|name| mentions.is_in_code(name)) {
        return Some(Verdict::MayShow);
    }
    let is_doubtful =
        |(name, change): &(&BString, &Change)| predefined.is_none() || may_be_used(name, change, &mentions);
    doubtful.extend(candidate.macros.iter().filter(is_doubtful).map(|(name, _)| name.clone()));
    Some(if doubtful.is_empty() && !candidate.has_other_directives {
        Verdict::NoEffect
    } else {
        Verdict::Doubtful(doubtful)
    })
}

fn may_be_used(name: &[u8], change: &Change, mentions: &Mentions) -> bool {
    // A poisoned word is an error even in a macro that nothing uses.
    let may_be_poisoned = change.is_in_file && change.is_complex && mentions.has_word(b"poison");
    mentions.may_be_expanded(name) || change.has_moved && mentions.is_tested(name) || may_be_poisoned
}

/// Whether a macro can have an effect though nothing names it. `definitions` are those in files.
fn may_show_unused(name: &[u8], definitions: &[&Definition], flag_text: &[u8], compile: Compile) -> bool {
    let defining = Vec::from_iter(definitions.iter().filter(|definition| !definition.is_undef));
    let has_flag = compile.key.macro_flags().any(|flag| name_in_flag(flag) == name);
    let may_be_redefined = defining.iter().any(|it| !it.is_guarded) && defining.len() + usize::from(has_flag) > 1;
    // Drivers and compilers look up reserved names by themselves, and specs can choose flags by a `-D`.
    let is_in_specs = words(flag_text).any(|word| word == name || word.strip_prefix(b"D") == Some(name));
    may_be_redefined || name.starts_with(b"_") || is_in_specs
}

/// Has the compiler read today's flags and these definitions alone. If it finds no fault with them, this returns all
/// the macros that it has then. The sources of one target share the answer.
fn try_definitions<'a>(definitions: impl Iterator<Item = &'a Definition>, compile: Compile) -> Option<BString> {
    let Compile { plan, cache, .. } = compile;
    let invocation = &plan.invocation;
    // The others compile generated code too, or add macros in passes of their own.
    if !matches!((invocation.family, invocation.language), (Family::Gcc | Family::Clang, Language::C | Language::Cxx)) {
        return None;
    }
    let mut text = Vec::new();
    for definition in definitions {
        if definition.is_guarded {
            text.extend([b"#undef ", definition.name(), b"\n"].concat());
        }
        text.extend(definition.on_one_line());
    }
    let command = invocation.listing_macros();
    let key = Hasher::new("macros").add(plan.identity.digest).add_all(command.argv()).add(&text).finish();
    if let Some(known) = cache.store.folder.recall(on_this_machine(key)) {
        return Some(known);
    }
    let scratch = cache.store.folder.scratch().ok()?;
    let path = scratch.path().join("definitions");
    std::fs::write(&path, text).ok()?;
    let finished = command.args([as_bytes(&path)]).capture(Stderr::NoTerminal).ok()?;
    if !finished.status.success() || !finished.stderr.is_empty() {
        return None;
    }
    let macros = definitions_in(&finished.stdout);
    let _ = cache.store.folder.remember(on_this_machine(key), &macros);
    Some(macros)
}
