//! Deciding what an owner needs next.
//!
//! Each step leaves the cluster in a state from which the same rules go on, so a crash between any two loses nothing.

use std::time::Duration;

use bulkhead_sdk::prelude::*;
use serde_json::Value;

use crate::content::{Content, quoting};
use crate::owner::{ClusterSpec, Owner, Scope, Status};
use crate::settings::Policy;
use crate::target::Target;
use crate::work::{Work, read_only_spec};

pub const FINALIZER: &str = "hcp.bulkhead.dev/readonly-bundle";

/// An owner and the objects around it.
pub struct View<S> {
    pub owner: Owner<S>,
    pub cluster: Option<ClusterSpec>,
    /// Whether the management cluster is being detached from the hub, which a new work would hold up.
    pub detaching: bool,
    /// The work under the owner's stored name, whoever's it is.
    pub work: Option<Work>,
    pub content: Option<Content>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The owner is being deleted, and only others hold it up.
    Nothing,
    AddFinalizer,
    /// Delete an earlier owner's content.
    DropContent,
    /// Store a new work name in this namespace.
    Reserve {
        namespace: String,
        name_was_taken: bool,
    },
    /// Forget the stored name.
    Release,
    Create {
        key: Key,
        spec: Value,
    },
    Repair {
        spec: Value,
    },
    DeleteWork,
    /// Count the work as unanswered, then delete it.
    DeleteStaleWork {
        spec: Value,
    },
    /// Delete the content, then remove the finalizer.
    Finish,
    /// Bring the owner's status and its content up to date.
    Report,
}

impl Step {
    /// Whether the step could do harm if a lagging cache had suggested it.
    pub fn needs_confirming(&self) -> bool {
        !matches!(self, Self::Nothing | Self::AddFinalizer | Self::Report)
    }
}

impl<S: Scope> View<S> {
    pub fn next_step(&self, policy: &Policy, now: Timestamp) -> Step {
        let metadata = &self.owner.metadata;
        match (metadata.is_deleting(), metadata.has_finalizer(FINALIZER)) {
            (false, false) => Step::AddFinalizer,
            (false, true) if self.has_content_to_drop() => Step::DropContent,
            (false, true) => self.next_step_for_work(policy, now),
            (true, true) if self.active_work().is_some() => Step::DeleteWork,
            (true, true) if self.own_work().is_some() => Step::Report,
            (true, true) => Step::Finish,
            (true, false) => Step::Nothing,
        }
    }

    fn next_step_for_work(&self, policy: &Policy, now: Timestamp) -> Step {
        let stored = self.owner.status.work_key();
        let in_place = stored.as_ref().filter(|key| key.namespace.as_deref() == self.placement());
        let (Some(key), Some(namespace), Some(target)) = (in_place, self.placement(), self.target()) else {
            // A move does not wait for the old work to go: its agent may be the reason for the move.
            return match self.placement() {
                _ if self.active_work().is_some() => Step::DeleteWork,
                Some(namespace) => Step::Reserve { namespace: namespace.into(), name_was_taken: false },
                None if stored.is_some() => Step::Release,
                None => Step::Report,
            };
        };
        let spec = read_only_spec(&target, &policy.query);
        match &self.work {
            None if self.detaching => Step::Report,
            None => Step::Create { key: key.clone(), spec },
            Some(work) if !work.belongs_to(&self.owner) => {
                Step::Reserve { namespace: namespace.into(), name_was_taken: true }
            }
            Some(work) if work.metadata.is_deleting() => Step::Report,
            Some(_) if self.stale_in(policy, now) == Some(Duration::ZERO) => Step::DeleteStaleWork { spec },
            Some(work) if work.has_drifted(&spec) => Step::Repair { spec },
            Some(_) => Step::Report,
        }
    }

    /// How long until the work is replaced, if the agent stays silent and the limit allows it.
    pub fn stale_in(&self, policy: &Policy, now: Timestamp) -> Option<Duration> {
        let deletes = self.owner.status.bundle.as_ref()?.stale_deletes.unwrap_or(0);
        let since = self.active_work()?.unanswered_since().filter(|_| deletes < policy.max_stale_deletes)?;
        let age = Duration::try_from(now.duration_since(since)).unwrap_or_default();
        Some(Duration::from_secs(policy.stale_after_seconds).saturating_sub(age))
    }

    /// The status that the owner should have, once there is no other step to take.
    pub fn status(&self, create_failure: Option<&str>, mirrored: bool, now: Timestamp) -> Status {
        let mut status = self.owner.status.clone();
        if let Some(bundle) = &mut status.bundle {
            if let Some(work) = self.active_work() {
                bundle.uid = Some(work.metadata.uid.clone());
            } else if create_failure.is_some() || (self.detaching && self.work.is_none()) {
                bundle.uid = None;
            }
            if mirrored {
                bundle.stale_deletes = None;
            }
        }
        if let Some(condition) = self.readiness(create_failure) {
            conditions::set(&mut status.conditions, condition.observing(self.owner.metadata.generation), now);
        }
        status
    }

