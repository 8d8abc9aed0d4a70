//! How the writes of a replay differ from the recorded ones.

use super::call::{ReplayedCall, Role};
use super::progress::{Origin, Progress};

#[derive(Clone, Copy)]
pub enum ChangedWrite<'a> {
    /// It is for the same object, and says something else.
    Changed {
        recorded: &'a ReplayedCall,
        now: &'a ReplayedCall,
    },
    Added(&'a ReplayedCall),
    Dropped(&'a ReplayedCall),
}

/// In the order of the replay, and then those that it has dropped.
pub fn changed_writes(progress: &Progress) -> Vec<ChangedWrite<'_>> {
    let has_effect = |call: &&ReplayedCall| matches!(call.role, Role::Write | Role::Send | Role::Announce);
    let unused = progress.recorded.iter().zip(&progress.used).filter(|(_, used)| !**used);
    let mut left: Vec<_> = unused.map(|(recorded, _)| recorded).filter(has_effect).collect();
    let unrecorded = progress.made.iter().filter(|(_, origin)| !matches!(origin, Origin::Recorded(_)));

    let mut changes = Vec::new();
    for now in unrecorded.map(|(call, _)| call).filter(has_effect) {
        changes.push(match left.iter().position(|recorded| recorded.is_counterpart(now)) {
            Some(position) => ChangedWrite::Changed { recorded: left.remove(position), now },
            None => ChangedWrite::Added(now),
        });
    }
    changes.extend(left.into_iter().map(ChangedWrite::Dropped));
    changes
}
