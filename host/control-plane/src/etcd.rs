//! Reads and writes etcd behind the API server's back, through its JSON gateway.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd as _;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::HOST;
use http_body_util::BodyExt as _;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::UnixStream;

/// etcd asks nobody for credentials, so it listens in a private folder. It wants socket names to look like addresses.
pub(crate) const SOCKET: &str = "etcd:2379";

/// Values stay in base64, as the gateway has them.
pub(crate) type Entries = BTreeMap<String, String>;

pub(crate) struct Etcd(SendRequest<String>);

impl Etcd {
    pub async fn connect(folder: &Path) -> Result<Self> {
        // A socket's path may have about a hundred bytes, and `$TMPDIR` may be longer.
        let opened = File::open(folder)?;
        let shortcut = format!("/proc/self/fd/{}", opened.as_raw_fd());
        let folder = if cfg!(target_os = "linux") { Path::new(&shortcut) } else { folder };
        let stream = UnixStream::connect(folder.join(SOCKET)).await.context("cannot connect to etcd")?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// All that the API server has stored.
    pub async fn entries(&mut self) -> Result<Entries> {
        // `0` is the character after `/`.
        let range = json!({"key": encode("/registry/"), "range_end": encode("/registry0")});
        let reply = self.call("range", range).await?;
        let mut entries = Entries::new();
        for entry in reply["kvs"].as_array().into_iter().flatten() {
            let key = BASE64_STANDARD.decode(entry["key"].as_str().unwrap_or_default())?;
            entries.insert(String::from_utf8(key)?, entry["value"].as_str().unwrap_or_default().into());
        }
        Ok(entries)
    }

    pub async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.call("put", json!({"key": encode(key), "value": value})).await.map(drop)
    }

    pub async fn delete(&mut self, key: &str) -> Result<()> {
        self.call("deleterange", json!({"key": encode(key)})).await.map(drop)
    }

    async fn call(&mut self, method: &str, arguments: Value) -> Result<Value> {
        let request = http::Request::post(format!("/v3/kv/{method}")).header(HOST, "localhost");
        self.0.ready().await?;
        let (head, body) = self.0.send_request(request.body(arguments.to_string())?).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(head.status.is_success(), "etcd answers {}: {}", head.status, String::from_utf8_lossy(&body));
        Ok(serde_json::from_slice(&body)?)
    }
}

fn encode(key: &str) -> String {
    BASE64_STANDARD.encode(key)
}
