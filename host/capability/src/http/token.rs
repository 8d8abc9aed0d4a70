//! A ServiceAccount's token for one audience.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::credential::TokenSpec;
use bulkhead_runtime::cluster::{Client, Error, ErrorKind, Request, Resource, Target, Verb};

/// The shortest that the API server gives.
const LIFETIME: Duration = Duration::from_secs(600);
/// So a token always has most of its life ahead, and an account that was made anew is soon used.
const REUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Token {
    /// It is locked while a new one is requested, so that many keys cause one request.
    issued: tokio::sync::Mutex<Option<(String, Instant)>>,
    problem: Mutex<Option<String>>,
}

impl Token {
    /// `client` is the host's own.
    pub async fn get(&self, spec: &TokenSpec, client: &Client) -> Result<String, Error> {
        let mut issued = self.issued.lock().await;
        if let Some((token, _)) = issued.as_ref().filter(|(_, since)| since.elapsed() < REUSE) {
            return Ok(token.clone());
        }
        let token = request(spec, client).await.map_err(|cause| explain(spec, cause));
        *self.problem.lock() = token.as_ref().err().map(ToString::to_string);
        *issued = token.clone().ok().map(|token| (token, Instant::now()));
        token
    }

    /// Why the last attempt failed, if it did.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }
}

async fn request(spec: &TokenSpec, client: &Client) -> Result<String, Error> {
    let accounts = Resource::new("v1", "ServiceAccount", "serviceaccounts", true);
    let request = Request::new(Verb::Create, &Target::object(&accounts, &spec.account, Some("token"))?)?;
    let wish = json!({"spec": {"audiences": [spec.audience], "expirationSeconds": LIFETIME.as_secs()}});
    let reply = client.send(request.json(wish.to_string())).await?;
    let reply: Value = serde_json::from_str(&reply.body).unwrap_or_default();
    reply["status"]["token"].as_str().map(Into::into).ok_or_else(|| Error::unreadable("a token"))
}

fn explain(TokenSpec { account, .. }: &TokenSpec, cause: Error) -> Error {
    let (kind, message) = match cause.code {
        403 => (ErrorKind::Forbidden, format!("the host may not create tokens of {account}: apply `bulkhead rbac`")),
        404 => (ErrorKind::NotFound, format!("the ServiceAccount {account} does not exist")),
        _ => (ErrorKind::Unavailable, format!("the host got no token of {account}: {cause}")),
    };
    Error::new(kind, message)
}
