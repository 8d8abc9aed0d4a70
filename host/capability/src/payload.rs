//! Checks the body of a write against what the call addresses, and adds its kind and preconditions.

use serde_json::json;

use crate::client::Options;
use bulkhead_runtime::cluster::json::{Members, ObjectWriter};
use bulkhead_runtime::cluster::{Error, Key, Resource};

/// An object, or a patch in the form of one.
pub(crate) struct Payload<'a> {
    members: Members<'a>,
    metadata: Members<'a>,
    length: usize,
}

impl<'a> Payload<'a> {
    pub fn parse(json: &'a str) -> Result<Self, Error> {
        let members = Members::parse(json).map_err(|error| not_json("object", &error))?;
        let metadata = Members::of(members.get("metadata").unwrap_or_default());
        // Of two members of one name the host would check the first, and the server use the last.
        let is_repeated = |members: &Members<'_>, name: &str| members.iter().filter(|(it, _)| *it == name).count() > 1;
        let checked = ["apiVersion", "kind", "metadata", "name", "namespace", "uid", "resourceVersion"];
        if let Some(name) = checked.iter().find(|name| is_repeated(&members, name) || is_repeated(&metadata, name)) {
            return Err(Error::bad_request(format_args!("the body has {name} twice")));
        }
        Ok(Self { members, metadata, length: json.len() })
    }

    /// Its name is empty if the server is to make one up.
    pub fn key(&self) -> Key {
        Key::new(self.metadata.text("namespace").as_deref(), &self.metadata.text("name").unwrap_or_default())
    }

    /// The `uid` or `resourceVersion` that it makes the write depend on.
    pub fn precondition(&self, field: &str) -> Option<String> {
        self.metadata.text(field).map(String::from)
    }

    /// The body to send. With `whole`, it gets whatever it leaves out of its kind and name.
    pub fn complete(&self, resource: &Resource, key: &Key, options: &Options, whole: bool) -> Result<String, Error> {
        let kind = [("apiVersion", &*resource.kind.api_version), ("kind", &*resource.kind.kind)];
        let kind = kind.map(|(field, value)| (field, Some(value).filter(|_| options.addresses_object())));
        let name = [("name", Some(key.name()).filter(|name| !name.is_empty())), ("namespace", key.namespace())];
        let required = [("uid", options.uid.as_deref()), ("resourceVersion", options.resource_version.as_deref())];

        let mut metadata = ObjectWriter::with_capacity(256);
        let replaced = |field: &str| {
            matches!(field, "name" | "namespace") || required.iter().any(|it| it.0 == field && it.1.is_some())
        };
        self.metadata
            .iter()
            .filter(|(field, _)| !replaced(field))
            .for_each(|(field, value)| metadata.member(field, value));
        agree(&self.metadata, &name)?;
        add(&mut metadata, name.iter().filter(|_| whole).chain(&required));

        let mut body = ObjectWriter::with_capacity(self.length + 256);
        agree(&self.members, &kind)?;
        add(&mut body, kind.iter().filter(|(field, _)| whole && self.members.get(field).is_none()));
        if !metadata.is_empty() {
            body.member("metadata", &metadata.finish());
        }
        self.members
            .iter()
            .filter(|(field, _)| *field != "metadata")
            .for_each(|(field, value)| body.member(field, value));
        Ok(body.finish())
    }
}

fn agree(given: &Members<'_>, addressed: &[(&str, Option<&str>)]) -> Result<(), Error> {
    for (field, addressed) in addressed {
        if let (Some(given), Some(addressed)) = (given.text(field).filter(|given| !given.is_empty()), addressed)
            && given != *addressed
        {
            return Err(Error::bad_request(format_args!(
                "the body's {field} is {given:?}, but the call is for {addressed:?}"
            )));
        }
    }
    Ok(())
}

fn add<'a>(object: &mut ObjectWriter, members: impl Iterator<Item = &'a (&'a str, Option<&'a str>)>) {
    members.filter_map(|(field, value)| Some((field, (*value)?))).for_each(|(field, value)| object.text(field, value));
}

/// A JSON patch with the preconditions as its first operations.
pub(crate) fn json_patch(operations: &str, options: &Options) -> Result<String, Error> {
    let operations: Vec<&serde_json::value::RawValue> =
        serde_json::from_str(operations).map_err(|error| not_json("list", &error))?;
    let uid = options.uid.iter().map(|uid| json!({"op": "test", "path": "/metadata/uid", "value": uid}));
    // Replaced rather than tested, so that the server answers with a conflict.
    let version = options.resource_version.iter();
    let version =
        version.map(|version| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
    let all = uid
        .chain(version)
        .map(|operation| operation.to_string())
        .chain(operations.iter().map(|it| it.get().to_owned()));
    Ok(format!("[{}]", all.collect::<Vec<_>>().join(",")))
}

pub(crate) fn delete_options(options: &Options) -> String {
    let preconditions = json!({"uid": options.uid, "resourceVersion": options.resource_version});
    // The server reads a delete's options from its body alone, if it has one.
    let dry_run: &[&str] = if options.dry_run { &["All"] } else { &[] };
    json!({
        "propagationPolicy": options.propagation,
        "gracePeriodSeconds": options.grace_period,
        "preconditions": preconditions,
        "dryRun": dry_run,
    })
    .to_string()
}

/// The server reads the body of an apply as YAML.
pub(crate) fn as_yaml(json: &str) -> Result<String, Error> {
    bulkhead_yaml::json::from_json(json)
        .map_err(|_| Error::bad_request("a string in the body has half a surrogate pair"))
}

/// serde's own text may quote the body.
pub(crate) fn not_json(what: &str, error: &serde_json::Error) -> Error {
    Error::bad_request(format_args!("the body is not a JSON {what} (line {}, column {})", error.line(), error.column()))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn complete(body: &str, uid: Option<&str>, whole: bool) -> Result<Value, Error> {
        let resource = Resource::new("v1", "ConfigMap", "configmaps", true);
        let options = Options { uid: uid.map(Into::into), ..Options::new(resource.kind.clone()) };
        let body = Payload::parse(body)?.complete(&resource, &Key::new(Some("n"), "a"), &options, whole)?;
        Ok(serde_json::from_str(&body).unwrap())
    }

    #[test]
    fn an_object_gains_its_kind_name_and_preconditions() {
        let metadata = json!({"name": "a", "namespace": "n", "uid": "u", "labels": {}});
        assert_eq!(
            complete(r#"{"metadata":{"uid":"old","labels":{}},"data":{}}"#, Some("u"), true).unwrap(),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {}})
        );
        assert_eq!(complete(r#"{"data":{}}"#, None, false).unwrap(), json!({"data": {}}));
    }

    #[test]
    fn a_body_for_another_object_is_refused() {
        for body in [
            r#"{"kind":"Secret"}"#,
            r#"{"metadata":{"name":"b"}}"#,
            r#"{"metadata":{"namespace":"m"}}"#,
            r#"{"metadata":{"uid":"u","uid":""}}"#,
            "[]",
            "{",
        ] {
            assert!(complete(body, None, true).is_err(), "{body}");
        }
    }
}
