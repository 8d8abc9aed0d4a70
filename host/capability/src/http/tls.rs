//! A connector for each combination of CA and client certificate, so that no connection serves two of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use super::grant::{Ca, HttpGrant};
use super::secrets::{Secret, SecretVersion};
use bulkhead_net::{Certificates, Connector, Guard, Identity, Proxies, Tls, TlsOptions, Trust};
use bulkhead_runtime::cluster::{Error, ErrorKind, Key};

/// A CA, and the Secret of a client certificate.
type Combination = (Option<Ca>, Option<Key>);
/// A connector, with the versions of the Secrets that it was made from.
type Made = (Vec<SecretVersion>, Arc<Connector>);

pub(super) struct Connectors {
    guard: Guard,
    proxies: Proxies,
    made: Mutex<BTreeMap<Combination, Made>>,
}

impl Connectors {
    pub fn new(grant: &HttpGrant) -> Self {
        let mut guard = Guard::default();
        grant.named_addresses().for_each(|endpoint| guard.open(endpoint.clone()));
        Self { guard, proxies: Proxies::from_env(), made: Mutex::default() }
    }

    /// It is the same one until either Secret changes.
    pub async fn get(&self, ca: Option<(&Ca, &Secret)>, client: Option<&Secret>) -> Result<Arc<Connector>, Error> {
        let combination = (ca.map(|(ca, _)| ca.clone()), client.map(|secret| secret.key().clone()));
        let versions: Vec<_> = ca.map(|(_, secret)| secret).into_iter().chain(client).map(Secret::version).collect();
        let mut made = self.made.lock().await;
        if let Some((_, connector)) = made.get(&combination).filter(|(made_from, _)| *made_from == versions) {
            return Ok(connector.clone());
        }
        let trust = ca.map(|(ca, secret)| trust(secret, &ca.key)).transpose()?.unwrap_or_default();
        let options = TlsOptions { trust, identity: client.map(identity).transpose()?, server_name: None };
        let connector = Arc::new(Connector::new(tls(options).await?, self.proxies.clone()).guarded(self.guard.clone()));
        made.insert(combination, (versions, connector.clone()));
        Ok(connector)
    }
}

/// The system's CAs take time and memory, so all plugins share the one that has nothing else.
async fn tls(options: TlsOptions) -> Result<Tls, Error> {
    static USUAL: OnceCell<Tls> = OnceCell::const_new();
    let is_usual = options == TlsOptions::default();
    let set_up = async move || {
        let tls = tokio::task::spawn_blocking(move || Tls::new(&options)).await;
        tls.unwrap_or_else(|failure| Err(failure.into())).map_err(|cause| Error::new(ErrorKind::Invalid, cause))
    };
    if is_usual { USUAL.get_or_try_init(set_up).await.cloned() } else { set_up().await }
}

pub(super) fn trust(secret: &Secret, key: &str) -> Result<Trust, Error> {
    Certificates::from_pem(secret.text(key)?.as_bytes()).map(Trust::Only).map_err(|cause| unusable(secret, &cause))
}

pub(super) fn identity(secret: &Secret) -> Result<Identity, Error> {
    let chain = secret.text("tls.crt")?;
    let key = secret.text("tls.key")?;
    Identity::from_pem(chain.as_bytes(), key.as_bytes()).map_err(|cause| unusable(secret, &cause))
}

fn unusable(secret: &Secret, cause: &anyhow::Error) -> Error {
    Error::new(ErrorKind::Invalid, format_args!("the Secret {}: {cause:#}", secret.key()))
}
