//! The stored copy of a target, and whether a report is good enough to replace it.

use bulkhead_sdk::prelude::*;
use serde_json::{Map, Value};

use crate::owner::{API_VERSION, ClusterOf, Owner, Scope};
use crate::settings::Policy;
use crate::target::Target;
use crate::work::Work;

const CLUSTER_LABEL: &str = "hcp.bulkhead.dev/cluster";
const NODE_POOL_LABEL: &str = "hcp.bulkhead.dev/nodepool";
const DEGRADED: &str = "Degraded";

/// What was last read of a HostedCluster or a NodePool. The bundle plugin keeps it up to date; do not edit it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Content {
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<ContentStatus>,
}
resource!(Content, API_VERSION, "ManagementClusterContent", "managementclustercontents");

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentStatus {
    /// The object, or its mirrored fields, from the last good report. While Degraded is True, there may be a newer state.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>", extend("x-kubernetes-map-type" = "atomic"))]
    content: Option<Value>,
    /// Where that report came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    management_cluster: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions::schema")]
    conditions: Vec<Condition>,
}

/// A good report.
#[derive(Debug)]
pub struct Mirrored {
    object: Value,
    management_cluster: Option<String>,
}

/// Why there is no good report.
#[derive(Debug)]
pub struct Degraded {
    reason: &'static str,
    message: String,
}

pub type Verdict = Result<Mirrored, Degraded>;

/// Judges the report in an owner's work, if it has one that is not being deleted.
pub fn judge(work: Option<(&Work, &Target)>, policy: &Policy) -> Verdict {
    let degraded = |reason, message: &str| Degraded { reason, message: message.into() };
    let (work, target) = work.ok_or_else(|| degraded("BundleNotFound", "There is no ManifestWork to read from"))?;
    let entry =
        work.entry(target).ok_or_else(|| degraded("FeedbackNotAvailable", "The work agent has not reported"))?;

    // The agent leaves its old values in place when it loses the target, so its conditions come first.
    if entry.says("Available", "False").is_some() {
        return Err(degraded("TargetNotFound", "The object does not exist on the management cluster"));
    }
    if let Some(cause) = entry.says("Applied", "False").or(entry.says("Available", "Unknown")) {
        return Err(degraded("TargetUnreadable", &quoting("The work agent cannot read the object", cause)));
    }
    if let Some(cause) = entry.says("StatusFeedbackSynced", "False") {
        return Err(degraded("FeedbackFailed", &quoting("The work agent cannot report every value", cause)));
    }

    let object = (policy.query.assemble(target, entry.values()))
        .map_err(|cause| degraded("InvalidFeedback", &quoting("The report is not valid", &cause)))?
        .ok_or_else(|| degraded("FeedbackNotAvailable", "The work agent's report lacks the object"))?;
    if object.to_string().len() as u64 > policy.max_content_bytes {
        let message = format!("The object is larger than maxContentBytes ({})", policy.max_content_bytes);
        return Err(degraded("ContentTooLarge", &message));
    }
    Ok(Mirrored { object, management_cluster: work.metadata.namespace.clone() })
}

/// A condition's message that ends in someone else's, cut to a length that always fits.
pub fn quoting(ours: &str, theirs: &str) -> String {
    format!("{ours}: {theirs:.1024}")
}

impl Content {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .short_names(["mcc"])
            .categories(["bulkhead"])
            .column("Kind", "string", ".status.content.kind")
            .column("Management", "string", ".status.managementCluster")
            .column("Degraded", "string", r#".status.conditions[?(@.type=="Degraded")].status"#)
            .column("Reason", "string", r#".status.conditions[?(@.type=="Degraded")].reason"#)
            .column("Age", "date", ".metadata.creationTimestamp")
    }

    pub fn key_for<S: Scope>(owner: &Owner<S>) -> Key {
        owner.key().sibling(format!("{}-{}", S::NAME, owner.metadata.name))
    }

    pub fn new<S: Scope>(owner: &Owner<S>) -> Self {
        Self { metadata: claimed(ObjectMeta::of(&Self::key_for(owner)), owner), status: None }
    }

    /// Whether an earlier owner of the same name left it behind.
    pub fn is_left_over<S>(&self, owner: &Owner<S>) -> bool {
        self.metadata.controller().is_some_and(|controller| controller.uid != owner.metadata.uid)
    }

    /// Takes a verdict into the status, and says whether that changed anything. A bad one keeps the last good object.
    pub fn record(&mut self, verdict: Verdict, now: Timestamp) -> bool {
        let status = self.status.get_or_insert_default();
        let mut changed = false;
        let condition = match verdict {
            Ok(Mirrored { object, management_cluster }) => {
                changed = status.management_cluster != management_cluster
                    || !status.content.as_ref().is_some_and(|stored| same_json(stored, &object));
                status.content = Some(object);
                status.management_cluster = management_cluster;
                Condition::new(DEGRADED, false, "NoErrors", "The content is the work agent's latest report")
            }
            Err(Degraded { reason, message }) => Condition::new(DEGRADED, true, reason, message),
        };
        let before = status.conditions.clone();
        conditions::set(&mut status.conditions, condition, now);
        changed || status.conditions != before
    }
}

/// A content's metadata with its owner's labels and controller reference added.
pub fn claimed<S: Scope>(mut metadata: ObjectMeta, owner: &Owner<S>) -> ObjectMeta {
    let name = owner.metadata.name.as_str();
    let labels = match owner.spec.cluster() {
        ClusterOf::Itself(_) => vec![(CLUSTER_LABEL, name)],
        ClusterOf::Named(cluster) => vec![(CLUSTER_LABEL, cluster), (NODE_POOL_LABEL, name)],
    };
    metadata.labels.extend(labels.into_iter().map(|(label, value)| (label.into(), value.into())));
    if metadata.controller().is_none() {
        metadata.owner_references.retain(|reference| reference.uid != owner.metadata.uid);
        metadata.owner_references.push(owner.owner_reference());
    }
    metadata
}

/// Equality by value: the API server hands `1.0` back as `1`.
fn same_json(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if !(one.is_i64() && other.is_i64()) => {
            one.as_f64() == other.as_f64()
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| same_json(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, one)| other.get(key).is_some_and(|other| same_json(one, other)))
        }
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{answered, at, cluster, entry, node_pool, policy, raw, string, target};

