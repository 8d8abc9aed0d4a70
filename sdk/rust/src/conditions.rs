//! The standard `status.conditions`.

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about, such as `Ready`.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    /// Why, in one UpperCamelCase word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_transition_time: Option<Timestamp>,
    /// The `metadata.generation` that the condition was worked out from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// A condition that is `True` or `False`. Keep times and counters out of the message, or every run is a write.
    pub fn new(type_: &str, holds: bool, reason: &str, message: impl Into<String>) -> Self {
        let status = if holds { "True" } else { "False" }.into();
        Self { type_: type_.into(), status, reason: reason.into(), message: message.into(), ..Self::default() }
    }

    /// Sets the generation that the condition was worked out from.
    #[must_use]
    pub fn observing(self, generation: Option<i64>) -> Self {
        Self { observed_generation: generation, ..self }
    }

    /// Whether the status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// The schema of a `Vec<Condition>` in a CRD: a list keyed by type, so that several writers can share it, with
/// Kubernetes's usual limits. Name it in `#[schemars(schema_with = "conditions::schema")]`.
pub fn schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": {"type": "string", "maxLength": 316},
                "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {"type": "string", "minLength": 1, "maxLength": 1024},
                "message": {"type": "string", "maxLength": 32768},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
                "observedGeneration": {"type": "integer", "format": "int64", "minimum": 0},
            },
        },
    })
}

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Adds or replaces the condition of its type, and keeps the others. Its transition time is `now`, in whole seconds,
/// only if its status has changed.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition, now: Timestamp) {
    let old = conditions.iter_mut().find(|old| old.type_ == condition.type_);
    let since = old.as_ref().filter(|old| old.status == condition.status).and_then(|old| old.last_transition_time);
    condition.last_transition_time = since.or(Timestamp::from_second(now.as_second()).ok());
    match old {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = vec![Condition::new("Other", true, "Theirs", "")];
        set(&mut conditions, Condition::new("Ready", false, "Starting", ""), at(1));
        set(&mut conditions, Condition::new("Ready", false, "Waiting", ""), at(2));
        assert_eq!((&*conditions[1].reason, conditions[1].last_transition_time), ("Waiting", Some(at(1))));
        set(&mut conditions, Condition::new("Ready", true, "Done", ""), at(3));
        assert_eq!((conditions.len(), conditions[1].last_transition_time), (2, Some(at(3))));
    }
}
