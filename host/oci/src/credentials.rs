//! Registry logins from a pull secret, found as the kubelet finds them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use crate::{
    Error, Reference, Result,
    reference::{canonical_registry, strip_name_prefix},
};

/// The logins of one pull secret. All are kept, because a mirror gets the one for its own name.
#[derive(Clone, Debug, Default)]
pub struct Credentials(Arc<BTreeMap<String, Login>>);

impl Credentials {
    /// No login for any registry.
    pub fn anonymous() -> Self {
        Self::default()
    }

    /// Reads a `.dockerconfigjson` that is meant for `reference`. An empty one is anonymous; unusable entries are skipped.
    pub fn from_docker_config(json: &[u8], reference: &Reference) -> Result<Self> {
        let config = parse(json).map_err(|error| error.about(reference))?;
        Self::from_entries(field(&config, "auths")).map_err(|error| error.about(reference))
    }

    /// Likewise for the older `.dockercfg`, which holds the entries with no `auths` around them.
    pub fn from_dockercfg(json: &[u8], reference: &Reference) -> Result<Self> {
        parse(json).and_then(|entries| Self::from_entries(&entries)).map_err(|error| error.about(reference))
    }

    fn from_entries(entries: &Value) -> Result<Self> {
        if entries.is_null() {
            return Ok(Self::anonymous());
        }
        let mut logins = BTreeMap::new();
        for (key, entry) in entries.as_object().ok_or_else(|| malformed("\"auths\" must be an object"))? {
            if let (Some(prefix), Some(login)) = (name_prefix(key), Login::from_entry(entry)) {
                // Among spellings of one name, the plain one wins.
                if prefix == *key || !logins.contains_key(&prefix) {
                    logins.insert(prefix, login);
                }
            }
        }
        Ok(Self(Arc::new(logins)))
    }

    /// The login with the most specific key that covers `host[:port]/repository`.
    pub(crate) fn login(&self, name: &str) -> Option<Login> {
        self.entry(name).map(|(_, login)| login.clone())
    }

    /// These logins without the one that `name` gets, if another covers it too.
    pub(crate) fn next_for(&self, name: &str) -> Option<Self> {
        let mut logins = BTreeMap::clone(&self.0);
        logins.remove(self.entry(name)?.0);
        Some(Self(Arc::new(logins))).filter(|rest| rest.entry(name).is_some())
    }

    fn entry(&self, name: &str) -> Option<(&String, &Login)> {
        let (registry, repository) = split_name(name);
        let covering = self.0.iter().filter(|(key, _)| {
            let (pattern, path) = split_name(key);
            registry_matches(pattern, registry) && repository.starts_with(path)
        });
        // The kubelet lets the path `team` cover `teams` too, which here is the last resort. Of keys that rank the
        // same the last wins, and they are sorted: a wildcard before a name, and a short path before a long one.
        let ends_with_segment =
            |key: &str| strip_name_prefix(repository, split_name(key).1.trim_end_matches('/')).is_some();
        covering.max_by_key(|(key, _)| ends_with_segment(key))
    }
}

fn parse(json: &[u8]) -> Result<Value> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
    if json.is_empty() {
        return Ok(Value::Null);
    }
    // Parsing into a `Value` can only fail on syntax, and those messages quote nothing.
    let config: Value = serde_json::from_slice(json).map_err(|cause| malformed(&cause.to_string()))?;
    Some(config).filter(Value::is_object).ok_or_else(|| malformed("it must be a JSON object"))
}

fn malformed(why: &str) -> Error {
    Error::invalid(format!("the pull secret is malformed: {why}"))
}

/// Go matches the names of JSON fields in any letter case.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut members = object.as_object().into_iter().flatten();
    members.rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

/// Gives `host[:port]`, and the path with its leading slash.
fn split_name(name: &str) -> (&str, &str) {
    name.split_at(name.find('/').unwrap_or(name.len()))
}

/// Turns the key of an entry into `host[:port][/path]`, whose host may have wildcards.
fn name_prefix(key: &str) -> Option<String> {
    let bare = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
    let (host, path) = split_name(bare.unwrap_or(key));
    let registry = if host.contains('*') { host.to_ascii_lowercase() } else { canonical_registry(host)? };
    // Older clients wrote the URL of the API, which stands for the whole registry.
    let is_url = bare.is_some() || host == "index.docker.io";
    let below_api = ["/v1", "/v2"].iter().find_map(|api| strip_name_prefix(path, api));
    let path = below_api.filter(|rest| is_url || !rest.is_empty()).unwrap_or(path);
    Some(format!("{registry}{}", if path == "/" { "" } else { path }))
}

