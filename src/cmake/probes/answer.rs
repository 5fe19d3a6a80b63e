//! Answering a probe: from a recording that still holds, or by running and recording it.

use super::probe::{Probe, Purpose};
use super::recording::{Conditions, Differences, record};
use super::tally::Tally;
use crate::action::{Action, Manifest, Results};
use crate::cmake::Shim;
use crate::digest::Hasher;
use crate::process::Finished;
use crate::store::{Entry, Kind};
use std::io;
use std::time::{Duration, Instant};

/// With this many recordings for other folders or variables, the next one is probably of no use either.
const MAX_ONE_OFFS: usize = 2;
/// Tracing is slower than running, so it stops where nothing comes of it.
const MAX_REFUSALS_IN_A_ROW: u32 = 4;
/// How long to wait for another process that is recording the same probe.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Answerer<'a> {
    shim: &'a Shim,
    refusals_in_a_row: u32,
    pub tally: Tally,
}

impl<'a> Answerer<'a> {
    pub fn new(shim: &'a Shim) -> Self {
        Self { shim, refusals_in_a_row: 0, tally: Tally::default() }
    }

    /// What the probe's process prints and exits with, once its files are in place. `None` if it has to run
    /// by itself.
    pub fn answer(&mut self, probe: &Probe) -> Option<Finished> {
        let counts = matches!(probe.purpose, Purpose::Identify | Purpose::Build);
        let before = (self.tally.served, self.tally.change.clone(), self.tally.refusal.clone());
        let answer = self.serve_or_record(probe).unwrap_or_else(|error| {
            self.refuse(&error);
            None
        });
        if counts {
            self.tally.probes += 1;
        } else {
            (self.tally.served, self.tally.change, self.tally.refusal) = before;
        }
        answer
    }

    fn serve_or_record(&mut self, probe: &Probe) -> io::Result<Option<Finished>> {
        let Shim { config, cache } = self.shim;
        if !config.allows(crate::technique::Technique::CmakeProbes) {
            return Ok(None);
        }
        let results = Results { action: probe, cache, config };
        if let Some(answer) = self.serve(probe, results) {
            return Ok(Some(answer));
        }
        if config.read_only || self.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW || !could_be_used_again(probe, results)?
        {
            return Ok(None);
        }
        let _lock = cache.store.folder.lock(&format!("probe-{:.2}", probe.key()), PATIENCE);
        if let Some(answer) = self.serve(probe, results) {
            return Ok(Some(answer));
        }
        let started = Instant::now();
        let run = probe.launch.run_traced(results.has_failed_before())?;
        // Tracing makes a probe about half as slow again, and time spent waiting for a core is no saving.
        let bare_ms = (started.elapsed() * 2 / 3).min(run.finished.cpu).as_millis() as u64;
        let stored = record(probe, &run, &cache.stamps).and_then(|(mut manifest, printed)| {
            let refused = |declined| anyhow::anyhow!("{declined}");
            if printed.status.success()
                || results.confirm_failure(printed.status, &run.trace, &mut manifest.facts).map_err(refused)?
            {
                results.store(Manifest { bare_ms, ..manifest }, &printed).map_err(refused)?;
            }
            Ok(())
        });
        match stored {
            Ok(()) => self.refusals_in_a_row = 0,
            Err(error) => self.refuse(&error),
        }
        Ok(Some(run.finished))
    }

    fn serve(&mut self, probe: &Probe, results: Results) -> Option<Finished> {
        let mut first_objection = None;
        for (manifest, conditions) in recordings(probe, results) {
            let served = match conditions.objection(probe, &results.cache.stamps) {
                Some(objection) => Err(objection),
                None => results.serve(manifest, |_| {}).map_err(|cause| cause.to_string()),
            };
            match served {
                Ok(hit) => {
                    self.tally.served += 1;
                    self.tally.saved_ms += hit.manifest.bare_ms;
                    let [stdout, stderr] =
                        [&hit.finished.stdout, &hit.finished.stderr].map(|text| probe.particularise(text).into());
                    return Some(Finished { stdout, stderr, ..hit.finished });
                }
                Err(objection) => {
                    log::debug!("a recording of {:?} is not served: {objection}", probe.launch.args);
                    first_objection.get_or_insert(objection);
                }
            }
        }
        if first_objection.is_none() && results.has_failed_before() {
            first_objection = Some("a probe that fails is run twice before it is served".into());
        }
        self.tally.change = self.tally.change.take().or(first_objection);
        None
    }

    fn refuse(&mut self, reason: &dyn std::fmt::Display) {
        log::debug!("a probe cannot be recorded: {reason}");
        self.refusals_in_a_row += 1;
        self.tally.refusal.get_or_insert_with(|| reason.to_string());
    }
}

/// The stored runs of a probe, newest first.
fn recordings(probe: &Probe, results: Results) -> Vec<(Manifest, Conditions)> {
    let manifests = if results.config.recache { Default::default() } else { results.manifests() };
    manifests
        .iter(probe.place())
        .filter_map(|manifest| Conditions::of(&manifest, probe).map(|conditions| (manifest, conditions)))
        .collect()
}

/// A probe that has had a new folder or a new value of a variable every time is recorded only when those come
/// back. Until then it runs untraced, and so at full speed.
fn could_be_used_again(probe: &Probe, results: Results) -> io::Result<bool> {
    let (store, stamps) = (&results.cache.store, &results.cache.stamps);
    let recordings = recordings(probe, results);
    let differences: Vec<_> = recordings.iter().map(|(_, conditions)| conditions.differences(probe, stamps)).collect();
    if differences.len() < MAX_ONE_OFFS || differences.contains(&Differences::default()) {
        return Ok(true);
    }
    let newest = postcard::to_stdvec(&differences[0]).map_err(io::Error::other)?;
    let visit = Entry { kind: Kind::Note, key: Hasher::new("cmake probe seen").add(probe.key()).add(newest).finish() };
    let was_here = store.read::<()>(visit).is_some();
    store.write(visit, &()).map(|()| was_here)
}
