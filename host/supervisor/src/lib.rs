//! From files in a folder to running controllers: settings, grants, loading and reloading.

mod folder;
mod load;
mod manager;
mod overview;
mod preflight;
pub mod rbac;
mod recording;
pub mod routes;
mod running;
mod settings;
mod source;
mod spelling;
mod supervisor;
mod threads;

pub use folder::{Files, scan};
pub use load::{Loaded, Loader, Refusal};
pub use recording::{RecordOptions, Recording};
pub use running::{CrdInstaller, Services};
pub use settings::{Settings, namespaced_name, read_component};
pub use source::{Logins, Source, SourcePoller, Sources};
pub use supervisor::Supervisor;
