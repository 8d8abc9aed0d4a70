//! Keeps the running plugins in step with the folder and the `Plugin` objects.
//! Each has a task of its own, so none waits for another.

mod refresh;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use prometheus::proto::MetricFamily;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::declaration::Declaration;
use crate::folder::Scanner;
use crate::manager::Manager;
use crate::objects::crds::Rival;
use crate::objects::report::Local;
use crate::objects::review::{Findings, Reviewer, Verdict};
use crate::objects::spec::Spec;
use crate::offer::Offer;
use crate::reload::{Reloader, Runner};
use crate::routes::{Explainer, StatusProvider};
use crate::running::Running;
use crate::source::SourcePoller;
use crate::threads::FastThreads;
use crate::{Files, Loaded, Loader, Refusal, Services, Settings, overview, scan};
use bulkhead_budget::Account;
use bulkhead_leader::WriteGate;
use bulkhead_oci::PublicKeys;
use bulkhead_runtime::cluster::{Client, Error, ErrorKind};
use bulkhead_runtime::controller::{Readiness, WatchSpec};
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::status::{PluginStatus, Status};
use bulkhead_webhook::{Routes, Webhooks};

/// How long `Plugin` objects can keep a new host from being ready. Their authors must not be able to hold up a rollout.
const OBJECTS_PATIENCE: Duration = Duration::from_secs(30);

pub struct Supervisor {
    folder: Option<PathBuf>,
    pub(crate) loader: Loader,
    pub(crate) services: Services,
    threads: FastThreads,
    shutdown_grace: Duration,
    declared: Mutex<Declared>,
    slots: Mutex<BTreeMap<String, Slot>>,
    pub(crate) tasks: TaskTracker,
    pub(crate) stopping: CancellationToken,
    started: Instant,
    was_ready: AtomicBool,
    /// The first list of the `Plugin` objects is under way.
    pub(crate) awaits_objects: AtomicBool,
    /// No such list has succeeded yet.
    pub(crate) lacks_objects: AtomicBool,
}

/// By name. If both have one, the folder wins.
#[derive(Default)]
struct Declared {
    files: BTreeMap<String, Files>,
    objects: BTreeMap<String, Arc<Spec>>,
}

/// One plugin. It is loading while it has neither a running version nor a refusal.
struct Slot {
    /// None once it is gone.
    declaration: watch::Sender<Option<Declaration>>,
    /// The one of the last attempt that has ended.
    attempted: Option<Declaration>,
    running: Option<Arc<Running>>,
    /// Of that attempt. An older version may still be running.
    refusal: Option<Refusal>,
    /// Of the running version, if it is that of a `Plugin` object and has been reviewed.
    findings: Option<Findings>,
}

impl Supervisor {
    /// Starts to load the plugins that the folder holds now.
    pub fn start(
        folder: Option<PathBuf>,
        loader: Loader,
        services: Services,
        shutdown_grace: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        let found = folder.as_deref().map(scan).transpose()?.unwrap_or_default();
        let threads = FastThreads::new(loader.sandbox.runtimes(), &services.cluster.client);
        let supervisor = Arc::new(Self {
            folder,
            loader,
            services,
            threads,
            shutdown_grace,
            declared: Mutex::default(),
            slots: Mutex::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            started: Instant::now(),
            was_ready: AtomicBool::new(false),
            awaits_objects: AtomicBool::new(false),
            lacks_objects: AtomicBool::new(false),
        });
        supervisor.declare(|declared| declared.files = found);
        Ok(supervisor)
    }

    /// Follows the folder and the trusted keys for ever.
    pub async fn follow_folder(self: &Arc<Self>) {
        let keys = OptionFuture::from(self.loader.sources.trusted_keys.as_ref().map(|keys| keys.follow()));
        let folder = OptionFuture::from(self.folder.clone().map(|folder| self.keep_scanning(folder)));
        tokio::join!(keys, folder, self.keep_dropping_idle());
    }

    async fn keep_scanning(self: &Arc<Self>, folder: PathBuf) {
        let mut scanner = Scanner::new(folder);
        loop {
            let Some(found) = scanner.next().await else { continue };
            self.declare(|declared| {
                declared.files.retain(|name, _| found.contains_key(name));
                declared.files.extend(found.into_values().flatten().map(|files| (files.name.clone(), files)));
            });
        }
    }

