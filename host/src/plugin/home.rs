//! Which thread of the fast lane a plugin lives on.
//!
//! Its queues, its brief reconciles and its connections share that thread, so none of them has to wake another.

use std::sync::Arc;

use tokio::runtime::Handle;

use crate::cluster::Client;

/// Each plugin holds its own for as long as it is in the folder.
pub struct Home {
    pub runtime: Handle,
    pub client: Client,
}

pub struct Homes(Vec<Arc<Home>>);

impl Homes {
    pub fn new(runtimes: &[Handle], client: &Client) -> anyhow::Result<Self> {
        let home = |runtime: &Handle| Ok(Arc::new(Home { runtime: runtime.clone(), client: client.near(runtime)? }));
        runtimes.iter().map(home).collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn least_crowded(&self) -> Arc<Home> {
        self.0.iter().min_by_key(|home| Arc::strong_count(home)).expect("the fast lane has a thread").clone()
    }
}
