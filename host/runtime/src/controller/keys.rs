//! The keys that an object names.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::KeySource;
use crate::cluster::json::{self, Members};
use crate::cluster::{Key, Kind, Labels, Object};

/// A watch's key sources, with what discovery says of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct KeyMapper {
    pub sources: Vec<KeySource>,
    /// The owner kinds whose keys have no namespace.
    pub cluster_scoped: Vec<Kind>,
}

impl KeyMapper {
    pub fn keys(&self, key: &Key, object: Option<&Object>) -> BTreeSet<Key> {
        let mut keys = BTreeSet::new();
        let Some(object) = object else { return keys };
        // Most watches name only the object itself, or nothing.
        let metadata = LazyCell::new(|| object.metadata());
        for source in &self.sources {
            match source {
                KeySource::Object => keys.extend([key.clone()]),
                KeySource::Owner { owner, controller_only } => {
                    let namespace = key.namespace().filter(|_| !self.cluster_scoped.contains(owner));
                    let owners = owner_references(&metadata).filter(|reference| {
                        is_of_kind(reference, owner)
                            && (!controller_only || reference.get("controller") == Some("true"))
                    });
                    keys.extend(owners.filter_map(|reference| Some(Key::new(namespace, &reference.text("name")?))));
                }
                KeySource::Annotation(annotation) => {
                    let annotations = Members::of(Members::of(&metadata).get("annotations").unwrap_or_default());
                    keys.extend(annotations.text(annotation).and_then(|value| Key::parse(&value)));
                }
                KeySource::Label { label, namespaced } => {
                    let labels = Labels::of(&Members::of(&metadata));
                    let name = labels.get(label).filter(|name| !name.is_empty());
                    keys.extend(name.map(|name| Key::new(key.namespace().filter(|_| *namespaced), name)));
                }
            }
        }
        keys
    }
}

fn owner_references(metadata: &str) -> impl Iterator<Item = Members<'_>> {
    // Each controller that owns the kind asks this of every object, and most have none.
    let references = metadata.contains("ownerReferences").then(|| Members::of(metadata).get("ownerReferences"));
    references.flatten().and_then(json::items).into_iter().flatten().map(Members::of)
}

/// In any version.
fn is_of_kind(reference: &Members<'_>, kind: &Kind) -> bool {
    reference.text("kind").is_some_and(|name| name == kind.kind)
        && reference.text("apiVersion").is_some_and(|version| Kind::group_of(&version) == kind.group())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Shape;

    fn named_by(source: KeySource, cluster_scoped: Vec<Kind>) -> Vec<String> {
        let object = json!({"metadata": {
            "namespace": "n", "name": "child", "labels": {"of": "l"}, "annotations": {"of": "m/a", "bad": "a/b/c"},
            "ownerReferences": [
                {"apiVersion": "example.com/v2", "kind": "Shop", "name": "boss", "controller": true},
                {"apiVersion": "example.com/v1", "kind": "Shop", "name": "partner"},
                {"apiVersion": "other.com/v1", "kind": "Shop", "name": "stranger"},
            ],
        }});
        let (key, object) = Object::parse(&object.to_string(), &Shape::default()).unwrap();
        KeyMapper { sources: vec![source], cluster_scoped }
            .keys(&key, Some(&object))
            .iter()
            .map(Key::to_string)
            .collect()
    }

    #[test]
    fn owners_match_by_group_and_kind_in_any_version() {
        let shop = || Kind::new("example.com/v1", "Shop");
        let owners = |controller_only| KeySource::Owner { owner: shop(), controller_only };
        assert_eq!(named_by(owners(false), vec![]), ["n/boss", "n/partner"]);
        assert_eq!(named_by(owners(true), vec![]), ["n/boss"]);
        assert_eq!(named_by(owners(true), vec![shop()]), ["boss"]);
    }

    #[test]
    fn annotations_and_labels_name_keys_unless_malformed() {
        assert_eq!(named_by(KeySource::Annotation("of".into()), vec![]), ["m/a"]);
        assert!(named_by(KeySource::Annotation("bad".into()), vec![]).is_empty());
        assert_eq!(named_by(KeySource::Label { label: "of".into(), namespaced: true }, vec![]), ["n/l"]);
    }
}