    async fn keep_dropping_idle(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(300)).await;
            // Unmapping large memories takes too long for the thread that serves watches.
            let running = self.running();
            _ = tokio::task::spawn_blocking(move || running.iter().for_each(|it| it.drop_idle())).await;
        }
    }

    /// Lets running reconciles end, within the grace period.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let leave = OptionFuture::from(self.services.elector.as_ref().map(|elector| elector.leave()));
        let reconciles = async { _ = tokio::join!(leave, self.tasks.wait()) };
        match &self.services.webhooks {
            Some(webhooks) => webhooks.stop(reconciles).await,
            None => reconciles.await,
        }
    }

    /// These are all the `Plugin` objects that there are.
    pub(crate) fn declare_objects(self: &Arc<Self>, objects: impl Iterator<Item = Arc<Spec>>) {
        self.declare(|declared| declared.objects = objects.map(|spec| (spec.name.clone(), spec)).collect());
    }

    /// How the plugin of this object is doing on this replica.
    pub(crate) fn local(&self, spec: &Arc<Spec>) -> Local {
        if self.declared.lock().files.contains_key(&spec.name) {
            return Local::refused(spec, "a plugin in the host's folder has this name: give this one another");
        }
        let slots = self.slots.lock();
        let declaration = Some(Declaration::Object(spec.clone()));
        let Some(slot) = slots.get(&spec.name).filter(|slot| *slot.declaration.borrow() == declaration) else {
            return Local::of(spec, None, None, None);
        };
        let outcome = (slot.attempted == declaration).then_some(slot.refusal.as_ref());
        Local::of(spec, outcome, slot.running.as_deref(), slot.findings.clone())
    }

    /// Makes a change, and brings the slots in step with it.
    fn declare(self: &Arc<Self>, change: impl FnOnce(&mut Declared)) {
        let mut declared = self.declared.lock();
        change(&mut declared);
        let objects = declared.objects.iter().map(|(name, spec)| (name, Declaration::Object(spec.clone())));
        let files = declared.files.iter().map(|(name, files)| (name, Declaration::Files(files.clone())));
        let mut wanted = BTreeMap::new();
        wanted.extend(objects.chain(files));

        let mut slots = self.slots.lock();
        for (name, slot) in slots.iter() {
            let wanted = wanted.remove(name);
            slot.declaration.send_if_modified(|current| {
                // Another plugin of this name gets a slot of its own, once this one has ended.
                let next = wanted.filter(|wanted| current.as_ref().is_some_and(|it| it.is_same_plugin(wanted)));
                let is_changed = *current != next;
                *current = next;
                is_changed
            });
        }
        for (name, declaration) in wanted.into_iter().filter(|_| !self.stopping.is_cancelled()) {
            let (declaration, changes) = watch::channel(Some(declaration));
            slots.insert(
                name.clone(),
                Slot { declaration, attempted: None, running: None, refusal: None, findings: None },
            );
            self.routes().iter().for_each(|routes| routes.expect(name));
            self.tasks.spawn(self.clone().supervise(name.clone(), changes));
        }
    }

    /// Runs one plugin through its versions, until its declaration is gone or the host stops.
    async fn supervise(self: Arc<Self>, name: String, changes: watch::Receiver<Option<Declaration>>) {
        let thread = self.threads.least_crowded();
        let runtime = &thread.runtime;
        let client = &thread.client;
        let elector = self.services.elector.as_ref();
        let manager = Manager { runtime, elector, stopping: &self.stopping, shutdown_grace: self.shutdown_grace };
        let (sender, versions) = watch::channel(None);
        let plugin = Plugin {
            supervisor: &self,
            name: &name,
            client,
            writes: Arc::default(),
            account: Account::new(self.loader.sandbox.budget(), &name),
            poller: SourcePoller::default(),
            keys: Mutex::default(),
            reviewer: changes.borrow().as_ref().and_then(Declaration::object).map(|spec| self.reviewer(spec)),
            offer: Offer::new(self.routes(), &name),
            versions: sender,
        };
        METRICS.load_errors.with_label_values(&[&name]);
        // It is large, and `run_until_cancelled` would keep room for two.
        let reloading = Box::pin(Reloader::new(plugin).follow(changes));
        tokio::join!(self.stopping.run_until_cancelled(reloading), manager.run(versions));
        if !self.stopping.is_cancelled() {
            self.routes().iter().for_each(|routes| routes.remove(&name));
            self.slots.lock().remove(&name);
            METRICS.forget_plugin(&name);
            tracing::info!(plugin = name, "plugin removed");
            self.declare(|_| {});
        }
    }

    fn reviewer(self: &Arc<Self>, spec: &Arc<Spec>) -> Reviewer {
        let supervisor = self.clone();
        let name = spec.name.clone();
        let rivals = move |crd: &str| {
            let slots = supervisor.slots.lock();
            let others = slots.iter().filter(|(other, _)| **other != name);
            let rival =
                |slot: &Slot| Rival::of(slot.declaration.borrow().as_ref()?, &slot.running.as_ref()?.loaded, crd);
            others.filter_map(|(_, slot)| rival(slot)).collect()
        };
        Reviewer::new(self.services.cluster.client.clone(), spec.clone(), Box::new(rivals))
    }

    fn routes(&self) -> Option<&Routes> {
        self.services.webhooks.as_ref().map(Webhooks::routes)
    }

    /// Readiness is for the start: nothing that is dropped in later takes the host out of service.
    fn plugins_unready(&self) -> Vec<String> {
        if self.was_ready.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let objects_count = self.started.elapsed() < OBJECTS_PATIENCE;
        let slots = self.slots.lock();
        let counts = |slot: &Slot| objects_count || matches!(*slot.declaration.borrow(), Some(Declaration::Files(_)));
        let counted = slots.iter().filter(|(_, slot)| counts(slot));
        let mut reasons: Vec<_> =
            counted.flat_map(|(name, slot)| slot.unready(name, self.services.webhooks.as_ref())).collect();
        if objects_count && self.awaits_objects.load(Ordering::Relaxed) {
            reasons.push("the Plugin objects are being listed".into());
        }
        self.was_ready.store(reasons.is_empty(), Ordering::Relaxed);
        reasons
    }

    fn running(&self) -> Vec<Arc<Running>> {
        self.slots.lock().values().filter_map(|slot| slot.running.clone()).collect()
    }
}

