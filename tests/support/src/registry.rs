//! A real OCI registry on loopback, and images made in memory.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;

use bulkhead_control_plane::{Port, Process, Scratch, find_program};
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::CONTENT_TYPE;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use super::http_client;

/// `crane registry serve`, over plain HTTP and with no password. It ends on drop.
///
/// To count or spoil downloads, pull from the address of a [`Proxy`](super::Proxy) in front of it.
pub struct Registry {
    _process: Process,
    client: reqwest::Client,
    port: Port,
    _folder: Scratch,
}

impl Registry {
    /// Starts an empty registry.
    pub async fn start() -> Self {
        let folder = Scratch::new("registry").expect("a folder");
        let port = Port::reserve().expect("a port");
        let mut command = Command::new(find_program("crane").expect("crane"));
        command.args(["registry", "serve", "--address", &port.address().to_string()]);
        let mut process = Process::spawn(command, &folder.path().join("crane.log")).expect("crane starts");
        let client = http_client();
        let url = format!("http://{}/v2/", port.address());
        let serves = || async { Ok(client.get(&url).send().await?.error_for_status().map(drop)?) };
        process.wait_until(serves).await.expect("the registry serves");
        Self { _process: process, client, port, _folder: folder }
    }

    /// The registry's part of a reference.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Pushes an image under a tag, and returns its reference by digest.
    pub async fn push(&self, repository: &str, tag: &str, image: Image) -> String {
        let mut layers = Vec::new();
        let mut diff_ids = Vec::new();
        for tar in image.layers.into_iter().map(Layer::into_tar) {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
            let compressed = gzip.write_all(&tar).and_then(|()| gzip.finish()).expect("gzip in memory");
            layers.push(self.push_blob(repository, "application/vnd.oci.image.layer.v1.tar+gzip", compressed).await);
            diff_ids.push(digest(&tar));
        }
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": {"Labels": image.labels},
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": self.push_blob(repository, "application/vnd.oci.image.config.v1+json", config.to_string()).await,
            "layers": layers,
        });
        let descriptor = self.push_manifest(repository, tag, &manifest).await;
        format!("{}/{repository}@{}", self.address(), descriptor["digest"].as_str().expect("a digest"))
    }

    /// Pushes any blob, and returns its descriptor.
    pub async fn push_blob(&self, repository: &str, media_type: &str, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let url = format!("http://{}/v2/{repository}/blobs/uploads/?digest={}", self.address(), digest(&content));
        upload(self.client.post(url), media_type, content).await
    }

    /// Pushes any manifest or index that states its `mediaType`, and returns its descriptor.
    pub async fn push_manifest(&self, repository: &str, tag: &str, manifest: &Value) -> Value {
        let request = self.client.put(format!("http://{}/v2/{repository}/manifests/{tag}", self.address()));
        upload(request, manifest["mediaType"].as_str().expect("a mediaType"), manifest.to_string().into()).await
    }
}

async fn upload(request: RequestBuilder, media_type: &str, content: Vec<u8>) -> Value {
    let descriptor = json!({"mediaType": media_type, "digest": digest(&content), "size": content.len()});
    let reply = request.header(CONTENT_TYPE, media_type).body(content).send().await.expect("the registry answers");
    assert!(reply.status().is_success(), "the registry refuses {descriptor}: {:?}", reply.text().await);
    descriptor
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

/// A Linux image for this machine's architecture.
#[derive(Default)]
pub struct Image {
    layers: Vec<Layer>,
    labels: BTreeMap<String, String>,
}

impl Image {
    /// An image of these layers, the lowest first.
    pub fn new(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self { layers: layers.into_iter().collect(), ..Self::default() }
    }

    /// Adds a label to the image's configuration.
    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.labels.insert(name.to_owned(), value.to_owned());
        self
    }
}

/// A tar archive. A whiteout is an empty file called `.wh.<name>`.
pub struct Layer(tar::Builder<Vec<u8>>);

impl Default for Layer {
    fn default() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }
}

impl Layer {
    /// Adds a file at a relative path.
    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let content = content.as_ref();
        self.0.append_data(&mut header(EntryType::Regular, content.len()), path, content).expect("a relative path");
        self
    }

    /// Adds a symbolic link at a relative path.
    pub fn symlink(mut self, path: &str, target: &str) -> Self {
        self.0.append_link(&mut header(EntryType::Symlink, 0), path, target).expect("a relative path");
        self
    }

    /// The archive, not compressed.
    pub fn into_tar(self) -> Vec<u8> {
        self.0.into_inner().expect("tar in memory")
    }
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header
}
