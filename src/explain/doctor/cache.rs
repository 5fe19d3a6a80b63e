//! The cache folder, its index, the remote, and what the last build made of them.

use super::Finding;
use crate::bytes::{as_bytes, shell_line};
use crate::config::Config;
use crate::explain::Build;
use crate::explain::text::{count, duration};
use crate::host::is_on_network;
use crate::journal::{Cause, Journal, Outcome};
use crate::reason::Reason;
use crate::store::{Remote, Store};
use bytesize::ByteSize;
use std::io::Write;

pub const ELSEWHERE: &str = "mend its permissions, or choose another with `sdfg-launch config set dir PATH`";
/// A disk with less free space counts as full, since one precompiled header can take a good part of this.
const LEAST_FREE_BYTES: u64 = 256 << 20;

pub fn examine(config: &Config, store: &Store) -> Vec<Finding> {
    let dir = config.dir.display();
    let mut findings = Vec::new();
    let disk = config.dir.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
    findings.extend(disk.and_then(|disk| full_disk(config, disk.f_bavail.saturating_mul(disk.f_frsize))));
    if is_on_network(&config.dir) {
        findings.push(Finding::note(
            format!("{dir} is on a network file system, where hits are slower and each host keeps its own statistics"),
            "set dir to a local disk, and share results with remote=file://PATH",
        ));
    }
    let entry = store.folder.temporary_file().and_then(|mut file| file.write_all(&[0; 4096]));
    match entry.and_then(|()| store.folder.scratch()) {
        Ok(_) => findings.push(index(config, store)),
        Err(_) if config.read_only => {}
        Err(error) => findings.push(Finding::problem(format!("cannot write to {dir}: {error}"), ELSEWHERE)),
    }
    findings.extend(last_build(config, &Build::last(&Journal(&store.folder))));
    findings.extend(Remote::open_each(config, &store.folder).into_iter().map(remote));
    findings
}

fn full_disk(config: &Config, free: u64) -> Option<Finding> {
    let text = format!("the disk of {} is full: {} are free", config.dir.display(), ByteSize(free));
    (free < LEAST_FREE_BYTES)
        .then(|| Finding::problem(text, "free some space, or lower max_size and run `sdfg-launch clean`"))
}

fn index(config: &Config, store: &Store) -> Finding {
    if let Err(error) = store.check_index() {
        let index = shell_line([as_bytes(&store.folder.local().join("index.db"))]);
        return Finding::problem(
            format!("the index is damaged: {error:#}"),
            format!("rm {index}* && sdfg-launch clean  # no result is lost"),
        );
    }
    let (dir, size) = (config.dir.display(), store.finish_upkeep().map_or(0, |usage| usage.size));
    let limit = ByteSize(config.max_size);
    match config.max_size {
        0 => Finding::fine(format!("{dir} is writable and holds {}, with no limit", ByteSize(size))),
        max_size if size >= max_size / 10 * 9 => Finding::note(
            format!("{dir} is full at {} of {limit}, so new results evict old ones", ByteSize(size)),
            "raise max_size if `sdfg-launch why` says that results were evicted",
        ),
        _ => Finding::fine(format!("{dir} is writable and holds {} of {limit}", ByteSize(size))),
    }
}

fn last_build(config: &Config, build: &Build) -> Vec<Finding> {
    let mut findings = Vec::new();
    let evicted = build.compiles().filter_map(|event| match event.outcome {
        Outcome::Miss(Cause::Evicted { needed_size }) => Some(needed_size),
        _ => None,
    });
    let evicted: Vec<u64> = evicted.filter(|&needed| config.max_size > 0 && needed > config.max_size).collect();
    if let Some(needed) = evicted.iter().max() {
        findings.push(Finding::problem(
            format!("the cache is too small: eviction caused {} in the last build", count(evicted.len(), "miss")),
            format!("sdfg-launch config set max_size {}MiB", needed.div_ceil(1 << 20)),
        ));
    }
    if let Some(&calls) = build.totals.reasons.get(&Reason::OuterCache) {
        let text = format!("another cache started the launcher for {} of the last build", count(calls, "compile"));
        findings.push(Finding::problem(text, "take the other cache out of the build's commands"));
    }
    findings
}

fn remote((url, remote): (String, anyhow::Result<Remote>)) -> Finding {
    match remote.and_then(|mut remote| remote.check()) {
        Ok(took) => Finding::fine(format!("the remote answers in {}: {url}", duration(took.as_millis() as u64))),
        Err(error) => Finding::problem(
            format!("the remote does not work: {url}: {error:#}"),
            "check its URL, its credentials and the server; set remote_read_only if you may only fetch",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_with_little_room_is_full() {
        assert!(full_disk(&Config::default(), 1 << 20).unwrap().text.ends_with("is full: 1.0 MiB are free"));
        assert!(full_disk(&Config::default(), 1 << 30).is_none());
    }
}
