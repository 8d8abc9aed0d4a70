//! Taking up the folder at once, for someone who knows that its files are whole and waits for them to run.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Slot, Supervisor};
use crate::scan;
use bulkhead_runtime::controller::Readiness;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

impl Supervisor {
    /// Returns once each plugin runs as the folder has it now or has been refused, with the cause of each refusal.
    pub async fn refresh(self: &Arc<Self>) -> Result<Vec<String>> {
        if let Some(folder) = &self.folder {
            let found = scan(folder)?;
            self.declare(|declared| declared.files = found);
        }
        while !self.slots.lock().values().all(Slot::has_settled) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(self.slots.lock().values().filter_map(|slot| Some(slot.refusal.as_ref()?.to_string())).collect())
    }
}

impl Slot {
    /// A controller that waits for something, such as a CRD, may do so for ever.
    fn has_settled(&self) -> bool {
        let mut controllers = self.running.iter().flat_map(|running| &running.environment.controllers);
        let is_starting = controllers.any(|controller| matches!(controller.readiness(), Readiness::Starting));
        self.attempted.is_some() && self.attempted == *self.declaration.borrow() && !is_starting
    }
}
