//! How a plugin fills the indexes that it computes. It does so before it reads one, so an unused index costs it nothing.

use std::sync::Arc;

use serde::Serialize;

use super::Run;
use super::watch::Watch;
use crate::cluster::{Error, Key};

const BATCH_OBJECTS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// One object's values in a computed index.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexEntry {
    pub key: Key,
    pub resource_version: String,
    pub values: Vec<String>,
}

impl Run {
    /// Some of the objects whose values are not known.
    pub async fn unindexed(&self, watch: &str, index: &str) -> Result<Vec<String>, Error> {
        let (watch, index) = self.computed_index(watch, index)?;
        let mut found = Vec::new();
        let mut bytes = 0;
        for store in self.stores_of(&watch)?.iter() {
            let listener = watch.listener_of(store).ok_or_else(|| watch.starting_again())?;
            let keys = listener.with_index(index, |index| index.unindexed().take(BATCH_OBJECTS).cloned().collect());
            let keys = keys.await.ok_or_else(|| watch.starting_again())?;
            for (_, object) in store.get_all(|| keys) {
                if bytes >= BATCH_BYTES {
                    return Ok(found);
                }
                let json = object.to_json(&watch.spec.kind);
                bytes += json.len();
                self.reserve_for_reply(bytes).await?;
                found.push(json);
                if store.spec.resource.is_secrets() {
                    self.notes.gave_secret(&object);
                }
            }
        }
        Ok(found)
    }

    pub async fn set_index_values(&self, watch: &str, index: &str, mut entries: Vec<IndexEntry>) -> Result<(), Error> {
        let (watch, index) = self.computed_index(watch, index)?;
        for store in self.stores_of(&watch)?.iter() {
            let listener = watch.listener_of(store).ok_or_else(|| watch.starting_again())?;
            // A change that comes after the look at the version waits for the index, and so undoes the entry.
            let set = listener.with_index(index, |index| {
                for IndexEntry { key, resource_version, values } in &mut entries {
                    let key = store.spec.resource.scoped(key);
                    if store.get(&key, || ()).is_some_and(|object| object.resource_version() == *resource_version) {
                        index.set_computed(&key, std::mem::take(values));
                    }
                }
            });
            set.await.ok_or_else(|| watch.starting_again())?;
        }
        Ok(())
    }

    fn computed_index(&self, watch: &str, index: &str) -> Result<(Arc<Watch>, usize), Error> {
        let watch = self.controller.watch(self.remote.as_ref(), watch)?;
        let position = watch.spec.index_position(index)?;
        if position < watch.spec.indexes.len() {
            return Err(Error::bad_request(format_args!("the index {index:?} is by a field, and the host fills it")));
        }
        Ok((watch, position))
    }
}
