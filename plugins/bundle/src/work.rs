//! The ManifestWork that makes a work agent report on a target.

use bulkhead_sdk::prelude::*;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::feedback::{Query, Reported};
use crate::owner::{Owner, Scope};
use crate::target::{self, Target};

pub const SCOPE_LABEL: &str = "hcp.bulkhead.dev/readonly-bundle-managed-by";
const OWNER_ANNOTATION: &str = "hcp.bulkhead.dev/owner";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub metadata: ObjectMeta,
    pub spec: Value,
    #[serde(skip_serializing)]
    pub status: WorkStatus,
}
resource!(Work, "work.open-cluster-management.io/v1", "ManifestWork", "manifestworks");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkStatus {
    conditions: Vec<IgnoredAny>,
    resource_status: ResourceStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceStatus {
    manifests: Vec<Entry>,
}

/// What the agent says of one manifest.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    resource_meta: ResourceMeta,
    conditions: Vec<Condition>,
    status_feedback: StatusFeedback,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceMeta {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusFeedback {
    values: Vec<Reported>,
}

impl Entry {
    /// The message of a condition, if it has this status.
    pub fn says(&self, type_: &str, status: &str) -> Option<&str> {
        conditions::find(&self.conditions, type_).filter(|it| it.status == status).map(|it| it.message.as_str())
    }

    pub fn values(&self) -> &[Reported] {
        &self.status_feedback.values
    }
}

/// The spec of a work that only reads its target.
///
/// It must reach the server in one piece: an agent that saw the stub without `ReadOnly` would write it over the target.
pub fn read_only_spec(target: &Target, query: &Query) -> Value {
    json!({
        "deleteOption": {"propagationPolicy": "Orphan"},
        "workload": {"manifests": [stub(target)]},
        "manifestConfigs": [{
            "resourceIdentifier": {
                "group": target::GROUP,
                "resource": target.resource,
                "namespace": target.namespace,
                "name": target.name,
            },
            "updateStrategy": {"type": "ReadOnly"},
            "feedbackRules": [{"type": "JSONPaths", "jsonPaths": query.json_paths()}],
        }],
    })
}

/// The manifest that names the target.
///
/// If the work loses `ReadOnly`, the agent applies this before the plugin can repair it. Without a `spec`, that would
/// wipe the target's. The target's schema refuses a string there, so the agent's write fails as a whole.
fn stub(target: &Target) -> Value {
    let mut stub = target.identity();
    stub["spec"] = "read-only".into();
    stub
}

impl Work {
    pub fn new<S: Scope>(key: &Key, owner: &Owner<S>, spec: Value) -> Self {
        let metadata = ObjectMeta {
            labels: [(SCOPE_LABEL.into(), S::NAME.into())].into(),
            annotations: [(OWNER_ANNOTATION.into(), owner.key().to_string())].into(),
            ..ObjectMeta::of(key)
        };
        Self { metadata, spec, status: WorkStatus::default() }
    }

    pub fn belongs_to<S: Scope>(&self, owner: &Owner<S>) -> bool {
        self.metadata.label(SCOPE_LABEL) == Some(S::NAME)
            && self.metadata.annotation(OWNER_ANNOTATION) == Some(&owner.key().to_string())
    }

    /// Whether the spec differs from `wanted` in more than what the server or others may add.
    pub fn has_drifted(&self, wanted: &Value) -> bool {
        const COMPARED: [&str; 6] = [
            "/workload",
            "/deleteOption/propagationPolicy",
            "/manifestConfigs/0/resourceIdentifier",
            "/manifestConfigs/0/updateStrategy",
            "/manifestConfigs/0/feedbackRules",
            "/manifestConfigs/1",
        ];
        COMPARED.iter().any(|part| self.spec.pointer(part) != wanted.pointer(part))
    }

    /// Replaces the parts of the spec that `wanted` has.
    pub fn restore(&mut self, wanted: &Value) {
        for (part, value) in wanted.as_object().into_iter().flatten() {
            self.spec[part] = value.clone();
        }
    }

    /// When the work was created, if no agent has written to its status since.
    pub fn unanswered_since(&self) -> Option<Timestamp> {
        let silent = self.status.conditions.is_empty() && self.status.resource_status.manifests.is_empty();
        self.metadata.creation_timestamp.filter(|_| silent)
    }

    pub fn entry(&self, target: &Target) -> Option<&Entry> {
        self.status.resource_status.manifests.iter().find(|entry| {
            let ResourceMeta { group, kind, namespace, name } = &entry.resource_meta;
            group == target::GROUP && kind == target.kind && *namespace == target.namespace && *name == target.name
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{cluster, target, work};

    #[test]
    fn a_work_belongs_to_an_owner_by_both_scope_and_name() {
        let belongs = |change: fn(&mut ObjectMeta)| {
            let mut work = work();
            change(&mut work.metadata);
            work.belongs_to(&cluster())
        };
        assert!(belongs(|meta| meta.uid = "another".into()));
        assert!(!belongs(|meta| meta.labels.clear()));
        assert!(!belongs(|meta| _ = meta.labels.insert(SCOPE_LABEL.into(), "nodepool".into())));
        assert!(!belongs(|meta| _ = meta.annotations.insert(OWNER_ANNOTATION.into(), "other/shop".into())));
    }

    #[test]
    fn what_others_add_is_no_drift() {
        let wanted = work().spec;
        let mut work = work();
        work.spec["manifestConfigs"][0]["feedbackScrapeType"] = "Poll".into();
        work.spec["deleteOption"]["ttlSecondsAfterFinished"] = 5.into();
        work.spec["executor"] = json!({});
        assert!(!work.has_drifted(&wanted));
    }

    #[test]
    fn a_stub_without_a_spec_gets_one_that_no_target_accepts() {
        let wanted = work().spec;
        let mut work = work();
        work.spec["workload"]["manifests"][0] = target().identity();
        assert!(work.has_drifted(&wanted));
        work.restore(&wanted);
        assert_eq!(work.spec["workload"]["manifests"][0]["spec"], "read-only");
    }

    #[test]
    fn drift_is_undone_and_the_rest_of_the_spec_stays() {
        let wanted = read_only_spec(&target(), &Query::WholeObject);
        let config = &wanted["manifestConfigs"][0];
        for (part, value) in [
            ("", Value::Null),
            ("/workload/manifests/0/kind", json!("Secret")),
            ("/deleteOption/propagationPolicy", json!("Foreground")),
            ("/manifestConfigs", json!([])),
            ("/manifestConfigs", json!([config, config])),
            ("/manifestConfigs/0/resourceIdentifier/name", json!("other")),
            ("/manifestConfigs/0/updateStrategy/type", json!("Update")),
            ("/manifestConfigs/0/feedbackRules/0/jsonPaths", json!([])),
        ] {
            let mut work = Work { spec: wanted.clone(), ..work() };
            *work.spec.pointer_mut(part).unwrap() = value;
            work.spec["executor"] = "kept".into();
            assert!(work.has_drifted(&wanted), "{part}");
            work.restore(&wanted);
            assert!(!work.has_drifted(&wanted), "{part}");
            assert_eq!(work.spec["executor"], "kept");
        }
    }
}
