//! The labels, annotations and name prefixes that HyperShift and this plugin agree on.

pub const TOKEN_PREFIX: &str = "token-";
pub const USER_DATA_PREFIX: &str = "user-data-";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const BULKHEAD: &str = "bulkhead";

/// Marks a token Secret whose inputs were changed while the ignition server may have been rendering it.
pub const CHANGED_IN_PLACE: &str = "user-data.bulkhead.dev/changed-in-place";

pub const AMI: &str = "hypershift.openshift.io/ami";
pub const AMI_ARM64: &str = "hypershift.openshift.io/ami-arm64";
pub const CLUSTER: &str = "hypershift.openshift.io/cluster";
pub const CORE_CONFIG: &str = "hypershift.openshift.io/core-ignition-config";
pub const IGNITION_CONFIG: &str = "hypershift.openshift.io/ignition-config";
pub const MANAGED_BY_KARPENTER: &str = "hypershift.openshift.io/managed-by-karpenter";
pub const NODE_POOL: &str = "hypershift.openshift.io/nodePool";
pub const OPERATOR_IMAGE: &str = "hypershift.openshift.io/control-plane-operator-image";
pub const TOKEN_EXPIRY: &str = "hypershift.openshift.io/ignition-token-expiration-timestamp";
pub const TOKEN_TIME: &str = "hypershift.openshift.io/last-token-generation-time";
pub const TUNING_CONFIG: &str = "hypershift.openshift.io/nto-generated-machine-config";
pub const UPGRADE_TYPE: &str = "hypershift.openshift.io/node-pool-upgrade-type";

/// The label of an operator image that leaves the API proxy to whoever writes the token Secret.
pub const SKIPS_HAPROXY: &str = "io.openshift.hypershift.control-plane-operator-skips-haproxy";
