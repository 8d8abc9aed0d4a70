//! One credential in `allow.http`: where the host gets it, and where in a request it goes.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use http::HeaderName;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::headers::is_the_hosts;
use bulkhead_runtime::cluster::Key;

/// Of a `jsonField`. Writing it recurses once for each.
const MOST_SEGMENTS: usize = 16;

/// A credential as a settings file has it: a name, one source and one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Written {
    /// What the plugin calls it.
    name: String,
    /// The Secret that holds it, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    /// Its key in the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// In place of a Secret: it is a token of this account, given as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    service_account: Option<String>,
    /// Whom the account's token is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    audience: Option<String>,
    /// It goes into this header.
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<String>,
    /// What comes before it in the header, such as `Bearer `.
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<String>,
    /// It goes into this parameter of the query.
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    /// It goes into this field of a JSON body. Dots lead into nested objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    json_field: Option<String>,
    /// It goes into this field of a URL-encoded body.
    #[serde(skip_serializing_if = "Option::is_none")]
    form_field: Option<String>,
    /// It is the URL itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    url: bool,
    /// It is the Secret's `username` and `password`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    basic_auth: bool,
    /// It is the Secret's `tls.crt` and `tls.key`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    client_certificate: bool,
    /// The only paths that it may be sent to. One that ends in `*` stands for all that begin so.
    #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    paths: Option<Vec<String>>,
}

