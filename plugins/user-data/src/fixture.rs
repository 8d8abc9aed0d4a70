//! A healthy cluster, `fleet/shop`, and its inputs, for tests to vary.

use std::collections::BTreeMap;

use bulkhead_sdk::types::{ConfigMap, Secret};
use bulkhead_sdk::{Key, ObjectMeta, Timestamp};
use serde_json::{Value, json};

use crate::cluster::HostedCluster;
use crate::failure::{Failure, Reason, Result};
use crate::generate::{Boot, Common, Sources};
use crate::names;
use crate::pool::Pool;

pub const CORE: &[(&str, &str)] = &[(names::CORE_CONFIG, "true")];
pub const TUNING: &[(&str, &str)] = &[(names::TUNING_CONFIG, "true"), (names::NODE_POOL, "karpenter")];
pub const RELEASE: &str = "images.example/release:4.20.1";
pub const OPERATOR: &str = "images.example/operator:1";
pub const NODE_CONFIGS: &str = include_str!("../golden/input.yaml");

pub fn now() -> Timestamp {
    "2030-01-01T00:00:00.5Z".parse().unwrap()
}

/// The reason of the event that a result leads to.
pub fn reason<T>(result: Result<T>) -> Option<Reason> {
    result.err().map(|failure| match failure {
        Failure::Reported(reason, _) => reason,
        other => panic!("no event for {other}"),
    })
}

/// What the nodes of a cluster without node classes boot with.
pub fn boot(cluster: &HostedCluster, world: &World) -> Result<Boot> {
    Common::read(cluster, world)?.boot(&Pool::Cluster, world)
}

/// The cluster, after a JSON merge patch.
pub fn cluster(patch: Value) -> HostedCluster {
    let mut cluster = json!({
        "metadata": {"namespace": "fleet", "name": "shop"},
        "spec": {
            "autoNode": {"provisionerConfig": {"name": "Karpenter", "karpenter": {"platform": "AWS"}}},
            "networking": {
                "machineNetwork": [{"cidr": "10.8.0.0/16"}],
                "clusterNetwork": [{"cidr": "10.128.0.0/14"}],
                "serviceNetwork": [{"cidr": "10.96.0.0/16"}],
            },
            "platform": {"type": "AWS", "aws": {"region": "eu-north-1"}},
            "pullSecret": {"name": "pull"},
            "release": {"image": RELEASE},
        },
        "status": {"ignitionEndpoint": "ignition.shop.example", "kubeconfig": {"name": "admin"}},
    });
    merge(&mut cluster, patch);
    serde_json::from_value(cluster).unwrap()
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    for (key, value) in fields {
        match (target.as_object_mut(), value) {
            (Some(target), Value::Null) => drop(target.remove(&key)),
            (_, value) => merge(&mut target[key], value),
        }
    }
}

fn metadata(key: &str, labels: &[(&str, &str)]) -> ObjectMeta {
    let (namespace, name) = key.split_once('/').unwrap();
    let labels = labels.iter().map(|&(label, value)| (label.into(), value.into())).collect();
    ObjectMeta { labels, ..ObjectMeta::of(&Key::new(namespace, name)) }
}

pub fn config_map(key: &str, labels: &[(&str, &str)], field: &str, text: &str) -> ConfigMap {
    ConfigMap { metadata: metadata(key, labels), data: [(field.into(), text.into())].into(), ..ConfigMap::default() }
}

pub fn references(version: &str, components: &[(&str, &str)]) -> String {
    let tags: Vec<_> = components.iter().map(|(name, image)| json!({"name": name, "from": {"name": image}})).collect();
    json!({"metadata": {"name": version}, "spec": {"tags": tags}}).to_string()
}

pub fn boot_images() -> String {
    let regions = |regions| json!({"images": {"aws": {"regions": regions}}});
    let stream = json!({"architectures": {
        "x86_64": regions(json!({"eu-north-1": {"image": "ami-x1"}, "sa-east-1": {"image": "ami-x2"}})),
        "aarch64": regions(json!({"eu-north-1": {"image": "ami-a1"}})),
    }});
    json!({"data": {"stream": stream.to_string()}}).to_string()
}

