//! The directives at the top of a source, written so that they mean the same from the cache folder.

use super::Compile;
use crate::bytes::{as_path, concat, join, split_path};
use crate::digest::{Digest, Hasher};
use crate::inputs::directives::{Operand, leading_directives, operand};
use crate::inputs::text::identifier;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

const MAX_DIRECTIVES: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    /// As it stands in the precompiled header.
    pub text: BString,
    /// Its line in the source.
    pub line: usize,
    /// For an `#include`, the name as the source has it.
    pub name: Option<BString>,
    /// The compiler would reach the file by a relative path, and the PCH has an absolute one.
    pub respelled: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prefix {
    /// The last is an `#include`.
    pub directives: Vec<Directive>,
    /// From `pch_header`, so the source does not repeat it.
    pub forced: bool,
}

impl Directive {
    /// `#include <name>`
    pub fn angled(name: BString, line: usize) -> Self {
        Self { text: concat(&[b"#include <", &name, b">"]), line, name: Some(name), respelled: false }
    }
}

impl Prefix {
    pub fn of_source(source: &[u8], compile: &Compile) -> Self {
        let folder = split_path(&compile.invocation.source).0;
        let directive = |(line, text): (usize, &[u8])| {
            let (keyword, rest) = identifier(text[1..].trim_ascii_start());
            match (keyword, operand(rest)) {
                (b"define" | b"undef", _) => Some(Directive { text: text.into(), line, name: None, respelled: false }),
                (b"include", Some(Operand::Angled(name))) if rest.ends_with(b">") => {
                    Some(Directive::angled(name, line))
                }
                (b"include", Some(Operand::Quoted(name))) if rest.ends_with(b"\"") => {
                    let (path, respelled) = quoted_path(&name, folder, compile)?;
                    Some(Directive { text: concat(&[b"#include \"", &path, b"\""]), line, name: Some(name), respelled })
                }
                _ => None,
            }
        };
        let directives: Vec<_> =
            leading_directives(source).into_iter().map_while(directive).take(MAX_DIRECTIVES).collect();
        let length = directives.len();
        Self { directives, forced: false }.cut(length)
    }

    /// The longest prefix of at most `length` directives.
    #[must_use]
    pub fn cut(&self, length: usize) -> Self {
        let length =
            self.directives[..length].iter().rposition(|directive| directive.name.is_some()).map_or(0, |last| last + 1);
        Self { directives: self.directives[..length].to_vec(), forced: self.forced }
    }

    /// For each length from 1, a name for the directives up to there under one set of flags.
    pub fn chains(&self, family: Digest) -> Vec<Digest> {
        let mut hasher = Hasher::new("prefix");
        hasher.add(family).add([u8::from(self.forced)]);
        self.directives
            .iter()
            .map(|directive| hasher.add(&directive.text).add([u8::from(directive.respelled)]).finish())
            .collect()
    }

    /// The header to precompile: directive N on line N.
    pub fn text(&self) -> Vec<u8> {
        self.directives.iter().flat_map(|directive| directive.text.iter().copied().chain([b'\n'])).collect()
    }
}

/// How to name from the cache what `#include "name"` finds from a source in `folder`.
fn quoted_path(name: &[u8], folder: &[u8], compile: &Compile) -> Option<(BString, bool)> {
    let beside = join(folder, name);
    if !as_path(&beside).is_file() {
        // The search starts in the cache folder, and must not lead out of it.
        return (!name.contains_str("..")).then(|| (name.into(), false));
    }
    let respelled = !beside.starts_with(b"/");
    let path = join(compile.cwd, &beside);
    let would_show = respelled && compile.invocation.prefix_maps().next().is_some();
    (!would_show && path.find_byteset("\"\n\\").is_none()).then_some((path, respelled))
}