/// A template whose variable is not set must not lift a bound by that.
pub(super) fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    let blank = || serde::de::Error::custom("it has no value: give it one, or remove the line");
    Option::deserialize(from)?.ok_or_else(blank).map(Some)
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Credential {
    pub kind: Kind,
    written: Written,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Value { source: Source, place: Place },
    BasicAuth(Key),
    ClientCertificate(Key),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    Secret { secret: Key, key: String },
    Token(TokenSpec),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TokenSpec {
    pub account: Key,
    pub audience: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Header { name: HeaderName, prefix: String },
    Query(String),
    JsonField(String),
    FormField(String),
    Url,
}

impl Credential {
    pub fn name(&self) -> &str {
        &self.written.name
    }

    pub fn secret(&self) -> Option<&Key> {
        match &self.kind {
            Kind::Value { source: Source::Token(_), .. } => None,
            Kind::Value { source: Source::Secret { secret, .. }, .. }
            | Kind::BasicAuth(secret)
            | Kind::ClientCertificate(secret) => Some(secret),
        }
    }

    pub fn token(&self) -> Option<&TokenSpec> {
        if let Kind::Value { source: Source::Token(token), .. } = &self.kind { Some(token) } else { None }
    }

    /// `path` is that of a parsed URL, which has no `..` but those that only a server would decode.
    pub fn may_go_to(&self, path: &str) -> bool {
        let stays_below = |rest: &str| {
            let decoded = percent_decode_str(rest).decode_utf8_lossy();
            !decoded.split(['/', '\\']).any(|segment| segment.starts_with(".."))
        };
        let allows = |allowed: &String| match allowed.strip_suffix('*') {
            Some(prefix) => path.strip_prefix(prefix).is_some_and(stays_below),
            None => allowed == path,
        };
        self.written.paths.as_ref().is_none_or(|paths| paths.iter().any(allows))
    }
}

impl Serialize for Credential {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl TryFrom<Written> for Credential {
    type Error = anyhow::Error;

    fn try_from(written: Written) -> Result<Self> {
        let is_plain = written.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(is_plain && !written.name.is_empty(), "it needs a `name` of letters, digits, `-`, `_` and `.`");
        written.check_paths()?;
        // serde would show only the outermost context.
        Ok(Self { kind: written.kind().map_err(|error| anyhow!("{error:#}"))?, written })
    }
}

impl Written {
    fn kind(&self) -> Result<Kind> {
        let named = [&self.header, &self.query, &self.json_field, &self.form_field];
        let flags = [self.url, self.basic_auth, self.client_certificate];
        ensure!(
            named.iter().copied().flatten().count() + flags.iter().filter(|is_set| **is_set).count() == 1,
            "it needs exactly one of `header`, `query`, `jsonField`, `formField`, `url`, `basicAuth` and \
             `clientCertificate`, to say where it goes"
        );
        ensure!(named.into_iter().flatten().all(|name| !name.is_empty()), "the place where it goes is blank");
        ensure!(self.prefix.is_none() || self.header.is_some(), "`prefix` goes only with `header`");
        if !self.basic_auth && !self.client_certificate {
            return Ok(Kind::Value { source: self.source()?, place: self.place()? });
        }
        let (Some(secret), None, None, None) = (&self.secret, &self.key, &self.service_account, &self.audience) else {
            bail!("`basicAuth` and `clientCertificate` take a `secret` and no `key`, since they use the usual keys");
        };
        let secret = object_name(secret).context("secret")?;
        Ok(if self.basic_auth { Kind::BasicAuth(secret) } else { Kind::ClientCertificate(secret) })
    }

    fn source(&self) -> Result<Source> {
        match (&self.secret, &self.key, &self.service_account, &self.audience) {
            (Some(secret), Some(key), None, None) if !key.is_empty() => {
                Ok(Source::Secret { secret: object_name(secret).context("secret")?, key: key.clone() })
            }
            // A token with no audience is one for the API server, with which the plugin could act outside its grant.
            (None, None, Some(account), Some(audience)) if !audience.trim().is_empty() && !self.url => {
                let account = object_name(account).context("serviceAccount")?;
                Ok(Source::Token(TokenSpec { account, audience: audience.clone() }))
            }
            _ => bail!("it needs either a `secret` and a `key`, or a `serviceAccount` and an `audience`"),
        }
    }

    fn place(&self) -> Result<Place> {
        if let Some(header) = &self.header {
            let name = HeaderName::try_from(header).ok().filter(|name| !is_the_hosts(name));
            let name = name.context("header: it is not the name of a header that a request may set")?;
            let mut prefix = self.prefix.clone().unwrap_or_default();
            ensure!(!prefix.contains(char::is_control), "prefix: it has a line break or another control character");
            // YAML drops the space of an unquoted `Bearer `.
            if prefix.ends_with(char::is_alphanumeric) {
                prefix.push(' ');
            }
            return Ok(Place::Header { name, prefix });
        }
        let segments = self.json_field.as_ref().map_or(0, |path| path.split('.').count());
        ensure!(segments <= MOST_SEGMENTS, "jsonField: it has more than {MOST_SEGMENTS} names between its dots");
        let in_body = self.json_field.clone().map(Place::JsonField).or(self.form_field.clone().map(Place::FormField));
        ensure!(
            in_body.is_none() || self.paths.is_some(),
            "one that goes into the body needs `paths`, such as [/login], or the plugin could store it and read it back"
        );
        Ok(in_body.or(self.query.clone().map(Place::Query)).unwrap_or(Place::Url))
    }

    fn check_paths(&self) -> Result<()> {
        let Some(paths) = &self.paths else { return Ok(()) };
        ensure!(!paths.is_empty(), "paths: it is empty: name some, or leave it out to allow all");
        let is_path = |path: &String| {
            path.starts_with('/') && !path.strip_suffix('*').unwrap_or(path).contains(['*', '?', '#', ' '])
        };
        ensure!(paths.iter().all(is_path), "paths: each begins with `/`, has no query, and has a `*` only at its end");
        Ok(())
    }
}

/// It does not quote the text, which may be the credential itself by mistake.
pub(super) fn object_name(text: &str) -> Result<Key> {
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c));
    let key = Key::parse(text).filter(|key| is_plain && key.namespace().is_some());
    key.context("it is not of the form namespace/name")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(fields: &str) -> Result<Credential> {
        Ok(serde_json::from_value(bulkhead_yaml::documents(&format!("{{name: a, {fields}}}"))?.remove(0))?)
    }

    #[test]
    fn a_mistake_is_named_with_its_remedy() {
        for (fields, message) in [
            ("secret: a/b, key: k", "exactly one of `header`"),
            ("secret: a/b, key: k, header: A, query: b", "exactly one of `header`"),
            ("secret: a/b, header: A", "a `secret` and a `key`"),
            ("secret: hunter2, key: k, header: A", "secret: it is not of the form namespace/name"),
            ("secret: a/b, key: k, header: Host", "header: it is not"),
            ("secret: a/b, key: k, query: ''", "is blank"),
            ("secret: a/b, key: k, query: q, prefix: p", "only with `header`"),
            ("secret: a/b, key: k, jsonField: password", "needs `paths`"),
            ("secret: a/b, key: k, header: A, paths: []", "paths: it is empty"),
            ("secret: a/b, key: k, header: A, paths: null", "it has no value"),
            ("secret: a/b, key: k, header: A, paths: ['/a/*/b']", "only at its end"),
            ("secret: a/b, key: k, basicAuth: true", "and no `key`"),
        ] {
            let error = parse(fields).expect_err(fields).to_string();
            assert!(error.contains(message) && !error.contains("hunter2"), "{fields}: {error}");
        }
    }

    #[test]
    fn a_token_is_never_for_the_api_server_by_default() {
        assert!(parse("serviceAccount: a/b, audience: vault, header: A").unwrap().token().is_some());
        for audience in ["", "audience: '',", "audience: null,"] {
            assert!(parse(&format!("serviceAccount: a/b, {audience} header: A")).is_err(), "{audience}");
        }
    }

    #[test]
    fn a_prefix_that_is_a_word_gets_its_space() {
        for (written, sent) in [("Bearer", "Bearer "), ("'Bearer '", "Bearer "), ("'Token token='", "Token token=")] {
            let kind = parse(&format!("secret: a/b, key: k, header: A, prefix: {written}")).unwrap().kind;
            assert!(matches!(kind, Kind::Value { place: Place::Header { prefix, .. }, .. } if prefix == sent));
        }
    }

    #[test]
    fn a_credential_stays_on_its_paths() {
        let credential = parse("secret: a/b, key: k, header: A, paths: [/login, '/data/*']").unwrap();
        assert!(credential.may_go_to("/login") && credential.may_go_to("/data/a/b..c"));
        for path in ["/login/x", "/data", "/other", "/data/..%2fauth", "/data/a%5c%2e%2e", "/data/..;/auth"] {
            assert!(!credential.may_go_to(path), "{path}");
        }
    }

    #[test]
    fn a_json_field_is_only_so_deep() {
        let nested =
            |depth| parse(&format!("secret: a/b, key: k, paths: [/a], jsonField: {}", vec!["a"; depth].join(".")));
        assert!(nested(MOST_SEGMENTS).is_ok());
        assert!(nested(MOST_SEGMENTS + 1).unwrap_err().to_string().contains("jsonField: it has more than 16"));
    }
}
