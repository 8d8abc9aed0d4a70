//! Where the newest certificate comes from.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use openssl::x509::X509;
use serde_json::{Value, json};

use crate::api::{Api, is_race};
use crate::certificate::{Certificate, Pems};
use crate::endpoint::Identity;
use bulkhead_runtime::cluster::{Client, Resource};

#[derive(Clone, Debug)]
pub enum CertificateSource {
    /// The host makes its own, keeps it in a Secret, and replaces it halfway through its lifetime.
    Secret { lifetime: Duration },
    /// Someone else keeps `ca.crt`, `tls.crt` and `tls.key` in this folder.
    Folder(PathBuf),
}

pub(crate) struct Certificates {
    pub source: CertificateSource,
    pub identity: Identity,
    pub host: String,
    pub client_authorities: Vec<X509>,
    pub client: Client,
}

impl Certificates {
    /// Returns `known` again if nothing has changed.
    pub async fn newest(&self, known: Option<&Arc<Certificate>>) -> Result<Arc<Certificate>> {
        match &self.source {
            CertificateSource::Secret { lifetime } => {
                let context = || format!("cannot keep the webhooks' certificate in the Secret {}", self.identity.0);
                self.read_or_renew(*lifetime, known).await.with_context(context)
            }
            CertificateSource::Folder(folder) => {
                let read = async {
                    let mut pems = Pems(Default::default());
                    for (pem, file) in pems.0.iter_mut().zip(Pems::FILES) {
                        *pem = tokio::fs::read(folder.join(file)).await.context(file)?;
                    }
                    self.parse(pems, known)
                };
                read.await.with_context(|| format!("cannot use the webhooks' certificate in {}", folder.display()))
            }
        }
    }

    async fn read_or_renew(&self, lifetime: Duration, known: Option<&Arc<Certificate>>) -> Result<Arc<Certificate>> {
        let secrets = Api::new(&self.client, Resource::new("v1", "Secret", "secrets", true));
        let key = &self.identity.0;
        let stored = secrets.get(key).await?;
        let usable = stored.as_ref().and_then(|secret| self.parse(pems_in(secret), known).ok());
        if let Some(certificate) = usable.filter(|it| it.remaining() > lifetime / 2) {
            return Ok(certificate);
        }

        let mut secret = stored.unwrap_or_else(|| {
            let mut secret = secrets.blank(key);
            secret["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "bulkhead"});
            secret["type"] = "kubernetes.io/tls".into();
            secret
        });
        let pems = Pems::issue(&self.host, lifetime)?;
        secret["data"] = Pems::FILES.into_iter().zip(pems.0.iter().map(|pem| STANDARD.encode(pem))).collect();
        let secret = match secrets.swap(key, &secret).await {
            Ok(secret) => {
                tracing::info!(secret = %key, "issued a new CA and certificate for the webhooks");
                secret
            }
            Err(error) if is_race(&error) => secrets.get(key).await?.context("it is being deleted")?,
            Err(error) => return Err(error.into()),
        };
        self.parse(pems_in(&secret), known)
    }

    fn parse(&self, pems: Pems, known: Option<&Arc<Certificate>>) -> Result<Arc<Certificate>> {
        match known.filter(|known| known.pems == pems && !known.remaining().is_zero()) {
            Some(known) => Ok(known.clone()),
            None => Certificate::new(pems, &self.host, &self.client_authorities).map(Arc::new),
        }
    }
}

fn pems_in(secret: &Value) -> Pems {
    Pems(Pems::FILES.map(|file| STANDARD.decode(secret["data"][file].as_str().unwrap_or_default()).unwrap_or_default()))
}
