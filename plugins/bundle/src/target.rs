//! The object on the management cluster that an owner mirrors.

use serde_json::{Value, json};

pub const GROUP: &str = "hypershift.openshift.io";

#[derive(Debug, PartialEq)]
pub struct Target {
    pub kind: &'static str,
    pub resource: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Target {
    /// An object that has only the target's type and name.
    pub fn identity(&self) -> Value {
        json!({
            "apiVersion": format!("{GROUP}/v1beta1"),
            "kind": self.kind,
            "metadata": {"namespace": self.namespace, "name": self.name},
        })
    }
}
