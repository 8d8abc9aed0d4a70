//! A real Vault in dev mode, on loopback.

use std::process::Command;

use bulkhead_control_plane::{Port, Process};
use http::Method;

use crate::support::*;

const ROOT_TOKEN: &str = "root";

pub struct Vault {
    pub origin: String,
    _process: Process,
    _port: Port,
    _folder: Scratch,
}

impl Vault {
    /// Its policy `reader` may read all of `secret/`.
    pub async fn start() -> Result<Self> {
        let folder = Scratch::new("vault")?;
        let port = Port::reserve()?;
        let mut command = Command::new(find_program("vault")?);
        command.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id", ROOT_TOKEN]);
        command.args(["-dev-listen-address", &port.address().to_string()]).env_clear().env("HOME", folder.path());
        let process = Process::spawn(command, &folder.path().join("vault.log"))?;
        let vault =
            Self { origin: format!("http://{}", port.address()), _process: process, _port: port, _folder: folder };
        eventually("Vault serves entries", async || vault.put("probe", json!({"is": "up"})).await).await;
        let policy = json!({"policy": r#"path "secret/data/*" { capabilities = ["read"] }"#});
        vault.call(Method::PUT, "sys/policies/acl/reader", policy).await?;
        Ok(vault)
    }

    pub fn url_of(&self, entry: &str) -> String {
        format!("{}/v1/secret/data/{entry}", self.origin)
    }

    pub async fn put(&self, entry: &str, data: Value) -> Result<()> {
        self.call(Method::POST, &format!("secret/data/{entry}"), json!({"data": data})).await.map(drop)
    }

    pub async fn new_token(&self) -> Result<String> {
        let reply = self.call(Method::POST, "auth/token/create", json!({"policies": ["reader"]})).await?;
        Ok(reply["auth"]["client_token"].as_str().context("there is no token")?.into())
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let request = http_client().request(method, format!("{}/v1/{path}", self.origin));
        let reply = request.header("X-Vault-Token", ROOT_TOKEN).json(&body).send().await?.error_for_status()?;
        Ok(reply.json().await.unwrap_or_default())
    }
}
