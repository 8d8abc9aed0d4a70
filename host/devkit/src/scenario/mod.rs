//! Scenarios: YAML files that put a plugin through its paces on a throwaway control plane. `docs/testing.md` has the format.

mod activity;
mod cluster;
mod clusters;
mod end_state;
mod failure;
mod faults;
mod file;
mod host;
mod ignore;
mod journal;
mod pattern;
mod plugins;
mod registry;
mod rest;
mod run;
mod server;
mod setup;
mod shape;
mod snapshot;
mod stage;
mod step;
mod variables;
mod webhooks;

pub use failure::Failure;
pub use file::{Scenario, scenario_files};
pub use plugins::Plugins;
pub use run::{Passed, Runner};
