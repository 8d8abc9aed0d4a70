//! Plugin projects. A new one is one of `examples/`, made to stand alone with files that this binary carries.

mod carried;
mod files;
mod names;
mod project;
mod update;

pub use carried::{CONTRACT_HEADER, Language, contract};
pub use files::{Files, write};
pub use names::Names;
pub use project::project;
pub use update::{Update, update};
