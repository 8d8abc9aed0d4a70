//! What the steps of a scenario act on: a cluster, the host, and the values learnt so far.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::host::Host;
use super::pattern;
use super::server::Servers;
use super::variables::Variables;
use bulkhead_control_plane::{Admin, ControlPlane, describe};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Stage {
    // Before the control plane, to be dropped first.
    pub host: Host,
    pub admin: Admin,
    pub plane: ControlPlane,
    pub servers: Servers,
    pub variables: Variables,
    /// How long the current step waits for what it expects.
    pub patience: Duration,
}

impl Stage {
    pub async fn start_host(&mut self) -> Result<()> {
        self.host.start(&self.plane.host_kubeconfig()).await
    }

    /// The objects with each `${…}` filled in.
    pub fn expand(&self, objects: &[Value]) -> Result<Vec<Value>> {
        objects.iter().map(|object| self.variables.expand(object)).collect()
    }

    /// Keeps an object for later steps, if its step has an `as`.
    pub fn remember(&mut self, name: Option<&str>, object: Value) {
        if let Some(name) = name {
            self.variables.set(name, object);
        }
    }

    /// Repeats a check until it passes, and fails with its last error.
    pub async fn wait<T>(&mut self, check: impl AsyncFn(&Self) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            self.host.check()?;
            match check(self).await {
                Err(_) if began.elapsed() < self.patience => sleep(POLL_INTERVAL).await,
                result => return result.with_context(|| format!("after {:?}", self.patience)),
            }
        }
    }

    /// An object that fits the pattern now. The error shows the nearest one.
    pub async fn find(&self, pattern: &Value) -> Result<Value> {
        let candidates = self.candidates(pattern).await?;
        if let Some(found) = pattern::find(pattern, &candidates) {
            return Ok(found.clone());
        }
        match pattern::difference(pattern, &candidates) {
            Some(lines) => bail!("{} is not as expected (- wanted, + actual):\n{lines}", describe(pattern)),
            None if pattern["metadata"]["name"].is_string() => bail!("{} does not exist", describe(pattern)),
            None => bail!("there is no {} with metadata like {}", describe(pattern), pattern["metadata"]),
        }
    }

    /// Fails if an object fits the pattern now.
    pub async fn find_none(&self, pattern: &Value) -> Result<()> {
        let candidates = self.candidates(pattern).await?;
        let Some(found) = pattern::find(pattern, &candidates) else { return Ok(()) };
        match &found["metadata"]["finalizers"] {
            Value::Null => bail!("{} is still there", describe(found)),
            finalizers => bail!("{} is still there, with the finalizers {finalizers}", describe(found)),
        }
    }

    async fn candidates(&self, pattern: &Value) -> Result<Vec<Value>> {
        if pattern["metadata"]["name"].is_string() {
            Ok(self.admin.get(pattern).await?.into_iter().collect())
        } else {
            self.admin.list(pattern).await
        }
    }
}
