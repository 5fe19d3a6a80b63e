//! What the kernel has put on the stack of a program that it has just loaded.
//!
//! /proc has the same in three files, and opening those takes as long as the rest of a stop.

use super::Tracee;
use bstr::BString;
use std::io;

const WORD: usize = 8;
/// Most commands fit, with their environment.
const FIRST_READ_BYTES: usize = 16 << 10;

pub struct InitialStack {
    /// The path that was executed, as it was spelled.
    pub path: BString,
    pub args: Vec<BString>,
    /// Each is `NAME=value`.
    pub environment: Vec<BString>,
}

impl InitialStack {
    /// `address` is the stack pointer of a 64-bit program that has run none of its code.
    pub fn read(tracee: Tracee, address: u64) -> io::Result<Self> {
        let mut bytes = vec![0; FIRST_READ_BYTES];
        loop {
            let length = tracee.read(address, &mut bytes)?;
            if let Some(stack) = Self::parse(&bytes[..length], address) {
                return Ok(stack);
            }
            if length < bytes.len() {
                return Err(io::Error::other("a program's stack is not as the kernel makes it"));
            }
            bytes.resize(4 * length, 0);
        }
    }

    /// The count of arguments comes first. Their pointers and those of the environment follow, each list with a null at
    /// its end, and then the pairs of the auxiliary vector. `None` if `bytes` end too early.
    fn parse(bytes: &[u8], address: u64) -> Option<Self> {
        let words = bytes.as_chunks::<WORD>().0;
        let mut lists = words.get(1..)?.splitn(3, |word| *word == [0; WORD]);
        let (args, environment, auxiliary) = (lists.next()?, lists.next()?, lists.next()?);
        let string_at = |pointer: &[u8; WORD]| {
            let rest = bytes.get(u64::from_ne_bytes(*pointer).checked_sub(address)? as usize..)?;
            Some(BString::from(&rest[..memchr::memchr(0, rest)?]))
        };
        let [_, path] =
            auxiliary.as_chunks().0.iter().find(|[kind, _]| u64::from_ne_bytes(*kind) == libc::AT_EXECFN)?;
        Some(Self {
            path: string_at(path)?,
            args: args.iter().map(string_at).collect::<Option<_>>()?,
            environment: environment.iter().map(string_at).collect::<Option<_>>()?,
        })
    }
}
