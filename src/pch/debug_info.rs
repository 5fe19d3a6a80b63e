//! clang's debug information after a PCH. It comes in another order, and lacks the PCH's `using` declarations and
//! namespace aliases. Those of the user's own headers are put back, and the rest is compared without its order.

use super::numbering::without_numbers;
use super::outline::{self, Scoped, Tokens};
use super::preprocessed::{self, Item, Line};
use super::rules::Flaw;
use crate::bytes::{concat, join, without_dots};
use crate::compiler::Checksum;
use crate::reason::pch::NoPch;
use bstr::{BString, ByteSlice, ByteVec};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct Imports {
    pub files: Vec<ImportFile>,
    /// Each `namespace::function` that now stands for more overloads. Later code must not have these.
    pub widened: Vec<BString>,
}

/// Repeats a run of imports from one header.
///
/// A `#line` must not name that header. clang has no checksum for a file that it knows only so, and then writes none
/// for any file. Instead a flag gives this file the header's name, and the object gets the header's checksum afterwards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImportFile {
    pub header: BString,
    pub checksum: Checksum,
    pub text: BString,
}

impl ImportFile {
    pub fn name(number: usize) -> String {
        format!("imports-{number}.h")
    }
}

/// The bare compiler's name for each file from whose path the PCH drops a `.` or a doubled slash, by the PCH's name.
/// `respelled` stands for the current folder, and may go before a relative path in `lines`.
pub fn bare_names(lines: &[Line], respelled: &[u8]) -> Result<BTreeMap<BString, BString>, Flaw> {
    let mut names = BTreeMap::<BString, BString>::new();
    // The names come from the code, since a `#line` can name any file.
    let code = Vec::from_iter(lines.iter().filter(|line| matches!(line.item, Item::Code(_))));
    for line in code.chunk_by(|one, next| one.file == next.file).map(|lines| lines[0]) {
        let bare = line.bare_file(respelled);
        let in_pch = without_dots(&join(respelled, bare));
        // A prefix map ends at an equals sign, and cannot give one file two names.
        let is_unmappable = in_pch.contains(&b'=') && without_dots(bare) != bare;
        if is_unmappable || *names.entry(in_pch).or_insert_with(|| bare.into()) != bare {
            return Err(Flaw::new(line.directive, NoPch::RelativePath.with("debug information")));
        }
    }
    // The map for `x.h` takes `x.hpp` too, unless that has a map of its own.
    let dotted = names.iter().filter(|(_, bare)| without_dots(bare) != **bare);
    let mapped = Vec::from_iter(dotted.map(|(in_pch, _)| in_pch.clone()));
    names.retain(|in_pch, _| mapped.iter().any(|start| in_pch.starts_with(start)));
    Ok(names)
}

/// Repeats each import outside the system's headers, in its namespace and with its place. `respelled` goes before
/// a relative path in `lines`. Fails for one that could bring in more names the second time, or whose header has no
/// checksum to put in.
pub fn repeated_imports(
    lines: &[Line],
    respelled: &[u8],
    checksum_of: impl Fn(&[u8]) -> Option<Checksum>,
) -> Result<Imports, Flaw> {
    let is_in_macro =
        |text: &[u8]| lines.iter().any(|it| matches!(it.item, Item::Macro(_, Some(body)) if body.contains_str(text)));
    let lines = Vec::from_iter(lines.iter().filter(|line| matches!(line.item, Item::Code(_))));
    let code = preprocessed::code(lines.iter().copied());
    let line_ends = Vec::from_iter(code.find_iter("\n"));
    let offset = |token: &[u8]| (token.as_ptr() as usize).wrapping_sub(code.as_ptr() as usize);
    let tokens = outline::tokens(&code);
    let declarations = outline::scoped_declarations(&tokens);
    let (mut files, mut widened) = (Vec::<ImportFile>::new(), Vec::new());
    for (number, Scoped { namespaces, tokens, .. }) in declarations.iter().enumerate() {
        let (first, last) = (tokens[0], tokens[tokens.len() - 1]);
        let line = lines[line_ends.partition_point(|&end| end < offset(last))];
        if !outline::is_import(tokens) || line.is_system {
            continue;
        }
        let flaw = || Flaw::new(line.directive, NoPch::Using.with(bstr::concat(&tokens[1..]).as_bstr()));
        let written = code.get(offset(first)..offset(last).saturating_add(last.len())).ok_or_else(flaw)?;
        let gained = gained_overloads(tokens, &declarations, number);
        if !gained.is_empty() {
            // Then only a call that names this namespace can tell.
            let Some(&&[b"namespace", .., name]) = namespaces.last() else { return Err(flaw()) };
            let is_nominated =
                declarations.iter().any(|it| outline::is_import(it.tokens) && it.tokens.ends_with(&[name]));
            if !gained.iter().all(|it| is_found_by_its_arguments(it))
                || is_nominated
                || is_in_macro(&concat(&[name, b"::", last]))
            {
                return Err(flaw());
            }
            widened.push(concat(&[name, b"::", last]));
        }
        let header = line.bare_file(respelled);
        if files.last().is_none_or(|file| file.header != header) {
            // The number keeps two of these files from having one checksum.
            let text = format!("/* {} */\n", files.len()).into();
            files.push(ImportFile { header: header.into(), checksum: checksum_of(header).ok_or_else(flaw)?, text });
        }
        let text = &mut files.last_mut().expect("one was just added").text;
        for head in namespaces {
            text.push_str(concat(&[&bstr::join(" ", outline::without_attributes(head)), b" {\n"]));
        }
        let place = format!("#line {}\n", line.number);
        text.push_str(concat(&[place.as_bytes(), &written.replace("\n", " "), b";\n"]));
        text.push_str("}\n".repeat(namespaces.len()));
    }
    Ok(Imports { files, widened })
}

