//! Which thread of the fast lane a plugin lives on.
//!
//! Its queues, its brief reconciles and its connections share that thread, so none of them has to wake another.

use std::sync::Arc;

use tokio::runtime::Handle;

use bulkhead_runtime::cluster::Client;

/// Each plugin holds its own for as long as it is in the folder.
pub struct FastThread {
    pub runtime: Handle,
    pub client: Client,
}

pub struct FastThreads(Vec<Arc<FastThread>>);

impl FastThreads {
    pub fn new(runtimes: &[Handle], client: &Client) -> Self {
        let thread = |runtime: &Handle| Arc::new(FastThread { runtime: runtime.clone(), client: client.near(runtime) });
        Self(runtimes.iter().map(thread).collect())
    }

    pub fn least_crowded(&self) -> Arc<FastThread> {
        self.0.iter().min_by_key(|thread| Arc::strong_count(thread)).expect("the fast lane has a thread").clone()
    }
}
