//! One version of one plugin, joined to the cluster.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::load::config_json;
use super::{Loaded, Settings};
use crate::capability::events::Recorder;
use crate::capability::log::PluginLog;
use crate::capability::metrics::PluginMetrics;
use crate::capability::{Environment, Permit, Session, WriteGate};
use crate::cluster::{Caller, Cluster};
use crate::controller::{Controller, Outcome, Reconciler, Run};
use crate::observe::logging::Level;
use crate::oci::Images;
use crate::sandbox::Guest;

/// What all plugins share.
pub struct Services {
    pub cluster: Arc<Cluster>,
    pub images: Images,
}

/// Its watches run for as long as it lives; its keys only during a [`Shift`].
pub struct Running {
    pub version: String,
    pub digest: String,
    pub settings: Settings,
    pub environment: Arc<Environment>,
    pub guest: Guest,
    config: Arc<str>,
    log: Arc<PluginLog>,
}

impl Running {
    pub fn start(loaded: Loaded, services: &Services, writes: Arc<WriteGate>) -> anyhow::Result<Arc<Self>> {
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
        }))
    }

    /// Sets the chosen controllers to work on the sandbox's runtime, unless the plugin is paused.
    pub fn begin_shift(self: &Arc<Self>, runtime: &Handle, chosen: impl Fn(&Controller) -> bool) -> Shift {
        let mut shift = Shift::default();
        for controller in self.environment.controllers.iter().filter(|it| !self.settings.paused && chosen(it)) {
            shift
                .workers
                .spawn_on(controller.clone().work(self.clone(), shift.drain.clone(), shift.cancel.clone()), runtime);
        }
        shift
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

/// A stretch of time in which some of a plugin's controllers run their keys.
#[derive(Default)]
pub struct Shift {
    workers: JoinSet<()>,
    drain: CancellationToken,
    cancel: CancellationToken,
}

impl Shift {
    /// Starts no further key, and gives those that are running `grace` to end. When this returns, none is running.
    pub async fn end(mut self, grace: Duration) {
        self.drain.cancel();
        let mut all_ended = std::pin::pin!(async { while self.workers.join_next().await.is_some() {} });
        if tokio::time::timeout(grace, &mut all_ended).await.is_err() {
            self.cancel.cancel();
            all_ended.await;
        }
    }
}
