//! Whether the farm runs our actions, and what kept the last build's compiles from it.

use super::Finding;
use crate::cache::Cache;
use crate::config::{Config, without_credentials};
use crate::explain::text::{count, duration};
use crate::explain::{Build, causes};
use crate::farm::Farm;
use std::time::Instant;

const CHECK_SETTINGS: &str = "check farm, farm_instance, farm_platform, the credentials and the server. Its workers must \
    run Linux on this processor, and either make the input root `/` or allow user namespaces; see docs/farm.md";

pub fn examine(config: &Config) -> Vec<Finding> {
    let (Some(url), Ok(cache)) = (&config.farm, Cache::open(config)) else { return Vec::new() };
    let url = without_credentials(url);
    if !config.uses_farm() {
        return vec![Finding::note(
            format!("the farm is not used: {url}"),
            "unset prefix, and take `farm` out of without",
        )];
    }
    let started = Instant::now();
    let mut findings = vec![match Farm::open(config, &cache).and_then(|farm| farm.check()) {
        Ok(report) => {
            let took = duration(started.elapsed().as_millis() as u64);
            let way = if report.needed_namespace { "entered through a namespace" } else { "made `/` by the server" };
            Finding::fine(format!("the farm runs an action in {took}, with the input root {way}: {url}"))
        }
        Err(error) => {
            Finding::problem(format!("the farm does not work, so compiles stay here: {url}: {error:#}"), CHECK_SETTINGS)
        }
    }];
    if !crate::trace::is_permitted() {
        let text = "without ptrace a toolchain's files cannot be found, so compiles stay here";
        findings.push(Finding::problem(text, "permit ptrace, as said above"));
    }
    let build = Build::last(&cache.journal());
    if let Some(group) = causes::stayed_here(&build).first().filter(|_| build.totals.on_farm == 0) {
        let text = format!(
            "the last build sent nothing to the farm; {}: {}",
            count(group.events.len(), "compile"),
            group.text
        );
        findings.push(Finding::note(text, "`sdfg-launch why` has every reason"));
    }
    findings
}
