//! How the host connects to other servers: whom it trusts, which proxy it takes, and which addresses it refuses.
//!
//! ```ignore
//! let connector = Connector::new(Tls::new(&TlsOptions::default())?, Proxies::from_env());
//! let client = Client::new(connector.guarded(Guard::default()));
//! let response = client.send(Request::get("https://registry.example/v2/").body(Bytes::new())?).await?;
//! ```
//!
//! The rules for certificates and proxies are Go's, so that the host connects wherever kubectl and crane do.

mod client;
mod connector;
mod endpoint;
mod error;
mod guard;
mod origin;
mod pool;
mod proxy;
mod stream;
mod tls;

pub use client::Client;
pub use connector::Connector;
pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind};
pub use guard::Guard;
pub use origin::{Origin, OriginPattern};
pub use pool::{Connection, Pool};
pub use proxy::Proxies;
pub use tls::{Certificates, Identity, Tls, TlsOptions, Trust};
