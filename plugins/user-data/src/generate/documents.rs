//! The YAML documents that the ignition server renders a node's configuration from.

use bulkhead_sdk::Resource;
use bulkhead_sdk::types::ConfigMap;
use serde_json::{Value, json};

use crate::failure::{Reason, Result};

pub const MACHINE_CONFIG_V1: &str = "machineconfiguration.openshift.io/v1";
pub const ROLE: &str = "machineconfiguration.openshift.io/role";

/// The documents under the key `config`, each aimed at the worker pool.
pub fn of(config: &ConfigMap) -> Result<Vec<Value>> {
    let invalid = |problem| Reason::InvalidConfig.because(format!("config in ConfigMap {}: {problem}", config.key()));
    let text = config.data.get("config").map_or("", String::as_str);
    let mut documents = bulkhead_yaml::documents(text).map_err(|error| invalid(error.to_string()))?;
    documents.retain(|document| *document != json!({}));
    documents.iter_mut().try_for_each(aim_at_workers).map_err(invalid)?;
    Ok(documents)
}

/// Keeps pods off a new node until Karpenter has registered it.
pub fn taint() -> Value {
    let taint = json!({"key": "karpenter.sh/unregistered", "value": "true", "effect": "NoExecute"});
    json!({
        "apiVersion": MACHINE_CONFIG_V1,
        "kind": "KubeletConfig",
        "metadata": {"name": "set-karpenter-taint"},
        "spec": {"kubeletConfig": {"registerWithTaints": [taint]}, "machineConfigPoolSelector": built_in_pools()},
    })
}

/// Writes the documents afresh and sorts them, so that only their meaning reaches the hash.
pub fn payload(documents: &[Value]) -> String {
    let mut texts: Vec<_> = documents.iter().map(bulkhead_yaml::to_string).collect();
    texts.sort_unstable();
    texts.join("\n---\n")
}

fn built_in_pools() -> Value {
    json!({"matchLabels": {"machineconfiguration.openshift.io/mco-built-in": ""}})
}

fn aim_at_workers(document: &mut Value) -> Result<(), String> {
    let (Some(api_version), Some(kind)) = (document["apiVersion"].as_str(), document["kind"].as_str()) else {
        return Err("a document lacks apiVersion or kind".into());
    };
    match (api_version, kind) {
        (MACHINE_CONFIG_V1, "MachineConfig") => set(document, &["metadata", "labels"], ROLE, "worker".into()),
        (MACHINE_CONFIG_V1, "KubeletConfig" | "ContainerRuntimeConfig") => {
            set(document, &["spec"], "machineConfigPoolSelector", built_in_pools())
        }
        ("operator.openshift.io/v1alpha1", "ImageContentSourcePolicy")
        | ("config.openshift.io/v1", "ImageDigestMirrorSet")
        | ("config.openshift.io/v1" | "config.openshift.io/v1alpha1", "ClusterImagePolicy") => Ok(()),
        _ => Err(format!("{api_version} {kind} is not a kind of node configuration")),
    }
}

/// Sets a field of the mapping at `path`, which is made if it is missing.
fn set(mut mapping: &mut Value, path: &[&str], field: &str, value: Value) -> Result<(), String> {
    for (depth, key) in path.iter().enumerate() {
        mapping = &mut mapping[key];
        if !mapping.is_object() && !mapping.is_null() {
            return Err(format!("{} must be a mapping", path[..=depth].join(".")));
        }
    }
    mapping[field] = value;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::config_map;

    fn read(text: &str) -> Result<Vec<Value>> {
        of(&config_map("ns/core", &[], "config", text))
    }

    #[test]
    fn a_config_may_hold_nothing() {
        assert_eq!(read("# later\n---\n---\n{}\n"), Ok(vec![]));
        assert_eq!(of(&ConfigMap::default()), Ok(vec![]));
    }

    #[test]
    fn missing_parents_of_a_changed_field_are_made() {
        let text = format!(
            "{{apiVersion: {MACHINE_CONFIG_V1}, kind: MachineConfig, metadata: {{labels: null}}}}\n---\n\
             {{apiVersion: {MACHINE_CONFIG_V1}, kind: ContainerRuntimeConfig}}"
        );
        let documents = read(&text).unwrap();
        assert_eq!(documents[0]["metadata"], json!({"labels": {ROLE: "worker"}}));
        assert_eq!(documents[1]["spec"], json!({"machineConfigPoolSelector": built_in_pools()}));
    }

    #[test]
    fn image_policies_pass_unchanged() {
        for (api_version, kind) in [
            ("operator.openshift.io/v1alpha1", "ImageContentSourcePolicy"),
            ("config.openshift.io/v1", "ImageDigestMirrorSet"),
            ("config.openshift.io/v1", "ClusterImagePolicy"),
            ("config.openshift.io/v1alpha1", "ClusterImagePolicy"),
        ] {
            let document = json!({"apiVersion": api_version, "kind": kind, "spec": {"scopes": [], "note": null}});
            assert_eq!(read(&document.to_string()), Ok(vec![document]));
        }
    }

    #[test]
    fn a_refusal_names_the_config_and_the_cause() {
        let typed = |kind, rest| format!("{{apiVersion: {MACHINE_CONFIG_V1}, kind: {kind}, {rest}}}");
        for (text, cause) in [
            ("a: 1\na: 2".into(), "line 2, column 1: duplicate key"),
            ("[a list]".into(), "a document lacks apiVersion or kind"),
            ("{apiVersion: v1, kind: MachineConfig}".into(), "v1 MachineConfig is not a kind of node configuration"),
            (typed("MachineConfig", "metadata: {labels: [a]}"), "metadata.labels must be a mapping"),
            (typed("KubeletConfig", "spec: 3"), "spec must be a mapping"),
        ] {
            let message = read(&text).unwrap_err().to_string();
            assert!(message.starts_with(&format!("InvalidConfig: config in ConfigMap ns/core: {cause}")), "{message}");
        }
    }
}
