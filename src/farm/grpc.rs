//! gRPC calls on one HTTP/2 connection, with a blocking interface. Every wait has a limit, and ends at a signal.
//!
//! The runtime has no thread of its own, so bytes move only while somebody waits. Calls that are started one after
//! the other, and only then read, share one round trip.

use super::messages::Status;
use super::status::UNKNOWN;
use crate::process::interrupted;
use crate::store::Endpoint;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::HeaderMap;
use prost::Message;
use prost::bytes::{Buf, Bytes, BytesMut};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;

/// A wait looks this often at whether a signal has come.
pub const TICK: Duration = Duration::from_millis(100);
/// A message starts with a flag for compression, and its length.
const PREFIX_BYTES: usize = 5;
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// A server may send this much without waiting for us, so that a result takes one round trip.
const WINDOW_BYTES: u32 = 16 << 20;
const MAX_FRAME_BYTES: u32 = 1 << 20;

pub struct Channel<'a> {
    sender: SendRequest<Bytes>,
    waiter: Waiter,
    endpoint: &'a Endpoint,
}

struct Waiter {
    /// This is `None` only during `drop`.
    runtime: Option<Runtime>,
    /// The server may be silent for this long.
    timeout: Duration,
}

impl Waiter {
    /// Gives `None` if `future` is not ready after `limit`.
    fn within<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        self.runtime.as_ref()?.block_on(async { tokio::time::timeout(limit, future).await.ok() })
    }

    fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let (mut future, started) = (pin!(future), Instant::now());
        loop {
            if let Some(value) = self.within(TICK.min(self.timeout), &mut future) {
                return Ok(value);
            }
            ensure!(!interrupted(), "interrupted");
            ensure!(started.elapsed() < self.timeout, "no answer within {}", humantime::format_duration(self.timeout));
        }
    }
}

/// The look-up of a host's name may still hang in a thread, which nobody must wait for.
impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl<'a> Channel<'a> {
    pub fn connect(endpoint: &'a Endpoint, timeout: Duration) -> Result<Self> {
        let waiter =
            Waiter { runtime: Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?), timeout };
        let sender = waiter.wait(connect(endpoint)).flatten().context("cannot connect")?;
        Ok(Self { sender, waiter, endpoint })
    }

    /// Starts a call whose requests are yet to be sent.
    pub fn open(&self, service: &str, method: &str) -> Result<Call<'_>> {
        let Endpoint { host, port, tls, headers } = self.endpoint;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut request = http::Request::post(format!("{scheme}://{host}:{port}/{service}/{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("user-agent", concat!("sdfg-launch/", env!("CARGO_PKG_VERSION")))
            .body(())?;
        request.headers_mut().extend(headers.clone());
        let mut sender = self.waiter.wait(self.sender.clone().ready())?.map_err(Status::cut)?;
        let (head, requests) = sender.send_request(request, false).map_err(Status::cut)?;
        Ok(Call { waiter: &self.waiter, requests, responses: Responses { head, body: None, buffer: BytesMut::new() } })
    }

    /// Starts a call that has one request.
    pub fn call(&self, service: &str, method: &str, request: &impl Message) -> Result<Call<'_>> {
        let mut call = self.open(service, method)?;
        call.send(request, true)?;
        Ok(call)
    }
}

async fn connect(endpoint: &Endpoint) -> Result<SendRequest<Bytes>> {
    let host = endpoint.host.trim_matches(['[', ']']);
    let socket = tokio::net::TcpStream::connect((host, endpoint.port)).await?;
    socket.set_nodelay(true)?;
    let Some(tls) = &endpoint.tls else { return start_http2(socket).await };
    let mut config = Arc::unwrap_or_clone(tls.config()?);
    config.alpn_protocols = vec![b"h2".into()];
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    start_http2(connector.connect(host.to_owned().try_into()?, socket).await?).await
}

