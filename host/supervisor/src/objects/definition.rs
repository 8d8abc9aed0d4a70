//! The CRD of the `Plugin` resource.
//!
//! The API server prunes nothing from a `spec`: a rule whose misspelt `namespaces` was dropped would hold everywhere.
//! So the schema only describes the top-level keys, and the host refuses what it does not know by name.

use serde_json::{Map, Value, json};

use crate::Settings;
use bulkhead_runtime::cluster::Resource;

pub(super) const API_VERSION: &str = "bulkhead.dev/v1alpha1";
pub(super) const REQUIRED: [&str; 3] = ["source", "serviceAccount", "allow"];
const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn plugins() -> Resource {
    Resource::new(API_VERSION, "Plugin", "plugins", true)
}

pub fn definition() -> Value {
    let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let ready = |field: &str| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let wide = |mut column: Value| {
        column["priority"] = 1.into();
        column
    };
    let columns = [
        column("Ready", &ready("status")),
        column("State", ".status.state"),
        column("Version", ".status.version"),
        column("Digest", ".status.digest"),
        json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}),
        wide(column("Source", ".spec.source")),
        wide(column("Message", &ready("message"))),
    ];
    let schema = json!({
        "description": "A plugin for a Bulkhead host that was started with this namespace as its --plugin-namespace.",
        "type": "object",
        "required": ["spec"],
        "properties": {
            "spec": {
                "description": "The plugin's settings.",
                "type": "object",
                "required": REQUIRED,
                "properties": spec_properties(),
                KEEPS_UNKNOWN: true,
            },
            "status": {"description": "How the plugin is doing on all replicas.", "type": "object", KEEPS_UNKNOWN: true},
        },
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "plugins.bulkhead.dev"},
        "spec": {
            "group": "bulkhead.dev",
            "names": {"kind": "Plugin", "listKind": "PluginList", "plural": "plugins", "singular": "plugin"},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Each is nullable, since the server would otherwise drop a key that a template has left without a value.
fn spec_properties() -> Map<String, Value> {
    let settings = schemars::schema_for!(Settings);
    let keys = settings.get("properties").and_then(Value::as_object).into_iter().flatten();
    let describe = |key: &Value| json!({"description": key["description"], "nullable": true, KEEPS_UNKNOWN: true});
    keys.filter(|(name, _)| *name != "required").map(|(name, key)| (name.clone(), describe(key))).collect()
}
