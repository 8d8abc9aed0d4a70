//! One plugin's way to other servers. A request passes its grant, its dry run and its Lease here, in that order.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::credential::Credential;
use super::credentials::Credentials;
use super::exchange::{Exchange, require_lease};
use super::grant::OriginGrant;
use super::outgoing::Outgoing;
use super::preview;
use super::response::Response;
use super::secrets::SecretVersion;
use super::tally::Tally;
use super::tls::Connectors;
use crate::log::{RunLog, cut};
use crate::{Authorizer, Limits};
use bulkhead_budget::Account;
use bulkhead_net::Pool;
use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_runtime::controller::Run;
use bulkhead_telemetry::status::OriginStatus;

pub struct HttpClient {
    authorizer: Arc<Authorizer>,
    limits: Limits,
    credentials: Credentials,
    connectors: Connectors,
    pool: Pool,
    tally: Tally,
}

/// What a plugin asks of the host beside a request itself.
#[derive(Clone, Default)]
pub struct Options {
    pub credentials: Vec<String>,
    pub timeout: Option<Duration>,
}

impl HttpClient {
    /// Starts to follow the Secrets that the grant names. Its sockets are opened on `runtime`.
    pub fn new(authorizer: Arc<Authorizer>, limits: Limits, account: &Arc<Account>, runtime: Handle) -> Self {
        let grant = &authorizer.grant.http;
        Self {
            credentials: Credentials::new(grant, &authorizer.cluster, account),
            connectors: Connectors::new(grant),
            pool: Pool::new(limits.http_connections.get() as usize, runtime),
            tally: Tally::default(),
            authorizer,
            limits,
        }
    }

    pub fn status(&self) -> Vec<OriginStatus> {
        let of_origin = |grant: &OriginGrant| OriginStatus {
            credentials: self.credentials.status(grant),
            ..self.tally.status(&grant.origin)
        };
        self.authorizer.grant.http.origins().iter().map(of_origin).collect()
    }

    /// Also returns the versions of the Secrets that earned the reply.
    pub(super) async fn send(
        &self,
        mut request: Outgoing,
        options: &Options,
        run: &Run,
        log: &RunLog,
    ) -> Result<(Response, Vec<SecretVersion>), Error> {
        let Authorizer { plugin, grant, writes, dry_run, .. } = &*self.authorizer;
        let grants = grant.http.matching(&request.origin);
        let Some(narrowest) = grants.first() else {
            let origin = &request.origin;
            return Err(self
                .authorizer
                .refuse(format!("plugin {plugin} may not reach {origin}: add it to allow.http")));
        };
        let credentials = self.choose(&options.credentials, &grants, &request)?;
        if *dry_run && !request.is_read() {
            return Err(preview::show(&request, &options.credentials, log));
        }
        require_lease(&request, writes)?;
        self.authorizer.wait_turn().await;

        let attached = self.credentials.attach(&credentials, &mut request, run).await?;
        let ca = match grants.iter().find_map(|grant| grant.ca.as_ref()) {
            Some(ca) => Some((ca, self.credentials.secrets.read(&ca.secret, run).await?)),
            None => None,
        };
        let ca = ca.as_ref().map(|(ca, secret)| (*ca, secret));
        let connector = self.connectors.get(ca, attached.client_certificate.as_ref()).await?;
        let exchange = Exchange {
            decodes_gzip: request.complete(plugin),
            request: &request,
            pool: &self.pool,
            connector: &connector,
            writes,
            run,
            longest_reply: self.limits.reply_bytes(),
        };

        let began = Instant::now();
        let outcome = exchange.within(options.timeout.unwrap_or(Duration::MAX).min(self.limits.http_timeout())).await;
        let status = outcome.as_ref().map(|response| response.status);
        self.tally.add(plugin, &narrowest.origin, &request.method, status, began.elapsed());
        match outcome {
            Ok(response) => Ok((response, attached.versions)),
            Err(error) if error.kind == ErrorKind::NotGranted => Err(self.authorizer.refuse(error.message)),
            Err(error) => Err(error),
        }
    }

    /// The credentials of these names, each once, if the grant has them for this request.
    fn choose<'a>(
        &self,
        names: &[String],
        grants: &[&'a OriginGrant],
        request: &Outgoing,
    ) -> Result<Vec<&'a Credential>, Error> {
        let mut chosen = Vec::new();
        for name in names {
            let refuse = |reason: &str| {
                let plugin = &self.authorizer.plugin;
                let wish = format!("send the credential {:?} to {}", cut(name, 100), request.origin);
                self.authorizer.refuse(format!("plugin {plugin} may not {wish}: {reason}"))
            };
            let found = grants.iter().flat_map(|&grant| &grant.credentials).find(|it| it.name() == name);
            let credential = found.ok_or_else(|| refuse("allow.http has none of that name for it"))?;
            if !credential.may_go_to(request.url.path()) {
                return Err(refuse("the path is not among its `paths`"));
            }
            if !chosen.contains(&credential) {
                chosen.push(credential);
            }
        }
        Ok(chosen)
    }
}
