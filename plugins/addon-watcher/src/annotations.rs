//! From a cluster's inputs to the annotations of its add-on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;
use sha2::{Digest, Sha256};

use crate::kinds::{HostedCluster, MultiClusterHub, ServiceMonitor};
use crate::settings::ConfigMapName;

pub const INPUTS: &str = "addon-watcher.bulkhead.dev/inputs";
pub const LAST_SEEN: &str = "addon-watcher.bulkhead.dev/last-seen";

/// The objects that were found for one cluster, in any order and possibly more than once.
#[derive(Default)]
pub struct Inputs {
    pub secrets: Vec<Metadata<Secret>>,
    /// The sticky ones too.
    pub config_maps: Vec<Metadata<ConfigMap>>,
    pub hubs: Vec<MultiClusterHub>,
    pub hosted_clusters: Vec<HostedCluster>,
    pub monitors: Vec<ServiceMonitor>,
}

impl Inputs {
    /// The annotations that the add-on does not have as it should. `None` removes one.
    pub fn changes(&self, addon: &ObjectMeta, sticky: &[ConfigMapName]) -> BTreeMap<&'static str, Option<String>> {
        let digest = format!("sha256:{:x}", Sha256::digest(self.listing(sticky)));
        let last_seen = self.last_seen(sticky, addon.annotation(LAST_SEEN).unwrap_or_default());
        let wanted = [(INPUTS, Some(digest)), (LAST_SEEN, last_seen)];
        wanted.into_iter().filter(|(name, value)| addon.annotation(name) != value.as_deref()).collect()
    }

    /// The text behind the digest. Changing its form has every cluster of every hub rendered again.
    fn listing(&self, sticky: &[ConfigMapName]) -> String {
        let is_sticky = |map: &Metadata<ConfigMap>| sticky.iter().any(|name| name.0 == map.key());
        let mut lines = BTreeSet::new();
        lines.extend(self.secrets.iter().map(|secret| line(secret, revision(&secret.metadata))));
        for map in self.config_maps.iter().filter(|map| !is_sticky(map)) {
            lines.insert(line(map, revision(&map.metadata)));
        }
        lines.extend(self.hubs.iter().filter(|hub| hub.has_network_policies()).map(|hub| line(hub, true)));
        lines.extend(self.hosted_clusters.iter().map(|hosted| line(hosted, hosted.cluster_id())));
        for monitor in self.monitors.iter().filter(|monitor| monitor.is_owned_by_hypershift()) {
            let ObjectMeta { uid, generation, .. } = &monitor.metadata;
            lines.insert(line(monitor, format_args!("{uid}:{}", generation.unwrap_or_default())));
        }
        lines.into_iter().collect()
    }

    /// A deleted sticky ConfigMap keeps its entry: a render would create it again, even during an uninstall.
    fn last_seen(&self, sticky: &[ConfigMapName], before: &str) -> Option<String> {
        let entry = |ConfigMapName(key): &ConfigMapName| {
            let prefix = format!("{key}=");
            match self.config_maps.iter().find(|map| map.key() == *key) {
                Some(map) => Some(prefix + &revision(&map.metadata)),
                None => before.split(',').find(|entry| entry.starts_with(&prefix)).map(str::to_owned),
            }
        };
        let entries: BTreeSet<_> = sticky.iter().filter_map(entry).collect();
        (!entries.is_empty()).then(|| Vec::from_iter(entries).join(","))
    }
}

fn line<T: Resource>(object: &T, token: impl Display) -> String {
    format!("{}/{}={token}\n", T::resource_type().kind.kind, object.key())
}

