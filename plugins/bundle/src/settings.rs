//! The plugin's settings, and what they mean for each kind of owner.

use bulkhead_sdk::prelude::*;
use serde::{Deserializer, de};
use serde_json::Value;

use crate::feedback::Query;

/// What the plugin fills in by itself.
const RESERVED_FIELDS: [&str; 6] =
    ["apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "status.conditions"];

const HOSTED_CLUSTER: Defaults = Defaults {
    key: "hostedCluster",
    fields: &[
        "spec.clusterID",
        "spec.release.image",
        "status.version.desired.version",
        "status.controlPlaneEndpoint.host",
        "status.controlPlaneEndpoint.port",
    ],
    conditions: &["Available", "Progressing", "Degraded"],
};

const NODE_POOL: Defaults = Defaults {
    key: "nodePool",
    fields: &["spec.replicas", "spec.release.image", "status.replicas", "status.version"],
    conditions: &["Ready", "AllNodesHealthy", "UpdatingVersion"],
};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// What the work agent is asked to report.
    feedback: Option<Mode>,
    /// What to mirror of a HostedCluster.
    hosted_cluster: Option<Selection>,
    /// What to mirror of a NodePool.
    node_pool: Option<Selection>,
    /// The size of the largest object that is stored, as compact JSON.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[schemars(range(min = 1))]
    max_content_bytes: u64,
    /// How long a work may go unanswered before it is replaced.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[schemars(range(min = 1))]
    stale_after_seconds: u64,
    /// How many times in a row an unanswered work is replaced; 0 for never.
    #[serde(deserialize_with = "at_least::<0, _>")]
    max_stale_deletes: u64,
    /// The pause between two sweeps for works that no owner names.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[schemars(range(min = 1))]
    pub orphan_sweep_seconds: u64,
    /// How many objects a sweep lists with each request.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[schemars(range(min = 1))]
    pub page_size: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            feedback: Some(Mode::Fields),
            hosted_cluster: Some(HOSTED_CLUSTER.selection()),
            node_pool: Some(NODE_POOL.selection()),
            max_content_bytes: 1 << 20,
            stale_after_seconds: 300,
            max_stale_deletes: 3,
            orphan_sweep_seconds: 600,
            page_size: 400,
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Mode {
    /// The listed fields and conditions. Any work agent can report these.
    Fields,
    /// The whole object. The agent needs the RawFeedbackJsonString gate, and both it and the hub a raised size limit.
    WholeObject,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with `fields`, `conditions` or both")]
struct Selection {
    /// Fields, as keys joined by dots. Replaces the default list.
    fields: Option<Vec<String>>,
    /// Types of status conditions. Replaces the default list.
    conditions: Option<Vec<String>>,
}

struct Defaults {
    key: &'static str,
    fields: &'static [&'static str],
    conditions: &'static [&'static str],
}

impl Defaults {
    fn selection(&self) -> Selection {
        Selection { fields: Some(owned(self.fields)), conditions: Some(owned(self.conditions)) }
    }
}

fn owned(items: &[&str]) -> Vec<String> {
    items.iter().copied().map(Into::into).collect()
}

/// The checked settings of one kind of owner.
#[derive(Debug)]
pub struct Policy {
    pub query: Query,
    pub max_content_bytes: u64,
    pub stale_after_seconds: u64,
    pub max_stale_deletes: i32,
}

impl Settings {
    pub fn cluster_policy(&self) -> Result<Policy> {
        self.policy(self.hosted_cluster.as_ref(), &HOSTED_CLUSTER)
    }

    pub fn node_pool_policy(&self) -> Result<Policy> {
        self.policy(self.node_pool.as_ref(), &NODE_POOL)
    }

    fn policy(&self, given: Option<&Selection>, defaults: &Defaults) -> Result<Policy> {
        let fields = given.and_then(|it| it.fields.clone()).unwrap_or_else(|| owned(defaults.fields));
        let conditions = given.and_then(|it| it.conditions.clone()).unwrap_or_else(|| owned(defaults.conditions));
        check_each(&format!("{}.fields", defaults.key), &fields, field_fault)?;
        check_each(&format!("{}.conditions", defaults.key), &conditions, condition_fault)?;
        Ok(Policy {
            query: match self.feedback {
                Some(Mode::Fields) | None => Query::Fields { fields, conditions },
                Some(Mode::WholeObject) => Query::WholeObject,
            },
            max_content_bytes: self.max_content_bytes,
            stale_after_seconds: self.stale_after_seconds,
            max_stale_deletes: self.max_stale_deletes.try_into().unwrap_or(i32::MAX),
        })
    }
}

