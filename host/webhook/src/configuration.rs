//! One of the host's two webhook configurations, which holds the validators or the mutators of all its plugins.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::Api;
use crate::endpoint::{Identity, path_in, slug_in};
use crate::entries::are_stored_as;
use bulkhead_capability::webhook::WebhookType;
use bulkhead_runtime::cluster::{Client, Error, Key, Resource};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct Configuration {
    pub type_: WebhookType,
    api: Api,
    key: Key,
    stored: Option<Value>,
}

impl Configuration {
    pub async fn read(client: &Client, identity: &Identity, type_: WebhookType) -> Result<Self, Error> {
        let kind = match type_ {
            WebhookType::Validator => "ValidatingWebhookConfiguration",
            WebhookType::Mutator => "MutatingWebhookConfiguration",
        };
        let plural = format!("{}s", kind.to_ascii_lowercase());
        let api = Api::new(client, Resource::new("admissionregistration.k8s.io/v1", kind, &plural, false));
        let key = Key::new(None, &identity.configuration());
        Ok(Self { stored: api.get(&key).await?, type_, api, key })
    }

    pub fn entries(&self) -> &[Value] {
        self.stored.as_ref().and_then(|it| it["webhooks"].as_array()).map_or(&[], Vec::as_slice)
    }

    pub fn entries_of(&self, slug: &str) -> Vec<Value> {
        self.entries().iter().filter(|entry| slug_of(entry) == slug).cloned().collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().map(|entry| path_in(&entry["clientConfig"]))
    }

    /// The paths whose failure fails a request.
    pub fn fail_closed_paths(&self) -> impl Iterator<Item = &str> {
        fail_closed_paths(self.entries())
    }

    pub fn slugs(&self) -> BTreeSet<String> {
        self.paths().map(|path| slug_in(path).to_owned()).collect()
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Value> {
        self.entries().iter().map(|entry| &entry["clientConfig"]["caBundle"])
    }

    /// Makes these the entries of one plugin, and returns whether that took a write.
    ///
    /// Each plugin has a write of its own, so that one which the API server refuses does not hold up the others.
    pub async fn set(&mut self, slug: &str, wanted: Vec<Value>) -> Result<bool, Error> {
        if are_stored_as(&wanted, &self.entries_of(slug)) {
            return Ok(false);
        }
        let mut entries: Vec<_> =
            self.entries().iter().filter(|it| slug_of(it) != slug).cloned().chain(wanted).collect();
        // Mutators run in this order.
        entries.sort_by(|one, other| slug_of(one).cmp(slug_of(other)));
        let mut object = self.stored.clone().unwrap_or_else(|| {
            let mut object = self.api.blank(&self.key);
            object["metadata"]["labels"] = json!({MANAGED_BY: "bulkhead"});
            object
        });
        // One that the chart has made stays, so that it goes with the release.
        if entries.is_empty() && object["metadata"]["labels"][MANAGED_BY] == "bulkhead" {
            self.api.delete(&self.key, &object).await?;
            self.stored = None;
        } else {
            object["webhooks"] = entries.into();
            self.stored = Some(self.api.swap(&self.key, &object).await?);
        }
        Ok(true)
    }
}

fn slug_of(entry: &Value) -> &str {
    slug_in(path_in(&entry["clientConfig"]))
}

fn fail_closed_paths(entries: &[Value]) -> impl Iterator<Item = &str> {
    entries.iter().filter(|entry| entry["failurePolicy"] != "Ignore").map(|entry| path_in(&entry["clientConfig"]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Endpoint;

    #[test]
    fn a_path_fails_closed_if_one_of_its_entries_does() {
        let entry = |path: &str, policy: &str| json!({"clientConfig": Endpoint::default().client_config(path), "failurePolicy": policy});
        let entries =
            [entry("/p/validate/a", "Ignore"), entry("/p/validate/b", "Ignore"), entry("/p/validate/b", "Fail")];
        assert_eq!(Vec::from_iter(fail_closed_paths(&entries)), ["/p/validate/b"]);
    }
}
