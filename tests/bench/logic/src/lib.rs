//! What the benchmark's controllers decide. `controller-runtime/logic.go` says the same in Go.
//!
//! A controller named `mirror` or `mirror-7` owns the Widgets of the API group of that name. It keeps a ConfigMap and a
//! status for each, made from the Widget's text and, unless it only greets, from a ConfigMap and a Secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The controllers that read a ConfigMap and a Secret.
pub const FLEET: [&str; 5] = ["mirror", "checksum", "inventory", "search", "preview"];

pub type Data = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub text: String,
    /// The name of both the ConfigMap and the Secret.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    /// Of the child's values.
    pub bytes: usize,
}

impl Status {
    pub fn of(generation: Option<i64>, child: &Data) -> Self {
        Self { observed_generation: generation.unwrap_or_default(), bytes: child.values().map(String::len).sum() }
    }
}

pub fn group(controller: &str) -> String {
    format!("{controller}.bench.bulkhead.dev")
}

pub fn child_name(controller: &str, widget: &str) -> String {
    format!("{controller}-{widget}")
}

pub fn reads_sources(controller: &str) -> bool {
    FLEET.contains(&controller)
}

pub fn greet(text: &str) -> Data {
    [("message".into(), format!("Hello, {text}!"))].into()
}

/// The child's data, for a controller of the fleet. `secret` has the Secret's values, ordered by key.
pub fn derive<'a>(controller: &str, text: &str, config: &Data, secret: impl Iterator<Item = &'a Vec<u8>>) -> Data {
    let each_value = |of: &dyn Fn(&str) -> String| config.iter().map(|(key, value)| (key.clone(), of(value))).collect();
    let mut child: Data = match controller {
        "mirror" => config.clone(),
        "checksum" => each_value(&|value| hex::encode(Sha256::digest(value))),
        "inventory" => each_value(&|value| value.len().to_string()),
        "search" => {
            each_value(&|value| value.split('\n').filter(|line| line.contains(text)).collect::<Vec<_>>().join("\n"))
        }
        _ => each_value(&|value| value.split('\n').next().unwrap_or_default().into()),
    };
    let mut digest = Sha256::new();
    secret.for_each(|value| digest.update(value));
    child.insert("secret".into(), hex::encode(digest.finalize()));
    child
}
