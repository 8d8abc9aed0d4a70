//! Tools for the authors of plugins: new projects, and scenarios for `bulkhead test`. A running host needs none of it.

pub mod scaffold;
pub mod scenario;
