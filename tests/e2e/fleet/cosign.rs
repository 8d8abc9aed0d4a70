//! The real `cosign`, set up to contact nothing but the registry.

use std::path::PathBuf;
use std::process::Command;

use openssl::pkey::{PKey, Private};

use crate::support::*;

/// One key pair.
pub struct Cosign(Scratch);

impl Cosign {
    pub async fn new() -> Result<Self> {
        let cosign = Self::without_key()?;
        output_of(cosign.command()?.arg("generate-key-pair")).await.map(|_| cosign)
    }

    pub async fn importing(key: &PKey<Private>) -> Result<Self> {
        let cosign = Self::without_key()?;
        cosign.0.write("key.pem", key.private_key_to_pem_pkcs8()?)?;
        let import = ["import-key-pair", "--yes", "--key", "key.pem", "--output-key-prefix", "cosign"];
        output_of(cosign.command()?.args(import)).await.map(|_| cosign)
    }

    pub fn public_key(&self) -> PathBuf {
        self.0.path().join("cosign.pub")
    }

    /// With a bundle, as cosign 3 does.
    pub async fn sign(&self, source: &str) -> Result<()> {
        self.run(&["sign", "--signing-config", "config.json", "--trusted-root", "root.json"], source).await
    }

    /// Under the `.sig` tag, as cosign 2 did.
    pub async fn sign_the_old_way(&self, source: &str) -> Result<()> {
        self.run(&["sign", "--new-bundle-format=false", "--use-signing-config=false", "--tlog-upload=false"], source)
            .await
    }

    pub async fn attest_sbom(&self, source: &str) -> Result<()> {
        self.0.write("sbom.json", r#"{"spdxVersion": "SPDX-2.3"}"#)?;
        let offline = ["--signing-config", "config.json", "--trusted-root", "root.json"];
        self.run(&[&["attest", "--type", "spdxjson", "--predicate", "sbom.json"], &offline[..]].concat(), source).await
    }

    /// The two files are what `cosign signing-config create` and `cosign trusted-root create` write: they name no service.
    fn without_key() -> Result<Self> {
        let folder = Scratch::new("cosign")?;
        let config = "application/vnd.dev.sigstore.signingconfig.v0.2+json";
        folder
            .write("config.json", json!({"mediaType": config, "rekorTlogConfig": {}, "tsaConfig": {}}).to_string())?;
        folder.write(
            "root.json",
            json!({"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}).to_string(),
        )?;
        Ok(Self(folder))
    }

    async fn run(&self, arguments: &[&str], source: &str) -> Result<()> {
        let reference = source.trim_start_matches("oci://");
        output_of(self.command()?.args(arguments).args(["--yes", "--key", "cosign.key", reference])).await.map(drop)
    }

    fn command(&self) -> Result<Command> {
        let mut command = Command::new(find_program("cosign")?);
        command.current_dir(self.0.path()).env_clear().env("HOME", self.0.path()).env("COSIGN_PASSWORD", "");
        Ok(command)
    }
}
