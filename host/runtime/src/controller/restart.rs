//! A controller whose caches outgrow their limit lets go of all that it holds, and starts afresh a while later.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bulkhead_budget::Charge;
use tokio::time::{Instant, sleep};

use super::watches::Watches;
use super::{Controller, Owner};

/// Each attempt lists its caches again, up to their limit.
const FIRST_DELAY: Duration = Duration::from_secs(30);
const LONGEST_DELAY: Duration = Duration::from_secs(900);

impl Controller {
    pub(super) async fn restart_when_stopped(this: Weak<Self>, owner: Owner) {
        let mut rerun = owner.rerun.subscribe();
        let mut delay = Duration::ZERO;
        let mut started = Instant::now();
        while let Some(reader) = this.upgrade().map(|controller| controller.reader()) {
            tokio::select! {
                () = reader.stopped() => {}
                _ = rerun.changed() => {
                    this.upgrade().iter().for_each(|controller| controller.schedule.rerun());
                    continue;
                }
            }
            let Some(controller) = this.upgrade() else { return };
            if started.elapsed() > LONGEST_DELAY {
                delay = Duration::ZERO;
            }
            delay = (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
            let label = controller.schedule.metrics.label.as_str();
            tracing::error!(controller = label, reason = reader.stop_reason(), retry_in = ?delay, "controller stopped");
            *controller.watches.write() = Watches::default();
            controller.interrupt_events();
            controller.forget_keys();
            let lost_keys = reader.account.offload(move || controller.schedule.clear(&controller.spec.keys)).await;

            sleep(delay).await;
            let Some(controller) = this.upgrade() else { return };
            controller.start_afresh(&owner);
            started = Instant::now();
            // As after a restart of the host, whoever enqueued them has to do so again.
            if lost_keys {
                owner.rerun.send_replace(());
            }
        }
    }

    fn start_afresh(self: &Arc<Self>, owner: &Owner) {
        let reader = owner.new_reader();
        self.schedule.count_in(Charge::of(&reader));
        self.history.lock().count_in(Charge::of(&reader));
        // With no reason to stop and no watch to wait for, it would be ready.
        self.start_watches(&reader);
        *self.reader.lock() = reader;
        self.schedule.rerun();
    }
}
