//! Objects that leave a watch's selector while they have a finalizer of its controller.
//!
//! No event will tell of such an object's deletion, so it would wait for its finalizer for ever. If the controller has a
//! cleanup function and has added the finalizer itself, it cleans up at once. Otherwise the finalizer stays, and the
//! object is polled until it is being deleted. The API server's `managedFields` say who added a finalizer, so those of a
//! second copy of the plugin with another selector are left alone.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::json::encode;
use crate::wit::types::{LabelRequirement, LabelTest};
use crate::wit::watches::Shape;
use crate::{
    Action, Api, ApiError, Context, Error, ErrorKind, Key, ResourceType, Result, Rule, Selector, Verb, Watch, host,
};

/// With `managedFields`, an object's metadata has several kilobytes.
const PAGE_SIZE: u32 = 250;
const SHORTEST_POLL: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(60);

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
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Vec<String>,
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    time: Option<Timestamp>,
    fields_v1: Option<Box<RawValue>>,
}

impl Metadata {
    /// The field managers that added this finalizer.
    fn managers_of(&self, finalizer: &str) -> Vec<&str> {
        let field = format!("v:{}", json!(finalizer));
        let has_it = |entry: &&ManagedFields| {
            let fields = entry.fields_v1.as_ref().and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
            fields.is_some_and(|fields| fields["f:metadata"]["f:finalizers"].get(&field).is_some())
        };
        self.managed_fields.iter().filter(has_it).map(|entry| &*entry.manager).collect()
    }

    /// The longer an object has been left alone, the less likely its deletion is about to come.
    fn poll_delay(&self) -> Duration {
        let written = self.managed_fields.iter().filter_map(|entry| entry.time).max();
        let quiet = written.map_or(Duration::MAX, |time| host::now().duration_since(time).unsigned_abs());
        (quiet / 4).clamp(SHORTEST_POLL, LONGEST_POLL)
    }
}

/// A controller of objects, which may hold them with finalizers.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub controller: &'a str,
    pub watch: &'a Watch,
    pub resource: &'a ResourceType,
    /// The finalizer that it has a cleanup function for.
    pub guard: Option<&'a str>,
}

/// When a controller is to clean up after an object that it no longer selects.
#[derive(PartialEq)]
enum Due {
    Now,
    OnDeletion,
}

impl Holder<'_> {
    /// Sees to the key's object, which the watch does not have. Once its cleanup is due, `clean_up` gets its JSON.
    ///
    /// Returns None if there is no such object with a finalizer of the controller's.
    pub fn run(&self, cx: &Context, clean_up: impl FnOnce(&[u8]) -> Result<Action>) -> Result<Option<Action>> {
        if !self.covers(cx.key()) || !cx.plugin.allows(Verb::Patch, self.resource, cx.key()) {
            return Ok(None);
        }
        let api = cx.dynamic::<Object>(self.watch.kind.clone());
        let found = read(api.clone().metadata_only().keep_managed_fields(), self.resource)?;
        let Some(Object { metadata }) = found else { return Ok(None) };
        let Some(due) = self.due(cx, &metadata) else { return Ok(None) };
        let poll = Action::RequeueAfter(metadata.poll_delay());
        if due == Due::OnDeletion && metadata.deletion_timestamp.is_none() {
            return Ok(Some(poll));
        }

        let api = api.reading::<Value>();
        let api = if self.watch.shape == Shape::Metadata { api.metadata_only() } else { api };
        let Some(object) = read(api, self.resource)? else { return Ok(None) };
        // It may have come back, which the watch is about to show, or have passed to a sibling.
        for holder in self.with_siblings(cx) {
            if holder.selects(cx)? {
                return Ok(None);
            }
        }
        match clean_up(&encode(&object)?) {
            // A reconcile function may keep its finalizer until the object changes.
            Ok(Action::Done) if self.guard.is_none() => Ok(Some(poll)),
            Ok(action) => Ok(Some(action)),
            // No event would tell that the cause has been mended.
            Err(error) => Err(Error { terminal: false, ..error }),
        }
    }

    fn due(&self, cx: &Context, object: &Metadata) -> Option<Due> {
        let own: Vec<_> = self.with_siblings(cx).iter().map(|holder| cx.field_manager(holder.controller)).collect();
        let is_own = |manager: &&str| own.iter().any(|own| own == manager);
        let Some(guard) = self.guard else {
            let is_held = object.finalizers.iter().any(|name| object.managers_of(name).iter().any(is_own));
            return is_held.then_some(Due::OnDeletion);
        };
        let managers = object.managers_of(object.finalizers.iter().find(|name| *name == guard)?);
        if managers.iter().any(is_own) {
            return Some(Due::Now);
        }
        // An earlier operator added it, and may still be in charge of the objects that this watch does not select.
        let is_inherited = !managers.iter().any(|manager| manager.starts_with("bulkhead/"));
        is_inherited.then_some(Due::OnDeletion)
    }

    /// Itself, and the plugin's other controllers that guard this kind with the same finalizer.
    fn with_siblings(&self, cx: &Context) -> Vec<Self> {
        let shares_guard = |other: &Holder| self.guard.is_some() && other.guard == self.guard;
        let holders = cx.plugin.holders().filter(|other| other.watch.kind == self.watch.kind);
        holders.filter(|other| other.controller == self.controller || shares_guard(other)).collect()
    }

    fn covers(&self, key: &Key) -> bool {
        self.watch.narrow(Rule::new("*", ["*"], &[Verb::List])).allows(Verb::List, self.resource, key)
    }

    fn selects(&self, cx: &Context) -> Result<bool, ApiError> {
        let Watch { kind, labels, fields, .. } = self.watch;
        let selected =
            by_name(cx.dynamic::<Object>(kind.clone()).metadata_only()).labels(labels.clone()).fields(fields);
        Ok(self.covers(cx.key()) && !selected.list()?.is_empty())
    }
}

/// Runs the keys of the objects that left a controller's watch while no host was there to see it, or before a restart.
pub(crate) fn find_all(cx: &Context, controller: &str) -> Result<Action> {
    let Some(holder) = cx.plugin.holders().find(|it| it.controller == controller) else { return Ok(Action::Done) };
    for list in unselected(cx, holder.watch) {
        for page in list.metadata_only().keep_managed_fields().page_size(PAGE_SIZE).pages() {
            let objects = match page {
                Err(error) if error.kind == ErrorKind::KindNotServed => return Ok(Action::Done),
                page => page?,
            };
            for Object { metadata } in objects.into_iter().filter(|it| holder.due(cx, &it.metadata).is_some()) {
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
