//! Rough answers about C++ text, from its tokens alone. Where they err, they cost a PCH and not a result.
//!
//! A name is written with a sign for its use: `X::` for a member of a class, `X{` for a class's definition and
//! `f(` for a function. `f=` is a function whose body a caller needs, as it is `constexpr` or has a deduced type.

use crate::bytes::concat;
use crate::inputs::text::{identifier, is_word, quoted_length};
use bstr::{BString, ByteSlice};

pub type Names = foldhash::HashSet<BString>;
pub type Tokens<'a> = &'a [&'a [u8]];

const C: &[u8] = b"\"C\"";
const PLAIN_TYPES: &str = "void bool char short int long signed unsigned float double size_t";
/// Other words that stand before a `(`.
const NOT_FUNCTIONS: &str = "decltype noexcept sizeof alignof alignas static_assert requires throw explicit typeid";

fn is_one_of(words: &str, token: &[u8]) -> bool {
    words.split(' ').any(|word| word.as_bytes() == token)
}

/// Words, `::` and single characters. Comments and directives are left out, and each literal but `"C"` is a `0`.
pub fn tokens(mut text: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    while let Some(&first) = text.first() {
        let until = |end: &[u8]| text[2..].find(end).map_or(text.len(), |at| at + 2 + end.len());
        let word = identifier(text).0;
        let length = match text {
            [b'/', b'/', ..] => until(b"\n"),
            [b'/', b'*', ..] => until(b"*/"),
            [b'"' | b'\'', ..] => quoted_length(text),
            [b'#', ..] => text.find_byte(b'\n').unwrap_or(text.len()),
            [b':', b':', ..] => 2,
            // A number may have a ' in it.
            [b'0'..=b'9', ..] => text.iter().take_while(|&&byte| is_word(byte) || byte == b'\'').count(),
            _ if word.ends_with(b"R") && text[word.len()..].starts_with(b"\"") => {
                let delimiter = text[word.len() + 1..].split_str("(").next().unwrap_or_default();
                until(&concat(&[b")", delimiter, b"\""]))
            }
            _ => word.len().max(1),
        };
        match first {
            b'"' if text.starts_with(C) => tokens.push(C),
            b'"' | b'\'' | b'0'..=b'9' => tokens.push(b"0".as_slice()),
            _ if first == b'#' || first.is_ascii_whitespace() || first == b'/' && length > 1 => {}
            _ => tokens.push(&text[..length]),
        }
        text = &text[length..];
    }
    tokens
}

pub fn is_name(token: &[u8]) -> bool {
    is_word(token[0]) && token != b"0"
}

pub fn has(tokens: Tokens, word: &str) -> bool {
    tokens.contains(&word.as_bytes())
}

/// The tokens before the first of `ends` that stands in no brackets.
pub fn before<'a>(tokens: Tokens<'a>, ends: &[&str]) -> Tokens<'a> {
    let mut depth = 0;
    for (at, &token) in tokens.iter().enumerate() {
        if depth <= 0 && ends.iter().any(|end| end.as_bytes() == token) {
            return &tokens[..at];
        }
        depth += i32::from(matches!(token, b"(" | b"{")) - i32::from(matches!(token, b")" | b"}"));
    }
    tokens
}

/// A declaration, with the heads of the namespaces that it stands in.
pub struct Scoped<'a> {
    pub namespaces: Vec<Tokens<'a>>,
    pub tokens: Tokens<'a>,
    pub has_c_linkage: bool,
}

