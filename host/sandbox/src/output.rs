//! A guest's standard output and error, as lines in the log.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use bulkhead_capability::log::{LONGEST_TEXT, RunLog};
use bulkhead_telemetry::logging::Level;

#[derive(Clone)]
pub struct Output {
    level: Level,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    log: Option<Arc<RunLog>>,
    unfinished: Vec<u8>,
}

impl Output {
    pub fn new(level: Level) -> Self {
        Self { level, shared: Arc::default() }
    }

    /// Ends the last line of the call before, and sends further ones to this log.
    pub fn redirect(&self, log: Option<Arc<RunLog>>) {
        let mut shared = self.shared.lock();
        self.end_line(&mut shared);
        shared.log = log;
    }

    fn take(&self, bytes: &[u8]) {
        let mut shared = self.shared.lock();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = LONGEST_TEXT.saturating_sub(shared.unfinished.len());
            shared.unfinished.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line(&mut shared);
            }
        }
    }

    fn end_line(&self, shared: &mut Shared) {
        let line = String::from_utf8_lossy(shared.unfinished.trim_ascii_end());
        if let Some(log) = shared.log.as_ref().filter(|_| !line.is_empty()) {
            log.write(self.level, &line, &[]);
            if self.level <= Level::Warn {
                log.remember(&line);
            }
        }
        shared.unfinished.clear();
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > LONGEST_TEXT {
            return Err(StreamError::trap("it wrote more to a stream than check-write allows"));
        }
        self.take(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(LONGEST_TEXT)
    }
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.take(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
