//! `allow.http`, and what a plugin requests of it.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::credential::{Credential, Kind, Written, not_null, object_name};
use bulkhead_net::{Endpoint, Origin, OriginPattern};
use bulkhead_runtime::cluster::Key;

const MOST_ORIGINS: usize = 256;
/// Each is a watch at the API server.
const MOST_SECRETS: usize = 64;

/// The origins that a plugin may reach. Of those that match a URL, the narrowest comes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<OriginGrant>")]
pub struct HttpGrant(Vec<OriginGrant>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OriginGrant {
    /// Such as `https://vault.example:8200`. A leading `*.` stands for one or more whole labels.
    #[schemars(with = "String")]
    pub(super) origin: OriginPattern,
    /// The only CAs to trust for it, in place of the system's.
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub(super) ca: Option<Ca>,
    /// What the plugin may have attached to requests for this origin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Written>")]
    pub(super) credentials: Vec<Credential>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ca {
    /// The Secret that holds them, as `namespace/name`.
    #[serde(deserialize_with = "secret_name")]
    #[schemars(with = "String")]
    pub secret: Key,
    /// Their key in the Secret.
    #[serde(default = "usual_ca_key")]
    pub key: String,
}

fn secret_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Key, D::Error> {
    object_name(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn usual_ca_key() -> String {
    "ca.crt".into()
}

impl TryFrom<Vec<OriginGrant>> for HttpGrant {
    type Error = anyhow::Error;

    fn try_from(mut all: Vec<OriginGrant>) -> Result<Self> {
        ensure!(all.len() <= MOST_ORIGINS, "it has more than {MOST_ORIGINS} origins");
        let mut origins = BTreeSet::new();
        for grant in &all {
            ensure!(origins.insert(grant.origin.clone()), "{} is there twice: make one entry of them", grant.origin);
            grant.check()?;
        }
        all.sort_by_cached_key(|grant| origins.iter().filter(|other| grant.origin.covers(other)).count());
        let grant = Self(all);
        ensure!(grant.secrets().len() <= MOST_SECRETS, "it names more than {MOST_SECRETS} Secrets");
        Ok(grant)
    }
}

impl OriginGrant {
    fn check(&self) -> Result<()> {
        let origin = &self.origin;
        let has_certificate = self.credentials.iter().any(|it| matches!(it.kind, Kind::ClientCertificate(_)));
        let needs_tls = has_certificate || self.ca.is_some();
        ensure!(origin.is_https() || !needs_tls, "{origin} has a `ca` or a client certificate, and so must be https");
        let mut names = BTreeSet::new();
        match self.credentials.iter().find(|credential| !names.insert(credential.name())) {
            Some(second) => bail!("{origin} has two credentials named {}", second.name()),
            None => Ok(()),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.origin.covers(&other.origin)
            && self.ca == other.ca
            && other.credentials.iter().all(|credential| self.credentials.contains(credential))
    }
}

impl HttpGrant {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every Secret that it names, for a credential or for a CA.
    pub fn secrets(&self) -> BTreeSet<&Key> {
        let cas = self.0.iter().filter_map(|grant| Some(&grant.ca.as_ref()?.secret));
        self.credential_secrets().chain(cas).collect()
    }

    /// Every ServiceAccount whose tokens it names.
    pub fn accounts(&self) -> BTreeSet<&Key> {
        self.credentials().filter_map(Credential::token).map(|token| &token.account).collect()
    }

    /// The addresses that it opens in the address guard.
    pub fn named_addresses(&self) -> impl Iterator<Item = &Endpoint> {
        self.0.iter().filter_map(|grant| grant.origin.named_address())
    }

    /// Whether it names an address that the guard would otherwise refuse.
    pub fn opens_guarded_address(&self) -> bool {
        self.named_addresses().any(bulkhead_net::Guard::is_guarded)
    }

    /// One line for each origin, with the names of its credentials.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|grant| {
            let names: Vec<_> = grant.credentials.iter().map(Credential::name).collect();
            let credentials = if names.is_empty() { String::new() } else { format!(" with {}", names.join(", ")) };
            format!("http: {}{credentials}", grant.origin)
        })
    }

    /// What it gives that `allowed` does not.
    pub(crate) fn beyond(&self, allowed: &Self) -> Vec<String> {
        let uncovered = self.0.iter().filter(|own| !allowed.0.iter().any(|grant| grant.covers(own)));
        uncovered.map(|grant| format!("http: [{{origin: \"{}\"}}]", grant.origin)).collect()
    }

    /// The Secrets that hold credentials. A CA is none.
    pub(crate) fn credential_secrets(&self) -> impl Iterator<Item = &Key> {
        self.credentials().filter_map(Credential::secret)
    }

    pub(super) fn origins(&self) -> &[OriginGrant] {
        &self.0
    }

    pub(super) fn matching(&self, origin: &Origin) -> Vec<&OriginGrant> {
        self.0.iter().filter(|grant| grant.origin.matches(origin)).collect()
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        self.0.iter().flat_map(|grant| &grant.credentials)
    }
}

/// What a plugin requests with the capabilities `http` and `http-credentials`.
#[derive(Debug, PartialEq, Serialize)]
pub struct HttpRequest {
    /// If empty, any that the operator allows.
    pub origins: BTreeSet<OriginPattern>,
    /// The names of the credentials that it cannot do without.
    pub credentials: BTreeSet<String>,
}

impl HttpRequest {
    /// None if it requests neither.
    pub(crate) fn of(capabilities: &[(String, Vec<String>)]) -> Result<Option<Self>> {
        let named = |wanted: &'static str| capabilities.iter().filter(move |(name, _)| name == wanted).map(|it| &it.1);
        let credentials: BTreeSet<_> = named("http-credentials").flatten().cloned().collect();
        if named("http").next().is_none() {
            ensure!(credentials.is_empty(), "it requests http-credentials, and so must request http too");
            return Ok(None);
        }
        let origins = named("http").flatten().map(|origin| origin.parse());
        let mut origins: BTreeSet<_> = origins.collect::<Result<_>>().context("an origin that it requests")?;
        ensure!(origins.len() <= MOST_ORIGINS, "it requests more than {MOST_ORIGINS} origins");
        if named("http").any(Vec::is_empty) {
            origins.clear();
        }
        Ok(Some(Self { origins, credentials }))
    }

    /// The part of `allowed` that it asks for. It fails unless that is all that it asks for.
    pub fn within(&self, allowed: &HttpGrant) -> Result<HttpGrant> {
        let is_allowed = |origin: &&OriginPattern| allowed.0.iter().any(|grant| grant.origin.covers(origin));
        let missing: Vec<_> = self.origins.iter().filter(|it| !is_allowed(it)).map(ToString::to_string).collect();
        ensure!(missing.is_empty(), "the plugin requests HTTP to {}: add that to `allow.http`", missing.join(", "));
        ensure!(
            !allowed.is_empty(),
            "the plugin requests HTTP, so `allow.http` must name its origins; `bulkhead inspect` shows how"
        );

        let mut granted = Vec::new();
        for grant in &allowed.0 {
            if self.origins.is_empty() || self.origins.iter().any(|wanted| wanted.covers(&grant.origin)) {
                granted.push(grant.clone());
            } else {
                let narrower = self.origins.iter().filter(|wanted| grant.origin.covers(wanted));
                granted.extend(narrower.map(|wanted| OriginGrant { origin: wanted.clone(), ..grant.clone() }));
            }
        }
        let granted = HttpGrant(granted);
        match self.credentials.iter().find(|name| !granted.credentials().any(|it| it.name() == *name)) {
            Some(name) => bail!("the plugin needs a credential named {name:?}: add it to an origin in `allow.http`"),
            None => Ok(granted),
        }
    }

    /// An `allow.http` for it as lines of YAML, with what only the operator knows in capitals.
    pub fn template(&self) -> Vec<String> {
        let mut origins: Vec<_> = self.origins.iter().map(ToString::to_string).collect();
        if origins.is_empty() {
            origins.push("https://HOST:PORT".into());
        }
        let mut lines = vec!["http:".to_owned()];
        lines.extend(origins.iter().map(|origin| format!("  - origin: {origin}")));
        lines.extend((!self.credentials.is_empty()).then(|| "    credentials:".into()));
        let credential = |name| format!("      - {{name: {name:?}, secret: NAMESPACE/NAME, key: KEY, header: HEADER}}");
        lines.extend(self.credentials.iter().map(credential));
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "{name: token, secret: ops/vault, key: token, header: X-Token}";

    fn parse(text: &str) -> Result<HttpGrant> {
        Ok(serde_json::from_value(bulkhead_yaml::documents(text)?.remove(0))?)
    }

    fn request(origins: &[&str], credentials: &[&str]) -> HttpRequest {
        let capability = |name: &str, scopes: &[&str]| (name.into(), scopes.iter().map(|it| (*it).into()).collect());
        HttpRequest::of(&[capability("http", origins), capability("http-credentials", credentials)]).unwrap().unwrap()
    }

    #[test]
    fn a_plugin_gets_no_more_than_it_requests_and_is_refused_for_less() {
        let allowed = parse(&format!("[{{origin: 'https://*.test', credentials: [{TOKEN}]}}, {{origin: 'http://b'}}]"));
        let allowed = allowed.unwrap();
        assert_eq!(request(&[], &[]).within(&allowed).unwrap(), allowed);
        let narrow = request(&["https://a.test"], &["token"]).within(&allowed).unwrap();
        assert_eq!(Vec::from_iter(narrow.lines()), ["http: https://a.test with token"]);
        assert!(narrow.beyond(&allowed).is_empty() && allowed.beyond(&narrow).len() == 2);

        for (request, allowed, message) in [
            (request(&[], &[]), &HttpGrant::default(), "`allow.http` must name"),
            (request(&["https://a.test:8443"], &[]), &allowed, "HTTP to https://a.test:8443"),
            (request(&["http://b"], &["token"]), &allowed, r#"a credential named "token""#),
        ] {
            let error = request.within(allowed).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn the_narrowest_origin_comes_first() {
        let allowed =
            "[{origin: 'https://*.test', ca: {secret: a/wide}}, {origin: 'https://a.test', ca: {secret: a/own}}]";
        for origins in [&[][..], &["https://a.test"]] {
            let granted = request(origins, &[]).within(&parse(allowed).unwrap()).unwrap();
            let first = granted.matching(&Origin::of(&"https://a.test".parse().unwrap()).unwrap())[0];
            assert_eq!(first.ca.as_ref().unwrap().secret.name(), "own");
        }
    }

    #[test]
    fn it_lists_all_that_it_names_and_reads_back_as_it_prints() {
        let login = "{name: login, serviceAccount: ops/reader, audience: vault, jsonField: jwt, paths: [/login]}";
        let text = format!("[{{origin: 'https://a.test', ca: {{secret: ops/ca}}, credentials: [{TOKEN}, {login}]}}]");
        let grant = parse(&text).unwrap();
        let names = |keys: BTreeSet<&Key>| keys.iter().map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!(names(grant.secrets()), ["ops/ca", "ops/vault"]);
        assert_eq!(names(grant.accounts()), ["ops/reader"]);
        assert_eq!(parse(&serde_json::to_string(&grant).unwrap()).unwrap(), grant);
    }

    #[test]
    fn a_contradiction_or_a_blank_is_refused() {
        for (text, message) in [
            ("[{origin: 'https://a.test', ca: }]".into(), "it has no value"),
            ("[{origin: 'http://a.test', ca: {secret: a/b}}]".into(), "must be https"),
            ("[{origin: 'https://a.test'}, {origin: 'https://a.test:443'}]".into(), "there twice"),
            (format!("[{{origin: 'https://a.test', credentials: [{TOKEN}, {TOKEN}]}}]"), "two credentials named token"),
        ] {
            let error = parse(&text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
