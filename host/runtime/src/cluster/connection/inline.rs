//! A kubeconfig from a Secret. Its author may not be the admin, so it can name no command and no file.
//!
//! Only the fields listed here reach kube's parser, and no error quotes a value.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bulkhead_net::{Endpoint, Origin, Proxies, TlsOptions};
use http::HeaderValue;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::credential::Credential;
use super::kubeconfig::Context;

const CLUSTER_FIELDS: [&str; 5] =
    ["server", "certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"];
const USER_FIELDS: [&str; 9] = [
    "token",
    "client-certificate-data",
    "client-key-data",
    "username",
    "password",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
];
/// These change nothing that the host does.
const IGNORED_FIELDS: [&str; 2] = ["extensions", "disable-compression"];

/// Its current context. It has no `Debug`, so that it cannot reach the log.
pub struct Kubeconfig {
    pub server: Origin,
    pub proxy: Option<Origin>,
    pub skips_verification: bool,
    pub(super) context: Context,
    pub(super) authorization: Option<HeaderValue>,
    pub(in crate::cluster) tls: TlsOptions,
    /// Of all but the credentials: the server, the way there, and whom requests impersonate.
    pub(in crate::cluster) route_digest: [u8; 32],
    pub(in crate::cluster) user_digest: [u8; 32],
}

impl Kubeconfig {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8"))?;
        ensure!(!text.trim().is_empty(), "it is empty");
        let file = bulkhead_yaml::document(text).map_err(|_| anyhow!("it is not one YAML document"))?;
        let context = current_context(&file)?;
        let cluster = entry(&file, "cluster", &context["cluster"]).context("its context's cluster is not in it")?;
        let cluster = inline_fields(cluster, "cluster", &CLUSTER_FIELDS)?;
        let user = match &context["user"] {
            name if is_unset(name) => Map::new(),
            name => {
                let user = entry(&file, "user", name).context("its context's user is not in it")?;
                inline_fields(user, "user", &USER_FIELDS)?
            }
        };
        let impersonated: Vec<_> = user.iter().filter(|(field, _)| field.starts_with("as")).collect();
        let route_digest = Sha256::digest(json!([cluster, impersonated]).to_string()).into();
        let user_digest = Sha256::digest(json!(user).to_string()).into();

        let context = Context::inline(typed(cluster, "cluster")?, typed(user, "user")?);
        let url = context.url()?;
        let Credential { authorization, identity, .. } = Credential::read(&context.user)?;
        let proxy = context.cluster.proxy_url.as_deref().map(Proxies::origin_of);
        Ok(Self {
            server: Origin::new(url.scheme_str() == Some("https"), Endpoint::of(&url)?),
            proxy: proxy.transpose().context("proxy-url")?,
            skips_verification: context.cluster.insecure_skip_tls_verify == Some(true),
            tls: TlsOptions { trust: context.trust()?, identity, server_name: context.cluster.tls_server_name.clone() },
            authorization,
            context,
            route_digest,
            user_digest,
        })
    }
}

/// Go takes an empty string for none.
fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}

fn current_context(file: &Value) -> Result<&Value> {
    let name = &file["current-context"];
    match file["contexts"].as_array().map(Vec::as_slice) {
        None | Some([]) => bail!("it has no contexts"),
        Some([only]) if is_unset(name) => Ok(&only["context"]),
        Some(_) if is_unset(name) => bail!("it has several contexts and no current-context: set one"),
        Some(_) => entry(file, "context", name).context("its current-context is not among its contexts"),
    }
}

/// `what` is `cluster`, `user` or `context`.
fn entry<'a>(file: &'a Value, what: &str, name: &Value) -> Option<&'a Value> {
    file[format!("{what}s")].as_array()?.iter().find(|entry| entry["name"] == *name).map(|entry| &entry[what])
}

