//! The requests that an election needs.

use std::time::Duration;

use futures::future::BoxFuture;

use crate::Lease;

#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    #[error("the Lease has changed since it was read")]
    Conflict,
    #[error("the Lease exists already")]
    AlreadyExists,
    #[error("{0}")]
    Other(String),
}

/// The Leases of one namespace.
pub trait LeaseApi: Send + Sync {
    fn namespace(&self) -> &str;

    /// Those that have [`LABEL`](crate::LABEL).
    fn list(&self) -> BoxFuture<'_, Result<Vec<Lease>, LeaseError>>;

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Lease>, LeaseError>>;

    /// Creates a Lease that has no resource version, and updates one that has.
    fn store<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, Result<Lease, LeaseError>>;

    fn delete<'a>(&'a self, name: &'a str, version: Option<&'a str>) -> BoxFuture<'a, Result<(), LeaseError>>;
}

/// Gives each request a short deadline.
pub(crate) struct Leases {
    pub api: Box<dyn LeaseApi>,
    pub timeout: Duration,
}

impl Leases {
    pub async fn list(&self) -> Result<Vec<Lease>, LeaseError> {
        self.in_time(self.api.list()).await
    }

    /// A new Lease, if none is stored.
    pub async fn get(&self, name: &str) -> Result<Lease, LeaseError> {
        Ok(self.in_time(self.api.get(name)).await?.unwrap_or_else(|| Lease::new(name)))
    }

    /// Stores the Lease, unless what is stored has changed since it was read.
    pub async fn swap(&self, lease: &Lease) -> Result<Lease, LeaseError> {
        self.in_time(self.api.store(lease)).await
    }

    /// Only tidies up, so a failure is of no consequence.
    pub async fn delete(&self, name: &str, version: Option<&str>) {
        _ = self.in_time(self.api.delete(name, version)).await;
    }

    async fn in_time<T>(&self, request: BoxFuture<'_, Result<T, LeaseError>>) -> Result<T, LeaseError> {
        let late = |_| LeaseError::Other("the API server did not answer in time".into());
        tokio::time::timeout(self.timeout, request).await.map_err(late)?
    }
}
