//! The host's connections to other clusters. Kubeconfigs with the same server and credentials share one, and its caches.

use std::sync::Arc;

use anyhow::Result;
use bulkhead_net::{Guard, Tls, TlsOptions};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, Kubeconfig};
use super::monitor::{Availability, Monitor};
use super::{Client, Cluster};

pub struct Remotes {
    home: Client,
    connected: Mutex<Vec<Remote>>,
    monitors: Arc<()>,
}

struct Remote {
    cluster: Arc<Cluster>,
    monitor: Arc<Monitor>,
    route_digest: [u8; 32],
    user_digest: [u8; 32],
    guard: Guard,
    tls: (TlsOptions, Arc<Tls>),
    /// One for each [`Claim`].
    sources: Vec<String>,
    _probing: AbortOnDropHandle<()>,
}

/// A connection stays open for as long as there is one of these on it.
pub struct Claim {
    pub cluster: Arc<Cluster>,
    monitor: Arc<Monitor>,
    source: String,
    remotes: Arc<Remotes>,
}

impl Remotes {
    /// Their connections live on the runtime of `home`, and have its timeouts.
    pub fn new(home: Client) -> Arc<Self> {
        Arc::new(Self { home, connected: Mutex::default(), monitors: Arc::default() })
    }

    /// `source` names where the kubeconfig is from. This may read the system's CAs, and waits for no server.
    pub fn claim(self: &Arc<Self>, source: &str, kubeconfig: &Kubeconfig, guard: &Guard) -> Result<Claim> {
        let tls = self.tls(&kubeconfig.tls)?;
        let mut connected = self.connected.lock();
        let is_same = |it: &Remote| it.leads_where(kubeconfig, guard) && it.user_digest == kubeconfig.user_digest;
        let position = match connected.iter().position(is_same) {
            Some(position) => position,
            None => {
                connected.push(self.connect(kubeconfig, guard, tls)?);
                connected.len() - 1
            }
        };
        let Remote { cluster, monitor, sources, .. } = &mut connected[position];
        sources.push(source.into());
        Ok(Claim { cluster: cluster.clone(), monitor: monitor.clone(), source: source.into(), remotes: self.clone() })
    }

    /// Clusters behind one gateway have the same options, and the system's CAs take most of a megabyte each time.
    fn tls(&self, options: &TlsOptions) -> Result<Arc<Tls>> {
        let known = self.connected.lock().iter().find(|it| it.tls.0 == *options).map(|it| it.tls.1.clone());
        known.map_or_else(|| Tls::new(options).map(Arc::new), Ok)
    }

    fn connect(&self, kubeconfig: &Kubeconfig, guard: &Guard, tls: Arc<Tls>) -> Result<Remote> {
        let monitor = Arc::new(Monitor::new(self.monitors.clone()));
        let client = self.home.remote(Connection::remote(kubeconfig, tls.clone(), guard.clone())?, monitor.clone());
        Ok(Remote {
            _probing: AbortOnDropHandle::new(client.runtime().spawn(keep_probing(monitor.clone(), client.clone()))),
            cluster: Arc::new(Cluster::new(client)),
            monitor,
            route_digest: kubeconfig.route_digest,
            user_digest: kubeconfig.user_digest,
            guard: guard.clone(),
            tls: (kubeconfig.tls.clone(), tls),
            sources: Vec::new(),
        })
    }
}

async fn keep_probing(monitor: Arc<Monitor>, client: Client) {
    let Some(connection) = client.connection() else { return };
    let probe = || {
        // Those from before an outage may lead nowhere, and each would cost a probe's whole time.
        if client.outage().is_some() {
            connection.close_idle_connections();
        }
        Box::pin(client.probe())
    };
    monitor.run(probe, || connection.credentials().given_anew()).await;
}

impl Remote {
    fn leads_where(&self, kubeconfig: &Kubeconfig, guard: &Guard) -> bool {
        self.route_digest == kubeconfig.route_digest && self.guard == *guard
    }
}

impl Claim {
    pub fn availability(&self) -> watch::Receiver<Availability> {
        self.monitor.subscribe()
    }

