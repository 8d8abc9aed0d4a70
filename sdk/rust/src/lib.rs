//! Write Bulkhead plugins: Kubernetes controllers that run as sandboxed WebAssembly components.
//!
//! A plugin is one function that turns its settings into a [`Plugin`], named in [`plugin!`]. Each of its
//! [`Controller`]s has a reconcile function, which is ordinary blocking code. Whatever that function reads or writes
//! within the controller's watches runs it again when it changes, so there are no event handlers to write.
//!
//! ```
//! use bulkhead_sdk::prelude::*;
//!
//! bulkhead_sdk::plugin!(describe);
//!
//! fn describe(_: NoSettings) -> Result<Plugin> {
//!     let counter = Controller::of("key-counter", reconcile).may::<ConfigMap>(&[Verb::Patch]);
//!     Ok(Plugin::new().controller(counter))
//! }
//!
//! fn reconcile(cx: &Context, mut map: ConfigMap) -> Result<Action> {
//!     cx.api().edit(&mut map, |map| {
//!         map.metadata.annotations.insert("example.com/keys".into(), map.data.len().to_string());
//!     })?;
//!     Ok(Action::Done)
//! }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! | --- | --- |
//! | give a struct its kind, and make its CRD | [`resource!`], [`Crd`] |
//! | say what is watched, and what may be done | [`Controller`], [`Watch`], [`Rule`] |
//! | read | [`Context::cache`], or [`Context::api`] for a live read |
//! | write only what differs | [`Api::ensure`], [`Api::edit`], [`Api::edit_status`] |
//! | clean up | [`Resource::child_meta`], [`Controller::with_finalizer`] |
//! | check, default or convert objects before they are stored | [`Webhook`], [`Converter`] |
//! | fail, retry or give up | [`Error`], [`ApiError`] |
//! | tell people | [`conditions`], [`Context::event`], [`mod@log`], [`Metric`] |
//! | call another server, and keep a login | [`http`], [`store`] |
//! | work in other clusters, or ask what one serves | [`Cluster`], [`Discovery`] |
//! | read images, the clock or random bytes | [`oci`], [`host`] |
//!
//! With the feature `kube`, every `k8s-openapi` and `#[derive(kube::CustomResource)]` type is a [`Resource`], and
//! [`ObjectMeta`], [`OwnerReference`] and [`Selector`] convert to and from their `k8s-openapi` counterparts.
//!
//! Whatever calls the host works only in a component. Unit tests are for the functions that decide.
//!
//! # Settings, and a periodic job
//!
//! ```
//! use std::time::Duration;
//!
//! use bulkhead_sdk::prelude::*;
//!
//! #[derive(Deserialize, JsonSchema)]
//! #[serde(deny_unknown_fields, rename_all = "camelCase")]
//! struct Settings {
//!     /// The pause between two counts.
//!     every_seconds: u64,
//! }
//!
//! fn describe(settings: Settings) -> Result<Plugin> {
//!     if settings.every_seconds == 0 {
//!         return Err(Error::msg("everySeconds must be 1 or more"));
//!     }
//!     let count = move |cx: &Context| {
//!         let maps = cx.api::<Metadata<ConfigMap>>().metadata_only().list()?;
//!         log::info!(count = maps.len(); "counted the ConfigMaps");
//!         Ok(Action::RequeueAfter(Duration::from_secs(settings.every_seconds)))
//!     };
//!     let census = Controller::new("census", count).key(Key::named("all")).may::<ConfigMap>(&[Verb::List]);
//!     Ok(Plugin::new().controller(census))
//! }
//! # assert!(describe(Settings { every_seconds: 0 }).is_err());
//! ```
//!
//! # Following a Secret without caching any
//!
//! A live read within a watch's scope is a trigger too, so the watch need hold only metadata.
//!
//! ```no_run
//! use bulkhead_sdk::{prelude::*, types::Secret};
//!
//! fn controller() -> Controller {
//!     Controller::of("login", reconcile).watch(Watch::of::<Secret>().metadata_only()).may::<Secret>(&[Verb::Get])
//! }
//!
//! fn reconcile(cx: &Context, map: ConfigMap) -> Result<Action> {
//!     let Some(secret) = cx.api::<Secret>().get(&map.key())? else {
//!         // No need to retry: the Secret's arrival runs the key again.
//!         return Err(Error::msg("its Secret is missing").terminal());
//!     };
//!     log::info!("the login has {} keys", secret.data.len());
//!     Ok(Action::Done)
//! }
//! ```
#![deny(missing_docs)]

mod api;
mod cache;
mod cluster;
pub mod conditions;
mod context;
mod controller;
mod crd;
mod departure;
mod discovery;
mod edit;
mod ensure;
mod error;
mod export;
mod finalizer;
pub mod host;
pub mod http;
mod json;
#[cfg(feature = "kube")]
mod kube;
pub mod log;
mod metrics;
pub mod names;
pub mod oci;
mod plugin;
mod reads;
mod resource;
mod rule;
mod selector;
pub mod store;
pub mod types;
mod watch;
mod webhook;

pub use api::{Api, Pages};
pub use cache::{Cache, Query};
pub use cluster::Cluster;
pub use context::{Action, Context, Trigger};
pub use controller::Controller;
pub use crd::{Crd, CrdSource};
pub use discovery::{ApiGroup, Discovery, ServedKind, ServerVersion};
pub use error::{ApiError, Error, ErrorKind, Result, ResultExt};
pub use jiff::Timestamp;
pub use metrics::Metric;
pub use plugin::{NoSettings, Plugin, Registries};
pub use resource::{Key, Kind, ObjectMeta, OwnerReference, Resource, ResourceType};
pub use rule::{Rule, Verb};
pub use selector::Selector;
pub use watch::Watch;
pub use webhook::{Admission, Converter, Operation, Resources, User, Verdict, Webhook};

/// What most plugins need, in one import.
pub mod prelude {
    pub use crate::conditions::{self, Condition};
    pub use crate::types::{ConfigMap, Dynamic, Metadata};
    pub use crate::{
        Action, Admission, ApiError, Context, Controller, Converter, Crd, Error, ErrorKind, Key, Kind, Metric,
        NoSettings, ObjectMeta, Plugin, Resource, Result, ResultExt, Rule, Selector, Timestamp, Verb, Verdict, Watch,
        Webhook, log, resource,
    };
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
}

/// The bindings generated from the WIT contract, for calls that the SDK does not wrap.
#[allow(missing_docs, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        default_bindings_module: "::bulkhead_sdk::bindings",
        additional_derives: [PartialEq],
    });
}

use bindings::bulkhead::controller as wit;

#[doc(hidden)]
pub mod __private {
    pub use crate::export::{admit, convert, describe, reconcile};

    /// Apart from `bindings`, whose `export!` is for the world `plugin`.
    #[allow(missing_docs, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
    pub mod reviewer {
        wit_bindgen::generate!({
            path: "../../wit",
            inline: "package bulkhead:sdk; world reviewer { export bulkhead:controller/reviewer@0.1.1; }",
            world: "bulkhead:sdk/reviewer",
            pub_export_macro: true,
            export_macro_name: "export_reviewer",
            with: {
                "bulkhead:controller/types@0.1.1": crate::wit::types,
                "bulkhead:controller/watches@0.1.1": crate::wit::watches,
                "bulkhead:controller/webhooks@0.1.1": crate::wit::webhooks,
                "bulkhead:controller/reviews@0.1.1": crate::wit::reviews,
            },
        });
    }
}
