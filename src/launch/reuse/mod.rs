//! Answers a miss with no compile, from a result that was stored for other comments or other macros.
//!
//! Each result is also filed under a key that leaves those out, here and on the remotes, with a `Summary` of its files.
//! That shows what has changed since, and the text of today's files mostly shows whether the change can reach the
//! compiler. Only where that leaves a doubt does the preprocessor run. A background job adds the tokens to compare with.

mod changes;
mod checksums;
mod later;
mod relevant;
mod similar;
mod summary;
mod tokens;
mod unused;

pub use later::Preprocess;
pub use similar::Similar;
