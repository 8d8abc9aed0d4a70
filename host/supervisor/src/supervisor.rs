//! Keeps the running plugins in step with the folder. Each has a task of its own, so none waits for another.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::proto::MetricFamily;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::manager::Manager;
use crate::routes::StatusProvider;
use crate::running::Running;
use crate::threads::FastThreads;
use crate::{Files, Loaded, Loader, Refusal, Services, SourcePoller, overview, scan};
use bulkhead_budget::Account;
use bulkhead_leader::WriteGate;
use bulkhead_runtime::cluster::{Client, Error, ErrorKind};
use bulkhead_runtime::controller::Readiness;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::status::Status;

/// A change takes effect once two scans in a row have seen it.
const SCAN_INTERVAL: Duration = Duration::from_millis(300);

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
        let mut previous = BTreeMap::new();
        let mut failing = false;
        loop {
            tokio::time::sleep(SCAN_INTERVAL).await;
            // Unmapping large memories takes too long for the thread that serves watches.
            let running = self.running();
            _ = tokio::task::spawn_blocking(move || running.iter().for_each(|it| it.guest.drop_idle())).await;
            let folder = self.folder.clone();
            let found = match tokio::task::spawn_blocking(move || scan(&folder))
                .await
                .unwrap_or_else(|error| Err(error.into()))
            {
                Ok(found) => found,
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::error!(error = format!("{error:#}"), "the plugins run on as they are");
                    }
                    continue;
                }
            };
            let known: Vec<_> = self.slots.lock().keys().filter(|name| !found.contains_key(*name)).cloned().collect();
            for name in found.keys().chain(&known).filter(|name| found.get(*name) == previous.get(*name)) {
                self.update(name, found.get(name));
            }
            (previous, failing) = (found, false);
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
        let (sender, versions) = mpsc::channel(1);
        tokio::join!(
            self.stopping.run_until_cancelled(self.load_versions(&name, client, files, sender)),
            manager.run(versions)
        );
        if !self.stopping.is_cancelled() {
            self.slots.lock().remove(&name);
            METRICS.forget_plugin(&name);
            tracing::info!(plugin = name, "plugin removed");
        }
    }

    /// Loads the plugin each time that its files or its source change, until the files are gone.
    async fn load_versions(
        &self,
        name: &str,
        client: &Client,
        mut files: watch::Receiver<Option<Files>>,
        versions: mpsc::Sender<Arc<Running>>,
    ) {
        // The Lease belongs to the name, so all versions write through one gate.
        let writes = Arc::new(WriteGate::default());
        let account = Account::new(self.loader.sandbox.budget(), name);
        let mut poller = SourcePoller::default();
        let mut runs_from_file = false;
        METRICS.load_errors.with_label_values(&[name]);
        loop {
            let Some(current) = files.borrow_and_update().clone() else { return };
            // Settings that are left behind do not keep a plugin alive. The next scan reports them.
            let has_file = !matches!(current.component(), Ok(None));
            if runs_from_file && !has_file {
                return;
            }
            let loaded = tokio::select! {
                loaded = self.loader.load_polling(&current, &mut poller) => loaded,
                _ = files.changed() => continue,
            };
            let replaced = self
                .services
                .install_crds(loaded)
                .await
                .and_then(|loaded| self.replace(loaded, client, &writes, &account));
            self.record(name, replaced.as_ref().err().cloned());
            runs_from_file |= has_file && replaced.is_ok();
            if let Ok(Some(new)) = replaced {
                _ = versions.send(new).await;
            }
            tokio::select! {
                _ = files.changed() => {}
                () = poller.due(&self.loader.sources) => {}
            }
        }
    }

    /// Starts the new version's watches, unless it is the same as the one that runs.
    fn replace(
        &self,
        loaded: Loaded,
        client: &Client,
        writes: &Arc<WriteGate>,
        account: &Arc<Account>,
    ) -> Result<Option<Arc<Running>>, Refusal> {
        let name = loaded.name.clone();
        let required = loaded.settings.required;
        let old = self.slots.lock().get(&*name).and_then(|slot| slot.running.clone());
        if old.is_some_and(|old| old.digest == loaded.program.digest && old.settings == loaded.settings) {
            return Ok(None);
        }
        let new = Running::start(loaded, &self.services, client.clone(), writes.clone(), account.clone());
        let new = new.map_err(|error| Refusal { cause: format!("{error:#}"), required })?;
        let version = &new.version;
        let digest = &new.digest;
        let paused = new.settings.paused;
        tracing::info!(plugin = &*name, version, digest, paused, "plugin loaded");
        let _old = self.slots.lock().get_mut(&*name).map(|slot| slot.running.replace(new.clone()));
        Ok(Some(new))
    }

    fn record(&self, plugin: &str, refusal: Option<Refusal>) {
        let mut slots = self.slots.lock();
        let Some(slot) = slots.get_mut(plugin) else { return };
        if let Some(Refusal { cause, .. }) = &refusal {
            METRICS.load_errors.with_label_values(&[plugin]).inc();
            match slot.running {
                Some(_) => tracing::error!(plugin, cause, "plugin refused; its old version runs on"),
                None => tracing::error!(plugin, cause, "plugin refused"),
            }
        }
        METRICS.plugin_up.with_label_values(&[plugin]).set(slot.running.is_some().into());
        slot.refusal = refusal;
    }

    fn running(&self) -> Vec<Arc<Running>> {
        self.slots.lock().values().filter_map(|slot| slot.running.clone()).collect()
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
            Readiness::Waiting(error) if concerns_the_host(&error) => {
                Some(format!("controller {name}/{}: {error}", controller.spec.name))
            }
            Readiness::Waiting(_) | Readiness::Ready => None,
        });
        reasons.collect()
    }
}

/// The API server cannot be reached, does not know the host, or is overloaded: no reason of one plugin's own.
fn concerns_the_host(error: &Error) -> bool {
    matches!((error.kind, error.code), (ErrorKind::Unavailable | ErrorKind::OutcomeUnknown, 0 | 429) | (_, 401))
}
