//! Every name of a header that some text can expand to.
//!
//! Conditionals are ignored, so a macro may have any of its definitions, or none. The answer is a superset.

use crate::bytes::AnyOf;
use crate::inputs::text::{ends_line, identifier, quoted_length, skip_blanks, words};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::rc::Rc;

/// Libraries such as Boost.Preprocessor take thousands of steps, and are left to the callers' other means.
const MAX_STEPS: usize = 2000;
const MAX_TOKENS: usize = 200;
const MAX_NESTING: usize = 32;
const MAX_NAMES: usize = 256;
/// Compilers disagree on which blanks become part of a name, so it is tried with and without each.
const OPTIONAL_BLANK: u8 = b'\n';
const MAX_BLANKS: usize = 4;
/// Unless a strict standard is asked for, compilers define these as 1, as they always do such names as `__linux`.
const PREDEFINED: [&[u8]; 3] = [b"linux", b"unix", b"i386"];

/// A header's name, and whether it is quoted.
pub type Name = (BString, bool);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Token {
    text: BString,
    follows_blank: bool,
    /// The macros that it came from, which it cannot call again.
    hidden: BTreeSet<BString>,
}

type Tokens = Vec<Token>;

/// Gives the text after the name in each `#define` of a macro.
pub type Definitions<'a> = &'a mut dyn FnMut(&[u8]) -> Rc<[BString]>;

/// `None` if only a preprocessor could tell. What expands to no name is left out, as its directive was inactive.
pub fn names(text: &[u8], definitions: Definitions) -> Option<BTreeSet<Name>> {
    let mut names = BTreeSet::new();
    for tokens in (Expander { definitions, steps: 0 }).expand(tokens(text), 0)? {
        let (spelled, is_quoted) = match tokens.first().map(|first| first.text.as_slice()) {
            Some([b'"', name @ .., b'"']) => (name.into(), true),
            Some(b"<") => match tokens.iter().position(|token| token.text == ">") {
                Some(end) => (spell(&tokens[1..=end]).strip_suffix(b">")?.into(), false),
                None => continue,
            },
            _ => continue,
        };
        names.extend(with_and_without_blanks(spelled)?.into_iter().map(|name| (name, is_quoted)));
    }
    if names.len() > MAX_NAMES { None } else { Some(names) }
}

struct Expander<'a> {
    definitions: Definitions<'a>,
    steps: usize,
}

