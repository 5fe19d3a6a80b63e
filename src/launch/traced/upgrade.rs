//! Which traced results of earlier releases are still right.

use super::Traced;
use crate::action::Manifest;
use crate::bytes::{as_path, split_path};
use crate::compiler::Purpose;
use crate::inputs::programs::has_part;
use crate::inputs::{Access, Fact, Stamp};
use crate::journal::Cause;
use crate::technique::Technique;
use crate::trace::{Look, PathState};

impl Traced<'_> {
    pub(super) fn renew(&self, manifest: &mut Manifest) -> Result<(), Cause> {
        let read = || manifest.facts.iter().filter_map(Fact::file_read);
        // The first two epochs did not notice if lld took its old output as an input.
        if self.line.purpose == Purpose::Link && read().any(|path| has_part(path, &["lld"])) {
            return Err(Cause::Retired);
        }
        if manifest.techniques.renew(Technique::Trace, 2) {
            return Ok(());
        }
        // Traces from before techniques were stored passed over some inputs and outputs.
        if !manifest.techniques.renew(Technique::Trace, 1) {
            return Err(Cause::Retired);
        }
        // The first epoch did not note that the compiler had looked for a header where an output went.
        let names: foldhash::HashSet<_> = manifest.outputs.iter().map(|output| split_path(&output.name).1).collect();
        let may_hide_header = !self.line.is_fortran && read().any(|path| names.contains(split_path(path).1));
        let look = |path| Some(Look { path, access: Access::Read, state: PathState::Found(Stamp::of(as_path(path))?) });
        if may_hide_header || self.always_loads_zone() && self.may_paste_clock(&Vec::from_iter(read().filter_map(look)))
        {
            return Err(Cause::Retired);
        }
        Ok(())
    }
}
