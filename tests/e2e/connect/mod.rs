//! How the host gets into a cluster, and what it makes of the API server's hints.

mod expiry;
mod hints;
