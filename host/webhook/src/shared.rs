//! What the server, the registrar and the supervisor know of each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::certificate::Certificate;
use crate::route::Route;
use crate::routes::Routes;

#[derive(Default)]
pub struct Shared {
    pub routes: Routes,
    /// The host is ready but for the webhooks.
    pub started: CancellationToken,
    pub may_lack_plugins: AtomicBool,
    pub draining: CancellationToken,
    pub certificate: watch::Sender<Option<Arc<Certificate>>>,
    pub view: watch::Sender<View>,
}

/// What the registrar has last found.
#[derive(Default)]
pub struct View {
    pub is_ready: bool,
    /// Why this replica is not ready for the first time yet.
    pub starting: Vec<String>,
    /// Why it must not be called, however long it has been ready.
    pub held: Vec<String>,
    /// What an operator has to see to.
    pub problems: BTreeSet<String>,
    /// Why the API server does not call a route as it is now, by its path.
    pub unregistered: BTreeMap<String, String>,
    /// The converters that no other ready replica has.
    pub sole_converters: Vec<Arc<Route>>,
}
