//! Answering a probe: from a recording that still holds, or by running and recording it.

use super::probe::{Probe, Purpose};
use super::recording::{Files, Recording};
use super::tally::Tally;
use crate::cache::Cache;
use crate::cmake::Shim;
use crate::digest::Hasher;
use crate::store::{Entry, Kind};
use crate::trace::run as trace;
use bstr::BString;
use std::io;
use std::time::{Duration, Instant};

/// Recordings kept per key, for toolchains, libraries and environments that come and go.
const VARIANTS: usize = 8;
/// With this many recordings for other folders or variables, the next one is probably of no use either.
const MAX_ONE_OFFS: usize = 2;
/// Tracing is slower than running, so it stops where nothing comes of it.
const MAX_REFUSALS_IN_A_ROW: u32 = 4;
/// How long to wait for another process that is recording the same probe.
const PATIENCE: Duration = Duration::from_secs(20);

/// What the probe's process prints and exits with. Its files are in place.
pub struct Answer {
    pub code: u8,
    pub printed: [BString; 2],
}

pub struct Answerer<'a> {
    shim: &'a Shim,
    refusals_in_a_row: u32,
    pub tally: Tally,
}

impl<'a> Answerer<'a> {
    pub fn new(shim: &'a Shim) -> Self {
        Self { shim, refusals_in_a_row: 0, tally: Tally::default() }
    }

    /// `None` if the probe has to run by itself.
    pub fn answer(&mut self, probe: &Probe) -> Option<Answer> {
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

    fn serve_or_record(&mut self, probe: &Probe) -> io::Result<Option<Answer>> {
        let Shim { config, cache: Cache { store, stamps } } = self.shim;
        let files = probe.files(|_| false)?;
        let entry = Entry { kind: Kind::Note, key: probe.key(&files) };
        if let Some(answer) = self.serve(probe, &files, entry)? {
            return Ok(Some(answer));
        }
        if config.read_only
            || self.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW
            || !self.could_be_used_again(probe, &files, entry)?
        {
            return Ok(None);
        }
        let _lock = store.folder.lock(&format!("probe-{:.2}", entry.key), PATIENCE);
        if let Some(answer) = self.serve(probe, &files, entry)? {
            return Ok(Some(answer));
        }
        let (started, cpu_before) = (Instant::now(), children_cpu());
        let trace = trace::run(&probe.launch, stamps)?;
        // Tracing makes a probe about half as slow again, and time spent waiting for a core is no saving.
        let wall_ms = (started.elapsed() * 2 / 3).min(children_cpu() - cpu_before).as_millis() as u64;
        let stored = Recording::new(probe, &files, &trace, stamps).and_then(|mut recording| {
            recording.wall_ms = wall_ms;
            let mut recordings: Vec<Recording> = store.read(entry).filter(|_| !config.recache).unwrap_or_default();
            let holds = |old: &mut Recording| old.objection(probe, &files, stamps).is_none();
            let replaced: Vec<_> = recordings.extract_if(.., holds).collect();
            recording.is_confirmed |= replaced.iter().any(|old| old.code == recording.code);
            recordings.insert(0, recording);
            recordings.truncate(VARIANTS);
            Ok(store.write(entry, &recordings)?)
        });
        match stored {
            Ok(()) => self.refusals_in_a_row = 0,
            Err(error) => self.refuse(&error),
        }
        Ok(Some(Answer { code: trace.code, printed: trace.printed.map(Into::into) }))
    }

    fn serve(&mut self, probe: &Probe, files: &Files, entry: Entry) -> io::Result<Option<Answer>> {
        let recordings: Option<Vec<Recording>> =
            self.shim.cache.store.read(entry).filter(|_| !self.shim.config.recache);
        let mut first_objection = None;
        for recording in recordings.into_iter().flatten() {
            let unconfirmed =
                || (!recording.is_confirmed).then(|| "a probe that fails is run twice before it is served".into());
            if let Some(objection) = recording.objection(probe, files, &self.shim.cache.stamps).or_else(unconfirmed) {
                first_objection.get_or_insert(objection);
                continue;
            }
            recording.restore_outputs(probe)?;
            self.tally.served += 1;
            self.tally.saved_ms += recording.wall_ms;
            let printed = recording.printed.each_ref().map(|text| probe.particularise(text));
            return Ok(Some(Answer { code: recording.code, printed }));
        }
        log::debug!("no recording of {:?} holds: {first_objection:?}", probe.launch.args);
        self.tally.change = self.tally.change.take().or(first_objection);
        Ok(None)
    }

    /// A probe that has had a new folder or a new value of a variable every time is recorded only when
    /// those come back. Until then it runs untraced, and so at full speed.
    fn could_be_used_again(&self, probe: &Probe, files: &Files, entry: Entry) -> io::Result<bool> {
        let Cache { store, stamps } = &self.shim.cache;
        let recordings: Vec<Recording> = store.read(entry).unwrap_or_default();
        let difference = |recording: &Recording| {
            let folder = recording.is_for_another_folder(probe).then(|| probe.homes()[1]);
            let variables = recording.changed_variables(probe, files, stamps);
            (folder.is_some() || !variables.is_empty()).then(|| postcard::to_stdvec(&(folder, variables)).ok())?
        };
        let differences: Vec<_> = recordings.iter().filter_map(difference).collect();
        if differences.len() < MAX_ONE_OFFS.max(recordings.len()) {
            return Ok(true);
        }
        let key = Hasher::new("cmake probe seen").add(entry.key).add(&differences[0]).finish();
        let visit = Entry { kind: Kind::Note, key };
        let was_here = store.read::<()>(visit).is_some();
        store.write(visit, &()).map(|()| was_here)
    }

    fn refuse(&mut self, reason: &dyn std::fmt::Display) {
        log::debug!("a probe cannot be recorded: {reason}");
        self.refusals_in_a_row += 1;
        self.tally.refusal.get_or_insert_with(|| reason.to_string());
    }
}

fn children_cpu() -> Duration {
    // SAFETY: rusage is plain data, for which zeroes are valid, and the pointer is to a live local.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .iter()
        .sum()
}
