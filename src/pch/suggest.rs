//! Picks the headers for a project's `pch_header`: those that are stable, large and widely read.

use super::survey::{Header, Survey};
use crate::bytes::{as_bytes, as_path, concat};
use crate::compiler::Invocation;
use crate::inputs::Stamp;
use crate::process::{Command, Stderr};
use anyhow::{Context, Result, anyhow, ensure};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// In parses of the same text: building a PCH, loading it, and what a source that needs it saves.
const BUILD_COST: f64 = 2.0;
const LOAD_COST: f64 = 0.1;
const SAVING: f64 = 0.7;
/// A project's header is stable if it is this old, or has not been touched since the checkout.
const STABLE_SECONDS: i64 = 14 * 24 * 3600;
const CHECKOUT_SECONDS: i64 = 600;

pub struct Suggestion {
    pub text: Vec<u8>,
    /// Each with the share of the sources that read it.
    pub headers: Vec<(BString, usize)>,
    pub saved_seconds: f64,
    pub build_seconds: f64,
    /// Sources whose meaning a forced header may change.
    pub define_first: Vec<PathBuf>,
}

impl Survey {
    /// `None` if no header pays.
    pub fn suggest(self) -> Result<Option<Suggestion>> {
        let (directory, invocation) =
            self.sources.first().context("the build has no C++ sources that pch_header would apply to")?;
        let flag_sets: HashSet<Vec<_>> =
            self.sources.iter().map(|(_, invocation)| invocation.pch_flags().collect()).collect();
        let (sources, flag_sets) = (self.sources.len() as f64, flag_sets.len() as f64);
        let worth = |header: &Header| {
            let per_parse =
                (header.readers.len() as f64 * SAVING - sources * LOAD_COST) * self.weight - flag_sets * BUILD_COST;
            header.bytes as f64 * per_parse
        };
        let is_stable = self.stability();
        let mut open: Vec<_> =
            self.candidates.iter().map(|(name, (order, path))| (*order, name, path, self.closure(path))).collect();
        open.retain(|(_, name, path, files)| {
            self.is_on_search_path(name, path) && files.iter().all(|file| is_stable(file))
        });
        let (mut covered, mut chosen) = (HashSet::<&Path>::default(), Vec::new());
        loop {
            let gain = |files: &HashSet<&Path>| {
                files.difference(&covered).map(|file| worth(&self.headers[*file])).sum::<f64>()
            };
            let gains = open.iter().map(|(.., files)| gain(files)).enumerate();
            let Some((best, _)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, gain)| *gain > 20_000.0) else {
                break;
            };
            let (order, name, path, files) = open.swap_remove(best);
            covered.extend(files);
            chosen.push((order, name.clone(), self.headers[path].readers.len() * 100 / self.sources.len()));
        }
        chosen.sort();
        let mut text =
            b"// Written by `sdfg-launch pch suggest`. A target that cannot see a header goes without it.\n".to_vec();
        for (_, name, _) in &chosen {
            text.extend(concat(&[b"#if __has_include(<", name, b">)\n#include <", name, b">\n#endif\n"]).iter());
        }
        let Some(most_read) = covered
            .iter()
            .map(|file| &self.headers[*file])
            .max_by_key(|header| (!header.is_system, header.readers.len()))
        else {
            return Ok(None);
        };
        let (directory, invocation) = most_read
            .readers
            .iter()
            .min()
            .map_or((directory, invocation), |&reader| (&self.sources[reader].0, &self.sources[reader].1));
        let [parse, build, load] = measure(invocation, directory, &text)?;
        let bytes = |weigh: fn(&Header) -> usize| {
            covered.iter().map(|file| &self.headers[*file]).map(|header| header.bytes * weigh(header)).sum::<usize>()
                as f64
        };
        let parses = bytes(|header| header.readers.len()) / bytes(|_| 1).max(1.0);
        Ok(Some(Suggestion {
            text,
            headers: chosen.into_iter().map(|(_, name, percent)| (name, percent)).collect(),
            saved_seconds: (parses * parse - sources * load) * self.weight,
            build_seconds: flag_sets * build,
            define_first: self.define_first.clone(),
        }))
    }

    fn closure<'a>(&'a self, path: &'a Path) -> HashSet<&'a Path> {
        let (mut reached, mut pending) = (HashSet::default(), vec![path]);
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                pending.extend(self.headers[next].includes.iter().map(PathBuf::as_path));
            }
        }
        reached
    }

    /// As against beside the source that includes it.
    fn is_on_search_path(&self, name: &[u8], path: &Path) -> bool {
        let finds_it = |(directory, invocation): &(PathBuf, Invocation)| {
            invocation.include_folders().any(|folder| directory.join(as_path(folder)).join(as_path(name)) == path)
        };
        self.headers[path].is_system || self.sources.iter().any(finds_it)
    }

    fn stability(&self) -> impl Fn(&Path) -> bool {
        let modified = |path: &Path| Stamp::of(path).map(|stamp| stamp.modified_seconds());
        let checkout =
            self.headers.iter().filter(|(_, header)| !header.is_system).filter_map(|(path, _)| modified(path)).min();
        let now = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
        let latest = (checkout.unwrap_or(0) + CHECKOUT_SECONDS).max(now - STABLE_SECONDS);
        move |path| self.headers[path].is_system || modified(path).is_some_and(|time| time <= latest)
    }
}

/// CPU seconds to compile `text` as a source, to precompile it, and to compile nothing with that PCH.
fn measure(invocation: &Invocation, directory: &Path, text: &[u8]) -> Result<[f64; 3]> {
    std::env::set_current_dir(directory)?;
    let scratch = tempfile::tempdir()?;
    let [header, empty, pch, depfile] = ["header.h", "empty.h", "pch", "listing"].map(|name| scratch.path().join(name));
    std::fs::write(&header, text)?;
    std::fs::write(&empty, "")?;
    let seconds = |command: Command| {
        let finished = command.capture(Stderr::NoTerminal)?;
        ensure!(
            finished.status.success(),
            "the chosen headers do not compile together:\n{}",
            finished.stderr.as_bstr()
        );
        Ok(finished.cpu.as_secs_f64())
    };
    let loading = invocation.with_pch(&pch, scratch.path()).map_err(|declined| anyhow!("{declined}"))?;
    Ok([
        seconds(invocation.trial_command(as_bytes(&header)))?,
        seconds(invocation.precompile_command(&invocation.macro_flags(), &header, &pch, &depfile))?,
        seconds(loading.trial_command(as_bytes(&empty)))?,
    ])
}
