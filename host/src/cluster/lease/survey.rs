//! Watches the Leases come and go, and keeps this replica's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::plan::plan;
use super::record::{Record, lease_name};
use super::{Election, Timing};

const INTERVAL: Duration = Duration::from_millis(500);
const PRESENCE_PREFIX: &str = "bulkhead.replica.";
const PLUGINS: &str = "bulkhead.dev/plugins";
const HELD: &str = "bulkhead.dev/held";

/// The Leases, as of the last list.
#[derive(Default)]
pub(super) struct Survey {
    /// None before the first list.
    pub taken: Option<Instant>,
    seen: BTreeMap<String, Seen>,
    /// Who should hold each plugin.
    pub plan: BTreeMap<String, String>,
}

struct Seen {
    record: Record,
    /// When this version was first seen. Expiry runs from here, on our own clock.
    since: Instant,
    /// It has been seen to change, so someone was alive at `since`.
    renewed: bool,
    /// A holder does not know at once that its Lease was deleted, so that must still run out.
    deleted: bool,
}

impl Seen {
    fn holder(&self, now: Instant) -> Option<&str> {
        self.record
            .holder()
            .filter(|_| now.saturating_duration_since(self.since) < self.record.duration().unwrap_or_default())
    }
}

impl Survey {
    /// Who holds the plugin's Lease, unless it is free or has expired.
    pub fn holder(&self, plugin: &str) -> Option<&str> {
        // A replica that started after a Lease was deleted has only its holder's word to go by.
        let claims =
            |seen: &&Seen| seen.record.annotation(HELD).is_some_and(|all| all.split(',').any(|it| it == plugin));
        let now = self.taken?;
        match self.seen.get(&lease_name(plugin)) {
            Some(lease) => lease.holder(now),
            None => self.presences().filter(claims).find_map(|presence| presence.holder(now)),
        }
    }

    /// The record to swap to take the plugin's Lease.
    pub fn record(&self, plugin: &str) -> Record {
        let name = lease_name(plugin);
        self.seen.get(&name).filter(|seen| !seen.deleted).map_or_else(|| Record::new(&name), |seen| seen.record.clone())
    }

    fn update(&mut self, records: Vec<Record>, now: Instant) {
        self.seen.values_mut().for_each(|seen| seen.deleted = true);
        for record in records {
            let before = self.seen.remove(record.name());
            let (since, renewed) = match before {
                Some(before) if before.record == record => (before.since, before.renewed),
                before => (now, before.is_some() || self.taken.is_some()),
            };
            self.seen.insert(record.name().into(), Seen { record, since, renewed, deleted: false });
        }
        self.seen.retain(|_, seen| !seen.deleted || seen.holder(now).is_some());
        self.taken = Some(now);
    }

    fn presences(&self) -> impl Iterator<Item = &Seen> {
        self.seen.values().filter(|seen| !seen.deleted && seen.record.name().starts_with(PRESENCE_PREFIX))
    }

    /// The replicas that have shown signs of life just now, each with its plugins.
    fn replicas(&self, timing: Timing) -> BTreeMap<String, BTreeSet<String>> {
        let lively = self.presences().filter(|seen| seen.renewed && seen.since.elapsed() < timing.renewal() * 3);
        let plugins = |record: &Record| {
            record.annotation(PLUGINS).unwrap_or_default().split_terminator(',').map(Into::into).collect()
        };
        lively.filter_map(|seen| Some((seen.record.holder()?.into(), plugins(&seen.record)))).collect()
    }
}

impl Election {
    pub(super) fn presence_name(&self) -> String {
        format!("{PRESENCE_PREFIX}{}", self.identity.rsplit('_').next().unwrap_or_default())
    }

    /// Never returns.
    pub(super) async fn attend(self: Arc<Self>) {
        tokio::join!(self.keep_surveying(), self.keep_presence());
    }

    async fn keep_surveying(&self) {
        let mut failing = false;
        loop {
            match self.leases.list().await {
                Ok(records) => {
                    failing = false;
                    self.survey.send_modify(|survey| {
                        survey.update(records, Instant::now());
                        let mut replicas = survey.replicas(self.timing);
                        replicas.insert(self.identity.clone(), self.plugins.borrow().keys().cloned().collect());
                        survey.plan = plan(&replicas, |plugin| survey.holder(plugin));
                    });
                    self.remove_a_dead_replica().await;
                }
                Err(error) if !std::mem::replace(&mut failing, true) => {
                    tracing::warn!(error = error.message, "cannot read the Leases")
                }
                Err(_) => {}
            }
            sleep(INTERVAL).await;
        }
    }

    async fn remove_a_dead_replica(&self) {
        let is_dead = |seen: &&Seen| seen.since.elapsed() > 4 * seen.record.duration().unwrap_or_default();
        let dead = self.survey.borrow().presences().find(is_dead).map(|seen| seen.record.clone());
        if let Some(record) = dead {
            self.leases.delete(record.name(), record.version()).await;
        }
    }

    async fn keep_presence(&self) {
        let (name, mut plugins) = (self.presence_name(), self.plugins.subscribe());
        let mut record = Record::new(&name);
        loop {
            let standing = plugins.borrow_and_update().clone();
            let list = |only_held: bool| {
                let listed = standing.iter().filter(|(_, held)| **held || !only_held);
                listed.map(|(plugin, _)| plugin.as_str()).collect::<Vec<_>>().join(",")
            };
            let renewed = record.clone().held_by(&self.identity, self.timing);
            let renewed = renewed.annotated(PLUGINS, &list(false)).annotated(HELD, &list(true));
            record = match self.leases.swap(&renewed).await {
                Ok(stored) => stored,
                Err(_) => self.leases.get(&name).await.unwrap_or(record),
            };
            _ = timeout(self.timing.renewal(), plugins.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(version: u32, renew_time: &str) -> Vec<Record> {
        let metadata = json!({"name": "bulkhead-a", "resourceVersion": version.to_string()});
        let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 15, "renewTime": renew_time});
        vec![serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()]
    }

    #[test]
    fn a_lease_expires_on_our_clock_whatever_times_it_shows() {
        let (mut survey, start) = (Survey::default(), Instant::now());
        let at = |seconds: u32| start + Duration::from_secs(seconds.into());
        for second in (0..100).step_by(10) {
            survey.update(lease(second, "1999-01-01T00:00:00.000000Z"), at(second));
            assert_eq!(survey.holder("a"), Some("other"));
        }
        for (second, holder) in [(100, Some("other")), (114, Some("other")), (115, None)] {
            survey.update(lease(100, "2999-01-01T00:00:00.000000Z"), at(second));
            assert_eq!(survey.holder("a"), holder);
        }
    }

    #[test]
    fn a_lease_that_was_never_seen_is_not_free_while_a_replica_claims_it() {
        let presence = Record::new("bulkhead.replica.1").held_by("other", Timing(Duration::from_secs(15)));
        let mut survey = Survey::default();
        survey.update(vec![presence.annotated(HELD, "a,b")], Instant::now());
        assert_eq!((survey.holder("b"), survey.holder("c")), (Some("other"), None));
    }

    #[test]
    fn a_deleted_lease_must_still_run_out() {
        let (mut survey, start) = (Survey::default(), Instant::now());
        survey.update(lease(1, ""), start);
        survey.update(Vec::new(), start + Duration::from_secs(1));
        assert_eq!((survey.holder("a"), survey.record("a").version()), (Some("other"), None));
        survey.update(Vec::new(), start + Duration::from_secs(15));
        assert_eq!(survey.holder("a"), None);
    }
}
