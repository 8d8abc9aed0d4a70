//! One version of one plugin, joined to the cluster.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use super::load::config_json;
use super::preflight::Preflight;
use super::{Loaded, Refusal, Settings};
use crate::capability::events::Recorder;
use crate::capability::log::PluginLog;
use crate::capability::metrics::PluginMetrics;
use crate::capability::{Environment, Permit, Session};
use crate::cluster::lease::{Elector, WriteGate};
use crate::cluster::{Caller, Cluster};
use crate::controller::{Controller, Outcome, Reconciler, Run};
use crate::dev::Admin;
use crate::observe::logging::Level;
use crate::oci::Images;
use crate::sandbox::Guest;

/// What all plugins share.
pub struct Services {
    pub cluster: Arc<Cluster>,
    pub images: Images,
    /// None if this is the only replica.
    pub elector: Option<Elector>,
    /// Only on a throwaway control plane. Elsewhere, CRDs are the operator's to install.
    pub crd_installer: Option<Admin>,
}

impl Services {
    /// Comes before a version's first run, whose writes an older schema would prune.
    pub(super) async fn install_crds(&self, loaded: Result<Loaded, Refusal>) -> Result<Loaded, Refusal> {
        let Some(admin) = &self.crd_installer else { return loaded };
        let loaded = loaded?;
        let refuse = |error| Refusal { cause: format!("{error:#}"), required: loaded.settings.required };
        for crd in loaded.manifest.crds().map_err(refuse)? {
            admin.apply(&crd).await.map_err(refuse)?;
        }
        Ok(loaded)
    }
}

/// Its watches run for as long as it lives; its keys only while it is on duty.
pub struct Running {
    pub version: String,
    pub digest: String,
    pub settings: Settings,
    pub environment: Arc<Environment>,
    pub guest: Guest,
    config: Arc<str>,
    log: Arc<PluginLog>,
    _preflight: AbortOnDropHandle<()>,
}

impl Running {
    pub fn start(loaded: Loaded, services: &Services, writes: Arc<WriteGate>) -> anyhow::Result<Arc<Self>> {
        let preflight = Preflight::new(&loaded, services.elector.as_ref())?.run(services.cluster.client.clone());
        let Loaded { name, settings, manifest, grant, program } = loaded;
        let (limits, cluster) = (settings.limits, &services.cluster);
        let caller = Caller::new(&name, settings.user()?.as_deref())?;
        let permit = Arc::new(Permit::new(name.clone(), grant, caller, &limits, cluster.clone(), writes));
        let start = |spec| Controller::start(name.clone(), spec, cluster.clone(), permit.clone());
        let environment = Environment {
            metrics: PluginMetrics::new(&name, &manifest.metrics)?,
            controllers: manifest.controllers.into_iter().map(start).collect(),
            events: Recorder::new(&limits),
            images: services.images.clone(),
            permit,
            limits,
        };
        Ok(Arc::new(Self {
            version: manifest.version,
            digest: program.digest.clone(),
            environment: Arc::new(environment),
            config: config_json(&settings),
            log: PluginLog::new(name.clone(), settings.log_level, &limits),
            guest: Guest::new(name, program, limits),
            settings,
            _preflight: AbortOnDropHandle::new(cluster.client.runtime().spawn(preflight)),
        }))
    }

    /// Whether it competes with other replicas for its Lease, if there is an election.
    pub fn needs_lease(&self) -> bool {
        !self.settings.paused
    }
}

impl Reconciler for Running {
    fn reconcile(&self, run: Run) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let (log, cancelled) = (self.log.of(Some(&run)), run.cancelled.clone());
            let session = Session::reconciling(self.config.clone(), log.clone(), self.environment.clone(), run);
            let outcome = self.guest.reconcile(session, &cancelled).await;
            match &outcome {
                Outcome::Done | Outcome::RequeueAfter(_) => log.report(Level::Debug, "reconciled", None),
                Outcome::Retry { message, .. } => log.report(Level::Warn, "reconcile failed", Some(message)),
                Outcome::Terminal(message) => {
                    log.report(Level::Error, "reconcile failed, and waits for a change", Some(message))
                }
            }
            outcome
        })
    }
}
