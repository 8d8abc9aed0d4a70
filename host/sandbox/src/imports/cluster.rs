//! The imports that reach the cluster.

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::wit::types::{self, Json, Key};
use crate::bindings::wit::{cache, client, events, inbox};
use crate::convert::{field_selector, label_selector};
use crate::handles::{Cluster, Query, Request, Watch};
use crate::state::{Answer, State};
use bulkhead_capability::client::{ListPage, Options};
use bulkhead_capability::ensure::Ensure;
use bulkhead_capability::events::Emit;
use bulkhead_capability::write::Write;
use bulkhead_capability::{self as capability, Method, cache::AddWatch};
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::controller;

impl types::Host for State {}

impl types::HostCluster for State {
    fn name(&mut self, cluster: Resource<Cluster>) -> Result<String> {
        Ok(self.handles.cluster_of(&cluster)?.unwrap_or_else(|| "default".into()))
    }

    fn drop(&mut self, cluster: Resource<Cluster>) -> Result<()> {
        self.handles.release(cluster)
    }
}

impl cache::Host for State {
    async fn get(&mut self, cluster: Resource<Cluster>, watch: String, key: Key) -> Answer<Option<Json>> {
        Ok(self
            .call_in(cluster, capability::cache::Get { watch, key: key.into() })
            .await?
            .map(|found| found.map(Into::into)))
    }

    async fn unindexed(&mut self, cluster: Resource<Cluster>, watch: String, index: String) -> Answer<Vec<Json>> {
        Ok(self.call_in(cluster, capability::cache::Unindexed { watch, index }).await?.map(as_bytes))
    }

    async fn set_index_values(
        &mut self,
        cluster: Resource<Cluster>,
        watch: String,
        index: String,
        entries: Vec<cache::IndexEntry>,
    ) -> Answer<()> {
        let entry = |cache::IndexEntry { key, resource_version, values }| controller::IndexEntry {
            key: key.into(),
            resource_version,
            values,
        };
        let entries = entries.into_iter().map(entry).collect();
        self.call_in(cluster, capability::cache::SetIndexValues { watch, index, entries }).await
    }

    async fn add_watch(&mut self, cluster: Resource<Cluster>, watch: Resource<Watch>) -> Answer<bool> {
        let watch = self.handles.release(watch)?;
        self.call_in(cluster, AddWatch(watch)).await
    }
}

impl cache::HostQuery for State {
    fn new(&mut self, cluster: Resource<Cluster>, watch: String) -> Result<Resource<Query>> {
        self.handles.hold_in(&cluster, watch.len(), controller::Query { watch, ..Default::default() })
    }

    fn set_namespace(&mut self, query: Resource<Query>, namespace: String) -> Result<()> {
        self.handles.set_text(&query, namespace, |query| &mut query.namespace)
    }

    fn set_labels(&mut self, query: Resource<Query>, selector: types::LabelSelector) -> Result<()> {
        self.handles.set(&query, selector, |query, selector| query.labels = label_selector(selector))
    }

    fn set_index(&mut self, query: Resource<Query>, index: String, value: String) -> Result<()> {
        self.handles.set(&query, (index, value), |query, index| query.index = Some(index))
    }

    fn set_metadata_only(&mut self, query: Resource<Query>) -> Result<()> {
        self.handles.grow(&query, 0).map(|query| query.metadata_only = true)
    }

    async fn fetch(&mut self, query: Resource<Query>) -> Answer<Vec<Json>> {
        let call = self.handles.get(&query)?.clone();
        Ok(self.call_in(query, call).await?.map(as_bytes))
    }

    fn drop(&mut self, query: Resource<Query>) -> Result<()> {
        self.handles.release(query).map(drop)
    }
}

impl inbox::Host for State {
    async fn take(&mut self) -> Answer<Vec<inbox::Event>> {
        let event = |controller::Event { watch, old, new, initial, relisted }| inbox::Event {
            watch,
            old: old.map(Into::into),
            new: new.map(Into::into),
            initial,
            relisted,
        };
        Ok(self.call(capability::inbox::Take).await?.map(|events| events.into_iter().map(event).collect()))
    }
}

impl client::Host for State {}

impl client::HostRequest for State {
    fn new(&mut self, cluster: Resource<Cluster>, kind: types::Kind) -> Result<Resource<Request>> {
        self.handles.hold_in(&cluster, kind.api_version.len() + kind.kind.len(), Options::new(kind.into()))
    }

    fn set_subresource(&mut self, request: Resource<Request>, name: String) -> Result<()> {
        self.handles.set_text(&request, name, |options| &mut options.subresource)
    }

