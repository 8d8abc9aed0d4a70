//! Works out what a cluster's nodes boot with. The result depends only on the cluster and on what [`Sources`] answers.

mod api_proxy;
mod configs;
mod documents;
mod endpoint;
pub mod hash;
mod no_proxy;
mod release;
mod settings;
mod sources;
#[cfg(test)]
mod tests;

use bulkhead_sdk::{Key, Resource};
use serde_json::Value;

use self::api_proxy::ApiProxy;
use self::endpoint::Endpoint;
pub use self::release::Amis;
use self::release::Components;
pub use self::settings::check_propagated;
pub use self::sources::Sources;
use self::sources::{config_value, secret_value};
use crate::cluster::HostedCluster;
use crate::failure::{Reason, Result};
use crate::names;
use crate::pool::Pool;

/// The content of a pool's two Secrets, but for the token.
pub struct Boot {
    /// Names the Secrets. When it changes, Karpenter replaces the pool's nodes.
    pub hash: String,
    /// The YAML documents that the ignition server renders.
    pub payload: String,
    /// What else it renders from, by the token Secret's keys. These are not part of `hash`.
    pub render_inputs: [(&'static str, String); 3],
    pub amis: Amis,
    pub ignition_ca: Vec<u8>,
    /// The `proxy` of the Ignition config.
    pub proxy: Option<Value>,
}

impl Boot {
    /// Names the Secrets instead of `hash`, if the ignition server has rendered those from other `render_inputs`.
    pub fn successor_hash(&self) -> String {
        let inputs = self.render_inputs.each_ref().map(|(_, value)| value.as_str());
        hash::fnv([self.hash.clone(), inputs.concat()].concat().as_bytes())
    }
}

/// What all pools of a cluster have in common, so that it is read once.
///
/// Reading stops at the first problem, so the order of the steps decides which one is reported.
pub struct Common<'a> {
    pub cluster: &'a HostedCluster,
    version: String,
    render_inputs: [(&'static str, String); 3],
    amis: Amis,
    ignition_ca: Vec<u8>,
    core_documents: Vec<Value>,
    /// A problem with it is reported after those of a pool's own configs.
    api_proxy: Result<Option<Value>>,
}

impl<'a> Common<'a> {
    pub fn read(cluster: &'a HostedCluster, sources: &impl Sources) -> Result<Self> {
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
        let version = components.version()?.into();
        let haproxy_image = components.image("haproxy-router")?;
        let amis = Amis::find(image, boot_images, cluster.region())?;
        let operator_image = operator_image(cluster, &components, sources)?;
        let supply_api_proxy = sources.image_labels(&operator_image)?.contains_key(names::SKIPS_HAPROXY);

        let core_documents = configs::core(cluster, supply_api_proxy, sources)?;
        let api_proxy = supply_api_proxy.then(|| {
            let remote = remote_endpoint(cluster, sources)?;
            Ok(ApiProxy::new(cluster, remote, haproxy_image, &operator_image)?.machine_config())
        });
        let render_inputs = [
            ("release", image.clone()),
            ("pull-secret-hash", hash::of_pull_secret(&pull_secret)),
            ("additional-trust-bundle-hash", hash::fnv(trust_bundle.as_bytes())),
        ];
        Ok(Self {
            cluster,
            version,
            render_inputs,
            amis,
            ignition_ca,
            core_documents,
            api_proxy: api_proxy.transpose(),
        })
    }

    pub fn boot(&self, pool: &Pool, sources: &impl Sources) -> Result<Boot> {
        let namespace = self.cluster.control_plane_namespace();
        let mut documents = self.core_documents.clone();
        documents.extend(configs::tuning(&namespace, pool, sources)?);
        documents.extend(configs::kubelet(&namespace, pool, sources)?);
        documents.extend(self.api_proxy.clone()?);
        let payload = documents::payload(&documents);
        Ok(Boot {
            hash: hash::of_node(self.cluster, &payload, &self.version),
            payload,
            render_inputs: self.render_inputs.clone(),
            amis: self.amis.clone(),
            ignition_ca: self.ignition_ca.clone(),
            proxy: settings::ignition_proxy(self.cluster),
        })
    }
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

fn remote_endpoint(cluster: &HostedCluster, sources: &impl Sources) -> Result<Endpoint> {
    if cluster.is_private() {
        return Ok(Endpoint::private(cluster));
    }
    let key = cluster.key().sibling(&cluster.status.kubeconfig.name);
    Endpoint::of_kubeconfig(&secret_value(sources, &key, "kubeconfig")?)
        .map_err(|problem| Reason::InvalidConfig.because(format!("the kubeconfig in Secret {key} {problem}")))
}
