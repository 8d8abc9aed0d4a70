//! Records a controller's trouble as Warning events, where the users of its objects will see them.
//!
//! They are the host's own requests, so a plugin needs no rule for them and cannot crowd them out.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bulkhead_capability::events::Emit;
use bulkhead_capability::{Authorizer, Rate};
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller::{Controller, Warning};

/// When a whole fleet of keys fails, the API server is likely to be in trouble itself.
const EVENTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(2).unwrap();
const BURST: Duration = Duration::from_secs(25);

/// One for each plugin.
pub(crate) struct Announcer {
    rate: Rate,
    is_failing: AtomicBool,
}

impl Default for Announcer {
    fn default() -> Self {
        Self { rate: Rate::new(EVENTS_PER_SECOND, BURST), is_failing: AtomicBool::new(false) }
    }
}

impl Announcer {
    pub async fn follow(&self, controller: &Controller, authorizer: &Authorizer) -> Infallible {
        if authorizer.dry_run {
            return std::future::pending().await;
        }
        loop {
            let Warning { objects, reason, message } = controller.next_warning().await;
            for (kind, key, uid) in objects {
                self.rate.take().await;
                let event =
                    Emit { kind, key, uid: Some(uid), warning: true, reason: reason.into(), message: message.clone() };
                let error = record(&event, authorizer).await.err();
                let was_failing = self.is_failing.swap(error.is_some(), Ordering::Relaxed);
                if let Some(Error { message: error, .. }) = error.filter(|_| !was_failing) {
                    tracing::warn!(plugin = &*authorizer.plugin, error, "cannot record a Warning event");
                }
            }
        }
    }
}

async fn record(event: &Emit, authorizer: &Authorizer) -> Result<(), Error> {
    let request =
        event.to_request(&event.new_name(jiff::Timestamp::now()), &format!("bulkhead/{}", authorizer.plugin))?;
    authorizer.cluster.client.send(request).await.map(drop)
}
