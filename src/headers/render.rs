//! The forms in which a bundle is written.

use super::lex::code_is_utf8;
use super::{Bundle, Header};
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use serde_json::json;
use std::fmt::Write;

/// Each header's name, a tab, and where it came from.
pub fn list(bundle: &Bundle) -> Vec<u8> {
    let line = |header: &Header| {
        let origin = header.path.as_ref().map_or(&b"(stand-in)"[..], |path| path);
        [&header.name[..], b"\t", origin, b"\n"].concat()
    };
    bundle.headers.iter().flat_map(line).collect()
}

pub fn json(bundle: &Bundle, options: &[BString]) -> Result<Vec<u8>> {
    let describe = |header: &Header| {
        ensure!(code_is_utf8(&header.text), "{} is not UTF-8, which JSON needs; --cpp takes any text", header.name);
        let path = header.path.as_ref().map(ToString::to_string);
        Ok(json!({"name": header.name.to_string(), "path": path, "content": header.text.to_str_lossy()}))
    };
    let document = json!({
        "source": describe(&bundle.source)?,
        "headers": bundle.headers.iter().map(describe).collect::<Result<Vec<_>>>()?,
        "options": options.iter().map(ToString::to_string).collect::<Vec<_>>(),
    });
    Ok(format!("{document:#}\n").into())
}

/// A header that any number of C++ sources can include.
pub fn cpp(bundle: &Bundle, options: &[BString], namespace: &str) -> Result<Vec<u8>> {
    let is_name = |name: &str| super::lex::Token::new(name).is_name();
    ensure!(namespace.split("::").all(is_name), "`{namespace}` is not a C++ name; choose one with --name");
    let mut text = String::from("// Written by sdfg-launch headers, for nvrtcCreateProgram. Do not edit.\n");
    namespace.split("::").try_for_each(|name| writeln!(text, "namespace {name} {{"))?;
    writeln!(text, "const char* const name = {};", literal(&bundle.source.name))?;
    writeln!(text, "const char* const source = {};", literal(&bundle.source.text))?;
    writeln!(text, "const int header_count = {};", bundle.headers.len())?;
    write_array(&mut text, "header_names", bundle.headers.iter().map(|header| &header.name))?;
    write_array(&mut text, "headers", bundle.headers.iter().map(|header| &header.text))?;
    writeln!(text, "const int option_count = {};", options.len())?;
    write_array(&mut text, "options", options)?;
    text.extend(namespace.split("::").map(|_| "}\n"));
    Ok(text.into())
}

/// The null pointer at the end keeps the array from being empty.
fn write_array<'a>(text: &mut String, name: &str, items: impl IntoIterator<Item = &'a BString>) -> std::fmt::Result {
    writeln!(text, "const char* const {name}[] = {{")?;
    items.into_iter().try_for_each(|item| writeln!(text, "    {},", literal(item)))?;
    writeln!(text, "    nullptr}};")
}

fn literal(text: &[u8]) -> String {
    let lines: Vec<String> = text.lines_with_terminator().map(c_string).collect();
    format!("\"{}\"", lines.join("\"\n    \""))
}

/// The inside of a string literal, in ASCII, so that no source encoding or trigraph changes it.
pub(super) fn c_string(text: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'?' => escaped.extend(['\\', byte.into()]),
            b'\n' => escaped.push_str("\\n"),
            b'\t' => escaped.push_str("\\t"),
            b' '..=b'~' => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\{byte:03o}")),
        }
    }
    escaped
}