async fn start_http2(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<SendRequest<Bytes>> {
    let mut settings = h2::client::Builder::new();
    settings.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
    let (sender, connection) = settings.max_frame_size(MAX_FRAME_BYTES).enable_push(false).handshake(socket).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Dropping a call cancels it.
pub struct Call<'a> {
    waiter: &'a Waiter,
    requests: SendStream<Bytes>,
    responses: Responses,
}

impl Call<'_> {
    /// Returns whether the server still listens. If it does not, its response says why.
    pub fn send(&mut self, request: &impl Message, is_last: bool) -> Result<bool> {
        let length = request.encoded_len();
        let mut framed = BytesMut::with_capacity(PREFIX_BYTES + length);
        framed.extend_from_slice(&[0]);
        framed.extend_from_slice(&u32::try_from(length)?.to_be_bytes());
        request.encode(&mut framed)?;
        let mut rest = framed.freeze();
        // Going by the server's window keeps a large file out of memory, and makes the time limit one on silence.
        while !rest.is_empty() {
            self.requests.reserve_capacity(rest.len());
            while self.requests.capacity() == 0 {
                let Some(Ok(_)) = self.waiter.wait(poll_fn(|context| self.requests.poll_capacity(context)))? else {
                    return Ok(false);
                };
            }
            let piece = rest.split_to(self.requests.capacity().min(rest.len()));
            if self.requests.send_data(piece, is_last && rest.is_empty()).is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next response, or `None` once the call has ended well.
    pub fn receive<T: Message + Default>(&mut self) -> Result<Option<T>> {
        loop {
            match self.waiter.wait(self.responses.advance())?? {
                Arrived::Message(bytes) => return Ok(Some(T::decode(bytes)?)),
                Arrived::Part => {}
                Arrived::End => return Ok(None),
            }
        }
    }

    /// Waits for the response of a call that has only one.
    pub fn answer<T: Message + Default>(mut self) -> Result<T> {
        let answer = self.receive()?.context("the server sends no response")?;
        ensure!(self.receive::<()>()?.is_none(), "the server sends several responses");
        Ok(answer)
    }

    /// The next response, if it comes within `limit`. Here it is an error if the call ends.
    pub fn poll<T: Message + Default>(&mut self, limit: Duration) -> Result<Option<T>> {
        match self.waiter.within(limit, self.responses.advance()).transpose()? {
            Some(Arrived::Message(bytes)) => Ok(Some(T::decode(bytes)?)),
            Some(Arrived::End) => Err(Status::cut("the server has ended the stream").into()),
            Some(Arrived::Part) | None => Ok(None),
        }
    }
}

struct Responses {
    head: ResponseFuture,
    body: Option<RecvStream>,
    buffer: BytesMut,
}

enum Arrived {
    Message(Bytes),
    Part,
    End,
}

impl Responses {
    /// Nothing is lost if this future is dropped.
    async fn advance(&mut self) -> Result<Arrived> {
        if let Some(message) = self.take_message()? {
            return Ok(Arrived::Message(message));
        }
        let Some(body) = &mut self.body else {
            let (head, body) = (&mut self.head).await.map_err(Status::cut)?.into_parts();
            // A call that fails at once has its status among the headers.
            match status_in(&head.headers) {
                Some(status) => return Ok(status.into_result().map(|()| Arrived::End)?),
                None if !head.status.is_success() => bail!(Status::of_http(head.status)),
                None => self.body = Some(body),
            }
            return Ok(Arrived::Part);
        };
        if let Some(data) = body.data().await.transpose().map_err(Status::cut)? {
            let _ = body.flow_control().release_capacity(data.len());
            self.buffer.extend_from_slice(&data);
            return Ok(Arrived::Part);
        }
        let trailers = body.trailers().await.map_err(Status::cut)?;
        trailers.as_ref().and_then(status_in).context("the server does not speak gRPC")?.into_result()?;
        Ok(Arrived::End)
    }

    fn take_message(&mut self) -> Result<Option<Bytes>> {
        let Some(&[is_compressed, length @ ..]) = self.buffer.first_chunk::<PREFIX_BYTES>() else { return Ok(None) };
        let length = u32::from_be_bytes(length) as usize;
        ensure!(is_compressed == 0, "the server does not speak gRPC, or compresses without being asked");
        ensure!(length <= MAX_MESSAGE_BYTES, "the server sends a message of {length} bytes");
        if self.buffer.len() < PREFIX_BYTES + length {
            return Ok(None);
        }
        self.buffer.advance(PREFIX_BYTES);
        Ok(Some(self.buffer.split_to(length).freeze()))
    }
}

fn status_in(headers: &HeaderMap) -> Option<Status> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let code = text("grpc-status")?.parse().unwrap_or(UNKNOWN);
    let message = percent_encoding::percent_decode_str(text("grpc-message").unwrap_or_default()).decode_utf8_lossy();
    let encoded = text("grpc-status-details-bin").unwrap_or_default().trim_end_matches('=');
    let whole = Status::decode(&BASE64_STANDARD_NO_PAD.decode(encoded).unwrap_or_default()[..]);
    Some(Status { details: whole.unwrap_or_default().details, ..Status::new(code, message) })
}
