//! Requests to other servers. Needs [`Plugin::may_send_http`](crate::Plugin::may_send_http), and the origin in the
//! operator's `allow.http`.
//!
//! ```no_run
//! # use bulkhead_sdk::{http, prelude::*};
//! #[derive(Deserialize)]
//! struct Zone {
//!     serial: u64,
//! }
//!
//! fn serial(zone: &str) -> Result<u64> {
//!     let request = http::get("https://dns.example/zones").segment(zone).credential("dns-token");
//!     Ok(request.send()?.success()?.json::<Zone>()?.serial)
//! }
//! ```

use std::fmt;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{decode_as, encode};
use crate::wit::http;
use crate::{ApiError, ErrorKind};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A GET.
pub fn get(url: impl Into<String>) -> Request {
    Request::new("GET", url)
}

/// A POST.
pub fn post(url: impl Into<String>) -> Request {
    Request::new("POST", url)
}

/// A PUT.
pub fn put(url: impl Into<String>) -> Request {
    Request::new("PUT", url)
}

/// A PATCH.
pub fn patch(url: impl Into<String>) -> Request {
    Request::new("PATCH", url)
}

/// A DELETE.
pub fn delete(url: impl Into<String>) -> Request {
    Request::new("DELETE", url)
}

/// A request that is not sent yet. A mistake in building it is returned by [`send`](Self::send).
#[derive(Clone, Default)]
#[must_use]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    credentials: Vec<String>,
    timeout: Option<Duration>,
    body: Vec<u8>,
    /// It is sent unless the headers have another.
    content_type: Option<&'static str>,
    mistake: Option<ApiError>,
}

impl Request {
    /// With any method, in upper case.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self { method: method.into(), url: url.into(), ..Self::default() }
    }

    /// Adds one segment to the URL's path, whatever characters it has. Use it for a name that comes from an object.
    pub fn segment(mut self, text: &str) -> Self {
        // No escape keeps these from naming another path.
        if matches!(text, "" | "." | "..") {
            self.mistake = Some(ApiError::local(ErrorKind::BadRequest, format!("{text:?} cannot be part of a path")));
        }
        let (path, rest) = self.url.split_at(self.url.find(['?', '#']).unwrap_or(self.url.len()));
        self.url = format!("{}/{}{rest}", path.trim_end_matches('/'), utf8_percent_encode(text, ESCAPED));
        self
    }

    /// Adds a parameter to the URL's query.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let url = self.url.split('#').next().unwrap_or_default();
        self.url = format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, pair(name, value));
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Has the host attach the credential that `allow.http` gives this name. The key runs again when it changes.
    pub fn credential(mut self, name: &str) -> Self {
        self.credentials.push(name.into());
        self
    }

    /// Gives up sooner than the plugin's `httpTimeoutSeconds`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sends these bytes.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sends this value as JSON.
    pub fn json(self, value: &impl Serialize) -> Self {
        match encode(value) {
            Ok(body) => Self { body, content_type: Some("application/json"), ..self },
            Err(mistake) => Self { mistake: Some(mistake), ..self },
        }
    }

    /// Sends these fields as a URL-encoded form.
    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let pairs: Vec<_> = fields.iter().map(|(name, value)| pair(name, value)).collect();
        Self { body: pairs.join("&").into(), content_type: Some("application/x-www-form-urlencoded"), ..self }
    }

    /// Sends it, and returns the reply whatever its status. No redirect is followed.
    ///
    /// After [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) the server may have acted on it. After any other error it
    /// has changed nothing.
    pub fn send(&self) -> Result<Response, ApiError> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        let request = http::Request::new(&self.method, &self.url);
        self.headers.iter().for_each(|(name, value)| request.add_header(name, value));
        if let Some(content_type) = self.content_type.filter(|_| find(&self.headers, "content-type").is_none()) {
            request.add_header("content-type", content_type.as_bytes());
        }
        self.credentials.iter().for_each(|name| request.add_credential(name));
        if let Some(timeout) = self.timeout {
            request.set_timeout(timeout.as_millis().try_into().unwrap_or(u64::MAX));
        }
        let http::Response { status, headers, body } = request.send(&self.body)?;
        Ok(Response { status, headers, body })
    }
}

fn pair(name: &str, value: &str) -> String {
    format!("{}={}", utf8_percent_encode(name, ESCAPED), utf8_percent_encode(value, ESCAPED))
}

fn find<'a>(headers: &'a [(String, Vec<u8>)], name: &str) -> Option<&'a [u8]> {
    headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_slice())
}

/// A whole reply. Printing it with `{:?}` shows only its status and size, and no error from here quotes it.
#[derive(Clone, PartialEq, Eq)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Their names are in lower case, and may repeat.
    pub headers: Vec<(String, Vec<u8>)>,
    /// Decoded, if it came as gzip.
    pub body: Vec<u8>,
}

impl Response {
    /// The first header of this name, if it is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(find(&self.headers, name)?).ok()
    }

    /// Fails unless the status is 2xx. The error has the status as its [`code`](ApiError::code).
    pub fn success(self) -> Result<Self, ApiError> {
        let kind = match self.status {
            200..300 => return Ok(self),
            400 => ErrorKind::BadRequest,
            401 | 403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            409 | 412 => ErrorKind::Conflict,
            422 => ErrorKind::Invalid,
            429 | 503 => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        };
        let mut error = ApiError::local(kind, format!("the server answered with status {}", self.status));
        error.code = self.status;
        Err(error)
    }

    /// The body as text.
    pub fn text(&self) -> Result<&str, ApiError> {
        let not_text = |_| ApiError::local(ErrorKind::Invalid, "the reply is not UTF-8".into());
        std::str::from_utf8(&self.body).map_err(not_text)
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        decode_as("the reply", &self.body)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({}, {} bytes)", self.status, self.body.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_in_a_path_a_query_and_a_form() {
        let request = get("https://a.test/zones/?x=1#top").segment("a/../b?c").query("q", "1&y=2 3");
        assert_eq!(request.url, "https://a.test/zones/a%2F..%2Fb%3Fc?x=1&q=1%26y%3D2%203");
        assert_eq!(post("").form(&[("a", "1&b"), ("c", "")]).body, b"a=1%26b&c=");
        assert!(get("https://a.test/zones").segment("..").mistake.is_some());
    }

    #[test]
    fn no_error_quotes_a_reply() {
        let reply = Response { status: 403, headers: Vec::new(), body: r#"["hunter2"]"#.into() };
        let error = reply.json::<Vec<u32>>().unwrap_err();
        assert_eq!(error.message, "cannot read the reply: [0]: expected u32");
        assert!(!format!("{reply:?}").contains("hunter2"));
        assert_eq!(reply.success().map_err(|error| (error.kind, error.code)), Err((ErrorKind::Forbidden, 403)));
    }
}
