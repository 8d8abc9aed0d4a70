//! What the work agent is asked for, and the object that its answers make.

use std::collections::HashMap;

use bulkhead_sdk::prelude::*;
use serde_json::{Map, Value, json};

use crate::target::Target;

const UID: &str = "metadata.uid";
const WHOLE: &str = "resource";
const CONDITION_KEYS: [&str; 4] = ["status", "reason", "message", "lastTransitionTime"];

/// A stored object must be read back inside its content, and `serde_json` stops at 128 levels.
const MAX_DEPTH: usize = 100;

#[derive(Debug, PartialEq)]
pub enum Query {
    Fields { fields: Vec<String>, conditions: Vec<String> },
    WholeObject,
}

#[derive(Serialize)]
pub struct JsonPath {
    name: String,
    path: String,
}

/// The agent's answer to one [`JsonPath`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reported {
    name: String,
    field_value: FieldValue,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldValue {
    #[serde(rename = "type")]
    type_: String,
    string: Option<String>,
    integer: Option<i64>,
    boolean: Option<bool>,
    json_raw: Option<String>,
}

impl Reported {
    fn decode(&self) -> Result<Value, String> {
        let name = &self.name;
        let FieldValue { type_, string, integer, boolean, json_raw } = &self.field_value;
        let value = match type_.as_str() {
            "String" => string.as_deref().map(Value::from),
            "Integer" => integer.map(Value::from),
            "Boolean" => boolean.map(Value::from),
            "JsonRaw" => (json_raw.as_deref().map(serde_json::from_str).transpose())
                .map_err(|error| format!("{name} is not valid JSON: {error}"))?,
            _ => None,
        };
        value.ok_or_else(|| format!("{name} has no value of its type, {type_:?}"))
    }
}

