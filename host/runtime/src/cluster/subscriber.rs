//! What a cache tells those who read it.

use std::sync::Arc;

use bulkhead_budget::Reader;

use super::{Author, Key, Object};

/// How a change became known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The first list, or a subscription that starts or ends.
    Initial,
    Event,
    Relist,
}

pub struct Change {
    pub key: Key,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
    pub cause: Cause,
    /// Only an event can have one.
    pub author: Option<Arc<Author>>,
}

/// Hears of every change, in order. It is called with the store locked, so it must be quick and not call back.
pub trait Subscriber: Send + Sync {
    /// The cache's memory and CPU time count against this.
    fn reader(&self) -> &Reader;

    /// There is at least one change.
    fn changed(self: Arc<Self>, changes: &Arc<[Change]>);

    /// A list has taken the place of events, so states that objects had in between were never reported.
    fn relisted(self: Arc<Self>);

    /// It will hear no more. The changes are the going of each object that the cache has.
    fn unsubscribed(self: Arc<Self>, changes: Arc<[Change]>);
}
