//! There is no recorder for this processor, so programs stop at every watched call.

use super::calls::{Logged, Watched};
use super::tracee::Tracee;
use std::io;

pub const PASS_WORD: u64 = 0;
pub const PASS_OFFSET: u32 = 0;

pub enum Recorder {}

impl Recorder {
    pub fn new(_: Tracee, _: Watched) -> Option<Self> {
        None
    }

    pub fn stop_patching(&mut self) {}

    pub fn patch(&mut self, _site: u64) -> io::Result<bool> {
        match *self {}
    }

    pub fn take_calls(&mut self, _is_stopped: bool) -> io::Result<Vec<Logged>> {
        match *self {}
    }
}

pub fn site_of(_: Tracee, instruction: u64) -> u64 {
    instruction
}
