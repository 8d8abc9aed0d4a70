//! An object as a cache holds it.

use std::borrow::Cow;
use std::sync::Arc;

use super::author::Stamp;
use super::json::{self, Members, ObjectWriter};
use super::packed::{Dictionary, Packed};
use super::shape::LAST_APPLIED;
use super::{Content, FieldPath, Kind, LabelSelector, Labels, Mark, Parts, Shape};

/// Compact JSON, cut to a [`Shape`].
///
/// Metadata is apart from the rest because routing an event needs nothing else. `apiVersion` and `kind` are the same
/// for a whole cache, and are not kept.
#[derive(Debug, PartialEq, Eq)]
pub struct Object {
    /// The resource version, or 0 if the server's is no number. Only then is it also in `metadata`.
    version: u64,
    pub(super) text: Packed,
    /// What `ensure` needs to know, whatever the shape.
    marks: Box<[Mark]>,
    is_deleting: bool,
    pub(super) stamp: Stamp,
}

impl Object {
    pub fn cut(parts: &Parts<'_>, shape: &Shape) -> Self {
        Self::cut_stamped(parts, shape, Stamp::of(&parts.metadata))
    }

    /// As `cut` and then `to_json`, without what only a cache needs.
    pub fn cut_to_json(parts: &Parts<'_>, shape: &Shape, kind: &Kind) -> String {
        let version = parts.version();
        let metadata = cut_metadata(&parts.metadata, shape, version);
        json_of(kind, version, &metadata, &cut_content(&parts.content, shape))
    }

    pub(super) fn cut_stamped(parts: &Parts<'_>, shape: &Shape, stamp: Stamp) -> Self {
        let version = parts.version();
        Self {
            version,
            text: Packed::plain(&cut_metadata(&parts.metadata, shape, version), &cut_content(&parts.content, shape)),
            marks: Mark::all(&parts.metadata),
            is_deleting: parts.metadata.text("deletionTimestamp").is_some(),
            stamp,
        }
    }

    #[cfg(test)]
    pub fn parse(json: &str, shape: &Shape) -> Result<(super::Key, Self), super::Error> {
        let parts = Parts::parse(json)?;
        Ok((parts.key()?, Self::cut(&parts, shape)))
    }

    /// The same object in less memory, and a little slower to read.
    pub(super) fn compress(self, dictionary: Option<Arc<Dictionary>>) -> Self {
        Self { text: self.text.compress(dictionary), ..self }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// As the server spells it.
    pub fn resource_version(&self) -> String {
        match self.version {
            0 => self.metadata_field("resourceVersion"),
            version => version.to_string(),
        }
    }

    /// As JSON, which has no `resourceVersion`.
    pub fn metadata(&self) -> Cow<'_, str> {
        self.text.metadata()
    }

    /// Empty unless it is a string.
    pub fn metadata_field(&self, name: &str) -> String {
        Members::of(&self.metadata()).text(name).unwrap_or_default().into()
    }

    pub fn uid(&self) -> String {
        self.metadata_field("uid")
    }

    pub fn is_deleting(&self) -> bool {
        self.is_deleting
    }

    pub fn mark(&self, id: u32) -> Option<Mark> {
        self.marks.iter().copied().find(|mark| mark.id == id)
    }

    pub fn is_selected_by(&self, selector: &LabelSelector) -> bool {
        selector.is_empty() || selector.matches(&Labels::of(&Members::of(&self.metadata())))
    }

    /// Whether the two differ in no more than their resource version. A change of a field that the shape leaves
    /// out counts if it took the field from an `ensure`.
    pub fn same_fields(&self, other: &Self) -> bool {
        self.text == other.text && self.marks == other.marks
    }

    /// The strings, numbers and booleans at a path.
    pub fn values(&self, path: &FieldPath) -> Vec<String> {
        let (json, path) = match path.split_first() {
            Some((first, rest)) if first == "metadata" => (self.metadata(), rest),
            _ => (self.text.content(), &path[..]),
        };
        let mut values = Vec::new();
        json::visit(&json, path, &mut |found| values.extend(json::scalar(found).map(Cow::into_owned)));
        values
    }

    /// The bytes that it takes in memory.
    pub fn stored_size(&self) -> usize {
        self.text.stored_size() + size_of_val(&*self.marks)
    }

    /// The bytes that a look into it has to go through.
    pub fn text_size(&self) -> usize {
        self.text.text_size()
    }

    /// The object as a plugin sees it.
    pub fn to_json(&self, kind: &Kind) -> String {
        json_of(kind, self.version, &self.metadata(), &self.text.content())
    }

    /// The object as a plugin would see it in a watch of only metadata.
    pub fn metadata_json(&self, kind: &Kind) -> String {
        let shape = Shape { content: Content::Metadata, managed_fields: true };
        json_of(kind, self.version, &cut_metadata(&Members::of(&self.metadata()), &shape, self.version), "")
    }
}

