//! Judges a candidate's changes by the text of today's files, with no run of the preprocessor over them.

use super::changes::{Candidate, Change};
use super::relevant::Relevant;
use super::summary::name_in_flag;
use super::tokens::definitions_in;
use crate::bytes::{as_bytes, lines_after};
use crate::compiler::{macros_tested, pragmas_hide_comments};
use crate::digest::Hasher;
use crate::inputs::pragmas::warnings_enabled;
use crate::inputs::text::{identifier, words};
use crate::inputs::{Definition, Dialect, Layout, Mentions, Texts, is_defined_on_linux, plain_words};
use crate::launch::plan::Compile;
use crate::launch::plan::identity::on_this_machine;
use crate::process::Stderr;
use bstr::{BString, ByteSlice};
use std::collections::{BTreeMap, BTreeSet};

pub enum Verdict {
    NoEffect,
    /// Only the preprocessor can tell what comes of these macros, and of any other directive that has changed.
    Doubtful(Vec<BString>),
    MayShow,
}

/// A chain of macros that lead to a changed one is followed no further than this.
const MAX_ROUNDS: usize = 16;

/// `None` if a file has changed meanwhile.
pub fn judge(candidate: &Candidate, compile: Compile) -> Option<Verdict> {
    judge_in(compile.plan.dialect(), candidate, compile)
}

fn judge_in(dialect: Dialect, candidate: &Candidate, compile: Compile) -> Option<Verdict> {
    let mut names: BTreeSet<BString> = candidate.macros.keys().cloned().collect();
    let mut files = Relevant::new(candidate, dialect, compile);
    files.read(&names)?;
    let mut changed: BTreeMap<&[u8], Vec<&Definition>> = names.iter().map(|it| (&it[..], Vec::new())).collect();
    for definition in files.layouts.values().flat_map(|layout| &layout.definitions) {
        changed.entry(definition.name()).and_modify(|definitions| definitions.push(definition));
    }
    let new = changed.iter().filter(|(name, _)| candidate.macros[name.as_bstr()].is_in_file);
    let predefined = try_definitions(new.flat_map(|(_, definitions)| definitions).copied(), compile);
    if dialect.is_for_linux && !predefined.as_ref().is_some_and(|it| is_for_linux(it, &files, candidate, compile)) {
        let may_hide_change = candidate.changed_files.iter().any(|digest| files.layouts[digest].has_dead_branch);
        if may_hide_change && candidate.summary.preprocessed.is_none() {
            return Some(Verdict::MayShow);
        }
        return match judge_in(Dialect { is_for_linux: false, ..dialect }, candidate, compile)? {
            Verdict::NoEffect if may_hide_change => Some(Verdict::Doubtful(Vec::new())),
            verdict => Some(verdict),
        };
    }
    let flags = compile.plan.invocation.reading(&compile.plan.identity.toolchain).macros;
    let texts = Vec::from_iter(files.layouts.values().flat_map(Layout::joined_texts));
    if !pragmas_hide_comments(texts.iter().map(Vec::as_slice).chain([&flags[..]])) {
        return Some(Verdict::MayShow);
    }
    // A pragma can switch on warnings about directives, which neither the compiler's trial nor `-E` would print.
    let has_new_directives = candidate.has_other_directives
        || candidate.macros.values().any(|change| change.is_in_file && (change.has_moved || change.is_complex));
    if has_new_directives && texts.iter().any(|text| warnings_enabled(text).next().is_some()) {
        return Some(Verdict::MayShow);
    }
    let flag_text = compile.plan.identity.toolchain.flag_text();
    if macros_tested(&flag_text).any(|tested| names.iter().any(|name| name.starts_with(tested))) {
        return Some(Verdict::MayShow);
    }
    let may_show = changed.iter().filter(|(name, definitions)| may_show_unused(name, definitions, &flag_text, compile));
    let mut doubtful: Vec<BString> = may_show.map(|(name, _)| (*name).into()).collect();

    let defined_elsewhere = files.layouts.values().flat_map(Layout::other_defined_names);
    doubtful.extend(defined_elsewhere.filter(|name| candidate.macros.contains_key(name)));

    let predefined_layout = Layout::of(predefined.as_ref().unwrap_or(&flags), dialect);
    for round in 0.. {
        let all = files.layouts.values().chain([&predefined_layout]).flat_map(|layout| &layout.definitions);
        let leading = all.filter(|it| plain_words(it.body()).any(|word| names.contains(word.as_bstr())));
        let more = Vec::from_iter(leading.map(|it| BString::from(it.name())).filter(|name| !names.contains(name)));
        if more.is_empty() {
            break;
        }
        if round == MAX_ROUNDS {
            return Some(Verdict::MayShow);
        }
        names.extend(more);
        files.read(&names)?;
    }
    let pieces = Layout { conditions: bstr::join(" ", &files.pieces), ..Layout::default() };
    let texts = Texts::new(files.layouts.into_values().chain([predefined_layout, pieces]).collect());
    let mentions = texts.mentions();
    // Code that mentions a macro may be skipped, which shows only once the preprocessor has run.
    let is_used = |name: &BString| match &candidate.summary.preprocessed {
        Some(preprocessed) => preprocessed.used_flags.contains(name) && !candidate.macros[name].is_in_file,
        None => mentions.is_in_code(name),
    };
    if candidate.macros.keys().any(is_used) {
        return Some(Verdict::MayShow);
    }
    let is_doubtful =
        |(name, change): &(&BString, &Change)| predefined.is_none() || may_be_used(name, change, &mentions);
    doubtful.extend(candidate.macros.iter().filter(is_doubtful).map(|(name, _)| name.clone()));
    if doubtful.is_empty() && !candidate.has_other_directives {
        return Some(Verdict::NoEffect);
    }
    Some(Verdict::Doubtful(doubtful))
}

/// Whether the branches that the layouts take for those of other systems are skipped, today and in the stored result.
fn is_for_linux(predefined: &[u8], files: &Relevant, candidate: &Candidate, compile: Compile) -> bool {
    let names_system = |name: &[u8]| is_defined_on_linux(name).is_some();
    let mut definitions = files.layouts.values().flat_map(|layout| &layout.definitions);
    let predefined = lines_after(predefined, "#define ").map(|definition| identifier(definition).0);
    predefined.filter(|name| names_system(name)).eq([b"__linux__"])
        && !compile.plan.invocation.all_args().any(|arg| arg.words.iter().any(|word| word.contains_str("__linux__")))
        && !definitions.any(|definition| !definition.is_dead && names_system(definition.name()))
        && !files.layouts.values().flat_map(Layout::other_defined_names).any(|name| names_system(&name))
        && !candidate.macros.keys().any(|name| names_system(name))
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
    // Drivers and compilers look up reserved names by themselves, and specs can define a macro as another.
    let is_in_specs = words(flag_text).any(|word| word == name || word.strip_prefix(b"D") == Some(name));
    may_be_redefined || name.starts_with(b"_") || is_in_specs
}

/// Has the compiler read today's flags and these definitions alone. If it finds no fault with them, this returns all
/// the macros that it has then. The sources of one target share the answer.
fn try_definitions<'a>(definitions: impl Iterator<Item = &'a Definition>, compile: Compile) -> Option<BString> {
    let Compile { plan, cache, .. } = compile;
    let invocation = &plan.invocation;
    if !invocation.has_one_pass() {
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
