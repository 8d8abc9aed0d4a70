//! OpenSSL, set up to accept the certificates that Go accepts. OpenSSL does all the verifying.
//!
//! rustls refuses a server certificate that is its own CA, a pinned one, and X.509 v1, and has no setting for them.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use anyhow::{Context as _, anyhow, ensure};
use hyper_openssl::SslStream;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslConnector, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use openssl::x509::{X509, X509VerifyResult};

use crate::error::root_cause;
use crate::stream::Stream;
use crate::{Error, ErrorKind};

#[derive(Clone, Default, PartialEq)]
pub struct Certificates(Vec<X509>);

impl Certificates {
    /// Fails unless there is at least one.
    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Self> {
        let all = X509::stack_from_pem(pem).map_err(|_| anyhow!("it holds a damaged PEM certificate"))?;
        ensure!(!all.is_empty(), "it holds no PEM certificate");
        Ok(Self(all))
    }

    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }
}

/// Which servers are believed. A trusted certificate may be a root, an intermediate CA or the server's own.
#[derive(Clone, PartialEq)]
pub enum Trust {
    SystemAnd(Certificates),
    Only(Certificates),
    /// Nothing is verified.
    Anyone,
}

impl Default for Trust {
    fn default() -> Self {
        Self::SystemAnd(Certificates::default())
    }
}

impl Trust {
    fn store(&self) -> Result<X509Store, ErrorStack> {
        let mut store = X509StoreBuilder::new()?;
        store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        if let Self::SystemAnd(_) = self {
            // The paths that are built into OpenSSL need not be this system's.
            for der in rustls_native_certs::load_native_certs().certs {
                X509::from_der(&der).into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
            }
        }
        if let Self::SystemAnd(own) | Self::Only(own) = self {
            own.0.iter().try_for_each(|certificate| store.add_cert(certificate.clone()))?;
        }
        Ok(store.build())
    }
}

/// A client certificate with its key.
#[derive(Clone)]
pub struct Identity {
    certificate: X509,
    issuers: Vec<X509>,
    key: PKey<Private>,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let mut issuers = Certificates::from_pem(chain).context("cannot use the client certificate")?.0;
        let certificate = issuers.remove(0);
        // Given no passphrase at all, OpenSSL would ask for one on the terminal.
        let key = PKey::private_key_from_pem_passphrase(key, b"");
        let key = key.map_err(|_| anyhow!("the client key is not a PEM private key without a passphrase"))?;
        let is_pair = certificate.public_key().is_ok_and(|public| public.public_eq(&key));
        ensure!(is_pair, "the client key does not belong to the client certificate");
        Ok(Self { certificate, issuers, key })
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.certificate == other.certificate && self.issuers == other.issuers
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct TlsOptions {
    pub trust: Trust,
    pub identity: Option<Identity>,
    /// The name to ask for and to verify, if not the URL's.
    pub server_name: Option<String>,
}

/// Options that are ready for use. Clones are cheap.
#[derive(Clone)]
pub struct Tls {
    connector: SslConnector,
    pub(crate) options: Arc<TlsOptions>,
}

impl Tls {
    /// This reads the system's CAs from disk, if they are trusted.
    pub fn new(options: &TlsOptions) -> anyhow::Result<Self> {
        Self::set_up(options).map_err(|error| anyhow!("cannot set up TLS: {}", root_cause(&error)))
    }

    fn set_up(options: &TlsOptions) -> Result<Self, ErrorStack> {
        /// It trusts nobody. A context of its own would take each cluster as much memory as its connection does.
        static SHARED: LazyLock<Result<SslConnector, ErrorStack>> =
            LazyLock::new(|| connector(X509StoreBuilder::new()?.build()));

        let connector = match options.trust {
            // These are too many to gather for each connection.
            Trust::SystemAnd(_) => connector(options.trust.store()?)?,
            Trust::Only(_) | Trust::Anyone => SHARED.clone()?,
        };
        let tls = Self { connector, options: Arc::new(options.clone()) };
        // So that a certificate which OpenSSL refuses is named now.
        tls.session("localhost").map(|_| tls)
    }

    pub(crate) async fn handshake(&self, name: &str, stream: Stream) -> Result<Stream, Error> {
        let stream = self.session(name).and_then(|session| SslStream::new(session, stream));
        let mut stream = stream.map_err(|error| Error::unreachable(root_cause(&error)))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(Stream::new(stream)) };
        let verdict = stream.ssl().verify_result();
        if verdict == X509VerifyResult::OK || stream.ssl().verify_mode() == SslVerifyMode::NONE {
            return Err(Error::unreachable(format_args!("the TLS handshake failed: {}", root_cause(&error))));
        }
        Err(refused_certificate(verdict, name))
    }

    fn session(&self, name: &str) -> Result<Ssl, ErrorStack> {
        // A dot at the end is for the resolver. Neither SNI nor a certificate has it.
        let mut session = self.connector.configure()?.into_ssl(name.trim_end_matches('.'))?;
        session.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT);
        match &self.options.trust {
            Trust::SystemAnd(_) => {}
            only @ Trust::Only(_) => session.set_verify_cert_store(only.store()?)?,
            Trust::Anyone => session.set_verify(SslVerifyMode::NONE),
        }
        if let Some(Identity { certificate, issuers, key }) = &self.options.identity {
            session.set_certificate(certificate)?;
            session.set_private_key(key)?;
            issuers.iter().try_for_each(|issuer| session.add_chain_cert(issuer.clone()))?;
        }
        Ok(session)
    }
}

fn connector(trusted: X509Store) -> Result<SslConnector, ErrorStack> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    builder.set_cipher_list("ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES")?;
    // As in Go, RSA keys may have 1024 bits, and signatures may not use SHA-1.
    builder.set_security_level(1);
    // Otherwise each record takes two reads.
    builder.set_read_ahead(true);
    builder.set_cert_store(trusted);
    Ok(builder.build())
}

/// The numbers are OpenSSL's `X509_V_ERR_` codes.
fn refused_certificate(verdict: X509VerifyResult, name: &str) -> Error {
    let message = format!("the server's certificate is refused ({})", verdict.error_string());
    let remedy = match verdict.as_raw() {
        2 | 7 | 18..=21 => return Error::new(ErrorKind::Untrusted, message),
        9 | 10 => "renew it, or set this machine's clock".into(),
        26 => "issue it for serverAuth, and with digitalSignature if it has a keyUsage".into(),
        62 | 64 => format!("it must have {name} among its subject alternative names"),
        _ => "issue a new one".into(),
    };
    Error::unreachable(format_args!("{message}: {remedy}"))
}
