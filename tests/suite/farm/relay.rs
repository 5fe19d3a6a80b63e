//! Stands before a real server, keeps each gRPC request, and spoils the calls that a test chooses.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use h2::client::SendRequest;
use h2::server::SendResponse;
use prost::bytes::Bytes;
use std::sync::{Arc, Mutex};
use tokio::net::{TcpListener, TcpStream};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone)]
pub enum Fault {
    /// It is gRPC's code, and a `google.rpc.Status` with details.
    Fail(u32, &'static [u8]),
    /// These are the only response, and then the stream stays open.
    Stall(&'static [u8]),
    /// This is the only response.
    Answer(&'static [u8]),
    /// The stream is reset after the first response.
    Cut,
    Edit(fn(&mut [u8])),
}

#[derive(Default)]
struct State {
    /// Each method with all that was sent to it in one call.
    calls: Vec<(String, Vec<u8>)>,
    /// Each method with its fault, and how many more calls get it.
    faults: Vec<(&'static str, Fault, usize)>,
}

pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Relay {
    /// It serves until the tests end.
    pub fn before(target: u16) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::clone(&relay.state);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = TcpListener::from_std(listener).unwrap();
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(serve(client, target, Arc::clone(&state)));
                }
            });
        });
        relay
    }

    /// Forgets the calls and faults so far.
    pub fn reset(&self) {
        *self.state.lock().unwrap() = State::default();
    }

    pub fn spoil(&self, method: &'static str, fault: Fault, times: usize) {
        self.state.lock().unwrap().faults.push((method, fault, times));
    }

    /// What was sent in each call of a method, or of any if `method` is empty.
    pub fn requests(&self, method: &str) -> Vec<Vec<u8>> {
        let calls = &self.state.lock().unwrap().calls;
        calls.iter().filter(|(name, _)| method.is_empty() || name == method).map(|(_, sent)| sent.clone()).collect()
    }
}

async fn serve(client: TcpStream, target: u16, state: Arc<Mutex<State>>) -> Outcome {
    let server = TcpStream::connect(("127.0.0.1", target)).await?;
    [&client, &server].iter().try_for_each(|socket| socket.set_nodelay(true))?;
    let (sender, connection) = h2::client::handshake(server).await?;
    tokio::spawn(connection);
    let mut settings = h2::server::Builder::new();
    settings.initial_window_size(8 << 20).initial_connection_window_size(8 << 20).max_frame_size(1 << 20);
    let mut connection = settings.handshake(client).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(pass_on(request, respond, sender.clone(), Arc::clone(&state)));
    }
    Ok(())
}

async fn pass_on(
    request: http::Request<h2::RecvStream>,
    mut respond: SendResponse<Bytes>,
    sender: SendRequest<Bytes>,
    state: Arc<Mutex<State>>,
) -> Outcome {
    let (head, mut body) = request.into_parts();
    let mut sent = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        sent.extend_from_slice(&data);
    }
    let fault = note(&state, head.uri.path().rsplit('/').next().unwrap(), &sent);
    let grpc = http::Response::builder().header("content-type", "application/grpc");
    match fault {
        Some(Fault::Fail(code, details)) => {
            let failure = grpc.header("grpc-status", code).header("grpc-message", "as%20planned");
            let failure = failure.header("grpc-status-details-bin", BASE64_STANDARD_NO_PAD.encode(details));
            respond.send_response(failure.body(())?, true)?;
            return Ok(());
        }
        Some(Fault::Stall(message) | Fault::Answer(message)) => {
            let mut stream = respond.send_response(grpc.body(())?, false)?;
            stream.send_data([&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into(), false)?;
            if matches!(fault, Some(Fault::Stall(_))) {
                std::future::poll_fn(|context| stream.poll_reset(context)).await?;
            }
            return Ok(stream.send_trailers([("grpc-status".try_into()?, 0.into())].into_iter().collect())?);
        }
        _ => {}
    }
    let (response, mut upstream) = sender.ready().await?.send_request(http::Request::from_parts(head, ()), false)?;
    upstream.send_data(sent.into(), true)?;
    let (head, mut body) = response.await?.into_parts();
    let mut stream = respond.send_response(http::Response::from_parts(head, ()), body.is_end_stream())?;
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        let mut data = data.to_vec();
        if let Some(Fault::Edit(edit)) = fault {
            edit(&mut data);
        }
        stream.send_data(data.into(), false)?;
        if let Some(Fault::Cut) = fault {
            // A reset would drop what has not been written yet.
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            stream.send_reset(h2::Reason::INTERNAL_ERROR);
            return Ok(());
        }
    }
    Ok(stream.send_trailers(body.trailers().await?.unwrap_or_default())?)
}

fn note(state: &Mutex<State>, method: &str, sent: &[u8]) -> Option<Fault> {
    let mut state = state.lock().unwrap();
    state.calls.push((method.to_owned(), sent.to_vec()));
    let (_, fault, times) = state.faults.iter_mut().find(|(name, _, times)| *name == method && *times > 0)?;
    *times -= 1;
    Some(fault.clone())
}
