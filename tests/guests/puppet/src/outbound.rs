//! The steps that call other servers, and use the store.

use std::time::Duration;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::{http, store};
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    /// The default is GET.
    method: Option<String>,
    url: String,
    headers: Vec<(String, String)>,
    credentials: Vec<String>,
    body: String,
    timeout_milliseconds: Option<u64>,
}

impl Request {
    /// Gives the status, the headers with their values escaped, and the start of the body.
    pub fn send(&self) -> Result<Value, ApiError> {
        let request = http::Request::new(self.method.as_deref().unwrap_or("GET"), &self.url).body(&*self.body);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, &**value));
        let request = self.credentials.iter().fold(request, |request, name| request.credential(name));
        let request =
            self.timeout_milliseconds.map(Duration::from_millis).into_iter().fold(request, http::Request::timeout);
        let http::Response { status, headers, body } = request.send()?;
        let headers: Vec<_> = headers.iter().map(|(name, value)| format!("{name}: {}", value.escape_ascii())).collect();
        Ok(json!({"status": status, "headers": headers, "body": String::from_utf8_lossy(&body[..body.len().min(200)])}))
    }
}

/// Gives the stored value of a key. If there is none, that is the body of the reply to `login`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remember {
    key: String,
    milliseconds: u64,
    login: Request,
}

impl Remember {
    pub fn get(&self) -> Result<Value> {
        store::get_or_make(&self.key, || {
            Ok((self.login.send()?["body"].take(), Duration::from_millis(self.milliseconds)))
        })
    }
}
