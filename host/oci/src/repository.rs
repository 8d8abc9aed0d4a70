//! One repository of one registry, spoken to with one login: challenges, tokens and refusals.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bulkhead_net::Guard;
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::{
    Error, ErrorKind, Result,
    credentials::Login,
    digest::Key,
    error::excerpt,
    reference::{DOCKER_HUB, DOCKER_HUB_API},
    transport::{Body, CONNECT_TIMEOUT, Request, Response, Transport, host},
};

const MAX_SESSIONS: usize = 1024;
const MAX_TOKEN_REPLY: u64 = 64 << 10;

/// What all repositories share.
pub(crate) struct Registries {
    pub transport: Transport,
    /// By repository and login, so that no token serves another.
    sessions: Mutex<HashMap<Key, Session>>,
}

impl Registries {
    pub fn new(transport: Transport) -> Arc<Self> {
        Arc::new(Self { transport, sessions: Mutex::default() })
    }
}

/// What worked last time.
#[derive(Clone)]
struct Session {
    home: Url,
    challenge: Option<Challenge>,
    authorization: Option<HeaderValue>,
}

#[derive(Clone)]
enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

/// Whom a registry has shown itself willing to serve.
#[derive(Clone, Copy)]
pub(crate) enum ServedTo {
    Anyone,
    ThisLogin,
}

#[derive(Clone)]
pub(crate) struct Repository {
    registries: Arc<Registries>,
    /// `host[:port]/repository`.
    pub name: String,
    pub login: Option<Login>,
    guard: Guard,
}

impl Repository {
    pub fn new(registries: &Arc<Registries>, name: String, login: Option<Login>, guard: Guard) -> Self {
        Self { registries: registries.clone(), name, login, guard }
    }

