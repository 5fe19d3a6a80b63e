//! The failures that do not pause a remote at once.

use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Duration;

/// This entry cannot be uploaded, which says nothing of the next one.
#[derive(Debug)]
pub struct Rejected(pub &'static str);

pub const TOO_LARGE: Rejected = Rejected("the entry is too large for the remote");

/// The same request may well work in a moment.
#[derive(Debug)]
pub struct Transient {
    pub text: String,
    /// How long the server asked us to wait.
    pub retry_after: Duration,
}

impl Transient {
    pub fn new(text: String) -> Self {
        Self { text, retry_after: Duration::ZERO }
    }
}

/// The least time to wait before another try, or `None` if trying again is pointless.
pub fn retry_after(error: &anyhow::Error) -> Option<Duration> {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let was_cut =
        |error: &io::Error| matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof);
    match error.downcast_ref::<Transient>() {
        Some(transient) => Some(transient.retry_after),
        None => error.downcast_ref().is_some_and(was_cut).then_some(Duration::ZERO),
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl fmt::Display for Transient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Rejected {}
impl std::error::Error for Transient {}