/// The declarations at the top and in namespaces, or those in the body of a class.
pub fn declarations(tokens: Tokens<'_>) -> Vec<Tokens<'_>> {
    scoped_declarations(tokens).into_iter().map(|it| it.tokens).collect()
}

pub fn scoped_declarations(mut tokens: Tokens<'_>) -> Vec<Scoped<'_>> {
    let (mut found, mut open) = (Vec::new(), Vec::<Tokens>::new());
    while !tokens.is_empty() {
        let head = before(tokens, &["{", ";", "}"]);
        let mut end = head.len();
        let opens_scope = matches!(head, [b"extern", b"0" | C]) || has(head, "namespace") && !has(head, "using");
        if opens_scope && tokens.get(end) == Some(&b"{".as_slice()) {
            open.push(head);
            tokens = &tokens[end + 1..];
            continue;
        }
        while tokens.get(end) == Some(&b"{".as_slice()) {
            end = (end + before(&tokens[end + 1..], &["}"]).len() + 2).min(tokens.len());
            if tokens.get(end).is_some_and(|&next| !is_name(next) && !matches!(next, b"[" | b"::" | b"~")) {
                end += before(&tokens[end..], &["{", ";", "}"]).len();
            }
        }
        if end > 0 {
            let namespaces = open.iter().copied().filter(|head| has(head, "namespace")).collect();
            let linkage = open.iter().chain([&tokens]).rfind(|head| matches!(head, [b"extern", b"0" | C, ..]));
            found.push(Scoped {
                namespaces,
                tokens: &tokens[..end],
                has_c_linkage: linkage.is_some_and(|it| it[1] == C),
            });
        }
        if tokens.get(end) == Some(&b"}".as_slice()) {
            open.pop();
        }
        let has_end = matches!(tokens.get(end).copied(), Some(b";" | b"}"));
        tokens = &tokens[end + usize::from(has_end)..];
    }
    found
}

pub fn without_attributes<'a>(tokens: Tokens<'a>) -> impl Iterator<Item = &'a [u8]> {
    let mut depth = 0;
    tokens.iter().copied().filter(move |&token| {
        depth += i32::from(matches!(token, b"(" | b"["));
        let is_outside = depth == 0 && !token.starts_with(b"__attribute");
        depth -= i32::from(matches!(token, b")" | b"]"));
        is_outside
    })
}

/// What a declaration says before its body or its initialiser.
pub fn head(declaration: Tokens<'_>) -> Tokens<'_> {
    let head = before(declaration, &["{"]);
    if has(head, "operator") || has(head, "template") { head } else { before(head, &["="]) }
}

/// For the tokens after `class`: its name, and whether a definition follows. An unnamed class has an empty name.
fn class_head<'a>(tokens: Tokens<'a>) -> Option<(&'a [u8], bool)> {
    let (mut name, mut depth) = (b"".as_slice(), 0);
    for &token in tokens {
        match token {
            // Attributes and export macros stand before the name.
            b"(" | b"[" => depth += 1,
            b")" | b"]" if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            b"final" | b"::" => {}
            b"{" | b":" | b";" => return Some((name, token != b";")),
            b"*" | b"&" => return Some((name, false)),
            _ if is_name(token) => name = token,
            _ => return None,
        }
    }
    None
}

fn is_class_key(token: &[u8]) -> bool {
    matches!(token, b"class" | b"struct" | b"union" | b"enum")
}

fn classes(tokens: Tokens<'_>, defined: bool) -> impl Iterator<Item = &[u8]> {
    let heads = (0..tokens.len()).filter(|&at| is_class_key(tokens[at])).filter_map(|at| class_head(&tokens[at + 1..]));
    heads.filter(move |(_, is_defined)| *is_defined == defined).map(|(name, _)| name)
}

fn signed<'a>(names: impl Iterator<Item = &'a [u8]>, sign: &str) -> Names {
    names.filter(|name| !name.is_empty()).map(|name| concat(&[name, sign.as_bytes()])).collect()
}

/// The functions that stand before a `(` and that no class or namespace qualifies.
fn unqualified_functions(tokens: Tokens) -> Names {
    let is_one = |&at: &usize| {
        let is_called = is_name(tokens[at]) && tokens.get(at + 1) == Some(&b"(".as_slice());
        let is_reserved = tokens[at].starts_with(b"__attr")
            || is_one_of(PLAIN_TYPES, tokens[at])
            || is_one_of(NOT_FUNCTIONS, tokens[at]);
        (is_called || tokens[at] == b"operator")
            && !is_reserved
            && !matches!(tokens[..at], [.., b"::" | b"."] | [.., b"-", b">"])
    };
    signed((0..tokens.len()).filter(is_one).map(|at| tokens[at]), "(")
}