/// Stands in for the data, which the plugin never sees.
fn revision(object: &ObjectMeta) -> String {
    format!("{}:{}", object.uid, object.resource_version)
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    const NOTHING: &str = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

    fn object<T: DeserializeOwned>(name: &str, mut fields: Value) -> T {
        for (field, value) in [("namespace", "ns"), ("name", name), ("uid", "u"), ("resourceVersion", "7")] {
            fields["metadata"][field] = value.into();
        }
        serde_json::from_value(fields).unwrap()
    }

    fn objects<T: DeserializeOwned>(names: &[&str]) -> Vec<T> {
        names.iter().map(|name| object(name, json!({}))).collect()
    }

    fn sticky(names: &[&str]) -> Vec<ConfigMapName> {
        names.iter().map(|name| ConfigMapName(Key::new("ns", *name))).collect()
    }

    fn addon(annotations: Value) -> ObjectMeta {
        serde_json::from_value(json!({"annotations": annotations})).unwrap()
    }

    #[test]
    fn each_input_is_listed_once_in_the_order_of_its_bytes() {
        let inputs =
            Inputs { secrets: objects(&["a", "a-b", "a"]), config_maps: objects(&["z", "a"]), ..Inputs::default() };
        let expected = "ConfigMap/ns/a=u:7\nConfigMap/ns/z=u:7\nSecret/ns/a-b=u:7\nSecret/ns/a=u:7\n";
        assert_eq!(inputs.listing(&[]), expected);
    }

    #[test]
    fn a_hub_counts_only_while_its_network_policies_are_exactly_true() {
        let hub = |name, enabled: Value| object(name, json!({"spec": {"networkPolicies": {"enabled": enabled}}}));
        let hubs =
            vec![hub("on", json!(true)), hub("off", json!(false)), hub("text", json!("true")), object("a", json!({}))];
        assert_eq!(Inputs { hubs, ..Inputs::default() }.listing(&[]), "MultiClusterHub/ns/on=true\n");
    }

    #[test]
    fn a_hosted_cluster_counts_with_or_without_its_id() {
        let hosted_clusters = vec![object("a", json!({"spec": {"clusterID": "id"}})), object("b", json!({}))];
        let listing = Inputs { hosted_clusters, ..Inputs::default() }.listing(&[]);
        assert_eq!(listing, "HostedCluster/ns/a=id\nHostedCluster/ns/b=\n");
    }

    #[test]
    fn a_monitor_counts_by_generation_if_any_owner_is_hypershifts() {
        let monitor = |name, owner: &str| {
            let owners = json!([{"apiVersion": "v1"}, {"apiVersion": owner}]);
            object(name, json!({"metadata": {"generation": 3, "ownerReferences": owners}}))
        };
        let monitors = vec![monitor("a", "hypershift.openshift.io/v9"), monitor("b", "x.hypershift.openshift.io/v1")];
        assert_eq!(Inputs { monitors, ..Inputs::default() }.listing(&[]), "ServiceMonitor/ns/a=u:3\n");
    }

    #[test]
    fn a_sticky_config_map_stays_out_of_the_digest_but_a_secret_of_its_name_does_not() {
        let inputs = Inputs { secrets: objects(&["a"]), config_maps: objects(&["a"]), ..Inputs::default() };
        assert_eq!(inputs.listing(&sticky(&["a"])), "Secret/ns/a=u:7\n");
    }

    #[test]
    fn a_missing_sticky_config_map_keeps_its_entry_and_strangers_lose_theirs() {
        let inputs = Inputs { config_maps: objects(&["a"]), ..Inputs::default() };
        let before = "ns/a=old:1,ns/a-gone=g:2,ns/never-mind=s:3,rubbish";
        let last_seen = inputs.last_seen(&sticky(&["a", "a-gone", "never", "a"]), before);
        assert_eq!(last_seen.as_deref(), Some("ns/a-gone=g:2,ns/a=u:7"));
    }

    #[test]
    fn only_annotations_that_differ_are_changed() {
        let changes = |annotations| json!(Inputs::default().changes(&addon(annotations), &sticky(&["a"])));
        assert_eq!(changes(json!({"other": "kept"})), json!({INPUTS: NOTHING}));
        assert_eq!(changes(json!({INPUTS: "altered", LAST_SEEN: "ns/a=u:1"})), json!({INPUTS: NOTHING}));
        assert_eq!(changes(json!({INPUTS: NOTHING, LAST_SEEN: ""})), json!({LAST_SEEN: null}));
        assert_eq!(changes(json!({INPUTS: NOTHING})), json!({}));
    }
}