impl Expander<'_> {
    fn expand(&mut self, text: Tokens, nesting: usize) -> Option<BTreeSet<Tokens>> {
        let mut results = BTreeSet::new();
        // Each item is a text, and the place before which no macro is left.
        let mut open = vec![(text, 0)];
        while let Some((mut text, at)) = open.pop() {
            self.steps += 1;
            if self.steps > MAX_STEPS || text.len() > MAX_TOKENS || nesting > MAX_NESTING {
                return None;
            }
            let Some(token) = text.get(at) else {
                results.insert(text);
                continue;
            };
            let is_called = text.get(at + 1).is_some_and(|next| next.text == "(");
            let definitions = self.definitions_of(token, is_called || text.len() == 1 && nesting == 0)?;
            let applies = |definition: &&BString| is_called || !definition.starts_with(b"(");
            for definition in definitions.iter().filter(applies) {
                for replaced in self.replace(&text[at..], definition, nesting)? {
                    open.push(([&text[..at], &replaced].concat(), at));
                }
            }
            // An operand that starts otherwise is no name, whatever follows.
            if nesting > 0 || at > 0 || token.text.starts_with(b"<") || token.text.starts_with(b"\"") {
                // Here the macro is taken as undefined, and the next scan of this text must not try it again.
                if !definitions.is_empty() && definitions.iter().all(|definition| applies(&definition)) {
                    let name = token.text.clone();
                    text[at].hidden.insert(name);
                }
                open.push((text, at + 1));
            }
        }
        Some(results)
    }

    /// `None` for a name that the compiler may define by itself. Hardly any of those could be a call or a whole operand.
    fn definitions_of(&mut self, token: &Token, stands_alone: bool) -> Option<Rc<[BString]>> {
        let name = token.text.as_slice();
        if identifier(name).0.is_empty() || token.hidden.contains(&token.text) {
            return Some(Rc::default());
        }
        let is_reserved =
            matches!(name, [b'_', b'A'..=b'Z', ..] | [b'_', b'_', b'A'..=b'Z', ..] | [b'_', b'_', .., b'_'])
                || name.starts_with_any(&["__cplusplus", "__cpp_"]);
        if is_reserved && (!stands_alone || name.is_word_of("__FILE__ __BASE_FILE__ __FILE_NAME__")) {
            return None;
        }
        let definitions = (self.definitions)(name);
        if PREDEFINED.contains(&name) || name.starts_with(b"__") && !stands_alone {
            return Some(definitions.iter().cloned().chain([" 1".into()]).collect());
        }
        Some(definitions)
    }

    /// `text` starts with a macro's name. Returns what it becomes under this definition.
    fn replace(&mut self, text: &[Token], definition: &[u8], nesting: usize) -> Option<Vec<Tokens>> {
        let (mut parameters, mut arguments, mut body, mut length) = (Vec::new(), Vec::new(), definition, 1);
        if let Some(list) = definition.strip_prefix(b"(") {
            let (list, rest) = list.split_once_str(")").filter(|(list, _)| !list.contains(&b'/'))?;
            (parameters, body) = (words(list).collect(), rest);
            let before_dots = list.trim_ascii_end().strip_suffix(b"...").map(<[u8]>::trim_ascii_end);
            if let Some([] | [.., b',']) = before_dots {
                parameters.push(b"__VA_ARGS__");
            }
            (arguments, length) = split_arguments(text, before_dots.map_or(usize::MAX, |_| parameters.len()))?;
        }
        let body = tokens(body);
        // With these, a variadic macro drops text if it has no further arguments.
        let drops_comma = body.windows(2).any(|two| two[0].text == "," && two[1].text == "##");
        if drops_comma || body.iter().any(|token| token.text == "__VA_OPT__") {
            return None;
        }
        let mut bodies = self.substitute(&body, &parameters, &arguments, nesting)?;
        let mut hidden = BTreeSet::from_iter(text[0].hidden.intersection(&text[length - 1].hidden).cloned());
        hidden.insert(text[0].text.clone());
        for body in &mut bodies {
            body.retain(|token| !token.text.is_empty());
            body.iter_mut().for_each(|token| token.hidden.extend(hidden.iter().cloned()));
            let follows_body = body.len();
            body.extend(text[length..].iter().cloned());
            // The blank before the macro passes to the next token, even if the macro is empty.
            if let Some(first) = body.first_mut() {
                first.follows_blank = text[0].follows_blank || follows_body == 0 && first.follows_blank;
            }
        }
        Some(bodies)
    }

    /// An empty argument leaves a token without text, for `##` to work on.
    fn substitute(
        &mut self,
        body: &[Token],
        parameters: &[&[u8]],
        arguments: &[Tokens],
        nesting: usize,
    ) -> Option<Vec<Tokens>> {
        let is = |at: Option<usize>, text: &str| at.and_then(|at| body.get(at)).is_some_and(|token| token.text == text);
        let mut bodies = vec![Tokens::new()];
        for (at, token) in body.iter().enumerate().filter(|(_, token)| token.text != "#" && token.text != "##") {
            let is_quoted = is(at.checked_sub(1), "#");
            let is_pasted = is(at.checked_sub(1 + usize::from(is_quoted)), "##");
            let number = parameters.iter().position(|parameter| token.text == *parameter);
            let choices = match number.map(|number| arguments.get(number).cloned().unwrap_or_default()) {
                Some(argument) if is_quoted => vec![vec![quote(&argument)?]],
                Some(argument) if is_pasted || is(Some(at + 1), "##") => vec![argument],
                Some(argument) => Vec::from_iter(self.expand(argument, nesting + 1)?),
                None if is_quoted => return None,
                None => vec![vec![token.clone()]],
            };
            self.steps += bodies.len() * choices.len();
            if self.steps > MAX_STEPS {
                return None;
            }
            let extend = |start: &Tokens, choice: &Tokens| append(start, choice, token.follows_blank, is_pasted);
            bodies = bodies.iter().flat_map(|start| choices.iter().map(move |it| extend(start, it))).collect();
        }
        Some(bodies)
    }
}

fn append(start: &[Token], next: &[Token], follows_blank: bool, is_pasted: bool) -> Tokens {
    let (mut all, mut next) = (start.to_vec(), next.iter().cloned());
    let mut first = next.next().unwrap_or_else(|| Token::new(b"", false));
    first.follows_blank |= follows_blank;
    match all.last_mut() {
        Some(last) if is_pasted => *last = Token::new(&[&last.text[..], &first.text].concat(), last.follows_blank),
        _ => all.push(first),
    }
    all.extend(next);
    all
}

/// `text` starts with a name and a bracket. Returns the arguments, and the number of tokens in the call. The last of
/// `at_most` arguments takes all that is left.
fn split_arguments(text: &[Token], at_most: usize) -> Option<(Vec<Tokens>, usize)> {
    let (mut arguments, mut depth) = (vec![Tokens::new()], 0);
    for (at, token) in text.iter().enumerate().skip(2) {
        match token.text.as_slice() {
            b")" if depth == 0 => return Some((arguments, at + 1)),
            b"," if depth == 0 && arguments.len() < at_most => arguments.push(Tokens::new()),
            other => {
                depth += i32::from(other == b"(") - i32::from(other == b")");
                arguments.last_mut()?.push(token.clone());
            }
        }
    }
    None
}

