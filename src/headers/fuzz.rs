//! This module's part in `crate::fuzz`.

use super::files::{Files, Search};
use super::lex::outline;
use super::rewrite;
use super::walk::Walker;
use crate::inputs::directives::{self, Operand};
use crate::inputs::text::normalize;
use bstr::ByteSlice;

/// The cache's scanner is quick, and must find all that this module's exact lexer finds.
pub fn scanner_misses_no_include(input: &[u8]) {
    let text = normalize(input.into());
    assert!(!text.contains(&b'\r'));
    // Lines are joined only once, so a backslash that has come to end a line must outlast the lexer's joining.
    let exact = outline(&text.replace("\\\n", "\\\\\n\n")).directives;
    let scanned = directives::scan(&text).includes;
    for directive in exact.iter().filter(|directive| &*directive.name == b"include") {
        let operand = match directive.operands.first().map(|token| &*token.text) {
            Some([b'<', name @ .., b'>']) => Operand::Angled(name.into()),
            Some([b'"', name @ .., b'"']) if !name.contains(&b'"') => Operand::Quoted(name.into()),
            _ => continue,
        };
        assert!(scanned.iter().any(|include| include.operand == operand), "{operand:?} is missed");
    }
    // An automatic PCH must hold nothing that the source does not start with.
    let leading = directives::leading_directives(input);
    let named = leading.iter().filter(|(_, line)| line[1..].trim_ascii_start().starts_with(b"include"));
    assert!(named.count() <= exact.iter().take_while(|directive| !directive.follows_code).count());
    let _ = (directives::probes(&text, b"__has_include").count(), directives::definitions(&text).count());
    crate::inputs::fuzz::source(input);
}

pub fn source(input: &[u8]) {
    // A header named by an absolute path would be read from the disk.
    if input.replace("//", "").replace("/*", "").replace("*/", "").replace(" / ", "").contains(&b'/') {
        return;
    }
    let mut files = Files::new(Search::default());
    let source = files.add_text(b"a.cu", input);
    let Ok(visit) = Walker::new(&mut files).walk(&source, 0) else { return };
    let _ = rewrite::flatten(&files.all, &visit);
    let headers = rewrite::separate(&files.all, &[visit]).unwrap();
    assert_eq!(headers[0].text.find_iter("\n").count(), input.find_iter("\n").count(), "lines are renumbered");
}
