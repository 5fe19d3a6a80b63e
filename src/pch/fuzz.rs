//! This module's part in `crate::fuzz`.

use super::{Directive, Prefix, Purpose, examine, outline, pragmas};

pub fn preprocessed(input: &[u8]) {
    let prefix = Prefix::new(Purpose::Automatic, vec![Directive::angled("a.h".into()); 2]);
    let passes = super::preprocessed::read(input);
    let _ = (examine::passes_flaw(&prefix, &passes), pragmas::find_flaw(&passes[0].lines));
    let _ = (pragmas::hidden_clang_pragma(input), pragmas::unbalanced_macro([input].into_iter()));
    let _ =
        (outline::open_names(input), outline::completed_names(input), outline::incomplete_class_near_concept(input));
}
