//! Another cluster, as the controllers of one plugin know it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Access;
use super::watches::ClusterId;
use crate::cluster::{Availability, Cluster, Error};

pub struct RemoteCluster {
    /// Such as `fleet/east`.
    pub name: String,
    pub cluster: Arc<Cluster>,
    pub(super) id: ClusterId,
    pub(super) access: Arc<dyn Access>,
    /// When the plugin last wrote there, by the name of the kind.
    pub(super) written: Mutex<HashMap<String, Instant>>,
    is_closed: AtomicBool,
}

impl RemoteCluster {
    pub fn new(name: String, cluster: Arc<Cluster>, access: Arc<dyn Access>) -> Arc<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let id = OPENED.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { name, cluster, id, access, written: Mutex::default(), is_closed: AtomicBool::new(false) })
    }

    /// From now on no controller starts a watch there.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    /// What a call gets once it is closed.
    pub fn closed() -> Error {
        Availability::closed()
    }
}

pub(super) fn id_of(remote: Option<&Arc<RemoteCluster>>) -> Option<ClusterId> {
    remote.map(|remote| remote.id)
}
