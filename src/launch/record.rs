//! Stores a compile that has run, with all that it rests on.

use super::observe::{Audit, check_pasted_clock};
use super::plan::{Compile, prefix};
use super::run::Compiled;
use super::stored::{Stored, portable_files, reach};
use crate::action::{Manifest, Output, Reach};
use crate::bytes::as_path;
use crate::compiler::{objects, presentation};
use crate::inputs::{Fact, Inputs};
use crate::reason::{Declined, Reason};
use crate::technique::Technique;

pub fn store<'a>(stored: &Stored, audit: &Audit, compiled: &'a Compiled) -> Result<(Manifest, &'a Inputs), Declined> {
    let compile @ Compile { plan, .. } = stored.compile;
    let (listed, inputs) = compiled.read.as_ref().map_err(Declined::clone)?;
    if !compiled.written[0] {
        return Err(Reason::Output.with("the compiler wrote no output"));
    }
    let residue = audit.residue(inputs)?;
    // nvcc's steps have seen the preprocessed text, which settles that for less.
    if !compiled.techniques.has(Technique::NvccSteps) {
        check_pasted_clock(compile, inputs)?;
    }
    let finished = prefix::without_own_messages(&plan.config.prefix, &compiled.finished);
    let printed = !finished.is_silent();
    // Whatever read those files may have found them by their absolute paths.
    let stays_here = residue.facts.iter().flat_map(Fact::paths).any(|path| plan.place.is_anchored(path));
    // The paths in flags are part of the text that such an offset counts.
    let stays_here = stays_here || plan.invocation.output_names_offset();
    let written = compiled.written.iter().enumerate().filter(|(_, written)| **written);
    let portable_files = portable_files(compile, inputs);
    let mut manifest = Manifest {
        outputs: written.map(|(number, _)| Output::named(number.to_string())).collect(),
        bare_ms: compiled.bare_ms,
        reach: if stays_here { Reach::ThisCheckout } else { reach(plan, inputs, &portable_files, printed) },
        portable_files,
        facts: [inputs.facts.as_slice(), &residue.facts].concat(),
        prerequisites: listed.clone(),
        techniques: compiled.techniques.clone(),
        ..Manifest::default()
    };
    manifest.techniques.add(Technique::Scan);
    // The key has the PCH's recipe only while its headers have the times that it asks for. These facts come last.
    if plan.pch_recipe.is_some() && !plan.invocation.records_source_times() {
        manifest.facts.retain(|fact| !matches!(fact, Fact::Modified { .. }));
    }
    let flags = plan.invocation.all_args().flat_map(|arg| &arg.words);
    manifest.facts.extend(objects::identity_facts(flags, std::slice::from_ref(&plan.invocation.output), &inputs.facts));
    if let Some(path) = plan.identity.toolchain.maths_library.clone().filter(|_| plan.invocation.is_optimised()) {
        let digest = compile.cache.stamps.digest(as_path(&path))?;
        manifest.facts.push(Fact::Content { path, digest });
    }
    if printed {
        manifest.presentation = Some(presentation());
        // gcc's diagnostics quote the file that a `#line` names.
        manifest.facts.extend(inputs.facts_of_renamed_files(&compile.cache.stamps)?);
    }
    if !residue.is_constant || plan.invocation.depends_on_depfile(printed) {
        manifest.condition = Some(stored.output_condition());
    }
    if !residue.is_constant {
        manifest.techniques.add(Technique::Trace);
    }
    inputs.check_texts()?;
    let manifest = stored.results().store(manifest, &finished)?;
    stored.note_if_pch(&manifest);
    Ok((manifest, inputs))
}
