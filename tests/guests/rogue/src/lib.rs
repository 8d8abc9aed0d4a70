//! A plugin that misbehaves to order. It calls the contract directly, since the SDK would keep it in line.
//!
//! An order is a ConfigMap that is labelled `for: <name>` and has a [`Deed`] in `data.deed`. If the plugin survives the
//! deed, it writes what came of it into the order's annotations.
#![cfg(target_family = "wasm")]

mod attempt;
mod deed;
mod flood;
mod wasi;

use bulkhead_sdk::bindings::bulkhead::controller as wit;
use bulkhead_sdk::bindings::exports::bulkhead::controller::reconciler::Guest;
use serde::Deserialize;
use serde_json::{Value, json};
use wit::manifest::{Controller, Manifest, MetricType};
use wit::run::{Context, Failure, Outcome};
use wit::types::{Error, Key, Kind, LabelRequirement, LabelTest};
use wit::watches::{Shape, Watch};

use crate::deed::Deed;

/// A test makes another build by changing this text in the component.
static BUILD: [u8; 13] = *b"rogue-build-a";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Where its orders are.
    namespace: String,
    name: String,
    /// Tells one version of the settings from another.
    edition: String,
    /// What it requests, besides reading and answering its orders.
    rules: Vec<Rule>,
    registries: Vec<String>,
    /// Namespaces whose Secrets it watches, indexed by type.
    secrets_in: Vec<String>,
    /// Further watches, which it never reads.
    overlapping: Overlapping,
    /// What it does in `describe`.
    at_load: Option<Deed>,
    /// What eight keys do over and over, with no order.
    habit: Option<Deed>,
}

/// Watches of all ConfigMaps in one namespace.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Overlapping {
    namespace: String,
    watches: usize,
    /// Gives each a selector, and so a cache, of its own.
    distinct: bool,
    /// Of each, by the values of `data.field-0` and so on.
    indexes: usize,
}

impl Overlapping {
    fn watch(&self, number: usize) -> Watch {
        let name = format!("overlapping-{number}");
        let watch = Watch::new(&name, &core("ConfigMap"));
        watch.set_namespaces(std::slice::from_ref(&self.namespace));
        if self.distinct {
            watch.set_labels(&[LabelRequirement { label: name, test: LabelTest::Absent }]);
        }
        for field in (0..self.indexes).map(|number| format!("field-{number}")) {
            watch.add_index(&field, &["data".into(), field.clone()]);
        }
        watch
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    resources: Vec<String>,
    verbs: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    #[serde(default)]
    namespaces: Vec<String>,
}

struct Rogue;

#[allow(unsafe_code, reason = "generated exports")]
const _: () = {
    bulkhead_sdk::bindings::export!(Rogue with_types_in bulkhead_sdk::bindings);
};

impl Guest for Rogue {
    fn describe(manifest: &Manifest) -> Result<(), String> {
        let settings = settings()?;
        if let Some(deed) = &settings.at_load {
            deed.commit(None).map_err(|error| error.message)?;
        }
        let controller = Controller::new("main");
        controller.set_concurrency(8);
        controller.add_watch(orders(&settings));
        if !settings.secrets_in.is_empty() {
            let secrets = Watch::new("secrets", &core("Secret"));
            secrets.set_namespaces(&settings.secrets_in);
            secrets.add_index("type", &["type".into()]);
            controller.add_watch(secrets);
        }
        (0..settings.overlapping.watches).for_each(|number| controller.add_watch(settings.overlapping.watch(number)));
        if settings.habit.is_some() {
            (0..8).for_each(|number| controller.add_key(&Key { namespace: None, name: format!("habit-{number}") }));
        }
        manifest.add_controller(controller);
        manifest.add_metric("rogue_gauge", "Anything.", &MetricType::Gauge, &["n".into()]);
        manifest.add_metric("rogue_histogram", "Anything.", &MetricType::Histogram(vec![1.0, 2.0]), &["n".into()]);

        let for_orders = Rule {
            resources: vec!["configmaps".into()],
            verbs: ["list", "watch", "patch"].map(Into::into).into(),
            resource_names: Vec::new(),
            namespaces: vec![settings.namespace],
        };
        for Rule { resources, verbs, resource_names, namespaces } in settings.rules.into_iter().chain([for_orders]) {
            let api_groups = vec![String::new()];
            manifest.request_rule(&wit::manifest::Rule { api_groups, resources, verbs, resource_names, namespaces });
        }
        if !settings.registries.is_empty() {
            manifest.request_capability("oci", &settings.registries);
        }
        Ok(())
    }

    fn reconcile(context: &Context) -> Outcome {
        let settings = settings().expect("describe accepted them");
        let outcome = match &settings.habit {
            Some(habit) if context.key().name.starts_with("habit-") => {
                _ = habit.commit(Some(&context.cluster()));
                Ok(Outcome::RequeueAfter(0))
            }
            _ => obey(context, &settings).map(|()| Outcome::Done),
        };
        outcome.unwrap_or_else(|error| Outcome::Retry(Failure { message: error.message, max_delay: None }))
    }
}

fn settings() -> Result<Settings, String> {
    std::panic::set_hook(Box::new(|panic| wit::log::write(wit::log::Level::Error, &panic.to_string(), &[])));
    serde_json::from_slice(&wit::config::get()).map_err(|error| error.to_string())
}

fn orders(settings: &Settings) -> Watch {
    let watch = Watch::new("orders", &core("ConfigMap"));
    watch.set_namespaces(std::slice::from_ref(&settings.namespace));
    watch.set_labels(&[LabelRequirement { label: "for".into(), test: LabelTest::OneOf(vec![settings.name.clone()]) }]);
    watch.set_shape(&Shape::Fields(vec![vec!["data".into()]]));
    watch.key_by_object();
    watch
}

fn obey(context: &Context, settings: &Settings) -> Result<(), Error> {
    let cluster = context.cluster();
    let key = context.key();
    let Some(order) = wit::cache::get(&cluster, "orders", &key)? else { return Ok(()) };
    let order: Value = serde_json::from_slice(&order).expect("an object");
    let deed: Deed = serde_json::from_str(order["data"]["deed"].as_str().unwrap_or_default()).expect("a deed");
    wit::log::write(wit::log::Level::Info, "obeying", &[("edition".into(), settings.edition.clone())]);
    let result = deed.commit(Some(&cluster)).unwrap_or_else(|error| describe(&error));
    let answer = json!({"metadata": {"annotations": {
        "result": result,
        "deed": order["data"]["deed"],
        "edition": settings.edition,
        "build": String::from_utf8_lossy(std::hint::black_box(&BUILD)),
    }}});
    let request = wit::client::Request::new(&cluster, &core("ConfigMap"));
    request.patch(&key, wit::client::PatchType::Merge, answer.to_string().as_bytes()).map(drop)
}

fn describe(error: &Error) -> String {
    format!("{}: {}", format!("{:?}", error.kind).trim_start_matches("ErrorKind::"), error.message)
}

fn core(kind: &str) -> Kind {
    Kind { api_version: "v1".into(), kind: kind.into() }
}
