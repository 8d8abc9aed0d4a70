//! One version of one plugin, joined to the cluster.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use crate::load::config_json;
use crate::manager::{Term, Version};
use crate::preflight::Preflight;
use crate::recording::{FailureRecorder, RecordOptions, Recorded};
use crate::refusal::transient;
use crate::reviews::{Common, Reviews};
use crate::warnings::Announcer;
use crate::{Loaded, Settings};
use bulkhead_budget::{Account, CacheLimit};
use bulkhead_capability::clusters::Clusters;
use bulkhead_capability::events::EventRecorder;
use bulkhead_capability::http::HttpClient;
use bulkhead_capability::log::PluginLog;
use bulkhead_capability::metrics::PluginMetrics;
use bulkhead_capability::store::Store;
use bulkhead_capability::{Authorizer, Environment, ReconcileRequest, Session};
use bulkhead_leader::{Elector, WriteGate};
use bulkhead_oci::Images;
use bulkhead_runtime::cluster::{Caller, Client, Cluster, Remotes};
use bulkhead_runtime::controller::{Controller, Outcome, Owner, Reconciler, Run};
use bulkhead_sandbox::{Guest, Order};
use bulkhead_telemetry::logging::Level;
use bulkhead_telemetry::traces::Span;
use bulkhead_webhook::{Endpoint, Webhooks};

/// Applies a CRD, and completes once it is served.
pub type CrdInstaller = Box<dyn Fn(serde_json::Value) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync>;

/// What all plugins share.
pub struct Services {
    pub cluster: Arc<Cluster>,
    /// The connections to other clusters.
    pub remotes: Arc<Remotes>,
    pub images: Images,
    /// None if this is the only replica.
    pub elector: Option<Elector>,
    /// None if this host serves no webhooks.
    pub webhooks: Option<Webhooks>,
    /// Only on a throwaway control plane. Elsewhere, CRDs are the operator's to install.
    pub crd_installer: Option<CrdInstaller>,
    /// For every plugin, whatever its settings say.
    pub dry_run: bool,
    pub recording: Option<RecordOptions>,
}

impl Services {
    /// Comes before a version's first run, whose writes an older schema would prune.
    pub(crate) async fn install_crds(&self, loaded: &Loaded) -> anyhow::Result<()> {
        let Some(install) = &self.crd_installer else { return Ok(()) };
        let endpoint = self.webhooks.as_ref().map_or_else(Endpoint::default, |it| it.endpoint().clone());
        for crd in loaded.crds(&endpoint)? {
            install(crd).await.map_err(transient)?;
        }
        Ok(())
    }
}

/// Its watches run for as long as it lives; its keys only while the [`Manager`](crate::manager::Manager) runs them.
pub struct Running {
    pub version: String,
    pub digest: String,
    pub settings: Settings,
    /// What it was started from.
    pub loaded: Loaded,
    pub environment: Arc<Environment>,
    pub guest: Guest,
    pub reviews: Reviews,
    pub account: Arc<Account>,
    config: Arc<str>,
    log: Arc<PluginLog>,
    _preflight: AbortOnDropHandle<()>,
    recorder: Option<Arc<FailureRecorder>>,
    announcer: Announcer,
}

impl Running {
    pub fn start(
        loaded: Loaded,
        services: &Services,
        client: Client,
        writes: Arc<WriteGate>,
        account: Arc<Account>,
    ) -> anyhow::Result<Arc<Self>> {
        let preflight = Preflight::new(&loaded, services.elector.as_ref())?.run(services.cluster.client.clone());
        let Loaded { name, settings, manifest, grant, program, confinement, controllers, .. } = loaded.clone();
        let limits = settings.limits;
        let cluster = &services.cluster;
        // The account would gain the kubeconfig's groups.
        anyhow::ensure!(
            settings.service_account.is_none() || !cluster.client.impersonates(),
            "serviceAccount cannot be used with a kubeconfig that impersonates: remove its `as` and `as-groups`"
        );
        // Its controllers would act on objects that nothing has checked or converted.
        anyhow::ensure!(
            manifest.webhooks.is_empty() || services.webhooks.is_some() || services.dry_run,
            "it has webhooks, and this host serves none: pass --webhook-listen, or set webhooks.enabled in the chart"
        );
        let runtime = client.runtime().clone();
        let caller = Caller::new(&name, settings.user()?.as_deref())?;
        let authorizer =
            Authorizer::new(account.usage.clone(), grant, caller, &limits, cluster.clone(), client, writes)
                .confined(confinement);
        let authorizer =
            Arc::new(if settings.dry_run || services.dry_run { authorizer.in_dry_run() } else { authorizer });
        let plugin = name.to_string();
        let digest = program.digest.clone();
        let config = settings.config.clone();
        let recorded = Recorded { plugin, digest, config, limits };
        let recorder = services.recording.clone().map(|options| Arc::new(FailureRecorder::new(options, recorded)));
        let owner = Owner::new(account.clone(), CacheLimit::new(limits.cache_bytes));
        let start = |spec| Controller::start(&owner, spec, cluster.clone(), authorizer.clone());
        let common = Common {
            account: account.clone(),
            authorizer: authorizer.clone(),
            config: config_json(&settings),
            log: PluginLog::new(name.clone(), settings.log_level, &limits),
            metrics: Arc::new(PluginMetrics::new(&name, &manifest.metrics)?),
            limits,
            recorder,
        };
        let reviews = Reviews::start(&loaded, &common, start)?;
        let Common { config, log, metrics, recorder, .. } = common;
        let controllers: Vec<_> = controllers.into_iter().map(start).collect();
        let environment = Environment {
            metrics,
            clusters: Clusters::new(&authorizer, &account, limits, &controllers, &services.remotes),
            controllers,
            events: EventRecorder::new(&limits),
            field_counter: Default::default(),
            images: services
                .images
                .allowing(settings.allow.as_ref().map_or(&[], |allow| &allow.oci))
                .charged_to(&account),
            http: HttpClient::new(authorizer.clone(), limits, &account, runtime),
            store: Store::new(&limits, account.clone()),
            authorizer,
            limits,
        };
        let mut guest = Guest::new(account.clone(), program.clone(), limits);
        if manifest.resident {
            let controllers = environment.controllers.clone();
            guest = guest.resident(move || controllers.iter().for_each(|controller| controller.start_over()));
        }
        Ok(Arc::new(Self {
            version: manifest.version.clone(),
            digest: program.digest.clone(),
            environment: Arc::new(environment),
            config,
            log,
            reviews,
            guest,
            account,
            settings,
            loaded,
            _preflight: AbortOnDropHandle::new(cluster.client.runtime().spawn(preflight)),
            recorder,
            announcer: Announcer::default(),
        }))
    }

