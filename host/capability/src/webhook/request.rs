//! The request of an `AdmissionReview`, which is read once.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::object::Object;
use super::spec::Operation;
use bulkhead_runtime::cluster::json::Members;
use bulkhead_runtime::cluster::{Error, Key, Kind};

pub struct AdmissionRequest {
    /// The whole review, as it came.
    pub review: String,
    pub uid: String,
    pub operation: Operation,
    pub kind: Kind,
    pub resource: GroupVersionResource,
    pub subresource: Option<String>,
    pub key: Key,
    pub user: User,
    pub dry_run: bool,
    pub object: Option<String>,
    pub old_object: Option<String>,
    pub changes_only_finalizers: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupVersionResource {
    pub group: String,
    pub version: String,
    pub resource: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    request: Fields<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    uid: String,
    operation: Operation,
    kind: GroupVersionKind,
    resource: GroupVersionResource,
    sub_resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    user_info: Option<User>,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<Members<'a>>,
    #[serde(borrow)]
    old_object: Option<Members<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

impl AdmissionRequest {
    pub fn parse(review: String) -> Result<Self, Error> {
        // serde's own text may quote the object.
        let Envelope { request } = serde_json::from_str(&review).map_err(|error| {
            Error::bad_request(format_args!("this is no AdmissionReview with a request (column {})", error.column()))
        })?;
        let key = Key::new(request.namespace.as_deref(), &request.name.unwrap_or_default());
        if !key.is_reasonable() {
            return Err(Error::bad_request("the request's name is too long"));
        }
        let object = request.object.map(Object::new);
        let old_object = request.old_object.map(Object::new);
        let both = object.as_ref().zip(old_object.as_ref());
        let GroupVersionKind { group, version, kind } = request.kind;
        let api_version = if group.is_empty() { version } else { format!("{group}/{version}") };
        Ok(Self {
            uid: request.uid,
            operation: request.operation,
            kind: Kind { api_version, kind },
            resource: request.resource,
            subresource: request.sub_resource.filter(|name| !name.is_empty()),
            key,
            user: request.user_info.unwrap_or_default(),
            dry_run: request.dry_run.unwrap_or_default(),
            changes_only_finalizers: both.is_some_and(|(new, old)| new.differs_only_in_finalizers(old)),
            object: object.as_ref().map(Object::without_managed_fields),
            old_object: old_object.as_ref().map(Object::without_managed_fields),
            review,
        })
    }

    /// The request as it came.
    pub fn json(&self) -> &str {
        Members::of(&self.review).get("request").unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn update(old: Value, new: Value) -> AdmissionRequest {
        let request =
            json!({"uid": "u", "operation": "UPDATE", "kind": {}, "resource": {}, "oldObject": old, "object": new});
        AdmissionRequest::parse(json!({"request": request}).to_string()).unwrap()
    }

    #[test]
    fn an_update_of_finalizers_is_told_from_one_that_changes_more() {
        let old = json!({"metadata": {"finalizers": ["a"], "managedFields": [1]}, "spec": {"size": 1}});
        for (new, is_only_finalizers) in [
            (json!({"metadata": {"managedFields": [2]}, "spec": {"size": 1}}), true),
            (json!({"metadata": {"finalizers": ["a", "b"]}, "spec": {"size": 1}}), true),
            (json!({"metadata": {}, "spec": {"size": 2}}), false),
            (json!({"metadata": {}, "spec": {"size": 1}, "status": {}}), false),
            (json!({"metadata": {"labels": {"a": "b"}}, "spec": {"size": 1}}), false),
            (old.clone(), false),
        ] {
            assert_eq!(update(old.clone(), new.clone()).changes_only_finalizers, is_only_finalizers, "{new}");
        }
    }

    #[test]
    fn only_the_whole_request_has_managed_fields() {
        let request = update(Value::Null, json!({"metadata": {"managedFields": [], "name": "a"}}));
        assert_eq!(request.object.as_deref(), Some(r#"{"metadata":{"name":"a"}}"#));
        assert_eq!(request.old_object, None);
        assert!(request.json().contains("managedFields"));
    }

    #[test]
    fn a_refusal_does_not_quote_the_review() {
        let refusal = AdmissionRequest::parse(r#"{"request": {"object": "hunter2"}}"#.into()).err().unwrap();
        assert!(!refusal.message.contains("hunter2"), "{refusal}");
    }
}
