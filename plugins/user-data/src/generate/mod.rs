//! Works out what a cluster's nodes boot with. The result depends only on the cluster and on what [`Sources`] answers.

mod api_proxy;
mod documents;
mod endpoint;
pub mod hash;
mod no_proxy;
mod release;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use bulkhead_sdk::types::{ConfigMap, Secret};
use bulkhead_sdk::{Key, Resource};
use serde_json::Value;

use self::api_proxy::ApiProxy;
use self::endpoint::Endpoint;
pub use self::release::Amis;
use self::release::Components;
pub use self::settings::check_propagated;
use crate::cluster::HostedCluster;
use crate::failure::{Failure, Reason, Result};
use crate::names;

/// The core config in which an older control plane operator supplies the API proxy.
const OPERATORS_API_PROXY: &str = "ignition-config-apiserver-haproxy";

/// Everything outside the `HostedCluster` that generation reads.
pub trait Sources {
    fn secret(&self, key: &Key) -> Result<Option<Secret>>;
    fn config_map(&self, key: &Key) -> Result<Option<ConfigMap>>;
    fn config_maps(&self, namespace: &str, labels: &[(&str, &str)]) -> Result<Vec<ConfigMap>>;
    fn image_files<const N: usize>(&self, image: &str, paths: [&str; N]) -> Result<[Option<Vec<u8>>; N]>;
    fn image_labels(&self, image: &str) -> Result<BTreeMap<String, String>>;
}

/// The content of both Secrets, but for the token.
pub struct Boot {
    /// Names the Secrets. When it changes, Karpenter replaces every node.
    pub hash: String,
    /// The YAML documents that the ignition server renders.
    pub payload: String,
    pub amis: Amis,
    pub ignition_ca: Vec<u8>,
    /// The `proxy` of the Ignition config.
    pub proxy: Option<Value>,
    pub pull_secret_hash: String,
    pub trust_bundle_hash: String,
}

/// Stops at the first problem, so the order of the steps decides which one is reported.
pub fn boot(cluster: &HostedCluster, sources: &impl Sources) -> Result<Boot> {
    let spec = &cluster.spec;
    let key = cluster.key();
    check_status(cluster)?;
    let pull_secret = secret_value(sources, &key.sibling(&spec.pull_secret.name), ".dockerconfigjson")?;
    let ca_key = Key::new(cluster.control_plane_namespace(), "ignition-server-ca-cert");
    let ignition_ca = secret_value(sources, &ca_key, "tls.crt")?;
    let trust_bundle = match &spec.additional_trust_bundle {
        Some(bundle) => config_value(sources, &key.sibling(&bundle.name), "ca-bundle.crt")?,
        None => String::new(),
    };

    let image = &spec.release.image;
    let [references, boot_images] = sources.image_files(image, [release::REFERENCES, release::BOOT_IMAGES])?;
    let components = Components::parse(image, references)?;
    let version = components.version()?;
    let haproxy_image = components.image("haproxy-router")?;
    let amis = Amis::find(image, boot_images, cluster.region())?;
    let operator_image = operator_image(cluster, &components, sources)?;
    let supply_api_proxy = sources.image_labels(&operator_image)?.contains_key(names::SKIPS_HAPROXY);

    let mut documents = vec![documents::taint()];
    for config in node_configs(cluster, supply_api_proxy, sources)? {
        documents.extend(documents::of(&config)?);
    }
    if supply_api_proxy {
        let remote = remote_endpoint(cluster, sources)?;
        documents.push(ApiProxy::new(cluster, remote, haproxy_image, &operator_image)?.machine_config());
    }
    let payload = documents::payload(&documents);

    Ok(Boot {
        hash: hash::of_node(cluster, &payload, version),
        payload,
        amis,
        ignition_ca,
        proxy: settings::ignition_proxy(cluster),
        pull_secret_hash: hash::of_pull_secret(&pull_secret),
        trust_bundle_hash: hash::fnv(trust_bundle.as_bytes()),
    })
}

fn check_status(cluster: &HostedCluster) -> Result<()> {
    let status = &cluster.status;
    for (field, value) in
        [("kubeconfig.name", &status.kubeconfig.name), ("ignitionEndpoint", &status.ignition_endpoint)]
    {
        if value.is_empty() {
            let message = format!("HostedCluster {} has no status.{field} yet", cluster.key());
            return Err(Reason::WaitingForCluster.because(message));
        }
    }
    Ok(())
}

fn operator_image(cluster: &HostedCluster, release: &Components, sources: &impl Sources) -> Result<String> {
    if let Some(image) = cluster.metadata.annotation(names::OPERATOR_IMAGE).filter(|image| !image.is_empty()) {
        return Ok(image.into());
    }
    let control_plane = &cluster.spec.control_plane_release.image;
    if control_plane.is_empty() {
        return release.image("hypershift").map(Into::into);
    }
    let [references] = sources.image_files(control_plane, [release::REFERENCES])?;
    Components::parse(control_plane, references)?.image("hypershift").map(Into::into)
}

/// The core configs, once all are there, and those of the node tuning operator.
fn node_configs(cluster: &HostedCluster, supply_api_proxy: bool, sources: &impl Sources) -> Result<Vec<ConfigMap>> {
    let namespace = cluster.control_plane_namespace();
    let mut configs = sources.config_maps(&namespace, &[(names::CORE_CONFIG, "true")])?;
    configs.retain(|config| !supply_api_proxy || config.metadata.name != OPERATORS_API_PROXY);
    let expected = 2 + usize::from(!cluster.spec.image_content_sources.is_empty()) + usize::from(!supply_api_proxy);
    if configs.len() != expected {
        let found: Vec<_> = configs.iter().map(|config| &*config.metadata.name).collect();
        return Err(Reason::CoreConfigsIncomplete.because(format!(
            "namespace {namespace} should have {expected} ConfigMaps labelled {}=true, but has {}: [{}]",
            names::CORE_CONFIG,
            found.len(),
            found.join(", "),
        )));
    }
    let tuning = sources.config_maps(&namespace, &[(names::TUNING_CONFIG, "true"), (names::NODE_POOL, names::POOL)])?;
    configs.extend(tuning.into_iter().filter(|config| config.metadata.label(names::CORE_CONFIG) != Some("true")));
    Ok(configs)
}

fn remote_endpoint(cluster: &HostedCluster, sources: &impl Sources) -> Result<Endpoint> {
    if cluster.is_private() {
        return Ok(Endpoint::private(cluster));
    }
    let key = cluster.key().sibling(&cluster.status.kubeconfig.name);
    Endpoint::of_kubeconfig(&secret_value(sources, &key, "kubeconfig")?)
        .map_err(|problem| Reason::InvalidConfig.because(format!("the kubeconfig in Secret {key} {problem}")))
}

fn secret_value(sources: &impl Sources, key: &Key, field: &str) -> Result<Vec<u8>> {
    let data = sources.secret(key)?.map(|secret| secret.data);
    required("Secret", key, data, field).map(|bytes| bytes.0)
}

fn config_value(sources: &impl Sources, key: &Key, field: &str) -> Result<String> {
    required("ConfigMap", key, sources.config_map(key)?.map(|config| config.data), field)
}

fn required<T>(kind: &str, key: &Key, data: Option<BTreeMap<String, T>>, field: &str) -> Result<T> {
    let missing = |problem: &str| -> Failure { Reason::InputMissing.because(format!("{kind} {key} {problem}")) };
    data.ok_or_else(|| missing("does not exist"))?.remove(field).ok_or_else(|| missing(&format!("has no key {field}")))
}
