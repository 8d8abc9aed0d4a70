//! The record of what has been installed, and the ConfigMap that holds it.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_sdk::prelude::*;
use provider_profile::ObjectId;

use crate::component::{Component, LEGACY_PREFIX};

pub const CONFIG_MAP: &str = "installer-inventory";
const DATA_KEY: &str = "inventory.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    components: BTreeMap<String, Record>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    #[serde(rename = "contentID", skip_serializing_if = "Option::is_none")]
    content_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    install_order: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attributes: Option<BTreeMap<String, String>>,
    objects: BTreeSet<Entry>,
}

/// Where to find an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
}

impl Entry {
    pub fn new(api_version: &str, id: &ObjectId) -> Self {
        let ObjectId { kind, namespace, name, .. } = id.clone();
        Self { api_version: api_version.into(), kind, namespace, name }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    pub fn kind(&self) -> Kind {
        Kind::new(self.api_version.clone(), self.kind.clone())
    }

    pub fn key(&self) -> Key {
        Key { namespace: Some(self.namespace.clone()).filter(|it| !it.is_empty()), name: self.name.clone() }
    }

    /// The object's live metadata, if it exists. It cannot if its kind is not served or its name is no possible one.
    pub fn look_up(&self, cx: &Context) -> Result<Option<ObjectMeta>, ApiError> {
        match cx.dynamic::<Dynamic>(self.kind()).metadata_only().get(&self.key()) {
            Err(error) if matches!(error.kind, ErrorKind::KindNotServed | ErrorKind::BadRequest) => Ok(None),
            found => Ok(found?.map(|object| object.metadata)),
        }
    }
}

impl Inventory {
    pub fn component_ids(&self) -> impl Iterator<Item = &String> {
        self.components.keys()
    }

    /// Every recorded object, with the ID of its component.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.components.iter().flat_map(|(id, record)| record.objects.iter().map(move |entry| (&**id, entry)))
    }

    pub fn objects_of_images(&self) -> impl Iterator<Item = ObjectId> {
        self.entries().filter(|(id, _)| !id.starts_with(LEGACY_PREFIX)).map(|(_, entry)| entry.id())
    }

    /// Whether exactly this content has been applied in full before.
    pub fn has_content_of(&self, component: &Component) -> bool {
        self.components.get(&component.id).and_then(|record| record.content_id.as_ref()) == Some(&component.content_id)
    }

    /// Records objects that are about to be applied.
    pub fn add_objects(&mut self, component: &Component) {
        self.components.entry(component.id.clone()).or_default().objects.extend(entries_of(component));
    }

    /// Records that every object was applied. One that has changed its API version is then listed only in the new one.
    pub fn mark_applied(&mut self, component: &Component) {
        let record = self.components.entry(component.id.clone()).or_default();
        let declared: BTreeSet<_> = component.manifests.iter().map(|manifest| &manifest.id).collect();
        record.objects.retain(|entry| !declared.contains(&entry.id()));
        record.objects.extend(entries_of(component));
        record.content_id = Some(component.content_id.clone());
        record.install_order = Some(component.metadata.install_order);
        record.image.clone_from(&component.image);
        record.attributes = (!component.is_legacy()).then(|| component.metadata.attributes.clone());
    }

    /// Forgets whatever `components` do not declare, except the objects that could not be deleted.
    pub fn trim(&mut self, components: &[Component], undeleted: &BTreeSet<ObjectId>) {
        self.components.retain(|id, record| {
            let current = components.iter().find(|component| component.id == *id);
            record.objects.retain(|entry| undeleted.contains(&entry.id()));
            record.objects.extend(current.into_iter().flat_map(entries_of));
            current.is_some() || !record.objects.is_empty()
        });
    }
}

fn entries_of(component: &Component) -> impl Iterator<Item = Entry> {
    component.manifests.iter().map(|manifest| manifest.entry.clone())
}

/// The inventory as the API server has it.
pub struct Store {
    map: ConfigMap,
    inventory: Inventory,
}

impl Store {
    /// Finds the inventory among the ConfigMaps of `namespace`. A missing or unparsable one is empty.
    pub fn find(maps: &[ConfigMap], namespace: &str) -> Self {
        let absent = || ConfigMap { metadata: ObjectMeta::of(&Key::new(namespace, CONFIG_MAP)), ..Default::default() };
        let map = maps.iter().find(|map| map.metadata.name == CONFIG_MAP).cloned().unwrap_or_else(absent);
        let inventory = map.data.get(DATA_KEY).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        Self { map, inventory }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Writes the inventory if `change` changes it. After a failure it is as it was.
    pub fn update(&mut self, cx: &Context, change: impl FnOnce(&mut Inventory)) -> Result<()> {
        let mut inventory = self.inventory.clone();
        change(&mut inventory);
        if inventory != self.inventory {
            let mut map = self.map.clone();
            map.data.insert(DATA_KEY.into(), serde_json::to_string(&inventory)?);
            let written = match &*map.metadata.resource_version {
                "" => cx.api().create(&map),
                version => cx.api().if_version(version).update(&map.key(), &map),
            };
            *self = Self { map: written.context(format_args!("cannot write the inventory {}", map.key()))?, inventory };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::tests::component;

    fn listed(inventory: &Inventory) -> Vec<String> {
        inventory.entries().map(|(id, entry)| format!("{id} {} {}", entry.api_version, entry.name)).collect()
    }

    #[test]
    fn a_record_gets_its_content_id_only_once_all_is_applied() {
        let (mut inventory, provider) = (Inventory::default(), component("a/x", 5, &["v1 K one"]));
        let objects = json!([{"apiVersion": "v1", "kind": "K", "name": "one"}]);
        inventory.add_objects(&provider);
        assert_eq!(json!(inventory), json!({"components": {"a/x": {"objects": objects}}}));
        inventory.mark_applied(&provider);
        let record = json!({
            "objects": objects, "contentID": provider.content_id, "installOrder": 5, "image": provider.image,
            "attributes": {},
        });
        assert_eq!(json!(inventory)["components"]["a/x"], record);
    }

    #[test]
    fn an_upgrade_keeps_dropped_objects_and_replaces_api_versions() {
        let mut inventory = Inventory::default();
        inventory.mark_applied(&component("a/x", 0, &["g/v1 K dropped", "g/v1 K kept"]));
        inventory.mark_applied(&component("a/x", 0, &["g/v2 K kept"]));
        assert_eq!(listed(&inventory), ["a/x g/v1 dropped", "a/x g/v2 kept"]);
    }

    #[test]
    fn trimming_leaves_what_is_declared_or_was_not_deleted() {
        let mut inventory = Inventory::default();
        inventory.add_objects(&component("a/x", 0, &["v1 K dropped", "v1 K kept"]));
        inventory.add_objects(&component("b/x", 0, &["v1 K deleted", "v1 K stuck"]));
        inventory.add_objects(&component("c/x", 0, &["v1 K gone"]));
        inventory.trim(&[component("a/x", 0, &["v1 K kept"])], &[ObjectId::new("v1", "K", "", "stuck")].into());
        assert_eq!(listed(&inventory), ["a/x v1 kept", "b/x v1 stuck"]);
        assert_eq!(inventory.component_ids().count(), 2);
    }
}
