//! Decides which misses are traced.
//!
//! Tracing costs a few percent, so only the first miss of each toolchain and set of flags is audited. If it
//! touched nothing beyond what the scan and the flag tables predict, later misses go by the scan alone.

use super::compile::Compile;
use super::identity::on_this_machine;
use super::residue::{self, Residue};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Fact, Inputs, check_all, unscannable};
use crate::reason::{Declined, Reason};
use crate::trace::{self, Tracer};
use serde::{Deserialize, Serialize};

/// What an audit found out about compiles of one kind.
#[derive(Debug, Serialize, Deserialize)]
enum Verdict {
    /// The scan sees everything but these facts, which are the same for every source.
    Scan(Vec<Fact>),
    /// What the scan misses may differ from source to source, so each miss is traced.
    Trace,
    /// The plan does not describe such a compile. It is cached as a traced command, or not at all.
    Decline(Declined),
}

/// The audit's part in one miss.
pub struct Audit<'a> {
    compile: &'a Compile<'a>,
    kind: Digest,
    /// Either the compile is traced, or these facts stand for a trace.
    observer: Result<Tracer, Vec<Fact>>,
}

impl<'a> Audit<'a> {
    /// Attaches a tracer to the invocation if this miss needs one.
    pub fn start(compile: &'a Compile<'a>) -> Result<Self, Declined> {
        let Compile { plan, cache, .. } = *compile;
        let invocation = &plan.invocation;
        let kind = on_this_machine(invocation.audit_key().add(plan.identity.digest).finish());
        let verdicts = [kind, source_key(compile)].map(|key| cache.store.folder.recall::<Verdict>(key));
        let can_trace = || plan.config.prefix.is_empty() && trace::is_permitted();
        // Only a traced command keeps a probe's failure, and the files that these directives read.
        if invocation.is_configure_probe(plan.source_bytes()) && can_trace() {
            return Err(Reason::Flag.with("a build system's probe"));
        }
        if let Some(declined) = std::fs::read(&plan.source).ok().and_then(|text| unscannable(&text, &invocation.source))
        {
            return Err(declined);
        }
        let observer = match verdicts {
            [Some(Verdict::Decline(declined)), _] | [_, Some(Verdict::Decline(declined))] => return Err(declined),
            [Some(Verdict::Scan(facts)), _] if check_all(&facts, &cache.stamps).is_ok() => Err(facts),
            _ if can_trace() => Ok(invocation.tracer.get_or_init(Tracer::default).clone()),
            [Some(Verdict::Trace), _] => return Err(Reason::Untraceable.with("it reads files that only a trace shows")),
            _ => invocation
                .what_needs_tracing()
                .map_or(Ok(Err(Vec::new())), |what| Err(Reason::Untraceable.with(what)))?,
        };
        Ok(Self { compile, kind, observer })
    }

    pub fn is_tracing(&self) -> bool {
        self.observer.is_ok()
    }

    /// What a compile of this kind rests on beyond the scan's facts, if that is known without a trace.
    pub fn known_residue(&self) -> Option<&[Fact]> {
        self.observer.as_ref().err().map(Vec::as_slice)
    }

    /// What a successful compile rests on beyond `inputs`.
    pub fn residue(&self, inputs: &Inputs) -> Result<Residue, Declined> {
        let tracer = match &self.observer {
            Ok(tracer) => tracer,
            Err(facts) => return Ok(Residue { facts: facts.clone(), is_constant: true }),
        };
        let residue = residue::find(self.compile, &tracer.trace(), inputs);
        log::debug!("the audit leaves {:?}", residue.as_ref().map(|residue| (residue.is_constant, &residue.facts)));
        match &residue {
            Ok(Residue { facts, is_constant: true }) => self.remember(self.kind, &Verdict::Scan(facts.clone())),
            Ok(_) => self.remember(self.kind, &Verdict::Trace),
            Err(declined) if declined.reason == Reason::InputChanged => {}
            Err(declined) => self.remember(self.kind, &Verdict::Decline(declined.clone())),
        }
        residue
    }

    /// Learns from a compile that was not stored.
    pub fn note(&self, declined: &Declined) {
        let disturbance = self.observer.as_ref().ok().and_then(|tracer| tracer.trace().doubt.clone());
        if let Some(doubt) = disturbance {
            self.remember(self.kind, &Verdict::Decline(Reason::Untraceable.with(doubt)));
        } else if matches!(declined.reason, Reason::UnexplainedInput | Reason::AssemblerInput) {
            self.remember(source_key(self.compile), &Verdict::Decline(declined.clone()));
        }
    }

    fn remember(&self, key: Digest, verdict: &Verdict) {
        let _ = self.compile.cache.store.folder.remember(key, verdict);
    }
}

/// The scan cannot follow some sources, such as one that includes a header with `#embed`.
fn source_key(compile: &Compile) -> Digest {
    on_this_machine(Hasher::new("audit of a source").add(compile.key.digest()).finish())
}
