//! What a plugin's imports do, one file for each. Every call passes the plugin's grant and limits here.
//!
//! Nothing here knows of WebAssembly: the sandbox turns each import into a [`Call`] and hands it to a [`Session`].

pub mod cache;
pub mod client;
pub mod events;
mod grant;
mod limits;
pub mod log;
pub mod manifest;
pub mod metrics;
pub mod oci;
mod payload;
mod permit;
mod preview;
pub mod queue;
mod rate;
mod session;
pub mod system;
pub mod tape;
pub mod write;

use std::sync::Arc;

pub use grant::{Grant, Rule};
pub use limits::Limits;
pub use permit::Permit;
pub use rate::Rate;
pub use session::{Assignment, Call, Session};

use self::events::Recorder;
use self::log::RunLog;
use self::metrics::PluginMetrics;
use crate::controller::{Controller, Run};
use crate::oci::{Image, Images};

/// All that one running version of a plugin can reach.
pub struct Environment {
    pub permit: Arc<Permit>,
    pub limits: Limits,
    pub controllers: Vec<Arc<Controller>>,
    pub metrics: PluginMetrics,
    pub events: Recorder,
    pub images: Images,
}

/// What a call has to work with: one reconcile of one plugin.
pub struct Scope {
    pub plugin: Arc<Environment>,
    pub run: Run,
    log: Arc<RunLog>,
    /// The images that it has opened.
    images: Vec<Image>,
}
