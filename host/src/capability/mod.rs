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
pub mod queue;
mod rate;
pub mod system;
pub mod write;

use std::sync::Arc;

pub use grant::{Grant, Rule};
pub use limits::Limits;
pub use permit::Permit;
pub use rate::Rate;

use self::events::Recorder;
use self::log::RunLog;
use self::metrics::PluginMetrics;
use crate::cluster::Error;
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
    /// The images that it has opened.
    images: Vec<Image>,
}

/// One use of an import, with its arguments.
pub trait Call: Send {
    /// As the contract spells it.
    const NAME: &'static str;
    type Reply: Send;

    fn perform(self, scope: &mut Scope) -> impl Future<Output = Result<Self::Reply, Error>> + Send;
}

/// One call into a plugin, from the host's side.
pub struct Session {
    /// The plugin's settings, as JSON.
    pub config: Arc<str>,
    pub log: Arc<RunLog>,
    /// None during `describe`.
    scope: Option<Scope>,
}

impl Session {
    pub fn describing(config: Arc<str>, log: Arc<RunLog>) -> Self {
        Self { config, log, scope: None }
    }

    pub fn reconciling(config: Arc<str>, log: Arc<RunLog>, plugin: Arc<Environment>, run: Run) -> Self {
        Self { config, log, scope: Some(Scope { plugin, run, images: Vec::new() }) }
    }

    pub fn run(&self) -> Option<&Run> {
        self.scope.as_ref().map(|scope| &scope.run)
    }

    pub async fn call<C: Call>(&mut self, call: C) -> Result<C::Reply, Error> {
        match &mut self.scope {
            Some(scope) => call.perform(scope).await,
            None => Err(Error::bad_request(format_args!("{} is not available during describe", C::NAME))),
        }
    }
}
