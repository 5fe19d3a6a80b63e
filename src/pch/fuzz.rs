//! This module's part in `crate::fuzz`.

use super::{Directive, Prefix, Purpose, debug_info, outline, replay, rules};

pub fn preprocessed(input: &[u8]) {
    let prefix = Prefix::new(Purpose::Automatic, vec![Directive::angled("a.h".into()); 2]);
    let passes = super::preprocessed::read(input);
    let _ = (
        rules::passes_flaw(&prefix, &passes),
        replay::Replay::of(&passes[0].lines, Default::default(), &passes[0].lines),
    );
    let _ = (
        debug_info::repeated_imports(&passes[0].lines, b"", |path| Some(crate::compiler::Checksum::of(path))),
        debug_info::described(input, |_| false),
    );
    replay::fuzz(input);
    let tokens = outline::tokens(input);
    let _ = (outline::class_parts(&tokens), outline::defined_names(&tokens), outline::functions_sought(&tokens));
    let _ = outline::left_incomplete(&tokens, &tokens);
    let _ = (outline::names_for_earlier_types(&tokens, &[]), outline::has_numbered_lambda(&tokens, false));
}