    fn readiness(&self, create_failure: Option<&str>) -> Option<Condition> {
        let ready = |holds, reason, message: &str| Some(Condition::new("BundleReady", holds, reason, message));
        if self.owner.metadata.is_deleting() {
            ready(false, "Deleting", "Waiting for the ManifestWork to be deleted")
        } else if self.cluster.is_none() {
            ready(false, "ClusterNotFound", "The Cluster that spec.clusterName names does not exist")
        } else if self.placement().is_none() {
            ready(false, "NotPlaced", "The Cluster has no spec.managementCluster")
        } else if self.detaching {
            ready(false, "ManagementClusterDetaching", "The management cluster's ManagedCluster is being deleted")
        } else if self.own_work().is_some_and(|work| work.metadata.is_deleting()) {
            ready(false, "BundleTerminating", "The ManifestWork is being deleted, and will then be created again")
        } else if let Some(cause) = create_failure {
            ready(false, "CreateFailed", &quoting("The ManifestWork cannot be created", cause))
        } else {
            self.own_work().and(ready(true, "Created", "The ManifestWork exists"))
        }
    }

    pub fn target(&self) -> Option<Target> {
        Some(self.owner.spec.target(&self.owner.metadata.name, &self.cluster.as_ref()?.hosted_cluster))
    }

    /// The owner's own work, unless it is being deleted.
    pub fn active_work(&self) -> Option<&Work> {
        self.own_work().filter(|work| !work.metadata.is_deleting())
    }

    fn own_work(&self) -> Option<&Work> {
        self.work.as_ref().filter(|work| work.belongs_to(&self.owner))
    }

    fn placement(&self) -> Option<&str> {
        self.cluster.as_ref()?.management_cluster.as_deref()
    }

