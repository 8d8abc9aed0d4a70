//! Objects that leave a watch's selector while they have a finalizer of its controller.
//!
//! No event will tell of such an object's deletion, so it would wait for its finalizer for ever. The controller lets go
//! of it instead, as a ReplicaSet does of a pod that loses its label. The API server's `managedFields` say which
//! finalizers are the controller's, so those of a second copy of the plugin with another selector are left alone.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::json::encode;
use crate::wit::types::{LabelRequirement, LabelTest};
use crate::wit::watches::Shape;
use crate::{Action, Api, ApiError, Context, ErrorKind, Key, ResourceType, Result, Rule, Selector, Verb, Watch, log};

/// With `managedFields`, an object's metadata has several kilobytes.
const PAGE_SIZE: u32 = 250;

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

/// Only what is needed, since `find_all` reads many.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    resource_version: String,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Vec<String>,
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: Option<Box<RawValue>>,
}

impl Metadata {
    /// Its finalizers but those that this field manager added.
    fn finalizers_of_others(&self, manager: &str) -> Vec<&String> {
        let entries = self.managed_fields.iter().filter(|entry| entry.manager == manager);
        let owned = entries.filter_map(|entry| serde_json::from_str(entry.fields_v1.as_ref()?.get()).ok());
        let owned: Vec<Value> = owned.collect();
        let is_own = |name: &String| {
            owned.iter().any(|fields| fields["f:metadata"]["f:finalizers"].get(format!("v:{}", json!(name))).is_some())
        };
        self.finalizers.iter().filter(|name| !is_own(name)).collect()
    }

    fn is_held_by(&self, manager: &str) -> bool {
        self.finalizers_of_others(manager).len() < self.finalizers.len()
    }
}

/// Takes the controller's finalizers off the key's object, which its watch does not have. If the object is already
/// being deleted, it is returned instead, to be cleaned up after.
pub(crate) fn release(cx: &Context, watch: &Watch, resource: &ResourceType) -> Result<Option<Vec<u8>>, ApiError> {
    let key = cx.key();
    let is_in_scope = watch.narrow(Rule::new("*", ["*"], &[Verb::List])).allows(Verb::List, resource, key);
    if !is_in_scope || !cx.plugin.allows(Verb::Patch, resource, key) {
        return Ok(None);
    }
    let api = cx.dynamic::<Object>(watch.kind.clone());
    let found = read(api.clone().metadata_only().keep_managed_fields(), resource)?;
    let manager = cx.field_manager(&cx.controller.name);
    let Some(Object { metadata }) = found.filter(|object| object.metadata.is_held_by(&manager)) else {
        return Ok(None);
    };

    if metadata.deletion_timestamp.is_some() {
        let api = api.reading::<Value>();
        let api = if watch.shape == Shape::Metadata { api.metadata_only() } else { api };
        return read(api, resource)?.map(|object| encode(&object)).transpose();
    }
    // It may have come back, which the watch is about to show.
    let selected = by_name(api.clone().metadata_only()).labels(watch.labels.clone()).fields(&watch.fields);
    if selected.list()?.is_empty() {
        let patch = json!({"metadata": {"finalizers": metadata.finalizers_of_others(&manager)}});
        match api.if_version(&metadata.resource_version).merge_patch(key, &patch) {
            Ok(_) => log::info!("the object is no longer selected, so its finalizer was removed"),
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// Runs the keys of the objects that left the watch while no host was there to see it.
pub(crate) fn find_all(cx: &Context, controller: &str, watch: &Watch) -> Result<Action> {
    let manager = cx.field_manager(controller);
    for list in unselected(cx, watch) {
        for page in list.metadata_only().keep_managed_fields().page_size(PAGE_SIZE).pages() {
            let objects = match page {
                Err(error) if error.kind == ErrorKind::KindNotServed => return Ok(Action::Done),
                page => page?,
            };
            for Object { metadata } in objects.into_iter().filter(|object| object.metadata.is_held_by(&manager)) {
                cx.enqueue(controller, &Key { namespace: metadata.namespace, name: metadata.name })?;
            }
        }
    }
    Ok(Action::Done)
}

/// For each of the watch's namespaces and requirements, a list of the objects that fail that requirement.
fn unselected<'a>(cx: &'a Context, watch: &Watch) -> Vec<Api<'a, Object>> {
    let (lasting, changing) = watch.lasting_and_changing_fields();
    let all = cx.dynamic(watch.kind.clone()).fields(&lasting);
    let mut lists = Vec::new();
    for requirement in &watch.labels.0 {
        lists.push(all.clone().labels(Selector(vec![negation(requirement)])));
    }
    for mut requirement in changing {
        requirement.equal = !requirement.equal;
        lists.push(all.clone().fields(&[requirement]));
    }
    match &watch.namespaces {
        Some(namespaces) => {
            namespaces.iter().flat_map(|it| lists.iter().map(|list| list.clone().namespace(it))).collect()
        }
        None => lists,
    }
}

fn negation(LabelRequirement { label, test }: &LabelRequirement) -> LabelRequirement {
    let test = match test.clone() {
        LabelTest::OneOf(values) => LabelTest::NoneOf(values),
        LabelTest::NoneOf(values) => LabelTest::OneOf(values),
        LabelTest::Present => LabelTest::Absent,
        LabelTest::Absent => LabelTest::Present,
    };
    LabelRequirement { label: label.clone(), test }
}

/// The key's object. Without the `get` verb it uses the watch's `list`.
fn read<T: DeserializeOwned>(api: Api<'_, T>, resource: &ResourceType) -> Result<Option<T>, ApiError> {
    let key = api.cx.key();
    let may_get = api.cx.plugin.allows(Verb::Get, resource, key);
    match if may_get { api.get(key) } else { by_name(api).list().map(|mut found| found.pop()) } {
        // A key from a label or an annotation need not be a name that an object could have.
        Err(error) if matches!(error.kind, ErrorKind::KindNotServed | ErrorKind::BadRequest) => Ok(None),
        found => found,
    }
}

fn by_name<T>(api: Api<'_, T>) -> Api<'_, T> {
    let key = api.cx.key();
    key.namespace.iter().fold(api, |api, namespace| api.namespace(namespace)).field("metadata.name", &key.name)
}
