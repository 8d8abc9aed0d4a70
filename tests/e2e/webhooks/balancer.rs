//! Stands in for a Service: it sends each new connection to a replica that was ready a moment ago, and cuts none.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::stage::Replica;
use crate::support::*;

/// How long it goes on routing to a replica that has turned unready.
const LAG: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

pub struct Balancer {
    pub address: SocketAddr,
    backends: Arc<Mutex<Vec<SocketAddr>>>,
    tasks: JoinSet<()>,
}

impl Balancer {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut balancer = Self { address: listener.local_addr()?, backends: Arc::default(), tasks: JoinSet::new() };
        balancer.tasks.spawn(forward(listener, balancer.backends.clone()));
        Ok(balancer)
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// A replica behind it, which does not run yet.
    pub fn add(&mut self, cluster: &Cluster) -> Replica {
        let mut replica = Replica::new(cluster, Some(self.address));
        replica.host.args(["--leader-elect"]).env("BULKHEAD_WEBHOOK_SHUTDOWN_DELAY", "5");
        self.tasks.spawn(probe(replica.host.url("/readyz"), replica.port.address(), self.backends.clone()));
        replica
    }

    pub async fn expect_backends(&self, count: usize) {
        eventually("the replicas are routed to", async || {
            let found = self.backends.lock().len();
            ensure!(found == count, "{found} are");
            Ok(())
        })
        .await;
    }
}

async fn probe(url: String, backend: SocketAddr, backends: Arc<Mutex<Vec<SocketAddr>>>) {
    let client = http_client();
    let mut last_ready = None;
    loop {
        if client.get(&url).send().await.is_ok_and(|reply| reply.status().is_success()) {
            last_ready = Some(Instant::now());
        }
        let is_routed = last_ready.is_some_and(|then| then.elapsed() < LAG);
        {
            let mut backends = backends.lock();
            backends.retain(|other| *other != backend);
            backends.extend(is_routed.then_some(backend));
            backends.sort();
        }
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}

async fn forward(listener: TcpListener, backends: Arc<Mutex<Vec<SocketAddr>>>) {
    for turn in 0.. {
        let Ok((mut client, _)) = listener.accept().await else { return };
        let backend = backends.lock().iter().cycle().nth(turn).copied();
        let Some(backend) = backend else { continue };
        tokio::spawn(async move {
            let mut server = TcpStream::connect(backend).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