/// `tokens` start with a class's key.
fn may_have_private_fields(tokens: Tokens) -> bool {
    let head = before(tokens, &["{", ";", ")", "template"]);
    let is_parameter = without_attributes(before(head, &[":", "<"])).any(|token| b",>=".contains(&token[0]));
    let [b"{", body @ ..] = &tokens[head.len()..] else { return false };
    !is_parameter && (tokens[0] == b"class" || has(before(body, &["}"]), "private"))
}

/// The name in `class API Name<int> final`.
fn class_name<'a>(head: Tokens<'a>) -> Option<&'a [u8]> {
    without_attributes(before(head, &["<"])).filter(|name| is_name(name) && *name != b"final").last()
}

/// The classes that a header defines, and their friends. clang reports a class's unused private fields in the
/// compile that defines the last of its members and friends.
pub fn class_parts(tokens: Tokens) -> Names {
    let starts = (0..tokens.len()).filter(|&at| is_class_key(tokens[at]) && may_have_private_fields(&tokens[at..]));
    let heads = starts.filter(|&at| !tokens[..at].ends_with(&[b"enum"])).map(|at| before(&tokens[at..], &["{", ":"]));
    let mut names = signed(heads.filter_map(class_name), "::");
    for at in (0..tokens.len()).filter(|&at| tokens[at] == b"friend") {
        let friend = before(&tokens[at + 1..], &[";", "{"]);
        if tokens.get(at + 1 + friend.len()) == Some(&b"{".as_slice()) {
            continue;
        }
        let name = before(friend, &["(", "<"]).last().copied().into_iter();
        if has(friend, "operator") {
            names.insert("operator(".into());
        } else if has(friend, "(") {
            names.extend(signed(name, "("));
        } else {
            names.extend(signed(name.clone(), "{").into_iter().chain(signed(name, "::")));
        }
    }
    names
}

/// Adds `Alias::` to `names` for each alias of a class whose members are among them.
pub fn add_aliases(names: &mut Names, tokens: Tokens) {
    for at in (0..tokens.len()).filter(|&at| matches!(tokens[at], b"using" | b"typedef")) {
        if let [b"using", alias, b"=", meaning @ ..] | [b"typedef", meaning @ .., alias] = before(&tokens[at..], &[";"])
            && before(meaning, &["<"]).iter().any(|name| names.contains(&concat(&[name, b"::"])))
        {
            names.insert(concat(&[alias, b"::"]));
        }
    }
}

/// The functions that a concept may look for, directly or through a `decltype`.
pub fn functions_sought(tokens: Tokens) -> Names {
    let starts = (0..tokens.len()).filter(|&at| matches!(tokens[at], b"requires" | b"decltype"));
    let operands = starts.map(|at| match tokens[at..] {
        [b"decltype", b"(", ..] => before(&tokens[at + 2..], &[")"]),
        _ => before(&tokens[at + 1..], &[";", ",", ")", "}", "template", "requires"]),
    });
    operands.flat_map(unqualified_functions).chain(["operator(".into()]).collect()
}

/// The classes and the bodies that `tokens` declare, and that `all` never define.
pub fn left_incomplete(tokens: Tokens, all: Tokens) -> Names {
    let bodies = |tokens: Tokens, is_defined: bool| {
        let statements = tokens.split_inclusive(|token| matches!(*token, b";" | b"{" | b"}"));
        Names::from_iter(
            statements.filter(|it| it.ends_with(&[if is_defined { b"{" } else { b";" }])).filter_map(needed_body),
        )
    };
    let declared = &signed(classes(tokens, false), "{") | &bodies(tokens, false);
    &declared - &(&signed(classes(all, true), "{") | &bodies(all, true))
}

