//! `bulkhead run`: the host itself.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::flags::{ClusterFlags, ElectionFlags, LoadFlags, OriginFlags, RecordFlags, WebhookFlags};
use crate::reload;
use bulkhead_leader::{Contact, Elector};
use bulkhead_runtime::cluster::{Client, Cluster, ConnectOptions, Remotes};
use bulkhead_supervisor::routes::{self, StatusProvider};
use bulkhead_supervisor::{CrdInstaller, Logins, RecordOptions, Services, Supervisor, objects, scan};
use bulkhead_telemetry::traces::Exporter;
use bulkhead_webhook::Webhooks;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    host: HostFlags,

    #[command(flatten)]
    cluster: ClusterFlags,

    #[command(flatten)]
    election: ElectionFlags,

    #[command(flatten)]
    webhooks: WebhookFlags,
}

#[derive(clap::Args)]
pub struct HostFlags {
    #[command(flatten)]
    pub origins: OriginFlags,

    /// Serve the status page, /healthz, /readyz and /metrics here, such as 127.0.0.1:8080 [default: nowhere]
    #[arg(long, env = "BULKHEAD_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,

    /// How long running reconciles may go on after SIGTERM
    #[arg(long, env = "BULKHEAD_SHUTDOWN_GRACE", value_name = "SECONDS", default_value_t = 20)]
    shutdown_grace: u32,

    #[arg(skip)]
    pub crd_installer: Option<CrdInstaller>,

    #[arg(skip)]
    pub reloads: Option<reload::Listener>,

    /// Store nothing in the cluster and take no Lease: print the plugins' writes as diffs instead
    #[arg(long, env = "BULKHEAD_DRY_RUN")]
    dry_run: bool,

    #[command(flatten)]
    pub load: LoadFlags,

    #[command(flatten)]
    recording: RecordFlags,
}

pub async fn execute(args: Args) -> Result<()> {
    let mut stop = StopSignals::new()?;
    let election = (!args.host.dry_run).then_some(&args.election);
    run_host(args.host, &args.cluster.into(), election, args.webhooks, &mut stop, async || Ok(())).await
}

/// Runs until a signal comes. `ready` is called once the host is.
pub async fn run_host(
    options: HostFlags,
    cluster: &ConnectOptions,
    election: Option<&ElectionFlags>,
    webhooks: WebhookFlags,
    stop: &mut StopSignals,
    ready: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    let OriginFlags { plugins: folder, plugin_namespace } = options.origins;
    if folder.as_deref().map(scan).transpose()?.is_some_and(|found| found.is_empty()) && plugin_namespace.is_none() {
        tracing::warn!(folder = ?folder.clone().unwrap_or_default(), "there are no plugins yet: drop a .wasm file into the folder");
    }
    allow_all_descriptors();
    let recording = options.recording.options();
    recording.iter().try_for_each(RecordOptions::prepare)?;
    let _traces = Exporter::from_environment()?;
    // An exec command may wait long for its user, who can interrupt it.
    let client = tokio::select! {
        client = Client::new(cluster) => client?,
        () = stop.next() => return Ok(()),
    };
    // On a throwaway control plane, the host's Secret stays out of the user's way.
    let namespace = election.map_or("kube-system".into(), |flags| flags.namespace(&client));
    let webhooks = match webhooks.options(namespace, election.and_then(ElectionFlags::lease_duration))? {
        Some(webhooks) if !options.dry_run => Some(Webhooks::start(webhooks, &client).await?),
        _ => None,
    };
    let elector = election.map(|flags| flags.start(&client)).transpose()?.flatten();
    let cluster = Arc::new(Cluster::new(client));
    let listener = match options.listen {
        Some(address) => Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?),
        None => None,
    };
    let namespace = elector.as_ref().map_or(cluster.client.default_namespace(), Elector::namespace).to_owned();
    if let Some((elector, listener)) = elector.as_ref().zip(listener.as_ref()) {
        elector.advertise(Contact { listen: listener.local_addr()?, pod: own_pod(&cluster.client) });
    }
    let mut loader = options.load.loader()?;
    loader.sources.logins = Logins::PullSecrets(cluster.client.clone());
    let images = loader.sources.images.clone();
    let budget = loader.sandbox.budget().clone();
    let grace = Duration::from_secs(options.shutdown_grace.into());
    let HostFlags { crd_installer, dry_run, .. } = options;
    let client = cluster.client.clone();
    let remotes = Remotes::new(client.clone());
    let services = Services { cluster, remotes, images, elector, webhooks, crd_installer, dry_run, recording };
    let supervisor = Supervisor::start(folder, loader, services, grace)?;
    if let Some(namespace) = plugin_namespace {
        objects::follow(&supervisor, namespace);
    }
    if let Some(reloads) = options.reloads {
        tokio::spawn(reloads.serve(supervisor.clone()));
    }
    if let Some(listener) = listener {
        tracing::info!(address = %listener.local_addr()?, "serving the status page, probes and metrics");
        tokio::spawn(routes::serve(listener, supervisor.clone(), client, namespace));
    }

    let announce = async {
        while !supervisor.unready().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        tracing::info!("ready");
        ready().await?;
        budget.keep_trimming().await;
        Ok(())
    };
    let result = tokio::select! {
        () = supervisor.follow_folder() => Ok(()),
        result = announce => result,
        () = stop.next() => Ok(()),
    };
    tracing::info!("stopping");
    tokio::select! {
        () = supervisor.stop() => {}
        () = stop.next() => tracing::warn!("stopping at once"),
    }
    result
}

/// Each watch takes one, and the usual soft limit of 1024 would not last for a fleet of clusters. Go does the same.
fn allow_all_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// The `namespace/name` of the pod that the host runs in. The kubelet sets both variables.
fn own_pod(client: &Client) -> Option<String> {
    let name = std::env::var_os("KUBERNETES_SERVICE_HOST").and(std::env::var("HOSTNAME").ok())?;
    Some(format!("{}/{name}", client.default_namespace()))
}

/// SIGTERM and SIGINT, from the moment that this exists.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
