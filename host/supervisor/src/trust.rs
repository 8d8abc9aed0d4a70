//! Follows the keys of `--trusted-keys`, which may change while the host runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::watch;
use tokio::time::sleep;

use bulkhead_oci::{KeyId, PublicKeys};

const READ_INTERVAL: Duration = Duration::from_secs(1);
/// Time for a file that is being rewritten to be whole again, and for a plugin to be loaded under another key.
const GRACE: Duration = Duration::from_secs(2);

pub struct TrustedKeys {
    path: PathBuf,
    current: watch::Sender<Arc<PublicKeys>>,
}

impl TrustedKeys {
    /// Only a path that does not exist is an error. With no usable key there, each plugin from a registry is refused.
    pub fn read(path: &Path) -> Result<Self> {
        path.metadata().with_context(|| format!("cannot read --trusted-keys {}", path.display()))?;
        let keys = PublicKeys::read(path);
        log_problems(&keys);
        Ok(Self { path: path.into(), current: watch::Sender::new(Arc::new(keys)) })
    }

    pub(crate) fn current(&self) -> Arc<PublicKeys> {
        self.current.borrow().clone()
    }

    /// Never returns.
    pub(crate) async fn follow(&self) {
        loop {
            sleep(READ_INTERVAL).await;
            let path = self.path.clone();
            let Ok(keys) = tokio::task::spawn_blocking(move || PublicKeys::read(&path)).await else { continue };
            if keys != *self.current() {
                tracing::info!(keys = keys.count(), "the trusted keys have changed");
                log_problems(&keys);
                self.current.send_replace(Arc::new(keys));
            }
        }
    }

    /// Completes once the keys are other than these.
    pub(crate) async fn changed_from(&self, keys: &Arc<PublicKeys>) {
        _ = self.current.subscribe().wait_for(|current| !Arc::ptr_eq(current, keys)).await;
    }

    /// Completes once this key has been gone for a moment.
    pub(crate) async fn removed(&self, key: KeyId) {
        loop {
            _ = self.current.subscribe().wait_for(|current| !current.contains(key)).await;
            sleep(GRACE).await;
            if !self.current().contains(key) {
                return;
            }
        }
    }
}

fn log_problems(keys: &PublicKeys) {
    for problem in keys.problems() {
        tracing::warn!(problem, "a trusted key is of no use");
    }
}
