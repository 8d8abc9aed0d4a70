//! The keys and tokens of one control plane, made afresh for each.

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertifiedKey, KeyPair};
use serde_json::{Value, json};

use crate::Scratch;

pub(crate) const CERTIFICATE_FILE: &str = "server.crt";
pub(crate) const KEY_FILE: &str = "server.key";
pub(crate) const SIGNING_KEY_FILE: &str = "service-accounts.key";
pub(crate) const VERIFYING_KEY_FILE: &str = "service-accounts.pub";
pub(crate) const TOKEN_FILE: &str = "tokens.csv";

/// What clients need to trust the API server and to be trusted by it.
pub(crate) struct Credentials {
    pub certificate: rcgen::Certificate,
    pub admin_token: String,
    pub host_token: String,
}

impl Credentials {
    /// Writes the API server's side into `folder`. The keys are elliptic, since RSA ones take up to seconds to find.
    pub fn generate(folder: &Scratch) -> Result<Self> {
        let CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        folder.write(CERTIFICATE_FILE, cert.pem())?;
        folder.write(KEY_FILE, signing_key.serialize_pem())?;

        let service_accounts = KeyPair::generate()?;
        folder.write(SIGNING_KEY_FILE, service_accounts.serialize_pem())?;
        folder.write(VERIFYING_KEY_FILE, service_accounts.public_key_pem())?;

        let admin_token = random_token()?;
        let host_token = random_token()?;
        folder.write(
            TOKEN_FILE,
            format!("{admin_token},admin,admin,system:masters\n{host_token},bulkhead,bulkhead,system:masters\n"),
        )?;
        Ok(Self { certificate: cert, admin_token, host_token })
    }
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(hex::encode(bytes))
}

/// A kubeconfig with one context, whose `user` is an entry such as `{"token": "…"}`.
pub fn kubeconfig(server: &str, certificate_pem: &str, user: &Value) -> String {
    let name = "bulkhead-dev";
    let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(certificate_pem)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    });
    format!("{config:#}\n")
}
