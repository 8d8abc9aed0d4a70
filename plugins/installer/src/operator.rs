//! Publishes a report: as conditions and events of the ClusterOperator, and as a gauge.

use bulkhead_sdk::host;
use bulkhead_sdk::prelude::*;
use serde_json::{Value, json};

use crate::report::{self, Report};
use crate::settings::Settings;

pub const COMPONENT_READY: Metric =
    Metric::gauge("installer_component_ready", "Whether a component is applied and rolled out.").labels(&["component"]);

#[derive(Serialize, Deserialize)]
pub struct ClusterOperator {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Status,
}
resource!(ClusterOperator, "config.openshift.io/v1", "ClusterOperator", "clusteroperators");

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    /// Untyped, so that other writers' conditions go back exactly as they came.
    conditions: Vec<Value>,
}

pub fn publish(cx: &Context, settings: &Settings, report: &Report) -> Result<(), ApiError> {
    for (id, ready) in &report.readiness {
        COMPONENT_READY.report(&[id], f64::from(*ready));
    }
    for (reason, message) in &report.events {
        log::info!(reason = reason; "{message}");
    }
    let name = &settings.cluster_operator;
    let mut operator: ClusterOperator = match cx.cache().get(&Key::named(name))? {
        Some(operator) => operator,
        None => cx.api().create(&json!({"metadata": {"name": name}, "spec": {}}))?,
    };
    for (reason, message) in &report.events {
        cx.event(&operator, reason, message);
    }
    // The last message is the only trace of a component that left before it got as far as the inventory.
    for id in report::components_named(&operator.status.typed()).filter(|id| !report.readiness.contains_key(*id)) {
        COMPONENT_READY.forget(&[id]);
    }
    let changed = cx.api().edit_status(&mut operator, |ClusterOperator { status, .. }| {
        let now = host::now();
        status.set(report.conditions(), now);
        if settings.summary_conditions {
            status.set(report::summary(&status.typed()), now);
        }
    })?;
    if changed && report.has_problems() {
        log::warn!(problems = report.message(); "not everything could be installed");
    }
    Ok(())
}

impl Status {
    fn typed(&self) -> Vec<Condition> {
        self.conditions.iter().filter_map(|condition| Condition::deserialize(condition).ok()).collect()
    }

    fn set(&mut self, wanted: Vec<Condition>, now: Timestamp) {
        let mut timed = self.typed();
        for condition in wanted {
            let type_ = condition.type_.clone();
            conditions::set(&mut timed, condition, now);
            let condition = json!(conditions::find(&timed, &type_));
            match self.conditions.iter_mut().find(|old| old["type"] == type_) {
                Some(old) => *old = condition,
                None => self.conditions.push(condition),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_the_same_conditions_again_changes_nothing_and_others_stay_as_written() {
        let theirs =
            json!({"type": "Upgradeable", "status": "True", "lastTransitionTime": "2025-03-01T10:00:00+01:00"});
        let mut status = Status { conditions: vec![theirs.clone()] };
        status.set(Report::default().conditions(), Timestamp::UNIX_EPOCH);
        let first = status.conditions.clone();
        status.set(Report::default().conditions(), Timestamp::MAX);
        assert_eq!((first.len(), &first[0], &first), (4, &theirs, &status.conditions));
    }
}
