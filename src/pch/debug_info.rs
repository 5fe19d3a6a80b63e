//! clang's debug information after a PCH. It comes in another order, and lacks the PCH's `using` declarations and
//! namespace aliases. Those of the user's own headers are put back, and the rest is compared without its order.

use super::numbering::without_numbers;
use super::outline::{self, Scoped, Tokens};
use super::preprocessed::{self, Item, Line};
use super::rules::Flaw;
use crate::bytes::{as_bytes, as_path, concat};
use crate::reason::pch::NoPch;
use bstr::{BString, ByteSlice, ByteVec};
use foldhash::HashMap;
use object::{Object, ObjectSection};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Debug, Default)]
pub struct Imports {
    pub text: BString,
    /// Each `namespace::function` that now stands for more overloads. Later code must not have these.
    pub widened: Vec<BString>,
}

/// Repeats each import outside the system's headers, in its namespace and with its place. `respelled` goes before
/// a relative path in `lines`. Fails for one that could bring in more names the second time.
pub fn repeated_imports(lines: &[Line], respelled: &[u8]) -> Result<Imports, Flaw> {
    let is_in_macro =
        |text: &[u8]| lines.iter().any(|it| matches!(it.item, Item::Macro(_, Some(body)) if body.contains_str(text)));
    let lines = Vec::from_iter(lines.iter().filter(|line| matches!(line.item, Item::Code(_))));
    let code = preprocessed::code(lines.iter().copied());
    let line_ends = Vec::from_iter(code.find_iter("\n"));
    let offset = |token: &[u8]| (token.as_ptr() as usize).wrapping_sub(code.as_ptr() as usize);
    let tokens = outline::tokens(&code);
    let declarations = outline::scoped_declarations(&tokens);
    let (mut text, mut widened) = (BString::default(), Vec::new());
    for (number, Scoped { namespaces, tokens }) in declarations.iter().enumerate() {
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
        for head in namespaces {
            text.push_str(concat(&[&bstr::join(" ", outline::without_attributes(head)), b" {\n"]));
        }
        let place = format!("#line {} \"", line.number);
        let file = line.file.strip_prefix(respelled).unwrap_or(line.file);
        text.push_str(concat(&[place.as_bytes(), file, b"\"\n", &written.replace("\n", " "), b";\n"]));
        text.push_str("}\n".repeat(namespaces.len()));
    }
    Ok(Imports { text, widened })
}

/// Whether the object has a line table of DWARF 5 without checksums. A file that only a repeated import names has no
/// checksum, and LLVM then writes none at all.
pub fn lacks_checksums(bytes: &[u8]) -> bool {
    let Ok(object) = object::File::parse(bytes) else { return false };
    let table = object.section_by_name(".debug_line").and_then(|section| section.uncompressed_data().ok());
    // `DW_LNCT_MD5` and `DW_FORM_data16` follow the columns for the path and the folder.
    let has_column = |table: &[u8]| table.contains_str([0x02, 0x0f, 0x05, 0x1e]);
    table.is_some_and(|table| matches!(table.get(4..6), Some([5, 0] | [0, 5])) && !has_column(&table))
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
fn is_found_by_its_arguments(Scoped { namespaces, tokens }: &Scoped) -> bool {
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
    // A PCH spells the path of a system header in its own way.
    let name = |node: &[u8]| Some(name_of(node)).filter(|name| !node.starts_with(b"!DIFile(") || !is_system(name));
    let describe =
        |node: &[u8]| without_numbers(&with_references(node, &nodes, &|node| name(node).unwrap_or_default()));
    let is_own = |node: &&&[u8]| {
        let file = node.split_once_str("file: !").and_then(|(_, rest)| nodes.get(digits(rest)));
        file.is_some_and(|file| name(file).is_some()) && node.contains_str(" line: ")
    };
    let if_debug = |node: &[u8]| if node.contains_str("!DI") { describe(node) } else { BString::default() };
    let own: BTreeSet<_> = nodes.values().filter(is_own).map(|node| describe(node)).collect();
    // The compiler's own type is said to stand in the source.
    let own = own.into_iter().filter(|node| !node.contains_str("__va_list"));
    code.iter().map(|line| with_references(line, &nodes, &if_debug)).chain(own).collect()
}

fn digits(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|byte| byte.is_ascii_digit()).count()]
}

/// A node's name, or a file's path.
fn name_of(node: &[u8]) -> BString {
    let field =
        |key: &str| node.split_once_str(key).and_then(|(_, rest)| rest.split_str("\"").next()).unwrap_or_default();
    if !node.starts_with(b"!DIFile(") {
        return field("name: \"").into();
    }
    let path = as_path(field("directory: \"")).join(as_path(field("filename: \"")));
    as_bytes(&PathBuf::from_iter(path.components())).into()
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
        let repeated = repeated_imports(&preprocessed::read(text.as_bytes())[0].lines, b"/cwd/");
        repeated.ok().map(|imports| imports.text.to_string())
    }

    #[test]
    fn an_import_is_repeated_in_its_namespace_and_at_its_line() {
        let code =
            "namespace a { void f() { using b::g; } }\n\ninline namespace [[x]] v { extern \"C\" { using a::f; } }";
        assert_eq!(imports(code).unwrap(), "inline namespace v {\n#line 9 \"a.h\"\nusing a::f;\n}\n");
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
