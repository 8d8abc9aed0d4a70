//! A throwaway Kubernetes control plane on this machine, for development, tests and benchmarks.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use bulkhead_control_plane::{ControlPlane, Options, read_manifests};
//!
//! let plane = ControlPlane::start(Options::default()).await?;
//! plane.admin()?.apply_manifests(&read_manifests(&["samples"])?).await?;
//! println!("export KUBECONFIG={}", plane.admin_kubeconfig().display());
//! # Ok(())
//! # }
//! ```

mod admin;
mod checkpoint;
mod control_plane;
mod credentials;
mod etcd;
mod manifests;
mod names;
mod port;
mod process;
mod programs;
pub mod proxy;
mod requests;
mod scratch;

pub use admin::{Admin, Refusal};
pub use checkpoint::Checkpoint;
pub use control_plane::{ControlPlane, Options};
pub use credentials::{kubeconfig, loopback_certificate};
pub use manifests::{Manifest, read_manifests};
pub use names::{describe, named, required};
pub use port::{Port, plain_http};
pub use process::Process;
pub use programs::find_program;
pub use requests::{Request, Requests};
pub use scratch::Scratch;
