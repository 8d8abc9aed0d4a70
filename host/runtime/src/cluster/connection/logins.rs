//! Where a connection's credentials come from.

use std::time::Duration;

use tokio::sync::watch;

use super::credentials::{Credentials, Login};

/// A token may be revoked a moment before the host hears of its successor.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(in crate::cluster) enum Logins {
    /// The host's own, which it renews itself.
    Renewed(Credentials),
    /// Another cluster's, which are replaced when its Secret changes.
    Given(watch::Sender<Login>),
}

impl Logins {
    pub async fn current(&self, patience: Duration) -> Result<Login, String> {
        match self {
            Self::Renewed(credentials) => credentials.current(patience).await,
            Self::Given(login) => Ok(login.borrow().clone()),
        }
    }

    /// For a login that the server has refused. None if there is no other.
    pub async fn replace(&self, refused: &Login, patience: Duration) -> Result<Option<Login>, String> {
        match self {
            Self::Renewed(credentials) => credentials.replace(refused, patience).await,
            Self::Given(login) => {
                let mut login = login.subscribe();
                let successor = login.wait_for(|login| !login.is_like(refused));
                let successor = tokio::time::timeout(SUCCESSOR_PATIENCE, successor).await;
                Ok(successor.ok().and_then(Result::ok).map(|login| login.clone()))
            }
        }
    }

    /// Completes when others are given, counting from this call.
    pub fn given_anew(&self) -> impl Future<Output = ()> + use<> {
        let login = if let Self::Given(login) = self { Some(login.subscribe()) } else { None };
        async move {
            match login {
                Some(mut login) => _ = login.changed().await,
                None => std::future::pending().await,
            }
        }
    }
}
