//! The parts of the cache folder that every compile opens.

use crate::config::Config;
use crate::inputs::Stamps;
use crate::process::detach;
use crate::reason::Declined;
use crate::store::{Store, Upkeep};
use std::fs::File;

pub struct Cache {
    pub store: Store,
    pub stamps: Stamps,
}

impl Cache {
    pub fn open(config: &Config) -> Result<Self, Declined> {
        let store = Store::open(config.dir.clone(), config.max_size, config.shared)?;
        let table = match store.folder.open_local(Stamps::FILE, File::options().read(true).write(true)) {
            Ok(table) => Some(table),
            // A cache that cannot be written can still be read.
            Err(_) if store.folder.has_entries() => File::open(store.folder.local().join(Stamps::FILE)).ok(),
            Err(error) => return Err(error.into()),
        };
        Ok(Self { store, stamps: Stamps::new(table) })
    }

    pub fn settle(&self) {
        if self.store.settle() == Upkeep::Unfinished
            && let Err(error) = detach("upkeep", &())
        {
            log::warn!("cannot start upkeep: {error}");
        }
    }
}
