//! Writes a stored result where this command line says.

use super::manifest::Manifest;
use super::plan::Plan;
use crate::bytes::{as_path, split_path};
use crate::cache::Cache;
use crate::journal::Cause;
use crate::process::{Finished, defer_signals};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;

/// If this fails, nothing has been printed, and the compiler writes every file anew.
pub fn restore(manifest: &Manifest, plan: &Plan, cache: &Cache) -> Result<(), Cause> {
    write_outputs(manifest, plan, cache).map_err(|error| {
        log::warn!("cannot restore {}: {error}", plan.invocation.output);
        if error.kind() == ErrorKind::NotFound { Cause::Evicted { needed_size: 0 } } else { Cause::Damaged }
    })
}

fn write_outputs(manifest: &Manifest, plan: &Plan, cache: &Cache) -> io::Result<()> {
    let invocation = &plan.invocation;
    let mut bundle = cache.store.open_bundle(manifest.bundle)?;
    let side_outputs = invocation.side_outputs().into_iter().zip(&manifest.side_outputs);
    let paths = [invocation.output.clone()]
        .into_iter()
        .chain(side_outputs.filter(|(_, written)| **written).map(|(path, _)| path));
    defer_signals()?;
    let mut staged = Vec::new();
    for path in paths {
        // Created like any file, so the umask and the folder's ACL apply.
        let mut builder = tempfile::Builder::new();
        let mut file = builder
            .prefix(".sdfg-launch-")
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(as_path(split_path(&path).0))?;
        bundle.copy_part(file.as_file_mut())?;
        staged.push((file, path));
    }
    let [stdout, stderr] =
        [bundle.read_part()?, bundle.read_part()?].map(|text| plan.place.rename_in(text, &manifest.anchors));
    invocation.write_depfile(&manifest.prerequisites)?;
    for (file, path) in staged {
        // ext4 flushes a file that is renamed over another.
        let _ = std::fs::remove_file(as_path(&path));
        file.persist(as_path(&path))?;
    }
    if let Some(path) = invocation.removed_file() {
        let _ = std::fs::remove_file(as_path(&path));
    }
    Finished { stdout, stderr, ..Finished::default() }.print();
    Ok(())
}
