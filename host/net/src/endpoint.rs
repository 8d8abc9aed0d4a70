//! A host and a port, in one spelling.

use std::fmt::{self, Display};
use std::net::IpAddr;

use http::Uri;
use url::Host;

use crate::Error;

/// Where a connection goes. `127.1`, `2130706433` and `::ffff:127.0.0.1` all give the host `127.0.0.1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    host: Host,
    port: u16,
}

impl Endpoint {
    /// The host is spelled as in a URL, so an IPv6 address has its brackets.
    pub fn new(host: &str, port: u16) -> Result<Self, Error> {
        let host = match Host::parse(host).map_err(|_| Error::unreachable("the URL has no valid host"))? {
            Host::Ipv6(address) => address.to_ipv4_mapped().map_or(Host::Ipv6(address), Host::Ipv4),
            host => host,
        };
        Ok(Self { host, port })
    }

    /// That of an `http` or `https` URL.
    pub fn of(uri: &Uri) -> Result<Self, Error> {
        let usual_port = match uri.scheme_str() {
            Some("http") => 80,
            Some("https") => 443,
            _ => return Err(Error::unreachable("the URL is neither http nor https")),
        };
        Self::new(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual_port))
    }

    /// None if the host is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// Whether it is `localhost` or a loopback address. No name is looked up.
    pub fn is_loopback(&self) -> bool {
        self.name() == Some("localhost") || self.address().is_some_and(|address| address.is_loopback())
    }

    pub(crate) fn name(&self) -> Option<&str> {
        if let Host::Domain(name) = &self.host { Some(name) } else { None }
    }

    /// The name, or the address without brackets.
    pub(crate) fn bare_host(&self) -> String {
        self.address().map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