#[derive(Clone, Default)]
pub struct World {
    secrets: BTreeMap<String, Secret>,
    configs: BTreeMap<String, ConfigMap>,
    images: BTreeMap<String, Image>,
}

#[derive(Clone, Default)]
struct Image {
    references: Option<String>,
    boot_images: Option<String>,
    labels: BTreeMap<String, String>,
}

impl World {
    pub fn healthy() -> Self {
        let kubeconfig = "current-context: b\n\
            contexts: [{name: a, context: {cluster: a}}, {name: b, context: {cluster: shop}}]\n\
            clusters: [{name: a, cluster: {server: 'https://a'}},\
                {name: shop, cluster: {server: 'https://api.shop.example:7443'}}]";
        let components = [("haproxy-router", "images.example/router:1"), ("hypershift", OPERATOR)];
        Self::default()
            .with_secret("fleet/pull", ".dockerconfigjson", "{}")
            .with_secret("fleet/admin", "kubeconfig", kubeconfig)
            .with_secret("fleet-shop/ignition-server-ca-cert", "tls.crt", "a CA")
            .with_config("fleet-shop/first", CORE, "config", NODE_CONFIGS)
            .with_config("fleet-shop/second", CORE, "config", "")
            .with_release(RELEASE, Some(references("4.20.1", &components)), Some(boot_images()))
            .with_operator(OPERATOR, &[names::SKIPS_HAPROXY])
    }

    pub fn with_secret(mut self, key: &str, field: &str, text: &str) -> Self {
        let data = [(field.into(), text.into())].into();
        self.secrets.insert(key.into(), Secret { metadata: metadata(key, &[]), data, ..Secret::default() });
        self
    }

    pub fn with_config(mut self, key: &str, labels: &[(&str, &str)], field: &str, text: &str) -> Self {
        self.configs.insert(key.into(), config_map(key, labels, field, text));
        self
    }

    pub fn with_release(mut self, image: &str, references: Option<String>, boot_images: Option<String>) -> Self {
        self.images.insert(image.into(), Image { references, boot_images, ..Image::default() });
        self
    }

    pub fn with_operator(mut self, image: &str, labels: &[&str]) -> Self {
        let labels = labels.iter().map(|&label| (label.into(), String::new())).collect();
        self.images.insert(image.into(), Image { labels, ..Image::default() });
        self
    }

    /// Without the Secret, ConfigMap or image of this name.
    pub fn without(mut self, name: &str) -> Self {
        let found = self.secrets.remove(name).is_some()
            || self.configs.remove(name).is_some()
            || self.images.remove(name).is_some();
        assert!(found, "there is no {name}");
        self
    }

    fn image(&self, image: &str) -> Result<&Image> {
        self.images.get(image).ok_or_else(|| Reason::ImageUnavailable.because(image))
    }
}

impl Sources for World {
    fn secret(&self, key: &Key) -> Result<Option<Secret>> {
        Ok(self.secrets.get(&key.to_string()).cloned())
    }

    fn config_map(&self, key: &Key) -> Result<Option<ConfigMap>> {
        Ok(self.configs.get(&key.to_string()).cloned())
    }

    fn config_maps(&self, namespace: &str, labels: &[(&str, &str)]) -> Result<Vec<ConfigMap>> {
        let selected = |config: &&ConfigMap| {
            config.metadata.namespace.as_deref() == Some(namespace)
                && labels.iter().all(|&(label, value)| config.metadata.label(label) == Some(value))
        };
        Ok(self.configs.values().filter(selected).cloned().collect())
    }

    fn image_files<const N: usize>(&self, image: &str, paths: [&str; N]) -> Result<[Option<Vec<u8>>; N]> {
        let Image { references, boot_images, .. } = self.image(image)?;
        let file = |path: &str| if path.ends_with("bootimages.yaml") { boot_images } else { references };
        Ok(paths.map(|path| file(path).clone().map(String::into_bytes)))
    }

    fn image_labels(&self, image: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.image(image)?.labels.clone())
    }
}
