//! Renews the host's credentials when they expire or are refused, once for all its clients.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bulkhead_net::{Tls, TlsOptions};
use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::credential::Credential;
use super::kubeconfig::Context;
use super::{exec, oidc};

/// How often files are read again, so that a rotated token, certificate or CA is in use before the old one ends.
const READ_INTERVAL: Duration = Duration::from_secs(60);
/// The least time between two renewals, so that a server that refuses everything does not keep a command running.
const PAUSE: Duration = Duration::from_secs(1);
/// Long enough for someone to log in with a browser.
const LONGEST_RENEWAL: Duration = Duration::from_secs(180);

/// What requests are sent with for a while.
#[derive(Clone)]
pub(in crate::cluster) struct Login {
    pub(super) authorization: Option<HeaderValue>,
    /// It stays the same one for as long as the certificates do.
    pub(super) tls: Arc<Tls>,
    /// By the wall clock, which goes on while a laptop sleeps.
    expires: Option<Timestamp>,
    read: Instant,
}

impl Login {
    pub(super) fn given(authorization: Option<HeaderValue>, tls: Arc<Tls>) -> Self {
        Self { authorization, tls, expires: None, read: Instant::now() }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.authorization == other.authorization && Arc::ptr_eq(&self.tls, &other.tls)
    }
}

fn has_passed(expiry: Option<Timestamp>) -> bool {
    expiry.is_some_and(|expiry| expiry <= Timestamp::now())
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reason {
    Age,
    Refusal,
}

#[derive(Clone)]
pub(in crate::cluster) struct Credentials(Arc<Shared>);

struct Shared {
    login: Mutex<Login>,
    /// Held during a renewal.
    source: tokio::sync::Mutex<Source>,
}

impl Credentials {
    pub(super) async fn obtain(context: Context) -> Result<Self> {
        let mut source = Source { context, issued: None, tls: None, last: None };
        let login = source.login().await?;
        Ok(Self(Arc::new(Shared { login: Mutex::new(login), source: source.into() })))
    }

    pub async fn current(&self, patience: Duration) -> Result<Login, String> {
        let login = self.0.login.lock().clone();
        if login.read.elapsed() < READ_INTERVAL && !has_passed(login.expires) {
            return Ok(login);
        }
        self.renew(Reason::Age, patience).await
    }

    /// For a login that the server has refused. None if there is no other.
    pub async fn replace(&self, refused: &Login, patience: Duration) -> Result<Option<Login>, String> {
        let mut login = self.current(patience).await?;
        if login.is_like(refused) {
            login = self.renew(Reason::Refusal, patience).await?;
        }
        Ok(Some(login).filter(|login| !login.is_like(refused)))
    }

    /// The renewal is a task of its own, so a request that gives up does not end a command that others wait for.
    async fn renew(&self, reason: Reason, patience: Duration) -> Result<Login, String> {
        let renewal = tokio::spawn(self.0.clone().renew(reason, Instant::now()));
        let outcome = timeout(patience, renewal).await.map_err(|_| format!("it takes longer than {patience:?}"))?;
        outcome.map_err(|_| "the host is shutting down")??;
        Ok(self.0.login.lock().clone())
    }
}

impl Shared {
    async fn renew(self: Arc<Self>, reason: Reason, asked: Instant) -> Result<(), String> {
        let mut source = self.source.lock().await;
        if let Some(last) = &source.last {
            if last.ended >= asked && last.reason >= reason {
                return last.outcome.clone();
            }
            sleep_until(last.ended + PAUSE).await;
        }
        if reason == Reason::Refusal {
            source.context.read_again();
            source.issued = None;
        }
        let fresh = source.login().await.map_err(|error| format!("{error:#}"));

        let mut login = self.login.lock();
        let outcome = match fresh {
            // A file may be gone, or half rotated, while what was read from it is still good.
            Err(error) if reason == Reason::Age && !has_passed(login.expires) => {
                tracing::warn!(error, "cannot read the credentials again, so the last ones stay in use");
                login.read = Instant::now();
                Ok(())
            }
            fresh => fresh.map(|fresh| *login = fresh),
        };
        source.last = Some(Renewal { reason, ended: Instant::now(), outcome: outcome.clone() });
        outcome
    }
}

struct Renewal {
    reason: Reason,
    ended: Instant,
    outcome: Result<(), String>,
}

struct Source {
    context: Context,
    /// What the command or the identity provider gave last.
    issued: Option<Credential>,
    tls: Option<(TlsOptions, Arc<Tls>)>,
    last: Option<Renewal>,
}

impl Source {
    async fn login(&mut self) -> Result<Login> {
        let own = Credential::read(&self.context.user)?;
        let Credential { authorization, identity, expires } = if own.authorization.is_some() {
            own
        } else if self.context.user.auth_provider.is_some() {
            Credential { identity: own.identity, ..self.issued().await? }
        } else if self.context.user.exec.is_some() && own.identity.is_none() {
            self.issued().await?
        } else {
            own
        };
        let server_name = self.context.cluster.tls_server_name.clone();
        let options = TlsOptions { trust: self.context.trust()?, identity, server_name };
        let tls = match &self.tls {
            Some((known, tls)) if *known == options => tls.clone(),
            _ => Arc::new(Tls::new(&options)?),
        };
        self.tls = Some((options, tls.clone()));
        Ok(Login { authorization, tls, expires, read: Instant::now() })
    }

    async fn issued(&mut self) -> Result<Credential> {
        if let Some(issued) = self.issued.as_ref().filter(|issued| !has_passed(issued.expires)) {
            return Ok(issued.clone());
        }
        let context = &mut self.context;
        let issuing = async {
            match &context.user.exec {
                Some(command) if context.user.auth_provider.is_none() => exec::run(command, &context.cluster).await,
                _ => oidc::id_token(context).await,
            }
        };
        let issued = timeout(LONGEST_RENEWAL, issuing).await;
        let mut issued = issued.map_err(|_| anyhow!("no credentials came within {LONGEST_RENEWAL:?}"))??;
        // One that has expired on arrival may only show that the clocks differ. The server is the judge.
        issued.expires.take_if(|expiry| has_passed(Some(*expiry)));
        Ok(self.issued.insert(issued).clone())
    }
}
