//! This module's part in `crate::fuzz`.

use super::arguments::{self, Request};
use super::direct::makefile::Makefile;
use bstr::ByteSlice;

pub fn command_line(input: &[u8]) {
    if let Request::Build(build) = arguments::parse(&Vec::from_iter(input.lines().map(Into::into))) {
        assert_ne!(build.jobs, Some(0));
    }
}

pub fn makefile(input: &[u8]) {
    let mut makefile = Makefile::default();
    // An include would be read from the disk.
    if !input.contains_str("include") && makefile.parse(".".as_ref(), input, 0).is_ok() {
        let recipe = makefile.rule(b"all").into_iter().flat_map(|rule| &rule.recipe);
        recipe.for_each(|command| drop(makefile.expand(command)));
    }
}