fn needed_body(declaration: Tokens) -> Option<BString> {
    let start = before(declaration, &["("]);
    let is_needed = ["constexpr", "consteval", "auto"].iter().any(|word| has(start, word));
    let is_function = start.len() < declaration.len() && (!has(start, "=") || has(start, "template"));
    start.last().filter(|name| is_needed && is_function && is_name(name)).map(|name| concat(&[name, b"="]))
}

/// The `A` and `B` of tokens that end in `A::B<T>::name`, unless that stands in a default argument.
fn qualifiers<'a>(mut tokens: Tokens<'a>) -> Vec<&'a [u8]> {
    if !tokens.ends_with(&[b"::"]) {
        tokens = without_last_name(tokens).0;
        tokens = tokens.strip_suffix(&[b"~".as_slice()]).unwrap_or(tokens);
    }
    let mut found = Vec::new();
    while let [rest @ .., b"::"] = tokens {
        let name;
        (tokens, name) = without_last_name(rest);
        found.extend(name);
    }
    if tokens.ends_with(&[b"="]) { Vec::new() } else { found }
}

/// Takes a name off the end, with its template arguments.
fn without_last_name<'a>(mut tokens: Tokens<'a>) -> (Tokens<'a>, Option<&'a [u8]>) {
    let mut depth = 0;
    while let [rest @ .., last] = tokens {
        depth += i32::from(*last == b">");
        if depth == 0 {
            return if is_name(last) { (rest, Some(last)) } else { (tokens, None) };
        }
        (tokens, depth) = (rest, depth - i32::from(*last == b"<"));
    }
    (tokens, None)
}

/// What some code may define of the classes that came before it.
pub fn defined_names(tokens: Tokens) -> Names {
    let mut names = signed(classes(tokens, true), "{");
    for head in declarations(tokens).into_iter().map(head) {
        let is_class = classes(&[head, &[b"{"]].concat(), true).next().is_some() && !has(head, "(");
        let ends = (0..head.len()).filter(|&at| matches!(head[at..], [b"(" | b"operator", ..] | [b")", b"(", ..]));
        for end in ends.chain(is_class.then(|| before(head, &[":"]).len())) {
            names.extend(signed(qualifiers(&head[..end]).into_iter(), "::"));
        }
        names.extend(signed(head.windows(2).filter(|two| two[1] == b"(" && is_name(two[0])).map(|two| two[0]), "("));
        names.extend(signed(head.iter().copied().filter(|token| *token == b"operator"), "("));
    }
    names
}

/// What some code defines, specializes, declares or imports that could apply to the types before it. The functions
/// whose signatures are `known` were declared before.
pub fn names_for_earlier_types(tokens: Tokens, known: &[BString]) -> Names {
    let mut names = signed(classes(tokens, true), "{");
    let converting = converting_classes(tokens);
    let own: Names = classes(tokens, true).map(BString::from).filter(|name| !converting.contains(name)).collect();
    for head in declarations(tokens).into_iter().map(head) {
        names.extend(needed_body(head));
        if head.iter().any(|name| own.contains(name.as_bstr())) || signature(head).is_some_and(|it| known.contains(&it))
        {
            continue;
        }
        names.extend(unqualified_functions(head));
        if is_import(head) {
            names.extend(signed(head.iter().copied().filter(|name| is_name(name)), "("));
        } else if let Some(key) = head.iter().rposition(|token| is_class_key(token)).filter(|_| has(head, "template")) {
            names.extend(signed(class_name(before(&head[key..], &[":"])).into_iter(), "{"));
        }
    }
    names
}

/// The signatures of the functions among `names` that some code declares and does not define.
pub fn signatures(tokens: Tokens, names: &Names) -> Vec<BString> {
    let bodiless = declarations(tokens).into_iter().filter(|it| !has(it, "{"));
    bodiless.filter(|it| !unqualified_functions(it).is_disjoint(names)).filter_map(signature).collect()
}