impl Token {
    fn new(text: &[u8], follows_blank: bool) -> Self {
        Self { text: text.into(), follows_blank, hidden: BTreeSet::new() }
    }
}

/// The tokens of the first line.
fn tokens(mut text: &[u8]) -> Tokens {
    let mut tokens = Tokens::new();
    while !ends_line(skip_blanks(text)) && tokens.len() <= MAX_TOKENS {
        let rest = skip_blanks(text);
        let length = match rest {
            [b'"' | b'\'', ..] => quoted_length(rest),
            [b'#', b'#', ..] => 2,
            _ => identifier(rest).0.len().max(1),
        };
        tokens.push(Token::new(&rest[..length], rest.len() < text.len()));
        text = &rest[length..];
    }
    tokens
}

/// `None` if it would take escapes, which a header's name does not have.
fn quote(argument: &[Token]) -> Option<Token> {
    let text = spell(argument);
    let text = text.strip_prefix(&[OPTIONAL_BLANK]).unwrap_or(&text);
    if text.find_byteset("\"\\").is_some() { None } else { Some(Token::new(&[b"\"", text, b"\""].concat(), false)) }
}

fn spell(tokens: &[Token]) -> BString {
    let mut text = BString::default();
    for token in tokens {
        if token.follows_blank {
            text.push(OPTIONAL_BLANK);
        }
        text.extend(token.text.iter());
    }
    text
}

fn with_and_without_blanks(name: BString) -> Option<Vec<BString>> {
    let parts = Vec::from_iter(name.split_str(&[OPTIONAL_BLANK]));
    if parts.len() > MAX_BLANKS + 1 {
        return None;
    }
    let mut names = vec![BString::from(parts[0])];
    for part in &parts[1..] {
        let both = |start: &BString| ["", " "].map(|blank| [start, blank.as_bytes(), part].concat().into());
        names = names.iter().flat_map(both).collect();
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::directives::definitions;

    fn expand(macros: &str, text: &str) -> Option<Vec<String>> {
        let mut of_name = |name: &[u8]| {
            definitions(macros.as_bytes()).filter(|(it, _)| *it == name).map(|(_, rest)| rest.into()).collect()
        };
        let show = |(name, quoted): Name| if quoted { format!("\"{name}\"") } else { format!("<{name}>") };
        Some(names(text.as_bytes(), &mut of_name)?.into_iter().map(show).collect())
    }

    #[test]
    fn finds_each_name_that_a_preprocessor_could() {
        let macros = "#define WRAP(x) <x>\n#define SAME_(x) x\n#define SAME(x) SAME_(x)\n#define STR_(x) #x\n#define STR(x) STR_(x)\n\
                      #define CAT(a, b) a ## b\n#define DIR lib/\n#define DIR other/ // or this\n#define EMPTY\n\
                      #define CONFIG_H \"config.h\"\n#define JOIN(d, f) <d/f>\n#define LOOP LOOP.h\n\
                      #define PATH SAME(DIR)SAME(a.h)\n#define ALL(x...) #x\n#define REST(first, ...) <__VA_ARGS__>\n";
        for (text, name) in [
            ("WRAP(SAME(DIR)SAME(a.h))", "<lib/a.h>"),
            ("WRAP(PATH)", "<other/a.h>"),
            ("STR(CAT(ver, 2).h)", "\"ver2.h\""),
            ("STR_(DIR)", "\"DIR\""),
            ("CAT(CONFIG, _H)", "\"config.h\""),
            ("CAT(, CONFIG_H)", "\"config.h\""),
            ("EMPTY CONFIG_H", "\"config.h\""),
            ("JOIN(sys, types.h)", "<sys/types.h>"),
            ("JOIN(sys, types.h)", "<sys/ types.h>"),
            ("WRAP(linux/a.h)", "<1/a.h>"),
            ("WRAP(LOOP)", "<LOOP.h>"),
            ("ALL(a,b.h)", "\"a,b.h\""),
            ("REST(1, SAME(DIR)a,b.h)", "<lib/a,b.h>"),
        ] {
            assert!(expand(macros, text).unwrap().contains(&name.to_owned()), "{text}: {:?}", expand(macros, text));
        }
        assert_eq!(expand(macros, "UNDEFINED"), Some(Vec::new()));
    }

    #[test]
    fn gives_up_where_only_the_compiler_knows() {
        let macros = "#define S(x) #x\n#define STR(x) S(x)\n#define ANY(...) <__VA_OPT__(a.h)>\n#define A B B B B\n\
                      #define B C C C C\n#define C D D D D\n#define D E E E E\n";
        for text in ["__FILE__", "STR(gcc__ __GNUC__.h)", "ANY(a.h)", "STR(A)", "STR(a"] {
            assert_eq!(expand(macros, text), None, "{text}");
        }
    }
}
