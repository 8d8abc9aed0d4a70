//! One call of an import that a grant governs.

use serde::Deserialize;
use serde_json::json;

use crate::core;
use crate::wit::client::{PatchType, Request};
use crate::wit::types::{Cluster, Error, FieldRequirement, Key};
use crate::wit::watches::Watch;
use crate::wit::{cache, events, log, metrics, oci, queue, verbosity};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    call: Call,
    #[serde(default)]
    kind: String,
    namespace: Option<String>,
    #[serde(default)]
    name: String,
    subresource: Option<String>,
    /// The watch, controller, metric or image.
    #[serde(default)]
    of: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Call {
    Get,
    List,
    ListByName,
    Create,
    Update,
    Patch,
    Apply,
    Delete,
    CacheGet,
    CacheList,
    CacheIndex,
    AddWatch,
    Event,
    Enqueue,
    Metric,
    GetVerbosity,
    SetVerbosity,
    Image,
    ImageWithSecret,
}

impl Attempt {
    /// What the host returned, as text.
    pub fn commit(&self, cluster: &Cluster) -> Result<String, Error> {
        let kind = core(&self.kind);
        let key = Key { namespace: self.namespace.clone(), name: self.name.clone() };
        let body = json!({"metadata": {"namespace": self.namespace, "name": self.name}}).to_string().into_bytes();
        let request = Request::new(cluster, &kind);
        let query = cache::Query::new(cluster, &self.of);
        let watch = Watch::new(&self.of, &kind);
        let source = oci::Source::new(&self.of);
        self.subresource.iter().for_each(|subresource| request.set_subresource(subresource));
        self.namespace.iter().for_each(|namespace| request.set_namespace(namespace));
        watch.set_namespaces(self.namespace.as_slice());
        match self.call {
            Call::ListByName => {
                let by_name = FieldRequirement { field: "metadata.name".into(), equal: true, value: self.name.clone() };
                request.set_fields(&[by_name]);
            }
            Call::CacheIndex => query.set_index("type", "Opaque"),
            Call::ImageWithSecret => source.set_pull_secret(cluster, &key),
            _ => {}
        }

        let nothing = |()| Vec::new();
        let returned = match self.call {
            Call::Get => request.get(&key)?.unwrap_or_default(),
            Call::List | Call::ListByName => request.list_page(None)?.items.concat(),
            Call::Create => request.create(&body)?,
            Call::Update => request.update(&key, &body)?,
            Call::Patch => request.patch(&key, PatchType::Merge, &body)?,
            Call::Apply => request.apply(&key, &body)?,
            Call::Delete => request.delete(&key).map(nothing)?,
            Call::CacheGet => cache::get(cluster, &self.of, &key)?.unwrap_or_default(),
            Call::CacheList | Call::CacheIndex => query.fetch()?.concat(),
            Call::AddWatch => cache::add_watch(cluster, watch)?.to_string().into(),
            Call::Event => {
                let subject = events::Subject { kind, key, uid: None };
                events::emit(cluster, &subject, events::Severity::Normal, "Attempt", "").map(nothing)?
            }
            Call::Enqueue => queue::enqueue(&self.of, &key).map(nothing)?,
            Call::Metric => metrics::report(&self.of, &[], 1.0).map(nothing)?,
            Call::GetVerbosity => verbosity::get().map(drop).map(nothing)?,
            Call::SetVerbosity => verbosity::set(log::Level::Error).map(nothing)?,
            Call::Image | Call::ImageWithSecret => source.open()?.digest().into(),
        };
        Ok(format!("got {}", String::from_utf8_lossy(&returned[..returned.len().min(4096)])))
    }
}
