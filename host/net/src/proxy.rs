//! Which proxy a connection goes through, by the rules of Go's `net/http`.
//!
//! hyper-util's matcher knows no ports or `*.` in `NO_PROXY`, and kube's refuses an empty entry.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Endpoint, Error, Origin};

/// The default is no proxy. A proxy's URL is checked only when it is needed, so an unusable one stops nothing else.
#[derive(Clone, Default)]
pub struct Proxies {
    http: Option<String>,
    https: Option<String>,
    /// None if not even loopback is an exception.
    no_proxy: Option<String>,
}

impl Proxies {
    /// From `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. Loopback is never sent to these.
    pub fn from_env() -> Self {
        let no_proxy = Some(variable("NO_PROXY").unwrap_or_default());
        Self { http: variable("HTTP_PROXY"), https: variable("HTTPS_PROXY"), no_proxy }
    }

    /// Takes `ALL_PROXY`, which Go does not know, where no other proxy is set.
    #[must_use]
    pub fn or_all_proxy(self) -> Self {
        let all = variable("ALL_PROXY");
        Self { http: self.http.or(all.clone()), https: self.https.or(all), ..self }
    }

    /// One proxy, with no exceptions.
    pub fn always(url: &str) -> Self {
        Self { http: Some(url.into()), https: Some(url.into()), no_proxy: None }
    }

    /// The origin by which a grant names the proxy of this URL. That of a SOCKS proxy is written with `http`.
    pub fn origin_of(url: &str) -> Result<Origin, Error> {
        Proxy::parse(url).map(|proxy| Origin::new(proxy.protocol == Protocol::Https, proxy.endpoint))
    }

    /// Whether the endpoint is that of one of the proxies. Any name may stand for loopback, so there the port decides.
    pub fn contains(&self, endpoint: &Endpoint) -> bool {
        let mut proxies = self.http.iter().chain(&self.https).flat_map(|url| Proxy::parse(url));
        proxies.any(|Proxy { endpoint: own, .. }| {
            own == *endpoint || own.port() == endpoint.port() && endpoint.is_loopback()
        })
    }

    pub(crate) fn select(&self, uri: &Uri) -> Result<Option<Proxy>, Error> {
        let proxy = if uri.scheme_str() == Some("https") { &self.https } else { &self.http };
        let Some(proxy) = proxy else { return Ok(None) };
        let endpoint = Endpoint::of(uri)?;
        if let Some(no_proxy) = &self.no_proxy
            && (endpoint.is_loopback() || no_proxy.split(',').any(|entry| covers(entry, &endpoint)))
        {
            return Ok(None);
        }
        Proxy::parse(proxy).map(Some)
    }
}

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()].iter().flat_map(std::env::var).find(|value| !value.is_empty())
}

/// Whether one entry of `NO_PROXY` covers the endpoint.
fn covers(entry: &str, endpoint: &Endpoint) -> bool {
    let entry = entry.trim().to_lowercase();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return endpoint.address().is_some_and(|address| network.contains(&address));
    }
    let host = match entry.rsplit_once(':') {
        Some((host, port)) if !entry.ends_with(']') && entry.parse::<IpAddr>().is_err() => {
            if port.parse() != Ok(endpoint.port()) {
                return false;
            }
            host
        }
        _ => &entry,
    };
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return endpoint.address() == Some(address.to_canonical());
    }
    let Some(name) = endpoint.name().filter(|_| !host.is_empty()) else { return false };
    // `a.test` covers itself and what is below it, while `.a.test` and `*.a.test` cover only what is below.
    let parent = host.strip_prefix("*.").or(host.strip_prefix('.')).unwrap_or(host);
    name == host || name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Http,
    Https,
    Socks5,
}

pub(crate) struct Proxy {
    pub protocol: Protocol,
    pub endpoint: Endpoint,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

impl Proxy {
    fn parse(text: &str) -> Result<Self, Error> {
        // The URL is not quoted, since it may hold a password.
        let unusable = || Error::unreachable("the proxy's URL must be http://, https:// or socks5://, and HOST[:PORT]");
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{}", text.trim())).map_err(|_| unusable())?;
        let (protocol, usual_port) = match url.scheme() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return Err(unusable()),
        };
        let endpoint = Endpoint::new(url.host_str().unwrap_or_default(), url.port().unwrap_or(usual_port));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login.then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        Ok(Self { protocol, endpoint: endpoint.map_err(|_| unusable())?, login })
    }

    /// Whether the proxy is handed the request itself, and not asked for a tunnel.
    pub fn forwards(&self, uri: &Uri) -> bool {
        self.protocol != Protocol::Socks5 && uri.scheme_str() == Some("http")
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.login.as_ref()?;
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(no_proxy: &str, url: &str) -> bool {
        let proxies = Proxies { http: None, https: Some("proxy.test:3128".into()), no_proxy: Some(no_proxy.into()) };
        proxies.select(&url.parse().unwrap()).unwrap().is_some()
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (no_proxy, covered, not_covered) in [
            ("a.test", "a.test", "ba.test"),
            (" ,, A.Test ,", "b.a.test", "b.test."),
            (".a.test", "b.a.test", "a.test"),
            ("*.a.test", "c.b.a.test", "a.test"),
            ("a.test:443", "a.test", "a.test:6443"),
            ("not an entry,10.0.0.0/8", "10.1.2.3:6443", "192.0.2.1"),
            ("10.1.2.3:6443", "10.1.2.3:6443", "10.1.2.3"),
            ("2001:db8::1", "[2001:db8::1]:6443", "[2001:db8::2]"),
            ("[2001:db8::1]:443", "[2001:db8::1]", "[2001:db8::1]:6443"),
            ("", "127.0.0.2", "0.0.0.0"),
            (".2.3", "localhost", "10.1.2.3"),
        ] {
            assert!(!is_proxied(no_proxy, &format!("https://{covered}")), "{no_proxy:?} {covered}");
            assert!(is_proxied(no_proxy, &format!("https://{not_covered}")), "{no_proxy:?} {not_covered}");
        }
        assert!(!is_proxied("a.test,*", "https://192.0.2.1"));
        assert!(!is_proxied("", "http://a.test"));
    }

    #[test]
    fn a_proxy_url_gives_its_login_and_is_not_quoted_when_it_is_unusable() {
        let proxy = Proxy::parse("socks5h://me:p%40ss@[::1]").unwrap();
        assert_eq!(proxy.endpoint.to_string(), "[::1]:1080");
        assert_eq!(proxy.login, Some(("me".into(), "p@ss".into())));
        assert!(!Proxy::parse("ftp://me:hunter2@a.test").err().unwrap().message.contains("hunter2"));
    }
}
