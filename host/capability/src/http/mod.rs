//! The `http` import: requests to the origins in `allow.http`, with credentials that stay in the host.
//!
//! No error, log line, metric or recording from here has a request's path, query, headers or body.

mod body;
mod client;
mod credential;
mod credentials;
mod exchange;
mod grant;
mod headers;
mod outgoing;
mod preview;
mod response;
mod secrets;
mod tally;
mod tls;
mod token;

use serde::{Serialize, Serializer};
use serde_json::json;
use sha2::{Digest, Sha256};

pub use self::client::{HttpClient, Options};
pub use self::grant::{HttpGrant, HttpRequest, OriginGrant};
use self::outgoing::{Outgoing, parse_url};
pub use self::response::Response;
pub(crate) use self::secrets::SecretVersion;
use crate::log::cut;
use crate::recording::{Blob, Secrecy};
use crate::{Call, Scope};
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller::{Answer, Notes, Run, Step};

/// The contract's `request`, as the plugin gave it.
#[derive(Clone, Default)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
    pub options: Options,
}

impl Call for Request {
    const NAME: &'static str = "http.send";
    type Reply = Response;

    async fn perform(self, scope: &mut Scope) -> Result<Response, Error> {
        let request = Outgoing::new(&self.method, &self.url, &self.headers, self.body)?;
        let (response, secrets) = scope.plugin.http.send(request, &self.options, &scope.run, &scope.log).await?;
        scope.store.note_use_of(&secrets);
        Ok(response)
    }

    fn secrecy(response: &Response) -> Secrecy<Response> {
        response.secrecy()
    }

    fn step(&self, _: &Run) -> Option<Step> {
        let (_, origin) = parse_url(&self.url).ok()?;
        Some(Step::new("send", format!("{} to {origin}", cut(&self.method, 32)).into(), None))
    }

    fn note(response: &Response, notes: &Notes) {
        notes.end(Answer::Status(response.status));
    }
}

/// A digest stands for all that may be secret, and is enough for a replay to tell one request from another.
impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let headers = self.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        let mut digest = Sha256::new();
        for part in [self.url.as_bytes(), &self.body].into_iter().chain(headers) {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        let recorded = json!({
            "method": cut(&self.method, 100),
            "origin": parse_url(&self.url).ok().map(|(_, origin)| origin.to_string()),
            "credentials": self.options.credentials,
            "digest": Blob(digest.finalize().to_vec()),
        });
        recorded.serialize(serializer)
    }
}
