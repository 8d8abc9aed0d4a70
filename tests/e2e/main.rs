//! End-to-end tests against a real API server. They are one binary, so that they link once and can share a control plane.

use bulkhead_test_support as support;

mod addon_watcher;
mod bad_input;
mod bundle;
mod clusters;
mod connect;
mod contract;
mod control_plane;
mod cvo_config;
mod debugging;
mod deploy;
mod devkit;
mod ensure;
mod explain;
mod faults;
mod fleet;
mod go;
mod grants;
mod guests;
mod harness;
mod http;
mod installer;
mod isolation;
mod rbac;
mod registry_plugins;
mod reload;
mod replicas;
mod resident;
mod scenarios;
mod sdk;
mod soak;
mod status;
mod user_data;
mod webhooks;
