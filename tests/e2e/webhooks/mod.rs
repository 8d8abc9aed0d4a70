//! Admission and conversion webhooks.

mod admission;
mod balancer;
mod bounds;
mod certificates;
mod conversion;
mod failures;
mod grants;
mod replicas;
pub mod stage;
