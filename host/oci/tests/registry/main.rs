//! The OCI service through its public API, against registries on loopback.

mod access;
mod cache;
mod content;
mod flattening;
mod memory;
mod mock;
mod names;
mod real;

use std::fmt::Debug;

use bulkhead_oci::{Credentials, Error, ErrorKind, Image, Images, Options, Reference};
use serde_json::json;
use tempfile::TempDir;

/// The smallest component: its preamble.
const COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

/// The service, with a cache of its own.
struct Host {
    images: Images,
    dir: TempDir,
    options: Options,
}

impl Host {
    fn new() -> Self {
        Self::with(Options::default())
    }

    fn with(options: Options) -> Self {
        let dir = TempDir::new().unwrap();
        Self { images: Images::new(dir.path().into(), options.clone()).unwrap(), dir, options }
    }

    /// As for a plugin whose `allow.oci` has this entry.
    fn allowing(self, registry: &str) -> Self {
        Self { images: self.images.allowing(&[registry.into()]), ..self }
    }

    /// Returns the old service, which shares only the disk with the new one.
    fn restart(&mut self) -> Images {
        std::mem::replace(&mut self.images, Images::new(self.dir.path().into(), self.options.clone()).unwrap())
    }

    async fn open(&self, reference: &Reference) -> Result<Image, Error> {
        self.images.open(reference, Credentials::anonymous()).await
    }

    /// The text of `/file`, read anonymously.
    async fn file(&self, reference: &Reference) -> Result<String, Error> {
        self.file_as(reference, Credentials::anonymous()).await
    }

    async fn file_as(&self, reference: &Reference, credentials: Credentials) -> Result<String, Error> {
        let content = self.images.open(reference, credentials).await?.read("/file", u64::MAX).await?;
        Ok(String::from_utf8(content.expect("the image has /file")).unwrap())
    }

    fn cached_files(&self) -> Vec<std::path::PathBuf> {
        std::fs::read_dir(self.dir.path().join("images")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

fn secret(auths: serde_json::Value) -> Credentials {
    Credentials::from_docker_config(json!({"auths": auths}).to_string().as_bytes(), &"any".parse().unwrap()).unwrap()
}

fn login(registry: &str, password: &str) -> Credentials {
    secret(json!({registry: {"username": "robot", "password": password}}))
}

/// Returns the message.
#[track_caller]
fn assert_fails(outcome: Result<impl Debug, Error>, kind: ErrorKind, words: &str) -> String {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "expected {kind:?} {words:?}, got {error:?}");
    error.to_string()
}
