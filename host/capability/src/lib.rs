//! What a plugin's imports do, one file for each. Every call passes the plugin's grant and limits here.
//!
//! Nothing here knows of WebAssembly: the sandbox turns each import into a [`Call`] and hands it to a [`Session`].

mod authorizer;
pub mod cache;
pub mod client;
pub mod clusters;
mod confinement;
mod crd;
pub mod discovery;
pub mod ensure;
pub mod events;
mod fight;
mod grant;
mod hidden;
pub mod http;
pub mod inbox;
mod limits;
pub mod log;
pub mod manifest;
mod method;
pub mod metrics;
mod names;
pub mod oci;
mod payload;
mod preview;
pub mod queue;
mod rate;
pub mod recording;
pub mod replay;
mod review_scope;
mod session;
pub mod store;
pub mod system;
pub mod webhook;
pub mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use authorizer::Authorizer;
pub use confinement::Confinement;
pub use grant::{Grant, Rule};
pub use hidden::HiddenSecrets;
pub use limits::Limits;
pub use method::Method;
pub use rate::Rate;
pub use review_scope::ReviewScope;
pub use session::{Call, ReconcileRequest, Session};

use self::clusters::{Clusters, Opened};
use self::ensure::FieldCounter;
use self::events::EventRecorder;
use self::http::HttpClient;
use self::log::RunLog;
use self::metrics::PluginMetrics;
use self::store::{Store, StoreUser};
use bulkhead_budget::{Buffer, Reservation};
use bulkhead_oci::{Image, Images};
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller::{Controller, Run};

/// All that one running version of a plugin can reach.
pub struct Environment {
    pub authorizer: Arc<Authorizer>,
    pub limits: Limits,
    pub controllers: Vec<Arc<Controller>>,
    pub metrics: Arc<PluginMetrics>,
    pub events: EventRecorder,
    pub images: Images,
    pub http: HttpClient,
    pub store: Store,
    pub clusters: Clusters,
    pub field_counter: FieldCounter,
}

/// What a call has to work with: one reconcile of one plugin.
pub struct Scope {
    pub plugin: Arc<Environment>,
    /// That of the cluster which the call under way is for.
    authorizer: Arc<Authorizer>,
    pub run: Run,
    log: Arc<RunLog>,
    /// The other clusters that it has opened, by name.
    clusters: BTreeMap<String, Arc<Opened>>,
    /// The images that it has opened.
    images: Vec<Image>,
    images_memory: Option<Buffer>,
    store: StoreUser,
    /// That of its instance, once it has one.
    reservation: Option<Arc<Reservation>>,
}

impl Scope {
    /// Directs the next call to one of the opened clusters, or with none to the host's own.
    fn turn_to(&mut self, cluster: Option<&str>) {
        let opened = cluster.and_then(|name| self.clusters.get(name));
        if opened.is_some() || self.authorizer.cluster_name.is_some() {
            self.authorizer = opened.map_or(&self.plugin.authorizer, |opened| &opened.authorizer).clone();
            self.run.remote = opened.map(|opened| opened.remote.clone());
        }
    }

    /// Waits until the memory budget has room for so many bytes, which count until the result is dropped.
    async fn reserve(&self, bytes: usize) -> Result<Option<Buffer>, Error> {
        let Some(reservation) = self.reservation.as_ref().filter(|_| bytes > 0) else { return Ok(None) };
        let buffer = Buffer::new(reservation);
        buffer.reach(bytes).await?;
        Ok(Some(buffer))
    }
}
