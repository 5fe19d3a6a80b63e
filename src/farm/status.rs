//! gRPC's errors, and which of them the protocol asks a client to try again after.

use super::messages::{RetryInfo, Status};
use prost::Message;
use std::fmt;
use std::time::Duration;

pub const UNKNOWN: i32 = 2;
pub const NOT_FOUND: i32 = 5;
const PERMISSION_DENIED: i32 = 7;
const FAILED_PRECONDITION: i32 = 9;
const ABORTED: i32 = 10;
const UNIMPLEMENTED: i32 = 12;
const UNAVAILABLE: i32 = 14;
const UNAUTHENTICATED: i32 = 16;

const NAMES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED \
    RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
/// A server's words go into the journal, so only this many characters of them are kept.
const MAX_TEXT: usize = 300;

impl Status {
    pub fn new(code: i32, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string(), details: Vec::new() }
    }

    /// The connection or the stream has ended too soon.
    pub fn cut(error: impl fmt::Display) -> Self {
        Self::new(UNAVAILABLE, error)
    }

    /// A proxy has answered in the server's place.
    pub fn of_http(status: http::StatusCode) -> Self {
        let code = match status.as_u16() {
            401 => UNAUTHENTICATED,
            403 => PERMISSION_DENIED,
            404 => UNIMPLEMENTED,
            429 | 502..=504 => UNAVAILABLE,
            _ => UNKNOWN,
        };
        Self::new(code, format_args!("HTTP {status}"))
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.code == 0 { Ok(()) } else { Err(self) }
    }

    /// The least time to wait before another try, or `None` if trying again is pointless. A file or an operation
    /// that the server has lost is made anew by the next try.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Some(detail) = self.details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo")) {
            let delay = RetryInfo::decode(detail.value.clone()).ok()?.retry_delay;
            let nanos = Duration::from_nanos(delay.nanos.try_into().ok()?);
            return Duration::from_secs(delay.seconds.try_into().ok()?).checked_add(nanos);
        }
        matches!(self.code, UNAVAILABLE | ABORTED | FAILED_PRECONDITION | NOT_FOUND).then_some(Duration::ZERO)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = usize::try_from(self.code).ok().and_then(|code| NAMES.split(' ').nth(code));
        write!(f, "{}: {}", name.unwrap_or("UNKNOWN"), first_line(self.message.as_bytes()))
    }
}

impl std::error::Error for Status {}

pub fn first_line(text: &[u8]) -> String {
    String::from_utf8_lossy(text).trim_start().chars().take_while(|&it| it != '\n').take(MAX_TEXT).collect()
}
