//! If one of these fails, the change would replace every node of every user. Make it only on purpose, and say so in
//! the changelog.

use super::*;

#[track_caller]
fn assert_golden(spec: Value, payload: &str, hash: &str) {
    let boot = boot(&cluster(json!({"spec": spec})), &World::healthy()).unwrap();
    assert!(boot.payload == payload, "the payload is now:\n{}", boot.payload);
    assert_eq!(boot.hash, hash);
}

#[test]
fn the_direct_form_never_changes() {
    assert_golden(json!({}), include_str!("../../../golden/direct.yaml"), "6fdbf697");
}

#[test]
fn the_tunnel_form_never_changes() {
    let proxy = json!({"httpsProxy": "http://me:secret@gate.example:3128/", "noProxy": "intranet.example"});
    assert_golden(json!({"configuration": {"proxy": proxy}}), include_str!("../../../golden/tunnel.yaml"), "c50f8e76");
}

#[test]
fn the_form_of_a_private_ipv6_cluster_never_changes() {
    let spec = json!({
        "configuration": {"proxy": {"httpsProxy": "http://gate.example"}},
        "networking": {"serviceNetwork": [{"cidr": "fd02::/112"}]},
        "platform": {"aws": {"endpointAccess": "PublicAndPrivate"}},
        "services": [{"service": "APIServer", "servicePublishingStrategy": {"type": "LoadBalancer"}}],
    });
    assert_golden(spec, include_str!("../../../golden/private-ipv6.yaml"), "25a6578d");
}

#[test]
fn the_hash_of_a_successor_never_changes() {
    assert_eq!(boot(&cluster(json!({})), &World::healthy()).unwrap().successor_hash(), "f79a8522");
}
