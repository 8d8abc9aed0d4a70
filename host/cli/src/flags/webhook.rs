//! The flags for webhooks.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use bulkhead_runtime::cluster::Key;
use bulkhead_supervisor::namespaced_name;
use bulkhead_webhook::{CertificateSource, Endpoint, Options};

const DEFAULT_LIFETIME_SECONDS: u32 = 90 * 24 * 3600;

/// Those of every command whose output depends on where the webhooks are.
#[derive(Clone, Default, clap::Args)]
pub struct EndpointFlags {
    /// The Service whose port 443 leads to the host's webhooks, if the host runs in the cluster
    #[arg(long, env = "BULKHEAD_WEBHOOK_SERVICE", value_name = "NAMESPACE/NAME", value_parser = namespaced_name)]
    #[arg(help_heading = "Webhooks")]
    webhook_service: Option<Key>,

    /// Where the API server reaches the host's webhooks, if the host runs outside the cluster
    #[arg(long, env = "BULKHEAD_WEBHOOK_URL", value_name = "URL", value_parser = Endpoint::url)]
    #[arg(help_heading = "Webhooks", conflicts_with = "webhook_service")]
    webhook_url: Option<Endpoint>,
}

impl EndpointFlags {
    /// None unless one of the flags is given.
    pub fn endpoint(&self) -> Option<Endpoint> {
        self.webhook_service.clone().map(Endpoint::Service).or_else(|| self.webhook_url.clone())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Webhooks")]
pub struct WebhookFlags {
    /// Serve the plugins' webhooks here, such as 0.0.0.0:9443 [default: refuse a plugin that has any]
    #[arg(long, env = "BULKHEAD_WEBHOOK_LISTEN", value_name = "ADDRESS")]
    webhook_listen: Option<SocketAddr>,

    #[command(flatten)]
    endpoint: EndpointFlags,

    /// A folder with ca.crt, tls.crt and tls.key, such as cert-manager's Secret [default: the host keeps its own]
    #[arg(long, env = "BULKHEAD_WEBHOOK_CERT_DIR", value_name = "DIR")]
    webhook_cert_dir: Option<PathBuf>,

    /// How long the host's own CA and certificate are valid; it replaces both after half of that
    #[arg(long, env = "BULKHEAD_WEBHOOK_CERT_LIFETIME", value_name = "SECONDS")]
    #[arg(default_value_t = DEFAULT_LIFETIME_SECONDS, value_parser = clap::value_parser!(u32).range(30..))]
    webhook_cert_lifetime: u32,

    /// Answer only clients with a certificate from a CA in this PEM file
    #[arg(long, env = "BULKHEAD_WEBHOOK_CLIENT_CA", value_name = "FILE")]
    webhook_client_ca: Option<PathBuf>,

    /// How long reviews are still answered after SIGTERM, while a Service stops routing here
    #[arg(long, env = "BULKHEAD_WEBHOOK_SHUTDOWN_DELAY", value_name = "SECONDS", default_value_t = 10)]
    webhook_shutdown_delay: u32,
}

impl WebhookFlags {
    /// For a throwaway control plane, whose API server is on this machine.
    pub fn on_loopback(address: SocketAddr) -> Result<Self> {
        let webhook_url = Some(Endpoint::url(&format!("https://{address}"))?);
        Ok(Self {
            webhook_listen: Some(address),
            endpoint: EndpointFlags { webhook_service: None, webhook_url },
            webhook_cert_dir: None,
            webhook_cert_lifetime: DEFAULT_LIFETIME_SECONDS,
            webhook_client_ca: None,
            webhook_shutdown_delay: 0,
        })
    }

    pub fn endpoint(&self) -> Option<Endpoint> {
        self.endpoint.endpoint()
    }

    /// None unless the flags ask for webhooks. `lease_duration` is None for the only replica.
    pub fn options(self, namespace: String, lease_duration: Option<Duration>) -> Result<Option<Options>> {
        let (listen, endpoint) = match (self.webhook_listen, self.endpoint()) {
            (Some(listen), Some(endpoint)) => (listen, endpoint),
            (None, None) => return Ok(None),
            (Some(_), None) => bail!("--webhook-listen needs --webhook-service or --webhook-url"),
            (None, Some(_)) => bail!("--webhook-service and --webhook-url need --webhook-listen"),
        };
        let lifetime = Duration::from_secs(self.webhook_cert_lifetime.into());
        Ok(Some(Options {
            listen,
            endpoint,
            certificate: self
                .webhook_cert_dir
                .map_or(CertificateSource::Secret { lifetime }, CertificateSource::Folder),
            client_ca: self.webhook_client_ca,
            shutdown_delay: Duration::from_secs(self.webhook_shutdown_delay.into()),
            namespace,
            lease_duration,
        }))
    }
}
