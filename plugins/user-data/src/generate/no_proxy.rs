//! What bypasses the cluster's proxy.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::endpoint::{Endpoint, Host};
use crate::cluster::HostedCluster;

const ALWAYS: [&str; 6] = ["127.0.0.1", "localhost", ".svc", ".cluster.local", ".local", "169.254.169.254"];

/// What a booting node reaches directly, if the cluster has a proxy.
pub fn for_ignition(cluster: &HostedCluster) -> Option<BTreeSet<String>> {
    cluster.proxy("httpProxy").or(cluster.proxy("httpsProxy"))?;
    let instances = match cluster.region() {
        "us-east-1" => ".ec2.internal".into(),
        region => format!(".{region}.compute.internal"),
    };
    let networking = &cluster.spec.networking;
    let networks = [&networking.machine_network, &networking.cluster_network, &networking.service_network];
    let cidrs = networks.into_iter().flatten().map(|network| &*network.cidr).filter(|cidr| !cidr.is_empty());
    Some(ALWAYS.into_iter().chain(cidrs).chain(entries(cluster)).map(String::from).chain([instances]).collect())
}

/// Whether the user's own list lets nodes reach the API server directly.
pub fn exempts_api(cluster: &HostedCluster, local: &Endpoint, remote: &Endpoint) -> bool {
    let networking = &cluster.spec.networking;
    let first_networks = [networking.service_network.first(), networking.cluster_network.first()];
    entries(cluster).map(str::to_ascii_lowercase).any(|entry| {
        entry == "*"
            || entry.contains("kubernetes")
            || first_networks.iter().flatten().any(|network| network.cidr.eq_ignore_ascii_case(&entry))
            || matches(&entry, local)
            || matches(&entry, remote)
    })
}

fn entries(cluster: &HostedCluster) -> impl Iterator<Item = &str> {
    cluster.proxy("noProxy").unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

fn matches(entry: &str, endpoint: &Endpoint) -> bool {
    // The colons of a bare IPv6 address or network bring no port.
    let (pattern, port) = match entry.rsplit_once(':') {
        Some((pattern, port)) if network(entry).is_none() => (pattern, port.parse().ok()),
        _ => (entry, Some(endpoint.port)),
    };
    port == Some(endpoint.port)
        && match &endpoint.host {
            Host::Address(address) => network(pattern).is_some_and(|network| network.contains(address)),
            Host::Name(name) => matches_name(pattern, &name.to_ascii_lowercase()),
        }
}

/// A CIDR, or an address as a network of one.
fn network(text: &str) -> Option<IpNet> {
    let text = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()
}

fn matches_name(pattern: &str, name: &str) -> bool {
    let is_under = |domain| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
    match pattern.strip_prefix("*.").or_else(|| pattern.strip_prefix('.')) {
        Some(domain) => is_under(domain),
        None => name == pattern || is_under(pattern),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::cluster;

    fn with_no_proxy(no_proxy: &str, region: &str) -> HostedCluster {
        let proxy = json!({"httpsProxy": "http://gate", "noProxy": no_proxy});
        cluster(json!({"spec": {"configuration": {"proxy": proxy}, "platform": {"aws": {"region": region}}}}))
    }

    fn assert_exempts(local: &str, remote: &str, exempting: &str, others: &str) {
        let [local, remote] = [local, remote].map(|host| Endpoint::of_url(&format!("https://{host}:6443")).unwrap());
        for (entries, expected) in [(exempting, true), (others, false)] {
            for entry in entries.split_whitespace() {
                let cluster = with_no_proxy(&format!("other.test,, {entry} "), "eu-north-1");
                assert_eq!(exempts_api(&cluster, &local, &remote), expected, "{entry}");
            }
        }
    }

    #[test]
    fn a_name_matches_on_whole_labels() {
        assert_exempts(
            "172.20.0.1",
            "API.shop.example",
            "api.shop.example Shop.Example .shop.example *.example shop.example:6443 .example:6443",
            "hop.example .api.shop.example *.api.shop.example *hop.example shop.example:443 shop.example:x shop . :6443",
        );
    }

    #[test]
    fn an_address_matches_itself_and_the_networks_around_it() {
        assert_exempts(
            "172.20.0.1",
            "[2001:db8::5]",
            "172.20.0.1 172.20.0.1:6443 172.16.0.0/12 172.16.0.0/12:6443 2001:DB8:0::5 [2001:db8::5] \
             [2001:db8::5]:6443 2001:db8::/32",
            "172.20.0.10 172.20.0.1:443 172.21.0.0/16 0.1 .0.1 2001:db8::5:6443 [2001:db8::5]:443 2001:db9::/32",
        );
    }

    #[test]
    fn the_in_cluster_names_of_the_api_exempt_it_too() {
        let exempting = "* KUBERNETES.default.svc 10.96.0.0/16 10.128.0.0/14";
        assert_exempts("172.20.0.1", "api.shop.example", exempting, ".svc 10.0.0.0/8 10.8.0.0/16");
    }

    #[test]
    fn ignitions_list_is_sorted_and_has_each_entry_once() {
        let list =
            |region| Vec::from_iter(for_ignition(&with_no_proxy(" B.test,,localhost", region)).unwrap()).join(" ");
        let rest = ".local .svc 10.128.0.0/14 10.8.0.0/16 10.96.0.0/16 127.0.0.1 169.254.169.254 B.test localhost";
        assert_eq!(list("us-east-1"), format!(".cluster.local .ec2.internal {rest}"));
        assert_eq!(list("eu-north-1"), format!(".cluster.local .eu-north-1.compute.internal {rest}"));
    }
}
