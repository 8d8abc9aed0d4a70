//! `bulkhead run`: the host itself.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::loading::LoadOptions;
use crate::cluster::lease::{ElectionOptions, Elector};
use crate::cluster::{Client, Cluster, ConnectOptions};
use crate::observe::server::{self, Observed};
use crate::observe::traces::Exporter;
use crate::pages;
use crate::plugin::{Logins, RecordOptions, Services, Supervisor, scan};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    host: HostOptions,

    #[command(flatten)]
    cluster: ConnectOptions,

    #[command(flatten)]
    election: ElectionOptions,
}

#[derive(Clone, clap::Args)]
pub struct HostOptions {
    /// The folder of `.wasm` plugins and their settings files; changes to it take effect as they happen
    #[arg(long, env = "BULKHEAD_PLUGINS", value_name = "DIR")]
    pub plugins: PathBuf,

    /// Serve the status page, /healthz, /readyz and /metrics here, such as 127.0.0.1:8080 [default: nowhere]
    #[arg(long, env = "BULKHEAD_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,

    /// How long running reconciles may go on after SIGTERM
    #[arg(long, env = "BULKHEAD_SHUTDOWN_GRACE", value_name = "SECONDS", default_value_t = 20)]
    shutdown_grace: u32,

    #[arg(skip)]
    pub crd_installer: Option<crate::dev::Admin>,

    /// Store nothing in the cluster and take no Lease: print the plugins' writes as diffs instead
    #[arg(long, env = "BULKHEAD_DRY_RUN")]
    dry_run: bool,

    #[command(flatten)]
    pub load: LoadOptions,

    #[command(flatten)]
    recording: RecordOptions,
}

pub async fn execute(args: Args) -> Result<()> {
    let mut stop = StopSignals::new()?;
    let elector = if args.host.dry_run { None } else { Elector::start(&args.election, &args.cluster).await? };
    run_host(args.host, &args.cluster, elector, &mut stop, || Ok(())).await
}

/// Runs until a signal comes. `ready` is called once the host is.
pub async fn run_host(
    options: HostOptions,
    cluster: &ConnectOptions,
    elector: Option<Elector>,
    stop: &mut StopSignals,
    ready: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // Before the fast lane's threads start, since an event's way to a write leads through them and this one.
    crate::sandbox::priority::be_prompt();
    scan(&options.plugins)?;
    options.recording.prepare()?;
    let _traces = Exporter::from_environment()?;
    let cluster = Arc::new(Cluster::new(Client::new(cluster).await?));
    let listener = match options.listen {
        Some(address) => Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?),
        None => None,
    };
    let mut loader = options.load.loader()?;
    loader.sources.logins = Logins::PullSecrets(cluster.client.clone());
    let images = loader.sources.images.clone();
    let grace = Duration::from_secs(options.shutdown_grace.into());
    let HostOptions { crd_installer, dry_run, recording, .. } = options;
    let services = Services { cluster, images, elector, crd_installer, dry_run, recording };
    let supervisor = Supervisor::start(options.plugins, loader, services, grace)?;
    if let Some(listener) = listener {
        tracing::info!(address = %listener.local_addr()?, "serving the status page, probes and metrics");
        tokio::spawn(server::serve(listener, supervisor.clone()));
    }

    let announce = async {
        while !supervisor.unready().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        tracing::info!("ready");
        ready()?;
        pages::give_back(crate::sandbox::ticks).await;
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
