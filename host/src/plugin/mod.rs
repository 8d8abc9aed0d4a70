//! From files in a folder to running controllers: settings, grants, loading and reloading.

mod duty;
mod folder;
mod home;
mod load;
mod overview;
mod preflight;
pub mod rbac;
mod recording;
mod running;
mod settings;
mod source;
mod spelling;
mod supervisor;

pub use folder::{Files, scan};
pub use load::{Loaded, Loader, Refusal};
pub use recording::{RecordOptions, Recording};
pub use running::Services;
pub use settings::{Settings, namespaced_name, read_component};
pub use source::{Follower, Logins, Source, Sources};
pub use supervisor::Supervisor;
