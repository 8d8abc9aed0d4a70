//! The two Secrets. Each function changes only what is wrong, so a Secret that is right stays equal to itself.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bulkhead_sdk::types::Secret;
use bulkhead_sdk::{Key, ObjectMeta, Resource, Timestamp};
use flate2::Compression;
use flate2::bufread::{GzEncoder, MultiGzDecoder};
use serde_json::{Value, json};

use crate::cluster::HostedCluster;
use crate::generate::Boot;
use crate::names::{self, TOKEN_PREFIX, USER_DATA_PREFIX};
use crate::pool::{KARPENTER, Pool};

/// Whether the plugin may write this Secret for that cluster.
pub fn is_ours(secret: &ObjectMeta, cluster: &Key) -> bool {
    secret.label(names::MANAGED_BY) == Some(names::BULKHEAD)
        && secret.annotation(names::CLUSTER) == Some(&cluster.to_string())
        && (secret.name.starts_with(TOKEN_PREFIX) || secret.name.starts_with(USER_DATA_PREFIX))
        && secret.name.contains(&format!("{KARPENTER}-"))
}

/// Whether a Secret of the control plane's namespace shows that HyperShift writes Karpenter's user-data itself.
pub fn is_foreign(secret: &ObjectMeta, cluster: &HostedCluster) -> bool {
    secret.name.starts_with(USER_DATA_PREFIX)
        && !is_ours(secret, &cluster.key())
        && (secret.label(names::NODE_POOL) == Some(&cluster.pool_label())
            || secret.label(names::MANAGED_BY_KARPENTER) == Some("true"))
}

/// The token of a token Secret, unless it is missing or empty.
pub fn token(secret: &Secret) -> Option<&[u8]> {
    secret.data.get("token").map(|token| &*token.0).filter(|token| !token.is_empty())
}

/// What a pool's current Secrets should be.
pub struct Wanted<'a> {
    pub cluster: &'a HostedCluster,
    pub pool: &'a Pool<'a>,
    pub boot: &'a Boot,
    /// The hash of `boot`, or that of its successor.
    pub hash: String,
}

