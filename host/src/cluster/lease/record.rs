//! Lease objects, and the requests that read and swap them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Timing;
use crate::cluster::{Client, Error, ErrorKind, Key, Page, Request, Resource, Target, Verb};

/// One Lease, whole, so that a swap keeps what others have put on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record(Value);

impl Record {
    pub fn new(name: &str) -> Self {
        let metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "bulkhead"}});
        Self(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}))
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// None if it is not stored yet.
    pub fn version(&self) -> Option<&str> {
        self.0["metadata"]["resourceVersion"].as_str()
    }

    pub fn holder(&self) -> Option<&str> {
        self.0["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }

    pub fn duration(&self) -> Option<Duration> {
        self.0["spec"]["leaseDurationSeconds"].as_u64().map(Duration::from_secs)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][name].as_str()
    }

    pub fn annotated(self, name: &str, value: &str) -> Self {
        self.with(&["metadata", "annotations", name], value)
    }

    /// Renewed, or taken over. The times are for people: no replica trusts another's clock.
    pub fn held_by(mut self, identity: &str, timing: Timing) -> Self {
        let now = format!("{:.6}", jiff::Timestamp::now());
        if self.holder() != Some(identity) {
            let transitions =
                self.0["spec"]["leaseTransitions"].as_i64().map_or(0, |count| (count + 1) % i64::from(i32::MAX));
            self = self.with(&["spec", "leaseTransitions"], transitions).with(&["spec", "acquireTime"], now.as_str());
        }
        let held = self.with(&["spec", "holderIdentity"], identity).with(&["spec", "renewTime"], now);
        held.with(&["spec", "leaseDurationSeconds"], timing.0.as_secs())
    }

    pub fn released(self) -> Self {
        self.with(&["spec", "holderIdentity"], "")
    }

    fn with(mut self, path: &[&str], value: impl Into<Value>) -> Self {
        *path.iter().fold(&mut self.0, |parent, field| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[field]
        }) = value.into();
        self
    }
}

/// `bulkhead-<plugin>`. A name that Kubernetes would refuse is made plain, and kept distinct by a digest.
pub(super) fn lease_name(plugin: &str) -> String {
    let plain: String =
        plugin.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    if plain == plugin && !plain.ends_with('-') {
        format!("bulkhead-{plugin}")
    } else {
        format!("bulkhead-{plain}-{}", hex::encode(&Sha256::digest(plugin)[..4]))
    }
}

/// The Leases of one namespace. Each request has a short deadline.
pub(super) struct Leases {
    pub client: Client,
    resource: Resource,
    pub namespace: String,
    timing: Timing,
}

impl Leases {
    pub fn new(client: Client, namespace: String, timing: Timing) -> Self {
        Self { client, resource: Resource::new("coordination.k8s.io/v1", "Lease", "leases", true), namespace, timing }
    }

    pub async fn list(&self) -> Result<Vec<Record>, Error> {
        let reply =
            self.send(Request::new(Verb::List, &Target::collection(&self.resource, Some(&self.namespace))?)?).await?;
        Page::<&RawValue>::parse(&reply)?.items().map(|item| parse(item.get())).collect()
    }

    /// A new record, if none is stored.
    pub async fn get(&self, name: &str) -> Result<Record, Error> {
        match self.send(self.request(Verb::Get, name)?).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Record::new(name)),
            reply => parse(&reply?),
        }
    }

    /// Stores the record, unless what is stored has changed since it was read.
    pub async fn swap(&self, record: &Record) -> Result<Record, Error> {
        let request = match record.version() {
            Some(_) => self.request(Verb::Update, record.name())?,
            None => Request::new(Verb::Create, &Target::collection(&self.resource, Some(&self.namespace))?)?,
        };
        parse(&self.send(request.json(record.0.to_string())).await?)
    }

    /// Only tidies up, so a failure is of no consequence.
    pub async fn delete(&self, name: &str, version: Option<&str>) {
        if let Ok(request) = self.request(Verb::Delete, name) {
            _ = self.send(request.json(json!({"preconditions": {"resourceVersion": version}}).to_string())).await;
        }
    }

    fn request(&self, verb: Verb, name: &str) -> Result<Request, Error> {
        Request::new(verb, &Target::object(&self.resource, &Key::new(Some(&self.namespace), name), None)?)
    }

    async fn send(&self, request: Request) -> Result<String, Error> {
        let late = |_| Error::new(ErrorKind::Unavailable, "the API server did not answer in time");
        Ok(tokio::time::timeout(self.timing.attempt(), self.client.send(request)).await.map_err(late)??.body)
    }
}

fn parse(json: &str) -> Result<Record, Error> {
    serde_json::from_str(json)
        .ok()
        .filter(|record: &Record| record.version().is_some())
        .ok_or_else(|| Error::unreadable("a Lease"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plugin_has_a_valid_lease_name_of_its_own() {
        assert_eq!(lease_name("user-data"), "bulkhead-user-data");
        assert!(lease_name("User_data").starts_with("bulkhead-user-data-"));
        assert_ne!(lease_name("user_data"), lease_name("user.data"));
    }
}
