//! Drops the items of a list that a later item of the same key overrides, such as a repeated `env` entry.
//!
//! `kubectl apply` takes such a list, and server-side apply does not. Only built-in kinds can have one, since the API
//! server refuses it in a custom resource however it is written.

use std::collections::BTreeSet;

use provider_profile::ObjectId;
use serde_json::Value;

/// The path of a list, and the fields that tell its items apart. With none, the items are their own keys.
type List = (&'static str, &'static [&'static str]);

const NAME: &[&str] = &["name"];
const OF_METADATA: &[List] = &[("finalizers", &[]), ("ownerReferences", &["uid"])];
const OF_CONTAINER: &[List] = &[
    ("env", NAME),
    ("ports", &["containerPort", "protocol"]),
    ("resources.claims", NAME),
    ("volumeDevices", &["devicePath"]),
    ("volumeMounts", &["mountPath"]),
];
const OF_POD: &[List] = &[
    ("containers", NAME),
    ("hostAliases", &["ip"]),
    ("imagePullSecrets", NAME),
    ("initContainers", NAME),
    ("resourceClaims", NAME),
    ("schedulingGates", NAME),
    ("topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
    ("volumes", NAME),
];
const OF_ADMISSION: &[List] =
    &[("spec.matchConditions", NAME), ("spec.variables", NAME), ("webhooks", NAME), ("webhooks.matchConditions", NAME)];

pub fn keep_last(id: &ObjectId, object: &mut Value) {
    within(object, "metadata", OF_METADATA);
    match (&*id.group, &*id.kind) {
        ("", "Service") => within(object, "spec", &[("ports", &["port", "protocol"])]),
        ("", "ServiceAccount") => within(object, "", &[("secrets", NAME)]),
        ("admissionregistration.k8s.io", _) => within(object, "", OF_ADMISSION),
        ("", "Pod") => in_pod(object, ""),
        ("", "PodTemplate") => in_pod(object, "template"),
        ("", "ReplicationController") | ("apps", _) | ("batch", "Job") => in_pod(object, "spec.template"),
        ("batch", "CronJob") => in_pod(object, "spec.jobTemplate.spec.template"),
        _ => {}
    }
}

fn in_pod(object: &mut Value, path: &str) {
    visit(object, path, &mut |pod| {
        within(pod, "metadata", OF_METADATA);
        within(pod, "spec", OF_POD);
        within(pod, "spec.containers", OF_CONTAINER);
        within(pod, "spec.initContainers", OF_CONTAINER);
    });
}

fn within(object: &mut Value, parent: &str, lists: &[List]) {
    for (path, fields) in lists {
        let path = format!("{parent}.{path}");
        visit(object, path.trim_start_matches('.'), &mut |list| drop_overridden(list, fields));
    }
}

/// Calls `change` with each value at a path of dotted keys, which goes through lists.
fn visit(value: &mut Value, path: &str, change: &mut dyn FnMut(&mut Value)) {
    if path.is_empty() {
        return change(value);
    }
    if let Value::Array(items) = value {
        return items.iter_mut().for_each(|item| visit(item, path, change));
    }
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    if let Some(child) = value.get_mut(key) {
        visit(child, rest, change);
    }
}

fn drop_overridden(list: &mut Value, fields: &[&str]) {
    let Value::Array(items) = list else { return };
    let mut seen = BTreeSet::new();
    items.reverse();
    items.retain(|item| key_of(item, fields).is_none_or(|key| seen.insert(key)));
    items.reverse();
}

/// None for an item that lacks its key, which is left for the server to refuse.
fn key_of(item: &Value, fields: &[&str]) -> Option<Vec<String>> {
    if fields.is_empty() {
        return Some(vec![item.to_string()]);
    }
    let text = |field: &&str| match &item[field] {
        Value::Null => (*field == "protocol").then(|| "TCP".into()),
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    fields.iter().map(text).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(api_version: &str, kind: &str, mut object: Value) -> Value {
        keep_last(&ObjectId::new(api_version, kind, "", "a"), &mut object);
        object
    }

    #[test]
    fn the_last_item_of_a_key_stays_in_its_place_but_only_in_a_built_in_kind() {
        let with = |container| json!({"spec": {"template": {"spec": {"initContainers": [{}, container]}}}});
        let repeated = with(json!({
            "env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}, {}, {}],
            "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP"}],
            "args": ["-v", "-v"],
        }));
        let single = with(json!({
            "env": [{"name": "B"}, {"name": "A", "value": "2"}, {}, {}],
            "ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP"}],
            "args": ["-v", "-v"],
        }));
        assert_eq!(kept("apps/v1", "DaemonSet", repeated.clone()), single);
        assert_eq!(kept("example.com/v1", "Deployment", repeated.clone()), repeated);
    }

    #[test]
    fn lists_outside_a_pod_count_too() {
        let account = json!({"metadata": {"finalizers": ["a", "b", "a"]}, "secrets": [{"name": "a"}, {"name": "a"}]});
        let single = json!({"metadata": {"finalizers": ["b", "a"]}, "secrets": [{"name": "a"}]});
        assert_eq!(kept("v1", "ServiceAccount", account), single);
    }
}