impl Wanted<'_> {
    pub fn token_key(&self) -> Key {
        self.key(TOKEN_PREFIX)
    }

    pub fn user_data_key(&self) -> Key {
        self.key(USER_DATA_PREFIX)
    }

    /// Whether the ignition server may be serving this token Secret with an older release or pull secret or trust bundle.
    ///
    /// The server renders a token Secret once, writes `reason`, and keeps the result through every rotation. Until it
    /// restarts, no change to that Secret reaches a node, so only a new pair will do.
    pub fn is_rendered_from_other_inputs(&self, token_secret: &Secret) -> bool {
        let changed_in_place = token_secret.metadata.annotation(names::CHANGED_IN_PLACE).is_some();
        token_secret.data.contains_key("reason") && (changed_in_place || self.has_other_inputs(token_secret))
    }

    fn has_other_inputs(&self, token_secret: &Secret) -> bool {
        let differs =
            |key, wanted: &str| token_secret.data.get(key).is_some_and(|stored| stored.0 != wanted.as_bytes());
        self.boot.render_inputs.iter().any(|(key, wanted)| differs(*key, wanted))
    }

    /// The ignition server writes to this Secret too: it rotates the token and adds keys, all of which stay.
    pub fn fill_token(&self, secret: &mut Secret, now: Timestamp, new_token: impl FnOnce() -> String) {
        self.fill_common(secret);
        if token(secret).is_none() {
            set(&mut secret.data, [("token", new_token())]);
            set(&mut secret.metadata.annotations, [(names::TOKEN_TIME, now.to_string())]);
        }
        // With this label, an older karpenter-operator would take the Secret for user-data.
        secret.metadata.labels.remove(names::NODE_POOL);
        secret.metadata.annotations.remove(names::TOKEN_EXPIRY);
        set(&mut secret.metadata.annotations, [(names::IGNITION_CONFIG, "true"), (names::UPGRADE_TYPE, "Replace")]);
        if self.has_other_inputs(secret) {
            set(&mut secret.metadata.annotations, [(names::CHANGED_IN_PLACE, "true")]);
        }
        set(&mut secret.data, self.boot.render_inputs.clone());
        if !secret.data.get("config").is_some_and(|config| unpacks_to(&config.0, &self.boot.payload)) {
            set(&mut secret.data, [("config", pack(&self.boot.payload))]);
        }
    }

    pub fn fill_user_data(&self, secret: &mut Secret, token: &[u8]) {
        self.fill_common(secret);
        let labels = &mut secret.metadata.labels;
        let amis = &self.boot.amis;
        match self.pool {
            Pool::Cluster => labels.insert(names::NODE_POOL.into(), self.cluster.pool_label()),
            Pool::NodeClass(_) => labels.remove(names::NODE_POOL),
        };
        set(labels, [(names::AMI, &amis.x86_64)]);
        labels.remove(names::AMI_ARM64);
        set(labels, amis.aarch64.iter().map(|ami| (names::AMI_ARM64, ami)));
        // With this annotation, a newer karpenter-operator would take the Secret for a token.
        secret.metadata.annotations.remove(names::IGNITION_CONFIG);
        secret.data.clear();
        // HyperShift encodes `true` once more than the API does, and its readers expect that.
        set(&mut secret.data, [("disableTemplating", "dHJ1ZQ=="), ("value", &compact(self.ignition(token)))]);
    }

    fn key(&self, prefix: &str) -> Key {
        Key::new(self.cluster.control_plane_namespace(), format!("{prefix}{}-{}", self.pool.name(), self.hash))
    }

    fn fill_common(&self, secret: &mut Secret) {
        secret.type_ = Some("Opaque".into());
        secret.immutable = Some(false);
        let ObjectMeta { labels, annotations, owner_references, .. } = &mut secret.metadata;
        owner_references.clear();
        set(labels, [(names::MANAGED_BY, names::BULKHEAD), (names::MANAGED_BY_KARPENTER, "true")]);
        let cluster = self.cluster;
        set(
            annotations,
            [(names::NODE_POOL, cluster.pool_reference(self.pool)), (names::CLUSTER, cluster.key().to_string())],
        );
    }

    /// The Ignition config that sends a node to the ignition server for the rest.
    fn ignition(&self, token: &[u8]) -> Value {
        let ca = format!("data:text/plain;base64,{}", BASE64_STANDARD.encode(&self.boot.ignition_ca));
        let mut ignition = json!({
            "config": {"merge": [{
                "httpHeaders": [
                    {"name": "Authorization", "value": bearer(token)},
                    {"name": "NodePool", "value": self.cluster.pool_reference(self.pool)},
                    {"name": "TargetConfigVersionHash", "value": self.hash},
                ],
                "source": format!("https://{}/ignition", self.cluster.status.ignition_endpoint),
            }]},
            "security": {"tls": {"certificateAuthorities": [{"source": ca}]}},
            "version": "3.2.0",
        });
        if let Some(proxy) = &self.boot.proxy {
            ignition["proxy"] = proxy.clone();
        }
        json!({"ignition": ignition})
    }
}

/// Puts a token into existing user-data, for when the rest cannot be worked out. Damaged user-data stays as it is.
pub fn follow_token(user_data: &mut Secret, token: &[u8]) {
    let Some(value) = user_data.data.get_mut("value") else { return };
    let Ok(mut config) = serde_json::from_slice::<Value>(&value.0) else { return };
    let headers = config.pointer_mut("/ignition/config/merge/0/httpHeaders").and_then(Value::as_array_mut);
    let authorization = headers.into_iter().flatten().find(|header| header["name"] == "Authorization");
    if let Some(header) = authorization.filter(|header| header["value"] != bearer(token)) {
        header["value"] = bearer(token).into();
        *value = compact(config).into();
    }
}

fn bearer(token: &[u8]) -> String {
    format!("Bearer {}", BASE64_STANDARD.encode(token))
}

fn compact(mut config: Value) -> String {
    config.sort_all_objects();
    config.to_string()
}

fn set<V>(map: &mut BTreeMap<String, V>, entries: impl IntoIterator<Item = (&'static str, impl Into<V>)>) {
    map.extend(entries.into_iter().map(|(key, value)| (key.into(), value.into())));
}

fn pack(payload: &str) -> String {
    let mut gzip = Vec::new();
    GzEncoder::new(payload.as_bytes(), Compression::default()).read_to_end(&mut gzip).expect("memory can be read");
    BASE64_STANDARD.encode(gzip)
}

/// Compares what is inside, since another version of the compressor may give other bytes.
fn unpacks_to(config: &[u8], payload: &str) -> bool {
    let Ok(gzip) = BASE64_STANDARD.decode(config) else { return false };
    let mut text = Vec::new();
    let enough = payload.len() as u64 + 1;
    MultiGzDecoder::new(&*gzip).take(enough).read_to_end(&mut text).is_ok() && text == payload.as_bytes()
}

#[cfg(test)]
mod tests;
