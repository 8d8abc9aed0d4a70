//! The cluster's proxy and image settings.

use bulkhead_sdk::types::ConfigMap;
use bulkhead_sdk::{Key, Resource};
use serde_json::{Map, Value, json};

use super::no_proxy;
use super::sources::Sources;
use crate::cluster::HostedCluster;
use crate::failure::{Reason, Result};

/// Drops the keys whose values are empty, since clients differ in whether they write them. Unset is `{}`.
pub fn pruned(settings: &Value) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => fields.retain(|_, field| {
                prune(field);
                !is_empty(field)
            }),
            _ => {}
        }
    }
    let mut settings = settings.clone();
    prune(&mut settings);
    if is_empty(&settings) { Map::new().into() } else { settings }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

pub fn ignition_proxy(cluster: &HostedCluster) -> Option<Value> {
    Some(pruned(&json!({
        "httpProxy": cluster.proxy("httpProxy"),
        "httpsProxy": cluster.proxy("httpsProxy"),
        "noProxy": no_proxy::for_ignition(cluster)?,
    })))
}

/// The ignition server renders a token Secret once, with the settings that the control plane has at that moment. So a
/// new one must wait until those are the cluster's.
pub fn check_propagated(cluster: &HostedCluster, sources: &impl Sources) -> Result<()> {
    let key = Key::new(cluster.control_plane_namespace(), "machine-config-server");
    let Some(server) = sources.config_map(&key)? else { return Ok(()) };
    let configuration = &cluster.spec.configuration;
    check_file(&server, "cluster-proxy-01-config.yaml", "proxy", &configuration.proxy)?;
    check_file(&server, "image-config.yaml", "image", &configuration.image)
}

fn check_file(server: &ConfigMap, file: &str, field: &str, wanted: &Value) -> Result<()> {
    let Some(text) = server.data.get(file) else { return Ok(()) };
    let problem = match bulkhead_yaml::document(text) {
        Err(error) => format!("is not valid YAML: {error}"),
        Ok(object) if !object.is_object() && !object.is_null() => "is not a YAML mapping".into(),
        Ok(object) if pruned(&object["spec"]) == pruned(wanted) => return Ok(()),
        Ok(_) => format!("does not match spec.configuration.{field} yet"),
    };
    Err(Reason::ConfigNotPropagated.because(format!("{file} in ConfigMap {} {problem}", server.key())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{World, cluster, reason};

    #[test]
    fn a_new_token_waits_only_for_settings_that_differ_or_cannot_be_read() {
        let cluster = cluster(json!({"spec": {"configuration": {"proxy": {"httpProxy": "http://gate:3128"}}}}));
        assert_eq!(check_propagated(&cluster, &World::default()), Ok(()));
        for (file, text, waits) in [
            ("cluster-proxy-01-config.yaml", "spec: {httpProxy: 'http://gate:3128', trustedCA: {name: ''}}", false),
            ("cluster-proxy-01-config.yaml", "spec: {httpProxy: 'http://old:3128'}", true),
            ("cluster-proxy-01-config.yaml", "kind: Proxy", true),
            ("image-config.yaml", "spec: {registrySources: {blockedRegistries: []}}", false),
            ("image-config.yaml", "kind: Image", false),
            ("image-config.yaml", "spec: {registrySources: {blockedRegistries: [a.example]}}", true),
            ("image-config.yaml", "spec: [", true),
            ("image-config.yaml", "words", true),
            ("another.yaml", "spec: [", false),
        ] {
            let world = World::default().with_config("fleet-shop/machine-config-server", &[], file, text);
            let expected = waits.then_some(Reason::ConfigNotPropagated);
            assert_eq!(reason(check_propagated(&cluster, &world)), expected, "{file}: {text}");
        }
    }

    #[test]
    fn ignition_gets_only_the_proxies_that_are_set() {
        let proxy = |proxy| ignition_proxy(&cluster(json!({"spec": {"configuration": {"proxy": proxy}}})));
        assert_eq!(proxy(json!({"httpProxy": "", "noProxy": "a.example"})), None);
        let only_https =
            proxy(json!({"httpProxy": "", "httpsProxy": "http://gate", "trustedCA": {"name": "ca"}})).unwrap();
        assert_eq!(only_https.as_object().unwrap().keys().collect::<Vec<_>>(), ["httpsProxy", "noProxy"]);
    }
}
