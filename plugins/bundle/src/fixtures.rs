//! Objects for the unit tests: the Cluster `retail/shop` in `east`, with its work and a node pool.

use bulkhead_sdk::prelude::*;
use serde_json::{Value, from_value, json};

use crate::owner::{Cluster, NodePool, Scope};
use crate::plan::FINALIZER;
use crate::settings::{Policy, Settings};
use crate::target::Target;
use crate::work::{Work, read_only_spec};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn policy() -> Policy {
    Settings::default().cluster_policy().unwrap()
}

pub fn cluster() -> Cluster {
    let cluster = json!({
        "metadata": {"namespace": "retail", "name": "shop", "uid": "shop-uid", "finalizers": [FINALIZER]},
        "spec": {"managementCluster": "east", "hostedCluster": {"namespace": "hosted", "name": "shop-hc"}},
        "status": {"bundle": {"namespace": "east", "name": "stored"}},
    });
    from_value(cluster).unwrap()
}

pub fn node_pool() -> NodePool {
    let metadata = json!({"namespace": "retail", "name": "spot", "uid": "spot-uid"});
    from_value(json!({"metadata": metadata, "spec": {"clusterName": "shop"}})).unwrap()
}

pub fn target() -> Target {
    let spec = cluster().spec;
    spec.target("shop", &spec.hosted_cluster)
}

pub fn work() -> Work {
    let mut work = Work::new(&Key::new("east", "stored"), &cluster(), read_only_spec(&target(), &policy().query));
    work.metadata.uid = "work-uid".into();
    work.metadata.creation_timestamp = Some(at(0));
    work
}

pub fn answered(entries: &[Value]) -> Work {
    Work { status: from_value(json!({"resourceStatus": {"manifests": entries}})).unwrap(), ..work() }
}

/// The agent's entry about the target, with conditions given by type and status.
pub fn entry(conditions: &[(&str, &str)], values: &[Value]) -> Value {
    let Target { kind, namespace, name, .. } = target();
    let condition = |(type_, status): &(&str, &str)| json!({"type": type_, "status": status, "message": format!("{type_} is {status}")});
    json!({
        "resourceMeta": {"group": "hypershift.openshift.io", "kind": kind, "namespace": namespace, "name": name},
        "conditions": conditions.iter().map(condition).collect::<Vec<_>>(),
        "statusFeedback": {"values": values},
    })
}

pub fn string(name: &str, text: &str) -> Value {
    json!({"name": name, "fieldValue": {"type": "String", "string": text}})
}

pub fn raw(name: &str, json: &str) -> Value {
    json!({"name": name, "fieldValue": {"type": "JsonRaw", "jsonRaw": json}})
}
