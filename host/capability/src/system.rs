//! The `clock`, `random` and `verbosity` imports.

use serde::Serialize;

use crate::recording::Blob;
use crate::{Call, Scope, Session};
use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_telemetry::logging::{self, Level};

const MOST_RANDOM_BYTES: u32 = 65_536;

impl Session {
    /// In milliseconds since the Unix epoch.
    pub fn now(&mut self) -> Result<u64, Error> {
        self.call_sync("clock.now", &(), || Ok(jiff::Timestamp::now().as_millisecond().try_into().unwrap_or(0)))
    }

    pub fn random_bytes(&mut self, count: u32) -> Result<Vec<u8>, Error> {
        if count > MOST_RANDOM_BYTES {
            let message = format!("asked for {count} random bytes, and the limit is {MOST_RANDOM_BYTES}");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let draw = || {
            let mut bytes = vec![0; count as usize];
            getrandom::fill(&mut bytes).map(|()| Blob(bytes)).map_err(|error| Error::new(ErrorKind::Other, error))
        };
        self.call_sync("random.bytes", &count, draw).map(|Blob(bytes)| bytes)
    }
}

#[derive(Serialize)]
pub struct GetVerbosity;

impl Call for GetVerbosity {
    const NAME: &'static str = "verbosity.get";
    type Reply = Level;

    async fn perform(self, scope: &mut Scope) -> Result<Level, Error> {
        scope.plugin.authorizer.require_verbosity().map(|()| logging::level())
    }
}

#[derive(Serialize)]
pub struct SetVerbosity(pub Level);

impl Call for SetVerbosity {
    const NAME: &'static str = "verbosity.set";
    type Reply = ();

    async fn perform(self, scope: &mut Scope) -> Result<(), Error> {
        scope.plugin.authorizer.require_verbosity().map(|()| logging::set_level(self.0))
    }
}
