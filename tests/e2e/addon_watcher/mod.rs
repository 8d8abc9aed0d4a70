//! The `addon-watcher` plugin, and what it shows of the host: shared watches, narrow triggers and small caches.

mod cost;
mod hub;
mod inputs;
mod writes;
