//! Two ways for concurrent askers to share work. Neither keeps anything once they have left.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use crate::{Result, digest::Key};

/// One value per key, for as long as somebody holds it.
struct Held<T>(Mutex<HashMap<Key, Weak<T>>>);

impl<T> Held<T> {
    fn get_or(&self, key: Key, usable: impl FnOnce(&T) -> bool, make: impl FnOnce() -> T) -> Arc<T> {
        let mut held = self.0.lock();
        held.get(&key).and_then(Weak::upgrade).filter(|value| usable(value)).unwrap_or_else(|| {
            held.retain(|_, value| value.strong_count() > 0);
            let value = Arc::new(make());
            held.insert(key, Arc::downgrade(&value));
            value
        })
    }
}

/// Runs a job once for all who ask while it runs. Whoever asks later runs it anew, so a failure is not remembered.
pub(crate) struct Flights<T>(Held<OnceCell<Result<T>>>);

impl<T: Clone> Flights<T> {
    pub fn new() -> Self {
        Self(Held(Mutex::default()))
    }

    pub async fn join(&self, key: Key, job: impl Future<Output = Result<T>>) -> Result<T> {
        let flight = self.0.get_or(key, |flight| !flight.initialized(), OnceCell::new);
        flight.get_or_init(|| job).await.clone()
    }
}

/// Lets a fixed number in at a time for each key, in order of arrival.
pub(crate) struct Gates {
    gates: Held<Semaphore>,
    width: usize,
}

impl Gates {
    pub fn new(width: usize) -> Self {
        Self { gates: Held(Mutex::default()), width }
    }

    pub async fn enter(&self, key: Key) -> OwnedSemaphorePermit {
        let gate = self.gates.get_or(key, |_| true, || Semaphore::new(self.width));
        gate.acquire_owned().await.expect("a gate is never closed")
    }
}
