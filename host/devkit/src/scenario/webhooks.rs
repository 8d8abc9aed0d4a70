//! Where the API server reaches the webhooks of the host under test.
//!
//! The address and the certificate stay the same for all runs, so a CRD with a converter can stay installed between them.
//! The certificate is in files, since a Secret of the host's would fit a scenario's patterns.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use bulkhead_control_plane::{Admin, Manifest, Port, Refusal, Scratch, loopback_certificate};
use bulkhead_supervisor::Loaded;
use bulkhead_webhook::Endpoint;

const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Webhooks {
    port: Port,
    ca_bundle: String,
    folder: Scratch,
}

impl Webhooks {
    pub fn new() -> Result<Self> {
        let folder = Scratch::new("webhooks")?;
        let (certificate, key) = loopback_certificate()?;
        let certificate = certificate.to_pem()?;
        folder.write("ca.crt", &certificate)?;
        folder.write("tls.crt", &certificate)?;
        folder.write("tls.key", key.private_key_to_pem_pkcs8()?)?;
        Ok(Self { port: Port::reserve()?, ca_bundle: STANDARD.encode(certificate), folder })
    }

    pub fn host_environment(&self) -> [(&'static str, OsString); 4] {
        [
            ("BULKHEAD_WEBHOOK_LISTEN", self.port.address().to_string().into()),
            ("BULKHEAD_WEBHOOK_URL", self.url().into()),
            ("BULKHEAD_WEBHOOK_CERT_DIR", self.folder.path().into()),
            ("BULKHEAD_WEBHOOK_SHUTDOWN_DELAY", "0".into()),
        ]
    }

    /// They have their `caBundle` already, because a change to a CRD ends all watches of its kind.
    pub fn crds_of(&self, plugin: &Loaded) -> Result<Vec<Value>> {
        let url = self.url();
        let mut crds = plugin.crds(&Endpoint::url(&url)?)?;
        for config in crds.iter_mut().filter_map(|crd| crd.pointer_mut("/spec/conversion/webhook/clientConfig")) {
            if config["url"].as_str().is_some_and(|it| it.starts_with(&url)) {
                config["caBundle"] = self.ca_bundle.as_str().into();
            }
        }
        Ok(crds)
    }

    fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }
}

/// Applies what is `given`. The API server may not have noticed yet that the last run's webhooks are gone.
pub async fn apply_given(admin: &Admin, given: &[Manifest]) -> Result<()> {
    let is_unanswered = |refusal: &Refusal| refusal.message.contains("failed calling webhook");
    let deadline = Instant::now() + PATIENCE;
    loop {
        match admin.apply_manifests(given).await {
            Err(error) if error.downcast_ref().is_some_and(is_unanswered) && Instant::now() < deadline => {
                sleep(POLL_INTERVAL).await;
            }
            applied => return applied,
        }
    }
}
