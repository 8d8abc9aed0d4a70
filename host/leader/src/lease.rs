//! Lease objects, and the times that follow from their duration.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The name and value of the label on all of Bulkhead's Leases. Replicas list no others.
pub const LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "bulkhead");

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub lease_duration: Duration,
}

impl Timing {
    /// From the sending of the last good renewal, how long writes may start.
    pub fn renew_deadline(self) -> Duration {
        self.lease_duration * 2 / 3
    }

    /// How often a Lease is renewed.
    pub fn retry_period(self) -> Duration {
        self.lease_duration * 2 / 15
    }

    /// How often the Leases are listed.
    pub fn poll_interval(self) -> Duration {
        Duration::from_secs(1).min(self.retry_period())
    }

    /// So that a request that hangs leaves time for another.
    pub fn request_timeout(self) -> Duration {
        self.lease_duration / 5
    }
}

/// One Lease, whole, so that a swap keeps what others have put on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease(Value);

impl Lease {
    pub(crate) fn new(name: &str) -> Self {
        Self(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}))
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// None if it is not stored yet.
    pub fn version(&self) -> Option<&str> {
        self.0["metadata"]["resourceVersion"].as_str()
    }

    pub(crate) fn holder(&self) -> Option<&str> {
        self.0["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }

    pub(crate) fn duration(&self) -> Option<Duration> {
        self.0["spec"]["leaseDurationSeconds"].as_u64().map(Duration::from_secs)
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][name].as_str()
    }

    pub(crate) fn annotated(self, name: &str, value: &str) -> Self {
        self.with(&["metadata", "annotations", name], value)
    }

    /// Renewed, or taken over. The times are for people: no replica trusts another's clock.
    pub(crate) fn held_by(mut self, identity: &str, timing: Timing) -> Self {
        let now = format!("{:.6}", jiff::Timestamp::now());
        if self.holder() != Some(identity) {
            let transitions =
                self.0["spec"]["leaseTransitions"].as_i64().map_or(0, |count| (count + 1) % i64::from(i32::MAX));
            self = self.with(&["spec", "leaseTransitions"], transitions).with(&["spec", "acquireTime"], now.as_str());
        }
        let held = self.with(&["spec", "holderIdentity"], identity).with(&["spec", "renewTime"], now);
        held.with(&["spec", "leaseDurationSeconds"], timing.lease_duration.as_secs()).labelled()
    }

    pub(crate) fn labelled(self) -> Self {
        self.with(&["metadata", "labels", LABEL.0], LABEL.1)
    }

    pub(crate) fn released(self) -> Self {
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
pub(crate) fn lease_name(plugin: &str) -> String {
    let plain: String =
        plugin.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    if plain == plugin && !plain.ends_with('-') {
        format!("bulkhead-{plugin}")
    } else {
        format!("bulkhead-{plain}-{}", hex::encode(&Sha256::digest(plugin)[..4]))
    }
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
