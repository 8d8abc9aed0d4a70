//! A `ConversionReview`, whose objects a plugin converts one at a time.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::object::{LARGEST_REVIEW, Object, without};
use crate::payload::not_json;
use bulkhead_runtime::cluster::json::{self, Members, ObjectWriter, quote};
use bulkhead_runtime::cluster::{Error, Key, Kind};

const ENVELOPE: &str = r#"{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":"#;
/// Nulls that lie deeper than this stay.
const DEEPEST: usize = 32;
/// The only metadata that the API server lets a converter change.
const CHANGEABLE: &[&str] = &["labels", "annotations"];

/// What a plugin gets.
#[derive(Clone)]
pub struct Conversion {
    pub crd: Arc<str>,
    pub kind: Kind,
    pub key: Key,
    pub desired_api_version: String,
    pub object: String,
}

impl Conversion {
    /// Of an object's JSON, as a recording has it.
    pub fn of(crd: Arc<str>, object: &str, desired_api_version: &str) -> Self {
        Self::new(crd, &Object::new(Members::of(object)), desired_api_version)
    }

    fn new(crd: Arc<str>, object: &Object<'_>, desired_api_version: &str) -> Self {
        let Object { members, metadata } = object;
        Self {
            crd,
            kind: Kind::new(&members.text("apiVersion").unwrap_or_default(), &members.text("kind").unwrap_or_default()),
            key: Key::new(metadata.text("namespace").as_deref(), &metadata.text("name").unwrap_or_default()),
            desired_api_version: desired_api_version.into(),
            object: object.without_managed_fields(),
        }
    }
}

#[derive(Deserialize)]
pub struct ConversionReview<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    #[serde(borrow)]
    objects: Vec<Members<'a>>,
}

impl<'a> ConversionReview<'a> {
    pub fn parse(review: &'a str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            request: ConversionReview<'a>,
        }
        let envelope: Envelope<'_> = serde_json::from_str(review).map_err(|error| {
            Error::bad_request(format_args!("this is no ConversionReview with a request (column {})", error.column()))
        })?;
        Ok(envelope.request)
    }

    /// The `ConversionReview` that answers it, with each object in its place.
    pub async fn respond<F>(&mut self, crd: &Arc<str>, convert: impl Fn(Conversion) -> F) -> Result<String, String>
    where
        F: Future<Output = Result<Vec<u8>, String>>,
    {
        let mut response = format!(r#"{ENVELOPE}{{"uid":{},"convertedObjects":["#, quote(&self.uid));
        for (position, members) in std::mem::take(&mut self.objects).into_iter().enumerate() {
            if position > 0 {
                response.push(',');
            }
            let original = Object::new(members);
            let conversion = Conversion::new(crd.clone(), &original, &self.desired_api_version);
            if conversion.kind.api_version == self.desired_api_version {
                response += &write(original.members.iter());
                continue;
            }
            let key = conversion.key.clone();
            let failure = |cause: &str| format!("cannot convert {:.512}: {cause}", key.to_string());
            let too_large = || failure(&format!("it is over {} MiB", LARGEST_REVIEW >> 20));
            if conversion.object.len() > LARGEST_REVIEW {
                return Err(too_large());
            }
            let converted = convert(conversion).await.map_err(|cause| failure(&cause))?;
            if converted.len() > LARGEST_REVIEW {
                return Err(too_large());
            }
            response +=
                &complete(&original, &converted, &self.desired_api_version).map_err(|it| failure(&it.message))?;
        }
        Ok(response + r#"],"result":{"status":"Success"}}}"#)
    }

    /// The `ConversionReview` that fails it. The API server passes the message on to its client.
    pub fn fail(&self, message: &str) -> String {
        format!("{ENVELOPE}{}}}", json!({"uid": self.uid, "result": {"status": "Failure", "message": message}}))
    }
}

/// The plugin's result, with the kind and the metadata that it has to have.
fn complete(original: &Object<'_>, converted: &[u8], api_version: &str) -> Result<String, Error> {
    let members = serde_json::from_slice(converted).map_err(|error| not_json("object", &error))?;
    let result = Object::new(members);
    let mut object = ObjectWriter::with_capacity(converted.len() + 1024);
    object.member("apiVersion", &quote(api_version));
    original.members.get("kind").iter().for_each(|kind| object.member("kind", kind));

    // A converter that has not carried the metadata along says nothing about labels and annotations.
    // An object that is being created may have only a `generateName`.
    let field = if original.metadata.text("name").unwrap_or_default().is_empty() { "generateName" } else { "name" };
    let name = |object: &Object<'_>| object.metadata.text(field).unwrap_or_default().into_owned();
    let is_carried = result.members.get("metadata").is_some_and(json::is_object) && name(&result) == name(original);
    let source = if is_carried { &result.metadata } else { &original.metadata };
    let changeable =
        source.iter().filter(|(name, value)| CHANGEABLE.contains(name) && !matches!(*value, "null" | "{}"));
    let metadata = write(without(&original.metadata, CHANGEABLE).chain(changeable));
    if original.members.get("metadata").is_some() || metadata != "{}" {
        object.member("metadata", &metadata);
    }

    let mut null_names = BTreeSet::new();
    for (name, value) in without(&original.members, &["metadata"]) {
        find_nulls(name, value, &mut null_names, 0);
    }
    for (name, value) in without(&result.members, &["apiVersion", "kind", "metadata"]) {
        add_without_nulls(&mut object, name, value, &null_names, 0);
    }
    Ok(object.finish())
}

fn write<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut object = ObjectWriter::with_capacity(512);
    members.for_each(|(name, value)| object.member(name, value));
    object.finish()
}

