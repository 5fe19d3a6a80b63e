//! This module's part in `crate::fuzz`.

use super::assembler::has_unfollowed_directive;
use super::{Dialect, Layout, Texts};

pub fn source(input: &[u8]) {
    let _ = has_unfollowed_directive(input);
    let _ = Texts::new(vec![Layout::of(input, Dialect::PLAIN)]).mentions();
}
