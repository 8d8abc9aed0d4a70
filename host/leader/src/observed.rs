//! The Leases as this replica has seen them. Expiry is judged on our own clock, never by the times in a Lease.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use crate::lease::{Lease, Timing, lease_name};

pub(crate) const MEMBER_PREFIX: &str = "bulkhead.replica.";
/// The annotations of a member Lease: the plugins that the replica could run, and those that it leads.
pub(crate) const PLUGINS: &str = "bulkhead.dev/plugins";
pub(crate) const HELD: &str = "bulkhead.dev/held";
/// What a replica has to tell the others.
pub(crate) const REPORT: &str = "bulkhead.dev/report";

/// The Leases, as of the last list.
#[derive(Default)]
pub(crate) struct ObservedLeases {
    /// None before the first list.
    listed: Option<Instant>,
    seen: BTreeMap<String, Seen>,
    /// Who should hold each plugin.
    pub plan: BTreeMap<String, String>,
}

struct Seen {
    lease: Lease,
    /// When this version was first seen. Expiry runs from here, on our own clock.
    since: Instant,
    /// It has been seen to change, so someone was alive at `since`.
    renewed: bool,
    /// A holder does not know at once that its Lease was deleted, so that must still run out.
    deleted: bool,
}

impl Seen {
    fn holder(&self, now: Instant) -> Option<&str> {
        self.lease
            .holder()
            .filter(|_| now.saturating_duration_since(self.since) < self.lease.duration().unwrap_or_default())
    }
}

impl ObservedLeases {
    /// Who holds the plugin's Lease, unless it is free or has expired.
    pub fn holder(&self, plugin: &str) -> Option<&str> {
        // A replica that started after a Lease was deleted has only its holder's word to go by.
        let claims =
            |seen: &&Seen| seen.lease.annotation(HELD).is_some_and(|all| all.split(',').any(|it| it == plugin));
        let now = self.listed?;
        match self.seen.get(&lease_name(plugin)) {
            Some(lease) => lease.holder(now),
            None => self.members().filter(claims).find_map(|member| member.holder(now)),
        }
    }

    /// What to swap in order to take the plugin's Lease.
    pub fn lease(&self, plugin: &str) -> Lease {
        let name = lease_name(plugin);
        self.seen.get(&name).filter(|seen| !seen.deleted).map_or_else(|| Lease::new(&name), |seen| seen.lease.clone())
    }

    pub fn update(&mut self, leases: Vec<Lease>, now: Instant) {
        self.seen.values_mut().for_each(|seen| seen.deleted = true);
        for lease in leases {
            let before = self.seen.remove(lease.name());
            let (since, renewed) = match before {
                Some(before) if before.lease == lease => (before.since, before.renewed),
                before => (now, before.is_some() || self.listed.is_some()),
            };
            self.seen.insert(lease.name().into(), Seen { lease, since, renewed, deleted: false });
        }
        self.seen.retain(|_, seen| !seen.deleted || seen.holder(now).is_some());
        self.listed = Some(now);
    }

    fn members(&self) -> impl Iterator<Item = &Seen> {
        self.seen.values().filter(|seen| !seen.deleted && seen.lease.name().starts_with(MEMBER_PREFIX))
    }

    /// The replicas that have shown signs of life just now, each with its plugins.
    pub fn live_members(&self, timing: Timing) -> BTreeMap<String, BTreeSet<String>> {
        let lively = self.members().filter(|seen| seen.renewed && seen.since.elapsed() < timing.retry_period() * 3);
        let plugins = |lease: &Lease| {
            lease.annotation(PLUGINS).unwrap_or_default().split_terminator(',').map(Into::into).collect()
        };
        lively.filter_map(|seen| Some((seen.lease.holder()?.into(), plugins(&seen.lease)))).collect()
    }

    /// The report of each replica that has one, until it leaves or its Lease runs out.
    pub fn reports(&self) -> BTreeMap<String, String> {
        let report = |seen: &Seen| Some((seen.holder(self.listed?)?.into(), seen.lease.annotation(REPORT)?.into()));
        self.members().filter_map(report).collect()
    }

    /// A member Lease that has not been renewed for long.
    pub fn dead_member(&self) -> Option<Lease> {
        let is_dead = |seen: &&Seen| seen.since.elapsed() > 4 * seen.lease.duration().unwrap_or_default();
        self.members().find(is_dead).map(|seen| seen.lease.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn lease(version: u32, renew_time: &str) -> Vec<Lease> {
        let metadata = json!({"name": "bulkhead-a", "resourceVersion": version.to_string()});
        let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 15, "renewTime": renew_time});
        vec![serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()]
    }

    #[test]
    fn a_lease_expires_on_our_clock_whatever_times_it_shows() {
        let mut observed = ObservedLeases::default();
        let start = Instant::now();
        let at = |seconds: u32| start + Duration::from_secs(seconds.into());
        for second in (0..100).step_by(10) {
            observed.update(lease(second, "1999-01-01T00:00:00.000000Z"), at(second));
            assert_eq!(observed.holder("a"), Some("other"));
        }
        for (second, holder) in [(100, Some("other")), (114, Some("other")), (115, None)] {
            observed.update(lease(100, "2999-01-01T00:00:00.000000Z"), at(second));
            assert_eq!(observed.holder("a"), holder);
        }
    }

    #[test]
    fn a_lease_that_was_never_seen_is_not_free_while_a_replica_claims_it() {
        let member =
            Lease::new("bulkhead.replica.1").held_by("other", Timing { lease_duration: Duration::from_secs(15) });
        let mut observed = ObservedLeases::default();
        observed.update(vec![member.annotated(HELD, "a,b")], Instant::now());
        assert_eq!((observed.holder("b"), observed.holder("c")), (Some("other"), None));
    }

    #[test]
    fn a_deleted_lease_must_still_run_out() {
        let mut observed = ObservedLeases::default();
        let start = Instant::now();
        observed.update(lease(1, ""), start);
        observed.update(Vec::new(), start + Duration::from_secs(1));
        assert_eq!((observed.holder("a"), observed.lease("a").version()), (Some("other"), None));
        observed.update(Vec::new(), start + Duration::from_secs(15));
        assert_eq!(observed.holder("a"), None);
    }
}