fn inline_fields(entry: &Value, what: &str, accepted: &[&str]) -> Result<Map<String, Value>> {
    ensure!(entry.is_object() || entry.is_null(), "its {what} is not a mapping");
    let mut fields = Map::new();
    for (field, value) in entry.as_object().into_iter().flatten() {
        if is_unset(value) || IGNORED_FIELDS.contains(&field.as_str()) {
            continue;
        }
        if !accepted.contains(&field.as_str()) {
            // A missing space after a colon makes a value part of the name.
            let is_name = field.len() <= 24 && field.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
            let field = if is_name { format!("`{field}`") } else { "an unknown field".into() };
            bail!("its {what} has {field}, and a kubeconfig in a Secret may have only {}", accepted.join(", "));
        }
        fields.insert(field.clone(), value.clone());
    }
    fields.sort_keys();
    Ok(fields)
}

fn typed<T: DeserializeOwned>(fields: Map<String, Value>, what: &str) -> Result<T> {
    serde_json::from_value(fields.into()).map_err(|_| anyhow!("a field of its {what} has a value of the wrong type"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(cluster: Value, user: Value) -> Value {
        json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        })
    }

    fn server() -> Value {
        json!({"server": "https://east.test:6443"})
    }

    fn parse(file: &Value) -> Result<Kubeconfig> {
        Kubeconfig::parse(file.to_string().as_bytes())
    }

    fn refusal(result: Result<Kubeconfig>) -> String {
        let refusal = format!("{:#}", result.err().expect("it is refused"));
        assert!(!refusal.contains("hunter2"), "{refusal}");
        refusal
    }

    #[test]
    fn a_command_a_file_or_an_unknown_field_is_refused_by_name() {
        let fields = ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "some-later-field"];
        for field in fields {
            let refusal = refusal(parse(&file(server(), json!({"token": "hunter2", field: "/hunter2"}))));
            assert!(refusal.starts_with(&format!("its user has `{field}`")), "{refusal}");
        }
        let cluster = json!({"server": "https://east.test", "certificate-authority": "/hunter2"});
        assert!(refusal(parse(&file(cluster, json!({})))).starts_with("its cluster has `certificate-authority`"));
    }

    #[test]
    fn a_broken_file_is_refused_and_not_quoted() {
        for text in [&b""[..], b"\xff hunter2", b"hunter2", b"token: [hunter2", b"a: hunter2\n---\nb: 1", b"[hunter2]"]
        {
            refusal(Kubeconfig::parse(text));
        }
        for (cluster, user) in [
            (json!({}), json!({})),
            (json!("hunter2"), json!({})),
            (json!({"server": "ftp://hunter2"}), json!({})),
            (json!({"server": "https://a.test", "proxy-url": "ftp://hunter2"}), json!({})),
            (json!({"server": "https://a.test", "certificate-authority-data": "hunter2!"}), json!({})),
            (json!({"server": "https://a.test", "insecure-skip-tls-verify": "hunter2"}), json!({})),
            (server(), json!({"token:hunter2": "x"})),
            (server(), json!({"token": ["hunter2"]})),
            (server(), json!({"token": "hunter2\nx"})),
        ] {
            refusal(parse(&file(cluster, user)));
        }
    }

    #[test]
    fn a_context_is_guessed_only_if_there_is_just_one() {
        let mut file = file(server(), json!({"token": "hunter2", "exec": null, "tokenFile": ""}));
        file["current-context"] = "".into();
        assert_eq!(parse(&file).unwrap().server.to_string(), "https://east.test:6443");
        file["contexts"] = json!([file["contexts"][0], {"name": "other", "context": {"cluster": "c"}}]);
        assert!(refusal(parse(&file)).contains("no current-context"));
        file["current-context"] = "hunter2".into();
        refusal(parse(&file));
        file["current-context"] = "c".into();
        file["users"] = json!([]);
        assert!(refusal(parse(&file)).contains("user is not in it"));
    }

    #[test]
    fn the_origins_are_those_that_would_be_dialled() {
        let cluster = json!({"server": "https://east.test@127.1/k8s", "proxy-url": "socks5://me:pw@proxy.test"});
        let parsed = parse(&file(cluster, json!({}))).unwrap();
        assert_eq!(parsed.server.to_string(), "https://127.0.0.1");
        assert_eq!(parsed.proxy.unwrap().to_string(), "http://proxy.test:1080");
    }
}
