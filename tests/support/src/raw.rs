//! Requests by method and path, for what [`Admin`] has no call for.

use anyhow::Result;
use bulkhead_control_plane::{Admin, Refusal, required};
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde_json::Value;

/// The API server's answer, good or bad.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    /// A string, where it is not JSON.
    pub body: Value,
}

impl Reply {
    /// The body of a good answer, or else a [`Refusal`].
    pub fn success(self) -> Result<Value> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let message = self.body["message"].as_str().or(self.body.as_str()).unwrap_or_default();
        Err(Refusal { status: self.status, message: message.trim().to_owned() }.into())
    }
}

#[allow(async_fn_in_trait, reason = "only this repository's tests use it")]
pub trait RawRequests {
    async fn path(&self, object: &Value) -> Result<String>;

    /// Only getting no answer is an error. A `PATCH` is a JSON patch if its body is a list, and else a merge patch.
    async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply>;
}

impl RawRequests for Admin {
    async fn path(&self, object: &Value) -> Result<String> {
        Ok(format!("{}/{}", self.api(object).await?.resource_url(), required(object, "metadata.name")?))
    }

    async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let content_type = match (&method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let (head, body) = self.client().send(request.body(body.into())?).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Reply { status: head.status, body })
    }
}