/// What the versions of one plugin share.
struct Plugin<'a> {
    supervisor: &'a Supervisor,
    name: &'a str,
    client: &'a Client,
    /// The Lease belongs to the name, so all versions write through one gate.
    writes: Arc<WriteGate>,
    account: Arc<Account>,
    poller: SourcePoller,
    /// The trusted keys as they were when the last load began.
    keys: Mutex<Option<Arc<PublicKeys>>>,
    /// None for a plugin in the folder.
    reviewer: Option<Reviewer>,
    offer: Offer<'a>,
    /// To the manager.
    versions: watch::Sender<Option<Arc<Running>>>,
}

impl Plugin<'_> {
    fn set_running(&self, running: Option<Arc<Running>>) {
        METRICS.plugin_up.with_label_values(&[self.name]).set(running.is_some().into());
        // The webhooks of a `Plugin` wait until the API server has said that its account is worth them.
        if self.reviewer.is_none() || running.as_ref().is_none_or(|it| it.reviews.routes.is_empty()) {
            self.offer.set(running.as_ref());
        }
        if let Some(slot) = self.supervisor.slots.lock().get_mut(self.name) {
            slot.running.clone_from(&running);
            slot.findings = None;
        }
        self.versions.send_replace(running);
    }

    async fn distrusted(&self, loaded: &Loaded) -> anyhow::Error {
        match self.supervisor.loader.sources.trusted_keys.as_ref().zip(loaded.signer()) {
            Some((keys, signer)) => keys.removed(signer).await,
            None => std::future::pending().await,
        }
        anyhow::anyhow!("the key that signed it is no longer trusted")
    }

    async fn fails_review(&self, loaded: &Loaded) -> anyhow::Error {
        let Some(reviewer) = &self.reviewer else { return std::future::pending().await };
        let publish = |findings: Findings| {
            if let Some(is_permitted) = findings.permits_webhooks() {
                self.offer.set(self.versions.borrow().as_ref().filter(|_| is_permitted));
            }
            if let Some(slot) = self.supervisor.slots.lock().get_mut(self.name) {
                slot.findings = Some(findings);
            }
        };
        // The keys that failed for want of a right may be backing off for minutes.
        let restarted = match Box::pin(reviewer.follow(loaded, publish)).await {
            Verdict::Stop(cause) => Err(cause),
            Verdict::Restart => self.run(loaded, &loaded.settings),
        };
        match restarted {
            Ok(()) => std::future::pending().await,
            Err(cause) => cause,
        }
    }
}

