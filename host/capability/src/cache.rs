//! The `cache` import. A watch was checked against the grant when it started, and is again each minute.

use serde::Serialize;

use crate::{Call, ReviewScope, Scope};
use bulkhead_runtime::cluster::{Error, ErrorKind, Key};
use bulkhead_runtime::controller::{Answer, IndexEntry, Notes, Query, Run, Step, WatchSpec};

/// The call does not yield, so it must be brief.
const MOST_INDEX_VALUES: usize = 50_000;

#[derive(Serialize)]
pub struct Get {
    pub watch: String,
    pub key: Key,
}

impl Call for Get {
    const NAME: &'static str = "cache.get";
    type Reply = Option<String>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        let found = scope.run.get(&self.watch, &self.key).await?;
        if found.is_none() {
            require_visible(scope, &self.watch, self.key.namespace())?;
        }
        Ok(found)
    }

    async fn perform_in_review(self, scope: &ReviewScope) -> Result<Self::Reply, Error> {
        let found = scope.reader()?.get(&self.watch, &self.key).await?;
        if found.is_none() {
            scope.authorizer.require_visible(self.key.namespace())?;
        }
        Ok(found)
    }

    fn step(&self, run: &Run) -> Option<Step> {
        run.cached_step("read", &self.watch, &self.key)
    }

    fn note(object: &Self::Reply, notes: &Notes) {
        notes.end(if object.is_some() { Answer::Found } else { Answer::Missing });
    }
}

impl Call for Query {
    const NAME: &'static str = "cache.fetch";
    type Reply = Vec<String>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        let found = scope.run.list(&self, scope.plugin.limits.reply_bytes()).await?;
        if found.is_empty() {
            require_visible(scope, &self.watch, self.namespace.as_deref())?;
        }
        Ok(found)
    }

    async fn perform_in_review(self, scope: &ReviewScope) -> Result<Self::Reply, Error> {
        let found = scope.reader()?.list(&self, scope.limits.reply_bytes()).await?;
        if found.is_empty() {
            scope.authorizer.require_visible(self.namespace.as_deref())?;
        }
        Ok(found)
    }

    fn step(&self, run: &Run) -> Option<Step> {
        // An index's value may come from a Secret.
        let index = self.index.as_ref().map(|(name, _)| format!("a value in the index {name}"));
        let detail = index.or_else(|| (!self.labels.is_empty()).then(|| self.labels.to_string()));
        Some(run.cached_step("read", &self.watch, &Key::new(self.namespace.as_deref(), ""))?.detail(detail))
    }

    fn note(objects: &Self::Reply, notes: &Notes) {
        notes.end(Answer::Listed(objects.len()));
    }
}

/// For a read that found nothing. The watch that shows a confined plugin its clusters is outside its namespaces.
fn require_visible(scope: &Scope, watch: &str, namespace: Option<&str>) -> Result<(), Error> {
    let is_watched = || namespace.is_some_and(|namespace| scope.run.watch_names(watch, namespace));
    if scope.authorizer.confinement.is_none() || is_watched() {
        return Ok(());
    }
    scope.authorizer.require_visible(namespace)
}

#[derive(Serialize)]
pub struct Unindexed {
    pub watch: String,
    pub index: String,
}

impl Call for Unindexed {
    const NAME: &'static str = "cache.unindexed";
    type Reply = Vec<String>;

    async fn perform(self, scope: &mut Scope) -> Result<Self::Reply, Error> {
        scope.run.unindexed(&self.watch, &self.index).await
    }

    async fn perform_in_review(self, scope: &ReviewScope) -> Result<Self::Reply, Error> {
        scope.reader()?.unindexed(&self.watch, &self.index).await
    }
}

#[derive(Serialize)]
pub struct SetIndexValues {
    pub watch: String,
    pub index: String,
    pub entries: Vec<IndexEntry>,
}

impl Call for SetIndexValues {
    const NAME: &'static str = "cache.set-index-values";
    type Reply = ();

    async fn perform(self, scope: &mut Scope) -> Result<(), Error> {
        self.set(&scope.run).await
    }

    /// The index is that of the webhook's own watch, so nothing else can see the change.
    async fn perform_in_review(self, scope: &ReviewScope) -> Result<(), Error> {
        self.set(scope.reader()?).await
    }
}

impl SetIndexValues {
    async fn set(self, run: &Run) -> Result<(), Error> {
        let size = self.entries.iter().map(|entry| 1 + entry.values.len()).sum::<usize>();
        if size > MOST_INDEX_VALUES {
            let message = format!("one call may have {MOST_INDEX_VALUES} entries and values together");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        run.set_index_values(&self.watch, &self.index, self.entries).await
    }
}

#[derive(Serialize)]
pub struct AddWatch(pub WatchSpec);

impl Call for AddWatch {
    const NAME: &'static str = "cache.add-watch";
    type Reply = bool;

    async fn perform(self, Scope { plugin, authorizer, run, .. }: &mut Scope) -> Result<bool, Error> {
        let mut watch = WatchSpec { optional: true, ..self.0 };
        watch.check()?;
        authorizer.confinement.iter().try_for_each(|confinement| confinement.narrow_watch(&mut watch))?;
        if !watch.key_sources.is_empty() {
            return Err(Error::bad_request("a watch that is added at run time cannot have key sources"));
        }
        if !run.controller.has_watch(run.remote.as_ref(), &watch.name) {
            if let Some(resource) = authorizer.discover(&watch.kind).await? {
                watch.cache_specs(&resource).iter().try_for_each(|source| authorizer.require_watch(source))?;
            }
            let count = plugin.controllers.iter().map(|it| it.watch_count(run.remote.as_ref())).sum::<usize>();
            let most = plugin.limits.watches;
            if count + watch.count() > most as usize {
                let message = format!("the plugin has {count} watches, and may have {most} (limits.watches)");
                return Err(Error::new(ErrorKind::LimitExceeded, message));
            }
        }
        run.add_watch(&watch)
    }
}
