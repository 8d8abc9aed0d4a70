//! Decompresses zstd within the memory budget. Each frame of a layer names its own window, of up to 128 MiB.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
    time::Duration,
};

use bulkhead_budget::{Reservation, Shortage};
use tokio::{runtime::Handle, time::timeout};
use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, get_error_name};

use crate::{Error, ErrorKind, Result};

/// The memory may be held by the very reconcile that waits for the layer.
const MEMORY_WAIT: Duration = Duration::from_secs(30);

/// It blocks, so it belongs on one of the runtime's blocking threads.
pub(crate) struct ZstdReader<R> {
    source: R,
    context: DCtx<'static>,
    is_within_frame: bool,
    reservation: Option<Arc<Reservation>>,
    reserved: usize,
}

impl<R> ZstdReader<R> {
    pub fn new(source: R, reservation: Option<Arc<Reservation>>) -> Self {
        Self { source, context: DCtx::create(), is_within_frame: false, reservation, reserved: 0 }
    }

    /// The step that allocates a window touches only a block or two of it, so it is in time to ask after that step.
    fn reserve_window(&mut self) -> Result<()> {
        let missing = self.context.sizeof().saturating_sub(self.reserved);
        let Some(reservation) = self.reservation.as_ref().filter(|_| missing > 0) else { return Ok(()) };
        let answer = Handle::current().block_on(timeout(MEMORY_WAIT, reservation.grow(missing as u64)));
        let answer = answer.map_err(|_| Error::unavailable("no memory came free to unpack it (--memory-budget)"))?;
        answer.map_err(short_of_memory)?;
        self.reserved += missing;
        Ok(())
    }
}

impl<R: BufRead> Read for ZstdReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut output = OutBuffer::around(buffer);
        while output.pos() == 0 && output.capacity() > 0 {
            let mut input = InBuffer::around(self.source.fill_buf()?);
            let is_at_end = input.src.is_empty();
            if is_at_end && !self.is_within_frame {
                break;
            }
            let step = self.context.decompress_stream(&mut output, &mut input);
            self.is_within_frame = step.map_err(|code| io::Error::other(get_error_name(code)))? > 0;
            let consumed = input.pos();
            self.source.consume(consumed);
            self.reserve_window().map_err(io::Error::other)?;
            if is_at_end && self.is_within_frame && output.pos() == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a zstd frame is cut short"));
            }
        }
        Ok(output.pos())
    }
}

pub(crate) fn short_of_memory(shortage: Shortage) -> Error {
    let kind = match shortage {
        Shortage::Revoked => ErrorKind::Unavailable,
        Shortage::NoRoom { .. } => ErrorKind::TooLarge,
    };
    Error::new(kind, shortage.to_string())
}