fn find_nulls(name: &str, value: &str, found: &mut BTreeSet<String>, depth: usize) {
    if value == "null" {
        found.insert(name.into());
    } else if depth < DEEPEST && value.contains("null") {
        json::items(value).into_iter().flatten().for_each(|item| find_nulls("", item, found, depth + 1));
        Members::of(value).iter().for_each(|(name, value)| find_nulls(name, value, found, depth + 1));
    }
}

/// Many a type writes a field that it lacks as null, which to server-side apply is a field like any other.
fn add_without_nulls(object: &mut ObjectWriter, name: &str, value: &str, kept: &BTreeSet<String>, depth: usize) {
    if value != "null" || kept.contains(name) {
        object.member(name, &without_nulls(value, kept, depth));
    }
}

fn without_nulls<'a>(value: &'a str, kept: &BTreeSet<String>, depth: usize) -> Cow<'a, str> {
    if depth >= DEEPEST || !value.contains("null") {
        return value.into();
    }
    if let Some(items) = json::items(value) {
        let items: Vec<_> = items.map(|item| without_nulls(item, kept, depth + 1)).collect();
        return format!("[{}]", items.join(",")).into();
    }
    let Ok(members) = Members::parse(value) else { return value.into() };
    let mut object = ObjectWriter::with_capacity(value.len());
    members.iter().for_each(|(name, value)| add_without_nulls(&mut object, name, value, kept, depth + 1));
    object.finish().into()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// The objects of the response, where the plugin answers `result` for each.
    async fn convert(objects: Value, result: &str) -> Result<Value, String> {
        let review = json!({"request": {"uid": "u", "desiredAPIVersion": "a.b/v2", "objects": objects}}).to_string();
        let mut review = ConversionReview::parse(&review).unwrap();
        let response = review.respond(&"cs.a.b".into(), |_| std::future::ready(Ok(result.into()))).await?;
        let response: Value = serde_json::from_str(&response).unwrap();
        assert_eq!(response["response"]["uid"], "u");
        Ok(response["response"]["convertedObjects"].clone())
    }

    fn object(version: &str, metadata: &Value, spec: Value) -> Value {
        json!({"apiVersion": format!("a.b/{version}"), "kind": "C", "metadata": metadata, "spec": spec})
    }

    #[tokio::test]
    async fn an_object_keeps_its_place_and_its_metadata() {
        let metadata = json!({"name": "a", "uid": "1", "labels": {"l": "1"}, "managedFields": [{}], "unknown": 1});
        let done = object("v2", &json!({"name": "b"}), json!(0));
        for result in [r#"{"spec": 2}"#, r#"{"kind": "D", "metadata": {}, "spec": 2}"#] {
            let converted = convert(json!([object("v1", &metadata, json!(1)), done]), result).await;
            assert_eq!(converted, Ok(json!([object("v2", &metadata, json!(2)), done])));
        }
    }

    #[tokio::test]
    async fn only_labels_and_annotations_are_the_converters_to_change() {
        let stored = object("v1", &json!({"name": "a", "uid": "1", "labels": {"l": "1"}}), json!(1));
        let result = r#"{"metadata": {"name": "a", "uid": "2", "annotations": {"n": "1"}}, "spec": 2}"#;
        let right = object("v2", &json!({"name": "a", "uid": "1", "annotations": {"n": "1"}}), json!(2));
        assert_eq!(convert(json!([stored]), result).await, Ok(json!([right])));
    }

    #[tokio::test]
    async fn an_object_gains_no_null_and_loses_none() {
        let stored = object("v1", &json!({}), json!({"values": {"off": null}}));
        let result = r#"{"spec": {"moved": [{"off": null, "size": null}, null, "null"]}, "status": null}"#;
        let right = object("v2", &json!({}), json!({"moved": [{"off": null}, null, "null"]}));
        assert_eq!(convert(json!([stored]), result).await, Ok(json!([right])));
    }

    #[tokio::test]
    async fn a_result_that_is_no_object_fails_the_review_and_names_the_object() {
        let stored = object("v1", &json!({"namespace": "n", "name": "a"}), json!(1));
        assert!(convert(json!([stored]), "[]").await.unwrap_err().starts_with("cannot convert n/a: "));
    }

    #[tokio::test]
    async fn an_object_that_has_no_name_yet_keeps_its_labels_unless_they_are_carried() {
        let metadata = json!({"generateName": "a-", "labels": {"l": "1"}});
        let changed = json!({"generateName": "a-", "labels": {"l": "2"}});
        for (returned, right) in [(&json!({}), &metadata), (&changed, &changed)] {
            let result = json!({"metadata": returned, "spec": 2}).to_string();
            let converted = convert(json!([object("v1", &metadata, json!(1))]), &result).await;
            assert_eq!(converted, Ok(json!([object("v2", right, json!(2))])));
        }
    }
}
