//! Where the API server reaches the webhooks, and the names that follow from that.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Host, Url};

use bulkhead_capability::webhook::WebhookType;
use bulkhead_runtime::cluster::Key;

const SERVICE_PORT: u16 = 443;

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Service(Key),
    Url(Url),
}

/// That of the chart, in a release named `bulkhead` in the namespace `bulkhead`.
impl Default for Endpoint {
    fn default() -> Self {
        Self::Service(Key::new(Some("bulkhead"), "bulkhead-webhooks"))
    }
}

impl Endpoint {
    pub fn url(text: &str) -> Result<Self> {
        let url = Url::parse(text).ok().filter(|url| url.scheme() == "https" && url.has_host());
        let url = url.context("it must be an https URL, such as https://192.0.2.7:9443")?;
        let is_bare = url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
        ensure!(is_bare, "it can have only a host and a port, since the host chooses the paths");
        Ok(Self::Url(url))
    }

    /// The name or address that the API server expects in the certificate.
    pub(crate) fn host(&self) -> String {
        match self {
            Self::Service(service) => format!("{}.{}.svc", service.name(), service.namespace().unwrap_or_default()),
            Self::Url(url) => match url.host() {
                Some(Host::Ipv6(address)) => address.to_string(),
                _ => url.host_str().unwrap_or_default().into(),
            },
        }
    }

    /// A `clientConfig` with no `caBundle`, as the API server stores it.
    pub(crate) fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Service(service) => json!({
                "service": {"namespace": service.namespace(), "name": service.name(), "path": path, "port": SERVICE_PORT},
            }),
            Self::Url(url) => json!({"url": format!("{}{path}", url.origin().ascii_serialization())}),
        }
    }

    /// Says in a CRD that this plugin converts it. With no `caBundle` yet, a conversion fails until the host is there.
    /// Without any `conversion`, the API server would store objects unconverted.
    pub fn declare_conversion(&self, plugin: &str, crd: &mut Value) {
        let path = conversion_path(plugin, crd["metadata"]["name"].as_str().unwrap_or_default());
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": self.client_config(&path)});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    }
}

/// What the replicas of one host share. It is the name of their Secret.
#[derive(Clone, Debug)]
pub struct Identity(pub Key);

impl Identity {
    /// That of a URL is in `namespace`, and stays the same when the URL changes.
    pub fn of(endpoint: &Endpoint, namespace: &str) -> Self {
        match endpoint {
            Endpoint::Service(service) => Self(service.clone()),
            Endpoint::Url(_) => Self(Key::new(Some(namespace), "bulkhead-url-webhooks")),
        }
    }

    pub(crate) fn namespace(&self) -> &str {
        self.0.namespace().unwrap_or_default()
    }

    /// The name of both of the host's webhook configurations.
    pub fn configuration(&self) -> String {
        format!("{}.{}.bulkhead.dev", self.0.name(), self.namespace())
    }
}

/// A plugin's name as a part of a path or of a domain. One that has to change for that is kept distinct by a digest.
pub(crate) fn slug(plugin: &str) -> String {
    let plain = plugin.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let plain = plain.trim_matches('-');
    if plain == plugin { plugin.into() } else { format!("{plain}-{}", digest(plugin)).trim_start_matches('-').into() }
}

/// Short enough for a name, and long enough to tell a few things apart.
pub(crate) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

pub(crate) fn admission_path(plugin: &str, type_: WebhookType, webhook: &str) -> String {
    let verb = if type_ == WebhookType::Mutator { "mutate" } else { "validate" };
    format!("/{}/{verb}/{webhook}", slug(plugin))
}

pub(crate) fn conversion_path(plugin: &str, crd: &str) -> String {
    format!("/{}/convert/{crd}", slug(plugin))
}

pub(crate) fn slug_in(path: &str) -> &str {
    path.split('/').nth(1).unwrap_or_default()
}

/// The path of a `clientConfig`.
pub(crate) fn path_in(client_config: &Value) -> &str {
    let of_url = || {
        let address = client_config["url"].as_str()?.strip_prefix("https://")?;
        address.get(address.find('/')?..)
    };
    client_config["service"]["path"].as_str().or_else(of_url).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plugin_has_a_valid_slug_of_its_own() {
        assert_eq!(slug("web-app"), "web-app");
        assert!(slug("Web_app").starts_with("web-app-") && !slug("_").starts_with('-'));
        assert_ne!(slug("web_app"), slug("web.app"));
    }

    #[test]
    fn a_url_has_a_host_and_a_port_and_no_more() {
        let endpoint = Endpoint::url("https://[::1]:9443/").unwrap();
        assert_eq!(endpoint.host(), "::1");
        assert_eq!(path_in(&endpoint.client_config("/a/validate/b")), "/a/validate/b");
        for wrong in ["http://a.example", "a.example:9443", "https://a.example/b", "https://u@a.example", "https://a?b"]
        {
            assert!(Endpoint::url(wrong).is_err(), "{wrong}");
        }
    }
}
