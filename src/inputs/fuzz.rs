//! This module's part in `crate::fuzz`.

use super::assembler::has_assembler_input;
use super::layout::{Spacing, layout};

pub fn source(input: &[u8]) {
    let _ = has_assembler_input(input);
    assert_eq!(layout(input, Spacing::Lines).is_empty(), layout(input, Spacing::Columns).is_empty());
}
