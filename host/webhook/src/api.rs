//! The host's own requests for the few objects that webhooks need.

use std::time::Duration;

use serde_json::{Value, json};

use bulkhead_runtime::cluster::{Client, Error, ErrorKind, Key, Request, Resource, Target, Verb};

/// So that a request that hangs leaves time for another.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The objects of one kind.
#[derive(Clone)]
pub struct Api {
    client: Client,
    resource: Resource,
}

impl Api {
    pub fn new(client: &Client, resource: Resource) -> Self {
        Self { client: client.clone(), resource }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Value>, Error> {
        unless_absent(self.send(self.request(Verb::Get, key)?).await)
    }

    pub async fn get_metadata(&self, key: &Key) -> Result<Option<Value>, Error> {
        unless_absent(self.send(self.request(Verb::Get, key)?.metadata_only(true)).await)
    }

    pub async fn list(&self, namespace: &str, selector: &str) -> Result<Vec<Value>, Error> {
        let request = Request::new(Verb::List, &Target::collection(&self.resource, Some(namespace))?)?;
        let mut list = self.send(request.query("labelSelector", selector)).await?;
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    /// An object with only what names it.
    pub fn blank(&self, key: &Key) -> Value {
        let kind = &self.resource.kind;
        let mut metadata = json!({"name": key.name()});
        key.namespace().iter().for_each(|namespace| metadata["namespace"] = (*namespace).into());
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata})
    }

    /// Creates an object that has no resource version, and replaces one that has, unless another was first.
    pub async fn swap(&self, key: &Key, object: &Value) -> Result<Value, Error> {
        if object["metadata"]["resourceVersion"].is_string() {
            return self.update(key, object).await;
        }
        // RBAC can limit this to one name, unlike a POST. Under a manager of its own, it conflicts with any other's.
        let manager = format!("bulkhead-{:016x}", fastrand::u64(..));
        let body = bulkhead_yaml::json::from_json(&object.to_string()).map_err(Error::bad_request)?;
        let request = self.request(Verb::Patch, key)?.query("fieldManager", &manager);
        self.send(request.body("application/apply-patch+yaml", body)).await
    }

    pub async fn update(&self, key: &Key, object: &Value) -> Result<Value, Error> {
        self.send(self.request(Verb::Update, key)?.json(object.to_string())).await
    }

    pub async fn merge_patch(&self, key: &Key, patch: &Value) -> Result<Value, Error> {
        self.send(self.request(Verb::Patch, key)?.body("application/merge-patch+json", patch.to_string())).await
    }

    /// Fails if the object has changed since it was read.
    pub async fn delete(&self, key: &Key, read: &Value) -> Result<(), Error> {
        let options = json!({"preconditions": {"resourceVersion": read["metadata"]["resourceVersion"]}});
        unless_absent(self.send(self.request(Verb::Delete, key)?.json(options.to_string())).await).map(drop)
    }

    fn request(&self, verb: Verb, key: &Key) -> Result<Request, Error> {
        Request::new(verb, &Target::object(&self.resource, key, None)?)
    }

    async fn send(&self, request: Request) -> Result<Value, Error> {
        let late = |_| Error::new(ErrorKind::Unavailable, "the API server did not answer in time");
        let reply = tokio::time::timeout(TIMEOUT, self.client.send(request)).await.map_err(late)??;
        let object = serde_json::from_str::<Value>(&reply.body).ok();
        object.filter(|it| it["metadata"].is_object()).ok_or_else(|| Error::unreadable("an object"))
    }
}

fn unless_absent(reply: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match reply {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        reply => reply.map(Some),
    }
}

/// Another replica wrote first, which the next look will show.
pub fn is_race(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists)
}

/// The server will not store what was written, however often it is asked.
pub fn is_refusal(error: &Error) -> bool {
    // The limits of etcd and of its client come as a 500 with no reason.
    let is_too_large = ["request is too large", "larger than max"].iter().any(|it| error.message.contains(it));
    matches!(error.kind, ErrorKind::Invalid | ErrorKind::BadRequest) || error.code == 413 || is_too_large
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_too_large_is_refused_and_a_timeout_is_no_refusal() {
        assert!(is_refusal(&Error::new(ErrorKind::Other, "etcdserver: request is too large")));
        assert!(!is_refusal(&Error::new(ErrorKind::Other, "etcdserver: request timed out")));
    }
}
