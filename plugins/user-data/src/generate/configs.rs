//! Finds the ConfigMaps of the control plane that configure a pool's nodes, and reads their documents.

use bulkhead_sdk::Key;
use bulkhead_sdk::types::ConfigMap;
use serde_json::Value;

use super::documents;
use super::sources::Sources;
use crate::cluster::HostedCluster;
use crate::failure::{Reason, Result};
use crate::names;
use crate::pool::Pool;

/// The core config in which an older control plane operator supplies the API proxy.
const OPERATORS_API_PROXY: &str = "ignition-config-apiserver-haproxy";

/// The core configs, once all are there.
pub fn core(cluster: &HostedCluster, supply_api_proxy: bool, sources: &impl Sources) -> Result<Vec<Value>> {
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
    documents_of(&configs)
}

/// The node tuning operator's configs for this pool.
pub fn tuning(namespace: &str, pool: &Pool, sources: &impl Sources) -> Result<Vec<Value>> {
    let pool = pool.name();
    let mut configs = sources.config_maps(namespace, &[(names::TUNING_CONFIG, "true"), (names::NODE_POOL, &pool)])?;
    configs.retain(|config| config.metadata.label(names::CORE_CONFIG) != Some("true"));
    documents_of(&configs)
}

/// A node class's own kubelet settings, which have the taint, or else only the taint. Two `KubeletConfig`s for one
/// pool cannot be rendered.
pub fn kubelet(namespace: &str, pool: &Pool, sources: &impl Sources) -> Result<Vec<Value>> {
    let config = match pool {
        Pool::NodeClass(class) => sources.config_map(&Key::new(namespace, format!("karpenter-kubelet-{class}")))?,
        Pool::Cluster => None,
    };
    let own = documents_of(config.as_slice())?;
    Ok(if own.is_empty() { vec![documents::taint()] } else { own })
}

fn documents_of(configs: &[ConfigMap]) -> Result<Vec<Value>> {
    let each: Vec<_> = configs.iter().map(documents::of).collect::<Result<_>>()?;
    Ok(each.concat())
}
