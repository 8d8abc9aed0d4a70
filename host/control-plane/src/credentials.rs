//! The keys and tokens of one control plane, made afresh for each.

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use serde_json::{Value, json};

use crate::Scratch;

pub(crate) const CERTIFICATE_FILE: &str = "server.crt";
pub(crate) const KEY_FILE: &str = "server.key";
pub(crate) const SIGNING_KEY_FILE: &str = "service-accounts.key";
pub(crate) const VERIFYING_KEY_FILE: &str = "service-accounts.pub";
pub(crate) const TOKEN_FILE: &str = "tokens.csv";

/// What clients need to trust the API server and to be trusted by it.
pub(crate) struct Credentials {
    pub certificate_pem: String,
    pub certificate_der: Vec<u8>,
    pub admin_token: String,
    pub host_token: String,
}

impl Credentials {
    /// Writes the API server's side into `folder`.
    pub fn generate(folder: &Scratch) -> Result<Self> {
        let (certificate, key) = loopback_certificate()?;
        let certificate_pem = String::from_utf8(certificate.to_pem()?)?;
        folder.write(CERTIFICATE_FILE, &certificate_pem)?;
        folder.write(KEY_FILE, key.private_key_to_pem_pkcs8()?)?;

        let service_accounts = new_key()?;
        folder.write(SIGNING_KEY_FILE, service_accounts.private_key_to_pem_pkcs8()?)?;
        folder.write(VERIFYING_KEY_FILE, service_accounts.public_key_to_pem()?)?;

        let admin_token = random_token()?;
        let host_token = random_token()?;
        folder.write(
            TOKEN_FILE,
            format!("{admin_token},admin,admin,system:masters\n{host_token},bulkhead,bulkhead,system:masters\n"),
        )?;
        Ok(Self { certificate_pem, certificate_der: certificate.to_der()?, admin_token, host_token })
    }
}

/// An elliptic one, since RSA keys take up to seconds to find.
fn new_key() -> Result<PKey<Private>> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    Ok(PKey::from_ec_key(EcKey::generate(&curve)?)?)
}

/// A new self-signed certificate for `127.0.0.1` and `localhost`, and its key.
pub fn loopback_certificate() -> Result<(X509, PKey<Private>)> {
    let key = new_key()?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, "bulkhead-dev")?;
    let name = name.build();

    let mut certificate = X509::builder()?;
    certificate.set_version(2)?;
    certificate.set_serial_number(&*BigNum::from_u32(1)?.to_asn1_integer()?)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(3650)?)?;
    let context = certificate.x509v3_context(None, None);
    let addresses = SubjectAlternativeName::new().ip("127.0.0.1").dns("localhost").build(&context)?;
    certificate.append_extension(addresses)?;
    certificate.sign(&key, MessageDigest::sha256())?;
    Ok((certificate.build(), key))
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
