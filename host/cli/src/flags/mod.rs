//! The groups of flags that commands share. Each turns into the plain options of the crate that it is for.

mod cluster;
mod election;
mod load;
mod log;
mod record;
mod registry;
mod subject;
mod webhook;

pub use cluster::ClusterFlags;
pub use election::ElectionFlags;
pub use load::{FolderFlags, LoadFlags, OriginFlags};
pub use log::LogFlags;
pub use record::RecordFlags;
pub use subject::SubjectFlags;
pub use webhook::{EndpointFlags, WebhookFlags};