/// The later declarations of the name that the import at `number` brings in, in the namespace that it names.
fn gained_overloads<'a>(import: Tokens, declarations: &'a [Scoped<'a>], number: usize) -> Vec<&'a Scoped<'a>> {
    let Some(at) = import.iter().rposition(|token| *token == b"::").filter(|_| !outline::has(import, "namespace"))
    else {
        return Vec::new();
    };
    let (owner, name) = (import[at.saturating_sub(1)], &import[at + 1..]);
    let all = declarations.iter().flat_map(|it| &it.namespaces);
    let inline: BTreeSet<_> = all.filter(|head| head[0] == b"inline").filter_map(|head| namespace_name(head)).collect();
    let is_in_owner = |it: &Scoped| {
        // What an inline or unnamed namespace declares, the one around it declares too.
        let mut names = it.namespaces.iter().rev().filter_map(|head| namespace_name(head));
        let innermost = names.find(|name| *name == owner || !inline.contains(name));
        innermost.unwrap_or(b"using") == owner
    };
    let declares_name = |it: &Scoped| {
        let head = outline::head(it.tokens);
        let is_function =
            |at: usize| head[at..].starts_with(name) && head.get(at + name.len()) == Some(&b"(".as_slice());
        (1..head.len()).any(|at| is_function(at) && head[at - 1] != b"::")
            || outline::is_import(head) && head.ends_with(name)
    };
    // The owner may be an alias, of any namespace.
    let is_namespace = declarations.iter().any(is_in_owner);
    declarations[number + 1..].iter().filter(|it| (is_in_owner(it) || !is_namespace) && declares_name(it)).collect()
}

fn namespace_name<'a>(head: Tokens<'a>) -> Option<&'a [u8]> {
    outline::without_attributes(head).last().filter(|name| *name != b"namespace")
}

/// Whether it is a template in `std` for one of that namespace's class templates, as `begin(valarray<T>&)` is.
/// Argument-dependent lookup finds such a function for any call that it fits.
fn is_found_by_its_arguments(Scoped { namespaces, tokens, .. }: &Scoped) -> bool {
    let parameters = outline::head(tokens).split(|token| *token == b"(");
    namespaces.first().is_some_and(|head| outline::has(head, "std"))
        && tokens[0] == b"template"
        && parameters.skip(1).any(|it| matches!(it, [_, b"<", ..] | [b"const", _, b"<", ..]))
}

/// What a debugger sees of a module of LLVM's intermediate code, apart from what only system headers declare.
/// That is its code, in which each mention of debug information is spelled out, and then the sorted descriptions of
/// the user's own types, variables, functions and imports.
pub fn described(module: &[u8], is_system: impl Fn(&[u8]) -> bool) -> Vec<BString> {
    let (metadata, code): (Vec<_>, Vec<_>) = module.lines().partition(|line| line.starts_with(b"!"));
    let nodes: HashMap<&[u8], &[u8]> = metadata.iter().filter_map(|line| line[1..].split_once_str(" = ")).collect();
    let file_of = |node: &[u8]| node.split_once_str("file: !").and_then(|(_, rest)| nodes.get(digits(rest)));
    let source = nodes.values().find(|node| node.contains_str("!DICompileUnit(")).and_then(|unit| file_of(unit));
    let folder = source.map_or(b"".as_slice(), |source| field(source, "directory: \""));
    // Without their `using` declarations, the system's headers have other nodes.
    let name =
        |node: &[u8]| Some(name_of(node, folder)).filter(|name| !node.starts_with(b"!DIFile(") || !is_system(name));
    let describe =
        |node: &[u8]| without_numbers(&with_references(node, &nodes, &|node| name(node).unwrap_or_default()));
    let is_own = |node: &&&[u8]| file_of(node).is_some_and(|file| name(file).is_some()) && node.contains_str(" line: ");
    let if_debug = |node: &[u8]| if node.contains_str("!DI") { describe(node) } else { BString::default() };
    let own: BTreeSet<_> = nodes.values().filter(is_own).map(|node| describe(node)).collect();
    // The compiler's own type is said to stand in the source.
    let own = own.into_iter().filter(|node| !node.contains_str("__va_list"));
    code.iter().map(|line| with_references(line, &nodes, &if_debug)).chain(own).collect()
}