fn at_least<'de, const MIN: u64, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let given = Value::deserialize(deserializer)?;
    let number = given.as_u64().filter(|number| *number >= MIN);
    number.ok_or_else(|| de::Error::custom(format!("must be a whole number of at least {MIN}, not {given}")))
}

/// `fault` is given an item and those before it.
fn check_each(key: &str, items: &[String], fault: fn(&str, &[String]) -> Option<String>) -> Result<()> {
    items.iter().enumerate().try_for_each(|(index, item)| match fault(item, &items[..index]) {
        Some(fault) => Err(Error::msg(format!("{key}[{index}]: {item:?} {fault}"))),
        None => Ok(()),
    })
}

fn field_fault(field: &str, earlier: &[String]) -> Option<String> {
    if !field.split('.').all(|key| is_word(key, "")) {
        return Some("is not a field: join keys of letters and digits with dots, as in spec.release.image".into());
    }
    if let Some(reserved) = RESERVED_FIELDS.iter().find(|reserved| overlap(field, reserved)) {
        return Some(format!("overlaps {reserved}, which the plugin fills in by itself"));
    }
    earlier.iter().find(|other| overlap(field, other)).map(|other| format!("overlaps {other}: list only one of them"))
}

fn condition_fault(type_: &str, earlier: &[String]) -> Option<String> {
    if !is_word(type_, "./-") {
        return Some("is not a condition type: start with a letter, then use letters, digits, '.', '/' and '-'".into());
    }
    earlier.iter().any(|other| other == type_).then(|| "is listed twice".into())
}

/// These words go into JSONPath expressions unquoted, so nothing else may pass.
fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
}

/// Whether two fields are the same, or one lies inside the other.
fn overlap(one: &str, other: &str) -> bool {
    one.split('.').zip(other.split('.')).all(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policies(config: Value) -> Result<(Policy, Policy)> {
        let settings: Settings = serde_json::from_value(config)?;
        Ok((settings.cluster_policy()?, settings.node_pool_policy()?))
    }

    fn refusal(config: Value) -> String {
        policies(config).unwrap_err().to_string()
    }

    #[test]
    fn a_list_replaces_only_its_own_default() {
        let (cluster, pool) =
            policies(json!({"feedback": null, "hostedCluster": {"fields": []}, "nodePool": null})).unwrap();
        assert_eq!(cluster.query, Query::Fields { fields: vec![], conditions: owned(HOSTED_CLUSTER.conditions) });
        assert_eq!(pool.query, policies(json!({})).unwrap().1.query);
    }

    #[test]
    fn a_malformed_or_reserved_field_is_refused_by_its_place() {
        let malformed = ["", ".spec", "spec.", "a..b", "spec.1st", "spec.a-b", "spec.items[0]", "spéc", "a\n"];
        let reserved = ["kind", "apiVersion.x", "metadata", "metadata.uid", "status", "status.conditions.type"];
        for field in malformed.into_iter().chain(reserved) {
            let refusal = refusal(json!({"nodePool": {"fields": ["spec.fine", field]}}));
            assert!(refusal.starts_with(&format!("nodePool.fields[1]: {field:?} ")), "{refusal}");
        }
    }

    #[test]
    fn fields_overlap_by_whole_keys() {
        for fields in [["a.b", "a.b"], ["a", "a.b"], ["a.b.c", "a.b"]] {
            assert!(refusal(json!({"hostedCluster": {"fields": fields}})).contains("overlaps"));
        }
        policies(json!({"hostedCluster": {"fields": ["a.b", "a.bc", "kinds", "metadata.names"]}})).unwrap();
    }

    #[test]
    fn condition_types_are_distinct_and_cannot_break_out_of_a_path() {
        for types in [["Up", "Up"], ["Up", ""], ["Up", "9s"], ["Up", r#"A")]"#], ["Up", "a:b"]] {
            let refusal = refusal(json!({"hostedCluster": {"conditions": types}}));
            assert!(refusal.starts_with("hostedCluster.conditions[1]: "), "{refusal}");
        }
        policies(json!({"hostedCluster": {"conditions": ["example.com/Is-Up2"]}})).unwrap();
    }

    #[test]
    fn numbers_are_whole_and_only_the_stale_limit_may_be_zero() {
        for key in ["maxContentBytes", "staleAfterSeconds", "orphanSweepSeconds", "pageSize"] {
            for wrong in [json!(0), json!(-1), json!(1.5), json!("10m")] {
                assert_eq!(
                    refusal(json!({ key: wrong })),
                    format!("must be a whole number of at least 1, not {wrong}")
                );
            }
        }
        assert_eq!(policies(json!({"maxStaleDeletes": 0})).unwrap().0.max_stale_deletes, 0);
    }
}
