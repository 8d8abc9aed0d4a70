//! A small client for setting a cluster up and looking at it, with objects as plain JSON.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Manifest;
use super::discovery::{Resource, encode, namespace, required};

const DEADLINE: Duration = Duration::from_secs(90);
const APPLY_OPTIONS: &str = "fieldManager=bulkhead-dev&force=true&fieldValidation=Strict";
const CRD: &str = "CustomResourceDefinition";

/// An object with only what names it. An empty namespace is none, and [`Admin::list`] ignores the name.
pub fn named(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// The API server's answer, good or bad.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The HTTP status.
    pub status: StatusCode,
    /// The body, as a string where it is not JSON.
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

/// A request that the API server turned down. Errors from [`Admin`] downcast to it.
#[derive(Debug, thiserror::Error)]
#[error("{message} ({status})")]
pub struct Refusal {
    /// The HTTP status.
    pub status: StatusCode,
    /// The server's explanation.
    pub message: String,
}

/// A client whose calls take an object's `apiVersion`, `kind` and `metadata` for its address; see [`named`].
#[derive(Clone)]
pub struct Admin {
    client: kube::Client,
    resources: Arc<Mutex<HashMap<(String, String), Resource>>>,
}

impl Admin {
    /// Acts as the client's user.
    pub fn new(client: kube::Client) -> Self {
        Self { client, resources: Arc::default() }
    }

    /// Applies an object server-side, with force, and returns what is stored.
    ///
    /// A missing namespace is created, a `status` is applied too, and a CRD is served by the time this returns.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_object(object).await.with_context(|| format!("cannot apply {}", describe(object)))
    }

    /// Applies CRDs and namespaces, and then the rest in their order.
    pub async fn apply_manifests(&self, manifests: &[Manifest]) -> Result<()> {
        let mut ordered: Vec<_> = manifests.iter().collect();
        ordered.sort_by_key(|manifest| !matches!(manifest.object["kind"].as_str(), Some(CRD | "Namespace")));
        for Manifest { file, object } in ordered {
            self.apply(object).await.with_context(|| file.display().to_string())?;
        }
        Ok(())
    }

    /// The stored object, if there is one. A kind that is not served is an error.
    pub async fn get(&self, object: &Value) -> Result<Option<Value>> {
        let reply = self.request(Method::GET, &self.path(object).await?, None).await?;
        if reply.body["reason"] == "NotFound" { Ok(None) } else { reply.success().map(Some) }
    }

    /// The objects of a kind in `metadata.namespace`, or in all namespaces, that have all of `metadata.labels`.
    pub async fn list(&self, like: &Value) -> Result<Vec<Value>> {
        let labels = like["metadata"]["labels"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
        let collection = self.resource(like).await?.collection(namespace(like));
        let path = format!("{collection}?labelSelector={}", encode(&selector.join(",")));
        let mut list = self.request(Method::GET, &path, None).await?.success()?;
        let Some(Value::Array(mut items)) = list.get_mut("items").map(Value::take) else { return Ok(Vec::new()) };
        // The server leaves these out of the items of built-in kinds.
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.extend(["apiVersion", "kind"].map(|field| (field.to_owned(), like[field].clone())));
        }
        Ok(items)
    }

    /// Sends the object as a JSON merge patch to itself.
    pub async fn patch(&self, patch: &Value) -> Result<Value> {
        self.merge(patch, "").await.with_context(|| format!("cannot patch {}", describe(patch)))
    }

    /// Sends the object as a JSON merge patch to its `status` subresource.
    pub async fn patch_status(&self, patch: &Value) -> Result<Value> {
        self.merge(patch, "/status").await.with_context(|| format!("cannot patch the status of {}", describe(patch)))
    }

    /// Like [`Self::patch`], and sends a `status` to its subresource if the kind has one.
    pub async fn patch_with_status(&self, patch: &Value) -> Result<Value> {
        let stored = self.patch(patch).await?;
        let has_both = patch.get("status").is_some() && self.resource(patch).await?.has_status;
        if has_both { self.patch_status(patch).await } else { Ok(stored) }
    }

    /// Asks for an object's deletion, without waiting for its finalizers. An absent object is an error.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let reply = self.request(Method::DELETE, &self.path(object).await?, None).await?;
        if object["kind"] == CRD {
            self.resources.lock().clear();
        }
        reply.success().map(drop).with_context(|| format!("cannot delete {}", describe(object)))
    }

    /// An object's path, for use with [`Self::request`].
    pub async fn path(&self, object: &Value) -> Result<String> {
        self.resource(object).await?.path(object)
    }

    /// Sends any request; only getting no answer is an error. A `PATCH` is a JSON patch if its body is a list, and
    /// else a merge patch.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let content_type = match (&method, body) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        self.send(method, path, content_type, body).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Option<&Value>) -> Result<Reply> {
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = http::Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type);
        let exchange = async {
            let (head, body) = self.client.send(request.body(body.into())?).await?.into_parts();
            let bytes = body.collect_bytes().await?;
            let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            anyhow::Ok(Reply { status: head.status, body })
        };
        async { timeout(DEADLINE, exchange).await? }.await.with_context(|| format!("no answer to {method} {path}"))
    }

    async fn merge(&self, patch: &Value, subresource: &str) -> Result<Value> {
        let path = format!("{}{subresource}?fieldValidation=Strict", self.path(patch).await?);
        self.request(Method::PATCH, &path, Some(patch)).await?.success()
    }

    async fn apply_object(&self, object: &Value) -> Result<Value> {
        let resource = self.resource(object).await?;
        let path = resource.path(object)?;
        let mut reply = self.send_apply(&path, object).await?;
        if reply.status == StatusCode::NOT_FOUND && reply.body["details"]["kind"] == "namespaces" {
            self.create_namespace(&reply.body["details"]["name"]).await?;
            reply = self.send_apply(&path, object).await?;
        }
        let stored = reply.success()?;
        if object["kind"] == CRD {
            self.wait_until_served(&stored).await?;
        } else if resource.has_status && object["status"].as_object().is_some_and(|status| !status.is_empty()) {
            let metadata = json!({"name": stored["metadata"]["name"]});
            let status = json!({
                "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "status": object["status"],
            });
            return self.send_apply(&format!("{path}/status"), &status).await?.success();
        }
        Ok(stored)
    }

    async fn send_apply(&self, path: &str, object: &Value) -> Result<Reply> {
        self.send(Method::PATCH, &format!("{path}?{APPLY_OPTIONS}"), "application/apply-patch+yaml", Some(object)).await
    }

    async fn create_namespace(&self, name: &Value) -> Result<()> {
        let reply =
            self.request(Method::POST, "/api/v1/namespaces", Some(&json!({"metadata": {"name": name}}))).await?;
        if reply.status == StatusCode::CONFLICT { Ok(()) } else { reply.success().map(drop) }
    }

    async fn wait_until_served(&self, crd: &Value) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        while !self.is_served(crd).await? {
            ensure!(Instant::now() < deadline, "it is not served after {DEADLINE:?}");
            sleep(Duration::from_millis(50)).await;
        }
        self.resources.lock().clear();
        Ok(())
    }

    async fn is_served(&self, crd: &Value) -> Result<bool> {
        let live = self.get(crd).await?.context("it was deleted")?;
        let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
        if let Some(clash) = conditions.find(|it| it["type"] == "NamesAccepted" && it["status"] == "False") {
            bail!("its names are not accepted: {}", clash["message"].as_str().unwrap_or_default());
        }
        let (group, kind) = (required(crd, "spec.group")?, required(crd, "spec.names.kind")?);
        for version in crd["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
            let api_version = format!("{group}/{}", required(version, "name")?);
            let Some(resource) = self.discover(&api_version, kind).await? else { return Ok(false) };
            // Discovery can be ahead of the kind's storage.
            let first = format!("{}?limit=1", resource.collection(None));
            if !self.request(Method::GET, &first, None).await?.status.is_success() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn resource(&self, object: &Value) -> Result<Resource> {
        let (api_version, kind) = (required(object, "apiVersion")?, required(object, "kind")?);
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = self.resources.lock().get(&key) {
            return Ok(known.clone());
        }
        let resource = self.discover(api_version, kind).await?.with_context(|| {
            format!("the API server has no kind {kind} in {api_version}; check the spelling, or install its CRD")
        })?;
        self.resources.lock().insert(key, resource.clone());
        Ok(resource)
    }

    async fn discover(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        let root = Resource::root(api_version);
        let reply = self.request(Method::GET, &root, None).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { Ok(Resource::find(root, &reply.success()?, kind)) }
    }
}

/// An object's kind, namespace and name, as far as it has them.
pub(crate) fn describe(object: &Value) -> String {
    let kind = required(object, "kind").unwrap_or("an object");
    match (namespace(object), required(object, "metadata.name")) {
        (Some(namespace), Ok(name)) => format!("{kind} {namespace}/{name}"),
        (None, Ok(name)) => format!("{kind} {name}"),
        (_, Err(_)) => kind.to_owned(),
    }
}
