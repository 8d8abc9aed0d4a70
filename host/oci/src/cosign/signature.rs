//! A signature in either of cosign's two formats: a Sigstore bundle, or the simple signing of cosign 2.
//!
//! Only what is signed is believed. A bundle's own key or certificate, and the annotations around it, count for nothing.

use base64::{Engine, prelude::BASE64_STANDARD};
use oci_spec::image::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::{KeyId, PublicKeys};

const IN_TOTO: &str = "application/vnd.in-toto+json";
/// An attestation, such as an SBOM, has another type, and is no consent to run what it describes.
const SIGN_PREDICATE: &str = "/cosign/sign/v1";
const SIMPLE_SIGNING: &str = "cosign container image signature";

/// Both parts are in Base64.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Signature {
    format: Format,
    payload: String,
    signature: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Format {
    Bundle,
    SimpleSigning,
}

impl Signature {
    /// None for a malformed bundle. The format allows one signature in each.
    pub fn from_bundle(bundle: &[u8]) -> Option<Self> {
        let bundle: Value = serde_json::from_slice(bundle).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let payload = envelope["payload"].as_str()?.into();
        let signature = envelope["signatures"][0]["sig"].as_str()?.into();
        Some(Self { format: Format::Bundle, payload, signature })
    }

    pub fn from_simple_signing(payload: &[u8], signature: &str) -> Self {
        Self { format: Format::SimpleSigning, payload: BASE64_STANDARD.encode(payload), signature: signature.into() }
    }

    /// Whether it claims to sign this digest, whoever made it.
    pub fn is_about(&self, digest: &Digest) -> bool {
        self.message_about(digest).is_some()
    }

    pub fn signer(&self, digest: &Digest, keys: &PublicKeys) -> Option<KeyId> {
        keys.signer_of(&self.message_about(digest)?, &BASE64_STANDARD.decode(&self.signature).ok()?)
    }

    /// The bytes that were signed, if they vouch for this digest.
    fn message_about(&self, digest: &Digest) -> Option<Vec<u8>> {
        let payload = BASE64_STANDARD.decode(&self.payload).ok()?;
        let claim: Value = serde_json::from_slice(&payload).ok()?;
        match self.format {
            Format::Bundle => {
                let algorithm = digest.algorithm().to_string();
                let names_it =
                    claim["subject"].as_array()?.iter().any(|it| it["digest"][&algorithm] == digest.digest());
                let is_signature = claim["predicateType"].as_str()?.ends_with(SIGN_PREDICATE);
                // DSSE's pre-authentication encoding.
                let head = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
                (names_it && is_signature).then(|| [head.as_bytes(), &payload].concat())
            }
            Format::SimpleSigning => {
                let critical = &claim["critical"];
                let names_it = critical["image"]["docker-manifest-digest"] == digest.to_string();
                (names_it && critical["type"] == SIMPLE_SIGNING).then_some(payload)
            }
        }
    }
}