    fn keep_managed_fields(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.managed_fields = true)
    }

    fn set_metadata_only(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.metadata_only = true)
    }

    fn set_namespace(&mut self, request: Resource<Request>, namespace: String) -> Result<()> {
        self.handles.set_text(&request, namespace, |options| &mut options.namespace)
    }

    fn set_labels(&mut self, request: Resource<Request>, selector: types::LabelSelector) -> Result<()> {
        self.handles.set(&request, selector, |options, selector| options.labels = label_selector(selector))
    }

    fn set_fields(&mut self, request: Resource<Request>, selector: types::FieldSelector) -> Result<()> {
        self.handles.set(&request, selector, |options, selector| options.fields = field_selector(selector))
    }

    fn set_page_size(&mut self, request: Resource<Request>, objects: u32) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.page_size = objects)
    }

    fn require_uid(&mut self, request: Resource<Request>, uid: String) -> Result<()> {
        self.handles.set_text(&request, uid, |options| &mut options.uid)
    }

    fn require_resource_version(&mut self, request: Resource<Request>, version: String) -> Result<()> {
        self.handles.set_text(&request, version, |options| &mut options.resource_version)
    }

    fn set_field_manager(&mut self, request: Resource<Request>, name: String) -> Result<()> {
        self.handles.set_text(&request, name, |options| &mut options.field_manager)
    }

    fn set_dry_run(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.dry_run = true)
    }

    fn set_force(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.force = true)
    }

    fn set_propagation(&mut self, request: Resource<Request>, policy: client::Propagation) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.propagation = Some(policy.into()))
    }

    fn unset_propagation(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.propagation = None)
    }

    fn set_grace_period(&mut self, request: Resource<Request>, seconds: u32) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.grace_period = Some(seconds))
    }

    fn set_strict(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.strict = true)
    }

    fn set_adopt(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.adopt = true)
    }

    fn set_replace(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.grow(&request, 0).map(|options| options.replace = true)
    }

    async fn get(&mut self, request: Resource<Request>, key: Key) -> Answer<Option<Json>> {
        let options = Box::new(self.handles.get(&request)?.clone());
        Ok(self
            .call_in(request, capability::client::Get { options, key: key.into() })
            .await?
            .map(|found| found.map(Into::into)))
    }

    async fn list_page(&mut self, request: Resource<Request>, token: Option<String>) -> Answer<client::Page> {
        let options = Box::new(self.handles.get(&request)?.clone());
        Ok(self
            .call_in(request, ListPage { options, token })
            .await?
            .map(|page| client::Page { items: as_bytes(page.items), next: page.next }))
    }

    async fn create(&mut self, request: Resource<Request>, object: Json) -> Answer<Json> {
        self.write(request, Method::Create, None, object).await
    }

    async fn update(&mut self, request: Resource<Request>, key: Key, object: Json) -> Answer<Json> {
        self.write(request, Method::Update, Some(key), object).await
    }

    async fn patch(
        &mut self,
        request: Resource<Request>,
        key: Key,
        type_: client::PatchType,
        patch: Json,
    ) -> Answer<Json> {
        let method = match type_ {
            client::PatchType::Merge => Method::MergePatch,
            client::PatchType::Json => Method::JsonPatch,
            client::PatchType::Strategic => Method::StrategicPatch,
        };
        self.write(request, method, Some(key), patch).await
    }

    async fn apply(&mut self, request: Resource<Request>, key: Key, object: Json) -> Answer<Json> {
        self.write(request, Method::Apply, Some(key), object).await
    }

    async fn ensure(&mut self, request: Resource<Request>, key: Key, object: Json) -> Answer<bool> {
        let Ok(body) = String::from_utf8(object) else { return Ok(Err(not_utf8())) };
        let options = Box::new(self.handles.get(&request)?.clone());
        self.call_in(request, Ensure { options, key: key.into(), body }).await
    }

    async fn delete(&mut self, request: Resource<Request>, key: Key) -> Answer<()> {
        Ok(self.write(request, Method::Delete, Some(key), Json::new()).await?.map(drop))
    }

    fn drop(&mut self, request: Resource<Request>) -> Result<()> {
        self.handles.release(request).map(drop)
    }
}

impl State {
    async fn write(
        &mut self,
        request: Resource<Request>,
        method: Method,
        key: Option<Key>,
        body: Json,
    ) -> Answer<Json> {
        let Ok(body) = String::from_utf8(body) else { return Ok(Err(not_utf8())) };
        let options = Box::new(self.handles.get(&request)?.clone());
        Ok(self.call_in(request, Write { method, options, key: key.map(Into::into), body }).await?.map(Into::into))
    }
}

impl events::Host for State {
    async fn emit(
        &mut self,
        cluster: Resource<Cluster>,
        subject: events::Subject,
        severity: events::Severity,
        reason: String,
        message: String,
    ) -> Answer<()> {
        let events::Subject { kind, key, uid } = subject;
        let warning = severity == events::Severity::Warning;
        self.call_in(cluster, Emit { kind: kind.into(), key: key.into(), uid, warning, reason, message }).await
    }
}

fn not_utf8() -> types::Error {
    Error::bad_request("the body is not UTF-8").into()
}

fn as_bytes(objects: Vec<String>) -> Vec<Json> {
    objects.into_iter().map(Into::into).collect()
}
