//! Bounds a request in time and size, and repeats it after a transient error. It runs on a thread that can
//! be left behind, because socket timeouts cover neither a name server, nor a hung mount, nor a server that
//! sends a byte now and then.

use super::Backend;
use super::errors::retry_after;
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use std::io::{self, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// A request gets one more second for each MiB that arrives, up to `MAX_EXTENSION`.
const BYTES_PER_SECOND: f64 = (1 << 20) as f64;
const MAX_EXTENSION: Duration = Duration::from_secs(30);
const MAX_TRIES: u32 = 4;
/// The wait before the second try, which doubles for each later one.
const FIRST_BACKOFF: Duration = Duration::from_millis(50);

/// It holds no backend after a request has timed out, because that request's thread still has it.
pub struct Watched(Option<Box<dyn Backend>>);

/// Counts what a request has received, and ends it past its limit.
pub struct Meter {
    received: AtomicU64,
    limit: AtomicU64,
}

impl Watched {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self(Some(backend))
    }

    pub fn run<T: Send + 'static>(
        &mut self,
        patience: Duration,
        limit: u64,
        request: impl Fn(&mut dyn Backend, &Meter) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut backend = self.0.take().context("an earlier request has no answer yet")?;
        let meter = Arc::new(Meter { received: 0.into(), limit: limit.into() });
        let (sender, receiver) = mpsc::channel();
        let started = Instant::now();
        let workers_meter = Arc::clone(&meter);
        std::thread::Builder::new().spawn(move || {
            let result = with_retries(started + patience, || {
                workers_meter.received.store(0, Relaxed);
                request(backend.as_mut(), &workers_meter)
            });
            let _ = sender.send((backend, result));
        })?;
        while let Some(left) = (patience + meter.extension()).checked_sub(started.elapsed()) {
            match receiver.recv_timeout(left) {
                Ok((backend, result)) => {
                    self.0 = Some(backend);
                    return result;
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => bail!("the client crashed"),
            }
        }
        // Ends the transfer at its next read.
        meter.limit.store(0, Relaxed);
        bail!("no full answer within {:.1} s", started.elapsed().as_secs_f64())
    }
}

fn with_retries<T>(deadline: Instant, mut request: impl FnMut() -> Result<T>) -> Result<T> {
    // The compiles of a parallel build fail together, and should not all come back together.
    let jitter = 1.0 + f64::from(std::process::id() % 16) / 32.0;
    let mut tries = 0;
    loop {
        let error = match request() {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let backoff = (FIRST_BACKOFF * (1 << tries)).mul_f64(jitter);
        tries += 1;
        match retry_after(&error).map(|asked| asked.max(backoff)) {
            Some(wait) if tries < MAX_TRIES && Instant::now() + wait < deadline => {
                log::debug!("trying the remote again in {} ms: {error:#}", wait.as_millis());
                std::thread::sleep(wait);
            }
            _ => return Err(error),
        }
    }
}

impl Meter {
    /// Refuses a size that was announced, before any of it is read.
    pub fn admit(&self, size: u64) -> Result<()> {
        let limit = self.limit.load(Relaxed);
        ensure!(size <= limit, "an entry is larger than {}", ByteSize(limit));
        Ok(())
    }

    pub fn reader(&self, source: impl Read) -> impl Read {
        Metered { source, meter: self }
    }

    pub fn read_all(&self, source: impl Read, announced: Option<u64>) -> Result<Vec<u8>> {
        let size = announced.unwrap_or_default();
        self.admit(size)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize)?;
        self.reader(source).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn extension(&self) -> Duration {
        Duration::from_secs_f64(self.received.load(Relaxed) as f64 / BYTES_PER_SECOND).min(MAX_EXTENSION)
    }
}

struct Metered<'a, R> {
    source: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.source.read(buffer)?;
        let total = self.meter.received.fetch_add(size as u64, Relaxed) + size as u64;
        self.meter.admit(total).map_err(io::Error::other)?;
        Ok(size)
    }
}
