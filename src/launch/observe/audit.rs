//! Decides which misses are traced.
//!
//! Tracing costs a few percent, so only the first miss of each toolchain and set of flags is audited. If it
//! touched nothing beyond what the scan and the flag tables predict, later misses go by the scan alone.

use super::residue::{self, Residue};
use crate::compiler::Family;
use crate::compiler::pipe::ends_in_gnu_assembler;
use crate::digest::{Digest, Hasher};
use crate::inputs::{Fact, Inputs, check_all, unscannable};
use crate::launch::plan::identity::on_this_machine;
use crate::launch::plan::{Compile, probes};
use crate::reason::{Declined, Reason};
use crate::technique::Technique;
use crate::trace::{self, Tracer};
use serde::{Deserialize, Serialize};

/// What an audit found out about compiles of one kind.
#[derive(Debug, Serialize, Deserialize)]
enum Verdict {
    /// The scan sees everything but these facts, which are the same for every source.
    Scan { facts: Vec<Fact>, has_gnu_assembler: bool },
    /// What the scan misses may differ from source to source, so each miss is traced.
    Trace,
    /// The plan does not describe such a compile. It is cached as a traced command, or not at all.
    Decline(Declined),
}

/// How a miss learns what it rests on besides the files that the scan finds.
pub enum Observer {
    Trace(Tracer),
    /// An earlier trace has shown that these facts are all that there is.
    Predicted(Vec<Fact>),
}

impl Observer {
    pub fn predicted(&self) -> Option<&[Fact]> {
        match self {
            Self::Trace(_) => None,
            Self::Predicted(facts) => Some(facts),
        }
    }
}

/// The audit's part in one miss.
pub struct Audit<'a> {
    compile: Compile<'a>,
    /// It is equal for the compiles that one verdict covers.
    kind: Digest,
    pub observer: Observer,
    /// An earlier trace has shown that the compile is gcc's compiler and GNU's assembler.
    pub has_gnu_assembler: bool,
}

impl<'a> Audit<'a> {
    /// Attaches a tracer to the invocation if this miss needs one.
    pub fn start(compile: Compile<'a>) -> Result<Self, Declined> {
        let Compile { plan, cache, .. } = compile;
        let invocation = &plan.invocation;
        if !plan.config.allows(Technique::Scan) {
            return Err(Reason::SwitchedOff.with(Technique::Scan.name()));
        }
        let may_trace = plan.config.prefix.is_empty() && plan.config.allows(Technique::Trace);
        probes::check(invocation, plan.source_bytes(), &plan.config, cache)?;
        // Only a traced command keeps the files that these directives read.
        if let Some(declined) = std::fs::read(&plan.source).ok().and_then(|text| unscannable(&text, &invocation.source))
        {
            return Err(declined);
        }
        let kind = on_this_machine(invocation.audit_key().add(plan.identity.digest).finish());
        let verdicts = [kind, source_key(compile)].map(|key| cache.store.folder.recall::<Verdict>(key));
        let observer = match verdicts {
            [Some(Verdict::Decline(declined)), _] | [_, Some(Verdict::Decline(declined))] => return Err(declined),
            [Some(Verdict::Scan { facts, has_gnu_assembler }), _] if check_all(&facts, &cache.stamps).is_ok() => {
                return Ok(Self { compile, kind, observer: Observer::Predicted(facts), has_gnu_assembler });
            }
            _ if may_trace && trace::is_permitted() => {
                Observer::Trace(invocation.tracer.get_or_init(Tracer::default).clone())
            }
            [Some(Verdict::Trace), _] => return Err(Reason::Untraceable.with("it reads files that only a trace shows")),
            _ if plan.identity.toolchain.volatile => return Err(Reason::Untraceable.with("its toolchain has a script")),
            _ => match invocation.what_needs_tracing() {
                Some(flag) => return Err(Reason::Untraceable.with(flag)),
                None => Observer::Predicted(Vec::new()),
            },
        };
        Ok(Self { compile, kind, observer, has_gnu_assembler: false })
    }

    /// What a successful compile rests on beyond `inputs`.
    pub fn residue(&self, inputs: &Inputs) -> Result<Residue, Declined> {
        let tracer = match &self.observer {
            Observer::Trace(tracer) => tracer,
            Observer::Predicted(facts) => return Ok(Residue { facts: facts.clone(), is_constant: true }),
        };
        let residue = residue::find(self.compile, &tracer.trace(), inputs);
        log::debug!("the audit leaves {:?}", residue.as_ref().map(|residue| (residue.is_constant, &residue.facts)));
        match &residue {
            Ok(Residue { facts, is_constant: true }) => {
                let is_gcc = self.compile.plan.invocation.family == Family::Gcc;
                let has_gnu_assembler = is_gcc && ends_in_gnu_assembler(&tracer.trace());
                self.remember(self.kind, &Verdict::Scan { facts: facts.clone(), has_gnu_assembler });
            }
            Ok(_) => self.remember(self.kind, &Verdict::Trace),
            Err(declined) if declined.reason == Reason::InputChanged => {}
            // The time in an object may well be the source's own doing.
            Err(declined) if declined.reason == Reason::Clock => {
                self.remember(source_key(self.compile), &Verdict::Decline(declined.clone()));
            }
            Err(declined) => self.remember(self.kind, &Verdict::Decline(declined.clone())),
        }
        residue
    }

    /// Learns from a compile that was not stored.
    pub fn note(&self, declined: &Declined) {
        if let Observer::Trace(tracer) = &self.observer
            && let Some(gap) = &tracer.trace().gap
        {
            self.remember(self.kind, &Verdict::Decline(Reason::Untraceable.with(gap)));
        } else if matches!(declined.reason, Reason::UnexplainedInput | Reason::AssemblerInput | Reason::Budget) {
            self.remember(source_key(self.compile), &Verdict::Decline(declined.clone()));
        }
    }

    fn remember(&self, key: Digest, verdict: &Verdict) {
        let _ = self.compile.cache.store.folder.remember(key, verdict);
    }
}

/// The scan cannot follow some sources, such as one that includes a header with `#embed`.
fn source_key(compile: Compile) -> Digest {
    on_this_machine(Hasher::new("audit of a source").add(compile.key.digest()).finish())
}
