//! The object that a plugin wants, in the form in which it is applied.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bulkhead_runtime::cluster::{Error, Key, Mark, Resource};
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::payload::not_json;

/// A plugin that ensures a copy of what it has read passes these along.
const SET_BY_SERVER: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub(super) struct Intent {
    /// It has `metadata.annotations`, and both are maps.
    object: Value,
    pub manager: String,
    /// Of its [`Mark`].
    pub id: u32,
    pub owners: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
    pub block_owner_deletion: Option<bool>,
}

impl Intent {
    pub fn parse(body: &str, resource: &Resource, key: &Key, manager: String) -> Result<Self, Error> {
        let mut object: Map<String, Value> =
            serde_json::from_str(body).map_err(|error| not_json("object of at most 127 levels", &error))?;
        drop_nulls(&mut object);
        if resource.is_secrets() {
            move_string_data(&mut object)?;
        }
        let metadata = map_at(&mut object, "metadata")?;
        metadata.retain(|field, _| !SET_BY_SERVER.contains(&field.as_str()));
        map_at(metadata, "annotations")?.retain(|name, _| !name.starts_with(Mark::PREFIX));
        metadata.entry("name").or_insert_with(|| key.name().into());
        if let Some(namespace) = key.namespace() {
            metadata.entry("namespace").or_insert_with(|| namespace.into());
        }
        let owners = metadata.get("ownerReferences").map_or(Ok(Vec::new()), Vec::deserialize);
        let owners = owners.map_err(|_| Error::bad_request("metadata.ownerReferences is not a list of references"))?;

        let id = digest(&format!("{manager}\n{resource}\n{key}")) as u32;
        let mut object = Value::Object(object);
        // Any crate in the build can make serde_json keep the order of insertion.
        object.sort_all_objects();
        Ok(Self { object, manager, id, owners })
    }

    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Of the object before it is [marked](Self::marked).
    pub fn digest(&self) -> u64 {
        digest(&self.to_json())
    }

    pub fn to_json(&self) -> String {
        // Much quicker than `Display`, and a `Value` cannot fail it.
        serde_json::to_string(&self.object).unwrap_or_default()
    }

    pub fn marked(&mut self, digest: u64, fields: u32) -> &Self {
        self.object["metadata"]["annotations"][Mark::annotation(self.id)] = Mark::value(digest, fields).into();
        self
    }

    pub fn block_owner_deletion(&mut self, owner: usize) {
        if let Some(Value::Object(reference)) = self.object["metadata"]["ownerReferences"].get_mut(owner) {
            reference.insert("blockOwnerDeletion".into(), true.into());
        }
    }
}

/// Clusters store these, and another function would cost a write of every object.
fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

fn drop_nulls(members: &mut Map<String, Value>) {
    fn within(value: &mut Value) {
        match value {
            Value::Object(members) => drop_nulls(members),
            Value::Array(items) => items.iter_mut().for_each(within),
            _ => {}
        }
    }
    members.retain(|_, value| !value.is_null());
    members.values_mut().for_each(within);
}

fn map_at<'a>(object: &'a mut Map<String, Value>, field: &str) -> Result<&'a mut Map<String, Value>, Error> {
    let value = object.entry(field).or_insert_with(|| Map::new().into());
    value.as_object_mut().ok_or_else(|| Error::bad_request(format_args!("{field} is not a map")))
}

/// The server moves these keys only after it has noted who owns what, so it would never remove one.
fn move_string_data(secret: &mut Map<String, Value>) -> Result<(), Error> {
    for (key, value) in std::mem::take(map_at(secret, "stringData")?) {
        let text =
            value.as_str().ok_or_else(|| Error::bad_request(format_args!("stringData.{key} is not a string")))?;
        map_at(secret, "data")?.insert(key, STANDARD.encode(text).into());
    }
    secret.remove("stringData");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(body: &str) -> Result<Intent, Error> {
        let secrets = Resource::new("v1", "Secret", "secrets", true);
        Intent::parse(body, &secrets, &Key::new(Some("shop"), "login"), "bulkhead/greeter/main".into())
    }

    #[test]
    fn every_spelling_of_one_intent_has_the_mark_that_clusters_have_stored() {
        let copied = json!({
            "metadata": {"name": "login", "uid": "1", "labels": null, "annotations": {"applied.bulkhead.dev/0": ""}},
            "data": {"a": "old", "b": "eQ=="},
            "stringData": {"a": "x"},
        });
        for body in [r#"{"data": {"b": "eQ==", "a": "eA=="}}"#, &copied.to_string()] {
            let mut intent = secret(body).unwrap();
            let digest = intent.digest();
            let annotations = &intent.marked(digest, 6).object()["metadata"]["annotations"];
            assert_eq!(*annotations, json!({"applied.bulkhead.dev/1a31f8ee": "ceb5090a51cb5f9b-6"}));
        }
    }

    #[test]
    fn a_body_of_the_wrong_form_is_refused_without_being_quoted() {
        let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
        let wrong = [r#""hunter2""#, r#"{"metadata": "hunter2"}"#, r#"{"stringData": {"a": ["hunter2"]}}"#];
        for body in wrong.into_iter().chain([&*deep]) {
            assert!(!secret(body).err().expect("a refusal").message.contains("hunter2"));
        }
    }
}
