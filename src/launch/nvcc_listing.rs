//! Answers the `nvcc -M` with which Kokkos's `nvcc_wrapper` follows each compile. It would preprocess the source once
//! more for each pass, even after a hit, but the compile's result knows which files those read.

use super::plan::{Compile, Key, Plan};
use super::served::Served;
use super::stored::Stored;
use crate::bytes::as_path;
use crate::cache::Cache;
use crate::compiler::Role;
use crate::config::Config;
use crate::journal::{Outcome, Via, Work};
use crate::process::Command;
use crate::reason::Declined;
use bstr::ByteSlice;

/// Writes the depfile, and returns its name too. On `None`, nothing has been printed and the call has yet to run.
pub fn serve(called: &Command, config: &Result<Config, Declined>, cache: &Cache) -> Option<(Served, String)> {
    let [flags @ .., list, names_target, target, names_output, depfile] = &called.args[..] else { return None };
    if [list, names_target, names_output] != ["-M", "-MT", "-o"] || depfile == "-" {
        return None;
    }
    // The compile's key has the name of its output, which build systems also make the depfile's target.
    let compile = called.without_args().args(flags).args([b"-c".as_slice(), b"-o", target]);
    let plan = Plan::new(&compile, config, Some(cache)).ok()?;
    let invocation = &plan.invocation;
    let outputs =
        invocation.args.iter().filter(|arg| matches!(arg.role, Role::Action(_) | Role::Output | Role::Dep(_)));
    // A setting or a repair may have changed which files the compile reads.
    let is_same = invocation.command.args == compile.args && outputs.map(|arg| arg.name).eq(["-c", "-o"]);
    if !is_same || !crate::cuda::runs_steps(invocation, &plan.config) || plan.config.recache {
        return None;
    }
    let key = Key::new(&plan, cache).ok()?;
    let stored = Stored::new(Compile { plan: &plan, key: &key, cache });
    // A message of the compile may be one of the preprocessor's.
    let mut silent = stored.candidates().into_iter().filter(|manifest| manifest.presentation.is_none());
    let manifest = silent.find(|manifest| stored.results().check(manifest).is_ok())?;
    if manifest.prerequisites.iter().any(|name| name.find_byteset("\\\"$#").is_some()) {
        return None;
    }
    std::fs::write(as_path(depfile), crate::cuda::render_depfile(target, &manifest.prerequisites, false)).ok()?;
    let served = Served::ran(Outcome::Hit(Via::Direct), Default::default(), manifest.techniques);
    Some((Served { work: Work::Probe, ..served }, depfile.to_string()))
}
