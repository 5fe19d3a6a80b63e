//! This module's part in `crate::fuzz`.

use super::examine::{Hazards, find_flaw};
use super::{Directive, Prefix};

pub fn preprocessed(input: &[u8]) {
    let hazards = Hazards {
        texts: vec![("a.h".into(), "__FILE__")],
        asks_for_path: &|_, _| false,
        forgets_diagnostic_pragmas: true,
    };
    for forced in [false, true] {
        let prefix = Prefix { directives: vec![Directive::angled("a.h".into(), 1); 2], forced };
        assert!(find_flaw(&prefix, input, &hazards).is_none_or(|flaw| flaw.directive < prefix.directives.len()));
    }
}
