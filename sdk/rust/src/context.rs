//! What a reconcile is given, and what it returns.

use std::cell::RefCell;
use std::time::Duration;

use crate::reads::Reads;
pub use crate::wit::run::Trigger;
use crate::wit::{cache, events, queue, run, types};
use crate::{Api, ApiError, Cache, Controller, Key, Kind, Plugin, Resource, Rule, Watch, log};

/// How a successful reconcile ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Run again only when something that the key depends on changes.
    Done,
    /// Also run again after this delay.
    RequeueAfter(Duration),
}

/// One run of one key, and its way to the cluster.
pub struct Context {
    key: Key,
    trigger: Trigger,
    pub(crate) cluster: types::Cluster,
    pub(crate) is_remote: bool,
    pub(crate) plugin: &'static Plugin,
    pub(crate) controller: &'static Controller,
    pub(crate) reads: RefCell<Reads>,
}

impl Context {
    pub(crate) fn new(context: &run::Context, plugin: &'static Plugin, controller: &'static Controller) -> Self {
        let types::Key { namespace, name } = context.key();
        Self {
            key: Key { namespace, name },
            trigger: context.trigger(),
            cluster: context.cluster(),
            is_remote: false,
            plugin,
            controller,
            reads: RefCell::default(),
        }
    }

    /// The same run in another cluster, where it has read nothing yet.
    pub(crate) fn in_cluster(&self, cluster: types::Cluster) -> Self {
        Self { key: self.key.clone(), cluster, is_remote: true, reads: RefCell::default(), ..*self }
    }

    /// What the plugin has requested in this cluster.
    pub(crate) fn rules(&self) -> &'static [Rule] {
        if self.is_remote { &self.plugin.remote_rules } else { &self.plugin.rules }
    }

    /// The controller's declared watch of this cluster.
    pub(crate) fn watch_named(&self, name: &str) -> Option<&'static Watch> {
        let watches = if self.is_remote { &self.controller.remote_watches } else { &self.controller.watches };
        watches.iter().find(|watch| watch.name == name)
    }

    /// The key to reconcile.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Why the key runs. Triggers are merged, so use it to explain a run and never to decide what to do.
    pub fn trigger(&self) -> Trigger {
        self.trigger
    }

    /// Reads from the controller's [`Watch::of::<T>()`](Watch::of).
    pub fn cache<T: Resource>(&self) -> Cache<'_, T> {
        Cache::new(self, T::resource_type().kind.watch_name())
    }

    /// Reads from the controller's watch of this name.
    pub fn watch<'a, T>(&'a self, name: &'a str) -> Cache<'a, T> {
        Cache::new(self, name.into())
    }

    /// Starts a watch of a kind learnt at run time, or keeps it alive, and says whether it is filled yet. The key runs
    /// again once it is.
    pub fn add_watch(&self, watch: &Watch) -> Result<bool, ApiError> {
        let mut watch = watch.clone();
        watch.keep_what_writes_need(self.rules());
        Ok(cache::add_watch(&self.cluster, watch.to_wit()?)?)
    }

    /// Requests to the API server for objects of `T`.
    pub fn api<T: Resource>(&self) -> Api<'_, T> {
        Api::new(self, T::resource_type().kind)
    }

    /// Requests to the API server for a kind known only at run time. Its objects are read as `T`, which may be
    /// [`Dynamic`](crate::types::Dynamic), a `serde_json::Value` or a struct of the few fields that matter.
    pub fn dynamic<T>(&self, kind: Kind) -> Api<'_, T> {
        Api::new(self, kind)
    }

    /// Runs a key of one of this plugin's controllers.
    pub fn enqueue(&self, controller: &str, key: &Key) -> Result<(), ApiError> {
        Ok(queue::enqueue(controller, &key.to_wit())?)
    }

    /// Records a Normal event on an object. A failure to record it is logged and does not fail the reconcile.
    pub fn event(&self, object: &impl Resource, reason: &str, message: &str) {
        self.emit(object, events::Severity::Normal, reason, message);
    }

    /// Records a Warning event on an object. A failure to record it is logged and does not fail the reconcile.
    pub fn warning(&self, object: &impl Resource, reason: &str, message: &str) {
        self.emit(object, events::Severity::Warning, reason, message);
    }

    /// The default field manager of one of the plugin's controllers.
    pub(crate) fn field_manager(&self, controller: &str) -> String {
        format!("bulkhead/{}/{controller}", crate::wit::config::plugin_name())
    }

    fn emit<T: Resource>(&self, object: &T, severity: events::Severity, reason: &str, message: &str) {
        let meta = object.meta();
        let uid = Some(meta.uid.clone()).filter(|uid| !uid.is_empty());
        let subject = events::Subject { kind: T::resource_type().kind.to_wit(), key: meta.key().to_wit(), uid };
        if let Err(error) = events::emit(&self.cluster, &subject, severity, reason, message) {
            log::warn!(reason = reason, error = error.message; "an event was not recorded");
        }
    }
}
