//! Turns a job into an action: the tree as `Directory` messages, with the launcher and its order beside it.

use super::blob::Blob;
use super::messages::{self as api, Digest, Directory, DirectoryNode, FileNode};
use super::order::{ORDER, OWN_FOLDER, Order, OwnFile, REPORT, TMP, WORKER_FLAG};
use super::tree::{Kind, ROOT, Tree};
use super::{Farm, Unsent};
use crate::bytes::{as_path, split_path};
use crate::inputs::{FileId, Stamp};
use bstr::{BString, ByteSlice};
use std::collections::BTreeMap;

/// The launcher's file has this name on a worker.
const LAUNCHER: &str = "sdfg-launch";

pub struct Action {
    pub digest: Digest,
    /// Everything that the server needs to run the action.
    pub blobs: Vec<Blob>,
}

struct Packer<'a> {
    farm: &'a Farm<'a>,
    tree: &'a Tree,
    blobs: Vec<Blob>,
    /// The tree's files, by their contents and then by their identity.
    files: foldhash::HashMap<Digest, BTreeMap<FileId, OwnFile>>,
}

/// `words` are the command's, from `argv[0]` on.
pub fn pack(farm: &Farm, tree: &Tree, mut order: Order, words: Vec<String>) -> Result<Action, Unsent> {
    let mut packer = Packer { farm, tree, blobs: Vec::new(), files: Default::default() };
    let mut root = packer.directory(ROOT)?;
    order.links = tree.links();
    order.own_files = packer.own_files();
    let (mut own, start) = packer.launcher()?;
    let order = postcard::to_stdvec(&order).map_err(std::io::Error::other)?;
    own.files.push(FileNode { name: ORDER.into(), digest: packer.keep(Blob::of_bytes(order)), is_executable: false });
    own.files.sort_by(|a, b| a.name.cmp(&b.name));
    own.directories.extend(root.directories.extract_if(.., |folder| folder.name == TMP));

    let empty = packer.keep(Blob::of_message(&Directory::default()));
    for name in ["dev", "proc", TMP] {
        root.directories.push(DirectoryNode { name: name.into(), digest: empty.clone() });
    }
    root.directories.push(DirectoryNode { name: OWN_FOLDER.into(), digest: packer.keep(Blob::of_message(&own)) });
    root.directories.sort_by(|a, b| a.name.cmp(&b.name));

    let properties = farm.config.farm_platform.iter().cloned().map(|(name, value)| api::Property { name, value });
    let platform = Some(api::Platform { properties: properties.collect() }).filter(|it| !it.properties.is_empty());
    let command = api::Command {
        arguments: [start, vec![WORKER_FLAG.into()], words].concat(),
        output_files: vec![REPORT.into()],
        output_paths: vec![REPORT.into()],
        platform: platform.clone(),
    };
    let action = api::Action {
        command_digest: packer.keep(Blob::of_message(&command)),
        input_root_digest: packer.keep(Blob::of_message(&root)),
        do_not_cache: true,
        platform,
    };
    Ok(Action { digest: packer.keep(Blob::of_message(&action)), blobs: packer.blobs })
}

impl Packer<'_> {
    fn keep(&mut self, blob: Blob) -> Digest {
        let digest = blob.digest.clone();
        self.blobs.push(blob);
        digest
    }

    fn file(&mut self, name: &str, path: &BString, stamp: &Stamp) -> Result<FileNode, Unsent> {
        let blob = Blob::of_file(path, stamp, self.farm.cache).map_err(|error| Unsent(format!("{path}: {error}")))?;
        Ok(FileNode { name: name.into(), digest: self.keep(blob), is_executable: stamp.is_executable() })
    }

    fn directory(&mut self, folder: usize) -> Result<Directory, Unsent> {
        let (mut directory, nodes) = (Directory::default(), &self.tree.nodes);
        let Kind::Folder(children) = &nodes[folder].kind else { return Ok(directory) };
        for (name, &child) in children {
            let path = &nodes[child].path;
            match &nodes[child].kind {
                Kind::Folder(_) => {
                    let blob = Blob::of_message(&self.directory(child)?);
                    directory.directories.push(DirectoryNode { name: name.clone(), digest: self.keep(blob) });
                }
                Kind::File(stamp) => {
                    let file = self.file(name, path, stamp)?;
                    self.note(&file.digest, path, stamp);
                    directory.files.push(file);
                }
                Kind::Link(_) => {}
            }
        }
        Ok(directory)
    }

    fn note(&mut self, contents: &Digest, path: &BString, stamp: &Stamp) {
        let new = || OwnFile { paths: Vec::new(), modified_seconds: stamp.modified_seconds() };
        let equal_files = self.files.entry(contents.clone()).or_default();
        equal_files.entry(stamp.identity()).or_insert_with(new).paths.push(path.clone());
    }

    /// Compilers tell equal headers apart by their inodes and times.
    fn own_files(&mut self) -> Vec<OwnFile> {
        const LARGEST_TWIN_BYTES: i64 = 8 << 20;
        let mut own = Vec::new();
        for (contents, equal_files) in std::mem::take(&mut self.files) {
            let paths: usize = equal_files.values().map(|file| file.paths.len()).sum();
            let has_twins = paths > 1 && contents.size_bytes <= LARGEST_TWIN_BYTES;
            let wanted =
                equal_files.into_iter().filter(|(identity, _)| has_twins || self.tree.timed.contains(identity));
            own.extend(wanted.map(|(_, file)| file));
        }
        own
    }

    /// This program with its libraries, and the words that start it from the input root, wherever that is.
    fn launcher(&mut self) -> Result<(Directory, Vec<String>), Unsent> {
        let (mut folder, mut start) = (Directory::default(), vec![format!("{OWN_FOLDER}/{LAUNCHER}")]);
        let mut add = |name: &str, path: &BString| {
            let stamp = Stamp::of(as_path(path)).ok_or_else(|| Unsent(format!("{path} is gone")))?;
            folder.files.push(FileNode { is_executable: true, ..self.file(name, path, &stamp)? });
            Ok::<_, Unsent>(())
        };
        // This path still leads to us if an upgrade has replaced the file.
        add(LAUNCHER, &"/proc/self/exe".into())?;
        for (path, is_loader) in loaded_libraries() {
            let name = split_path(&path).1.to_str_lossy();
            add(&name, &path)?;
            if is_loader {
                start.splice(..0, [format!("{OWN_FOLDER}/{name}"), "--library-path".into(), OWN_FOLDER.into()]);
            }
        }
        Ok((folder, start))
    }
}

/// Each library of this process under the name that it was asked for by, and whether it is the dynamic loader.
#[cfg(target_os = "linux")]
fn loaded_libraries() -> Vec<(BString, bool)> {
    unsafe extern "C" fn note(library: *mut libc::dl_phdr_info, _: usize, found: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the loader passes a live description whose name ends in NUL, and `found` is the vector below.
        unsafe {
            let is_loader = (*library).dlpi_addr as usize == libc::getauxval(libc::AT_BASE) as usize;
            let path = std::ffi::CStr::from_ptr((*library).dlpi_name).to_bytes();
            (*found.cast::<Vec<(BString, bool)>>()).push((path.into(), is_loader));
        }
        0
    }
    let mut found = Vec::<(BString, bool)>::new();
    // SAFETY: the callback is done with the vector when the call returns.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    // The program itself comes first, and the kernel's own library has no path.
    found.into_iter().skip(1).filter(|(path, _)| path.contains(&b'/')).collect()
}

#[cfg(not(target_os = "linux"))]
fn loaded_libraries() -> Vec<(BString, bool)> {
    Vec::new()
}
