//! The host's requests, as the API server's audit log or a proxy saw them.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use bytes::Bytes;
use http::request::Parts;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// One request. What does not apply to it is empty.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// As in RBAC, such as `watch` or `patch`. Where the path names no resource, the method in lower case.
    pub verb: String,
    /// The API group.
    pub group: String,
    /// The version of that group.
    pub version: String,
    /// As in RBAC, such as `secrets` or `deployments/status`.
    pub resource: String,
    /// The namespace in the path.
    pub namespace: String,
    /// The name in the path.
    pub name: String,
    /// The path and the query, as sent.
    pub uri: String,
    /// The `User-Agent` header.
    pub user_agent: String,
    /// The user that it impersonates.
    pub impersonated: String,
    /// When it arrived.
    pub at: Timestamp,
    /// The answer's status, once there is one.
    pub status: Option<u16>,
    /// All headers. Only a proxy sees them.
    pub headers: http::HeaderMap,
    /// The body. Only a proxy sees it.
    pub body: Bytes,
}

impl Request {
    /// Whether it has this verb and resource. `*` stands for any.
    pub fn is(&self, verb: &str, resource: &str) -> bool {
        (verb == "*" || verb == self.verb) && (resource == "*" || resource == self.resource)
    }

    /// Whether it is to change objects. An access review is created, and yet only asks. The host's own Warning events
    /// come whenever a key has failed for long enough, and are left out too.
    pub fn is_write(&self) -> bool {
        let is_warning = self.is("create", "events") && !self.user_agent.contains(" plugin/");
        let writes = ["create", "update", "patch", "delete", "deletecollection"];
        writes.contains(&self.verb.as_str()) && self.group != "authorization.k8s.io" && !is_warning
    }

    /// A query parameter, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        let (_, query) = self.uri.split_once('?')?;
        form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// The body as JSON, or `null`.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(crate) fn from_http(head: &Parts, body: Bytes) -> Self {
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
        let request = Self::at_uri(&head.uri.to_string());
        let method = head.method.as_str().to_ascii_lowercase();
        let verb = match method.as_str() {
            other if request.resource.is_empty() => other,
            "get" if matches!(request.query("watch").as_deref(), Some("true" | "1")) => "watch",
            "get" if request.name.is_empty() => "list",
            "delete" if request.name.is_empty() => "deletecollection",
            "post" => "create",
            "put" => "update",
            other => other,
        };
        Self {
            verb: verb.to_owned(),
            user_agent: header("user-agent"),
            impersonated: header("impersonate-user"),
            at: Timestamp::now(),
            headers: head.headers.clone(),
            body,
            ..request
        }
    }

    fn from_audit(event: &Value) -> Self {
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        Self {
            verb: text(&event["verb"]),
            user_agent: text(&event["userAgent"]),
            impersonated: text(&event["impersonatedUser"]["username"]),
            at: text(&event["requestReceivedTimestamp"]).parse().expect("a timestamp"),
            status: event["responseStatus"]["code"].as_u64().and_then(|code| code.try_into().ok()),
            ..Self::at_uri(&text(&event["requestURI"]))
        }
    }

    fn at_uri(uri: &str) -> Self {
        let path = uri.split('?').next().unwrap_or_default();
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => ("", "", &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let (resource, name) = match rest {
            [] => (String::new(), ""),
            [plural] => (plural.to_string(), ""),
            [plural, name] => (plural.to_string(), *name),
            [plural, name, subresource, ..] => (format!("{plural}/{subresource}"), *name),
        };
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            resource,
            namespace: namespace.to_owned(),
            name: percent_decode_str(name).decode_utf8_lossy().into_owned(),
            uri: uri.to_owned(),
            ..Self::default()
        }
    }
}

/// Requests in the order of their arrival. They print one to a line, for a failed assertion's message.
#[derive(Clone, Debug, Default)]
pub struct Requests(pub Vec<Request>);

impl Requests {
    /// How many have this verb and resource. `*` stands for any.
    pub fn count(&self, verb: &str, resource: &str) -> usize {
        self.iter().filter(|request| request.is(verb, resource)).count()
    }

    /// Those that a predicate picks.
    pub fn matching(&self, picks: impl Fn(&Request) -> bool) -> Self {
        Self(self.iter().filter(|request| picks(request)).cloned().collect())
    }

    /// Those that change objects.
    pub fn writes(&self) -> Self {
        self.matching(Request::is_write)
    }

    /// The writes that the server has accepted.
    pub fn accepted_writes(&self) -> Self {
        self.matching(|request| request.is_write() && request.status.is_some_and(|status| status < 300))
    }

    /// Those that came after an earlier look.
    pub fn since(&self, earlier: &Self) -> Self {
        Self(self[earlier.len()..].to_vec())
    }

    /// What `user` has asked, whether as itself or as another.
    pub fn from_audit_log(file: &Path, user: &str) -> Self {
        let log = std::fs::read(file).expect("the audit log");
        let log = String::from_utf8_lossy(&log);
        let mut requests = Vec::new();
        let mut positions = HashMap::new();
        // The last line may be half written.
        for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(user)) {
            let event: Value = serde_json::from_str(line).expect("an audit event");
            if event["user"]["username"] != user {
                continue;
            }
            // Each stage of a request has an event, which knows more than the one before.
            let position = *positions.entry(event["auditID"].to_string()).or_insert_with(|| {
                requests.push(Request::default());
                requests.len() - 1
            });
            requests[position] = Request::from_audit(&event);
        }
        Self(requests)
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|Request { at, verb, uri, status, .. }| match status {
            Some(status) => write!(f, "\n{at:.3} {verb} {uri}: {status}"),
            None => write!(f, "\n{at:.3} {verb} {uri}"),
        })
    }
}
