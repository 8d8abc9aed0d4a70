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
#![deny(missing_docs)]

mod api;
mod cache;
mod compare;
pub mod conditions;
mod context;
mod controller;
mod crd;
mod error;
mod export;
pub mod host;
mod json;
#[cfg(feature = "kube")]
mod kube;
pub mod log;
mod metrics;
pub mod names;
pub mod oci;
mod plugin;
mod resource;
mod selector;
pub mod types;
mod watch;
mod write;

pub use api::{Api, Pages};
pub use cache::{Cache, Query};
pub use context::{Action, Context, Trigger};
pub use controller::Controller;
pub use crd::Crd;
pub use error::{ApiError, Error, ErrorKind, Result, ResultExt};
pub use jiff::Timestamp;
pub use metrics::Metric;
pub use plugin::{NoSettings, Plugin, Rule, Verb};
pub use resource::{Key, Kind, ObjectMeta, OwnerReference, Resource, ResourceType};
pub use selector::Selector;
pub use watch::Watch;

/// What most plugins need, in one import.
pub mod prelude {
    pub use crate::conditions::{self, Condition};
    pub use crate::types::{ConfigMap, Dynamic, Metadata};
    pub use crate::{
        Action, ApiError, Context, Controller, Crd, Error, ErrorKind, Key, Kind, Metric, NoSettings, ObjectMeta,
        Plugin, Resource, Result, ResultExt, Rule, Selector, Timestamp, Verb, Watch, log, resource,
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
    pub use crate::export::{describe, reconcile};
}
