//! The plugin's settings file.

use bulkhead_sdk::names;
use bulkhead_sdk::prelude::*;

use crate::key::parse_key;

const OBSERVABILITY: &str = "open-cluster-management-observability";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The name of the ManagedClusterAddOns to annotate.
    pub addon_name: String,
    /// The annotation in which a work's Secret or ConfigMap names its original on the hub, as `namespace/name`.
    pub source_annotation: String,
    /// Where to look, by its own name, for the original of a copy that lacks that annotation.
    pub source_namespaces: Vec<String>,
    /// ConfigMaps that every cluster is rendered from, as `namespace/name`.
    pub global_config_maps: Vec<ConfigMapName>,
    /// Like `globalConfigMaps`, for those that rendering creates: deleting one requests no render.
    pub sticky_config_maps: Vec<ConfigMapName>,
    /// The namespace of the managed cluster that is the hub itself.
    pub hub_cluster: String,
    /// ConfigMaps that only `hubCluster` is rendered from, as `namespace/name`.
    pub hub_config_maps: Vec<ConfigMapName>,
}

impl Default for Settings {
    fn default() -> Self {
        let map = |name| ConfigMapName(Key::new(OBSERVABILITY, name));
        Self {
            addon_name: "multicluster-observability-addon".into(),
            source_annotation: "mcoa.openshift.io/original-resource".into(),
            source_namespaces: vec![OBSERVABILITY.into()],
            global_config_maps: vec![map("images-list")],
            sticky_config_maps: vec![map("rs-namespace-config"), map("rs-virt-config")],
            hub_cluster: "local-cluster".into(),
            hub_config_maps: vec![map("thanos-ruler-custom-rules")],
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        const NAMESPACE: &str = "a namespace of at most 63 lower-case letters, digits and `-`";
        // Works carry the add-on's name in a label.
        let is_addon = |name: &str| names::is_object_name(name) && names::is_label_value(name);
        require("addonName", &self.addon_name, is_addon, "at most 63 lower-case letters, digits, `-` and `.`")?;
        let is_annotation = |key: &str| names::is_label_key(&key.to_ascii_lowercase());
        require("sourceAnnotation", &self.source_annotation, is_annotation, "a key such as `example.com/source`")?;
        for (index, namespace) in self.source_namespaces.iter().enumerate() {
            require(&format!("sourceNamespaces[{index}]"), namespace, names::is_namespace, NAMESPACE)?;
        }
        require("hubCluster", &self.hub_cluster, names::is_namespace, NAMESPACE)
    }
}

fn require(key: &str, value: &str, is_valid: fn(&str) -> bool, expected: &str) -> Result<()> {
    if is_valid(value) { Ok(()) } else { Err(Error::msg(format!("{key}: expected {expected}, not {value:?}"))) }
}

/// A ConfigMap, as `namespace/name`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct ConfigMapName(pub Key);

impl TryFrom<String> for ConfigMapName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_key(&text).map(Self).ok_or_else(|| format!("expected a ConfigMap's `namespace/name`, not {text:?}"))
    }
}

impl From<ConfigMapName> for String {
    fn from(name: ConfigMapName) -> Self {
        name.0.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_that_is_set_replaces_only_its_own_default() {
        let settings = Settings::deserialize(json!({"stickyConfigMaps": [], "hubConfigMaps": ["a/b"]})).unwrap();
        assert_eq!(settings.check(), Ok(()));
        let lists = [settings.sticky_config_maps, settings.hub_config_maps, settings.global_config_maps];
        assert_eq!(json!(lists), json!([[], ["a/b"], ["open-cluster-management-observability/images-list"]]));
    }

    #[test]
    fn a_name_that_nothing_could_have_is_refused_with_its_key() {
        for (key, value) in [
            ("addonName", json!("")),
            ("addonName", json!("a".repeat(64))),
            ("sourceAnnotation", json!("a/b/c")),
            ("sourceNamespaces", json!(["fine", "not/fine"])),
            ("hubCluster", json!("Hub")),
        ] {
            let error = Settings::deserialize(json!({key: value})).unwrap().check().unwrap_err().to_string();
            assert!(error.starts_with(key), "{error}");
        }
    }

    #[test]
    fn a_config_map_needs_its_namespace() {
        let error = Settings::deserialize(json!({"globalConfigMaps": ["images"]})).unwrap_err();
        assert_eq!(error.to_string(), r#"expected a ConfigMap's `namespace/name`, not "images""#);
    }
}
