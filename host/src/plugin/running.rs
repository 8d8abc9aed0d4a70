//! One version of one plugin, joined to the cluster.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use super::load::config_json;
use super::preflight::Preflight;
use super::recording::{self, RecordOptions, Recorded};
use super::{Loaded, Refusal, Settings};
use crate::capability::events::Recorder;
use crate::capability::log::PluginLog;
use crate::capability::metrics::PluginMetrics;
use crate::capability::{Assignment, Environment, Permit, Session};
use crate::cluster::lease::{Elector, WriteGate};
use crate::cluster::{Caller, Client, Cluster};
use crate::controller::{Controller, Outcome, Reconciler, Run};
use crate::dev::Admin;
use crate::observe::logging::Level;
use crate::observe::traces::Span;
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
    /// For every plugin, whatever its settings say.
    pub dry_run: bool,
    pub recording: RecordOptions,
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
    recorder: Option<recording::Recorder>,
}

impl Running {
    pub fn start(
        loaded: Loaded,
        services: &Services,
        client: Client,
        writes: Arc<WriteGate>,
    ) -> anyhow::Result<Arc<Self>> {
        let preflight = Preflight::new(&loaded, services.elector.as_ref())?.run(services.cluster.client.clone());
        let Loaded { name, settings, manifest, grant, program } = loaded;
        let (limits, cluster) = (settings.limits, &services.cluster);
        // The account would gain the kubeconfig's groups.
        anyhow::ensure!(
            settings.service_account.is_none() || !cluster.client.impersonates(),
            "serviceAccount cannot be used with a kubeconfig that impersonates: remove its `as` and `as-groups`"
        );
        let caller = Caller::new(&name, settings.user()?.as_deref())?;
        let permit = Permit::new(name.clone(), grant, caller, &limits, cluster.clone(), client, writes);
        let permit = Arc::new(if settings.dry_run || services.dry_run { permit.in_dry_run() } else { permit });
        let (plugin, digest, config) = (name.to_string(), program.digest.clone(), settings.config.clone());
        let recorder = recording::Recorder::new(&services.recording, Recorded { plugin, digest, config, limits });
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
            recorder,
        }))
    }

    /// Whether it competes with other replicas for its Lease, if there is an election.
    pub fn needs_lease(&self) -> bool {
        !self.settings.paused && !self.environment.permit.dry_run
    }
}

impl Reconciler for Running {
    fn reconcile(&self, run: Run) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let (log, cancelled) = (self.log.of(Some(&run)), run.cancelled.clone());
            let span = Span::root("reconcile", || span_attributes(&run));
            let recording = self.recorder.as_ref().map(|recorder| (recorder, recorder.tape(), Assignment::of(&run)));
            let (config, tape) = (self.config.clone(), recording.as_ref().map(|(_, tape, _)| tape.clone()));
            let session = Session::reconciling(config, log.clone(), self.environment.clone(), run, span.clone(), tape);
            let outcome = self.guest.reconcile(session, &cancelled).await;

            span.end(outcome.error());
            let (level, message) = match &outcome {
                Outcome::Done | Outcome::RequeueAfter(_) => (Level::Debug, "reconciled"),
                Outcome::Retry { .. } => (Level::Warn, "reconcile failed"),
                Outcome::Terminal(_) => (Level::Error, "reconcile failed, and waits for a change"),
            };
            log.report(level, message, outcome.error());
            if let Some((recorder, tape, assignment)) = recording.filter(|_| !cancelled.is_cancelled()) {
                recorder.save(assignment, tape.take(), &outcome, &log).await;
            }
            outcome
        })
    }
}

fn span_attributes(run: &Run) -> [(&'static str, String); 5] {
    [
        ("bulkhead.plugin", run.controller.owner.to_string()),
        ("bulkhead.controller", run.controller.spec.name.clone()),
        ("bulkhead.key", run.key.to_string()),
        ("bulkhead.trigger", run.trigger.to_string()),
        ("bulkhead.reconcile_id", format!("{:016x}", run.id)),
    ]
}