    fn has_content_to_drop(&self) -> bool {
        self.content.as_ref().is_some_and(|it| it.is_left_over(&self.owner) && !it.metadata.is_deleting())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{answered, at, cluster, entry, policy, work};
    use crate::owner::Bundle;

    type Change = fn(&mut View<ClusterSpec>);

    const DELETED: Change = |view| view.owner.metadata.deletion_timestamp = Some(at(0));
    const NO_FINALIZER: Change = |view| view.owner.metadata.finalizers.clear();
    const NO_NAME: Change = |view| (view.owner.status.bundle, view.work) = (None, None);
    const NO_CLUSTER: Change = |view| view.cluster = None;
    const UNPLACED: Change = |view| view.cluster.as_mut().unwrap().management_cluster = None;
    const MOVED: Change = |view| view.cluster.as_mut().unwrap().management_cluster = Some("west".into());
    const DETACHING: Change = |view| view.detaching = true;
    const NO_WORK: Change = |view| view.work = None;
    const FOREIGN: Change = |view| view.work.as_mut().unwrap().metadata.annotations.clear();
    const TERMINATING: Change = |view| view.work.as_mut().unwrap().metadata.deletion_timestamp = Some(at(0));
    const DRIFTED: Change = |view| view.work.as_mut().unwrap().spec = json!({});
    const AT_STALE_LIMIT: Change = |view| view.owner.status.bundle.as_mut().unwrap().stale_deletes = Some(3);

    /// A Cluster in `east` whose work was created at second 0 and has no answer yet, but for the changes.
    fn view(changes: &[Change]) -> View<ClusterSpec> {
        let mut view = View {
            owner: cluster(),
            cluster: Some(cluster().spec),
            detaching: false,
            work: Some(work()),
            content: None,
        };
        changes.iter().for_each(|change| change(&mut view));
        view
    }

    fn step(changes: &[Change]) -> Step {
        view(changes).next_step(&policy(), at(1))
    }

    fn reserve(namespace: &str, name_was_taken: bool) -> Step {
        Step::Reserve { namespace: namespace.into(), name_was_taken }
    }

    #[test]
    fn the_finalizer_comes_before_the_name_and_the_name_before_the_work() {
        assert_eq!(step(&[NO_NAME, UNPLACED, NO_FINALIZER]), Step::AddFinalizer);
        assert_eq!(step(&[NO_NAME, UNPLACED]), Step::Report);
        assert_eq!(step(&[NO_NAME]), reserve("east", false));
        assert_eq!(step(&[NO_WORK]), Step::Create { key: work().key(), spec: work().spec });
        assert_eq!(step(&[]), Step::Report);
    }

    #[test]
    fn someone_elses_work_is_never_touched() {
        assert_eq!(step(&[FOREIGN, DRIFTED]), reserve("east", true));
        assert_eq!(step(&[FOREIGN, TERMINATING]), reserve("east", true));
        assert_eq!(step(&[FOREIGN, MOVED]), reserve("west", false));
        assert_eq!(step(&[FOREIGN, DELETED]), Step::Finish);
    }

    #[test]
    fn a_work_is_repaired_unless_it_is_terminating() {
        assert_eq!(step(&[DRIFTED]), Step::Repair { spec: work().spec });
        assert_eq!(step(&[DRIFTED, TERMINATING]), Step::Report);
    }

    #[test]
    fn no_work_is_created_on_a_cluster_that_is_being_detached() {
        assert_eq!(step(&[DETACHING, NO_WORK]), Step::Report);
        assert_eq!(step(&[DETACHING, DRIFTED]), Step::Repair { spec: work().spec });
        assert_eq!(step(&[DETACHING, DELETED, NO_WORK]), Step::Finish);
    }

    #[test]
    fn a_move_deletes_the_old_work_first_and_does_not_wait_for_it() {
        for change in [MOVED, UNPLACED, NO_CLUSTER] {
            assert_eq!(step(&[change]), Step::DeleteWork);
        }
        assert_eq!(step(&[MOVED, TERMINATING]), reserve("west", false));
        assert_eq!(step(&[UNPLACED, TERMINATING]), Step::Release);
        assert_eq!(step(&[NO_CLUSTER, NO_WORK]), Step::Release);
    }

    #[test]
    fn a_deleted_owner_waits_for_its_work_and_needs_no_cluster() {
        assert_eq!(step(&[DELETED, NO_CLUSTER]), Step::DeleteWork);
        assert_eq!(step(&[DELETED, NO_CLUSTER, TERMINATING]), Step::Report);
        assert_eq!(step(&[DELETED, NO_CLUSTER, NO_WORK]), Step::Finish);
        assert_eq!(step(&[DELETED, NO_NAME]), Step::Finish);
        assert_eq!(step(&[DELETED, NO_FINALIZER]), Step::Nothing);
    }

    #[test]
    fn an_earlier_owners_content_is_deleted_once() {
        const LEFT_OVER: Change = |view| {
            view.content = Some(Content::new(&view.owner));
            view.owner.metadata.uid = "successor".into();
        };
        const HELD: Change = |view| view.content.as_mut().unwrap().metadata.deletion_timestamp = Some(at(0));
        assert_eq!(step(&[LEFT_OVER, NO_NAME, UNPLACED]), Step::DropContent);
        assert_eq!(step(&[LEFT_OVER, HELD]), Step::Report);
    }

    #[test]
    fn only_a_silent_work_below_the_limit_goes_stale() {
        assert_eq!(view(&[]).stale_in(&policy(), at(299)), Some(Duration::from_secs(1)));
        assert_eq!(view(&[]).next_step(&policy(), at(300)), Step::DeleteStaleWork { spec: work().spec });
        let has_entry: Change = |view| view.work = Some(answered(&[entry(&[], &[])]));
        let has_condition: Change =
            |view| view.work.as_mut().unwrap().status = serde_json::from_value(json!({"conditions": [{}]})).unwrap();
        for change in [has_entry, has_condition, TERMINATING, FOREIGN, AT_STALE_LIMIT] {
            assert_eq!(view(&[change]).stale_in(&policy(), at(300)), None);
        }
    }

    #[test]
    fn the_first_reason_that_applies_is_reported() {
        let reason = |changes: &[Change], failure| {
            view(changes).status(failure, false, at(1)).conditions.pop().map(|condition| condition.reason)
        };
        assert_eq!(reason(&[TERMINATING, NO_CLUSTER, DELETED], None).unwrap(), "Deleting");
        assert_eq!(reason(&[NO_NAME, NO_CLUSTER], None).unwrap(), "ClusterNotFound");
        assert_eq!(reason(&[NO_NAME, UNPLACED], None).unwrap(), "NotPlaced");
        assert_eq!(reason(&[DETACHING, TERMINATING], None).unwrap(), "ManagementClusterDetaching");
        assert_eq!(reason(&[TERMINATING], None).unwrap(), "BundleTerminating");
        assert_eq!(reason(&[NO_WORK], Some("refused")).unwrap(), "CreateFailed");
        assert_eq!(reason(&[], None).unwrap(), "Created");
        assert_eq!(reason(&[NO_WORK], None), None);
    }

    #[test]
    fn the_uid_follows_the_work_and_a_good_report_resets_the_stale_count() {
        let bundle = |changes: &[Change], mirrored| {
            let Bundle { uid, stale_deletes, .. } = view(changes).status(None, mirrored, at(1)).bundle.unwrap();
            (uid, stale_deletes)
        };
        assert_eq!(bundle(&[AT_STALE_LIMIT], false), (Some(work().metadata.uid), Some(3)));
        assert_eq!(bundle(&[AT_STALE_LIMIT], true), (Some(work().metadata.uid), None));
        assert_eq!(bundle(&[AT_STALE_LIMIT, TERMINATING], false), (None, Some(3)));
    }
}
