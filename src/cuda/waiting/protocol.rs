//! What is said to a holder over its socket. A connection carries one request.

use crate::digest::Digest;
use bstr::BString;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};

/// Starts each message. Raise it when a type here changes, since a holder may outlive an upgrade.
const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The answer is a `Status`.
    Status,
    /// There is no answer. The connection closes when the holder has ended.
    End,
    /// The first answer is a `Result<(), Obstacle>`. After `Ok` comes an `Outcome`, and hanging up kills the tool.
    Resume(Resume),
}

#[derive(Serialize, Deserialize)]
pub struct Resume {
    pub key: Digest,
    /// The whole input.
    pub text: BString,
    /// Without it, cicc goes on with the holder's guess.
    pub module_id: Option<BString>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// As `wait` reports it.
    pub status: i32,
    pub stdout: BString,
    pub stderr: BString,
    pub cpu: Duration,
    /// The names that the tool's files had.
    pub files: Vec<BString>,
    pub outputs: Vec<Option<BString>>,
    pub module_id: Option<BString>,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub process: u32,
    pub started: SystemTime,
    pub tools: Vec<WaitingTool>,
}

/// A front end that has started ahead.
#[derive(Clone, Serialize, Deserialize)]
pub struct WaitingTool {
    pub source: String,
    pub tool: String,
    pub process: u32,
    /// It is an estimate while the tool is still reading.
    pub memory_bytes: u64,
    /// Whether it has read all of the source's start.
    pub is_ready: bool,
}

impl Status {
    pub fn memory_bytes(&self) -> u64 {
        self.tools.iter().map(|tool| tool.memory_bytes).sum()
    }
}

pub fn status(holder: &UnixStream) -> io::Result<Status> {
    send(holder, &Request::Status)?;
    receive(holder)
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_extend(message, vec![VERSION]).map_err(io::Error::other)?;
    stream.set_write_timeout(Some(super::PATIENCE))?;
    stream.write_all(&(bytes.len() as u64).to_le_bytes())?;
    stream.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    stream.set_read_timeout(Some(super::PATIENCE))?;
    stream.read_exact(&mut length)?;
    stream.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    let message = bytes.strip_prefix(&[VERSION]).ok_or_else(|| io::Error::other("its holder is of another version"))?;
    postcard::from_bytes(message).map_err(io::Error::other)
}

/// Waits for a message, a connection or a hang-up.
pub fn is_readable(socket: &impl AsFd, patience: Duration) -> bool {
    let patience = Timespec::try_from(patience).ok();
    poll(&mut [PollFd::new(socket, PollFlags::IN)], patience.as_ref()).is_ok_and(|ready| ready > 0)
}
