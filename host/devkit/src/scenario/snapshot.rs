//! The objects of the kinds that the plugins write, at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use anyhow::Result;
use serde_json::Value;

use super::ignore::Ignored;
use super::journal::{Collection, Write};
use bulkhead_control_plane::Admin;

/// The annotations that `ensure` leaves. They are digests of the other fields.
const MARKS: &str = "applied.bulkhead.dev/";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub collection: Collection,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn is_addressed_by(&self, write: &Write) -> bool {
        write.addresses(&self.collection, &self.namespace, &self.name)
    }

    /// As the host names a trigger, without the cluster.
    pub fn kind_and_key(&self) -> String {
        let Self { kind, namespace, name, .. } = self;
        if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind_and_key(), self.collection.server.suffix())
    }
}

#[derive(Clone, Default)]
pub struct Snapshot {
    /// Those that it has whole.
    pub collections: BTreeSet<Collection>,
    pub objects: BTreeMap<Id, Value>,
}

impl Snapshot {
    /// Takes in all of a collection.
    pub async fn read(&mut self, admin: &Admin, collection: &Collection) -> Result<()> {
        // A step may have removed the kind.
        let list = admin.get_path(&collection.path).await?.unwrap_or_default();
        self.add(collection, &list);
        Ok(())
    }

    pub fn add(&mut self, collection: &Collection, list: &Value) {
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let items = list["items"].as_array().into_iter().flatten();
        for object in items.filter(|object| !is_the_servers_own(object)) {
            // The server leaves the kind out of the items of built-in kinds.
            let kind = object["kind"].as_str().or_else(|| list["kind"].as_str()?.strip_suffix("List"));
            let id = Id {
                collection: collection.clone(),
                kind: kind.unwrap_or_default().into(),
                namespace: text(&object["metadata"]["namespace"]),
                name: text(&object["metadata"]["name"]),
            };
            self.objects.insert(id, without_bookkeeping(object.clone()));
        }
        self.collections.insert(collection.clone());
    }

    pub fn ignore(&mut self, ignored: &[Ignored]) {
        self.objects.retain(|id, object| ignored.iter().all(|it| it.strip(&id.kind, object)));
    }

    /// Makes it comparable with one that has only these collections: of others, it keeps what the plugins wrote.
    pub fn narrow_to(&mut self, collections: &BTreeSet<Collection>, writes: &[Write]) {
        let is_written = |id: &Id| writes.iter().any(|write| write.is_accepted && id.is_addressed_by(write));
        self.objects.retain(|id, _| collections.contains(&id.collection) || is_written(id));
    }
}

/// The API server makes those when it likes.
fn is_the_servers_own(object: &Value) -> bool {
    let entries = object["metadata"]["managedFields"].as_array();
    entries.is_some_and(|entries| entries.iter().all(|entry| entry["manager"] == "kube-apiserver"))
}

fn without_bookkeeping(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, _| !matches!(field.as_str(), "managedFields" | "resourceVersion"));
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|name, _| !name.starts_with(MARKS));
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
    }
    object
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::journal::Server;

    /// Of objects in the namespace `shop`, by name.
    pub fn snapshot(kind: &str, objects: Value) -> Snapshot {
        let item = |(name, fields): (&String, &Value)| {
            let mut object = fields.clone();
            object["metadata"]["name"] = name.as_str().into();
            object["metadata"]["namespace"] = "shop".into();
            object
        };
        let items: Vec<_> = objects.as_object().unwrap().iter().map(item).collect();
        let collection = Collection { server: Server::Home, path: format!("/api/v1/{}s", kind.to_lowercase()) };
        let mut snapshot = Snapshot::default();
        snapshot.add(&collection, &json!({"kind": format!("{kind}List"), "items": items}));
        snapshot
    }
}
