//! Decides when something that several compiles could have reused is worth preparing.

use super::NvccCall;
use super::source::Inclusion;
use crate::config::PchMode;
use crate::digest::{Digest, Hasher};
use crate::store::{Entry, Kind};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// What a background job should prepare.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Due {
    /// The preprocessed start, with the `-D` values that all of its compiles had.
    pub(super) start: Option<Vec<BString>>,
    /// A PCH of the host's code.
    pub(super) host_pch: bool,
    /// Both are for the source as it is cut in this header, if there is one.
    pub(super) way: Vec<Inclusion>,
}

#[derive(Serialize, Deserialize)]
struct Demand {
    compiles: u32,
    common_macros: Vec<BString>,
}

/// Counts a compile that had no stored result for `wanted`. If that is now due, returns the `-D` values that
/// all such compiles had. It is due at the second, fourth, eighth, …, so that failed attempts become rare.
pub fn count(call: &NvccCall, wanted: Digest, macros: &[BString]) -> Option<Vec<BString>> {
    let store = &call.cache.store;
    let mut demand =
        store.read(entry(wanted)).unwrap_or_else(|| Demand { compiles: 0, common_macros: macros.to_vec() });
    demand.compiles = demand.compiles.saturating_add(1);
    let macros = foldhash::HashSet::from_iter(macros);
    demand.common_macros.retain(|definition| macros.contains(definition));
    store.write(entry(wanted), &demand).ok()?;
    let is_due = demand.compiles.is_power_of_two() && (demand.compiles > 1 || call.config.pch == PchMode::Eager);
    if is_due { Some(demand.common_macros) } else { None }
}

/// Starts the count anew, for the day that the result is evicted or out of date.
pub fn restart(call: &NvccCall, wanted: Digest) {
    let store = &call.cache.store;
    if let Some(demand) = store.read::<Demand>(entry(wanted)) {
        let _ = store.write(entry(wanted), &Demand { compiles: 0, ..demand });
    }
}

fn entry(wanted: Digest) -> Entry {
    Entry { kind: Kind::Note, key: Hasher::new("cuda demand").add(wanted).finish() }
}
