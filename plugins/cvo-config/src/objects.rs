//! The three OpenShift kinds, with only the fields that the plugin reads.

use bulkhead_sdk::prelude::*;

#[derive(Deserialize)]
pub struct ClusterVersionOperator {
    pub metadata: ObjectMeta,
    spec: Option<OperatorSpec>,
    status: Option<OperatorStatus>,
}
resource!(
    ClusterVersionOperator,
    "operator.openshift.io/v1alpha1",
    "ClusterVersionOperator",
    "clusterversionoperators"
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OperatorSpec {
    operator_log_level: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OperatorStatus {
    observed_generation: Option<i64>,
}

impl ClusterVersionOperator {
    /// The level that the spec asks for; empty if it has none.
    pub fn log_level(&self) -> &str {
        self.spec.as_ref().and_then(|spec| spec.operator_log_level.as_deref()).unwrap_or_default()
    }

    /// The generation, if the status is behind it. A status that is ahead stays: the CRD does not let it fall.
    pub fn unobserved_generation(&self) -> Option<i64> {
        let observed = self.status.as_ref().and_then(|status| status.observed_generation).unwrap_or(0);
        self.metadata.generation.filter(|generation| *generation > observed)
    }
}

#[derive(Deserialize)]
pub struct FeatureGate {
    metadata: ObjectMeta,
    status: Option<GateStatus>,
}
resource!(FeatureGate, "config.openshift.io/v1", "FeatureGate", "featuregates");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GateStatus {
    feature_gates: Option<Vec<ReleaseGates>>,
}

#[derive(Deserialize)]
struct ReleaseGates {
    version: Option<String>,
    enabled: Option<Vec<Feature>>,
    disabled: Option<Vec<Feature>>,
}

#[derive(Deserialize)]
struct Feature {
    name: Option<String>,
}

impl FeatureGate {
    /// Whether the status turns a feature on for exactly this release. Listed both ways, it is off.
    pub fn enables(&self, feature: &str, release: &str) -> bool {
        let lists = |list: &Option<Vec<Feature>>| list.iter().flatten().any(|it| it.name.as_deref() == Some(feature));
        let mut releases = self.status.iter().flat_map(|status| &status.feature_gates).flatten();
        releases
            .find(|gates| gates.version.as_deref() == Some(release))
            .is_some_and(|gates| lists(&gates.enabled) && !lists(&gates.disabled))
    }
}

#[derive(Deserialize)]
pub struct ClusterVersion {
    metadata: ObjectMeta,
    status: Option<VersionStatus>,
}
resource!(ClusterVersion, "config.openshift.io/v1", "ClusterVersion", "clusterversions");

#[derive(Deserialize)]
struct VersionStatus {
    desired: Option<Release>,
}

#[derive(Deserialize)]
struct Release {
    version: Option<String>,
}

impl ClusterVersion {
    /// The release that the cluster runs or is moving to.
    pub fn release(&self) -> Option<&str> {
        self.status.as_ref()?.desired.as_ref()?.version.as_deref().filter(|version| !version.is_empty())
    }
}
