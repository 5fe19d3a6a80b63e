//! This module's part in `crate::fuzz`.

use super::text::{Base, Paint};
use super::why::{Printer, build_json};
use super::{Build, report};
use bstr::ByteSlice;

pub fn journal(input: &[u8]) {
    let build = Build::new(input.lines().filter_map(|line| serde_json::from_slice(line).ok()));
    let (mut text, paint) = (Vec::new(), Paint::default());
    Printer { out: &mut text, paint, base: Base(Some("/project".into())), config: &Default::default(), all: true }
        .build("Build", &build)
        .unwrap();
    assert!(text.chars().all(|letter| letter == '\n' || !letter.is_control()), "a name can move the cursor");
    let _ = (build_json(&build), report::trace(&build));
}
