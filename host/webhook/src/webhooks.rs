//! The webhooks of one replica, as the rest of the host sees them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::certificate::read_certificates;
use crate::endpoint::{Endpoint, Identity};
use crate::entries::Template;
use crate::members::Members;
use crate::registrar::Registrar;
use crate::routes::Routes;
use crate::server::Server;
use crate::shared::Shared;
use crate::source::{CertificateSource, Certificates};
use crate::trust::Trust;
use bulkhead_runtime::cluster::{Client, Kind};
use bulkhead_telemetry::status::WebhookStatus;

/// How long a CA stays in the bundles after its last use.
const LONGEST_OVERLAP: Duration = Duration::from_secs(120);
/// How long the last reviews, and then the deletion of the Lease, may each hold up the exit.
const CLOSING_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    pub endpoint: Endpoint,
    pub certificate: CertificateSource,
    /// A PEM file. Only clients with a certificate from one of its CAs are answered.
    pub client_ca: Option<PathBuf>,
    /// How long it answers on after it has been told to stop.
    pub shutdown_delay: Duration,
    /// The host's namespace, where the Leases are.
    pub namespace: String,
    /// None if this is the only replica.
    pub lease_duration: Option<Duration>,
}

pub struct Webhooks {
    shared: Arc<Shared>,
    server: Server,
    members: Option<Arc<Members>>,
    endpoint: Endpoint,
    shutdown_delay: Duration,
    tasks: Vec<AbortOnDropHandle<()>>,
}

impl Webhooks {
    pub async fn start(options: Options, client: &Client) -> Result<Self> {
        let Options { listen, endpoint, certificate, client_ca, shutdown_delay, namespace, lease_duration } = options;
        let read = |file: &PathBuf| {
            let read = || read_certificates(&std::fs::read(file)?);
            read().with_context(|| format!("cannot use --webhook-client-ca {}", file.display()))
        };
        let identity = Identity::of(&endpoint, &namespace);
        let overlap = match certificate {
            CertificateSource::Secret { lifetime } => LONGEST_OVERLAP.min(lifetime / 4),
            CertificateSource::Folder(_) => LONGEST_OVERLAP,
        };
        let certificates = Certificates {
            source: certificate,
            identity: identity.clone(),
            host: endpoint.host(),
            client_authorities: client_ca.as_ref().map(read).transpose()?.unwrap_or_default(),
            client: client.clone(),
        };
        if matches!(certificates.source, CertificateSource::Folder(_)) {
            certificates.newest(None).await?;
        }
        let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
        tracing::info!(address = %listener.local_addr()?, "listening for webhook reviews");

        let shared = Arc::<Shared>::default();
        let server = Server::start(listener, shared.clone())?;
        let members = lease_duration.map(|duration| Arc::new(Members::new(client, &identity, &namespace, duration)));
        let template = Template::new(endpoint.clone(), identity, members.as_ref().map(|_| namespace.as_str()));
        let registrar = Registrar::new(shared.clone(), template, certificates, members.clone(), Trust::new(overlap));
        let renewals = members.clone().map(|members| tokio::spawn(async move { members.keep_renewing().await }));
        let tasks = renewals.into_iter().chain([tokio::spawn(registrar.run())]).map(AbortOnDropHandle::new).collect();
        Ok(Self { shared, server, members, endpoint, shutdown_delay, tasks })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn routes(&self) -> &Routes {
        &self.shared.routes
    }

    /// The host is ready but for the webhooks, and only now are they registered.
    ///
    /// Unless it `may_lack_plugins`, what is registered for a plugin that it does not have is swept.
    pub fn set_started(&self, may_lack_plugins: bool) {
        let has_changed = self.shared.may_lack_plugins.swap(may_lack_plugins, Ordering::SeqCst) != may_lack_plugins;
        if has_changed || !self.shared.started.is_cancelled() {
            self.shared.started.cancel();
            self.shared.routes.changed.notify_one();
        }
    }

    /// Why the API server must not be sent to this replica; nothing, if it may.
    pub fn unready(&self) -> Vec<String> {
        let view = self.shared.view.borrow();
        match (view.is_ready, [&view.held[..], &view.starting].concat()) {
            _ if self.shared.draining.is_cancelled() => vec!["it is stopping".into()],
            (true, _) => Vec::new(),
            (false, reasons) if reasons.is_empty() => vec!["the webhooks are being registered".into()],
            (false, reasons) => reasons,
        }
    }

    /// Whether a list of this kind may need this very replica to be ready, which therefore cannot wait for the list.
    pub fn is_sole_converter_of(&self, kind: &Kind) -> bool {
        self.shared.view.borrow().sole_converters.iter().any(|route| route.converts(kind))
    }

    pub fn problems(&self) -> Vec<String> {
        self.shared.view.borrow().problems.iter().cloned().collect()
    }

    pub fn status_of(&self, plugin: &str) -> Vec<WebhookStatus> {
        let routes = self.shared.routes.current(plugin);
        let unregistered = self.shared.view.borrow().unregistered.clone();
        routes.iter().map(|route| route.status(unregistered.get(&route.path))).collect()
    }

    /// Turns unready, and answers on while a Service may still route here and until `reconciles` have ended, whose
    /// writes need reviews too. What is registered stays: it is for the other replicas, and for the next start.
    pub async fn stop(&self, reconciles: impl Future<Output = ()>) {
        self.shared.draining.cancel();
        self.shared.routes.changed.notify_one();
        let delay = if self.shared.routes.is_empty() { Duration::ZERO } else { self.shutdown_delay };
        tokio::join!(sleep(delay), reconciles);
        _ = timeout(CLOSING_PATIENCE, self.server.close()).await;
        self.tasks.iter().for_each(AbortOnDropHandle::abort);
        if let Some(members) = &self.members {
            _ = timeout(CLOSING_PATIENCE, members.leave()).await;
        }
    }
}
