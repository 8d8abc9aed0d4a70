//! Which version's webhooks a plugin has given to the webhook server.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::running::Running;
use bulkhead_capability::webhook::WebhookGrant;
use bulkhead_webhook::Routes;

pub(crate) struct Offer<'a> {
    /// None if the host serves no webhooks.
    routes: Option<&'a Routes>,
    plugin: &'a str,
    offered: Mutex<Option<(Weak<Running>, Bounds)>>,
}

/// The settings that say what its webhooks may see.
#[derive(PartialEq)]
struct Bounds {
    allowed: Option<Vec<WebhookGrant>>,
    namespaces: Option<Vec<String>>,
    account: Option<String>,
}

impl<'a> Offer<'a> {
    pub fn new(routes: Option<&'a Routes>, plugin: &'a str) -> Self {
        Self { routes, plugin, offered: Mutex::default() }
    }

    /// Has this version's webhooks served, or else none. To say the same again changes nothing.
    pub fn set(&self, running: Option<&Arc<Running>>) {
        let Some(routes) = self.routes else { return };
        let mut offered = self.offered.lock();
        let Some(running) = running else {
            *offered = None;
            return routes.stop(self.plugin);
        };
        let version = Arc::downgrade(running);
        if offered.as_ref().is_some_and(|(known, _)| known.ptr_eq(&version)) {
            return;
        }
        let settings = &running.settings;
        let bounds = Bounds {
            allowed: settings.allow.as_ref().map(|allow| allow.webhooks.clone()),
            namespaces: settings.namespaces.clone(),
            account: settings.service_account.clone(),
        };
        let has_other_bounds = offered.as_ref().is_none_or(|(_, known)| *known != bounds);
        let has_same_reach = offered
            .as_ref()
            .is_some_and(|(_, known)| known.namespaces == bounds.namespaces && known.account == bounds.account);
        routes.offer(self.plugin, running.reviews.routes.clone(), has_other_bounds, |old| {
            has_same_reach && settings.allow.as_ref().is_none_or(|allow| old.watches_within(allow))
        });
        *offered = Some((version, bounds));
    }
}
