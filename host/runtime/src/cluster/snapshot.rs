//! The objects of one cache at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::{Key, Object};

#[derive(Default)]
pub(super) struct Snapshot {
    pub objects: BTreeMap<Key, Arc<Object>>,
    /// The resource version that the watch has reached.
    pub version: u64,
    /// When the list that it builds on began.
    pub listed: Option<Instant>,
}
