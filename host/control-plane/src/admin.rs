//! Sets a cluster up and looks at it as `kubectl` would, with objects as plain JSON.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt as _, TryStreamExt as _};
use kube::api::{
    Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, PropagationPolicy, WatchEvent,
    WatchParams,
};
use kube::core::{GroupVersion, GroupVersionKind};
use kube::discovery::{ApiCapabilities, ApiResource, Scope, pinned_kind};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::Manifest;
use crate::names::{describe, name, named, namespace, required};

const CRD_DEADLINE: Duration = Duration::from_secs(90);
/// How long the API server may take to end the watches of a CRD that has changed.
const OLD_WATCH_SECONDS: u32 = 30;
const CRD: &str = "CustomResourceDefinition";

type Served = (ApiResource, ApiCapabilities);

/// A request that the API server turned down. Errors from [`Admin`] downcast to it.
#[derive(Debug, thiserror::Error)]
#[error("{message} ({status})")]
pub struct Refusal {
    pub status: http::StatusCode,
    /// The server's explanation.
    pub message: String,
}

/// Its calls take an object's `apiVersion`, `kind` and `metadata` for its address; see [`named`].
#[derive(Clone)]
pub struct Admin {
    client: kube::Client,
    served: Arc<Mutex<HashMap<GroupVersionKind, Served>>>,
    field_manager: Option<String>,
}

impl Admin {
    /// Acts as the client's user.
    pub fn new(client: kube::Client) -> Self {
        Self { client, served: Arc::default(), field_manager: None }
    }

    /// The same user, whose applies and patches are those of this field manager.
    #[must_use]
    pub fn managing_as(&self, field_manager: Option<&str>) -> Self {
        Self { field_manager: field_manager.map(Into::into), ..self.clone() }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// Applies an object server-side, with force, and returns what is stored.
    ///
    /// A missing namespace is created, a `status` is applied too, and a CRD is served by the time this returns.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_object(object).await.with_context(|| format!("cannot apply {}", describe(object)))
    }

    /// Like [`Self::apply`], for a CRD whose objects are being watched. It returns once every watch has the new schema.
    ///
    /// For a moment after the change, the API server takes writes by the new schema and prunes the events of open
    /// watches by the old one. A plugin that started meanwhile would see objects without their new fields.
    pub async fn upgrade_crd(&self, crd: &Value) -> Result<()> {
        let Some(old) = self.get(crd).await? else { return self.apply(crd).await.map(drop) };
        let like = like_stored(&old)?;
        // With bookmarks it would be a streamed list, which the server ends at once if its etcd is old.
        let options = WatchParams::default().disable_bookmarks().timeout(OLD_WATCH_SECONDS);
        // A kind that cannot be watched has no such cache.
        let watch = match self.resolve(&like).await {
            Ok(served) => self.api_in(&served, None).watch(&options, "0").await.ok(),
            Err(_) => None,
        };
        let new = self.apply(crd).await?;
        if let Some(watch) = watch.filter(|_| new["metadata"]["generation"] != old["metadata"]["generation"]) {
            watch.take_while(|event| std::future::ready(event.is_ok())).count().await;
        }
        Ok(())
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
        let found = self.api(object).await?.get_opt(name(object)?).await.map_err(refusal)?;
        Ok(found.map(|found| json!(found)))
    }

    /// The objects of a kind in `metadata.namespace`, or in all namespaces, that have all of `metadata.labels`.
    pub async fn list(&self, like: &Value) -> Result<Vec<Value>> {
        let labels = like["metadata"]["labels"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
        let api = self.api_in(&self.resolve(like).await?, namespace(like));
        let list = api.list(&ListParams::default().labels(&selector.join(","))).await.map_err(refusal)?;
        Ok(list.items.iter().map(|item| of_kind(item, like)).collect())
    }

    /// What the server has at a path, if anything.
    pub async fn get_path(&self, path: &str) -> Result<Option<Value>> {
        match self.client.request(http::Request::get(path).body(Vec::new())?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some).map_err(refusal),
        }
    }

