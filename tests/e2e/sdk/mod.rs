//! What the Rust SDK adds to the contract, with the plugin `typed`.

mod crds;
mod finalizers;
mod objects;

use crate::support::*;

fn config(cluster: &Cluster, mode: Value) -> Value {
    json!({"namespace": cluster.namespace(), "mode": mode})
}