/// A function's name and the words of each parameter's type, which are sorted since `const` may stand anywhere.
fn signature(head: Tokens) -> Option<BString> {
    let head = match head.iter().rposition(|token| token.starts_with(b"__attr")) {
        Some(at) if at < head.iter().position(|token| *token == b"(")? => {
            head.get(at + before(head.get(at + 2..)?, &[")"]).len() + 3..)?
        }
        _ => head,
    };
    let open = head.iter().position(|token| *token == b"(").filter(|&open| open > 0)?;
    let name = head[..open].iter().rposition(|token| *token == b"operator").unwrap_or(open - 1);
    let mut signature = concat(&head[name..=open]);
    for parameter in before(&head[open + 1..], &[")"]).split(|token| *token == b",") {
        let mut words = before(parameter, &["="]).to_vec();
        if let [.., previous, last] = words[..]
            && is_name(last)
            && !is_one_of(PLAIN_TYPES, last)
            && last != b"const"
            && (matches!(previous, b"&" | b"*" | b">")
                || is_name(previous) && (previous != b"const" || words.len() > 2))
        {
            words.pop();
        }
        words.sort();
        signature.extend(bstr::join(" ", words).into_iter().chain([b',']));
    }
    Some(signature).filter(|_| !has(head, "template"))
}

/// The classes that may convert from a type that is neither built in, nor standard, nor themselves.
fn converting_classes(tokens: Tokens) -> Names {
    let is_constructor = |five: &&[&[u8]]| {
        five[2] == b"(" && matches!(five[0], b"{" | b"}" | b";" | b":" | b">" | b"]" | b"constexpr" | b"inline")
    };
    let converts = |five: &&[&[u8]]| {
        let first = if five[3] == b"const" { five[4] } else { five[3] };
        is_name(first) && first != five[1] && first != b"std" && !is_one_of(PLAIN_TYPES, first)
    };
    tokens.windows(5).filter(is_constructor).filter(converts).map(|five| five[1].into()).collect()
}

fn has_lambda(tokens: Tokens) -> bool {
    tokens.windows(3).any(|three| {
        let follows_operand = is_word(three[0][0]) && three[0] != b"return" || b")]>[*&".contains(&three[0][0]);
        three[1] == b"[" && three[2] != b"[" && !follows_operand
    })
}

/// Whether a declaration has a lambda or an unnamed type, which clang names by its place. The unnamed enumerations
/// in a template are its constants, and do not count.
pub fn has_unnamed_type(declaration: Tokens) -> bool {
    let is_key = |token: &[u8]| is_class_key(token) && (token != b"enum" || declaration[0] != b"template");
    has_lambda(declaration) || declaration.windows(2).any(|two| is_key(two[0]) && matches!(two[1], b"{" | b":"))
}

/// Whether a declaration has a lambda that clang numbers by the order of use, and not by where it stands.
pub fn has_numbered_lambda(declaration: Tokens, is_member: bool) -> bool {
    let (head, start) = (head(declaration), before(declaration, &["{"]).len());
    if has(head, "template") {
        let heads = (0..declaration.len()).filter(|&at| declaration[at..].starts_with(&[b"template", b"<"]));
        heads.map(|at| template_head(&declaration[at..])).any(has_lambda)
    } else if classes(&declaration[..declaration.len().min(start + 1)], true).next().is_some() {
        declarations(&declaration[declaration.len().min(start + 1)..]).iter().any(|it| has_numbered_lambda(it, true))
    } else if has(head, "(") && (!is_member || declaration.get(head.len()) != Some(&b"=".as_slice())) {
        let is_inline = is_member || ["inline", "constexpr", "consteval"].iter().any(|word| has(head, word));
        has_lambda(if is_inline { head } else { declaration })
    } else {
        let is_field = is_member && !["static", "using", "typedef"].iter().any(|word| has(head, word));
        has_lambda(if is_field || has(head, "inline") && !is_member { head } else { declaration })
    }
}

