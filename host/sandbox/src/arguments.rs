//! How much a guest may pass to one host call.
//!
//! wasmtime copies a call's arguments before the host sees them, and traps if they take more than the store's "hostcall
//! fuel". For too long an argument to be an error instead, the fuel has to cover all of the guest's memory, and the
//! budget has to have room for the copy. [`memory`](crate::memory) sees to both.

use std::io;

use bulkhead_capability::Call;
use bulkhead_runtime::cluster::{Error, ErrorKind};
use serde::Serialize;

/// The API server takes no request of even half this size.
pub const LARGEST: usize = 8 << 20;

/// Goes by the call's JSON, as a recording has it, so that no call and no argument can be left out.
pub fn check<C: Call>(call: &C) -> Result<(), Error> {
    if fits(call) {
        return Ok(());
    }
    let message = format!("the arguments of {} are over the limit of {} MiB for one call", C::NAME, LARGEST >> 20);
    Err(Error::new(ErrorKind::LimitExceeded, message))
}

/// For a text that is copied again before its call is checked. What is left is still too long.
pub fn clip(text: &str) -> &str {
    &text[..text.ceil_char_boundary(LARGEST)]
}

fn fits(value: &impl Serialize) -> bool {
    struct Room(usize);
    impl io::Write for Room {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    serde_json::to_writer(Room(LARGEST), value).is_ok()
}
