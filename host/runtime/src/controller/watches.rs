//! A controller's watches, by cluster and by name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bulkhead_budget::Charge;
use tokio_util::task::AbortOnDropHandle;

use super::watch::Watch;

/// Stands for one cluster that was opened. None is used twice, so a Secret that names another cluster gets a new one.
pub(super) type ClusterId = u64;

pub(super) struct Supervised {
    pub watch: Arc<Watch>,
    pub _task: AbortOnDropHandle<()>,
}

pub(super) type ByName = BTreeMap<String, Supervised>;

#[derive(Default)]
pub(super) struct Watches {
    pub home: ByName,
    /// Of the other clusters that its keys have opened.
    pub remote: HashMap<ClusterId, RemoteWatches>,
}

pub(super) struct RemoteWatches {
    pub by_name: ByName,
    /// That of the connection.
    pub _memory: Charge,
}

impl Watches {
    /// Those of another cluster, or with none those at home.
    pub fn of(&self, cluster: Option<ClusterId>) -> &ByName {
        static NONE: ByName = ByName::new();
        cluster.map_or(&self.home, |id| self.remote.get(&id).map_or(&NONE, |remote| &remote.by_name))
    }

    pub fn of_mut(&mut self, cluster: Option<ClusterId>) -> Option<&mut ByName> {
        match cluster {
            None => Some(&mut self.home),
            Some(id) => self.remote.get_mut(&id).map(|remote| &mut remote.by_name),
        }
    }

    /// In all clusters.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Watch>> {
        let remote = self.remote.values().flat_map(|remote| remote.by_name.values());
        self.home.values().chain(remote).map(|it| &it.watch)
    }

    pub fn retain(&mut self, keep: impl Fn(&Watch) -> bool) {
        let remote = self.remote.values_mut().map(|remote| &mut remote.by_name);
        remote.chain([&mut self.home]).for_each(|watches| watches.retain(|_, it| keep(&it.watch)));
    }

    /// Ends all that runs have started.
    pub fn keep_only_declared_at_home(&mut self) {
        self.home.retain(|_, it| it.watch.declared);
        self.remote.clear();
    }
}
