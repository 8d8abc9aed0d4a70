//! `allow.clusters`: which kubeconfigs a plugin may open, where they may lead, and what it may do there.

use bulkhead_net::{Guard, Origin, OriginPattern};
use bulkhead_runtime::cluster::{CacheSpec, Key, Kubeconfig};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::names::some_names;
use crate::{Grant, Rule};

/// In a request, it stands for the namespaces that the operator allows.
pub const ANY_NAMESPACE: &str = "*";
/// What a plugin may see of the Secrets, besides their names. An annotation can hold a copy of the data.
const VISIBLE_METADATA: [&str; 4] = ["labels", "deletionTimestamp", "finalizers", "resourceVersion"];

/// Other clusters whose kubeconfigs are in the Secrets of one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterGrant {
    /// Of the Secrets.
    #[serde(deserialize_with = "namespace_name")]
    pub namespace: String,
    /// Any Secret there, if left out.
    #[serde(default, deserialize_with = "some_names", skip_serializing_if = "Vec::is_empty")]
    pub secret_names: Vec<String>,
    /// Whether the plugin's own rules reach these Secrets as they do others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub readable_secrets: bool,
    /// What a kubeconfig's `server` and `proxy-url` may be, such as `https://*.example:6443`.
    #[schemars(with = "Vec<String>")]
    pub origins: Vec<OriginPattern>,
    /// Whether a kubeconfig may have `insecure-skip-tls-verify`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure_skip_tls_verify: bool,
    /// What the plugin may do in those clusters.
    #[serde(default)]
    pub rules: Vec<Rule>,
}

fn namespace_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = String::deserialize(deserializer)?;
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if !is_plain || name.is_empty() {
        return Err(de::Error::custom("write the name of the one namespace that has the Secrets"));
    }
    Ok(name)
}

/// What a plugin may do with one kubeconfig.
pub(super) struct Permit {
    pub guard: Guard,
    pub rules: Vec<Rule>,
}

impl ClusterGrant {
    pub(super) fn names(&self, secret: &Key) -> bool {
        secret.namespace() == Some(&self.namespace)
            && (self.secret_names.is_empty() || self.secret_names.iter().any(|name| name == secret.name()))
    }

    /// Else what the kubeconfig has that it does not allow, in words that quote none of it.
    fn permit(&self, kubeconfig: &Kubeconfig) -> Result<Permit, &'static str> {
        let mut guard = Guard::default();
        let mut admits = |origin: &Origin| {
            let matching: Vec<_> = self.origins.iter().filter(|pattern| pattern.matches(origin)).collect();
            matching.iter().filter_map(|pattern| pattern.named_address()).for_each(|it| guard.open(it.clone()));
            !matching.is_empty() && guard.check(origin.endpoint()).is_ok()
        };
        if !admits(&kubeconfig.server) {
            return Err("its `server` is not among the `origins` of allow.clusters");
        }
        if !kubeconfig.proxy.iter().all(admits) {
            return Err("its `proxy-url` is not among the `origins` of allow.clusters");
        }
        if kubeconfig.skips_verification && !self.insecure_skip_tls_verify {
            return Err(
                "it has `insecure-skip-tls-verify`, which takes `insecureSkipTlsVerify: true` in allow.clusters",
            );
        }
        Ok(Permit { guard, rules: self.rules.clone() })
    }
}

impl Grant {
    /// The namespaces of the Secrets that `clusters` names.
    pub fn kubeconfig_namespaces(&self) -> impl Iterator<Item = &str> {
        self.clusters.iter().map(|entry| entry.namespace.as_str())
    }

    /// Whether this cache only tells which clusters there are, which takes no rule.
    pub fn shows_clusters_in(&self, spec: &CacheSpec) -> bool {
        spec.resource.is_secrets()
            && self.kubeconfig_namespaces().any(|namespace| spec.namespace.as_deref() == Some(namespace))
            && spec.shape.keeps_only_metadata(&VISIBLE_METADATA)
    }

