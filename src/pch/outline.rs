//! Rough answers about C++ text, from its tokens alone. Where they err, they cost a PCH and not a result.

use crate::bytes::concat;
use crate::inputs::text::{identifier, is_word, quoted_length};
use bstr::{BString, ByteSlice};

pub type Names = foldhash::HashSet<BString>;

/// Words, `::` and single characters. Comments, literals and directives are left out.
fn tokens(mut text: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    while let Some(&first) = text.first() {
        let until = |end: &str| text[2..].find(end).map_or(text.len(), |at| at + 2 + end.len());
        let (length, is_token) = match text {
            [b'/', b'/', ..] => (until("\n"), false),
            [b'/', b'*', ..] => (until("*/"), false),
            [b'"' | b'\'', ..] => (quoted_length(text), false),
            [b'#', ..] => (text.find_byte(b'\n').unwrap_or(text.len()), false),
            [b':', b':', ..] => (2, true),
            // A number may have a ' in it.
            [b'0'..=b'9', ..] => (text.iter().take_while(|&&byte| is_word(byte) || byte == b'\'').count(), false),
            _ if is_word(first) => (identifier(text).0.len(), true),
            _ => (1, !first.is_ascii_whitespace()),
        };
        tokens.extend(is_token.then(|| &text[..length]));
        text = &text[length..];
    }
    tokens
}

fn is_name(token: &[u8]) -> bool {
    is_word(token[0])
}

/// For the tokens after `class`: its name, and whether a definition follows.
fn class_head<'a>(tokens: &[&'a [u8]]) -> Option<(&'a [u8], bool)> {
    let (mut name, mut depth) = (None, 0);
    for &token in tokens {
        match token {
            // Attributes and export macros stand before the name.
            b"(" | b"[" => depth += 1,
            b")" | b"]" if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            b"final" | b"::" => {}
            b"{" | b":" | b";" => return Some((name?, token != b";")),
            _ if is_name(token) => name = Some(token),
            _ => return None,
        }
    }
    None
}

fn classes<'a>(tokens: &'a [&'a [u8]]) -> impl Iterator<Item = (&'a [u8], bool)> {
    let starts = tokens.iter().enumerate().filter(|(_, token)| matches!(**token, b"class" | b"struct" | b"union"));
    starts.filter_map(|(at, _)| class_head(&tokens[at + 1..]))
}

fn defined_classes<'a>(tokens: &'a [&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    classes(tokens).filter(|(_, is_defined)| *is_defined).map(|(name, _)| name)
}

/// What a header leaves for other files to define: `X::` for the members of a class, `X{` for a friend
/// class and `f(` for a friend function. clang reports a class's unused private fields in the compile
/// that defines the last of these.
pub fn open_names(header: &[u8]) -> Names {
    let tokens = tokens(header);
    let mut names: Names = defined_classes(&tokens).map(|name| concat(&[name, b"::"])).collect();
    for (at, _) in tokens.iter().enumerate().filter(|(_, token)| **token == b"friend") {
        let declaration = tokens[at + 1..].split_inclusive(|token| matches!(*token, b";" | b"{")).next();
        let Some([declaration @ .., b";"]) = declaration else { continue };
        match declaration.iter().position(|token| matches!(*token, b"(" | b"operator")) {
            Some(at) if declaration[at] == b"operator" => names.extend(["operator(".into()]),
            Some(at) => names.extend(declaration[..at].last().map(|name| concat(&[name, b"("]))),
            None => names.extend(
                declaration.last().into_iter().flat_map(|name| [concat(&[name, b"{"]), concat(&[name, b"::"])]),
            ),
        }
    }
    names
}

/// What a file may define, in the terms of `open_names`.
pub fn completed_names(text: &[u8]) -> Names {
    let tokens = tokens(text);
    let mut names: Names = defined_classes(&tokens).map(|name| concat(&[name, b"{"])).collect();
    // For each open bracket, whether definitions can stand in it.
    let (mut brackets, mut statement, mut is_balanced) = (Vec::new(), 0, true);
    let mut other_names = Names::default();
    for (at, &token) in tokens.iter().enumerate() {
        let (before, at_top) = (&tokens[statement..at], brackets.last() != Some(&false));
        let name = match (token, tokens.get(at + 1).copied()) {
            (b"operator", _) => Some("operator(".into()),
            (_, Some(next @ (b"::" | b"("))) if is_name(token) => Some(concat(&[token, next])),
            _ => None,
        };
        let is_declared = at_top && name.is_some() && !before.contains(&b"=".as_slice());
        if is_declared {
            names.extend(name)
        } else {
            other_names.extend(name)
        }
        match token {
            b"{" => {
                brackets.push(at_top && (before.contains(&b"namespace".as_slice()) || before.ends_with(&[b"extern"])))
            }
            b"(" => brackets.push(false),
            b"}" | b")" => is_balanced &= brackets.pop().is_some(),
            _ => {}
        }
        if matches!(token, b"{" | b"}" | b";") {
            statement = at + 1;
        }
    }
    // The branches of an #if can open a bracket twice, and then the depths above were wrong.
    if !is_balanced || !brackets.is_empty() {
        names.extend(other_names);
    }
    names
}