    fn order_of(&self, controller: &Controller) -> Order {
        let spec = &controller.spec;
        // On a standby, a key would wait in vain for a controller that runs only on the leader.
        let precedes =
            |other: &Arc<Controller>| other.spec.receives_events && (other.spec.every_replica || !spec.every_replica);
        if spec.receives_events {
            Order::Events
        } else if self.environment.controllers.iter().any(precedes) {
            Order::AfterEvents
        } else {
            Order::Any
        }
    }

    pub fn drop_idle(&self) {
        self.guest.drop_idle();
        self.reviews.drop_idle();
    }
}

impl Version for Running {
    fn lease(&self) -> Option<(&str, &Arc<WriteGate>)> {
        let authorizer = &self.environment.authorizer;
        (!self.settings.paused && !authorizer.dry_run).then_some((&authorizer.plugin, &authorizer.writes))
    }

    fn revokes(&self, old: &Self) -> bool {
        let new = &self.settings;
        let grant = &old.environment.authorizer.grant;
        (new.paused && !old.settings.paused)
            || (new.dry_run && !old.settings.dry_run)
            || new.service_account != old.settings.service_account
            || (new.namespaces.is_some() && new.namespaces != old.settings.namespaces)
            || new.allow.as_ref().is_some_and(|allow| grant.within(allow).as_ref() != Ok(grant))
    }

    fn workers(self: &Arc<Self>, term: &Term) -> Vec<BoxFuture<'static, ()>> {
        let mut workers = Vec::<BoxFuture<'_, _>>::new();
        for controller in self.environment.controllers.iter().cloned() {
            let standby = term.standby && !controller.spec.every_replica;
            controller.set_standby(standby);
            if standby || self.settings.paused {
                continue;
            }
            let running = self.clone();
            let Term { succeeded_at, drain, cancel, .. } = term.clone();
            workers.push(Box::pin(async move {
                // The last holder's writes may not have reached this replica's caches yet.
                if let Some(since) = succeeded_at {
                    drain.run_until_cancelled(controller.catch_up(since)).await;
                }
                tokio::select! {
                    () = controller.clone().work(running.clone(), drain, cancel) => {}
                    never = running.announcer.follow(&controller, &running.environment.authorizer) => match never {},
                }
                // What it knows will be out of date by the next term.
                running.guest.retire();
            }));
        }
        workers
    }
}

impl Reconciler for Running {
    fn reconcile(&self, run: Run) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            if run.controller.are_events_interrupted() {
                self.guest.retire();
                run.controller.start_events_over();
            }
            let log = self.log.of(Some(&run));
            let order = self.order_of(&run.controller);
            let run_id = run.id;
            let cancelled = run.cancelled.clone();
            let notes = run.notes.clone();
            let has_failed_before = run.failures > 0;
            let span = Span::root("reconcile", || span_attributes(&run));
            let recording =
                self.recorder.as_ref().map(|recorder| (recorder, recorder.call_log(), ReconcileRequest::of(&run)));
            let config = self.config.clone();
            let call_log = recording.as_ref().map(|(_, call_log, _)| call_log.clone());
            let session =
                Session::reconciling(config, log.clone(), self.environment.clone(), run, span.clone(), call_log);
            let outcome = self.guest.reconcile_in_order(session, order, &cancelled).await;
            let outcome = self.environment.clusters.settle(run_id, outcome);

            let shown = outcome.map_error(|error| notes.redact(error).into_owned());
            span.end(shown.error());
            let (level, message) = match &outcome {
                Outcome::Done | Outcome::RequeueAfter(_) => (Level::Debug, "reconciled"),
                Outcome::Retry { message, .. } if !has_failed_before && notes.is_conflict(message) => {
                    (Level::Debug, "reconcile met a conflict, and is retried")
                }
                Outcome::Retry { .. } => (Level::Warn, "reconcile failed"),
                Outcome::Terminal(_) => (Level::Error, "reconcile failed, and waits for a change"),
            };
            log.report(level, message, shown.error());
            if let Some((recorder, call_log, request)) = recording.filter(|_| !cancelled.is_cancelled()) {
                recorder.save(request, call_log.take(), &outcome, &log).await;
            }
            shown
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
