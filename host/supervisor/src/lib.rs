//! From files in a folder to running controllers: settings, grants, loading and reloading.

mod access;
mod bounds;
mod folder;
mod load;
mod manager;
mod overview;
mod preflight;
pub mod rbac;
mod read;
mod recording;
mod redact;
mod refusal;
mod reload;
pub mod routes;
mod running;
mod settings;
mod source;
mod spelling;
mod supervisor;
mod threads;

pub use folder::{Files, scan};
pub use load::{Loaded, Loader};
pub use read::read_component;
pub use recording::{RecordOptions, Recording};
pub use refusal::Refusal;
pub use running::{CrdInstaller, Services};
pub use settings::{Settings, namespaced_name};
pub use source::{Logins, Source, Sources};
pub use supervisor::Supervisor;
