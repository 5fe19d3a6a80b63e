//! Gives a stored object the checksums of today's files, where those are all that a change does to clang's `-g`.

use super::changes::Candidate;
use crate::compiler::{Checksum, replace_checksums};
use crate::digest::Digest;
use crate::launch::plan::Compile;
use crate::launch::stored::read_parts;
use crate::store::{Part, Remote};

/// What has to change in a candidate's object.
#[derive(Clone)]
pub struct NewChecksums {
    /// The stored one of the source.
    source: Checksum,
    pairs: Vec<(Checksum, Checksum)>,
}

impl NewChecksums {
    /// `digests` has the old and the new digest of each of the candidate's sources.
    pub fn new(candidate: &Candidate, digests: &[(Digest, Digest)], compile: Compile) -> Option<Self> {
        let (stored, mut source, mut pairs) = (&candidate.summary.checksums, None, Vec::new());
        for ((path, _), (old, new)) in candidate.sources().zip(digests) {
            if *path == compile.plan.invocation.source {
                source = stored.get(old).copied();
            }
            if old != new {
                pairs.push((*stored.get(old)?, Checksum::of_file(path, *new, &compile.cache.stamps)?));
            }
        }
        Some(Self { source: source?, pairs })
    }

    /// Stores a copy of `bundle` with these checksums in its object.
    pub fn put_into(&self, bundle: Digest, remote: Option<&mut Remote>, compile: Compile) -> Option<Digest> {
        let mut parts = read_parts(bundle, remote, compile)?;
        replace_checksums(parts.first_mut()?, self.source, &self.pairs)?;
        compile.cache.store.write_bundle(&Vec::from_iter(parts.iter().map(|part| Part::Bytes(part)))).ok()
    }
}
