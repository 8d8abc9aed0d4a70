//! Keeps the running plugins in step with the folder. Each has a task of its own, so none waits for another.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::proto::MetricFamily;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::folder::Scanner;
use crate::manager::Manager;
use crate::reload::{Reloader, Runner};
use crate::routes::StatusProvider;
use crate::running::Running;
use crate::source::SourcePoller;
use crate::threads::FastThreads;
use crate::{Files, Loaded, Loader, Refusal, Services, Settings, overview, scan};
use bulkhead_budget::Account;
use bulkhead_leader::WriteGate;
use bulkhead_runtime::cluster::{Client, Error, ErrorKind};
use bulkhead_runtime::controller::Readiness;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::status::Status;

pub struct Supervisor {
    folder: PathBuf,
    loader: Loader,
    services: Services,
    threads: FastThreads,
    shutdown_grace: Duration,
    slots: Mutex<BTreeMap<String, Slot>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
    was_ready: AtomicBool,
}

/// One name in the folder. It is loading while it has neither a running version nor a refusal.
struct Slot {
    /// None once they are gone.
    files: watch::Sender<Option<Files>>,
    running: Option<Arc<Running>>,
    /// Of its newest files. An older version may still be running.
    refusal: Option<Refusal>,
}

impl Supervisor {
    /// Starts to load the plugins that the folder holds now.
    pub fn start(
        folder: PathBuf,
        loader: Loader,
        services: Services,
        shutdown_grace: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        let found = scan(&folder)?;
        if found.is_empty() {
            tracing::warn!(folder = ?folder, "there are no plugins yet: drop a .wasm file into the folder");
        }
        let threads = FastThreads::new(loader.sandbox.runtimes(), &services.cluster.client);
        let supervisor = Arc::new(Self {
            folder,
            loader,
            services,
            threads,
            shutdown_grace,
            slots: Mutex::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            was_ready: AtomicBool::new(false),
        });
        found.iter().for_each(|(name, files)| supervisor.update(name, Some(files)));
        Ok(supervisor)
    }

    /// Follows the folder for ever.
    pub async fn follow_folder(self: &Arc<Self>) {
        let mut scanner = Scanner::new(self.folder.clone());
        loop {
            // Unmapping large memories takes too long for the thread that serves watches.
            let running = self.running();
            _ = tokio::task::spawn_blocking(move || running.iter().for_each(|it| it.guest.drop_idle())).await;
            let Some(found) = scanner.next().await else { continue };
            let gone: Vec<_> = self.slots.lock().keys().filter(|name| !found.contains_key(*name)).cloned().collect();
            gone.iter().for_each(|name| self.update(name, None));
            found.values().flatten().for_each(|files| self.update(&files.name, Some(files)));
        }
    }

    /// Lets running reconciles end, within the grace period.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let leave = futures::future::OptionFuture::from(self.services.elector.as_ref().map(|elector| elector.leave()));
        tokio::join!(leave, self.tasks.wait());
    }

    fn update(self: &Arc<Self>, name: &str, files: Option<&Files>) {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(name) {
            if slot.files.borrow().as_ref() != files {
                slot.files.send_replace(files.cloned());
            }
        } else if let Some(files) = files {
            let (sender, receiver) = watch::channel(Some(files.clone()));
            slots.insert(name.into(), Slot { files: sender, running: None, refusal: None });
            self.tasks.spawn(self.clone().supervise(name.into(), receiver));
        }
    }

    /// Runs one plugin through its versions, until its files are gone or the host stops.
    async fn supervise(self: Arc<Self>, name: String, files: watch::Receiver<Option<Files>>) {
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
            versions: sender,
        };
        METRICS.load_errors.with_label_values(&[&name]);
        tokio::join!(self.stopping.run_until_cancelled(Reloader::new(plugin).follow(files)), manager.run(versions));
        if !self.stopping.is_cancelled() {
            self.slots.lock().remove(&name);
            METRICS.forget_plugin(&name);
            tracing::info!(plugin = name, "plugin removed");
        }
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
    /// To the manager.
    versions: watch::Sender<Option<Arc<Running>>>,
}

impl Plugin<'_> {
    fn set_running(&self, running: Option<Arc<Running>>) {
        METRICS.plugin_up.with_label_values(&[self.name]).set(running.is_some().into());
        if let Some(slot) = self.supervisor.slots.lock().get_mut(self.name) {
            slot.running.clone_from(&running);
        }
        self.versions.send_replace(running);
    }
}

impl Runner for Plugin<'_> {
    type Loaded = Loaded;

    async fn load(&self, files: &Files, settings: Settings) -> anyhow::Result<Loaded> {
        let loaded = self.supervisor.loader.load_with(files, settings, &self.poller, &self.account).await?;
        self.supervisor.services.install_crds(&loaded).await?;
        Ok(loaded)
    }

    fn digest(loaded: &Loaded) -> &str {
        &loaded.program.digest
    }

    async fn source_changed(&self) {
        self.poller.changed(&self.supervisor.loader.sources).await;
    }

    fn run(&self, loaded: &Loaded, settings: &Settings) -> anyhow::Result<()> {
        let Supervisor { loader, services, .. } = self.supervisor;
        let loaded = loader.within_bounds(loaded, settings)?;
        let new = Running::start(loaded, services, self.client.clone(), self.writes.clone(), self.account.clone())?;
        let Running { version, digest, .. } = &*new;
        tracing::info!(plugin = self.name, version, digest, paused = settings.paused, "plugin loaded");
        self.set_running(Some(new));
        Ok(())
    }

    fn stop(&self, cause: &anyhow::Error) {
        let cause = format!("{cause:#}");
        tracing::error!(plugin = self.name, cause, "plugin stopped, since it does not fit its new settings");
        self.set_running(None);
    }

    fn report(&self, refusal: Option<Refusal>) {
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
            slot.refusal = refusal;
        }
    }
}

impl StatusProvider for Supervisor {
    /// Readiness is for the start: nothing that is dropped in later takes the host out of service.
    fn unready(&self) -> Vec<String> {
        if self.was_ready.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let reasons: Vec<_> = self.slots.lock().iter().flat_map(|(name, slot)| slot.unready(name)).collect();
        self.was_ready.store(reasons.is_empty(), Ordering::Relaxed);
        reasons
    }

    fn status(&self) -> Status {
        let unready = self.unready();
        let elector = self.services.elector.as_ref();
        let slots = self.slots.lock();
        let plugins =
            slots.iter().map(|(name, it)| overview::plugin(name, it.running.as_deref(), it.refusal.as_ref(), elector));
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            time: jiff::Timestamp::now(),
            identity: elector.map(|elector| elector.identity().into()),
            unready,
            memory: self.loader.sandbox.budget().status(),
            plugins: plugins.collect(),
            caches: overview::caches(&self.services.cluster.caches),
        }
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
        METRICS.gather().into_iter().chain(of_plugins.into_values()).collect()
    }
}

impl Slot {
    fn unready(&self, name: &str) -> Vec<String> {
        let Some(running) = &self.running else {
            return match &self.refusal {
                None => vec![format!("plugin {name} is loading")],
                Some(refusal) if refusal.required => {
                    vec![format!("plugin {name} is required, and was refused: {refusal}")]
                }
                Some(_) => Vec::new(),
            };
        };
        let reasons = running.environment.controllers.iter().filter_map(|controller| match controller.readiness() {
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
