//! The record of what has been installed, and the ConfigMap that holds it.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_sdk::prelude::*;
use provider_profile::ObjectId;
use sha2::{Digest, Sha256};

use crate::component::{Component, LEGACY_PREFIX};
use crate::entry::Entry;

pub const CONFIG_MAP: &str = "installer-inventory";
const DATA_KEY: &str = "inventory.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    components: BTreeMap<String, Record>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
    /// Whether the ConfigMap has a text that is no inventory, and that must be saved before it is overwritten.
    is_unreadable: bool,
}

impl Store {
    /// Finds the inventory among the ConfigMaps of `namespace`. A missing or unreadable one is empty.
    pub fn find(maps: &[ConfigMap], namespace: &str) -> Self {
        let absent = || ConfigMap { metadata: ObjectMeta::of(&Key::new(namespace, CONFIG_MAP)), ..Default::default() };
        let map = maps.iter().find(|map| map.metadata.name == CONFIG_MAP).cloned().unwrap_or_else(absent);
        let text = map.data.get(DATA_KEY).map_or("", |text| text.trim_start_matches('\u{feff}').trim());
        let inventory = serde_json::from_str(text).ok();
        let is_unreadable = inventory.is_none() && !text.is_empty();
        Self { map, inventory: inventory.unwrap_or_default(), is_unreadable }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Writes the inventory if `change` changes it. After a failure it is as it was.
    pub fn update(&mut self, cx: &Context, change: impl FnOnce(&mut Inventory)) -> Result<()> {
        let mut inventory = self.inventory.clone();
        change(&mut inventory);
        if inventory != self.inventory {
            if self.is_unreadable {
                self.save_copy(cx).context(format_args!("cannot copy the unreadable inventory {}", self.map.key()))?;
            }
            let mut map = self.map.clone();
            map.data.insert(DATA_KEY.into(), serde_json::to_string(&inventory)?);
            let written = match &*map.metadata.resource_version {
                "" => cx.api().create(&map),
                version => cx.api().if_version(version).update(&map.key(), &map),
            };
            let map = written.context(format_args!("cannot write the inventory {}", map.key()))?;
            *self = Self { map, inventory, is_unreadable: false };
        }
        Ok(())
    }

    /// The copy is named for its text, so a retry makes no second one and a later accident does not overwrite it.
    fn save_copy(&self, cx: &Context) -> Result<(), ApiError> {
        let text = self.map.data.get(DATA_KEY).cloned().unwrap_or_default();
        let digest = format!("{:x}", Sha256::digest(&text));
        let key = self.map.key().sibling(format!("{CONFIG_MAP}-{}", &digest[..10]));
        let data = [(DATA_KEY.into(), text)].into();
        cx.api().adopt().ensure(&ConfigMap { metadata: ObjectMeta::of(&key), data, ..Default::default() })?;
        let message = format!(
            "the inventory cannot be read and is being rebuilt; its text is now in ConfigMap {key}. Delete that, \
             and any object that it lists and that no provider ships any more"
        );
        log::warn!("{message}");
        cx.warning(&self.map, "InventoryUnreadable", &message);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::tests::component;

    fn listed(inventory: &Inventory) -> Vec<String> {
        inventory
            .entries()
            .map(|(id, entry)| format!("{id} {} {}", entry.kind().api_version, entry.key().name))
            .collect()
    }

    #[test]
    fn a_record_gets_its_content_id_only_once_all_is_applied() {
        let mut inventory = Inventory::default();
        let provider = component("a/x", 5, &["v1 K one"]);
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
    fn a_text_that_may_list_objects_is_never_taken_for_an_empty_inventory() {
        let is_unreadable = |text: &str| {
            let metadata = ObjectMeta::of(&Key::named(CONFIG_MAP));
            let map = ConfigMap { metadata, data: [(DATA_KEY.into(), text.into())].into(), ..Default::default() };
            Store::find(&[map], "").is_unreadable
        };
        for text in [r#"{"components": {"#, r#"{"component": {}}"#, r#"{"components": {"a/x": {"object": []}}}"#] {
            assert!(is_unreadable(text), "{text}");
        }
        assert!(!is_unreadable(" \n") && !is_unreadable("\u{feff}{\"components\": {}}\r\n"));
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
