//! This module's part in `crate::fuzz`.

use super::{Config, SETTINGS, Scope};

pub fn file(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let parse = |allowed| super::file::parse(text, "/project/sdfg-launch.toml".as_ref(), allowed);
    if let Ok(config) = parse(Scope::NotInProjects).and_then(|all| Config::from_assignments(&all)) {
        SETTINGS.iter().for_each(|setting| drop((setting.show)(&config)));
    }
    if let Ok(config) = parse(Scope::Anywhere).and_then(|all| Config::from_assignments(&all)) {
        assert!(
            config.prefix.is_empty()
                && config.remote.is_none()
                && config.farm.is_none()
                && config.dir == Config::default().dir
        );
    }
}
