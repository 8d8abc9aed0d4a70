//! The cluster's TLS profile, as values for the flags `--tls-min-version` and `--tls-cipher-suites` of providers.
//!
//! The rules are those of OpenShift's own installer.

use bulkhead_sdk::prelude::*;

/// The name of the one APIServer object.
pub const API_SERVER: &str = "cluster";

const VERSIONS: [&str; 4] = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];
const DEFAULT_VERSION: &str = "VersionTLS12";

/// OpenSSL's name, which profiles use, and IANA's, which Go uses.
type Suite = (&'static str, &'static str);

const OF_TLS_13: &[Suite] = &[
    ("TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"),
    ("TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
    ("TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"),
];
const INTERMEDIATE: &[Suite] = &[
    ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-RSA-AES256-GCM-SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-RSA-CHACHA20-POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"),
];
const OLD: &[Suite] = &[
    ("ECDHE-ECDSA-AES128-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-RSA-AES128-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-ECDSA-AES256-SHA", "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA"),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256"),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384"),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256"),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA"),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA"),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
];
const ONLY_CUSTOM: &[Suite] = &[("ECDHE-RSA-DES-CBC3-SHA", "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA")];

#[derive(Deserialize)]
pub struct ApiServer {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
}
resource!(ApiServer, "config.openshift.io/v1", "APIServer", "apiservers");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    tls_adherence: String,
    tls_security_profile: Profile,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    #[serde(rename = "type")]
    type_: String,
    custom: Option<Custom>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Custom {
    #[serde(rename = "minTLSVersion")]
    min_version: String,
    ciphers: Vec<String>,
}

pub struct Tls {
    pub min_version: &'static str,
    /// Joined by commas.
    pub cipher_suites: String,
}

impl Default for Tls {
    /// The profile `Intermediate`. Go always offers the suites of TLS 1.3, whether or not they are listed.
    fn default() -> Self {
        Self::new(DEFAULT_VERSION, INTERMEDIATE)
    }
}

impl Tls {
    pub fn of(server: &ApiServer) -> Result<Self, String> {
        let Spec { tls_adherence, tls_security_profile: profile } = &server.spec;
        // A policy that is not known yet counts as the strict one.
        if matches!(tls_adherence.as_str(), "" | "LegacyAdheringComponentsOnly") {
            return Ok(Self::default());
        }
        match profile.type_.as_str() {
            "Custom" => Self::custom(profile.custom.as_ref().ok_or("it has the type Custom, but no `custom`")?),
            "Old" => Ok(Self::new("VersionTLS10", &[OF_TLS_13, INTERMEDIATE, OLD].concat())),
            "Modern" => Ok(Self::new("VersionTLS13", OF_TLS_13)),
            _ => Ok(Self::new(DEFAULT_VERSION, &[OF_TLS_13, INTERMEDIATE].concat())),
        }
    }

    /// A suite that Go lacks is left out, since a provider would refuse to start with it.
    fn custom(Custom { min_version, ciphers }: &Custom) -> Result<Self, String> {
        let wanted = if min_version.is_empty() { DEFAULT_VERSION } else { min_version };
        let version = VERSIONS.into_iter().find(|version| *version == wanted);
        let version = version.ok_or_else(|| format!("`minTLSVersion` must be one of {}", VERSIONS.join(", ")))?;
        let known = [OF_TLS_13, INTERMEDIATE, OLD, ONLY_CUSTOM].concat();
        let suites = ciphers.iter().filter_map(|cipher| known.iter().find(|(name, _)| name == cipher));
        Ok(Self::new(version, &Vec::from_iter(suites.copied())))
    }

    fn new(min_version: &'static str, suites: &[Suite]) -> Self {
        Self { min_version, cipher_suites: Vec::from_iter(suites.iter().map(|(_, name)| *name)).join(",") }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn tls(adherence: &str, profile: Value) -> Result<Tls, String> {
        let spec = json!({"tlsAdherence": adherence, "tlsSecurityProfile": profile});
        Tls::of(&ApiServer::deserialize(json!({"metadata": {}, "spec": spec})).unwrap())
    }

    #[test]
    fn a_profile_counts_only_if_all_components_must_follow_it() {
        for (adherence, type_, version, suites) in [
            ("", "Modern", "VersionTLS12", 6),
            ("LegacyAdheringComponentsOnly", "Old", "VersionTLS12", 6),
            ("StrictAllComponents", "Old", "VersionTLS10", 21),
            ("StrictAllComponents", "", "VersionTLS12", 9),
            ("Future", "Modern", "VersionTLS13", 3),
        ] {
            let tls = tls(adherence, json!({"type": type_})).unwrap();
            assert_eq!((tls.min_version, tls.cipher_suites.split(',').count()), (version, suites));
        }
    }

    #[test]
    fn a_custom_profile_keeps_its_order_and_passes_on_only_known_names() {
        let custom = |custom| tls("StrictAllComponents", json!({"type": "Custom", "custom": custom}));
        let ciphers = ["AES256-SHA", "DHE-RSA-AES128-GCM-SHA256", "a: b", "AES128-SHA"];
        let tls = custom(json!({"minTLSVersion": "VersionTLS11", "ciphers": ciphers})).unwrap();
        assert_eq!(tls.min_version, "VersionTLS11");
        assert_eq!(tls.cipher_suites, "TLS_RSA_WITH_AES_256_CBC_SHA,TLS_RSA_WITH_AES_128_CBC_SHA");
        assert!(custom(json!({"minTLSVersion": "1.3"})).is_err() && custom(Value::Null).is_err());
    }
}