    /// Takes up the source's newer kubeconfig, and keeps the caches. Returns false if that takes another connection:
    /// more than the credentials have changed, or another source still has the old ones.
    pub fn renew(&self, kubeconfig: &Kubeconfig, guard: &Guard) -> Result<bool> {
        let tls = self.remotes.tls(&kubeconfig.tls)?;
        let mut connected = self.remotes.connected.lock();
        let own = connected.iter_mut().find(|it| Arc::ptr_eq(&it.cluster, &self.cluster));
        let Some(remote) = own.filter(|it| it.leads_where(kubeconfig, guard)) else { return Ok(false) };
        if remote.user_digest == kubeconfig.user_digest {
            return Ok(true);
        }
        if remote.sources.iter().any(|source| *source != self.source) {
            return Ok(false);
        }
        remote.cluster.client.connection().iter().for_each(|connection| connection.log_in(kubeconfig, tls.clone()));
        remote.user_digest = kubeconfig.user_digest;
        remote.tls = (kubeconfig.tls.clone(), tls);
        Ok(true)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut connected = self.remotes.connected.lock();
        let Some(position) = connected.iter().position(|it| Arc::ptr_eq(&it.cluster, &self.cluster)) else { return };
        let sources = &mut connected[position].sources;
        if let Some(own) = sources.iter().position(|source| *source == self.source) {
            sources.swap_remove(own);
        }
        if sources.is_empty() {
            connected.swap_remove(position);
            self.monitor.close();
            self.cluster.client.connection().iter().for_each(|connection| connection.close_idle_connections());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::sync::LazyLock;

    use serde_json::json;

    use super::*;

    static SERVERS: LazyLock<[TcpListener; 2]> =
        LazyLock::new(|| [0, 0].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap()));

    /// For the first or the second server. The guard refuses their address, so nothing is dialled.
    fn kubeconfig(server: usize, token: &str) -> Kubeconfig {
        let address = SERVERS[server - 1].local_addr().unwrap();
        let file = json!({
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("https://{address}"), "insecure-skip-tls-verify": true}}],
            "users": [{"name": "u", "user": {"token": token}}],
        });
        Kubeconfig::parse(file.to_string().as_bytes()).unwrap()
    }

    fn remotes() -> Arc<Remotes> {
        Remotes::new(Client::with_handler(|_| Box::pin(std::future::pending())))
    }

    #[tokio::test]
    async fn a_connection_is_shared_only_where_server_and_credentials_are_the_same() {
        let remotes = remotes();
        let claim =
            |source, server, token| remotes.claim(source, &kubeconfig(server, token), &Guard::default()).unwrap();
        let first = claim("a/east", 1, "wide");
        let shares = |other: Claim| Arc::ptr_eq(&first.cluster, &other.cluster);
        assert!(shares(claim("b/west", 1, "wide")));
        assert!(!shares(claim("a/east", 1, "narrow")));
        assert!(!shares(claim("a/east", 2, "wide")));

        let availability = first.availability();
        drop(first);
        assert_eq!(*availability.borrow(), Availability::Closed);
        assert!(remotes.connected.lock().is_empty());
    }

    #[tokio::test]
    async fn new_credentials_keep_the_connection_unless_another_secret_has_the_old_ones() {
        let remotes = remotes();
        let guard = Guard::default();
        let claim = |source, token| remotes.claim(source, &kubeconfig(1, token), &guard).unwrap();
        let first = claim("a/east", "old");
        let of_another_plugin = claim("a/east", "old");
        let of_another_secret = claim("a/west", "old");
        assert!(!first.renew(&kubeconfig(1, "new"), &guard).unwrap());

        drop(of_another_secret);
        assert!(first.renew(&kubeconfig(1, "new"), &guard).unwrap());
        assert!(of_another_plugin.renew(&kubeconfig(1, "new"), &guard).unwrap());
        assert!(!Arc::ptr_eq(&claim("a/west", "old").cluster, &first.cluster));
        assert!(!first.renew(&kubeconfig(2, "new"), &guard).unwrap());
    }

    #[tokio::test]
    async fn an_address_that_the_guard_refuses_is_down() {
        let claim = remotes().claim("a/east", &kubeconfig(1, "token"), &Guard::default()).unwrap();
        let mut availability = claim.availability();
        let down = availability.wait_for(|state| *state != Availability::Connecting).await.unwrap().check();
        assert!(down.unwrap_err().message.contains("the host may not connect to 127.0.0.1:"));
    }
}