    /// Shows `check` the object of this name, or else those of its kind and namespace: now, and after every change.
    /// Returns its first error.
    pub async fn follow(&self, like: &Value, mut check: impl FnMut(&[Value]) -> Result<()>) -> Result<Infallible> {
        let (api, fields) = match name(like) {
            Ok(name) => (self.api(like).await?, format!("metadata.name={name}")),
            Err(_) => (self.api_in(&self.resolve(like).await?, namespace(like)), String::new()),
        };
        loop {
            let list = api.list(&ListParams::default().fields(&fields)).await.map_err(refusal)?;
            let mut objects: Vec<_> = list.items.iter().map(|item| of_kind(item, like)).collect();
            check(&objects)?;
            let version = list.metadata.resource_version.unwrap_or_default();
            // Less than the client waits for a silent server.
            let options = WatchParams::default().fields(&fields).timeout(60);
            let mut events = std::pin::pin!(api.watch(&options, &version).await.map_err(refusal)?);
            while let Some(event) = events.try_next().await.map_err(refusal)? {
                let (object, exists) = match &event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (of_kind(object, like), true),
                    WatchEvent::Deleted(object) => (of_kind(object, like), false),
                    WatchEvent::Bookmark(_) | WatchEvent::Error(_) => continue,
                };
                objects.retain(|other| other["metadata"]["uid"] != object["metadata"]["uid"]);
                objects.extend(exists.then_some(object));
                check(&objects)?;
            }
        }
    }

    /// Sends the object as a JSON merge patch to itself.
    pub async fn patch(&self, patch: &Value) -> Result<Value> {
        let sent = self.api(patch).await?.patch(name(patch)?, &self.strict(), &Patch::Merge(patch)).await;
        stored(sent).with_context(|| format!("cannot patch {}", describe(patch)))
    }

    /// Sends the object as a JSON merge patch to its `status` subresource.
    pub async fn patch_status(&self, patch: &Value) -> Result<Value> {
        let sent = self.api(patch).await?.patch_status(name(patch)?, &self.strict(), &Patch::Merge(patch)).await;
        stored(sent).with_context(|| format!("cannot patch the status of {}", describe(patch)))
    }

    /// Like [`Self::patch`], and sends a `status` to its subresource if the kind has one.
    pub async fn patch_with_status(&self, patch: &Value) -> Result<Value> {
        let stored = self.patch(patch).await?;
        let has_both = patch.get("status").is_some() && self.has_status(patch).await?;
        if has_both { self.patch_status(patch).await } else { Ok(stored) }
    }

    /// Asks for an object's deletion, without waiting for its finalizers. An absent object is an error.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        self.delete_with(object, None).await
    }

    /// Like [`Self::delete`], and says what becomes of the object's dependents.
    pub async fn delete_with(&self, object: &Value, propagation_policy: Option<PropagationPolicy>) -> Result<()> {
        let options = DeleteParams { propagation_policy, ..DeleteParams::default() };
        let sent = self.api(object).await?.delete(name(object)?, &options).await;
        if object["kind"] == CRD {
            self.forget_kinds();
        }
        sent.map(drop).map_err(refusal).with_context(|| format!("cannot delete {}", describe(object)))
    }

    /// The collection that an object belongs to. As with `kubectl`, no namespace means `default`.
    pub async fn api(&self, object: &Value) -> Result<Api<DynamicObject>> {
        Ok(self.api_in(&self.resolve(object).await?, Some(namespace(object).unwrap_or("default"))))
    }

    pub(crate) fn forget_kinds(&self) {
        self.served.lock().clear();
    }

    fn strict(&self) -> PatchParams {
        PatchParams { field_manager: self.field_manager.clone(), ..PatchParams::default() }.validation_strict()
    }

    fn api_in(&self, (resource, capabilities): &Served, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace.filter(|_| capabilities.scope == Scope::Namespaced) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    async fn apply_object(&self, object: &Value) -> Result<Value> {
        let api = self.api(object).await?;
        let name = name(object)?;
        let forced =
            PatchParams::apply(self.field_manager.as_deref().unwrap_or("bulkhead-dev")).force().validation_strict();
        let body = apply_body(object)?;
        let mut sent = api.patch(name, &forced, &body).await;
        if let Err(kube::Error::Api(status)) = &sent
            && let Some(missing) = status.details.as_ref().filter(|it| status.code == 404 && it.kind == "namespaces")
        {
            self.create_namespace(&missing.name).await?;
            sent = api.patch(name, &forced, &body).await;
        }
        let applied = stored(sent)?;
        let gives_status = object["status"].as_object().is_some_and(|status| !status.is_empty());
        if object["kind"] == CRD {
            self.wait_until_served(&applied).await?;
        } else if gives_status && self.has_status(object).await? {
            let mut status = named(required(object, "apiVersion")?, required(object, "kind")?, "", name);
            status["status"] = object["status"].clone();
            return stored(api.patch_status(name, &forced, &apply_body(&status)?).await);
        }
        Ok(applied)
    }

    async fn create_namespace(&self, name: &str) -> Result<()> {
        let namespace = named("v1", "Namespace", "", name);
        match self.api(&namespace).await?.create(&PostParams::default(), &serde_json::from_value(namespace)?).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            sent => stored(sent).map(drop),
        }
    }

    async fn wait_until_served(&self, crd: &Value) -> Result<()> {
        let deadline = Instant::now() + CRD_DEADLINE;
        while !self.is_served(crd).await? {
            ensure!(Instant::now() < deadline, "it is not served after {CRD_DEADLINE:?}");
            sleep(Duration::from_millis(50)).await;
        }
        self.forget_kinds();
        Ok(())
    }

    async fn is_served(&self, crd: &Value) -> Result<bool> {
        let live = self.get(crd).await?.context("it was deleted")?;
        let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
        if let Some(clash) = conditions.find(|it| it["type"] == "NamesAccepted" && it["status"] == "False") {
            bail!("its names are not accepted: {}", clash["message"].as_str().unwrap_or_default());
        }
        let group = required(crd, "spec.group")?;
        let kind = required(crd, "spec.names.kind")?;
        for version in crd["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
            let kind = GroupVersionKind::gvk(group, required(version, "name")?, kind);
            let Some(served) = self.discover(&kind).await? else { return Ok(false) };
            // Discovery can be ahead of the kind's storage.
            match self.api_in(&served, None).list(&ListParams::default().limit(1)).await {
                Ok(_) => {}
                // Its converter may start only once the CRD is there.
                Err(kube::Error::Api(status)) if status.message.contains("conversion webhook") => {}
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn has_status(&self, object: &Value) -> Result<bool> {
        let (_, capabilities) = self.resolve(object).await?;
        Ok(capabilities.subresources.iter().any(|(subresource, _)| subresource.plural == "status"))
    }

    async fn resolve(&self, object: &Value) -> Result<Served> {
        let api_version = required(object, "apiVersion")?;
        let kind = api_version.parse::<GroupVersion>()?.with_kind(required(object, "kind")?);
        if let Some(known) = self.served.lock().get(&kind) {
            return Ok(known.clone());
        }
        let served = self.discover(&kind).await?.with_context(|| {
            format!("the API server has no kind {} in {api_version}; check the spelling, or install its CRD", kind.kind)
        })?;
        self.served.lock().insert(kind, served.clone());
        Ok(served)
    }

    async fn discover(&self, kind: &GroupVersionKind) -> Result<Option<Served>> {
        match pinned_kind(&self.client, kind).await {
            Ok(served) => Ok(Some(served)),
            Err(kube::Error::Discovery(_)) => Ok(None),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(refusal(error)),
        }
    }
}

/// The address of a CRD's objects, in the version that is stored if that is served.
fn like_stored(crd: &Value) -> Result<Value> {
    let served = crd["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true);
    let version = served.max_by_key(|it| it["storage"] == true).and_then(|it| it["name"].as_str()).unwrap_or_default();
    let api_version = format!("{}/{version}", required(crd, "spec.group")?);
    Ok(json!({"apiVersion": api_version, "kind": required(crd, "spec.names.kind")?}))
}

/// The server leaves the kind out of the items of built-in kinds.
fn of_kind(item: &DynamicObject, like: &Value) -> Value {
    let mut item = json!(item);
    item["apiVersion"] = like["apiVersion"].clone();
    item["kind"] = like["kind"].clone();
    item
}

/// The server reads it as YAML.
fn apply_body(object: &Value) -> Result<Patch<Box<RawValue>>> {
    let yaml = bulkhead_yaml::json::from_json(&object.to_string())?;
    Ok(Patch::Apply(RawValue::from_string(yaml).context("it has a key of over 1,000 bytes")?))
}

fn stored(reply: kube::Result<DynamicObject>) -> Result<Value> {
    Ok(json!(reply.map_err(refusal)?))
}

/// kube's own text repeats the whole `Status`.
fn refusal(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => {
            Refusal { status: status.code.try_into().unwrap_or_default(), message: status.message.trim().into() }.into()
        }
        other => other.into(),
    }
}
