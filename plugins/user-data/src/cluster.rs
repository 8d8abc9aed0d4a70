//! The parts of a `HostedCluster` that matter here.

use bulkhead_sdk::prelude::*;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::pool::{KARPENTER, Pool};

/// What the watch keeps. A field that is missing here reads as unset.
pub const FIELDS: [&str; 17] = [
    "metadata.annotations[hypershift.openshift.io/control-plane-operator-image]",
    "metadata.deletionTimestamp",
    "spec.additionalTrustBundle",
    "spec.autoNode.provisionerConfig",
    "spec.configuration.image",
    "spec.configuration.proxy",
    "spec.controlPlaneRelease",
    "spec.imageContentSources",
    "spec.networking",
    "spec.pausedUntil",
    "spec.platform.aws",
    "spec.platform.type",
    "spec.pullSecret",
    "spec.release",
    "spec.services",
    "status.ignitionEndpoint",
    "status.kubeconfig",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HostedCluster {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}
resource!(HostedCluster, "hypershift.openshift.io/v1beta1", "HostedCluster", "hostedclusters");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub additional_trust_bundle: Option<Named>,
    auto_node: Value,
    pub configuration: Configuration,
    pub control_plane_release: Release,
    pub image_content_sources: Vec<IgnoredAny>,
    pub networking: Networking,
    paused_until: String,
    platform: Platform,
    pub pull_secret: Named,
    pub release: Release,
    services: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub ignition_endpoint: String,
    pub kubeconfig: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Release {
    pub image: String,
}

/// Both are hashed whole, with any field that a later HyperShift adds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub image: Value,
    pub proxy: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Networking {
    pub api_server: ApiServer,
    pub cluster_network: Vec<Network>,
    pub machine_network: Vec<Network>,
    pub service_network: Vec<Network>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiServer {
    pub advertise_address: String,
    pub port: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Network {
    pub cidr: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    r#type: String,
    aws: Option<Aws>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aws {
    endpoint_access: String,
    region: String,
}

impl HostedCluster {
    pub fn uses_karpenter(&self) -> bool {
        let provisioner = &self.spec.auto_node["provisionerConfig"];
        let platform = &self.spec.platform;
        provisioner["name"] == "Karpenter"
            && provisioner["karpenter"]["platform"] == "AWS"
            && platform.r#type == "AWS"
            && platform.aws.is_some()
    }

    /// While nothing may be written for the cluster: when to look at it again.
    pub fn hands_off(&self, now: Timestamp) -> Option<Action> {
        if self.metadata.is_deleting() || matches!(&*self.spec.paused_until, "true" | "True") {
            return Some(Action::Done);
        }
        let until = self.spec.paused_until.parse::<Timestamp>().ok().filter(|until| *until > now)?;
        Some(Action::RequeueAfter(until.duration_since(now).unsigned_abs()))
    }

    pub fn control_plane_namespace(&self) -> String {
        format!("{}-{}", self.namespace(), self.metadata.name).replace('.', "-")
    }

    /// The node pool as annotations and the ignition server name it.
    pub fn pool_reference(&self, pool: &Pool) -> String {
        format!("{}/{}", self.namespace(), pool.name())
    }

    /// The node pool as the karpenter-operator selects it, up to HyperShift 4.21.
    pub fn pool_label(&self) -> String {
        format!("{}-{KARPENTER}", self.metadata.name)
    }

    pub fn region(&self) -> &str {
        self.spec.platform.aws.as_ref().map_or("", |aws| &aws.region)
    }

    /// Whether nodes reach the API server through a private link.
    pub fn is_private(&self) -> bool {
        self.spec
            .platform
            .aws
            .as_ref()
            .is_some_and(|aws| matches!(&*aws.endpoint_access, "Private" | "PublicAndPrivate"))
    }

    pub fn api_has_load_balancer(&self) -> bool {
        let api = self.spec.services.iter().find(|item| item["service"] == "APIServer");
        api.is_some_and(|api| api["servicePublishingStrategy"]["type"] == "LoadBalancer")
    }

    /// A field of `spec.configuration.proxy`, unless it is empty.
    pub fn proxy(&self, field: &str) -> Option<&str> {
        self.spec.configuration.proxy[field].as_str().filter(|value| !value.is_empty())
    }

    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::fixture::{cluster, now};

    #[test]
    fn karpenter_and_the_cluster_must_both_be_on_aws() {
        assert!(cluster(json!({})).uses_karpenter());
        for spec in [
            json!({"autoNode": null}),
            json!({"autoNode": {"provisionerConfig": {"name": "Other"}}}),
            json!({"autoNode": {"provisionerConfig": {"karpenter": null}}}),
            json!({"autoNode": {"provisionerConfig": {"karpenter": {"platform": "Azure"}}}}),
            json!({"platform": {"type": "None"}}),
            json!({"platform": {"aws": null}}),
        ] {
            assert!(!cluster(json!({"spec": spec})).uses_karpenter(), "{spec}");
        }
    }

    #[test]
    fn a_pause_holds_until_its_time() {
        for (until, action) in [
            ("true", Some(Action::Done)),
            ("True", Some(Action::Done)),
            ("2030-01-01T02:01:00.5+02:00", Some(Action::RequeueAfter(Duration::from_secs(60)))),
            ("2030-01-01T00:00:00Z", None),
            ("False", None),
            ("2031-01-01T00:00:00 or so", None),
        ] {
            assert_eq!(cluster(json!({"spec": {"pausedUntil": until}})).hands_off(now()), action, "{until}");
        }
    }

    #[test]
    fn a_cluster_that_is_being_deleted_is_left_alone() {
        let deleting = cluster(json!({"metadata": {"deletionTimestamp": "2029-01-01T00:00:00Z"}}));
        assert_eq!(deleting.hands_off(now()), Some(Action::Done));
    }

    #[test]
    fn dots_in_a_name_become_hyphens_only_in_the_namespace() {
        let dotted = cluster(json!({"metadata": {"name": "eu.shop"}}));
        assert_eq!(dotted.control_plane_namespace(), "fleet-eu-shop");
        assert_eq!(dotted.pool_label(), "eu.shop-karpenter");
    }
}
