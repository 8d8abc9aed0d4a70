//! All of the host's caches: one for each distinct spec, for as long as anyone subscribes to it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::watcher::{ListSlots, Watcher};
use super::{CacheSpec, Client, Store, Subscriber, Subscription};
use bulkhead_telemetry::metrics::METRICS;

/// A cache outlives its last subscriber by up to twice this, so that a reloaded plugin finds it still filled.
const LINGER: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Caches {
    client: Client,
    stores: Arc<Mutex<HashMap<CacheSpec, Arc<Store>>>>,
    list_slots: Arc<ListSlots>,
}

impl Caches {
    pub(super) fn new(client: Client) -> Self {
        Self { client, stores: Arc::default(), list_slots: Arc::default() }
    }

    /// Subscribes to the cache of this spec, and starts its watch if there is none.
    pub fn subscribe(&self, spec: CacheSpec, subscriber: Arc<dyn Subscriber>) -> Subscription {
        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(&spec) {
            // From here on it has a reader, and so is not evicted.
            let _reading = store.memory.read_by(subscriber.reader());
            if !store.memory.evicted().is_cancelled() {
                return store.subscribe(subscriber);
            }
        }
        let alike = stores.values().find(|it| it.spec.resource == spec.resource && it.spec.shape == spec.shape);
        let shared = alike.map(|store| store.shared_objects()).unwrap_or_default();
        let account = &subscriber.reader().account;
        let list_slots = self.list_slots.of(account.usage.plugin(), &spec.resource);
        let store = Store::new(spec.clone(), shared, account);
        let subscription = store.subscribe(subscriber);
        stores.insert(spec, store.clone());
        self.client.runtime().spawn(self.clone().run_watcher(store, list_slots));
        subscription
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

    /// However the watcher ends, the cache's readers are told, and subscribe to a new one.
    async fn run_watcher(self, store: Arc<Store>, list_slots: Arc<Semaphore>) {
        tracing::debug!(watch = %store.spec, "watch started");
        tokio::select! {
            biased;
            () = store.memory.evicted().cancelled() => {}
            ended = AssertUnwindSafe(Watcher::new(&self.client, &store, &list_slots).run()).catch_unwind() => {
                if ended.is_err() {
                    tracing::error!(watch = %store.spec, "the host failed in a watch, and starts it again");
                    METRICS.watch_errors.with_label_values(&[store.spec.resource.to_string()]).inc();
                }
            }
            () = self.remove_when_unused(&store) => {}
        }
        remove(&mut self.stores.lock(), &store);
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
                return remove(&mut stores, store);
            }
            was_unused = unused;
        }
    }
}

/// An evicted cache may have been replaced already.
fn remove(stores: &mut HashMap<CacheSpec, Arc<Store>>, store: &Store) {
    if stores.get(&store.spec).is_some_and(|held| std::ptr::eq(&**held, store)) {
        stores.remove(&store.spec);
    }
}
