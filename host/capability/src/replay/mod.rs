//! Answers a plugin's calls from a recording, also once a changed build has left the recorded path.
//!
//! A call that was recorded gets its recorded answer. A write that was not is taken to succeed, since a fix nearly always
//! changes one. Any other call that was not recorded ends the replay: what a cluster or a server holds is never made up.

mod call;
mod changes;
mod predict;
mod progress;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::recording::{Answer, Entry};
use bulkhead_runtime::cluster::{Error, ErrorKind};
pub use call::ReplayedCall;
pub use changes::{ChangedWrite, changed_writes};
pub use progress::{Origin, Progress};

#[derive(Clone)]
pub struct Replay {
    progress: Arc<Mutex<Progress>>,
    /// The replay has nothing more to give.
    pub ended: CancellationToken,
}

impl Replay {
    /// `time` is when the recording was made.
    pub fn new(entries: Vec<Entry>, time: jiff::Timestamp) -> Self {
        Self { progress: Arc::new(Mutex::new(Progress::new(entries, time))), ended: CancellationToken::new() }
    }

    pub(crate) fn answer<T: DeserializeOwned>(&self, call: &str, arguments: &impl Serialize) -> Result<T, Error> {
        let asked = Entry::asking(call, arguments);
        let answer = if self.ended.is_cancelled() { None } else { self.progress.lock().answer(asked) };
        match answer {
            Some(Answer::Reply(reply)) => {
                serde_json::from_value(reply).map_err(|_| Error::new(ErrorKind::Other, "the recorded reply is damaged"))
            }
            Some(Answer::Error(error)) => Err(error),
            None => {
                self.ended.cancel();
                Err(Error::new(ErrorKind::Other, "the recording has no answer to this call"))
            }
        }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }
}
