//! The builders that `describe` fills in.

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::wit::{manifest, types, watches};
use crate::convert::{field_selector, label_selector};
use crate::handles::{Controller, Converter, Manifest, Watch, Webhook, weigh};
use crate::state::State;
use bulkhead_capability::metrics::MetricSpec;
use bulkhead_runtime::controller::{ControllerSpec, KeySource, WatchSpec};

impl watches::Host for State {}

impl watches::HostWatch for State {
    fn new(&mut self, name: String, kind: types::Kind) -> Result<Resource<Watch>> {
        self.handles.hold(weigh(&(&name, &kind)), WatchSpec::new(name, kind.into()))
    }

    fn set_namespaces(&mut self, watch: Resource<Watch>, namespaces: Vec<String>) -> Result<()> {
        self.handles.set(&watch, namespaces, |watch, namespaces| watch.namespaces = namespaces)
    }

    fn set_labels(&mut self, watch: Resource<Watch>, selector: types::LabelSelector) -> Result<()> {
        self.handles.set(&watch, selector, |watch, selector| watch.labels = label_selector(selector))
    }

    fn set_fields(&mut self, watch: Resource<Watch>, selector: types::FieldSelector) -> Result<()> {
        self.handles.set(&watch, selector, |watch, selector| watch.fields = field_selector(selector))
    }

    fn set_shape(&mut self, watch: Resource<Watch>, shape: watches::Shape) -> Result<()> {
        self.handles.set(&watch, shape, |watch, shape| watch.shape = shape.into())
    }

    fn keep_managed_fields(&mut self, watch: Resource<Watch>) -> Result<()> {
        self.handles.grow(&watch, 0).map(|watch| watch.managed_fields = true)
    }

    fn set_optional(&mut self, watch: Resource<Watch>) -> Result<()> {
        self.handles.grow(&watch, 0).map(|watch| watch.optional = true)
    }

    fn add_index(&mut self, watch: Resource<Watch>, name: String, path: types::FieldPath) -> Result<()> {
        self.handles.set(&watch, (name, path), |watch, index| watch.indexes.push(index))
    }

    fn add_computed_index(&mut self, watch: Resource<Watch>, name: String) -> Result<()> {
        self.handles.set(&watch, name, |watch, name| watch.computed_indexes.push(name))
    }

    fn key_by_object(&mut self, watch: Resource<Watch>) -> Result<()> {
        self.key_by(&watch, KeySource::Object)
    }

    fn key_by_owner(&mut self, watch: Resource<Watch>, owner: types::Kind, controller_only: bool) -> Result<()> {
        self.key_by(&watch, KeySource::Owner { owner: owner.into(), controller_only })
    }

    fn key_by_annotation(&mut self, watch: Resource<Watch>, annotation: String) -> Result<()> {
        self.key_by(&watch, KeySource::Annotation(annotation))
    }

    fn key_by_label(&mut self, watch: Resource<Watch>, label: String, namespaced: bool) -> Result<()> {
        self.key_by(&watch, KeySource::Label { label, namespaced })
    }

    fn drop(&mut self, watch: Resource<Watch>) -> Result<()> {
        self.handles.release(watch).map(drop)
    }
}

impl State {
    fn key_by(&mut self, watch: &Resource<Watch>, source: KeySource) -> Result<()> {
        self.handles.set(watch, source, |watch, source| watch.key_sources.push(source))
    }
}

impl manifest::Host for State {}

impl manifest::HostController for State {
    fn new(&mut self, name: String) -> Result<Resource<Controller>> {
        self.handles.hold(name.len(), ControllerSpec::new(name))
    }

    fn add_watch(&mut self, controller: Resource<Controller>, watch: Resource<Watch>) -> Result<()> {
        let watch = self.handles.release(watch)?;
        self.handles.set(&controller, watch, |controller, watch| controller.watches.push(watch))
    }

    fn add_remote_watch(&mut self, controller: Resource<Controller>, watch: Resource<Watch>) -> Result<()> {
        let watch = self.handles.release(watch)?;
        self.handles.set(&controller, watch, |controller, watch| controller.remote_watches.push(watch))
    }

