//! The `Plugin` resource: settings that come from the API server, and a status that goes back there.
//!
//! Every replica watches the objects and runs each `spec` as it would a settings file, under a stricter `policy`. It
//! tells the others how that went in a `report`. One replica, the `writer`, resolves tags and makes the `status`.

pub(crate) mod crds;
mod definition;
mod follow;
mod manifests;
mod policy;
pub(crate) mod report;
pub(crate) mod review;
pub(crate) mod spec;
mod status;
mod watch;
mod webhooks;
mod writer;

pub use definition::definition;
pub use follow::follow;
pub use manifests::{Installation, manifests};
