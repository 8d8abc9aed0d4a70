//! The `events` import.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Call, Limits, Rate, Scope};
use bulkhead_runtime::cluster::{Error, ErrorKind, Key, Kind, Request, Resource, Target, Verb};
use bulkhead_telemetry::logging::Level;

const LONGEST_MESSAGE: usize = 1024;
const MOST_REMEMBERED: usize = 1024;

/// One plugin's recent events, so that a repeated one raises a count.
pub struct EventRecorder {
    rate: Rate,
    hasher: RandomState,
    /// The Event object and its count, by the digest of what it says.
    recent: Mutex<HashMap<u64, (Key, u32)>>,
}

impl EventRecorder {
    pub fn new(limits: &Limits) -> Self {
        let rate = Rate::new(limits.events_per_second, Duration::from_secs(10));
        Self { rate, hasher: RandomState::new(), recent: Mutex::default() }
    }

    fn remember(&self, digest: u64, event: Key, count: u32) {
        let mut recent = self.recent.lock();
        if recent.len() >= MOST_REMEMBERED && !recent.contains_key(&digest) {
            recent.clear();
        }
        recent.insert(digest, (event, count));
    }
}

#[derive(Hash, Serialize)]
pub struct Emit {
    #[serde(flatten)]
    pub kind: Kind,
    pub key: Key,
    pub uid: Option<String>,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Call for Emit {
    const NAME: &'static str = "events.emit";
    type Reply = ();

    async fn perform(self, Scope { plugin, authorizer, log, .. }: &mut Scope) -> Result<(), Error> {
        let recorder = &plugin.events;
        self.check()?;
        let events = Resource::events();
        let namespace = self.key.namespace().unwrap_or("default");
        let collection = Target::collection(&events, Some(namespace))?;
        let create = authorizer.request(Verb::Create, &collection, None)?;
        if !recorder.rate.try_take() {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                "the plugin records too many events (limits.eventsPerSecond)",
            ));
        }

        let now = Timestamp::now();
        let digest = recorder.hasher.hash_one((&self, &authorizer.cluster_name));
        let earlier = recorder.recent.lock().get(&digest).cloned();
        if let Some((event, count)) = earlier {
            let target = Target::object(&events, &event, None)?;
            let count = count.saturating_add(1);
            if authorizer.allows(Verb::Patch, &target, None).is_ok() {
                let patch = json!({"count": count, "lastTimestamp": format!("{now:.0}")}).to_string();
                let request =
                    authorizer.request(Verb::Patch, &target, None)?.body("application/merge-patch+json", patch);
                match authorizer.send(request, &target).await {
                    // The server keeps events for only an hour.
                    Err(error) if error.kind == ErrorKind::NotFound => {}
                    sent => return sent.map(|_| recorder.remember(digest, event.clone(), count)),
                }
            }
        }

        let name = self.new_name(now);
        let event = self.to_event(&name, &format!("bulkhead/{}", authorizer.plugin), now);
        authorizer.send(create.json(event.to_string()), &collection).await?;
        if authorizer.dry_run {
            let kind = &self.kind.kind;
            let key = &self.key;
            let reason = &self.reason;
            let place = authorizer.whereabouts();
            log.report(Level::Info, &format!("dry run: would record the event {reason} on {kind} {key}{place}"), None);
        } else {
            recorder.remember(digest, Key::new(Some(namespace), &name), 1);
        }
        Ok(())
    }
}

impl Emit {
    pub fn new_name(&self, now: Timestamp) -> String {
        let stem: String =
            self.key.name().chars().filter(|c| c.is_ascii_alphanumeric() || "-.".contains(*c)).take(200).collect();
        format!("{stem}.{:x}", now.as_nanosecond())
    }

    /// The Event object, as `source` reports it for the first time.
    fn to_event(&self, name: &str, source: &str, now: Timestamp) -> Value {
        let time = format!("{now:.0}");
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": self.kind.api_version, "kind": self.kind.kind,
                "namespace": self.key.namespace(), "name": self.key.name(), "uid": self.uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message.chars().take(LONGEST_MESSAGE).collect::<String>(),
            "source": {"component": source},
            "reportingComponent": source,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }

    /// The request that creates the Event for someone other than a plugin, whose grant is not checked.
    pub fn to_request(&self, name: &str, source: &str) -> Result<Request, Error> {
        let events = Resource::events();
        let collection = Target::collection(&events, Some(self.key.namespace().unwrap_or("default")))?;
        Ok(Request::new(Verb::Create, &collection)?.json(self.to_event(name, source, Timestamp::now()).to_string()))
    }

    fn check(&self) -> Result<(), Error> {
        if !(1..=128).contains(&self.reason.len()) || !self.reason.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Error::bad_request("an event's reason must be one word of up to 128 letters and digits"));
        }
        if self.key.name().is_empty()
            || !self.key.is_reasonable()
            || self.uid.as_ref().is_some_and(|uid| uid.len() > 128)
        {
            return Err(Error::bad_request("an event's subject must be an object's name and UID"));
        }
        self.kind.check()
    }
}
