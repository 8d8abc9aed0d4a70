//! A registry that records what it is asked and misbehaves on request, and the layers to fill it with.

use std::{collections::HashMap, convert::Infallible, io::Write, pin::Pin, sync::Arc};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bulkhead_oci::Reference;
use http::{Method, StatusCode, header};
use hyper_openssl::SslStream;
use hyper_util::rt::TokioIo;
use openssl::ssl::{Ssl, SslAcceptor, SslMethod};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::EntryType;
use tokio::net::TcpListener;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    pub uri: String,
    pub authorization: Option<String>,
}

impl Seen {
    pub fn has_password(&self, password: &str) -> bool {
        self.authorization == Some(format!("Basic {}", BASE64_STANDARD.encode(format!("robot:{password}"))))
    }
}

type Hook = Box<dyn FnMut(&Seen) -> Option<Response> + Send>;

#[derive(Default)]
struct State {
    /// By repository, and tag or digest.
    content: HashMap<(String, String), Vec<u8>>,
    seen: Vec<Seen>,
    hook: Option<Hook>,
}

impl State {
    fn answer(&mut self, seen: Seen) -> Response {
        self.seen.push(seen.clone());
        if let Some(response) = self.hook.as_mut().and_then(|hook| hook(&seen)) {
            return response;
        }
        let route = seen.uri.split_once("/v2/").map(|(_, route)| route).unwrap_or_default();
        let key = route.split_once("/manifests/").or(route.split_once("/blobs/"));
        match key.and_then(|(repository, name)| self.content.get(&(repository.into(), name.into()))) {
            Some(bytes) => ([("docker-content-digest", digest(bytes))], bytes.clone()).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        }
    }
}

pub struct Registry {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Registry {
    pub async fn start() -> Self {
        Self::serve(None).await
    }

    /// Also returns the certificate, as PEM.
    pub async fn start_tls() -> (Self, String) {
        let (certificate, key) = bulkhead_control_plane::loopback_certificate().unwrap();
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        tls.set_certificate(&certificate).unwrap();
        tls.set_private_key(&key).unwrap();
        (Self::serve(Some(tls.build())).await, String::from_utf8(certificate.to_pem().unwrap()).unwrap())
    }

    async fn serve(tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let registry = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = registry.state.clone();
        let service = hyper::service::service_fn(move |request: http::Request<_>| {
            let authorization = request.headers().get(header::AUTHORIZATION).map(|it| it.to_str().unwrap().to_owned());
            let seen = Seen { method: request.method().clone(), uri: request.uri().to_string(), authorization };
            std::future::ready(Ok::<_, Infallible>(state.lock().answer(seen)))
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let tls = tls.clone();
                let service = service.clone();
                tokio::spawn(async move {
                    let http = hyper::server::conn::http1::Builder::new();
                    match tls {
                        None => http.serve_connection(TokioIo::new(stream), service).await.ok(),
                        Some(tls) => {
                            let mut stream =
                                SslStream::new(Ssl::new(tls.context()).ok()?, TokioIo::new(stream)).ok()?;
                            Pin::new(&mut stream).accept().await.ok()?;
                            http.serve_connection(stream, service).await.ok()
                        }
                    }
                });
            }
        });
        registry
    }

    /// Lets `hook` answer in the registry's place.
    pub fn intercept(&self, hook: impl FnMut(&Seen) -> Option<Response> + Send + 'static) {
        self.state.lock().hook = Some(Box::new(hook));
    }

    pub fn go_down(&self) {
        self.intercept(|_| Some(StatusCode::SERVICE_UNAVAILABLE.into_response()));
    }

    pub fn behave(&self) {
        self.intercept(|_| None);
    }

    /// Demands the password for every URI that contains `part`.
    pub fn protect(&self, part: &'static str, password: &'static str) {
        self.intercept(move |seen| {
            (seen.uri.contains(part) && !seen.has_password(password)).then(|| challenge("Basic realm=\"mock\""))
        });
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    pub fn gets(&self, part: &str) -> usize {
        self.seen().iter().filter(|seen| seen.method == Method::GET && seen.uri.contains(part)).count()
    }

    pub fn reference(&self, name: &str) -> Reference {
        format!("{}/{name}", self.address).parse().unwrap()
    }

    /// Returns the descriptor.
    pub fn store(&self, repository: &str, media_type: &str, bytes: &[u8]) -> Value {
        self.state.lock().content.insert((repository.into(), digest(bytes)), bytes.into());
        describe(media_type, bytes)
    }

    /// Serves a manifest or an index as `latest`, and returns its reference by digest.
    pub fn publish(&self, repository: &str, document: &Value) -> Reference {
        let bytes = document.to_string().into_bytes();
        self.store(repository, MANIFEST, &bytes);
        self.state.lock().content.insert((repository.into(), "latest".into()), bytes.clone());
        self.reference(&format!("{repository}@{}", digest(&bytes)))
    }

    pub fn manifest(&self, repository: &str, layers: &[Value]) -> Value {
        let config = json!({"config": {"Labels": {"made-by": "tests"}}}).to_string();
        let config = self.store(repository, "application/vnd.oci.image.config.v1+json", config.as_bytes());
        json!({"schemaVersion": 2, "config": config, "layers": layers})
    }

    /// The lowest layer comes first.
    pub fn image(&self, repository: &str, layers: &[Vec<u8>]) -> Reference {
        let layers: Vec<_> = layers.iter().map(|layer| self.store(repository, LAYER, layer)).collect();
        self.publish(repository, &self.manifest(repository, &layers))
    }
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn describe(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
}

pub fn challenge(value: &str) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, value)]).into_response()
}

pub fn redirect(url: &str) -> Response {
    (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, url)]).into_response()
}

/// A response of unknown length, whose body comes when `content` is ready.
pub fn eventually(content: impl Future<Output = Vec<u8>> + Send + 'static) -> Response {
    Body::from_stream(futures::stream::once(async { Ok::<_, Infallible>(content.await) })).into_response()
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Directory,
    File(String),
    Symlink(String),
    HardLink(String),
}

/// An archive with the names exactly as given.
pub fn tar(entries: &[(impl AsRef<str>, Item)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, item) in entries {
        let (kind, content, target) = match item {
            Item::Directory => (EntryType::Directory, "", ""),
            Item::File(content) => (EntryType::Regular, content.as_str(), ""),
            Item::Symlink(target) => (EntryType::Symlink, "", target.as_str()),
            Item::HardLink(target) => (EntryType::Link, "", target.as_str()),
        };
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_link_name_literal(target).unwrap();
        header.set_cksum();
        archive.append_pax_extensions([("path", name.as_ref().as_bytes())]).unwrap();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn files(files: &[(&str, &str)]) -> Vec<u8> {
    tar(&Vec::from_iter(files.iter().map(|(name, content)| (name, Item::File(content.to_string())))))
}

/// A gzipped layer that holds `/file`.
pub fn layer(content: &str) -> Vec<u8> {
    gzip(&files(&[("file", content)]))
}