    /// By the first entry that allows this kubeconfig in this Secret.
    pub(super) fn permit(&self, secret: &Key, kubeconfig: &Kubeconfig) -> Result<Permit, &'static str> {
        let verdicts = self.clusters.iter().filter(|entry| entry.names(secret)).map(|entry| entry.permit(kubeconfig));
        verdicts.reduce(Result::or).unwrap_or(Err("its Secret is not in allow.clusters"))
    }

    /// The allowed entries that this request is for, each with the requested rules. What it asks for beyond them goes
    /// into `excess`.
    pub(crate) fn clusters_within(&self, allowed: &Self, excess: &mut Vec<String>) -> Vec<ClusterGrant> {
        let is_for = |request: &ClusterGrant, entry: &ClusterGrant| {
            request.namespace == ANY_NAMESPACE || request.namespace == entry.namespace
        };
        for request in self.clusters.iter().filter(|it| !allowed.clusters.iter().any(|entry| is_for(it, entry))) {
            excess.push(format!("clusters: [{}]", request.template()));
        }
        let only_rules = |entry: &ClusterGrant| Self { rules: entry.rules.clone(), ..Self::default() };
        let mut granted = Vec::new();
        for (position, entry) in allowed.clusters.iter().enumerate() {
            let Some(request) = self.clusters.iter().find(|request| is_for(request, entry)) else { continue };
            match only_rules(request).within(&only_rules(entry)) {
                Ok(Self { rules, .. }) => granted.push(ClusterGrant { rules, ..entry.clone() }),
                Err(beyond) => excess.extend(beyond.iter().map(|rule| format!("clusters[{position}].{rule}"))),
            }
        }
        granted
    }
}

impl ClusterGrant {
    /// A request as an entry of `allow.clusters`, with capitals for what the operator has to fill in.
    pub fn template(&self) -> String {
        let namespace = if self.namespace == ANY_NAMESPACE { "NAMESPACE" } else { &self.namespace };
        let rules: Vec<_> = self.rules.iter().map(Rule::to_string).collect();
        format!("{{namespace: {namespace}, origins: [\"https://HOST:PORT\"], rules: [{}]}}", rules.join(", "))
    }

    /// Whether it names an address that the guard would otherwise refuse.
    pub fn opens_guarded_address(&self) -> bool {
        self.origins.iter().filter_map(OriginPattern::named_address).any(Guard::is_guarded)
    }

    /// One line for the entry, and one for each of its rules.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let secrets = if self.secret_names.is_empty() { "*".into() } else { self.secret_names.join(",") };
        let origins: Vec<_> = self.origins.iter().map(OriginPattern::to_string).collect();
        let unverified = if self.insecure_skip_tls_verify { ", even unverified" } else { "" };
        let title = format!("clusters {}/{secrets}", self.namespace);
        let readable = if self.readable_secrets { ", with the Secrets readable" } else { "" };
        let first = format!("{title}: at {}{unverified}{readable}", origins.join(", "));
        [first].into_iter().chain(self.rules.iter().map(move |rule| format!("{title}: {rule}")))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bulkhead_runtime::cluster::{Kind, Resource};
    use bulkhead_runtime::controller::{ShapeSpec, WatchSpec};
    use serde_json::{Value, json};

    use super::*;

    fn allow(entries: Value) -> Grant {
        serde_json::from_value(json!({"clusters": entries})).unwrap()
    }

