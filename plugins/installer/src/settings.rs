//! The `config` of the plugin's settings file.

use std::collections::BTreeMap;

use bulkhead_sdk::names::{is_namespace, is_object_name};
use bulkhead_sdk::prelude::*;

/// Image references, by the key that names each in messages.
pub type ImageList = BTreeMap<String, String>;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The images to install, by a key of your choice. If set, even to `{}`, `imagesConfigMap` is not read.
    pub images: Option<ImageList>,
    /// The ConfigMap whose `data` lists the images.
    pub images_config_map: ImagesConfigMap,
    /// The Secret whose `.dockerconfigjson` has the registries' credentials.
    pub pull_secret: PullSecret,
    /// The existing namespace for the inventory and the transport ConfigMaps.
    pub namespace: String,
    /// The ClusterOperator to report on.
    pub cluster_operator: String,
    /// Values for the manifests' `${...}` variables.
    pub variables: BTreeMap<String, String>,
    /// Whether to take over objects that someone else created.
    pub adopt_existing: bool,
    /// Whether to delete objects that no provider ships any more.
    pub prune: bool,
    /// Whether to also set the ClusterOperator's `Available`, `Progressing` and `Degraded`. Switch it off where another
    /// controller sets them.
    pub summary_conditions: bool,
    /// The delay after a pass that met a problem or is waiting.
    #[schemars(range(min = 1))]
    pub retry_seconds: u32,
    /// The delay after any other pass.
    #[schemars(range(min = 1))]
    pub resync_seconds: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImagesConfigMap {
    /// The ConfigMap's namespace.
    pub namespace: String,
    /// The ConfigMap's name.
    pub name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PullSecret {
    /// The Secret's namespace.
    pub namespace: String,
    /// The Secret's name.
    pub name: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            images: None,
            images_config_map: ImagesConfigMap::default(),
            pull_secret: PullSecret::default(),
            namespace: "openshift-cluster-api".into(),
            cluster_operator: "cluster-api".into(),
            variables: BTreeMap::new(),
            adopt_existing: false,
            prune: true,
            summary_conditions: true,
            retry_seconds: 10,
            resync_seconds: 300,
        }
    }
}

impl Default for ImagesConfigMap {
    fn default() -> Self {
        Self { namespace: "openshift-cluster-api-operator".into(), name: "capi-installer-images".into() }
    }
}

impl Default for PullSecret {
    fn default() -> Self {
        Self { namespace: "openshift-config".into(), name: "pull-secret".into() }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        for (key, seconds) in [("retrySeconds", self.retry_seconds), ("resyncSeconds", self.resync_seconds)] {
            if seconds == 0 {
                return Err(Error::msg(format!("{key}: must be at least 1")));
            }
        }
        for (key, name, is_valid) in [
            ("imagesConfigMap.namespace", &self.images_config_map.namespace, is_namespace as fn(&str) -> bool),
            ("imagesConfigMap.name", &self.images_config_map.name, is_object_name),
            ("pullSecret.namespace", &self.pull_secret.namespace, is_namespace),
            ("pullSecret.name", &self.pull_secret.name, is_object_name),
            ("namespace", &self.namespace, is_namespace),
            ("clusterOperator", &self.cluster_operator, is_object_name),
        ] {
            if !is_valid(name) {
                let rule = "use lower-case letters, digits and inner `-`";
                return Err(Error::msg(format!("{key}: {name:?} is not a Kubernetes name; {rule}")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Settings {
        serde_json::from_value(bulkhead_yaml::document(text).unwrap()).unwrap()
    }

    #[test]
    fn a_bad_value_is_named_by_its_key() {
        assert_eq!(Settings::default().check(), Ok(()));
        for (text, key) in [("retrySeconds: 0", "retrySeconds: "), ("pullSecret: {name: a/b}", "pullSecret.name: ")] {
            assert!(settings(text).check().unwrap_err().to_string().starts_with(key));
        }
    }
}