fn json_of(kind: &Kind, version: u64, kept_metadata: &str, content: &str) -> String {
    let mut metadata = ObjectWriter::with_capacity(kept_metadata.len() + 48);
    metadata.splice(kept_metadata);
    if version != 0 {
        metadata.text("resourceVersion", &version.to_string());
    }
    let mut object = ObjectWriter::with_capacity(kept_metadata.len() + content.len() + 192);
    object.text("apiVersion", &kind.api_version);
    object.text("kind", &kind.kind);
    object.member("metadata", &metadata.finish());
    object.splice(content);
    object.finish()
}

fn cut_metadata(metadata: &Members<'_>, shape: &Shape, version: u64) -> String {
    let mut kept = ObjectWriter::with_capacity(512);
    for (field, value) in metadata.iter() {
        let value = match field {
            "managedFields" if !shape.managed_fields => continue,
            "resourceVersion" if version != 0 => continue,
            "annotations" if !shape.keeps_last_applied() => without_last_applied(value),
            _ => value.into(),
        };
        match &shape.content {
            Content::Fields(tree) if !matches!(field, "managedFields" | "resourceVersion") => {
                let value = tree.child("metadata").and_then(|metadata| metadata.child(field)?.project(&value));
                value.iter().for_each(|value| kept.member(field, value));
            }
            _ => kept.member(field, &value),
        }
    }
    kept.finish()
}

fn without_last_applied(annotations: &str) -> Cow<'_, str> {
    if !annotations.contains("last-applied-configuration") {
        return annotations.into();
    }
    let mut kept = ObjectWriter::with_capacity(annotations.len());
    let all = Members::of(annotations);
    all.iter().filter(|(name, _)| *name != LAST_APPLIED).for_each(|(name, value)| kept.member(name, value));
    kept.finish().into()
}

fn cut_content(content: &Members<'_>, shape: &Shape) -> String {
    let mut kept = ObjectWriter::with_capacity(512);
    match &shape.content {
        Content::Metadata => {}
        Content::Whole => content.iter().for_each(|(field, value)| kept.member(field, value)),
        Content::Fields(tree) => content
            .iter()
            .filter_map(|(field, value)| Some((field, tree.child(field)?.project(value)?)))
            .for_each(|(field, value)| kept.member(field, &value)),
    }
    if kept.is_empty() { String::new() } else { kept.finish() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::FieldTree;

    fn sample() -> Value {
        json!({
            "metadata": {
                "name": "a", "namespace": "n", "uid": "u", "resourceVersion": "7", "managedFields": [{}],
                "annotations": {LAST_APPLIED: "hunter2", "x.y/z": "1"},
            },
            "spec": {"items": [{"kind": "Secret", "data": "hunter2"}, {"data": "hunter2"}], "other": 1},
        })
    }

    fn cut(object: &Value, content: Content) -> Object {
        Object::parse(&object.to_string(), &Shape { content, managed_fields: false }).unwrap().1
    }

    fn seen(content: Content) -> Value {
        serde_json::from_str(&cut(&sample(), content).to_json(&Kind::new("v1", "Thing"))).unwrap()
    }

    fn fields(paths: &[&[&str]]) -> Content {
        Content::Fields(FieldTree::new(paths.iter().map(|path| path.iter().map(|key| (*key).into()).collect())))
    }

    #[test]
    fn a_whole_object_gains_its_kind_and_loses_only_managed_fields() {
        let mut wanted = sample();
        wanted["metadata"].as_object_mut().unwrap().remove("managedFields");
        (wanted["apiVersion"], wanted["kind"]) = (json!("v1"), json!("Thing"));
        assert_eq!(seen(Content::Whole), wanted);
    }

    #[test]
    fn smaller_shapes_hold_no_copy_of_the_data() {
        for content in [Content::Metadata, fields(&[&["metadata"]]), fields(&[&["metadata", "annotations"]])] {
            let object = seen(content);
            assert_eq!(object["metadata"]["annotations"], json!({"x.y/z": "1"}));
            assert!(!object.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn kubectls_annotation_is_kept_for_a_shape_that_names_it() {
        let object = seen(fields(&[&["metadata"], &["metadata", "annotations", LAST_APPLIED]]));
        assert_eq!(object["metadata"]["annotations"], sample()["metadata"]["annotations"]);
    }

    #[test]
    fn named_fields_go_through_lists_and_come_with_the_identity() {
        let object = seen(fields(&[&["spec", "items", "kind"], &["status", "absent"]]));
        assert_eq!(object["metadata"], json!({"name": "a", "namespace": "n", "uid": "u", "resourceVersion": "7"}));
        assert_eq!((&object["spec"], object.get("status")), (&json!({"items": [{"kind": "Secret"}, {}]}), None));
    }

    #[test]
    fn a_change_outside_the_named_fields_is_none() {
        let mut changed = sample();
        let shape = || fields(&[&["spec", "items"], &["spec", "items", "kind"]]);
        (changed["spec"]["other"], changed["metadata"]["resourceVersion"]) = (json!(2), json!("8"));
        assert!(cut(&sample(), shape()).same_fields(&cut(&changed, shape())));
        changed["spec"]["items"][1]["data"] = json!("new");
        assert!(!cut(&sample(), shape()).same_fields(&cut(&changed, shape())));
    }
}
