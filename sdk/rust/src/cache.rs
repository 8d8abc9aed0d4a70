//! Reads from the controller's watches.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::json::{decode, reads_only_metadata};
use crate::wit::{cache, types};
use crate::{ApiError, Context, Key, Selector};

/// One watch, read as objects of `T`.
///
/// A read costs no API request, sees the plugin's own earlier writes, and runs the key again when its result changes.
/// Absent means absent from the watch: an object that has left its selector still exists.
pub struct Cache<'a, T> {
    cluster: &'a types::Cluster,
    /// None during a review, which edits nothing that it has read.
    cx: Option<&'a Context>,
    watch: Cow<'a, str>,
    objects: PhantomData<T>,
}

impl<'a, T> Cache<'a, T> {
    pub(crate) fn new(cx: &'a Context, watch: Cow<'a, str>) -> Self {
        Self { cluster: &cx.cluster, cx: Some(cx), watch, objects: PhantomData }
    }

    pub(crate) fn for_review(cluster: &'a types::Cluster, watch: Cow<'a, str>) -> Self {
        Self { cluster, cx: None, watch, objects: PhantomData }
    }
}

impl<T: DeserializeOwned> Cache<'_, T> {
    /// The object of this name.
    pub fn get(&self, key: &Key) -> Result<Option<T>, ApiError> {
        self.get_json(key)?.map(|json| decode(&json)).transpose()
    }

    pub(crate) fn get_json(&self, key: &Key) -> Result<Option<Vec<u8>>, ApiError> {
        let Some(json) = cache::get(self.cluster, &self.watch, &key.to_wit())? else { return Ok(None) };
        if let Some(cx) = self.cx
            && let Some(watch) = cx.watch_named(&self.watch)
        {
            cx.reads.borrow_mut().add(key, &watch.shape, json.clone());
        }
        Ok(Some(json))
    }

    /// Every object, ordered by namespace and name.
    pub fn all(&self) -> Result<Vec<T>, ApiError> {
        self.query().fetch()
    }

    /// Some of the objects. The narrower the query, the fewer changes run the key again.
    ///
    /// If `T` has no field but `metadata`, only that is passed to the plugin and counts against `limits.replyBytes`.
    pub fn query(&self) -> Query<T> {
        let query = cache::Query::new(self.cluster, &self.watch);
        if reads_only_metadata::<T>() {
            query.set_metadata_only();
        }
        Query { query, objects: PhantomData }
    }
}

/// A selection of a watch's objects: all of them, until narrowed.
///
/// ```no_run
/// # use bulkhead_sdk::prelude::*;
/// # fn example(cx: &Context) -> Result<()> {
/// // With `Watch::of::<ConfigMap>().index("team", "data.team")`:
/// let ours = cx.cache::<ConfigMap>().query().namespace("shop").index("team", "checkout").fetch()?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Query<T> {
    query: cache::Query,
    objects: PhantomData<T>,
}

impl<T: DeserializeOwned> Query<T> {
    /// Only those in this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.query.set_namespace(namespace);
        self
    }

    /// Only those with these labels.
    pub fn labels(self, selector: &Selector) -> Self {
        self.query.set_labels(&selector.0);
        self
    }

    /// Only those with this value in an [index](crate::Watch::index).
    pub fn index(self, index: &str, value: &str) -> Self {
        self.query.set_index(index, value);
        self
    }

    /// The selected objects, ordered by namespace and name. One that is no `T` fails the read, and is named.
    pub fn fetch(self) -> Result<Vec<T>, ApiError> {
        self.fetch_each()?.collect()
    }

    /// Like [`fetch`](Self::fetch), with a result for each object.
    pub fn fetch_each(self) -> Result<impl Iterator<Item = Result<T, ApiError>>, ApiError> {
        Ok(self.query.fetch()?.into_iter().map(|json| decode(&json)))
    }
}
