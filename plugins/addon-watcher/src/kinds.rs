//! The custom kinds that the plugin reads. Fields are untyped where one odd object must not fail a whole cluster.

use bulkhead_sdk::prelude::*;
use serde_json::Value;

#[derive(Deserialize)]
pub struct AddOn {
    pub metadata: ObjectMeta,
}
resource!(AddOn, "addon.open-cluster-management.io/v1alpha1", "ManagedClusterAddOn", "managedclusteraddons");

#[derive(Deserialize)]
pub struct Work {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}
resource!(Work, "work.open-cluster-management.io/v1", "ManifestWork", "manifestworks");

impl Work {
    pub fn manifests(&self) -> impl Iterator<Item = &Value> {
        self.spec["workload"]["manifests"].as_array().into_iter().flatten()
    }
}

#[derive(Deserialize)]
pub struct MultiClusterHub {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}
resource!(MultiClusterHub, "operator.open-cluster-management.io/v1", "MultiClusterHub", "multiclusterhubs");

impl MultiClusterHub {
    pub const FIELDS: [&str; 1] = ["spec.networkPolicies.enabled"];

    pub fn has_network_policies(&self) -> bool {
        self.spec["networkPolicies"]["enabled"] == true
    }
}

#[derive(Deserialize)]
pub struct HostedCluster {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}
resource!(HostedCluster, "hypershift.openshift.io/v1beta1", "HostedCluster", "hostedclusters");

impl HostedCluster {
    pub const FIELDS: [&str; 1] = ["spec.clusterID"];

    pub fn cluster_id(&self) -> &str {
        self.spec["clusterID"].as_str().unwrap_or_default()
    }
}

#[derive(Deserialize)]
pub struct ServiceMonitor {
    pub metadata: ObjectMeta,
}
resource!(ServiceMonitor, "monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors");

impl ServiceMonitor {
    pub const FIELDS: [&str; 2] = ["metadata.generation", "metadata.ownerReferences.apiVersion"];

    pub fn is_owned_by_hypershift(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.group() == "hypershift.openshift.io")
    }
}
