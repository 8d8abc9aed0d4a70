//! The `queue` import.

use serde::Serialize;

use crate::{Call, Scope};
use bulkhead_runtime::cluster::{Error, Key};

#[derive(Serialize)]
pub struct Enqueue {
    pub controller: String,
    pub key: Key,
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
        controller.ok_or_else(unknown)?.enqueue(&self.key, plugin.limits.queued_keys.get() as usize)
    }
}
