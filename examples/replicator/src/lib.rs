//! Keeps each labelled ConfigMap in every cluster of a fleet.
//!
//! Each cluster is one key. So a cluster that is down holds up no other, and one that comes back is put right in one run,
//! deletions included. No finalizer is needed, and so none can keep an original from going.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;

const FLEET_NAMESPACE: &str = "fleet";
const CLUSTER_LABEL: &str = "examples.bulkhead.dev/cluster";
const ORIGINAL_LABEL: &str = "examples.bulkhead.dev/replicate";
const COPY_LABEL: &str = "examples.bulkhead.dev/replica";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

bulkhead_sdk::plugin!(describe);

fn describe(_: NoSettings) -> Result<Plugin> {
    let labelled = |label| Selector::new().is(label, "true");
    let clusters = Watch::clusters(FLEET_NAMESPACE).labels(labelled(CLUSTER_LABEL));
    let controller = Controller::of_watch("clusters", clusters, reconcile)
        .watch(Watch::of::<ConfigMap>().labels(labelled(ORIGINAL_LABEL)))
        .watch_remote(Watch::of::<ConfigMap>().labels(labelled(COPY_LABEL)))
        .may_remote::<ConfigMap>(&[Verb::Create, Verb::Patch, Verb::Delete])
        .concurrency(8);
    Ok(Plugin::new().controller(controller))
}

fn reconcile(cx: &Context, secret: Metadata<Secret>) -> Result<Action> {
    let Some(cluster) = cx.open_cluster(&secret.key())? else { return Ok(Action::Done) };
    let copies = cluster.cache::<Metadata<ConfigMap>>().all()?;
    let mut leftovers: BTreeMap<_, _> = copies.into_iter().map(|copy| (copy.key(), copy.metadata)).collect();

    // One ConfigMap that cannot be written must not keep the others from it.
    let mut results = Vec::new();
    for original in cx.cache::<ConfigMap>().all()? {
        let key = original.key();
        leftovers.remove(&key);
        results.push(replicate(&cluster, original).context(key));
    }
    for (key, copy) in leftovers {
        results.push(cluster.api::<ConfigMap>().delete(&copy).map(drop).context(key));
    }
    // Nothing that is watched would show that a missing namespace has been made.
    results.into_iter().collect::<Result<()>>().map_err(|error| error.retry_within(Duration::from_secs(10)))?;
    Ok(Action::Done)
}

fn replicate(cluster: &Context, original: ConfigMap) -> Result<()> {
    let wanted = copy_of(original);
    cluster.api().ensure(&wanted)?;
    // `ensure` leaves what others have added, but a copy is to have the original's keys and no more.
    if let Some(mut copy) = cluster.cache::<ConfigMap>().get(&wanted.key())? {
        cluster.api().edit(&mut copy, |copy| {
            copy.data.retain(|key, _| wanted.data.contains_key(key));
            copy.binary_data.retain(|key, _| wanted.binary_data.contains_key(key));
        })?;
    }
    Ok(())
}

/// It is never immutable, since it has to follow an original that is deleted and made anew.
fn copy_of(original: ConfigMap) -> ConfigMap {
    let mut metadata = ObjectMeta::of(&original.key());
    metadata.labels = original.metadata.labels;
    metadata.labels.remove(ORIGINAL_LABEL);
    metadata.labels.insert(COPY_LABEL.into(), "true".into());
    metadata.annotations = original.metadata.annotations;
    metadata.annotations.remove(LAST_APPLIED);
    ConfigMap { metadata, data: original.data, binary_data: original.binary_data, immutable: None }
}
