//! Servers that misbehave as no real one can be told to, and a relay that counts round trips.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

pub struct Mock {
    pub port: u16,
    connections: Arc<AtomicUsize>,
}

impl Mock {
    /// Serves each connection on a thread, until the tests end.
    pub fn serving(serve: impl Fn(TcpStream) -> std::io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let (connections, serve) = (Arc::clone(&mock.connections), Arc::new(serve));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                connections.fetch_add(1, SeqCst);
                let serve = Arc::clone(&serve);
                std::thread::spawn(move || serve(socket));
            }
        });
        mock
    }

    /// Answers a request with `head`, then repeats `filler` for as long as anyone listens.
    pub fn answering(head: &str, filler: &[u8], gap_ms: u64) -> Self {
        let (head, filler) = (head.to_owned(), filler.to_vec());
        Self::serving(move |mut socket| {
            let _ = socket.read(&mut [0; 4096])?;
            socket.write_all(head.as_bytes())?;
            while !filler.is_empty() {
                socket.write_all(&filler)?;
                std::thread::sleep(std::time::Duration::from_millis(gap_ms));
            }
            std::io::copy(&mut socket, &mut std::io::sink()).map(drop)
        })
    }

    /// Passes connections on to `port`, and counts the times that a client spoke and was answered.
    pub fn relay(port: u16) -> (Self, Arc<AtomicUsize>) {
        let round_trips = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&round_trips);
        let mock = Self::serving(move |client| {
            let server = TcpStream::connect(("127.0.0.1", port))?;
            let asked = AtomicUsize::new(0);
            std::thread::scope(|scope| {
                scope.spawn(|| pass(&client, &server, || asked.store(1, SeqCst)));
                pass(&server, &client, || _ = counter.fetch_add(asked.swap(0, SeqCst), SeqCst))
            })
        });
        (mock, round_trips)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, note: impl Fn()) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let Ok(size @ 1..) = from.read(&mut buffer) {
        note();
        to.write_all(&buffer[..size])?;
    }
    to.shutdown(Shutdown::Write)
}