fn digits(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|byte| byte.is_ascii_digit()).count()]
}

fn field<'a>(node: &'a [u8], key: &str) -> &'a [u8] {
    node.split_once_str(key).and_then(|(_, rest)| rest.split_str("\"").next()).unwrap_or_default()
}

/// A node's name, or a file's path. A file that names no folder lies in `unit_folder`.
fn name_of(node: &[u8], unit_folder: &[u8]) -> BString {
    if !node.starts_with(b"!DIFile(") {
        return field(node, "name: \"").into();
    }
    let folder = Some(field(node, "directory: \"")).filter(|folder| !folder.is_empty()).unwrap_or(unit_folder);
    join(folder, field(node, "filename: \""))
}

/// Replaces each `!N`, whose number depends on the order of the nodes.
fn with_references(text: &[u8], nodes: &HashMap<&[u8], &[u8]>, spell: &dyn Fn(&[u8]) -> BString) -> BString {
    let mut parts = text.split_str("!");
    let mut spelled = BString::from(parts.next().unwrap_or_default());
    for part in parts {
        let number = digits(part);
        spelled.push_str(nodes.get(number).map_or_else(|| number.into(), |node| spell(node)));
        spelled.push_str(&part[number.len()..]);
    }
    spelled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn imports(code: &str) -> Option<String> {
        let text = format!("# 7 \"/cwd/a.h\" 1\n{code}");
        let lines = &preprocessed::read(text.as_bytes())[0].lines;
        let file = repeated_imports(lines, b"/cwd/", |path| Some(Checksum::of(path))).ok()?.files.remove(0);
        Some(format!("{} {}", file.header, file.text))
    }

    #[test]
    fn an_import_is_repeated_in_its_namespace_and_at_its_line() {
        let code =
            "namespace a { void f() { using b::g; } }\n\ninline namespace [[x]] v { extern \"C\" { using a::f; } }";
        assert_eq!(imports(code).unwrap(), "a.h /* 0 */\ninline namespace v {\n#line 9\nusing a::f;\n}\n");
    }

    #[test]
    fn one_whose_name_gains_an_overload_is_not() {
        assert!(imports("namespace a { void f(); } using a::f; namespace b { void f(int); }").is_some());
        assert!(imports("namespace a { void f(); } using a::f; namespace a { void f(int); }").is_none());
        assert!(imports("void f(); namespace a { using ::f; } extern \"C\" { void f(int); }").is_none());
    }

    #[test]
    fn unless_any_call_would_find_that_overload_anyway() {
        let later = "namespace std { template <class T> T *begin(valarray<T> &); }";
        assert!(imports(&format!("namespace inner {{ using std::begin; }} {later}")).is_some());
        assert!(imports(&format!("using std::begin; {later}")).is_none());
    }

    #[test]
    fn only_the_user_s_own_nodes_count_and_not_their_numbers() {
        let of = |module: &str| described(module.as_bytes(), |path| path == b"/usr/s.h");
        let files = "!8 = !DIFile(filename: \"./a.h\", directory: \"/w\")\n!9 = !DIFile(filename: \"/usr/s.h\")\n";
        let bare = of(&format!(
            "ret !dbg !1\n!1 = !DILocation(line: 2)\n!2 = !DIT(file: !8, line: 1)\n!3 = !DIT(file: !9, line: 1)\n{files}"
        ));
        assert!(bare == of(&format!("ret !dbg !2\n!1 = !DIT(file: !8, line: 1)\n!2 = !DILocation(line: 2)\n{files}")));
        assert!(bare != of(&format!("ret !dbg !2\n!2 = !DILocation(line: 2)\n{files}")));
        assert!(bare != of(&format!("ret !dbg !2\n!1 = !DIT(file: !8, line: 1)\n!2 = !DILocation(line: 3)\n{files}")));
    }
}
