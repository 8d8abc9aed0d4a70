//! The Leases through which replicas exchange their notes.
//!
//! They are not those of leader election: a replica answers reviews for longer than it takes part in elections.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::{Api, is_race};
use crate::endpoint::{Identity, digest};
use crate::note::Note;
use bulkhead_runtime::cluster::{Client, Error, Key, Resource};

/// Its value tells the replicas of one host from those of another.
const LABEL: &str = "bulkhead.dev/webhooks";
const NOTE: &str = "bulkhead.dev/webhooks";

pub struct Members {
    leases: Api,
    key: Key,
    host: String,
    lease_duration: Duration,
    own: tokio::sync::Mutex<Own>,
    /// By name: each other Lease's version, and when it was first seen. So the replicas' clocks need not agree.
    seen: parking_lot::Mutex<HashMap<String, (Value, Instant)>>,
}

#[derive(Default)]
struct Own {
    note: Note,
    /// None if it is not known what is stored.
    stored: Option<Value>,
}

impl Members {
    pub fn new(client: &Client, identity: &Identity, namespace: &str, lease_duration: Duration) -> Self {
        Self {
            leases: Api::new(client, Resource::new("coordination.k8s.io/v1", "Lease", "leases", true)),
            key: Key::new(Some(namespace), &format!("bulkhead.webhooks.{:016x}", fastrand::u64(..))),
            host: digest(&identity.configuration()),
            lease_duration,
            own: Default::default(),
            seen: Default::default(),
        }
    }

    /// When this returns, the others can read the note.
    pub async fn announce(&self, note: &Note) -> Result<(), Error> {
        let mut own = self.own.lock().await;
        if own.note == *note && own.stored.is_some() {
            return Ok(());
        }
        own.note.clone_from(note);
        self.store(&mut own).await
    }

    /// Never returns. A failure shows at the next announcement.
    pub async fn keep_renewing(&self) {
        loop {
            sleep(self.lease_duration / 3).await;
            _ = self.store(&mut *self.own.lock().await).await;
        }
    }

    async fn store(&self, own: &mut Own) -> Result<(), Error> {
        let renewed = |stored: Option<Value>| {
            let mut lease = self.leases.blank(&self.key);
            lease["metadata"]["resourceVersion"] = stored.unwrap_or_default()["metadata"]["resourceVersion"].clone();
            lease["metadata"]["labels"] = json!({LABEL: self.host});
            lease["metadata"]["annotations"] = json!({NOTE: json!(own.note).to_string()});
            lease["spec"] = json!({
                "holderIdentity": own.note.replica,
                "leaseDurationSeconds": self.lease_duration.as_secs(),
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            });
            lease
        };
        // An update creates a Lease that does not exist.
        let stored = match self.leases.update(&self.key, &renewed(own.stored.take())).await {
            Err(error) if is_race(&error) || error.code == 422 => {
                self.leases.update(&self.key, &renewed(self.leases.get(&self.key).await?)).await
            }
            stored => stored,
        };
        own.stored = Some(stored?);
        Ok(())
    }

    /// The notes of the other replicas that are alive. It deletes the Leases of those that are not.
    pub async fn others(&self) -> Result<Vec<Note>, Error> {
        let namespace = self.key.namespace().unwrap_or_default();
        let leases = self.leases.list(namespace, &format!("{LABEL}={}", self.host)).await?;
        let now = Instant::now();
        let mut seen_before = std::mem::take(&mut *self.seen.lock());
        let mut notes = Vec::new();
        for lease in leases.iter().filter(|lease| lease["metadata"]["name"] != self.key.name()) {
            let name = lease["metadata"]["name"].as_str().unwrap_or_default();
            let version = &lease["metadata"]["resourceVersion"];
            let since = seen_before.remove(name).filter(|(seen, _)| seen == version).map_or(now, |(_, since)| since);
            self.seen.lock().insert(name.into(), (version.clone(), since));
            let duration =
                lease["spec"]["leaseDurationSeconds"].as_u64().map_or(self.lease_duration, Duration::from_secs);
            if now - since > duration {
                _ = self.leases.delete(&Key::new(Some(namespace), name), lease).await;
            } else {
                let note = lease["metadata"]["annotations"][NOTE].as_str().unwrap_or_default();
                notes.extend(serde_json::from_str::<Note>(note).ok());
            }
        }
        Ok(notes)
    }

    /// Only spares the others the wait for its Lease to expire, so a failure is of no consequence.
    pub async fn leave(&self) {
        _ = self.leases.delete(&self.key, &Value::Null).await;
    }
}
