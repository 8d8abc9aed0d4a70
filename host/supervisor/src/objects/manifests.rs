//! All the objects that one plugin needs in order to run as a `Plugin`.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::crds::OWNER;
use super::definition::API_VERSION;
use super::policy::Policy;
use super::webhooks::needs_as_object;
use crate::folder::check_name;
use crate::rbac::{objects, roles};
use crate::settings::{SettingsFile, is_dns_label, user_of};
use crate::source::SourcePoller;
use crate::{Loaded, Loader, Source};
use bulkhead_budget::Account;
use bulkhead_runtime::cluster::Key;
use bulkhead_webhook::Endpoint;

/// Has the plugin's name, on all objects but its CRDs. Those hold data, and must not go when the others are deleted.
const LABEL: &str = "bulkhead.dev/plugin";

pub struct Installation<'a> {
    pub source: &'a Source,
    pub namespace: &'a str,
    pub name: &'a str,
    /// Its keys go into the `spec`.
    pub settings_file: Option<&'a Path>,
    /// The account that the host runs as.
    pub host: &'a Key,
    /// Where the host's webhooks are, for a CRD that the plugin converts.
    pub webhooks: &'a Endpoint,
}

/// In the order in which to apply them: CRDs, the account, its roles, the host's roles, and the `Plugin`.
pub async fn manifests(loader: &Loader, installation: &Installation<'_>) -> Result<Vec<Value>> {
    let Installation { namespace, name, host, .. } = *installation;
    ensure!(is_dns_label(name), "{name:?} cannot name a Plugin: pass a --name with only a-z, 0-9 and hyphens");
    check_name(name)?;
    let (spec, loaded) = load(loader, installation).await?;

    let needs = needs_as_object(&loaded)?;
    let (account, rules) = needs.account.context("it has no account")?;
    let role = format!("bulkhead:{namespace}:{name}");
    let mut all = objects(&account, &[]);
    // The host impersonates it, and no pod runs as it.
    all[0]["automountServiceAccountToken"] = false.into();
    all.extend(roles(&format!("{role}:plugin"), &account, &rules));
    all.extend(roles(&format!("{role}:host"), host, &needs.host));
    let metadata = json!({"namespace": namespace, "name": name});
    all.push(json!({"apiVersion": API_VERSION, "kind": "Plugin", "metadata": metadata, "spec": spec}));
    all.iter_mut().for_each(|object| object["metadata"]["labels"] = json!({LABEL: name}));

    let mut crds = loaded.crds(installation.webhooks)?;
    for crd in &mut crds {
        let mut annotations = crd["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(OWNER.into(), format!("{namespace}/{name}").into());
        crd["metadata"]["annotations"] = annotations.into();
    }
    Ok([crds, all].concat())
}

/// The spec, and the plugin as the host would load it from that.
async fn load(loader: &Loader, installation: &Installation<'_>) -> Result<(Value, Loaded)> {
    let Installation { source, namespace, name, settings_file, host, .. } = *installation;
    let policy = Policy { namespace: namespace.into(), host_user: user_of(host) };
    let file = SettingsFile::read(settings_file).await?;
    let place = settings_file.map_or_else(|| "spec".into(), |_| file.to_string());
    let Value::Object(mut spec) = file.document() else { bail!("{place}: it must be a mapping") };
    spec.insert("source".into(), source.to_string().into());
    spec.entry("serviceAccount").or_insert(name.into());
    // As in any settings file, an `allow` with nothing under it allows nothing.
    let is_open = !spec.get("allow").is_some_and(Value::is_null);
    spec.entry("allow").or_insert(Map::new().into());
    let mut spec = Value::Object(spec);
    let settings = policy.settings(&spec).context(place.clone())?;

    let account = Account::new(loader.sandbox.budget(), name);
    let component = loader.sources.fetch(source, settings.pull_secret()?, &SourcePoller::default(), &account).await?;
    let described = loader.describe(&account, &source.to_string(), component, settings, &place).await?;
    if let Some(artifact) = &described.artifact {
        spec["source"] = Source::Registry(artifact.reference.clone()).to_string().into();
    }
    // Whatever reaches further than these must be in the settings file.
    let request = json!(described.manifest.request()?);
    for key in ["rules", "oci"].into_iter().filter(|key| is_open && request.get(key).is_some()) {
        if spec["allow"].get(key).is_none() {
            spec["allow"][key] = request[key].clone();
        }
    }
    if let Ok(on_own_kinds) = described.manifest.webhook_grants(None)
        && is_open
        && !on_own_kinds.is_empty()
        && spec["allow"].get("webhooks").is_none()
    {
        spec["allow"]["webhooks"] = json!(on_own_kinds);
    }
    let loaded = policy.settings(&spec).and_then(|settings| loader.within_bounds(&described, &settings));
    Ok((spec, loaded.context(place)?))
}