impl Runner for Plugin<'_> {
    type Loaded = Loaded;

    async fn load(&self, declaration: &Declaration, settings: Settings) -> anyhow::Result<Loaded> {
        let Supervisor { loader, services, .. } = self.supervisor;
        let is_pulled = settings.source.as_ref().is_some_and(|source| source.reference().is_some());
        *self.keys.lock() = loader.sources.trusted_keys.as_ref().filter(|_| is_pulled).map(|keys| keys.current());
        // Settings that are left behind count as a refused plugin, but must not keep its webhooks registered.
        let has_no_file = matches!(declaration, Declaration::Files(files) if matches!(files.component(), Ok(None)));
        if has_no_file && settings.source.is_none() && self.versions.borrow().is_none() {
            self.supervisor.routes().iter().for_each(|routes| routes.remove(self.name));
        }
        let loaded = loader.load_with(declaration, settings, &self.poller, &self.account).await?;
        match self.reviewer.as_ref().zip(declaration.object()) {
            Some((reviewer, spec)) => {
                let running = self.versions.borrow().as_ref().map(|running| running.settings.clone());
                reviewer.admit(&loaded, running.as_ref().or(spec.last_good.as_ref())).await?;
            }
            None => services.install_crds(&loaded).await?,
        }
        Ok(loaded)
    }

    fn is_same(one: &Loaded, other: &Loaded) -> bool {
        let pulled = |loaded: &Loaded| loaded.artifact.as_ref().map(|artifact| artifact.reference.clone());
        one.program.digest == other.program.digest && pulled(one) == pulled(other) && one.signer() == other.signer()
    }

    async fn outdated(&self) {
        let sources = &self.supervisor.loader.sources;
        let seen = self.keys.lock().take();
        let keys = sources.trusted_keys.as_ref().zip(seen.as_ref()).map(|(keys, seen)| keys.changed_from(seen));
        tokio::select! {
            () = self.poller.changed(sources) => {}
            Some(()) = OptionFuture::from(keys) => {}
            Some(()) = OptionFuture::from(self.reviewer.as_ref().map(Reviewer::obstacle_changed)) => {}
        }
    }

    async fn withdrawn(&self) -> anyhow::Error {
        let mut versions = self.versions.subscribe();
        loop {
            let loaded = versions.borrow_and_update().as_ref().map(|running| running.loaded.clone());
            tokio::select! {
                biased;
                _ = versions.changed() => {}
                Some(cause) = OptionFuture::from(loaded.as_ref().map(|it| self.distrusted(it))) => return cause,
                Some(cause) = OptionFuture::from(loaded.as_ref().map(|it| self.fails_review(it))) => return cause,
            }
        }
    }

    fn run(&self, loaded: &Loaded, settings: &Settings) -> anyhow::Result<()> {
        let Supervisor { loader, services, .. } = self.supervisor;
        let loaded = loader.within_bounds(loaded, settings)?;
        let new = Running::start(loaded, services, self.client.clone(), self.writes.clone(), self.account.clone())?;
        let Running { version, digest, .. } = &*new;
        let source = new.loaded.artifact.as_ref().map(|artifact| format!("oci://{}", artifact.reference));
        let dry_run = new.environment.authorizer.dry_run;
        tracing::info!(plugin = self.name, version, digest, source, paused = settings.paused, dry_run, "plugin loaded");
        self.set_running(Some(new));
        Ok(())
    }

    fn stop(&self, cause: &anyhow::Error) {
        let cause = format!("{cause:#}");
        tracing::error!(plugin = self.name, cause, "plugin stopped");
        self.set_running(None);
    }

    fn report(&self, declaration: &Declaration, refusal: Option<Refusal>) {
        let plugin = self.name;
        let is_running = self.versions.borrow().is_some();
        if let Some(Refusal { cause, .. }) = &refusal {
            METRICS.load_errors.with_label_values(&[plugin]).inc();
            if is_running {
                tracing::error!(plugin, cause, "plugin refused; its old version runs on");
            } else {
                tracing::error!(plugin, cause, "plugin refused");
            }
        }
        METRICS.plugin_up.with_label_values(&[plugin]).set(is_running.into());
        METRICS.plugin_refused.with_label_values(&[plugin]).set(refusal.is_some().into());
        if let Some(slot) = self.supervisor.slots.lock().get_mut(plugin) {
            slot.attempted = Some(declaration.clone());
            slot.refusal = refusal;
        }
    }
}

impl StatusProvider for Supervisor {
    fn unready(&self) -> Vec<String> {
        let reasons = self.plugins_unready();
        let Some(webhooks) = self.services.webhooks.as_ref().filter(|_| reasons.is_empty()) else { return reasons };
        webhooks.set_started(self.lacks_objects.load(Ordering::Relaxed));
        webhooks.unready()
    }

