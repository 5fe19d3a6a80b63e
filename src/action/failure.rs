//! The one rule for failures: one is stored only if no call failed for lack of resources. Unless the trace shows that
//! nothing but the inputs can have caused it, it must also have been seen twice.

use super::Results;
use crate::digest::{Digest, Hasher};
use crate::inputs::Fact;
use crate::reason::{Declined, Reason};
use crate::store::{Entry, Kind};
use crate::trace::Trace;
use std::process::ExitStatus;

/// One command may fail in several ways by turns, as its headers change.
const MAX_FAILURES: usize = 8;

impl Results<'_> {
    /// If so, the action must be traced with `checks_results`.
    pub fn has_failed_before(&self) -> bool {
        !self.earlier_failures().is_empty()
    }

    /// Whether this failure may be stored with `facts`, which gain the resource limits. Otherwise it is noted.
    pub fn confirm_failure(&self, status: ExitStatus, trace: &Trace, facts: &mut Vec<Fact>) -> Result<bool, Declined> {
        if let Some(shortage) = trace.shortage {
            return Err(Reason::CompileFailed.with(shortage));
        }
        let read =
            facts.iter().filter_map(|fact| if let Fact::Content { digest, .. } = fact { Some(digest) } else { None });
        let failure = Hasher::new("failure").add(status.to_string()).add_all(read).finish();
        facts.push(Fact::Limits(crate::host::limits()));
        if trace.explains_failure() {
            return Ok(true);
        }
        let mut failures = self.earlier_failures();
        let is_second = failures.contains(&failure);
        if !is_second {
            failures.insert(0, failure);
            failures.truncate(MAX_FAILURES);
            self.cache.store.write(self.failure_note(), &failures)?;
        }
        Ok(is_second && trace.has_checked_results)
    }

    fn earlier_failures(&self) -> Vec<Digest> {
        self.cache.store.read(self.failure_note()).unwrap_or_default()
    }

    fn failure_note(&self) -> Entry {
        Entry { kind: Kind::Note, key: Hasher::new("latest failures").add(self.action.key()).finish() }
    }
}
