//! Keeps requests that others direct away from the machine itself and from its cloud's metadata service.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::{Endpoint, Error, ErrorKind};

/// The metadata services outside the link-local range: those of Alibaba, Azure and Oracle.
const METADATA: [Ipv4Addr; 3] =
    [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(168, 63, 129, 16), Ipv4Addr::new(192, 0, 0, 192)];

/// Refuses loopback, link-local and metadata addresses, except those that the admin has named.
///
/// Private ranges pass, since that is where a cluster's own services are. Behind a proxy only literal addresses can be
/// judged, because the proxy looks the names up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Guard {
    opened: BTreeSet<Endpoint>,
}

impl Guard {
    /// Opens one port of an address. A name is opened whatever it resolves to.
    pub fn open(&mut self, endpoint: Endpoint) {
        self.opened.insert(endpoint);
    }

    /// Whether opening this endpoint would give something that is otherwise refused.
    pub fn is_guarded(endpoint: &Endpoint) -> bool {
        Self::default().check(endpoint).is_err()
    }

    /// Judges what can be judged without looking a name up.
    pub fn check(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let last_label = endpoint.name().and_then(|name| name.trim_end_matches('.').rsplit('.').next());
        let address =
            if last_label == Some("localhost") { Some(Ipv4Addr::LOCALHOST.into()) } else { endpoint.address() };
        match address {
            Some(address) if !self.permits(endpoint, address) => Err(refusal(endpoint)),
            _ => Ok(()),
        }
    }

    /// Of the addresses that the endpoint has resolved to, those that may be dialled.
    pub(crate) fn select(&self, endpoint: &Endpoint, mut resolved: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Error> {
        resolved.retain(|address| self.permits(endpoint, address.ip().to_canonical()));
        if resolved.is_empty() { Err(refusal(endpoint)) } else { Ok(resolved) }
    }

    fn permits(&self, endpoint: &Endpoint, address: IpAddr) -> bool {
        let is_localhost = address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
        let opens = |opened: &Endpoint| {
            let names_address = opened.address() == Some(address) || is_localhost && opened.name() == Some("localhost");
            opened == endpoint || names_address && opened.port() == endpoint.port()
        };
        !is_guarded(address) || self.opened.iter().any(opens)
    }
}

/// It does not say what a name resolved to.
fn refusal(endpoint: &Endpoint) -> Error {
    Error::new(ErrorKind::Refused, format_args!("the host may not connect to {endpoint}"))
}

fn is_guarded(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            // Linux takes 0.0.0.0 for the machine itself.
            let is_this_network = address.octets()[0] == 0;
            is_this_network || address.is_loopback() || address.is_link_local() || METADATA.contains(&address)
        }
        IpAddr::V6(address) => {
            // Those of AWS and Google.
            let is_metadata = matches!(address.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]);
            is_metadata || address.is_unicast_link_local() || embedded(address).is_some_and(|it| is_guarded(it.into()))
        }
    }
}

/// The IPv4 address that an IPv6 one stands for. `::` and `::1` fall into 0.0.0.0/8 this way.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let (high, low) = match address.segments() {
        // Compatible, mapped and translated.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0, 0, 0, 0, 0xffff, 0, high, low] => (high, low),
        // NAT64, with the well-known prefix or the one for local use.
        [0x64, 0xff9b, 0 | 1, .., high, low] => (high, low),
        // 6to4.
        [0x2002, high, low, ..] => (high, low),
        _ => return None,
    };
    Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: &str, port: u16) -> Endpoint {
        Endpoint::new(host, port).unwrap()
    }

    fn opening(host: &str, port: u16) -> Guard {
        let mut guard = Guard::default();
        guard.open(at(host, port));
        guard
    }

    fn select(guard: &Guard, name: &str, resolved: &[&str]) -> Result<Vec<String>, Error> {
        let resolved = resolved.iter().map(|address| SocketAddr::new(address.parse().unwrap(), 443)).collect();
        Ok(guard.select(&at(name, 443), resolved)?.iter().map(|address| address.ip().to_string()).collect())
    }

    #[test]
    fn a_guarded_address_is_refused_in_every_spelling() {
        let loopback =
            "127.0.0.1 127.9.9.9 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 0 [::1] [::] LocalHost a.localhost.";
        let link_local = "169.254.169.254 169.254.170.2 [fe80::1]";
        let metadata = "100.100.100.200 168.63.129.16 192.0.0.192 [fd00:ec2::254] [fd20:ce::254]";
        let embedded = "[::ffff:127.0.0.1] [::127.0.0.1] [::ffff:0:7f00:1] [64:ff9b::a9fe:a9fe] [2002:7f00:1::1]";
        for host in [loopback, link_local, metadata, embedded].iter().flat_map(|hosts| hosts.split(' ')) {
            assert_eq!(Guard::default().check(&at(host, 80)).map_err(|it| it.kind), Err(ErrorKind::Refused), "{host}");
        }
    }

    #[test]
    fn public_and_private_addresses_pass() {
        for host in
            "192.0.2.1 10.0.0.1 100.64.0.1 [2001:db8::1] [fd12::1] [64:ff9b::c000:201] localhost.test".split(' ')
        {
            Guard::default().check(&at(host, 80)).unwrap();
        }
    }

    #[test]
    fn only_the_addresses_that_pass_are_dialled_and_a_refusal_names_none() {
        let guard = Guard::default();
        assert_eq!(select(&guard, "a.test", &["127.0.0.1", "192.0.2.1", "::1"]).unwrap(), ["192.0.2.1"]);
        let refusal = select(&guard, "a.test", &["::ffff:169.254.0.1"]).unwrap_err();
        assert_eq!(refusal.message, "the host may not connect to a.test:443");
    }

    #[test]
    fn naming_an_address_opens_only_its_port() {
        let guard = opening("127.0.0.1", 443);
        guard.check(&at("127.1", 443)).unwrap();
        guard.check(&at("127.0.0.1", 444)).unwrap_err();
        guard.check(&at("127.0.0.2", 443)).unwrap_err();
        assert_eq!(select(&guard, "a.test", &["::1", "127.0.0.1"]).unwrap(), ["127.0.0.1"]);
        opening("localhost", 443).check(&at("[::1]", 443)).unwrap();
    }

    #[test]
    fn naming_a_name_opens_no_other_way_to_its_addresses() {
        let guard = opening("a.test", 443);
        assert_eq!(select(&guard, "a.test", &["127.0.0.1"]).unwrap(), ["127.0.0.1"]);
        select(&guard, "b.test", &["127.0.0.1"]).unwrap_err();
        guard.check(&at("127.0.0.1", 443)).unwrap_err();
    }
}