/// A `*` stands for any part of one label of the host, and never for the port.
fn registry_matches(pattern: &str, registry: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == registry;
    }
    let (patterns, wanted_port) = pattern.split_once(':').unwrap_or((pattern, ""));
    let (labels, port) = registry.split_once(':').unwrap_or((registry, ""));
    port == wanted_port
        && patterns.split('.').count() == labels.split('.').count()
        && patterns.split('.').zip(labels.split('.')).all(|(pattern, label)| label_matches(pattern, label))
}

fn label_matches(pattern: &str, label: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = label.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[derive(Clone)]
pub(crate) struct Login {
    user: String,
    password: String,
}

impl Login {
    fn from_entry(entry: &Value) -> Option<Self> {
        let decoded = field(entry, "auth").as_str().and_then(|auth| {
            let unwrapped: String = auth.split_whitespace().collect();
            String::from_utf8(BASE64_STANDARD_NO_PAD.decode(unwrapped.trim_end_matches('=')).ok()?).ok()
        });
        let (user, password) = decoded
            .as_deref()
            .and_then(|pair| pair.split_once(':'))
            .or_else(|| field(entry, "username").as_str().zip(field(entry, "password").as_str()))
            .filter(|pair| *pair != ("", ""))?;
        Some(Self { user: user.to_owned(), password: password.to_owned() })
    }

    /// The secret part of a Basic `Authorization` header.
    pub fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password))
    }

    /// Takes this login out of text from a server that has seen it.
    pub fn redact(&self, text: &str) -> String {
        let text = text.replace(&self.encoded(), "***");
        if self.password.is_empty() { text } else { text.replace(&self.password, "***") }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each key's user is the key itself.
    fn key_for(name: &str, keys: &[&str]) -> Option<String> {
        let entries = keys.iter().map(|key| (*key, json!({"username": key, "password": "p"})));
        Credentials::from_entries(&Value::from_iter(entries)).unwrap().login(name).map(|login| login.user)
    }

    #[test]
    fn a_wildcard_stays_within_one_label() {
        for key in ["*.a.io", "*.*.*", "EU-*.a.io", "e*-*t.a.io", "https://*.a.io/v2/team", "*.a.io/te"] {
            assert!(key_for("eu-west.a.io/team/app", &[key]).is_some(), "{key}");
        }
        for key in ["*", "*.io", "*.eu-west.a.io", "us-*.a.io", "e*x*t.a.io", "*.a.io:5000", "*.a.io/other", "*.a.*:*"]
        {
            assert_eq!(key_for("eu-west.a.io/team/app", &[key]), None, "{key}");
        }
        assert_eq!(key_for("b.a.io:5000/app", &["*.a.*"]), None);
    }

    #[test]
    fn a_key_that_ends_with_a_slash_covers_only_what_is_below_it() {
        assert!(key_for("a.io/team/app", &["a.io/team/"]).is_some());
        assert_eq!(key_for("a.io/team-b/app", &["a.io/team/"]), None);
    }

    #[test]
    fn a_name_wins_over_a_wildcard() {
        assert_eq!(key_for("b.a.io/team/app", &["*.a.io/team", "b.a.io", "*.a.io"]).unwrap(), "b.a.io");
    }

    #[test]
    fn letter_case_line_breaks_and_the_older_format_make_no_difference() {
        let reference = "a.io/app".parse().unwrap();
        let pair = |credentials: Result<Credentials>| credentials.unwrap().login("a.io/app").unwrap().encoded();
        for entry in [json!({"Auth": "cm9ib3Q6\r\ncmlnaHQ=\n"}), json!({"UserName": "robot", "PASSWORD": "right"})] {
            let older = json!({"a.io": entry});
            let newer = json!({"Auths": older});
            assert_eq!(pair(Credentials::from_dockercfg(older.to_string().as_bytes(), &reference)), "cm9ib3Q6cmlnaHQ=");
            assert_eq!(
                pair(Credentials::from_docker_config(newer.to_string().as_bytes(), &reference)),
                "cm9ib3Q6cmlnaHQ="
            );
        }
    }
}
