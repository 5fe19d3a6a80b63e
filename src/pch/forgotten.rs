//! What a compiler keeps in tables beside its declarations, and loses in a PCH. Only a later edit may need it, so each
//! is found by what the headers say.

use super::outline::{self, Tokens, before};
use super::preprocessed::{self, Item, Line};
use super::{Prefix, Unit};
use crate::bytes::{AnyOf, concat};
use crate::compiler::{MacroFlag, PchQuirks};
use crate::inputs::text::occurrences;
use crate::process::end_with_us;
use bstr::io::BufReadExt;
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::io::{self, BufReader};
use std::path::Path;
use std::process::Stdio;

/// How the names of clang's built-in macros start. It defines them anew after a PCH.
const BUILT_IN_MACROS: [&str; 12] = [
    "__has_",
    "__is_identifier",
    "__is_target_",
    "__building_module",
    "__FILE_",
    "__BASE_FILE__",
    "__LINE__",
    "__DATE__",
    "__TIME",
    "__COUNTER__",
    "__FLT_EVAL_METHOD__",
    "_Pragma",
];

/// How the names start of the functions that clang calls for C++ itself.
const RUNTIME: [&str; 5] = ["__cxa_", "__dynamic_cast", "__gxx_", "_Unwind_", "__kmpc_"];
/// No macro can have one of these names.
const OPERATORS: &str = "and and_eq bitand bitor compl not not_eq or or_eq xor xor_eq";

/// What a PCH would lose of these lines, whose code is `tokens`.
pub fn lost_from(lines: &[Line], tokens: Tokens, quirks: PchQuirks, has_contracts: bool) -> Option<&'static str> {
    let has_line = |is_one: fn(Item) -> bool| lines.iter().any(|line| is_one(line.item));
    let undefines_built_in =
        |item: Item| matches!(item, Item::Macro(name, None) if name.starts_with_any(&BUILT_IN_MACROS));
    let losses = if quirks.forgets_by_address {
        vec![
            (has_contracts && has_contract(tokens), "a contract's `pre` or `post`"),
            (has_attribute(tokens, "init_priority constructor destructor"), "the priority of an initialiser"),
        ]
    } else if quirks.leaves_out_tables {
        vec![
            (has_attribute(tokens, "section"), "the kind of a `section`"),
            (has_attribute(tokens, "type_tag_for_datatype"), "a `type_tag_for_datatype`"),
            (has_attribute(tokens, "directive sequence"), "an attribute of OpenMP's"),
            (has_line(|item| matches!(item, Item::Pragma(text) if has_openmp_state(text))), "a `hint` of OpenMP's"),
            (has_line(|item| matches!(item, Item::Code(text) if has_mangled_label(text))), "what an `asm` label names"),
            (has_line(undefines_built_in), "the `#undef` of a built-in macro"),
        ]
    } else {
        Vec::new()
    };
    losses.into_iter().find(|(is_there, _)| *is_there).map(|(_, what)| what)
}

/// Whether a function may have a `pre` or a `post`. Those stand after its parameters, and before its body or its `;`.
fn has_contract(tokens: Tokens) -> bool {
    tokens.split(|token| *token == b";").any(|statement| {
        // A lambda needs no parameters, and a requires-expression before them has a `;` of its own.
        let start = statement.iter().position(|token| matches!(*token, b")" | b"]" | b"}"));
        statement[start.unwrap_or(statement.len())..].windows(3).any(
            |three| matches!(three, [before, b"pre" | b"post", b"(" | b"["] if !matches!(*before, b"." | b"::" | b"{")),
        )
    })
}

/// Whether an attribute with one of these names has arguments.
fn has_attribute(tokens: Tokens, names: &str) -> bool {
    let mut lists = (0..tokens.len()).filter_map(|at| match &tokens[at..] {
        [b"__attribute__" | b"__attribute", b"(", rest @ ..] => Some(before(rest, &[")"])),
        [b"[", b"[", rest @ ..] => Some(before(rest, &["]"])),
        _ => None,
    });
    let is_named = |name: &[u8]| name.trim_with(|it| it == '_').is_word_of(names);
    lists.any(|list| list.windows(2).any(|two| two[1] == b"(" && is_named(two[0])))
}

/// Whether the text has a directive of OpenMP's that clang checks against earlier ones.
pub fn has_openmp_state(text: &[u8]) -> bool {
    occurrences(text, b"omp").any(|at| text[at..].lines().take(1).any(|line| line.contains_any(&["requires", "hint"])))
}

/// Whether an `asm` label has the symbol of a C++ function, which clang would not look for in a PCH.
pub fn has_mangled_label(text: &[u8]) -> bool {
    text.contains_str("\"_Z") && text.lines().any(|line| line.contains_str("\"_Z") && line.contains_str("asm"))
}

fn is_inline_definition(declaration: Tokens) -> bool {
    let has = |word| outline::has(outline::head(declaration), word);
    outline::has(declaration, "{")
        && ["inline", "__inline", "__inline__", "constexpr"].into_iter().any(has)
        && !has("static")
        && !has("template")
}

/// Directives that name each inline function outside the namespaces.
///
/// Code can reach one by its symbol alone, through a builtin, an `asm` label or a call that the compiler adds. But clang
/// loads a definition from a PCH only once it has read its name. That does not work for a function with C linkage in a
/// namespace. So if the compiler may call such a one, the directives are an error, and the PCH fails its checks.
pub fn naming_inline_functions(lines: &[Line]) -> BString {
    let code = preprocessed::code(lines);
    let tokens = outline::tokens(&code);
    let mut directives = BTreeSet::new();
    for function in outline::scoped_declarations(&tokens).into_iter().filter(|it| is_inline_definition(it.tokens)) {
        // The name may stand in brackets of its own. Naming any other word does no harm.
        let before_brackets = outline::head(function.tokens).windows(2).filter(|two| matches!(two[1], b"(" | b")"));
        for name in before_brackets.map(|two| two[0]).filter(|it| outline::is_name(it) && !it.is_word_of(OPERATORS)) {
            if function.namespaces.is_empty() {
                directives.insert(concat(&[b"#ifdef ", name, b"\n#endif\n"]));
            } else if function.has_c_linkage && name.starts_with_any(&RUNTIME) {
                directives.insert("#error\n".into());
            } else if function.has_c_linkage {
                directives.insert(concat(&[b"#if __has_builtin(__builtin_", name, b")\n#error\n#endif\n"]));
            }
        }
    }
    bstr::concat(directives).into()
}

impl Unit<'_> {
    /// Whether a call of a `consteval` function has made another one immediate. After a PCH, that one would run when the
    /// program does. No token shows it, so clang is asked for all of its declarations.
    pub(super) fn has_escalated_function(
        &self,
        prefix: &Prefix,
        macros: &[MacroFlag],
        scratch: &Path,
    ) -> io::Result<bool> {
        let header = scratch.join("dumped.h");
        std::fs::write(&header, prefix.text())?;
        let mut command = self.invocation.dump_command(macros, &header).to_std();
        end_with_us(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut compiler = command.spawn()?;
        let mut has_one = false;
        // The dump can have hundreds of megabytes, so it is not kept.
        let dump = compiler.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let read = BufReader::with_capacity(64 << 10, dump).for_byte_line(|line| {
            has_one = line
                .split_once_str(" immediate ")
                .is_some_and(|(start, rest)| start.contains_str("Decl ") && !rest.starts_with(b"'"));
            Ok(!has_one)
        });
        let is_whole = compiler.wait()?.success();
        read.map(|()| has_one || !is_whole)
    }
}
