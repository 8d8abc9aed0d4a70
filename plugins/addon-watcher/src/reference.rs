//! Tracing the Secrets and ConfigMaps inside a work back to their originals on the hub.

use bulkhead_sdk::{Key, names};
use serde_json::Value;

use crate::key::parse_key;
use crate::settings::Settings;

/// A hub object that a manifest may be a copy of. It need not exist.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reference {
    Secret(Key),
    ConfigMap(Key),
}

/// All that [`references`] reads of a manifest. The copied data is not among it, so it never enters the cache.
pub fn manifest_fields(settings: &Settings) -> [String; 4] {
    let annotation = format!("metadata.annotations[{}]", settings.source_annotation);
    ["apiVersion", "kind", "metadata.name", &annotation].map(|field| format!("spec.workload.manifests.{field}"))
}

/// What one manifest refers to. A work may hold anything, so a malformed manifest only refers to nothing.
pub fn references(manifest: &Value, settings: &Settings) -> Vec<Reference> {
    let of_kind = match (manifest["apiVersion"].as_str(), manifest["kind"].as_str()) {
        (Some("v1"), Some("Secret")) => Reference::Secret,
        (Some("v1"), Some("ConfigMap")) => Reference::ConfigMap,
        _ => return Vec::new(),
    };
    originals(&manifest["metadata"], settings).unwrap_or_default().into_iter().map(of_kind).collect()
}

fn originals(metadata: &Value, settings: &Settings) -> Option<Vec<Key>> {
    let source = match &metadata["annotations"] {
        Value::Null => None,
        annotations => annotations.as_object()?.get(&settings.source_annotation),
    };
    if let Some(source) = source {
        return Some(vec![parse_key(source.as_str()?)?]);
    }
    let name = metadata["name"].as_str().filter(|name| names::is_object_name(name))?;
    Some(settings.source_namespaces.iter().map(|namespace| Key::new(namespace, name)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn traced(api_version: &str, kind: &str, metadata: Value) -> Vec<Reference> {
        let settings = Settings {
            source_annotation: "from".into(),
            source_namespaces: vec!["logs".into(), "traces".into()],
            ..Settings::default()
        };
        references(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), &settings)
    }

    fn copy_of(source: Value) -> Value {
        json!({"namespace": "agent", "name": "copy", "annotations": {"from": source}})
    }

    #[test]
    fn the_annotation_names_an_original_of_the_copys_kind() {
        let original = || Key::new("pki", "root.ca");
        assert_eq!(traced("v1", "Secret", copy_of(json!("pki/root.ca"))), [Reference::Secret(original())]);
        assert_eq!(traced("v1", "ConfigMap", copy_of(json!("pki/root.ca"))), [Reference::ConfigMap(original())]);
    }

    #[test]
    fn a_copy_without_the_annotation_refers_to_its_name_in_each_source_namespace() {
        for annotations in [json!(null), json!({}), json!({"other": "pki/root"})] {
            let metadata = json!({"namespace": "agent", "name": "copy", "annotations": annotations});
            let expected = ["logs", "traces"].map(|namespace| Reference::Secret(Key::new(namespace, "copy")));
            assert_eq!(traced("v1", "Secret", metadata), expected);
        }
    }

    #[test]
    fn a_malformed_annotation_refers_to_nothing_and_does_not_fall_back_to_the_name() {
        let texts = ["", "root", "/root", "pki/", "pki/root/ca", "pki/..", " pki/root"].map(Value::from);
        for source in texts.into_iter().chain([json!(null), json!(7), json!(["pki/root"])]) {
            assert_eq!(traced("v1", "Secret", copy_of(source.clone())), [], "{source}");
        }
    }

    #[test]
    fn only_core_secrets_and_config_maps_are_copies() {
        for (api_version, kind) in [("apps/v1", "Deployment"), ("example.com/v1", "Secret"), ("v1", "Service")] {
            assert_eq!(traced(api_version, kind, copy_of(json!("pki/root"))), []);
        }
    }

    #[test]
    fn an_unreadable_manifest_refers_to_nothing() {
        for metadata in [json!(null), json!({"name": 7}), json!({"name": ""}), json!({"name": "a", "annotations": 7})] {
            assert_eq!(traced("v1", "Secret", metadata.clone()), [], "{metadata}");
        }
        assert_eq!(references(&json!("text"), &Settings::default()), []);
    }
}