impl Query {
    pub fn json_paths(&self) -> Vec<JsonPath> {
        let Self::Fields { fields, conditions } = self else {
            return vec![JsonPath { name: WHOLE.into(), path: "@".into() }];
        };
        let fields = with_uid(fields).map(|field| JsonPath { name: field.into(), path: format!(".{field}") });
        let conditions = conditions.iter().flat_map(|type_| {
            CONDITION_KEYS.map(|key| JsonPath {
                name: condition_value_name(type_, key),
                path: format!(r#".status.conditions[?(@.type=="{type_}")].{key}"#),
            })
        });
        fields.chain(conditions).collect()
    }

    /// The object that these values describe, or why they are invalid. There is none until the agent has reported the
    /// one value that every target has.
    pub fn assemble(&self, target: &Target, values: &[Reported]) -> Result<Option<Value>, String> {
        // Reversed, so that the first of a name wins.
        let values: Values = values.iter().rev().map(|value| (value.name.as_str(), value)).collect();
        let object = match (self, values.get(WHOLE)) {
            (Self::Fields { fields, conditions }, _) if values.contains_key(UID) => {
                from_fields(target, fields, conditions, &values)?
            }
            (Self::WholeObject, Some(whole)) => from_whole(target, whole)?,
            _ => return Ok(None),
        };
        if depth(&object) > MAX_DEPTH {
            return Err(format!("the object is nested more than {MAX_DEPTH} levels deep"));
        }
        Ok(Some(object))
    }
}

type Values<'a> = HashMap<&'a str, &'a Reported>;

fn with_uid(fields: &[String]) -> impl Iterator<Item = &str> {
    std::iter::once(UID).chain(fields.iter().map(String::as_str))
}

fn condition_value_name(type_: &str, key: &str) -> String {
    format!("condition:{type_}:{key}")
}

fn from_fields(target: &Target, fields: &[String], types: &[String], values: &Values) -> Result<Value, String> {
    let decode = |name: &str| values.get(name).map(|value| value.decode()).transpose();
    let mut object = target.identity();
    for field in with_uid(fields) {
        if let Some(value) = decode(field)? {
            // The settings allow no field inside another, so every key but the last meets a map or nothing.
            *field.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value;
        }
    }

    let mut conditions = Vec::new();
    for type_ in types {
        let mut condition = Map::from_iter([("type".into(), json!(type_))]);
        for key in CONDITION_KEYS {
            condition.extend(decode(&condition_value_name(type_, key))?.map(|value| (key.into(), value)));
        }
        if condition.contains_key("status") {
            conditions.push(condition);
        }
    }
    if !conditions.is_empty() {
        object["status"]["conditions"] = conditions.into();
    }
    Ok(object)
}

fn from_whole(target: &Target, whole: &Reported) -> Result<Value, String> {
    // Only `JsonRaw` can give an object, and only an object has these fields.
    let mut object = whole.decode()?;
    let Target { kind, namespace, name, .. } = target;
    let metadata = &object["metadata"];
    if object["kind"] != *kind || metadata["namespace"] != *namespace || metadata["name"] != *name {
        return Err(format!("{WHOLE} is not the {kind} {namespace}/{name} as a JSON object"));
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
        metadata.remove("resourceVersion");
    }
    Ok(object)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{raw, string, target};

    fn fields(fields: &[&str], conditions: &[&str]) -> Query {
        let owned = |items: &[&str]| items.iter().map(ToString::to_string).collect();
        Query::Fields { fields: owned(fields), conditions: owned(conditions) }
    }

    fn assemble(query: &Query, values: &[Value]) -> Result<Option<Value>, String> {
        query.assemble(&target(), &Vec::<Reported>::deserialize(json!(values)).unwrap())
    }

    #[test]
    fn paths_ask_for_the_uid_then_fields_then_conditions() {
        let paths = fields(&["spec.b", "spec.a"], &["Up"]).json_paths();
        let names: Vec<_> = paths.iter().map(|path| path.name.trim_start_matches("condition:Up")).collect();
        assert_eq!(names, [UID, "spec.b", "spec.a", ":status", ":reason", ":message", ":lastTransitionTime"]);
        assert_eq!(paths[1].path, ".spec.b");
        assert_eq!(paths[4].path, r#".status.conditions[?(@.type=="Up")].reason"#);
    }

    #[test]
    fn fields_keep_their_types_even_when_empty() {
        let values = [
            string(UID, "u"),
            string("spec.text", ""),
            json!({"name": "spec.count", "fieldValue": {"type": "Integer", "integer": 0, "string": "unused"}}),
            json!({"name": "spec.deep.flag", "fieldValue": {"type": "Boolean", "boolean": false}}),
            raw("spec.list", "[1]"),
        ];
        let query = fields(&["spec.text", "spec.count", "spec.deep.flag", "spec.list"], &[]);
        let object = assemble(&query, &values).unwrap().unwrap();
        assert_eq!(object["spec"], json!({"text": "", "count": 0, "deep": {"flag": false}, "list": [1]}));
    }

    #[test]
    fn what_was_not_both_asked_for_and_reported_leaves_no_trace() {
        let values = [string(UID, "u"), raw("spec.unasked", "{"), string("condition:Up:reason", "NoStatus")];
        let mut expected = target().identity();
        expected["metadata"]["uid"] = "u".into();
        assert_eq!(assemble(&fields(&["spec.a.b", "status.c"], &["Up"]), &values), Ok(Some(expected)));
    }

    #[test]
    fn conditions_come_in_the_configured_order() {
        let values = [
            string("condition:A:status", "True"),
            string("condition:A:message", ""),
            string("condition:B:status", "False"),
            string(UID, "u"),
        ];
        let object = assemble(&fields(&[], &["B", "A"]), &values).unwrap().unwrap();
        let expected = json!([{"type": "B", "status": "False"}, {"type": "A", "status": "True", "message": ""}]);
        assert_eq!(object["status"]["conditions"], expected);
    }

    #[test]
    fn a_missing_member_or_bad_json_is_invalid() {
        let mistyped = json!({"name": "spec.a", "fieldValue": {"type": "Integer", "string": "1"}});
        for value in [mistyped, raw("spec.a", "{"), raw("spec.a", "")] {
            let error = assemble(&fields(&["spec.a"], &[]), &[string(UID, "u"), value]).unwrap_err();
            assert!(error.starts_with("spec.a "), "{error}");
        }
    }

    #[test]
    fn there_is_no_object_without_the_value_that_every_target_has() {
        assert_eq!(assemble(&fields(&["spec.a"], &[]), &[raw("spec.a", "{"), raw(WHOLE, "{}")]), Ok(None));
        assert_eq!(assemble(&Query::WholeObject, &[string(UID, "u")]), Ok(None));
    }

    #[test]
    fn a_whole_object_loses_only_its_bookkeeping() {
        let mut kept = target().identity();
        kept["spec"] = json!({"unset": null, "empty": {}});
        let mut sent = kept.clone();
        sent["metadata"]["resourceVersion"] = "4".into();
        sent["metadata"]["managedFields"] = json!([{}]);
        assert_eq!(assemble(&Query::WholeObject, &[raw(WHOLE, &sent.to_string())]), Ok(Some(kept)));
    }

    #[test]
    fn a_whole_object_must_be_the_target_as_raw_json() {
        let whole = target().identity().to_string();
        let others = ["HostedCluster", "hosted", "shop-hc"].map(|part| raw(WHOLE, &whole.replace(part, "other")));
        for value in others.into_iter().chain([string(WHOLE, &whole), raw(WHOLE, "[]"), raw(WHOLE, "null")]) {
            assert!(assemble(&Query::WholeObject, std::slice::from_ref(&value)).is_err(), "{value}");
        }
    }

    #[test]
    fn an_object_too_deep_to_read_back_is_invalid() {
        let nested = |levels| [string(UID, "u"), raw("spec", &("[".repeat(levels) + &"]".repeat(levels)))];
        assert!(assemble(&fields(&["spec"], &[]), &nested(MAX_DEPTH - 1)).is_ok());
        assert!(assemble(&fields(&["spec"], &[]), &nested(MAX_DEPTH)).is_err());
    }
}
