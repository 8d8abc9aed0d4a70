//! What is watched, and how one cluster's inputs are read from it.
//!
//! Every read is also a trigger. So each is as narrow as it can be: that is what keeps an event from running the
//! add-ons that it does not concern.

use std::collections::BTreeSet;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;

use crate::annotations::Inputs;
use crate::kinds::{HostedCluster, MultiClusterHub, ServiceMonitor, Work};
use crate::reference::{Reference, manifest_fields, references};
use crate::settings::Settings;

const ADDON_LABEL: &str = "open-cluster-management.io/addon-name";
/// In hosted mode a work lies in the hosting cluster's namespace, and this label names the cluster that it is for.
const CLUSTER_LABEL: &str = "open-cluster-management.io/addon-namespace";
const BY_CLUSTER_LABEL: &str = "cluster";
/// The ServiceMonitors of a hosted control plane that the add-on is rendered from. Each name has its own watch.
const MONITORS: [&str; 2] = ["etcd", "kube-apiserver"];

pub fn watches(settings: &Settings) -> impl Iterator<Item = Watch> + use<> {
    let works = Watch::of::<Work>()
        .labels(Selector::new().is(ADDON_LABEL, &settings.addon_name))
        .keep(manifest_fields(settings).into_iter().chain([cluster_label_field()]))
        .index(BY_CLUSTER_LABEL, &cluster_label_field());
    let monitors = MONITORS.map(|name| Watch::of::<ServiceMonitor>().named(name).only(name));
    let custom_kinds = [
        works,
        Watch::of::<MultiClusterHub>().keep(MultiClusterHub::FIELDS),
        Watch::of::<HostedCluster>().keep(HostedCluster::FIELDS),
    ];
    let custom_kinds = custom_kinds.into_iter().chain(monitors.map(|watch| watch.keep(ServiceMonitor::FIELDS)));
    let core_kinds = [Watch::of::<Secret>(), Watch::of::<ConfigMap>()];
    core_kinds.into_iter().map(Watch::metadata_only).chain(custom_kinds.map(Watch::optional))
}

fn cluster_label_field() -> String {
    format!("metadata.labels[{CLUSTER_LABEL}]")
}

/// Reads all inputs of the cluster with this namespace, or fails as a whole.
pub fn read(cx: &Context, settings: &Settings, cluster: &str) -> Result<Inputs> {
    let secrets = cx.cache::<Metadata<Secret>>();
    let config_maps = cx.cache::<Metadata<ConfigMap>>();
    let mut inputs = Inputs {
        secrets: secrets.query().namespace(cluster).fetch()?,
        config_maps: config_maps.query().namespace(cluster).fetch()?,
        hubs: cx.cache().all()?,
        ..Inputs::default()
    };

    let works = works_of(cx, cluster)?;
    let mut named: BTreeSet<_> =
        works.iter().flat_map(Work::manifests).flat_map(|manifest| references(manifest, settings)).collect();
    let is_hub = cluster == settings.hub_cluster;
    let hub_maps = settings.hub_config_maps.iter().filter(|_| is_hub);
    let configured = settings.global_config_maps.iter().chain(&settings.sticky_config_maps).chain(hub_maps);
    named.extend(configured.map(|name| Reference::ConfigMap(name.0.clone())));
    for reference in &named {
        match reference {
            Reference::Secret(key) => inputs.secrets.extend(secrets.get(key)?),
            Reference::ConfigMap(key) => inputs.config_maps.extend(config_maps.get(key)?),
        }
    }

    if is_hub {
        inputs.hosted_clusters = cx.cache().all()?;
        for name in MONITORS {
            inputs.monitors.extend(cx.watch::<ServiceMonitor>(name).all()?);
        }
    }
    Ok(inputs)
}

fn works_of(cx: &Context, cluster: &str) -> Result<Vec<Work>> {
    let cache = cx.cache::<Work>();
    let mut works = cache.query().index(BY_CLUSTER_LABEL, cluster).fetch()?;
    // The rest of the namespace may be thousands of works that it hosts for other clusters.
    for unlabelled in [Selector::new().lacks(CLUSTER_LABEL), Selector::new().is(CLUSTER_LABEL, "")] {
        works.extend(cache.query().namespace(cluster).labels(&unlabelled).fetch()?);
    }
    Ok(works)
}
