//! What this replica can answer: the routes of each plugin, and those of its earlier versions that may still be called.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::endpoint::{slug, slug_in};
use crate::route::Route;
use bulkhead_capability::Grant;
use bulkhead_telemetry::metrics::METRICS;

/// How long an API server may go on calling what has been unregistered.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Routes {
    /// By their slugs.
    plugins: RwLock<BTreeMap<String, Plugin>>,
    pub(crate) changed: Notify,
}

#[derive(Clone, Default)]
pub(crate) struct Plugin {
    pub state: State,
    pub current: Vec<Arc<Route>>,
    /// The newest first.
    retired: Vec<Retired>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum State {
    /// It is loading or was refused, so what it wants is not known, and what is registered stays.
    #[default]
    Unloaded,
    Running,
    /// It does not fit its settings. Only these paths stay registered, so that writes of its own kinds fail.
    Stopped(BTreeSet<String>),
    Removed,
}

#[derive(Clone)]
struct Retired {
    route: Arc<Route>,
    needless_since: Option<Instant>,
}

impl Plugin {
    /// The newest first.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.current.iter().chain(self.retired.iter().map(|it| &it.route))
    }

    /// Whether a retired route is about to be dropped.
    pub fn is_lingering(&self) -> bool {
        self.retired.iter().any(|it| it.needless_since.is_some())
    }

    fn replace(&mut self, state: State, routes: Vec<Arc<Route>>, may_go_on: impl Fn(&Route) -> bool) {
        for route in std::mem::replace(&mut self.current, routes) {
            // Of two that are alike, the one that can answer is enough.
            let is_outdone =
                route.handler.waiting().is_some() && self.retired.iter().any(|it| it.route.is_like(&route));
            if !is_outdone {
                self.retired.retain(|older| !older.route.is_like(&route));
                self.retired.insert(0, Retired { route, needless_since: None });
            }
        }
        self.retired.retain(|it| may_go_on(&it.route));
        self.state = state;
    }
}

impl Routes {
    /// The host has this plugin, and has yet to load it.
    pub fn expect(&self, plugin: &str) {
        self.update(plugin, |plugin| plugin.state = State::Unloaded);
    }

    /// A version of the plugin runs. If its bounds have changed, no earlier one sees others' kinds any more.
    /// An earlier one that has watches goes on only if `may_watch` says so of its grant.
    pub fn offer(
        &self,
        plugin: &str,
        routes: Vec<Arc<Route>>,
        has_other_bounds: bool,
        may_watch: impl Fn(&Grant) -> bool,
    ) {
        let may_go_on =
            |old: &Route| (old.is_own() || !has_other_bounds) && old.handler.watches_under().is_none_or(&may_watch);
        self.update(plugin, |plugin| plugin.replace(State::Running, routes, may_go_on));
    }

    /// No version of the plugin may run any more.
    pub fn stop(&self, plugin: &str) {
        if self.plugins.read().get(&slug(plugin)).is_some_and(|it| matches!(it.state, State::Stopped(_))) {
            return;
        }
        self.update(plugin, |plugin| {
            let kept = plugin.all().filter(|route| route.is_own()).map(|route| route.path.clone()).collect();
            plugin.replace(State::Stopped(kept), Vec::new(), |_| false);
        });
    }

    /// Its webhooks answer until they have been unregistered, and its converters for as long as a CRD names them.
    pub fn remove(&self, plugin: &str) {
        self.update(plugin, |plugin| plugin.replace(State::Removed, Vec::new(), |_| true));
    }

    fn update(&self, plugin: &str, change: impl FnOnce(&mut Plugin)) {
        change(self.plugins.write().entry(slug(plugin)).or_default());
        self.changed.notify_one();
    }

    pub(crate) fn snapshot(&self) -> BTreeMap<String, Plugin> {
        self.plugins.read().clone()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.plugins.read().values().flat_map(Plugin::all).next().is_none()
    }

    pub(crate) fn current(&self, plugin: &str) -> Vec<Arc<Route>> {
        self.plugins.read().get(&slug(plugin)).map(|plugin| plugin.current.clone()).unwrap_or_default()
    }

    /// The versions that have this path, the newest first.
    pub(crate) fn find(&self, path: &str) -> Vec<Arc<Route>> {
        let plugins = self.plugins.read();
        plugins.get(slug_in(path)).into_iter().flat_map(Plugin::all).filter(|it| it.path == path).cloned().collect()
    }

    /// Drops the retired routes that have been needless for a while.
    pub(crate) fn prune(&self, now: Instant, is_needed: impl Fn(&Plugin, &Route) -> bool) {
        let mut dropped = Vec::new();
        let mut plugins = self.plugins.write();
        for plugin in plugins.values_mut() {
            let needed: Vec<_> = plugin.retired.iter().map(|it| is_needed(plugin, &it.route)).collect();
            for (retired, is_needed) in plugin.retired.iter_mut().zip(needed) {
                retired.needless_since = (!is_needed).then(|| retired.needless_since.unwrap_or(now));
            }
            dropped
                .extend(plugin.retired.extract_if(.., |it| it.needless_since.is_some_and(|then| now - then >= LINGER)));
        }
        plugins.retain(|_, plugin| plugin.state != State::Removed || !plugin.retired.is_empty());
        drop(plugins);
        for Retired { route, .. } in dropped.iter().filter(|it| self.find(&it.route.path).is_empty()) {
            METRICS.forget_webhook(&route.path);
        }
    }
}
