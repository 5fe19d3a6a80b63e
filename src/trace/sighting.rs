//! What a CMake probe saw at a path, and whether it would see the same now.

pub use crate::inputs::{Access, State};

use crate::inputs::Stamps;
use bstr::BString;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub path: BString,
    pub access: Access,
    pub state: State,
}

impl Sighting {
    /// If it no longer holds, the words for that.
    pub fn change(&self, stamps: &Stamps) -> Option<String> {
        self.state.check(&self.path, self.access, stamps).err().map(|change| change.to_string())
    }
}
