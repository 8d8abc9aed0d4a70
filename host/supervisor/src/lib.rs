//! From files in a folder, and from `Plugin` objects, to running controllers: settings, grants, loading and reloading.

mod access;
mod bounds;
mod declaration;
mod folder;
mod load;
mod manager;
pub mod objects;
mod overview;
mod preflight;
pub mod rbac;
mod read;
mod recording;
mod redact;
mod refusal;
mod reload;
mod reviews;
pub mod routes;
mod running;
mod settings;
mod source;
mod spelling;
mod supervisor;
mod threads;
mod trust;

pub use folder::{Files, scan};
pub use load::{Loaded, Loader};
pub use read::read_component;
pub use recording::{RecordOptions, Recording};
pub use refusal::Refusal;
pub use running::{CrdInstaller, Services};
pub use settings::{Settings, namespace_name, namespaced_name};
pub use source::{Artifact, Logins, Source, Sources};
pub use supervisor::Supervisor;
pub use trust::TrustedKeys;
