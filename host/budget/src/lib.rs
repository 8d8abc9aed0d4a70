//! Shares the host's memory and CPU time among plugins.
//!
//! The host has one [`Budget`], and each plugin has an [`Account`] in it. Memory is counted in two ways:
//!
//! - A [`Reservation`] is for work that ends: a reconcile, a page of a list, a compilation. It asks before it grows,
//!   may have to wait, and can be revoked if its plugin is over its share.
//! - A [`Charge`] is for what stays: a cache, an index, a queue. It counts against each [`Reader`] of it. When the
//!   charges grow too large, a reader is stopped.
//!
//! Nothing here knows of Kubernetes or of WebAssembly.

mod account;
mod budget;
mod charge;
mod counted;
pub mod cpu;
mod heap;
mod ledger;
mod machine;
mod reservation;
mod throttle;

pub use account::Account;
pub use budget::Budget;
pub use charge::{CacheLimit, Charge, Reader, Reading};
pub use counted::Counted;
pub use ledger::Shortage;
pub use reservation::{Buffer, Reservation};
pub use throttle::Throttle;
