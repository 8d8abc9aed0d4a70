//! Who may read the status, which has the names of objects and the errors of plugins.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU32;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use bulkhead_capability::Rate;
use bulkhead_runtime::cluster::{Client, Error, Request, Resource, Target, Verb};

/// The non-resource URL that a reader must be allowed to get, for the page as well.
const STATUS_PATH: &str = "/status";
/// Anyone can send a token, and each costs the API server a request.
const REVIEWS_PER_SECOND: NonZeroU32 = NonZeroU32::new(10).unwrap();
const LONGEST_TOKEN: usize = 32 << 10;

pub(crate) struct StatusAccess {
    client: Client,
    reviews: Rate,
}

pub(crate) enum Denial {
    Unauthenticated,
    Forbidden {
        user: String,
    },
    TooManyRequests,
    /// The host could not ask.
    Unknown,
}

impl StatusAccess {
    pub fn new(client: Client) -> Self {
        Self { client, reviews: Rate::new(REVIEWS_PER_SECOND, Duration::from_secs(2)) }
    }

    pub async fn check(&self, peer: IpAddr, headers: &HeaderMap) -> Result<(), Denial> {
        if is_localhost(peer) {
            return Ok(());
        }
        let token = bearer_token(headers).ok_or(Denial::Unauthenticated)?;
        if !self.reviews.try_take() {
            return Err(Denial::TooManyRequests);
        }
        let tokens = Resource::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews", false);
        let identity = self.review(&tokens, json!({"token": token})).await?;
        let user = &identity["user"];
        let name = user["username"].as_str().filter(|_| identity["authenticated"] == true);
        let name = name.ok_or(Denial::Unauthenticated)?;

        let accesses = Resource::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", false);
        let access = json!({
            "user": name,
            "uid": user["uid"],
            "groups": user["groups"],
            "extra": user["extra"],
            "nonResourceAttributes": {"verb": "get", "path": STATUS_PATH},
        });
        let is_allowed = self.review(&accesses, access).await?["allowed"] == true;
        if is_allowed { Ok(()) } else { Err(Denial::Forbidden { user: name.into() }) }
    }

    /// Returns the review's `status`.
    async fn review(&self, resource: &Resource, spec: Value) -> Result<Value, Denial> {
        let send = async {
            let request = Request::new(Verb::Create, &Target::collection(resource, None)?)?;
            let reply = self.client.send(request.json(json!({"spec": spec}).to_string())).await?;
            serde_json::from_str::<Value>(&reply.body).map_err(|_| Error::unreadable("a review"))
        };
        send.await.map(|review| review["status"].clone()).map_err(|error| {
            // The server's message could quote the token.
            let advice = "cannot review a request for the status: the host's account must be allowed to create these";
            tracing::warn!(%resource, code = error.code, kind = ?error.kind, "{advice}");
            Denial::Unknown
        })
    }
}

/// Not all of 127.0.0.0/8: a service mesh's sidecar passes on other pods' requests from an address such as 127.0.0.6.
fn is_localhost(peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    peer == Ipv4Addr::LOCALHOST || peer == Ipv6Addr::LOCALHOST
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim())
        .filter(|token| scheme.eq_ignore_ascii_case("bearer") && (1..=LONGEST_TOKEN).contains(&token.len()))
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        match self {
            Self::Unauthenticated => {
                let advice = "the status needs a valid bearer token, unless you use `kubectl exec` or `port-forward`\n";
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
            }
            Self::Forbidden { user } => {
                let rule = format!("{{nonResourceURLs: [{STATUS_PATH}], verbs: [get]}}");
                let advice = format!("{user} may not read the status: bind it to a ClusterRole with {rule}\n");
                (StatusCode::FORBIDDEN, advice).into_response()
            }
            Self::TooManyRequests => {
                (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], "try again in a second\n").into_response()
            }
            Self::Unknown => {
                (StatusCode::SERVICE_UNAVAILABLE, "the host cannot review your token: see its log\n").into_response()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_itself_needs_no_token() {
        for peer in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert!(is_localhost(peer.parse().unwrap()), "{peer}");
        }
        for peer in ["127.0.0.6", "::6", "10.0.0.1", "::ffff:10.0.0.1", "::127.0.0.1", "0.0.0.0"] {
            assert!(!is_localhost(peer.parse().unwrap()), "{peer}");
        }
    }
}