    /// Asks for `path`, which is relative to the repository unless it is a whole URL. Only a success is `Ok`.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&'static str, Bytes)>,
    ) -> Result<(Response, ServedTo)> {
        let key = Key::of(&[&self.name, &self.login.as_ref().map(Login::encoded).unwrap_or_default()]);
        let known = self.registries.sessions.lock().get(&key).cloned();
        let attempt = |session: Session| {
            let method = method.clone();
            let body = body.clone();
            async move {
                let url = session.home.join(path).map_err(|cause| Error::invalid(format!("bad URL: {cause}")))?;
                let authorization = session.authorization.as_ref().map(|value| (&session.home, value));
                let response = self
                    .registries
                    .transport
                    .send(&self.guard, &session.home, &Request { method, url, body }, authorization)
                    .await?;
                Ok((session, response))
            }
        };
        let (mut session, mut response) = match known {
            Some(session) => attempt(session).await?,
            None => self.first_contact(attempt).await?,
        };

        // An expired token may get a 403 with no challenge. A challenge from where a redirect led is not ours to answer.
        if is_refusal(response.status) && response.url.origin() == session.home.origin() {
            session.challenge = challenge(&response).or(session.challenge);
            let renewed = self.answer(&session, &method).await?;
            let is_same_password =
                matches!(session.challenge, Some(Challenge::Basic)) && renewed == session.authorization;
            if renewed.is_some() && !is_same_password {
                drop(response);
                (session, response) = attempt(Session { authorization: renewed, ..session }).await?;
            }
        }
        if !response.status.is_success() {
            return Err(self.failure(response, &session, &session.home).await);
        }

        let logged_in = self.login.is_some() && session.authorization.is_some();
        let mut sessions = self.registries.sessions.lock();
        if sessions.len() >= MAX_SESSIONS {
            sessions.clear();
        }
        sessions.insert(key, session);
        Ok((response, if logged_in { ServedTo::ThisLogin } else { ServedTo::Anyone }))
    }

    /// Finds out how the registry is spoken to, sending no credentials.
    async fn first_contact<F>(&self, attempt: impl Fn(Session) -> F) -> Result<(Session, Response)>
    where
        F: Future<Output = Result<(Session, Response)>>,
    {
        let (registry, path) = self.parts();
        let registry = if registry == DOCKER_HUB { DOCKER_HUB_API } else { registry };
        let session = |scheme: &str| -> Result<Session> {
            let home = Url::parse(&format!("{scheme}://{registry}/v2/{path}/"));
            let home = home.map_err(|cause| Error::invalid(format!("bad URL: {cause}")))?;
            Ok(Session { home, challenge: None, authorization: None })
        };
        let plain = session("http")?;
        let secure = session("https")?;
        if !self.registries.transport.is_plain(&plain.home) {
            return attempt(secure).await;
        }
        // A registry that may do without TLS can still have it. Then it answers 400, or hangs up.
        let started = Instant::now();
        let failure = match attempt(plain).await {
            Ok((session, response)) if response.status == StatusCode::BAD_REQUEST => {
                self.failure(response, &session, &session.home).await
            }
            Err(error) if error.kind() == ErrorKind::Unavailable && started.elapsed() < CONNECT_TIMEOUT => error,
            outcome => return outcome,
        };
        attempt(secure).await.map_err(|error| {
            if error.to_string() == failure.to_string() { error } else { error.about("with TLS").after(&failure) }
        })
    }

    /// The `Authorization` that meets the session's challenge, if we can make one.
    async fn answer(&self, session: &Session, method: &Method) -> Result<Option<HeaderValue>> {
        let basic = self.login.as_ref().map(|login| secret_header("Basic", &login.encoded())).transpose()?;
        let (realm, service, scope) = match &session.challenge {
            None => return Ok(None),
            Some(Challenge::Basic) => return Ok(basic),
            Some(Challenge::Bearer { realm, service, scope }) => (realm, service, scope),
        };
        let mut url = session.home.join(realm).map_err(|_| Error::invalid("the registry's token realm is no URL"))?;
        let actions = if method.is_safe() { "pull" } else { "pull,push" };
        let needed = format!("repository:{}:{actions}", self.parts().1);
        url.query_pairs_mut()
            .extend_pairs(service.iter().map(|service| ("service", service)))
            .extend_pairs(scope.as_ref().unwrap_or(&needed).split(' ').map(|scope| ("scope", scope)));

        let request = Request { method: Method::GET, url, body: None };
        let authorization = basic.as_ref().map(|basic| (&request.url, basic));
        let response = self.registries.transport.send(&self.guard, &session.home, &request, authorization).await?;
        if !response.status.is_success() {
            let failure = self.failure(response, session, &request.url).await.about("cannot get a token");
            // It is not the image that was not found.
            return Err(if failure.kind() == ErrorKind::NotFound {
                Error::unavailable(failure.to_string())
            } else {
                failure
            });
        }
        let reply = Body::new(response, MAX_TOKEN_REPLY).collect().await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let token = ["token", "access_token"].iter().find_map(|key| reply[key].as_str().filter(|it| !it.is_empty()));
        let token = token.ok_or_else(|| Error::unavailable(format!("{} sent no token", host(&request.url))))?;
        secret_header("Bearer", token).map(Some)
    }

    /// Describes an unsuccessful response to a request for something at `asked`.
    async fn failure(&self, response: Response, session: &Session, asked: &Url) -> Error {
        let status = response.status;
        let mut message = format!("{} answered {status}", host(&response.url));
        // A storage service quotes the signed URL in its errors.
        if response.url.origin() == asked.origin()
            && let Some(mut reason) = reason(response).await
        {
            let sent = session.authorization.as_ref().and_then(|value| value.to_str().ok()?.split_once(' '));
            if let Some((_, token)) = sent {
                reason = reason.replace(token, "***");
            }
            if let Some(login) = &self.login {
                reason = login.redact(&reason);
            }
            message += &format!(" ({})", excerpt(reason));
        }
        let kind = match status {
            _ if is_refusal(status) => {
                let advice = if self.login.is_some() { "check the pull secret's" } else { "no pull secret gave a" };
                message += &format!("; {advice} login for {}", self.name);
                ErrorKind::Denied
            }
            StatusCode::NOT_FOUND => ErrorKind::NotFound,
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, message)
    }

    pub fn registry(&self) -> &str {
        self.parts().0
    }

    fn parts(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or((&self.name, ""))
    }
}

fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// Bearer if it is offered, else Basic.
fn challenge(response: &Response) -> Option<Challenge> {
    let headers = response.headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let offers: Vec<_> =
        headers.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok)).collect();
    let offer = |scheme| offers.iter().find(|offer| offer.scheme.eq_ignore_ascii_case(scheme));
    let bearer = offer("bearer").and_then(|bearer| {
        let parameter = |name| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        Some(Challenge::Bearer { realm: parameter("realm")?, service: parameter("service"), scope: parameter("scope") })
    });
    bearer.or_else(|| offer("basic").map(|_| Challenge::Basic))
}

fn secret_header(scheme: &str, secret: &str) -> Result<HeaderValue> {
    let value = HeaderValue::try_from(format!("{scheme} {secret}"));
    let mut value = value.map_err(|_| Error::invalid("the registry's token does not fit into a header"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// The registry's own words for a failure, if they come promptly.
async fn reason(response: Response) -> Option<String> {
    let body = timeout(Duration::from_secs(1), Body::new(response, 16 << 10).collect()).await.ok()?.ok()?;
    let body: Value = serde_json::from_slice(&body).ok()?;
    let first = &body["errors"][0];
    let words: Vec<_> =
        [&first["code"], &first["message"], &body["details"]].into_iter().flat_map(Value::as_str).collect();
    (!words.is_empty()).then(|| words.join(": "))
}
