//! Writes the objects of a custom kind again, with their content unchanged.

use bulkhead_sdk::host;
use bulkhead_sdk::prelude::*;
use serde_json::{Value, json};

/// Of one object that others keep changing.
const MOST_ATTEMPTS: usize = 5;

pub struct Objects<'a> {
    api: bulkhead_sdk::Api<'a, Dynamic>,
    kind: Kind,
    /// The versions that `managedFields` may go on naming.
    kept: &'a [&'a str],
    deadline: Timestamp,
}

impl<'a> Objects<'a> {
    pub fn new(cx: &'a Context, kind: Kind, kept: &'a [&'a str], deadline: Timestamp) -> Self {
        Self { api: cx.dynamic(kind.clone()).metadata_only().keep_managed_fields(), kind, kept, deadline }
    }

    /// Writes each object after `done`, which the server then stores in its storage version, and moves `done` along.
    /// Returns false if time ran out.
    pub fn rewrite(&self, done: &mut String) -> Result<bool> {
        let start = done.clone();
        // Lists come in the order of these names.
        let is_due = |object: &ObjectMeta| object.key().to_string() > start;
        self.write_each(is_due, |object| *done = object.key().to_string())
    }

    /// Writes only the objects whose `managedFields` name a dropped version. Returns false if time ran out.
    pub fn update_managed_fields(&self) -> Result<bool> {
        self.write_each(|object| self.updated_entries(object).is_some(), |_| {})
    }

    fn write_each(&self, is_due: impl Fn(&ObjectMeta) -> bool, mut written: impl FnMut(&ObjectMeta)) -> Result<bool> {
        let kind = &self.kind.kind;
        let mut is_late = false;
        for page in self.api.pages() {
            let page = page.context(format_args!("cannot list the {kind} objects"))?;
            for object in page.iter().map(|object| &object.metadata).filter(|object| is_due(object)) {
                if is_late {
                    return Ok(false);
                }
                self.write(object.clone()).context(format_args!("cannot write {kind} {} again", object.key()))?;
                written(object);
                is_late = host::now() > self.deadline;
            }
        }
        Ok(true)
    }

    /// A patch cannot bring a deleted object back, nor undo someone's change.
    fn write(&self, mut object: ObjectMeta) -> Result<(), ApiError> {
        let key = object.key();
        let mut attempts = 0;
        loop {
            attempts += 1;
            let patch = match self.updated_entries(&object) {
                Some(entries) => {
                    json!({"metadata": {"managedFields": entries, "resourceVersion": object.resource_version}})
                }
                None => json!({}),
            };
            match self.api.merge_patch(&key, &patch) {
                Err(error) if error.kind == ErrorKind::Conflict && attempts < MOST_ATTEMPTS => {
                    let Some(current) = self.api.get(&key)? else { return Ok(()) };
                    object = current.metadata;
                }
                Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    /// The server cannot apply to an object while an entry names a version that is gone. Removing the entry would
    /// also cure that, but its manager could then never drop a field.
    fn updated_entries(&self, object: &ObjectMeta) -> Option<Vec<Value>> {
        let is_dropped = |entry: &Value| {
            let version = entry["apiVersion"].as_str().and_then(|api_version| api_version.rsplit('/').next());
            version.is_some_and(|version| !self.kept.contains(&version))
        };
        let mut entries = object.managed_fields.iter().any(is_dropped).then(|| object.managed_fields.clone())?;
        for entry in entries.iter_mut().filter(|entry| is_dropped(entry)) {
            entry["apiVersion"] = json!(self.kind.api_version);
        }
        Some(entries)
    }
}