/// A class that `code` declares and never defines, if it also defines a concept. Compilers remember
/// what a concept said of an incomplete class, but not across a PCH.
pub fn incomplete_class_near_concept(code: &[u8]) -> Option<BString> {
    let tokens = if code.contains_str("concept") { tokens(code) } else { Vec::new() };
    let defined: Names = defined_classes(&tokens).map(BString::from).collect();
    let incomplete = classes(&tokens).map(|(name, _)| BString::from(name)).find(|name| !defined.contains(name));
    incomplete.filter(|_| tokens.windows(3).any(|three| three[0] == b"concept" && three[2] == b"="))
}

/// Whether a template has a lambda among its parameters, as in `template <class T = decltype([] {})>`.
pub fn has_lambda_in_template_head(code: &[u8]) -> bool {
    let tokens = tokens(code);
    let head_has_lambda = |head: &[&[u8]]| {
        let (mut angles, mut brackets) = (0, 0);
        for three in head.windows(3) {
            let follows_operand = is_name(three[0]) || matches!(three[0], b")" | b"]" | b">" | b"[");
            match three[1] {
                b"[" if !follows_operand && three[2] != b"[" => return true,
                b"(" | b"{" => brackets += 1,
                b")" | b"}" => brackets -= 1,
                b"<" if brackets == 0 => angles += 1,
                b">" if brackets == 0 => angles -= 1,
                b";" if brackets == 0 => return false,
                _ => {}
            }
            if angles <= 0 || brackets < 0 {
                return false;
            }
        }
        false
    };
    (0..tokens.len()).any(|at| tokens[at] == b"template" && head_has_lambda(&tokens[at..]))
}

/// Adds `Widget::` to `names` for each `Alias::` in them that these texts may declare as an alias of `Widget`.
pub fn resolve_aliases<'a>(names: &mut Names, texts: impl Iterator<Item = &'a [u8]>) {
    let tokens: Vec<_> = texts.flat_map(tokens).collect();
    let alias_at = |at: usize| {
        let declaration = matches!(tokens[at], b"using" | b"typedef").then(|| tokens[at..].split(|it| *it == b";"));
        match declaration?.next()? {
            [b"using", alias, b"=", meaning @ ..] | [b"typedef", meaning @ .., alias] => Some((*alias, meaning)),
            _ => None,
        }
    };
    // An alias can only refer to earlier ones, but the files come in any order.
    let aliases: Vec<_> = (0..tokens.len()).filter_map(alias_at).collect();
    let mut count = 0;
    while std::mem::replace(&mut count, names.len()) != names.len() {
        for (alias, meaning) in &aliases {
            if names.contains(&concat(&[alias, b"::"])) {
                let outermost = meaning.split(|token| *token == b"<").next().unwrap_or_default();
                names.extend(outermost.iter().filter(|token| is_name(token)).map(|name| concat(&[name, b"::"])));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "namespace n { class API [[nodiscard]] Widget final : Base { friend class Pal; friend void show(Widget);\n\
                          friend bool operator<(Widget, Widget) { return true; } int n_; }; class Elsewhere; }";

    fn completes(source: &str) -> bool {
        !open_names(HEADER.as_bytes()).is_disjoint(&completed_names(source.as_bytes()))
    }

    #[test]
    fn a_source_completes_a_class_by_defining_a_member_or_a_friend() {
        for source in [
            "namespace n { namespace { int x = 1'0; } int Widget::get() { return 0; } }",
            "n::Widget::~Widget() = default;",
            "class Pal {};",
            "void show(Widget) {}",
            "#if A\nvoid f() {\n#else\nvoid f(int) {\n#endif\n}\nint Widget::get() { return 0; }",
        ] {
            assert!(completes(source), "{source}");
        }
    }

    #[test]
    fn using_a_class_does_not_complete_it() {
        for source in [
            "namespace n { Widget make() { show({}); return Widget::fresh('}'); } }",
            "int size = Widget::fresh().size(); void f(Widget::Kind kind); Widget one(1);",
            "// int Widget::get() {}\nint Elsewhere::get() { return 0; } bool operator<(A, A);",
        ] {
            assert!(!completes(source), "{source}");
        }
    }

    #[test]
    fn a_lambda_in_a_template_head_is_told_from_arrays_and_attributes() {
        for head in ["class T = decltype([] {})", "bool B = (1 > 2), auto F = [] {}", "class T = A<+[] {}>"] {
            assert!(has_lambda_in_template_head(format!("template <{head}> int f();").as_bytes()), "{head}");
        }
        let others =
            "template <class T = int[], int (&A)[2]> [[nodiscard]] auto f() { return [] {}; } template class X<[] {}>;";
        assert!(!has_lambda_in_template_head(others.as_bytes()));
    }

    #[test]
    fn a_concept_matters_only_beside_a_class_that_stays_incomplete() {
        let concept = "template <class T> concept Complete = requires { sizeof(T); };";
        assert_eq!(incomplete_class_near_concept(format!("struct S; {concept}").as_bytes()).unwrap(), "S");
        assert_eq!(incomplete_class_near_concept(format!("struct S; {concept} struct S {{}};").as_bytes()), None);
        assert_eq!(incomplete_class_near_concept(b"struct S; int concept_count;"), None);
    }
}