    fn verdict(entries: &[Value], policy: &Policy) -> Verdict {
        judge(Some((&answered(entries), &target())), policy)
    }

    fn good(object: Value) -> Verdict {
        Ok(Mirrored { object, management_cluster: Some("east".into()) })
    }

    #[test]
    fn the_agents_conditions_outrank_its_values_in_a_fixed_order() {
        let uid = [string("metadata.uid", "u")];
        let gone = ("Available", "False");
        let unknown = ("Available", "Unknown");
        let unapplied = ("Applied", "False");
        let unsynced = ("StatusFeedbackSynced", "False");
        for (conditions, reason, message) in [
            (&[unsynced, unapplied, gone][..], "TargetNotFound", "management cluster"),
            (&[unsynced, unknown, unapplied], "TargetUnreadable", "Applied is False"),
            (&[unsynced, unknown], "TargetUnreadable", "Available is Unknown"),
            (&[unsynced], "FeedbackFailed", "StatusFeedbackSynced is False"),
        ] {
            let degraded = verdict(&[entry(conditions, &uid)], &policy()).unwrap_err();
            assert_eq!(degraded.reason, reason);
            assert!(degraded.message.ends_with(message), "{degraded:?}");
        }
        verdict(&[entry(&[("Applied", "Unknown")], &uid)], &policy()).unwrap();
    }

    #[test]
    fn only_the_first_entry_about_the_target_counts() {
        let [first, second] = ["first", "second"].map(|uid| entry(&[], &[string("metadata.uid", uid)]));
        for part in ["group", "kind", "namespace", "name"] {
            let mut other = second.clone();
            other["resourceMeta"][part] = "other".into();
            assert_eq!(verdict(&[other.clone()], &policy()).unwrap_err().reason, "FeedbackNotAvailable");
            let mirrored = verdict(&[other, first.clone(), second.clone()], &policy()).unwrap();
            assert_eq!(mirrored.object["metadata"]["uid"], "first");
        }
    }

    #[test]
    fn missing_invalid_and_oversized_values_have_their_own_reasons() {
        let reason = |values: &[Value], max_content_bytes| {
            verdict(&[entry(&[], values)], &Policy { max_content_bytes, ..policy() }).err().map(|it| it.reason)
        };
        let uid = [string("metadata.uid", "é")];
        let size = verdict(&[entry(&[], &uid)], &policy()).unwrap().object.to_string().len() as u64;
        assert_eq!(reason(&[], 1), Some("FeedbackNotAvailable"));
        assert_eq!(reason(&[raw("metadata.uid", "{")], 1), Some("InvalidFeedback"));
        assert_eq!(reason(&uid, size - 1), Some("ContentTooLarge"));
        assert_eq!(reason(&uid, size), None);
    }

    #[test]
    fn a_quotation_is_cut_by_characters() {
        assert_eq!(quoting("Cause", &"é".repeat(2000)), format!("Cause: {}", "é".repeat(1024)));
    }

    #[test]
    fn a_bad_verdict_keeps_the_last_good_object() {
        let mut content = Content::default();
        assert!(content.record(good(json!({"a": 1})), at(1)));
        assert!(content.record(judge(None, &policy()), at(2)));
        assert!(!content.record(judge(None, &policy()), at(3)));
        let status = content.status.unwrap();
        assert_eq!((status.content, status.management_cluster), (Some(json!({"a": 1})), Some("east".into())));
        assert_eq!(status.conditions[0].reason, "BundleNotFound");
    }

    #[test]
    fn only_another_value_is_a_change() {
        let changes = |stored, reported| {
            let mut content = Content::default();
            content.record(good(stored), at(1));
            content.record(good(reported), at(2))
        };
        assert!(!changes(json!({"a": [1, null]}), json!({"a": [1.0, null]})));
        assert!(changes(json!({"a": i64::MAX}), json!({"a": i64::MAX - 1})));
        assert!(changes(json!({"a": 1}), json!({"a": 1, "b": null})));
        assert!(changes(json!({"a": [1, 2]}), json!({"a": [1]})));
    }

    #[test]
    fn claiming_restores_what_was_lost_and_keeps_the_rest() {
        let owner = node_pool();
        let wanted = Content::new(&owner).metadata;
        assert_eq!((wanted.label(CLUSTER_LABEL), wanted.label(NODE_POOL_LABEL)), (Some("shop"), Some("spot")));

        let mut damaged = wanted.clone();
        damaged.labels = [("team".into(), "a".into())].into();
        damaged.owner_references.insert(0, cluster().owner_reference());
        damaged.owner_references.iter_mut().for_each(|reference| reference.controller = None);
        let restored = claimed(damaged.clone(), &owner);
        assert_eq!(restored.labels.len(), 3);
        assert_eq!(restored.owner_references, [damaged.owner_references[0].clone(), owner.owner_reference()]);
        assert_eq!(claimed(restored.clone(), &owner), restored);
    }
}
