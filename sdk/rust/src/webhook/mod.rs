//! Admission and conversion webhooks.

mod admission;
mod converter;
mod declare;
mod partial;
mod verdict;

pub use admission::{Admission, Operation, User};
pub use converter::Converter;
pub use declare::{Resources, Webhook};
pub use verdict::Verdict;