    fn rules(verbs: &[&str]) -> Value {
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}])
    }

    fn request(namespace: &str, verbs: &[&str]) -> Grant {
        let rules = serde_json::from_value(rules(verbs)).unwrap();
        let entry = ClusterGrant { namespace: namespace.into(), rules, ..ClusterGrant::default() };
        Grant { clusters: vec![entry], ..Grant::default() }
    }

    fn permit(grant: &Grant, secret: &str, cluster: Value) -> Result<Permit, &'static str> {
        let file = json!({
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
        });
        grant.permit(&Key::parse(secret).unwrap(), &Kubeconfig::parse(file.to_string().as_bytes()).unwrap())
    }

    #[test]
    fn a_plugin_gets_the_allowed_origins_with_the_rules_that_it_requested() {
        let allowed = allow(json!([
            {"namespace": "fleet", "origins": ["https://*.test"], "rules": rules(&["*"])},
            {"namespace": "lab", "origins": ["https://lab.test"], "rules": rules(&["list"])},
        ]));
        let granted = request("fleet", &["patch"]).within(&allowed).unwrap();
        assert_eq!(
            granted,
            allow(json!([{"namespace": "fleet", "origins": ["https://*.test"], "rules": rules(&["patch"])}]))
        );
        assert_eq!(granted.within(&allowed).as_ref(), Ok(&granted));
        assert_eq!(request(ANY_NAMESPACE, &["list"]).within(&allowed).unwrap().clusters.len(), 2);
        assert_eq!(Grant::default().within(&allowed), Ok(Grant::default()));

        let excess = request(ANY_NAMESPACE, &["patch"]).within(&allowed).unwrap_err();
        assert_eq!(excess, [r#"clusters[1].rules: {apiGroups: [""], resources: ["configmaps"], verbs: ["patch"]}"#]);
        assert!(
            request("shop", &["list"]).within(&allowed).unwrap_err()[0].starts_with("clusters: [{namespace: shop,")
        );
    }

    #[test]
    fn rules_at_home_allow_nothing_in_other_clusters_nor_those_at_home() {
        let at_home: Grant = serde_json::from_value(json!({"rules": rules(&["list"])})).unwrap();
        let entry = json!({"namespace": "fleet", "origins": []});
        assert!(
            request("fleet", &["list"])
                .within(&Grant { rules: at_home.rules.clone(), ..allow(json!([entry])) })
                .is_err()
        );
        assert!(at_home.within(&request("fleet", &["list"])).is_err());
    }

    #[test]
    fn a_blank_or_missing_bound_is_refused() {
        for entry in [
            json!({"origins": []}),
            json!({"namespace": "fleet"}),
            json!({"namespace": "", "origins": []}),
            json!({"namespace": "*", "origins": []}),
            json!({"namespace": "fleet", "origins": [], "secretNames": []}),
            json!({"namespace": "fleet", "origins": [], "secretNames": null}),
            json!({"namespace": "fleet", "origins": [], "secretName": ["east"]}),
        ] {
            assert!(serde_json::from_value::<ClusterGrant>(entry.clone()).is_err(), "{entry}");
        }
    }

    #[test]
    fn the_server_the_proxy_and_skipping_verification_each_need_the_grant() {
        let grant = allow(json!([
            {"namespace": "fleet", "origins": ["https://*.test:6443", "http://proxy.test:3128", "https://*.localhost"]},
            {"namespace": "fleet", "secretNames": ["lab"], "origins": ["https://127.0.0.1:1"], "insecureSkipTlsVerify": true},
        ]));
        let east = "https://east.test:6443";
        let refusal = |secret, cluster| permit(&grant, secret, cluster).err().unwrap_or_default();
        assert_eq!(refusal("fleet/east", json!({"server": east, "proxy-url": "http://proxy.test:3128"})), "");
        assert_eq!(refusal("fleet/lab", json!({"server": "https://127.1:1", "insecure-skip-tls-verify": true})), "");
        assert!(refusal("shop/east", json!({"server": east})).contains("Secret"));
        for server in ["https://east.test", "http://east.test:6443", "https://127.0.0.1:1", "https://a.localhost"] {
            assert!(refusal("fleet/east", json!({"server": server})).contains("`server`"), "{server}");
        }
        assert!(refusal("fleet/east", json!({"server": east, "proxy-url": "localhost:3128"})).contains("`proxy-url`"));
        assert!(refusal("fleet/east", json!({"server": east, "insecure-skip-tls-verify": true})).contains("insecure"));
        assert_eq!(permit(&grant, "fleet/east", json!({"server": east})).unwrap().guard, Guard::default());
    }

    #[test]
    fn without_a_rule_a_watch_may_show_only_the_names_and_labels_of_the_secrets() {
        let grant = allow(json!([{"namespace": "fleet", "origins": []}]));
        let secrets = Arc::new(Resource::new("v1", "Secret", "secrets", true));
        let shows = |namespaces: &[&str], shape| {
            let namespaces = namespaces.iter().map(|it| (*it).into()).collect();
            let watch = WatchSpec { namespaces, shape, ..WatchSpec::new("a".into(), Kind::new("v1", "Secret")) };
            watch.cache_specs(&secrets).iter().all(|spec| grant.shows_clusters_in(spec))
        };
        let fields = |path: &str| ShapeSpec::Fields(vec![path.split('.').map(Into::into).collect()]);
        assert!(shows(&["fleet"], fields("metadata.labels")) && shows(&["fleet"], fields("metadata.labels.tier")));
        assert!(!shows(&[], fields("metadata.labels")) && !shows(&["fleet", "shop"], fields("metadata.labels")));
        for shape in ["data", "data.value", "metadata", "metadata.annotations"].map(fields) {
            assert!(!shows(&["fleet"], shape));
        }
        assert!(!shows(&["fleet"], ShapeSpec::Whole) && !shows(&["fleet"], ShapeSpec::Metadata));
    }
}
