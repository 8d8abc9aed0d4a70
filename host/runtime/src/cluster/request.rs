//! What a request addresses, and the one way from there to a URL.

use std::fmt::{self, Display};
use std::sync::Arc;

use bulkhead_budget::Buffer;
use bulkhead_leader::WriteGate;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::RequestInfo;
use super::{Caller, Error, FieldSelector, Key, Kind, LabelSelector, Resource};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const USUAL_URI_BYTES: usize = 256;
const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    /// As RBAC spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }

    pub(super) fn method(self) -> http::Method {
        match self {
            Self::Get | Self::List | Self::Watch => http::Method::GET,
            Self::Create => http::Method::POST,
            Self::Update => http::Method::PUT,
            Self::Patch => http::Method::PATCH,
            Self::Delete => http::Method::DELETE,
        }
    }
}

/// An object or a collection. Every part has been checked, so a permission for the target is one for its URL.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    resource: &'a Resource,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    subresource: Option<&'a str>,
}

impl<'a> Target<'a> {
    /// The objects of one namespace, or of all.
    pub fn collection(resource: &'a Resource, namespace: Option<&'a str>) -> Result<Self, Error> {
        let namespace = namespace.filter(|_| resource.namespaced).map(|it| segment("namespace", it)).transpose()?;
        Ok(Self { resource, namespace, name: None, subresource: None })
    }

    pub fn object(resource: &'a Resource, key: &'a Key, subresource: Option<&'a str>) -> Result<Self, Error> {
        Ok(Self {
            name: Some(segment("name", key.name())?),
            subresource: subresource.map(|it| segment("subresource", it)).transpose()?,
            ..Self::collection_of(resource, key)?
        })
    }

    /// The collection in which an object of this key is created.
    pub fn collection_of(resource: &'a Resource, key: &'a Key) -> Result<Self, Error> {
        if resource.namespaced && key.namespace().is_none() {
            return Err(Error::bad_request(format_args!("{} {:?} needs a namespace", resource.kind.kind, key.name())));
        }
        Self::collection(resource, key.namespace())
    }

    pub fn resource(&self) -> &'a Resource {
        self.resource
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.namespace
    }

    pub fn name(&self) -> Option<&'a str> {
        self.name
    }

    pub fn subresource(&self) -> Option<&'a str> {
        self.subresource
    }

    fn path(&self) -> Result<String, Error> {
        let mut path = group_version_path(&self.resource.kind.api_version)?;
        path.reserve(USUAL_URI_BYTES);
        let scope = self.namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
        for part in scope.chain([self.resource.plural.as_str()]).chain(self.name).chain(self.subresource) {
            path.push('/');
            path.extend(utf8_percent_encode(part, SEGMENT));
        }
        Ok(path)
    }
}

impl Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        self.subresource.iter().try_for_each(|subresource| write!(f, "/{subresource}"))?;
        match (self.namespace, self.name) {
            (Some(namespace), Some(name)) => write!(f, " {namespace}/{name}"),
            (Some(namespace), None) => write!(f, " in {namespace}"),
            (None, Some(name)) => write!(f, " {name}"),
            (None, None) => Ok(()),
        }
    }
}

/// Refuses what the server would read as another path, or as none.
fn segment<'a>(what: &str, text: &'a str) -> Result<&'a str, Error> {
    if matches!(text, "" | "." | "..")
        || text.len() > 1024
        || text.contains(['/', '%'])
        || text.contains(char::is_control)
    {
        return Err(Error::bad_request(format_args!("{text:?} is not a valid {what}")));
    }
    Ok(text)
}

fn group_version_path(api_version: &str) -> Result<String, Error> {
    let is_name = |text: &str| {
        text.len() <= 253
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
    };
    match api_version.split_once('/') {
        None if is_name(api_version) => Ok(format!("/api/{api_version}")),
        Some((group, version)) if is_name(group) && is_name(version) => Ok(format!("/apis/{api_version}")),
        _ => Err(Error::bad_request(format_args!("{api_version:?} is not an API version, such as v1 or apps/v1"))),
    }
}

impl Kind {
    pub fn check(&self) -> Result<(), Error> {
        group_version_path(&self.api_version).and(segment("kind", &self.kind)).map(drop)
    }
}

