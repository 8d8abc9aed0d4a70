//! Serves the plugins' webhooks, keeps their certificate, and registers them with the API server.
//!
//! The API server calls whichever replica is ready, and fails the request if that one cannot answer. So the replicas
//! keep three rules:
//!
//! - A webhook is registered only once every replica can answer it, and is answered until it has been unregistered.
//! - A CA is in every `caBundle` before any replica serves under it, and stays there until none does.
//! - A replica that cannot answer what is registered is not ready, as long as another can.
//!
//! No replica leads. Each says in a Lease what it can answer, works out the same result from all the Leases, and writes
//! it with a compare-and-swap. Nothing here knows of WebAssembly: a review is a [`Handler`]'s business.

mod api;
mod certificate;
mod configuration;
mod crd;
mod endpoint;
mod entries;
mod members;
mod note;
mod registrar;
mod review;
mod route;
mod routes;
mod server;
mod shared;
mod source;
mod trust;
mod webhooks;

pub use endpoint::{Endpoint, Identity};
pub use route::{Handler, Route};
pub use routes::Routes;
pub use source::CertificateSource;
pub use webhooks::{Options, Webhooks};
