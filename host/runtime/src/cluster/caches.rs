//! All of the host's caches: one for each distinct spec, for as long as anyone subscribes to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::watcher::Watcher;
use super::{CacheSpec, Client, FieldPath, Store, Subscriber, Subscription};
use bulkhead_telemetry::metrics::METRICS;

/// A cache outlives its last subscriber by up to twice this, so that a reloaded plugin finds it still filled.
const LINGER: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Caches {
    client: Client,
    stores: Arc<Mutex<HashMap<CacheSpec, Arc<Store>>>>,
}

impl Caches {
    pub(super) fn new(client: Client) -> Self {
        Self { client, stores: Arc::default() }
    }

    /// Subscribes to the cache of this spec, and starts its watch if there is none.
    pub fn subscribe(&self, spec: CacheSpec, subscriber: Arc<dyn Subscriber>, indexes: Vec<FieldPath>) -> Subscription {
        let mut stores = self.stores.lock();
        let store = stores.entry(spec).or_insert_with_key(|spec| {
            let store = Store::new(spec.clone());
            self.client.runtime().spawn(self.clone().run_watcher(store.clone()));
            store
        });
        store.subscribe(subscriber, indexes)
    }

    pub fn all(&self) -> Vec<Arc<Store>> {
        self.stores.lock().values().cloned().collect()
    }

    /// Brings the metrics of the caches up to date.
    pub fn publish_sizes(&self) {
        let gauges = [&METRICS.caches, &METRICS.stale_caches, &METRICS.cache_objects, &METRICS.cache_bytes];
        gauges.iter().for_each(|gauge| gauge.reset());
        for store in self.all() {
            let (objects, bytes) = store.size();
            let stale = store.health().borrow().problem.is_some();
            for (gauge, value) in gauges.iter().zip([1, stale.into(), objects, bytes]) {
                gauge.with_label_values(&[store.spec.resource.to_string()]).add(value as i64);
            }
        }
    }

    async fn run_watcher(self, store: Arc<Store>) {
        tracing::debug!(watch = %store.spec, "watch started");
        tokio::select! {
            () = Watcher::new(&self.client, &store).run() => drop(self.stores.lock().remove(&store.spec)),
            () = self.remove_when_unused(&store) => {}
        }
        store.update_health(|health| health.ended = true);
        tracing::debug!(watch = %store.spec, "watch ended");
    }

    async fn remove_when_unused(&self, store: &Store) {
        let mut was_unused = false;
        loop {
            tokio::time::sleep(LINGER).await;
            let mut stores = self.stores.lock();
            let unused = !store.has_subscribers();
            if unused && was_unused {
                stores.remove(&store.spec);
                return;
            }
            was_unused = unused;
        }
    }
}
