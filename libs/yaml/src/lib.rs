//! Kubernetes YAML, to and from [`serde_json::Value`].
//!
//! ```
//! let objects = bulkhead_yaml::documents("mode: 0644\ndebug: on\nname: 'on'\n---\n# nothing\n")?;
//! assert_eq!(objects, [serde_json::json!({"mode": 420, "debug": true, "name": "on"})]);
//! assert_eq!(bulkhead_yaml::to_string(&objects[0]), "debug: true\nmode: 420\nname: \"on\"\n");
//! # Ok::<(), bulkhead_yaml::Error>(())
//! ```
#![deny(missing_docs)]

mod error;
pub mod json;
mod limits;
mod read;
mod respell;
mod scalar;
mod split;
mod style;
mod write;

pub use error::Error;
pub use limits::{MAX_ALIAS_BYTES, MAX_BYTES, MAX_DEPTH, MAX_NODES};
pub use read::{document, documents};
pub use write::to_string;
