//! The Kubernetes side of the host: the client, discovery, and the shared caches with the watches that fill them.
//!
//! Nothing here knows of WebAssembly or of plugins.

mod author;
mod backoff;
mod caches;
mod caller;
mod catalog;
mod client;
mod connection;
pub mod diff;
mod discovery;
mod error;
mod excluded;
pub mod json;
mod leases;
mod mark;
mod monitor;
mod names;
mod object;
mod own_writes;
mod packed;
mod parts;
mod remotes;
mod request;
mod selector;
mod shape;
mod shared;
mod snapshot;
mod store;
mod subscriber;
mod warnings;
mod watcher;

pub use author::{Author, LastWriters};
pub use backoff::Backoff;
pub use caches::Caches;
pub use caller::Caller;
pub use catalog::{ApiGroup, Catalog, ServedKind, ServerVersion};
pub use client::{Client, ConnectOptions, Reply};
pub use connection::Kubeconfig;
pub use discovery::Discovery;
pub use error::{Error, ErrorKind, FieldError};
pub use excluded::Excluded;
pub use leases::Leases;
pub use mark::Mark;
pub use monitor::Availability;
pub use names::{Key, Kind, Resource};
pub use object::Object;
pub use own_writes::Written;
pub use parts::{Parts, version_number};
pub use remotes::{Claim, Remotes};
pub use request::{Request, Target, Verb};
pub use selector::{FieldRequirement, FieldSelector, LabelSelector, LabelTest, Labels};
pub use shape::{Content, FieldPath, FieldTree, Shape};
pub use store::{CacheSpec, Health, Store, Subscription};
pub use subscriber::{Cause, Change, Subscriber};
pub use watcher::Page;

/// One connection to a cluster, shared by all plugins.
pub struct Cluster {
    pub client: Client,
    pub discovery: Discovery,
    pub catalog: Catalog,
    pub caches: Caches,
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self {
            discovery: Discovery::new(client.clone()),
            catalog: Catalog::new(client.clone()),
            caches: Caches::new(client.clone()),
            client,
        }
    }
}
