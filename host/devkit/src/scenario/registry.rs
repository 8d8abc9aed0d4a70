//! Serves a scenario's images on loopback, as far as pulling needs a registry.

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::response::IntoResponse;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::variables::{REGISTRY, Variables};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// A Linux image of one layer.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    labels: BTreeMap<String, String>,
    /// Text by path.
    files: BTreeMap<String, String>,
}

/// The media type and the content, by the path of the request.
type Content = HashMap<String, (&'static str, Bytes)>;

/// Serves until it is dropped.
pub struct Registry {
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Registry {
    /// Sets the variable that holds its address, which the images may use too.
    pub async fn serve(images: &BTreeMap<String, Image>, variables: &mut Variables) -> Result<Self> {
        let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).await?;
        variables.set(REGISTRY, listener.local_addr()?.to_string().into());
        let mut content = Content::from([("/v2/".into(), ("application/json", "{}".into()))]);
        for (name, image) in images {
            image.publish(name, variables, &mut content).with_context(|| format!("images: {name}"))?;
        }
        let routes = Router::new().fallback(answer).with_state(Arc::new(content));
        Ok(Self { _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())) })
    }
}

async fn answer(State(content): State<Arc<Content>>, uri: Uri) -> Result<impl IntoResponse, StatusCode> {
    let (media_type, bytes) = content.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)?;
    let digest = (HeaderName::from_static("docker-content-digest"), digest(&bytes));
    Ok(([(header::CONTENT_TYPE, media_type.to_owned()), digest], bytes))
}

impl Image {
    pub fn check(&self, name: &str) -> Result<()> {
        split(name)?;
        for path in self.files.keys() {
            ensure!(Path::new(path).components().all(|it| it != Component::ParentDir), "{path} has `..` in it");
        }
        Ok(())
    }

    fn publish(&self, name: &str, variables: &Variables, content: &mut Content) -> Result<()> {
        let (repository, tag) = split(name)?;
        let mut blob = |media_type, bytes: Bytes| -> Value {
            let digest = digest(&bytes);
            let size = bytes.len();
            content.insert(format!("/v2/{repository}/blobs/{digest}"), (media_type, bytes));
            json!({"mediaType": media_type, "digest": digest, "size": size})
        };
        let layer = blob("application/vnd.oci.image.layer.v1.tar", self.layer(variables)?.into());
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": {"Labels": variables.expand(&json!(self.labels))?},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let config = blob("application/vnd.oci.image.config.v1+json", config.to_string().into());
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let manifest = Bytes::from(manifest.to_string());
        for reference in [tag, &digest(&manifest)] {
            content.insert(format!("/v2/{repository}/manifests/{reference}"), (MANIFEST, manifest.clone()));
        }
        Ok(())
    }

    fn layer(&self, variables: &Variables) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, text) in &self.files {
            let text = variables.expand_text(text)?;
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, path.trim_start_matches('/'), text.as_bytes()).context(path.clone())?;
        }
        Ok(archive.into_inner()?)
    }
}

fn split(name: &str) -> Result<(&str, &str)> {
    let parts = name.split_once(':').filter(|(_, tag)| !tag.contains('/') && !name.contains(['$', '@']));
    parts.context("name it as repository:tag, with no registry, and refer to it as ${registry}/repository:tag")
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}
