//! From files in a folder to running controllers: settings, grants, loading and reloading.

mod duty;
mod folder;
mod load;
mod running;
mod settings;
mod spelling;
mod supervisor;

pub use folder::{Files, scan};
pub use load::{Loaded, Loader, Refusal};
pub use running::Services;
pub use settings::Settings;
pub use supervisor::Supervisor;
