//! Scenarios: YAML files that put a plugin through its paces on a throwaway control plane. `docs/testing.md` has the format.

mod file;
mod host;
mod pattern;
mod registry;
mod run;
mod server;
mod stage;
mod step;
mod variables;

pub use file::{Scenario, scenario_files};
pub use run::{Failure, Runner};
