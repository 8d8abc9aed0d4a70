//! Gets the values of a plugin's credentials, and puts them into its requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;

use super::credential::{Credential, Kind, Place, Source, TokenSpec};
use super::grant::{HttpGrant, OriginGrant};
use super::outgoing::Outgoing;
use super::secrets::{Secret, SecretVersion, Secrets};
use super::tls;
use super::token::Token;
use bulkhead_budget::Account;
use bulkhead_runtime::cluster::{Client, Cluster, Error, ErrorKind, Key};
use bulkhead_runtime::controller::Run;
use bulkhead_telemetry::status::CredentialStatus;

pub(super) struct Credentials {
    pub secrets: Secrets,
    tokens: BTreeMap<TokenSpec, Token>,
    /// The host's own.
    client: Client,
}

/// What attaching credentials leaves besides the request.
#[derive(Default)]
pub(super) struct Attached {
    pub versions: Vec<SecretVersion>,
    pub client_certificate: Option<Secret>,
}

impl Credentials {
    pub fn new(grant: &HttpGrant, cluster: &Cluster, account: &Arc<Account>) -> Self {
        let tokens = grant.credentials().filter_map(Credential::token).map(|spec| (spec.clone(), Token::default()));
        let secrets = Secrets::follow(grant.secrets(), cluster, account);
        Self { secrets, tokens: tokens.collect(), client: cluster.client.clone() }
    }

    /// One that is missing is an error, and never an anonymous request.
    pub async fn attach(&self, all: &[&Credential], request: &mut Outgoing, run: &Run) -> Result<Attached, Error> {
        let mut attached = Attached::default();
        for credential in all {
            let named =
                |cause: Error| Error::new(cause.kind, format_args!("credential {}: {cause}", credential.name()));
            self.attach_one(credential, request, run, &mut attached).await.map_err(named)?;
        }
        Ok(attached)
    }

    async fn attach_one(
        &self,
        credential: &Credential,
        request: &mut Outgoing,
        run: &Run,
        attached: &mut Attached,
    ) -> Result<(), Error> {
        match &credential.kind {
            Kind::Value { source: Source::Secret { secret, key }, place } => {
                request.attach(place, self.read(secret, run, attached).await?.text(key)?)
            }
            Kind::Value { source: Source::Token(spec), place } => {
                let unknown = || Error::new(ErrorKind::NotGranted, "the grant does not name its account");
                request.attach(place, &self.tokens.get(spec).ok_or_else(unknown)?.get(spec, &self.client).await?)
            }
            Kind::BasicAuth(secret) => {
                let login = basic_auth(&self.read(secret, run, attached).await?)?;
                request.attach(&Place::Header { name: AUTHORIZATION, prefix: "Basic ".into() }, &login)
            }
            Kind::ClientCertificate(_) if attached.client_certificate.is_some() => {
                Err(Error::bad_request("a request can have only one client certificate"))
            }
            Kind::ClientCertificate(secret) => {
                attached.client_certificate = Some(self.read(secret, run, attached).await?);
                Ok(())
            }
        }
    }

    async fn read(&self, key: &Key, run: &Run, attached: &mut Attached) -> Result<Secret, Error> {
        let secret = self.secrets.read(key, run).await?;
        attached.versions.push(secret.version());
        Ok(secret)
    }

    /// Of an origin's credentials, and of its CA as one more.
    pub fn status(&self, grant: &OriginGrant) -> Vec<CredentialStatus> {
        let of_credential = |credential: &Credential| {
            let name = credential.name();
            match &credential.kind {
                Kind::Value { source: Source::Secret { secret, key }, .. } => {
                    self.secret_status(name, secret, |secret| secret.text(key).map(drop))
                }
                Kind::Value { source: Source::Token(spec), .. } => CredentialStatus {
                    name: name.into(),
                    source: format!("ServiceAccount {}", spec.account),
                    problem: self.tokens.get(spec).and_then(Token::problem),
                },
                Kind::BasicAuth(secret) => self.secret_status(name, secret, basic_auth),
                Kind::ClientCertificate(secret) => self.secret_status(name, secret, tls::identity),
            }
        };
        let of_ca = grant.ca.iter().map(|ca| self.secret_status("(CA)", &ca.secret, |it| tls::trust(it, &ca.key)));
        grant.credentials.iter().map(of_credential).chain(of_ca).collect()
    }

    fn secret_status<T>(&self, name: &str, key: &Key, check: impl Fn(&Secret) -> Result<T, Error>) -> CredentialStatus {
        let problem = self.secrets.peek(key).and_then(|secret| secret.and_then(|secret| check(&secret)).err());
        CredentialStatus { name: name.into(), source: format!("Secret {key}"), problem: problem.map(|it| it.message) }
    }
}

/// Some servers take a key as the user, and no password.
fn basic_auth(secret: &Secret) -> Result<String, Error> {
    let password = if secret.has_empty("password") { "" } else { secret.text("password")? };
    Ok(STANDARD.encode(format!("{}:{password}", secret.text("username")?)))
}
