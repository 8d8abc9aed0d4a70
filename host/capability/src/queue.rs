//! The `queue` import.

use std::time::Duration;

use serde::Serialize;

use crate::{Call, Scope};
use bulkhead_runtime::cluster::{Error, Key};

#[derive(Serialize)]
pub struct Enqueue {
    pub controller: String,
    pub key: Key,
    /// Left out unless set, so that it equals the same call in an older recording.
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub delay: Duration,
}

impl Call for Enqueue {
    const NAME: &'static str = "queue.enqueue";
    type Reply = ();

    async fn perform(self, Scope { plugin, .. }: &mut Scope) -> Result<(), Error> {
        let controller = plugin.controllers.iter().find(|controller| controller.spec.name == self.controller);
        let unknown = || Error::bad_request(format_args!("the plugin has no controller {:?}", self.controller));
        if self.key.name().is_empty() || !self.key.is_reasonable() {
            return Err(Error::bad_request("a key needs a name, and may have 1024 bytes in all"));
        }
        let controller = controller.ok_or_else(unknown)?;
        if controller.spec.receives_events && !controller.spec.keys.contains(&self.key) {
            return Err(Error::bad_request("a controller that receives events has only its one fixed key"));
        }
        controller.enqueue(&self.key, self.delay, plugin.limits.queued_keys.get() as usize)
    }
}
