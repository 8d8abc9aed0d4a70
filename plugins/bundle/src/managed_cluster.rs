//! The hub's record of a management cluster. Deleting it detaches that cluster.

use bulkhead_sdk::prelude::*;

#[derive(Deserialize)]
struct ManagedCluster {
    metadata: ObjectMeta,
}
resource!(ManagedCluster, "cluster.open-cluster-management.io/v1", "ManagedCluster", "managedclusters");

/// Keeps only the deletion time, so that a change of a cluster's status runs none of its owners.
pub fn watch() -> Watch {
    Watch::of::<ManagedCluster>().keep(["metadata.deletionTimestamp"]).optional()
}

/// Whether the hub is deleting this cluster's works, and waits until it finds none.
///
/// The cache is enough: the hub also deletes a work that was created while the cache lagged.
pub fn is_detaching(cx: &Context, name: &str) -> Result<bool, ApiError> {
    let cluster = cx.cache::<ManagedCluster>().get(&Key::named(name))?;
    Ok(cluster.is_some_and(|cluster| cluster.metadata.is_deleting()))
}
