//! Precompiled headers.

use crate::config::{Config, PchMode};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Experience {}

/// A reproducible build wants the bare compiler's debug information too.
pub fn automatic_is_allowed(config: &Config) -> bool {
    config.pch != PchMode::Off && std::env::var_os("SOURCE_DATE_EPOCH").is_none()
}
