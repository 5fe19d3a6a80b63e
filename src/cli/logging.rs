//! The log, which is off unless somebody asks for it.

use crate::bytes::as_bytes;
use std::io::Write;

/// `SDFG_LAUNCH_LOG` is a level such as `debug`, for stderr, or the path of a file.
pub fn start() {
    let Some(choice) = std::env::var_os("SDFG_LAUNCH_LOG").filter(|choice| !choice.is_empty()) else { return };
    let mut logger = env_logger::Builder::new();
    logger.format(|out, record| {
        let time = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        writeln!(out, "{time} sdfg-launch[{}] {}", std::process::id(), record.args())
    });
    let mut level = log::LevelFilter::Debug;
    if as_bytes(&choice).contains(&b'/') || as_bytes(&choice).contains(&b'.') {
        let Ok(file) = std::fs::File::options().create(true).append(true).open(&choice) else { return };
        logger.target(env_logger::Target::Pipe(Box::new(file)));
    } else if let Some(named) = choice.to_str().and_then(|name| name.parse().ok()) {
        level = named;
    }
    // Libraries would log requests, credentials included.
    logger.filter_module("sdfg_launch", level).init();
}
