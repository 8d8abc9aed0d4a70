//! From what the API server sends to objects as a cache keeps them.
//!
//! The cost of this follows the objects, the shape and the number of watches, which are a plugin's choice. So it is
//! charged to a reader of the cache, and only what is brief is done on the thread that serves all watches.

use std::sync::Arc;

use serde::Deserialize;

use crate::cluster::error::RequestInfo;
use crate::cluster::json::Members;
use crate::cluster::{Error, ErrorKind, Key, LastWriters, Object, Parts, Store};

/// A longer text is always decoded on another thread.
const BRIEF_BYTES: usize = 64 << 10;

/// One page of a list.
#[derive(Deserialize)]
pub struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    next: String,
}

impl<'a, T: Deserialize<'a>> Page<T> {
    pub fn parse(json: &'a str) -> Result<Self, Error> {
        // Were a `Status` or any other object taken for an empty list, everything would seem deleted.
        let is_list = |page: &Self| page.items.is_some() || !page.metadata.resource_version.is_empty();
        serde_json::from_str(json).ok().filter(is_list).ok_or_else(|| Error::unreadable("a list"))
    }

    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.items.iter().flatten()
    }

    pub fn version(&self) -> &str {
        &self.metadata.resource_version
    }

    /// The token of the next page.
    pub fn next(&self) -> Option<&str> {
        Some(self.metadata.next.as_str()).filter(|token| !token.is_empty())
    }
}

/// One line of a watch.
pub(super) struct Event {
    pub version: String,
    /// None for a bookmark. The object is none for a deletion.
    pub change: Option<(Key, Option<Arc<Object>>)>,
    pub writers: LastWriters,
}

impl Event {
    pub fn parse(store: &Store, line: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Line<'a> {
            #[serde(rename = "type")]
            type_: &'a str,
            #[serde(borrow)]
            object: Parts<'a>,
        }

        let unreadable = || Error::unreadable("an event");
        let line = str::from_utf8(line).map_err(|_| unreadable())?;
        let Line { type_, object } = serde_json::from_str(line).map_err(|_| unreadable())?;
        if type_ == "ERROR" {
            let status = Members::of(line).get("object").unwrap_or_default();
            return Err(Error::from_status(None, None, status, RequestInfo::default()));
        }
        let version = object.resource_version().ok_or_else(unreadable)?.into();
        let mut writers = LastWriters::default();
        let change = match type_ {
            "BOOKMARK" => None,
            "ADDED" | "MODIFIED" => {
                writers = LastWriters::of(&object.metadata);
                let new = Object::cut_stamped(&object, &store.spec.shape, writers.stamp);
                let (key, new) = store.share(key(store, &object)?, new);
                Some((key, Some(new)))
            }
            "DELETED" => Some((key(store, &object)?, None)),
            _ => return Err(unreadable()),
        };
        Ok(Self { version, change, writers })
    }
}

/// A CRD can be made again with another scope between two requests, and the path for all namespaces serves both.
fn key(store: &Store, object: &Parts<'_>) -> Result<Key, Error> {
    let key = object.key()?;
    let resource = &store.spec.resource;
    if key.namespace().is_some() == resource.namespaced {
        return Ok(key);
    }
    Err(Error::new(ErrorKind::KindNotServed, format_args!("the scope of {resource} has changed")))
}

pub(super) fn cut(store: &Store, object: &Parts<'_>, new_bytes: &mut usize) -> Result<(Key, Arc<Object>), Error> {
    Ok(store.share_listed(key(store, object)?, Object::cut(object, &store.spec.shape), new_bytes))
}

/// Runs `decode`, which has so many bytes to go through.
pub(super) async fn at_a_readers_cost<T: Send + 'static>(
    store: &Arc<Store>,
    bytes: usize,
    decode: impl FnOnce(&Store) -> T + Send + 'static,
) -> T {
    let payer = store.payer_of_cpu();
    if bytes <= BRIEF_BYTES && payer.may_work_inline() {
        return payer.timed(|| decode(store));
    }
    let store = store.clone();
    payer.offload(move || decode(&store)).await
}
