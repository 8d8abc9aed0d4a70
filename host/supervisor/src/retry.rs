//! Lets the API server decide who may run a key, without the host ever seeing their credentials.
//!
//! The host speaks plain HTTP, and a kubeconfig with a client certificate has no token to send anyway. So the host
//! names an Event, and the caller creates it in the host's namespace with their own credentials. The host runs the keys
//! once it has read that Event. Each name serves once, and the audit log shows who used it.

use std::collections::VecDeque;

use axum::http::StatusCode;
use bulkhead_runtime::cluster::json::Members;
use bulkhead_runtime::cluster::{Client, ErrorKind, Key, Request, Resource, Target, Verb};
use bulkhead_telemetry::explanation::{MOST_KEYS, RetriedKey, RetryChallenge};
use parking_lot::Mutex;

const MOST_OPEN: usize = 64;

pub(crate) type Rejection = (StatusCode, String);

pub(crate) struct Retries {
    client: Client,
    namespace: String,
    /// The names that have been handed out and not used, the oldest first.
    open: Mutex<VecDeque<(String, Vec<RetriedKey>)>>,
}

impl Retries {
    pub fn new(client: Client, namespace: String) -> Self {
        Self { client, namespace, open: Mutex::default() }
    }

    pub fn challenge(&self, keys: Vec<RetriedKey>) -> Result<RetryChallenge, Rejection> {
        if !(1..=MOST_KEYS).contains(&keys.len()) {
            return Err((StatusCode::BAD_REQUEST, format!("a retry takes 1 to {MOST_KEYS} keys\n")));
        }
        let name = format!("retry.{:032x}", fastrand::u128(..));
        let mut open = self.open.lock();
        if open.len() >= MOST_OPEN {
            open.pop_front();
        }
        open.push_back((name.clone(), keys));
        Ok(RetryChallenge { namespace: self.namespace.clone(), name })
    }

    /// The keys that were asked for under this name, if its Event exists.
    pub async fn redeem(&self, name: &str) -> Result<Vec<RetriedKey>, Rejection> {
        let keys = {
            let mut open = self.open.lock();
            open.iter().position(|(known, _)| known == name).and_then(|position| open.remove(position))
        };
        let (_, keys) = keys.ok_or((StatusCode::NOT_FOUND, "no retry is open under that name\n".into()))?;
        let events = Resource::events();
        let key = Key::new(Some(&self.namespace), name);
        let event = async { self.client.send(Request::new(Verb::Get, &Target::object(&events, &key, None)?)?).await };
        let is_as_asked =
            |event: &str| Members::of(event).text("message").is_some_and(|it| it == RetryChallenge::message(&keys));
        match event.await {
            Ok(event) if is_as_asked(&event.body) => Ok(keys),
            Err(error) if error.kind != ErrorKind::NotFound => {
                let advice = format!("the host's account must be allowed to get events in {}", self.namespace);
                Err((StatusCode::SERVICE_UNAVAILABLE, format!("cannot check the retry, for which {advice}: {error}\n")))
            }
            _ => Err((StatusCode::FORBIDDEN, format!("the API server has no Event {key} that asks for this retry\n"))),
        }
    }
}