    fn status(&self) -> Status {
        let unready = self.unready();
        let elector = self.services.elector.as_ref();
        let slots = self.slots.lock();
        let webhooks = self.services.webhooks.as_ref();
        let plugins = slots.iter().map(|(name, it)| PluginStatus {
            webhooks: webhooks.map(|webhooks| webhooks.status_of(name)).unwrap_or_default(),
            ..overview::plugin(name, it.running.as_deref(), it.refusal.as_ref(), elector)
        });
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            time: jiff::Timestamp::now(),
            identity: elector.map(|elector| elector.identity().into()),
            unready,
            memory: self.loader.sandbox.budget().status(),
            plugins: plugins.collect(),
            caches: overview::caches(&self.services.cluster.caches),
            webhook_problems: webhooks.map(Webhooks::problems).unwrap_or_default(),
        }
    }

    fn explainer(&self) -> Explainer<'_> {
        let running = self.running();
        let why = |slot: &Slot| slot.refusal.as_ref().map_or("it is loading".into(), ToString::to_string);
        let slots = self.slots.lock();
        let absent = slots.iter().filter(|(_, slot)| slot.running.is_none()).map(|(name, it)| (name.clone(), why(it)));
        Explainer { services: &self.services, running, absent: absent.collect() }
    }

    fn metrics(&self) -> Vec<MetricFamily> {
        self.services.cluster.caches.publish_sizes();
        METRICS.controller_ready.reset();
        self.running().iter().flat_map(|it| &it.environment.controllers).for_each(|it| it.publish_readiness());
        METRICS.publish_memory(&self.loader.sandbox.budget().status());
        for Running { account, .. } in self.running().iter().map(Arc::as_ref) {
            METRICS.publish_plugin_memory(account.usage.plugin(), &account.status());
        }
        let mut of_plugins = BTreeMap::new();
        self.running().iter().for_each(|running| running.environment.metrics.collect_into(&mut of_plugins));
        let running = self.running();
        let clusters = running.iter().map(Arc::as_ref).flat_map(|Running { account, environment, .. }| {
            overview::clusters(&environment.clusters).into_iter().map(|cluster| (account.usage.plugin(), cluster))
        });
        let of_clusters = bulkhead_telemetry::clusters::metrics(clusters).unwrap_or_default();
        METRICS.gather().into_iter().chain(of_clusters).chain(of_plugins.into_values()).collect()
    }
}

impl Slot {
    fn unready(&self, name: &str, webhooks: Option<&Webhooks>) -> Vec<String> {
        let Some(running) = &self.running else {
            return match &self.refusal {
                None => vec![format!("plugin {name} is loading")],
                Some(refusal) if refusal.required => {
                    vec![format!("plugin {name} is required, and was refused: {refusal}")]
                }
                Some(_) => Vec::new(),
            };
        };
        // A Service sends the conversions for such a list only to a replica that is ready.
        let needs_this_replica = |watch: &WatchSpec| webhooks.is_some_and(|it| it.is_sole_converter_of(&watch.kind));
        let controllers = running.environment.controllers.iter().chain(&running.reviews.watchers);
        let controllers = controllers.filter(|controller| !controller.spec.watches.iter().any(needs_this_replica));
        let reasons = controllers.filter_map(|controller| match controller.readiness() {
            Readiness::Starting => Some(format!("controller {name}/{} is filling its caches", controller.spec.name)),
            Readiness::Waiting(error) if delays_readiness(&error, running.settings.required) => {
                Some(format!("controller {name}/{}: {error}", controller.spec.name))
            }
            Readiness::Waiting(_) | Readiness::Ready => None,
        });
        reasons.collect()
    }
}

/// A controller that is stopped for memory would be so on every new pod, so a rollout must not go on without it.
fn delays_readiness(error: &Error, is_required: bool) -> bool {
    concerns_the_host(error) || (is_required && error.kind == ErrorKind::LimitExceeded)
}

/// The API server cannot be reached, does not know the host, or is overloaded: no reason of one plugin's own.
fn concerns_the_host(error: &Error) -> bool {
    matches!((error.kind, error.code), (ErrorKind::Unavailable | ErrorKind::OutcomeUnknown, 0 | 429) | (_, 401))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_controller_delays_readiness_only_if_its_plugin_is_required() {
        let stopped = Error::new(ErrorKind::LimitExceeded, "controller main is stopped");
        assert!(delays_readiness(&stopped, true));
        assert!(!delays_readiness(&stopped, false));
        assert!(!delays_readiness(&Error::new(ErrorKind::Forbidden, "it lacks a right"), true));
    }
}
