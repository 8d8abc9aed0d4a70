//! The plugin that controllers belong to.

use std::sync::Arc;

use bulkhead_budget::{Account, CacheLimit, Reader};
use tokio::sync::watch;

/// One version of a plugin. Its controllers have one limit on their caches together.
#[derive(Clone)]
pub struct Owner {
    account: Arc<Account>,
    cache_limit: CacheLimit,
    /// Has all its controllers run every key again.
    pub(super) rerun: watch::Sender<()>,
}

impl Owner {
    pub fn new(account: Arc<Account>, cache_limit: CacheLimit) -> Self {
        Self { account, cache_limit, rerun: watch::Sender::default() }
    }

    pub(super) fn name(&self) -> &str {
        self.account.usage.plugin()
    }

    pub(super) fn new_reader(&self) -> Arc<Reader> {
        Reader::new(&self.account, self.cache_limit)
    }
}