    fn add_key(&mut self, controller: Resource<Controller>, key: types::Key) -> Result<()> {
        self.handles.set(&controller, key, |controller, key| controller.keys.push(key.into()))
    }

    fn set_concurrency(&mut self, controller: Resource<Controller>, keys: u32) -> Result<()> {
        self.handles.grow(&controller, 0).map(|controller| controller.concurrency = keys)
    }

    fn run_on_every_replica(&mut self, controller: Resource<Controller>) -> Result<()> {
        self.handles.grow(&controller, 0).map(|controller| controller.every_replica = true)
    }

    fn set_explicit_triggers(&mut self, controller: Resource<Controller>) -> Result<()> {
        self.handles.grow(&controller, 0).map(|controller| controller.explicit_triggers = true)
    }

    fn receive_events(&mut self, controller: Resource<Controller>) -> Result<()> {
        self.handles.grow(&controller, 0).map(|controller| controller.receives_events = true)
    }

    fn drop(&mut self, controller: Resource<Controller>) -> Result<()> {
        self.handles.release(controller).map(drop)
    }
}

impl manifest::HostManifest for State {
    fn set_version(&mut self, manifest: Resource<Manifest>, version: String) -> Result<()> {
        self.handles.set(&manifest, version, |manifest, version| manifest.version = version)
    }

    fn set_description(&mut self, manifest: Resource<Manifest>, description: String) -> Result<()> {
        self.handles.set(&manifest, description, |manifest, description| manifest.description = description)
    }

    fn set_settings_schema(&mut self, manifest: Resource<Manifest>, schema: types::Json) -> Result<()> {
        self.handles.grow(&manifest, schema.len()).map(|manifest| manifest.settings_schema = Some(schema))
    }

    fn add_crd(&mut self, manifest: Resource<Manifest>, crd: types::Json) -> Result<()> {
        self.handles.grow(&manifest, crd.len() + size_of_val(&crd)).map(|manifest| manifest.crds.push(crd))
    }

    fn add_controller(&mut self, manifest: Resource<Manifest>, controller: Resource<Controller>) -> Result<()> {
        let controller = self.handles.release(controller)?;
        self.handles.set(&manifest, controller, |manifest, controller| manifest.controllers.push(controller))
    }

    fn add_webhook(&mut self, manifest: Resource<Manifest>, webhook: Resource<Webhook>) -> Result<()> {
        let webhook = self.handles.release(webhook)?;
        self.handles.set(&manifest, webhook, |manifest, webhook| manifest.webhooks.admission.push(webhook))
    }

    fn add_converter(&mut self, manifest: Resource<Manifest>, converter: Resource<Converter>) -> Result<()> {
        let (converter, weight) = self.handles.release_weighed(converter)?;
        let weight = weight + size_of_val(&converter);
        self.handles.grow(&manifest, weight).map(|manifest| manifest.webhooks.converters.push(converter))
    }

    fn add_metric(
        &mut self,
        manifest: Resource<Manifest>,
        name: String,
        help: String,
        type_: manifest::MetricType,
        labels: Vec<String>,
    ) -> Result<()> {
        let metric = MetricSpec { name, help, type_: type_.into(), labels };
        self.handles.set(&manifest, metric, |manifest, metric| manifest.metrics.push(metric))
    }

    fn set_resident(&mut self, manifest: Resource<Manifest>) -> Result<()> {
        self.handles.grow(&manifest, 0).map(|manifest| manifest.resident = true)
    }

    fn request_rule(&mut self, manifest: Resource<Manifest>, rule: manifest::Rule) -> Result<()> {
        self.handles.set(&manifest, rule, |manifest, rule| manifest.rules.push(rule.into()))
    }

    fn request_remote_rule(&mut self, manifest: Resource<Manifest>, rule: manifest::Rule) -> Result<()> {
        self.handles.set(&manifest, rule, |manifest, rule| manifest.remote_rules.push(rule.into()))
    }

    fn request_capability(&mut self, manifest: Resource<Manifest>, name: String, scopes: Vec<String>) -> Result<()> {
        self.handles.set(&manifest, (name, scopes), |manifest, capability| manifest.capabilities.push(capability))
    }

    fn drop(&mut self, manifest: Resource<Manifest>) -> Result<()> {
        self.handles.release(manifest).map(drop)
    }
}
