//! One controller.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bench_logic::{Data, Spec, Status, child_name, derive, greet, group, reads_sources};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, GroupVersionKind, Object, ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, ReflectHandle, Store};
use kube::runtime::{WatchStreamExt, predicates};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

type Widget = Object<Spec, Status>;

struct Context {
    name: String,
    client: Client,
    resource: ApiResource,
    config_maps: Store<ConfigMap>,
    secrets: Option<Store<Secret>>,
}

impl Context {
    async fn caches_filled(&self) {
        _ = self.config_maps.wait_until_ready().await;
        if let Some(secrets) = &self.secrets {
            _ = secrets.wait_until_ready().await;
        }
    }
}

/// Starts the controller, and returns what completes when its caches are filled.
pub fn start(
    name: String,
    client: &Client,
    config_maps: &ReflectHandle<ConfigMap>,
    secrets: Option<&ReflectHandle<Secret>>,
) -> impl Future<Output = ()> + use<> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&group(&name), "v1", "Widget"));
    let writer = Writer::<Widget>::new(resource.clone());
    let widgets = writer.as_reader();
    let changes = crate::watch(Api::all_with(client.clone(), &resource)).reflect(writer).applied_objects();
    let changes = changes.predicate_filter(predicates::generation, Default::default());
    let mut controller = Controller::for_stream_with(changes, widgets.clone(), resource.clone())
        .with_config(controller::Config::default().concurrency(4))
        .owns_shared_stream(config_maps.clone());
    if let Some(secrets) = secrets.filter(|_| reads_sources(&name)) {
        controller = controller
            .watches_shared_stream(config_maps.clone(), readers(&widgets, &resource))
            .watches_shared_stream(secrets.clone(), readers(&widgets, &resource));
    }

    let (config_maps, secrets) = (config_maps.reader(), secrets.map(ReflectHandle::reader));
    let context = Arc::new(Context { name, client: client.clone(), resource, config_maps, secrets });
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_millis(100));
    tokio::spawn(controller.run(reconcile, retry, context.clone()).for_each(async |_| {}));
    async move {
        _ = widgets.wait_until_ready().await;
        context.caches_filled().await;
    }
}

fn readers<K: Resource>(
    widgets: &Store<Widget>,
    resource: &ApiResource,
) -> impl Fn(Arc<K>) -> Vec<ObjectRef<Widget>> + use<K> {
    let (widgets, resource) = (widgets.clone(), resource.clone());
    move |source| {
        let ObjectMeta { name, namespace, .. } = source.meta();
        let reads =
            |widget: &Widget| Some(&widget.spec.source) == name.as_ref() && widget.metadata.namespace == *namespace;
        widgets.state_filter(reads).iter().map(|widget| ObjectRef::from_obj_with(&**widget, resource.clone())).collect()
    }
}

async fn reconcile(widget: Arc<Widget>, context: Arc<Context>) -> kube::Result<Action> {
    crate::RECONCILES.fetch_add(1, Relaxed);
    context.caches_filled().await;
    let Context { name: controller, client, resource, config_maps, .. } = &*context;
    let (namespace, name) = (widget.namespace().unwrap_or_default(), widget.name_any());
    let Some(data) = wanted(&widget, &namespace, &context) else { return Ok(Action::await_change()) };
    let status = Status::of(widget.metadata.generation, &data);

    let child = child_name(controller, &name);
    // The contenders share the fleet's children, and would each undo the others' form of the reference.
    let as_the_others = |owner| vec![OwnerReference { block_owner_deletion: Some(true), ..owner }];
    let owner_references = widget.controller_owner_ref(resource).map(as_the_others);
    let is_as_wanted = |cached: Arc<ConfigMap>| {
        cached.data.as_ref() == Some(&data) && cached.metadata.owner_references == owner_references
    };
    if !config_maps.get(&ObjectRef::new(&child).within(&namespace)).is_some_and(is_as_wanted) {
        let metadata = ObjectMeta { name: Some(child.clone()), owner_references, ..Default::default() };
        let patch = Patch::Apply(ConfigMap { metadata, data: Some(data), ..Default::default() });
        Api::<ConfigMap>::namespaced(client.clone(), &namespace)
            .patch(&child, &PatchParams::apply(controller).force(), &patch)
            .await?;
    }
    if widget.status.as_ref() != Some(&status) {
        let widgets = Api::<Widget>::namespaced_with(client.clone(), &namespace, resource);
        widgets.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
    }
    Ok(Action::await_change())
}

fn wanted(widget: &Widget, namespace: &str, context: &Context) -> Option<Data> {
    let Spec { text, source } = &widget.spec;
    if !reads_sources(&context.name) {
        return Some(greet(text));
    }
    let config = context.config_maps.get(&ObjectRef::new(source).within(namespace))?;
    let secret = context.secrets.as_ref()?.get(&ObjectRef::new(source).within(namespace))?;
    Some(derive(&context.name, text, config.data.as_ref()?, secret.data.as_ref()?.values().map(|value| &value.0)))
}
