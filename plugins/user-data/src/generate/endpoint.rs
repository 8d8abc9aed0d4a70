//! Hosts and ports. They go into shell scripts and HAProxy's configuration, so none is used unparsed.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::Uri;
use serde_json::Value;

use crate::cluster::HostedCluster;
use crate::failure::{Reason, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    Address(IpAddr),
    /// Only letters, digits, `-`, `_` and `.`.
    Name(String),
}

/// Prints as `host:port`, with an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Where the nodes of a private cluster reach its API server.
    pub fn private(cluster: &HostedCluster) -> Self {
        // The API server has made sure that the cluster's name is a DNS name.
        let host = Host::Name(format!("api.{}.hypershift.local", cluster.metadata.name));
        Self { host, port: if cluster.api_has_load_balancer() { 6443 } else { 443 } }
    }

    /// The server of the current context. The error quotes nothing, since a kubeconfig is secret.
    pub fn of_kubeconfig(kubeconfig: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(kubeconfig).map_err(|_| "is not UTF-8")?;
        let config = bulkhead_yaml::document(text).map_err(|error| format!("is not valid YAML: {error}"))?;
        let context = named(&config["contexts"], &config["current-context"]).ok_or("has no current context")?;
        let cluster = named(&config["clusters"], &context["context"]["cluster"])
            .ok_or("lacks the cluster of its current context")?;
        let server = cluster["cluster"]["server"].as_str().and_then(Self::of_url);
        Ok(server.ok_or("has a server that is not an http or https URL with a valid host and port")?)
    }

    /// The host and port of an `http` or `https` URL.
    pub fn of_url(url: &str) -> Option<Self> {
        let url: Uri = url.parse().ok()?;
        let default_port = match url.scheme_str()? {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        // `Uri::port` does not tell a bad port from none.
        let host = url.host()?;
        let host_and_port = url.authority()?.as_str().rsplit('@').next()?;
        let port = match host_and_port.strip_prefix(host)? {
            "" | ":" => default_port,
            port => port.strip_prefix(':')?.parse().ok().filter(|port| *port != 0)?,
        };
        Some(Self { host: Host::parse(host)?, port })
    }
}

/// The address and port at which each node offers the API server to its pods.
pub fn local(cluster: &HostedCluster) -> Result<(IpAddr, u16)> {
    let invalid = |problem: String| Reason::InvalidConfig.because(format!("spec.networking.apiServer.{problem}"));
    let networking = &cluster.spec.networking;
    let is_ipv6 = networking.service_network.first().is_some_and(|network| network.cidr.contains(':'));
    let address = match &*networking.api_server.advertise_address {
        "" if is_ipv6 => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1).into(),
        "" => Ipv4Addr::new(172, 20, 0, 1).into(),
        text => text.parse().map_err(|_| invalid(format!("advertiseAddress {text:?} is not an IP address")))?,
    };
    let port = networking.api_server.port.unwrap_or(6443);
    let valid_port = u16::try_from(port).ok().filter(|port| *port != 0);
    Ok((address, valid_port.ok_or_else(|| invalid(format!("port {port} is not between 1 and 65535")))?))
}

fn named<'a>(items: &'a Value, name: &Value) -> Option<&'a Value> {
    items.as_array()?.iter().find(|item| !name.is_null() && item["name"] == *name)
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        if let Some(address) = text.strip_prefix('[') {
            return Some(Self::Address(IpAddr::V6(address.strip_suffix(']')?.parse().ok()?)));
        }
        if let Ok(address) = text.parse() {
            return Some(Self::Address(IpAddr::V4(address)));
        }
        let is_name =
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        is_name.then(|| Self::Name(text.into()))
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]:{}", self.port),
            Host::Address(address) => write!(f, "{address}:{}", self.port),
            Host::Name(name) => write!(f, "{name}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{cluster, reason};

    #[test]
    fn a_url_gives_its_host_and_port_and_nothing_else() {
        for (url, endpoint) in [
            ("https://api.example", "api.example:443"),
            ("HTTP://gate.example:/", "gate.example:80"),
            ("http://me:p%40ss:w@rd@gate.example:3128/path?q#f", "gate.example:3128"),
            ("http://me:1234@10.0.0.9", "10.0.0.9:80"),
            ("https://[2001:DB8:0::1]:6443", "[2001:db8::1]:6443"),
            ("https://[::1]", "[::1]:443"),
        ] {
            assert_eq!(Endpoint::of_url(url).map(|it| it.to_string()).as_deref(), Some(endpoint), "{url}");
        }
    }

    #[test]
    fn other_urls_are_refused() {
        let urls = "gate:3128 socks5://gate:1080 https:// https://:443 http://a:0 http://a:65536 http://a:x http://[a] \
                    http://::1 http://[::1]x";
        for url in urls.split(' ') {
            assert_eq!(Endpoint::of_url(url), None, "{url}");
        }
    }

    #[test]
    fn no_character_that_a_shell_or_haproxy_would_act_on_gets_through() {
        for c in ('\0'..='\u{17f}').filter(|c| !c.is_ascii_alphanumeric() && !"-_.".contains(*c)) {
            let endpoint = Endpoint::of_url(&format!("https://a{c}b")).map(|it| it.to_string());
            assert!(matches!(endpoint.as_deref(), None | Some("a:443" | "b:443")), "{c:?} gives {endpoint:?}");
            let address = json!({"spec": {"networking": {"apiServer": {"advertiseAddress": format!("10.0.0.1{c}")}}}});
            assert_eq!(reason(local(&cluster(address))), Some(Reason::InvalidConfig), "{c:?}");
        }
    }

    #[test]
    fn the_local_address_follows_the_first_service_network() {
        let of = |networking| local(&cluster(json!({"spec": {"networking": networking}})));
        let networks = |first, second| json!({"serviceNetwork": [{"cidr": first}, {"cidr": second}]});
        assert_eq!(of(networks("10.1.0.0/16", "fd02::/112")), Ok(("172.20.0.1".parse().unwrap(), 6443)));
        assert_eq!(of(networks("fd02::/112", "10.1.0.0/16")), Ok(("fd00::1".parse().unwrap(), 6443)));
        let own = json!({"apiServer": {"advertiseAddress": "10.9.9.9", "port": 443}});
        assert_eq!(of(own), Ok(("10.9.9.9".parse().unwrap(), 443)));
        assert_eq!(reason(of(json!({"apiServer": {"port": 70_000}}))), Some(Reason::InvalidConfig));
    }

    #[test]
    fn an_unusable_kubeconfig_is_never_quoted() {
        let context = "current-context: a\ncontexts: [{name: a, context: {cluster: hunter2}}]";
        for (text, problem) in [
            ("token: [hunter2".into(), "is not valid YAML"),
            ("current-context: hunter2".into(), "has no current context"),
            (context.into(), "lacks the cluster"),
            (format!("{context}\nclusters: [{{name: hunter2, cluster: {{server: hunter2}}}}]"), "has a server that"),
        ] {
            let message = Endpoint::of_kubeconfig(String::as_bytes(&text)).unwrap_err();
            assert!(message.starts_with(problem) && !message.contains("hunter2"), "{message}");
        }
    }
}
