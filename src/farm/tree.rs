//! The part of this machine's files that a command gets on a worker, with every folder and link on the way to them.

use super::Unsent;
use crate::bytes::{as_bytes, as_path, join};
use crate::inputs::{FileId, Stamp};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use std::collections::BTreeMap;

/// A worker has these of its own.
const KERNEL_FOLDERS: [&str; 3] = ["dev", "proc", "sys"];
/// Linux follows this many links in one path.
const MAX_LINKS: usize = 40;
pub(super) const ROOT: usize = 0;

pub struct Tree {
    pub(super) nodes: Vec<Node>,
    /// The working directory, from which relative paths start.
    pub(super) here: usize,
    /// The files whose time of modification has to be the same there.
    pub(super) timed: HashSet<FileId>,
    folders: HashSet<FileId>,
}

pub(super) struct Node {
    /// This path has no symbolic link in it.
    pub path: BString,
    parent: usize,
    pub kind: Kind,
}

pub(super) enum Kind {
    Folder(BTreeMap<String, usize>),
    File(Stamp),
    Link(BString),
}

impl Tree {
    pub(super) fn empty() -> Self {
        let root = Node { path: "/".into(), parent: ROOT, kind: Kind::Folder(BTreeMap::new()) };
        Self { nodes: vec![root], here: ROOT, timed: HashSet::default(), folders: HashSet::default() }
    }

    /// Makes a tree that holds only the working directory.
    pub fn new() -> Result<Self, Unsent> {
        let mut tree = Self::empty();
        let here = tree.walk(ROOT, as_bytes(&std::env::current_dir()?), true, &mut 0)?;
        tree.here = here.ok_or_else(Unsent::changed)?;
        Ok(tree)
    }

    /// Adds the file or folder that `path` leads to, if there is one. What is in a folder does not come with it.
    pub fn add(&mut self, path: &[u8]) -> Result<(), Unsent> {
        self.walk(self.here, path, true, &mut 0).map(drop)
    }

    pub fn keep_time(&mut self, path: &[u8]) {
        let file = self.file(path);
        self.timed.extend(file.map(|stamp| stamp.identity()));
    }

    pub fn keeps_time(&mut self, path: &[u8]) -> bool {
        self.file(path).is_some_and(|stamp| self.timed.contains(&stamp.identity()))
    }

    /// Whether a program on the worker finds anything at `path`.
    pub fn has(&mut self, path: &[u8]) -> bool {
        self.find(path).is_some()
    }

    /// The file that a program on the worker finds at `path`.
    pub fn file(&mut self, path: &[u8]) -> Option<Stamp> {
        let node = self.find(path)?;
        if let Kind::File(stamp) = self.nodes[node].kind { Some(stamp) } else { None }
    }

    /// Each link's path, and its target.
    pub(super) fn links(&self) -> Vec<[BString; 2]> {
        let link = |node: &Node| match &node.kind {
            Kind::Link(target) => Some([node.path.clone(), target.clone()]),
            _ => None,
        };
        self.nodes.iter().filter_map(link).collect()
    }

    fn find(&mut self, path: &[u8]) -> Option<usize> {
        self.walk(self.here, path, false, &mut 0).ok()?
    }

    /// Resolves a path as the kernel does. If it `grows`, a step that the tree lacks is taken from the disk.
    fn walk(&mut self, from: usize, path: &[u8], grows: bool, links: &mut usize) -> Result<Option<usize>, Unsent> {
        let mut at = if path.starts_with(b"/") { ROOT } else { from };
        for step in path.split_str("/") {
            let Kind::Folder(children) = &self.nodes[at].kind else { return Ok(None) };
            let known = match step {
                b"" | b"." => Some(at),
                b".." => Some(self.nodes[at].parent),
                name => str::from_utf8(name).ok().and_then(|name| children.get(name).copied()),
            };
            let next = if known.is_none() && grows { self.look_at(at, step)? } else { known };
            let Some(next) = next else { return Ok(None) };
            let Kind::Link(target) = &self.nodes[next].kind else {
                at = next;
                continue;
            };
            *links += 1;
            if *links > MAX_LINKS {
                return Err(Unsent(format!("{} has too many links", path.as_bstr())));
            }
            let Some(end) = self.walk(at, &target.clone(), grows, links)? else { return Ok(None) };
            at = end;
        }
        Ok(Some(at))
    }

    fn look_at(&mut self, folder: usize, name: &[u8]) -> Result<Option<usize>, Unsent> {
        let path = join(&self.nodes[folder].path, name);
        let refuse = |why: &dyn std::fmt::Display| Unsent(format!("{path}: {why}"));
        let Some(stamp) = Stamp::look_at_link(as_path(&path)).map_err(|error| refuse(&error))? else { return Ok(None) };
        let name = str::from_utf8(name).map_err(|_| refuse(&"its name is not UTF-8"))?;
        let kind = if folder == ROOT && (KERNEL_FOLDERS.contains(&name) || name == super::order::OWN_FOLDER) {
            return Err(refuse(&"a worker has its own"));
        } else if stamp.is_folder() && !self.folders.insert(stamp.identity()) {
            // A program may notice that the two are one, and on a worker they would not be.
            return Err(refuse(&"it is mounted in another place too"));
        } else if stamp.is_folder() {
            Kind::Folder(BTreeMap::new())
        } else if stamp.is_file() {
            Kind::File(stamp)
        } else if stamp.is_link() {
            Kind::Link(as_bytes(&as_path(&path).read_link()?).into())
        } else {
            return Err(refuse(&"it is no regular file"));
        };
        let number = self.nodes.len();
        if let Kind::Folder(children) = &mut self.nodes[folder].kind {
            children.insert(name.to_owned(), number);
        }
        self.nodes.push(Node { path, parent: folder, kind });
        Ok(Some(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn a_path_leads_where_the_kernel_leads_it_and_brings_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| BString::from(as_bytes(&folder.path().join(name)));
        std::fs::create_dir_all(as_path(&path("real/deep"))).unwrap();
        ["real/a.h", "real/b.h", "a.h"].iter().for_each(|name| std::fs::write(as_path(&path(name)), name).unwrap());
        symlink(as_path(&path("real/deep")), as_path(&path("link"))).unwrap();
        symlink("loop", as_path(&path("loop"))).unwrap();

        let mut tree = Tree::new().unwrap();
        tree.add(&path("link/../a.h")).unwrap();
        tree.add(&path("none/a.h")).unwrap();
        assert_eq!(tree.file(&path("real/a.h")), Stamp::of(as_path(&path("real/a.h"))));
        assert!(tree.has(&path("link")) && tree.file(&path("link")).is_none());
        assert!(["a.h", "real/b.h", "real/a.h/", "none"].iter().all(|name| !tree.has(&path(name))));
        assert!(tree.add(&path("loop")).is_err() && tree.add(b"/dev/null").is_err());
    }
}
