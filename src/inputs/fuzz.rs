//! This module's part in `crate::fuzz`.

use super::assembler::has_assembler_input;
use super::layout::{Macros, layout};

pub fn source(input: &[u8]) {
    let _ = has_assembler_input(input);
    assert_eq!(layout(input, Macros::Keep).is_none(), layout(input, Macros::Drop).is_none());
}
