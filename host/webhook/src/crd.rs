//! The `spec.conversion` of an installed CRD. Whoever applies the CRD says there who converts it, and the host adds only
//! how to reach and trust that converter.

use serde_json::{Value, json};

use crate::api::Api;
use crate::endpoint::{Endpoint, path_in};
use crate::entries::Template;
use bulkhead_runtime::cluster::{Client, Error, Key, Resource};

/// Names the host that has written the `caBundle`.
const HOST: &str = "bulkhead.dev/webhooks";

/// What matters of a CRD, most of which is its schema.
pub struct InstalledCrd {
    key: Key,
    resource_version: Value,
    host: Value,
    /// Null unless the strategy is `Webhook`.
    client_config: Value,
}

impl InstalledCrd {
    /// Reads all of it only if it has changed since it was `known`.
    pub async fn read(client: &Client, name: &str, known: Option<Self>) -> Result<Option<Self>, Error> {
        let crds = Api::new(client, Resource::crds());
        let key = Key::new(None, name);
        if let Some(known) = known {
            let Some(stored) = crds.get_metadata(&key).await? else { return Ok(None) };
            if stored["metadata"]["resourceVersion"] == known.resource_version {
                return Ok(Some(known));
            }
        }
        Ok(crds.get(&key).await?.map(|crd| Self::of(key, &crd)))
    }

    fn of(key: Key, crd: &Value) -> Self {
        Self {
            key,
            resource_version: crd["metadata"]["resourceVersion"].clone(),
            host: crd["metadata"]["annotations"][HOST].clone(),
            client_config: crd["spec"]["conversion"]["webhook"]["clientConfig"].clone(),
        }
    }

    pub fn bundle(&self) -> &Value {
        &self.client_config["caBundle"]
    }

    /// Fails, with the reason, unless it is for this host to convert at `path`.
    pub fn check_names(&self, template: &Template, path: &str) -> Result<(), &'static str> {
        if self.client_config.is_null() {
            return Err("it has no conversion webhook, so objects are stored unconverted");
        }
        if path_in(&self.client_config) != path {
            return Err("it names another converter");
        }
        // `bulkhead crds` was not told where the host is, and no host has come yet.
        let is_unclaimed = self.leads_to(&Endpoint::default(), path) && self.bundle().is_null();
        let has_moved = self.host == template.identity.configuration()
            && matches!(template.endpoint, Endpoint::Url(_))
            && self.client_config["url"].is_string();
        let is_ours = self.leads_to(&template.endpoint, path) || is_unclaimed || has_moved;
        is_ours.then_some(()).ok_or("it names another host")
    }

    fn leads_to(&self, endpoint: &Endpoint, path: &str) -> bool {
        let wanted = endpoint.client_config(path);
        ["service", "url"].iter().all(|way| self.client_config[way] == wanted[way])
    }

    /// Has the API server call this host with this `caBundle`, and returns whether that took a write.
    pub async fn set(
        &mut self,
        client: &Client,
        template: &Template,
        path: &str,
        bundle: Value,
    ) -> Result<bool, Error> {
        if self.leads_to(&template.endpoint, path) && *self.bundle() == bundle {
            return Ok(false);
        }
        let wanted = template.endpoint.client_config(path);
        let client_config = json!({"service": wanted["service"], "url": wanted["url"], "caBundle": bundle});
        let patch = json!({
            "metadata": {"resourceVersion": self.resource_version, "annotations": {HOST: template.identity.configuration()}},
            "spec": {"conversion": {"webhook": {"clientConfig": client_config}}},
        });
        let crd = Api::new(client, Resource::crds()).merge_patch(&self.key, &patch).await?;
        *self = Self::of(self.key.clone(), &crd);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Identity;

    #[test]
    fn a_crd_is_taken_only_if_it_names_this_plugin_and_no_other_host() {
        let [here, elsewhere] = ["https://here.example", "https://else.example"].map(|url| Endpoint::url(url).unwrap());
        let identity = Identity::of(&here, "ops");
        let ours = identity.configuration();
        let template = Template::new(here.clone(), identity, None);
        for (endpoint, plugin, claimed_by, is_ours) in [
            (&here, "p", Some("another"), true),
            (&here, "other", None, false),
            (&Endpoint::default(), "p", None, true),
            (&Endpoint::default(), "p", Some("another"), false),
            (&elsewhere, "p", None, false),
            (&elsewhere, "p", Some(&*ours), true),
        ] {
            let mut crd = json!({"metadata": {"name": "cs.a.b", "annotations": {HOST: claimed_by}}});
            let installed = |crd: &Value| InstalledCrd::of(Key::new(None, "cs.a.b"), crd);
            assert!(installed(&crd).check_names(&template, "/p/convert/cs.a.b").is_err());
            endpoint.declare_conversion(plugin, &mut crd);
            crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = json!(claimed_by);
            assert_eq!(installed(&crd).check_names(&template, "/p/convert/cs.a.b").is_ok(), is_ours, "{crd}");
        }
    }
}
