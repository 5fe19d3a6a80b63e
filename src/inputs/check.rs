//! Checks hundreds of facts for little more than one stat each.
//!
//! Asking the table of stamps about each would cost as much again. So a run of facts that held is
//! remembered under one seal, a digest of their claims and stamps.

use super::{Change, Fact, Stamp, Stamps};
use crate::bytes::{as_path, split_path};
use crate::digest::Digest;
use rustix::fs::{CWD, Mode, OFlags};
use std::os::fd::{AsFd, OwnedFd};

/// Short enough that one busy folder or fresh file leaves most runs sealed, and that a fact which
/// fails early ends the check early.
const RUN: usize = 32;

/// The first of `facts` that no longer holds.
pub fn check_all(facts: &[Fact], stamps: &Stamps) -> Result<(), Change> {
    let mut folder = OpenFolder::default();
    let mut sealed = Vec::with_capacity(RUN * 128);
    for run in facts.chunks(RUN) {
        let mut seen = [None; RUN];
        sealed.clear();
        for (n, (path, kind, claim)) in run.iter().enumerate().filter_map(|(n, fact)| Some((n, fact.claim()?))) {
            let ahead = run.get(n + 2).and_then(Fact::claim).map(|(ahead, ..)| ahead);
            seen[n] = folder.stamp(path, ahead).map_err(|_| Change::Edited(path.into()))?;
            sealed.extend(seen[n].map(|stamp| stamp.to_words()).unwrap_or_default().as_flattened());
            sealed.push(kind);
            sealed.extend((claim.len() as u32).to_le_bytes());
            sealed.extend(claim);
        }
        let seal = Digest::of(&sealed);
        let is_sealed = stamps.has_seal(seal);
        let mut lasts = !is_sealed;
        for (fact, stamp) in run.iter().zip(seen).filter(|(fact, _)| !is_sealed || fact.claim().is_none()) {
            lasts &= fact.check(stamp, stamps)? && stamp.is_none_or(|stamp| stamps.trusts(&stamp));
        }
        if lasts {
            stamps.add_seal(seal);
        }
    }
    Ok(())
}

/// The kernel walks a path such as clang's `/usr/bin/../lib/gcc/…/../../include` anew for each file.
#[derive(Default)]
struct OpenFolder<'a>(Option<(&'a [u8], OwnedFd)>);

impl<'a> OpenFolder<'a> {
    /// Opens the folder if the path `ahead` is in it too.
    fn stamp(&mut self, path: &'a [u8], ahead: Option<&[u8]>) -> std::io::Result<Option<Stamp>> {
        let (folder, name) = split_path(path);
        let is_open = |open: &Self| open.0.as_ref().is_some_and(|(open, _)| *open == folder);
        if !is_open(self) && ahead.is_some_and(|ahead| split_path(ahead).0 == folder) {
            let opened = rustix::fs::open(as_path(folder), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
            self.0 = opened.ok().map(|descriptor| (folder, descriptor));
        }
        let (base, path) = match &self.0 {
            Some((_, descriptor)) if is_open(self) && !name.is_empty() => (descriptor.as_fd(), name),
            _ => (CWD, path),
        };
        Stamp::look_in(base, as_path(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::as_bytes;
    use crate::inputs::Moment;
    use std::time::Duration;

    /// The table is given a wrong digest, so a check passes only if it goes by the stat.
    #[test]
    fn only_a_settled_stat_stands_in_for_the_contents() {
        let folder = tempfile::tempdir().unwrap();
        let (path, claimed) = (folder.path().join("a.h"), Digest::of(b"claimed"));
        std::fs::write(&path, "real").unwrap();
        let facts = [Fact::Content { path: as_bytes(&path).into(), digest: claimed }];
        for (seconds, is_trusted) in [(1, false), (3, true)] {
            let stamps = Stamps::at(tempfile::tempfile().ok(), Moment::now().after(Duration::from_secs(seconds)));
            stamps.remember(&Stamp::of(&path).unwrap(), b"", claimed);
            assert_eq!(check_all(&facts, &stamps).is_ok(), is_trusted);
            std::fs::write(&path, "longer".repeat(seconds as usize)).unwrap();
            assert_eq!(check_all(&facts, &stamps), Err(Change::Edited(as_bytes(&path).into())));
        }
    }

    #[test]
    fn a_folder_that_cannot_be_searched_does_not_count_as_empty() {
        let folder = tempfile::tempdir().unwrap();
        let facts = [Fact::NoFiles { folder: as_bytes(&folder.path().join("inc")).into(), names: "a.h\0".into() }];
        assert_eq!(check_all(&facts, &Stamps::new(None)), Ok(()));
        std::os::unix::fs::symlink("inc", folder.path().join("inc")).unwrap();
        assert!(check_all(&facts, &Stamps::new(None)).is_err());
    }
}