fn template_head(tokens: Tokens<'_>) -> Tokens<'_> {
    let (mut end, mut angles) = (2, 1);
    while angles > 0 && end < tokens.len() && tokens[end] != b";" {
        end += before(&tokens[end..], &["<", ">", ";"]).len();
        angles += if tokens.get(end) == Some(&b"<".as_slice()) { 1 } else { -1 };
        end += 1;
    }
    &tokens[..end.min(tokens.len())]
}

/// Whether a class template has two explicit specializations in its body.
pub fn specializes_twice(declaration: Tokens) -> bool {
    let count = |tokens: Tokens| tokens.windows(3).filter(|three| matches!(three, [b"template", b"<", b">"])).count();
    let body = &declaration[before(declaration, &["{"]).len()..];
    count(body) >= 2 && declaration.windows(3).any(|three| matches!(three, [b"template", b"<", next] if *next != b">"))
}

/// Whether it is a `using` declaration or directive, or a namespace alias.
pub fn is_import(declaration: Tokens) -> bool {
    has(head(declaration), "namespace") || has(head(declaration), "using") && !has(declaration, "=")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn completes(source: &str) -> bool {
        let header = b"namespace n { class API [[nodiscard]] Widget final : Base { friend class Pal; int n_;\n\
                       friend void show(Widget); friend bool operator<(Widget, Widget) { return true; } }; }";
        !class_parts(&tokens(header)).is_disjoint(&defined_names(&tokens(source.as_bytes())))
    }

    #[test]
    fn a_source_completes_a_class_by_defining_a_member_or_a_friend() {
        assert!(completes("namespace n { namespace { int x = 1'0; } int Widget::get() { return 0; } }"));
        assert!(completes("auto s = R\"x({)\")x\"; n::Widget::~Widget() = default;"));
        assert!(
            completes("struct Widget::Impl : Base {};") && completes("template <> Widget<A<int>>::operator int() {}")
        );
        assert!(!completes("Widget::Kind f(Widget::Kind kind = Widget::usual());"));
        assert!(completes("class Pal {};") && completes("extern \"C++\" { void show(Widget) {} }"));
        assert!(!completes("namespace n { Widget make() { show({}); return Widget::fresh('}'); } }"));
        assert!(!completes("int size = Widget::fresh().size(); // int Widget::get() {}\nbool operator<(A, A);"));
    }

    #[test]
    fn defining_a_function_that_a_header_declares_adds_nothing_for_a_concept_to_find() {
        let header = tokens(b"__attribute__((visibility(\"default\"))) Out &operator<<(Out &, const Value &root);");
        let known = signatures(&header, &functions_sought(&header));
        let is_new = |code: &str| !names_for_earlier_types(&tokens(code.as_bytes()), &known).is_empty();
        assert!(!is_new("Out &operator<<(Out &out, Value const &value) {}"));
        assert!(
            is_new("Out &operator<<(Out &out, const Other &value) {}")
                && is_new("Out &operator>>(Out &, const Value &);")
        );
    }

    #[test]
    fn a_lambda_is_numbered_outside_inline_functions_and_variables() {
        let is_numbered =
            |code: &str| declarations(&tokens(code.as_bytes())).iter().any(|it| has_numbered_lambda(it, false));
        assert!(is_numbered("template <bool B = (1 > 2), class T = A<+[] {}>> int f();"));
        assert!(is_numbered("struct S { int f() { return 0; } using T = decltype([] {}); };"));
        assert!(is_numbered("inline int f(int x = [] { return 1; }());") && is_numbered("F all[] = {0, [] {}};"));
        assert!(!is_numbered("template <class T = int[], int (&A)[2]> [[nodiscard]] auto f() { return [] {}; }"));
        assert!(!is_numbered("inline auto f = [] {}; struct S { S() : a{0}, b{0} { [] {}(); } int a[2], b; };"));
    }
}
