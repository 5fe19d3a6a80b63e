//! Writes a stored result where the action says.

use super::{Manifest, Results};
use crate::bytes::{as_path, split_path};
use crate::digest::Digest;
use crate::journal::Cause;
use crate::process::{Finished, defer_signals};
use crate::store::{Bundle, Entry, Kind};
use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

impl Results<'_> {
    /// If this fails, the action has to run, and writes every output anew.
    pub(super) fn restore(&self, manifest: &Manifest) -> Result<Finished, Cause> {
        self.write_outputs(manifest).map_err(|error| {
            log::warn!("cannot restore the result of key {:?}: {error}", self.action.key());
            match error.kind() {
                ErrorKind::NotFound => Cause::Evicted { needed_size: 0 },
                ErrorKind::Unsupported => Cause::Presentation,
                _ => Cause::Damaged,
            }
        })
    }

    fn write_outputs(&self, manifest: &Manifest) -> io::Result<Finished> {
        let Self { action, cache, .. } = self;
        for &key in &manifest.plain_entries {
            cache.store.path(Entry { kind: Kind::Plain, key }).metadata()?;
        }
        let mut bundle = cache.store.open_bundle(manifest.bundle)?;
        if !manifest.outputs.is_empty() {
            defer_signals()?;
        }
        // A depfile must be no newer than its object.
        action.prepare_restore(manifest)?;
        let mut staged = Vec::new();
        for output in &manifest.outputs {
            let unknown = || io::Error::other(format!("it has an output named {}", output.name));
            let path = action.path_of(&output.name).ok_or_else(unknown)?;
            if action.writes_into(&path) {
                self.write_into(as_path(&path), &mut bundle)?;
                continue;
            }
            let folder = as_path(split_path(&path).0);
            if action.makes_folder_for(&output.name) {
                std::fs::create_dir_all(folder)?;
            }
            let keeps_unchanged = action.keeps_unchanged(&output.name);
            // ext4 flushes a file that is renamed over another. And the new one can have the old one's memory and space.
            if !keeps_unchanged {
                let _ = std::fs::remove_file(as_path(&path));
            }
            // It is created like any file, so the umask and the folder's ACL apply.
            let mode = PermissionsExt::from_mode(if output.is_executable { 0o777 } else { 0o666 });
            let mut file = tempfile::Builder::new().prefix(".sdfg-launch-").permissions(mode).tempfile_in(folder)?;
            bundle.copy_part(file.as_file_mut())?;
            action.renew_output(file.as_file())?;
            if keeps_unchanged {
                if have_same_contents(file.path(), as_path(&path)) {
                    continue;
                }
                let _ = std::fs::remove_file(as_path(&path));
            }
            // A program that is still open for writing cannot be run.
            staged.push((file.into_temp_path(), path));
        }
        let texts = [bundle.read_part()?, bundle.read_part()?, bundle.read_part().unwrap_or_default()];
        let [stdout, stderr, joined] = texts.map(|text| action.place().rename_in(text, &manifest.anchors));
        let status = ExitStatusExt::from_raw(i32::from(manifest.code) << 8);
        let finished = Finished { status, stdout, stderr, joined, ..Finished::default() };
        if manifest.presentation.is_some() && finished.has_lost_order() {
            return Err(io::Error::new(ErrorKind::Unsupported, "the order of its messages is not known"));
        }
        for (file, path) in staged {
            file.persist(as_path(&path))?;
        }
        Ok(finished)
    }

    /// The file is cut afterwards, because ext4 flushes one that was truncated to nothing.
    fn write_into(&self, path: &Path, bundle: &mut Bundle) -> io::Result<()> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let copied = bundle.copy_part(&mut file);
        let length = file.stream_position()?;
        file.set_len(length)?;
        copied.and_then(|()| self.action.renew_output(&file))
    }
}

fn have_same_contents(one: &Path, other: &Path) -> bool {
    let digest = |path| File::open(path).and_then(Digest::of_reader).ok();
    digest(other).is_some_and(|old| Some(old) == digest(one))
}
