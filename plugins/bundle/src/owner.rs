//! The two kinds that users create, and the little in which they differ.

use std::borrow::Cow;

use bulkhead_sdk::ResourceType;
use bulkhead_sdk::prelude::*;
use serde::de::DeserializeOwned;

use crate::target::Target;

pub const API_VERSION: &str = "hcp.bulkhead.dev/v1alpha1";

const DNS_LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const DNS_SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

pub type Cluster = Owner<ClusterSpec>;
pub type NodePool = Owner<NodePoolSpec>;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(description = S::DESCRIPTION, bound = "S: Scope")]
pub struct Owner<S> {
    pub metadata: ObjectMeta,
    pub spec: S,
    #[serde(default, skip_serializing_if = "Status::is_empty")]
    pub status: Status,
}

/// A kind of owner, told by its spec.
pub trait Scope: Serialize + DeserializeOwned + JsonSchema + 'static {
    /// Names the controller, labels its works and starts the names of its contents.
    const NAME: &str;
    const KIND: &str;
    const PLURAL: &str;
    const DESCRIPTION: &str;

    fn cluster(&self) -> ClusterOf<'_>;

    fn target(&self, owner_name: &str, hosted: &HostedCluster) -> Target;
}

/// Where an owner's placement comes from.
pub enum ClusterOf<'a> {
    Itself(&'a ClusterSpec),
    Named(&'a str),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The ManagedCluster that hosts the control plane; the hub has a namespace of that name. Nothing is mirrored while it is unset.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub management_cluster: Option<String>,
    /// The HostedCluster to mirror. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "hostedCluster is immutable"}]))]
    pub hosted_cluster: HostedCluster,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct HostedCluster {
    /// Its namespace on the management cluster, which its NodePools share.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,
}

impl Scope for ClusterSpec {
    const NAME: &str = "cluster";
    const KIND: &str = "Cluster";
    const PLURAL: &str = "clusters";
    const DESCRIPTION: &str = "Asks for a copy, on the hub, of one HyperShift HostedCluster.";

    fn cluster(&self) -> ClusterOf<'_> {
        ClusterOf::Itself(self)
    }

    fn target(&self, _: &str, hosted: &HostedCluster) -> Target {
        let HostedCluster { namespace, name } = hosted.clone();
        Target { kind: "HostedCluster", resource: "hostedclusters", namespace, name }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "spec is immutable"}]))]
pub struct NodePoolSpec {
    /// The name of its Cluster in this namespace.
    #[schemars(length(max = 63), regex(pattern = DNS_SUBDOMAIN))]
    pub cluster_name: String,
    /// The name of the NodePool to mirror, if it is not `HOSTEDCLUSTER-NAME`, with NAME this object's own.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub node_pool_name: Option<String>,
}

impl Scope for NodePoolSpec {
    const NAME: &str = "nodepool";
    const KIND: &str = "NodePool";
    const PLURAL: &str = "nodepools";
    const DESCRIPTION: &str = "Asks for a copy, on the hub, of one HyperShift NodePool.";

    fn cluster(&self) -> ClusterOf<'_> {
        ClusterOf::Named(&self.cluster_name)
    }

    fn target(&self, owner_name: &str, hosted: &HostedCluster) -> Target {
        let name = self.node_pool_name.clone().unwrap_or_else(|| format!("{}-{owner_name}", hosted.name));
        Target { kind: "NodePool", resource: "nodepools", namespace: hosted.namespace.clone(), name }
    }
}

#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Names this object's ManifestWork, from before that is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions::schema")]
    pub conditions: Vec<Condition>,
}

impl Status {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn work_key(&self) -> Option<Key> {
        self.bundle.as_ref().map(|bundle| Key::new(&bundle.namespace, &bundle.name))
    }
}

#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    /// The ManifestWork's namespace, which is named after the management cluster.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: String,
    /// The ManifestWork's name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,
    /// The ManifestWork's UID, absent until it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// How many times it has been replaced for want of an answer from the work agent. A good report resets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub stale_deletes: Option<i32>,
}

impl<S: Scope> Resource for Owner<S> {
    fn resource_type() -> ResourceType {
        ResourceType { kind: Kind::new(API_VERSION, S::KIND), plural: S::PLURAL.into() }
    }

    fn meta(&self) -> Cow<'_, ObjectMeta> {
        Cow::Borrowed(&self.metadata)
    }
}

impl Cluster {
    pub fn crd() -> Crd {
        finish_crd(
            Crd::of::<Self>()
                .short_names(["hcpcluster"])
                .column("Management", "string", ".spec.managementCluster")
                .column("HostedCluster", "string", ".spec.hostedCluster.name"),
        )
    }
}

impl NodePool {
    pub fn crd() -> Crd {
        finish_crd(
            Crd::of::<Self>().short_names(["hcpnodepool"]).column("Cluster", "string", ".spec.clusterName").column(
                "Management",
                "string",
                ".status.bundle.namespace",
            ),
        )
    }
}

fn finish_crd(crd: Crd) -> Crd {
    // An owner's name becomes a label value on its content.
    crd.max_name_length(63)
        .categories(["bulkhead"])
        .column("Ready", "string", r#".status.conditions[?(@.type=="BundleReady")].status"#)
        .column("Reason", "string", r#".status.conditions[?(@.type=="BundleReady")].reason"#)
        .wide_column("Bundle", "string", ".status.bundle.name")
        .column("Age", "date", ".metadata.creationTimestamp")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_pool_is_named_after_its_hosted_cluster_unless_it_says_otherwise() {
        let hosted = HostedCluster { namespace: "hosted".into(), name: "shop".into() };
        let name = |given: Option<&str>| {
            let spec = NodePoolSpec { cluster_name: "any".into(), node_pool_name: given.map(Into::into) };
            spec.target("spot", &hosted).name
        };
        assert_eq!(name(None), "shop-spot");
        assert_eq!(name(Some("older")), "older");
    }

    #[test]
    fn the_crds_add_no_defaults_and_keep_names_fit_for_labels() {
        for crd in [Cluster::crd().to_json(), NodePool::crd().to_json()] {
            let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            assert_eq!(schema["required"], json!(["spec"]));
            assert_eq!(schema["properties"]["metadata"]["properties"]["name"]["maxLength"], 63);
            assert!(!schema.to_string().contains(r#""default":"#), "{schema}");
        }
    }
}
