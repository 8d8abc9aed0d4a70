//! A scheme, a host and a port, and the patterns by which a grant names them.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::{Context as _, anyhow, ensure};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use url::Url;

use crate::{Endpoint, Error};

/// The part of an `http` or `https` URL that says who gets the request. It is safe to show.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    is_https: bool,
    endpoint: Endpoint,
}

impl Origin {
    pub fn new(is_https: bool, endpoint: Endpoint) -> Self {
        Self { is_https, endpoint }
    }

    pub fn of(url: &Url) -> Result<Self, Error> {
        let is_https = match url.scheme() {
            "http" => false,
            "https" => true,
            _ => return Err(Error::unreachable("the URL is neither http nor https")),
        };
        let port = url.port().unwrap_or(usual_port(is_https));
        Ok(Self { is_https, endpoint: Endpoint::new(url.host_str().unwrap_or_default(), port)? })
    }

    pub fn is_https(&self) -> bool {
        self.is_https
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    /// As the `Host` header has it: with no port, if that is the usual one.
    pub(crate) fn authority(&self) -> String {
        let whole = self.endpoint.to_string();
        let usual = format!(":{}", usual_port(self.is_https));
        whole.strip_suffix(&usual).unwrap_or(&whole).to_owned()
    }
}

fn usual_port(is_https: bool) -> u16 {
    if is_https { 443 } else { 80 }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.authority())
    }
}

/// An origin such as `https://vault.example:8200`, or `https://*.example:6443`, where `*` is one or more whole labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OriginPattern {
    /// Without the `*.`.
    base: Origin,
    is_wildcard: bool,
}

impl OriginPattern {
    pub fn matches(&self, origin: &Origin) -> bool {
        if !self.is_wildcard {
            return *origin == self.base;
        }
        let names = origin.endpoint.name().zip(self.base.endpoint.name());
        let labels = names.and_then(|(name, parent)| name.strip_suffix(parent)?.strip_suffix('.'));
        origin.is_https == self.base.is_https
            && origin.endpoint.port() == self.base.endpoint.port()
            && labels.is_some_and(are_labels)
    }

    /// Whether it matches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || self.is_wildcard && self.matches(&other.base)
    }

    pub fn is_https(&self) -> bool {
        self.base.is_https
    }

    /// What it opens in a [`Guard`](crate::Guard). A name opens nothing, since others decide what it resolves to.
    pub fn named_address(&self) -> Option<&Endpoint> {
        let endpoint = &self.base.endpoint;
        (!self.is_wildcard && (endpoint.is_loopback() || endpoint.address().is_some())).then_some(endpoint)
    }
}

fn are_labels(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    text.split('.').all(|label| !label.is_empty() && label.bytes().all(is_plain))
}

impl FromStr for OriginPattern {
    type Err = anyhow::Error;

    /// An error does not quote the text, which may be a whole URL with a secret in it.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let malformed = || anyhow!("write an origin, such as https://vault.example:8200 or https://*.example");
        let (scheme, rest) = text.trim().split_once("://").ok_or_else(malformed)?;
        let parent = rest.strip_prefix("*.");
        let authority = parent.unwrap_or(rest);
        let authority = authority.strip_suffix('/').unwrap_or(authority);
        ensure!(!authority.contains(['/', '\\', '?', '#', '@']), "an origin has no path, query or user: remove that");
        ensure!(!authority.contains('*'), "`*.` may only begin a name, as in https://*.example");
        // A template whose variable is not set must not give the usual port by that.
        ensure!(!authority.ends_with(':'), "its port is blank: fill that in, or remove the colon");

        let url = Url::parse(&format!("{scheme}://{authority}")).map_err(|_| malformed())?;
        let base = Origin::of(&url).map_err(|_| malformed())?;
        if let Some(name) = base.endpoint.name() {
            are_labels(name.strip_suffix('.').unwrap_or(name)).then_some(()).ok_or_else(malformed)?;
        } else {
            parent.is_none().then_some(()).context("`*.` cannot come before an IP address")?;
        }
        Ok(Self { base, is_wildcard: parent.is_some() })
    }
}

impl Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wildcard = if self.is_wildcard { "*." } else { "" };
        write!(f, "{}://{wildcard}{}", self.base.scheme(), self.base.authority())
    }
}

impl Serialize for OriginPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for OriginPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> OriginPattern {
        text.parse().unwrap()
    }

    fn matches(text: &str, url: &str) -> bool {
        pattern(text).matches(&Origin::of(&url.parse().unwrap()).unwrap())
    }

    #[test]
    fn a_wildcard_stands_for_whole_labels_at_one_scheme_and_port() {
        for url in ["https://a.shop.test/x", "https://A.b.Shop.test:443"] {
            assert!(matches("https://*.shop.test", url), "{url}");
        }
        for url in [
            "https://shop.test",
            "https://.shop.test",
            "https://a..shop.test",
            "https://badshop.test",
            "https://a.shop.test.bad.test",
            "https://a.shop.test@bad.test",
            "https://bad.test\\.shop.test",
            "https://bad.test#.shop.test",
            "https://a.shop.test:8443",
            "http://a.shop.test",
            "http://a.shop.test:443",
        ] {
            assert!(!matches("https://*.shop.test", url), "{url}");
        }
    }

    #[test]
    fn an_origin_has_one_spelling() {
        assert_eq!(pattern(" HTTPS://Vault.Test:443/ ").to_string(), "https://vault.test");
        assert_eq!(pattern("http://*.a.test:8080").to_string(), "http://*.a.test:8080");
        assert!(matches("http://127.0.0.1:8200", "http://[::ffff:7f00:1]:8200"));
        assert!(!matches("https://vault.test", "https://a.vault.test"));
    }

    #[test]
    fn a_pattern_covers_only_narrower_ones() {
        let wide = pattern("https://*.test");
        assert!(wide.covers(&wide) && wide.covers(&pattern("https://*.a.test")));
        assert!(wide.covers(&pattern("https://a.test")) && !wide.covers(&pattern("https://test")));
        assert!(!pattern("https://a.test").covers(&pattern("https://*.a.test")));
    }

    #[test]
    fn only_an_address_or_localhost_opens_the_guard() {
        let opens = |text| pattern(text).named_address().is_some();
        assert!(opens("http://127.0.0.1:1") && opens("http://localhost:1") && opens("http://[::1]"));
        assert!(!opens("http://a.test") && !opens("http://*.localhost") && !opens("http://a.localhost"));
    }

    #[test]
    fn anything_else_is_refused_and_not_quoted() {
        let texts = "* a.test ftp://a.test https:// https://* https://*. https://a.*.test https://*a.test https://*.1.2.3.4 \
            https://a.test: https://a.test:x https://$HOST https://a.test/hunter2 https://me:hunter2@a.test";
        for text in texts.split_whitespace() {
            assert!(!text.parse::<OriginPattern>().expect_err(text).to_string().contains("hunter2"));
        }
    }
}
