//! The hash that names the Secrets, and the two that the ignition server recomputes.

use serde_json::json;

use super::no_proxy;
use super::settings::pruned;
use crate::cluster::HostedCluster;

/// 32-bit FNV-1a, in hex.
pub fn fnv(bytes: &[u8]) -> String {
    let hash = bytes.iter().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

/// The server hashes the bytes as Go prints a slice: `[123 125]`.
pub fn of_pull_secret(bytes: &[u8]) -> String {
    let numbers: Vec<_> = bytes.iter().map(u8::to_string).collect();
    fnv(format!("[{}]", numbers.join(" ")).as_bytes())
}

/// Covers what a running node cannot take up. Anything more would replace nodes for nothing.
pub fn of_node(cluster: &HostedCluster, payload: &str, version: &str) -> String {
    let spec = &cluster.spec;
    let trust_bundle = spec.additional_trust_bundle.as_ref().map_or("", |bundle| &bundle.name);
    let mut settings = pruned(&json!({
        "image": spec.configuration.image,
        "noProxy": no_proxy::for_ignition(cluster),
        "proxy": spec.configuration.proxy,
    }));
    // Any crate in a build can turn on the `serde_json` feature that keeps insertion order.
    settings.sort_all_objects();
    fnv([payload, version, &spec.pull_secret.name, trust_bundle, &settings.to_string()].concat().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::cluster;

    #[test]
    fn the_hashes_are_those_that_the_server_computes() {
        assert_eq!([fnv(b""), fnv(b"a"), fnv(b"foobar")], ["811c9dc5", "e40c292c", "bf9cf968"]);
        assert_eq!(of_pull_secret(b"{}"), "829b997b");
    }

    #[test]
    fn the_node_hash_joins_its_parts_with_nothing_between() {
        assert_eq!(of_node(&cluster(json!({})), "docs", "4.20.1"), fnv(b"docs4.20.1pull{}"));
        let configuration =
            json!({"proxy": {"noProxy": "a", "httpProxy": ""}, "image": {"z": false, "a": [{"b": ""}]}});
        let set = cluster(json!({"spec": {"additionalTrustBundle": {"name": "cas"}, "configuration": configuration}}));
        let text = br#"docs4.20.1pullcas{"image":{"a":[{}],"z":false},"proxy":{"noProxy":"a"}}"#;
        assert_eq!(of_node(&set, "docs", "4.20.1"), fnv(text));
    }
}