/// A request that is ready to send.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(super) verb: Verb,
    pub(super) uri: String,
    pub(super) accept: &'static str,
    pub(super) content_type: &'static str,
    pub(super) body: Bytes,
    pub(super) caller: Option<Arc<Caller>>,
    pub(super) gate: Option<Arc<WriteGate>>,
    pub(super) longest_reply: usize,
    pub(super) buffer: Option<Arc<Buffer>>,
    pub(super) info: RequestInfo,
    /// What a list or a watch is of.
    pub(super) listed: Option<Kind>,
    /// The headers that ask to switch protocols.
    pub(super) upgrade: Option<Arc<http::HeaderMap>>,
}

impl Request {
    pub fn new(verb: Verb, target: &Target<'_>) -> Result<Self, Error> {
        let info = RequestInfo { writes: verb.writes(), secret: target.resource.is_secrets() };
        let listed = matches!(verb, Verb::List | Verb::Watch).then(|| target.resource.kind.clone());
        Ok(Self { verb, info, listed, ..Self::get(target.path()?) })
    }

    /// For the resources that one version of an API group serves.
    pub(super) fn discovery(api_version: &str) -> Result<Self, Error> {
        group_version_path(api_version).map(Self::get)
    }

    pub(super) fn get(uri: String) -> Self {
        Self {
            verb: Verb::Get,
            uri,
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            caller: None,
            gate: None,
            longest_reply: 256 << 20,
            buffer: None,
            info: RequestInfo::default(),
            listed: None,
            upgrade: None,
        }
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.uri.push(if self.uri.contains('?') { '&' } else { '?' });
        self.uri.extend([name, "="].into_iter().chain(form_urlencoded::byte_serialize(value.as_bytes())));
        self
    }

    pub fn query_if(self, name: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    pub fn select(self, labels: &LabelSelector, fields: &FieldSelector) -> Result<Self, Error> {
        labels.check().and(fields.check())?;
        let labels = (!labels.is_empty()).then(|| labels.to_string());
        let fields = (!fields.is_empty()).then(|| fields.to_string());
        Ok(self.query_if("labelSelector", labels.as_deref()).query_if("fieldSelector", fields.as_deref()))
    }

    /// Asks the server for metadata alone. One that cannot do that sends whole objects.
    pub fn metadata_only(self, wanted: bool) -> Self {
        let accept = match self.verb {
            _ if !wanted => JSON,
            Verb::List => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
            _ => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        };
        Self { accept, ..self }
    }

    pub fn json(self, body: impl Into<Bytes>) -> Self {
        self.body(JSON, body)
    }

    pub fn body(self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { content_type, body: body.into(), ..self }
    }

    pub fn caller(self, caller: &Arc<Caller>) -> Self {
        Self { caller: Some(caller.clone()), ..self }
    }

    /// A write is then sent only while the gate is open.
    pub fn gated(self, gate: &Arc<WriteGate>) -> Self {
        Self { gate: self.verb.writes().then(|| gate.clone()), ..self }
    }

    pub fn longest_reply(self, bytes: usize) -> Self {
        Self { longest_reply: bytes, ..self }
    }

    /// Counts the reply against the memory budget as it arrives.
    pub fn counted_in(self, buffer: Option<&Arc<Buffer>>) -> Self {
        Self { buffer: buffer.cloned(), ..self }
    }

    pub fn verb(&self) -> Verb {
        self.verb
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(namespace: Option<&str>, name: &str) -> Result<String, Error> {
        let roles = Resource::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        Target::object(&roles, &Key::new(namespace, name), None)?.path()
    }

    #[test]
    fn a_legal_name_is_encoded() {
        assert_eq!(
            path(Some("n"), "a:b?c#d").unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/n/roles/a%3Ab%3Fc%23d"
        );
    }

    #[test]
    fn a_name_cannot_lead_elsewhere() {
        for bad in ["", ".", "..", "a/b", "%2e%2e", "a\nb"] {
            assert!(path(Some("n"), bad).is_err() && path(Some(bad), "a").is_err(), "{bad:?}");
        }
        assert!(path(None, "a").is_err());
        for bad in ["", "..", "apps/..", "a/b/c", "v1?x"] {
            assert!(Kind::new(bad, "Pod").check().is_err(), "{bad:?}");
        }
    }
}
