//! A plugin with the webhooks that its settings name. Each does what an object's annotation `do` says.

use bulkhead_sdk::bindings::bulkhead::controller::{queue, types};
use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Secret;
use bulkhead_sdk::{Operation, Resources};
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Settings {
    /// That of its own kind, Thing.
    group: String,
    webhooks: Vec<Declared>,
    /// A controller creates a Thing in this namespace.
    creates_in: Option<String>,
    /// Requests HTTP.
    #[serde(default)]
    http: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Declared {
    name: String,
    #[serde(default)]
    mutates: bool,
    /// Groups and resources. The default is its own kind.
    resources: Option<Vec<(String, String)>>,
    /// It watches the Secrets of this namespace, or with `*` of all.
    secrets_in: Option<String>,
    label: Option<String>,
    only_if: Option<String>,
    timeout_seconds: Option<u32>,
}

/// A small part of what a Thing or a Pod may hold.
#[derive(Serialize, Deserialize)]
struct Part {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Spec {
    containers: Vec<Container>,
    obsolete: Option<String>,
    probe: Option<Probe>,
}

#[derive(Serialize, Deserialize)]
struct Container {
    name: String,
    image: String,
}

#[derive(Serialize, Deserialize)]
struct Probe {
    period: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Status {}

bulkhead_sdk::plugin!(describe);

fn describe(Settings { group, webhooks, http, creates_in }: Settings) -> Result<Plugin> {
    let plugin = Plugin::new().crd_manifest(crd(&group).to_string());
    let plugin = if http { plugin.may_send_http() } else { plugin };
    let plugin = webhooks.into_iter().fold(plugin, |plugin, declared| plugin.webhook(webhook(&group, declared)));
    let Some(namespace) = creates_in else { return Ok(plugin) };
    let kind = Kind::new(format!("{group}/v1"), "Thing");
    let create = move |cx: &Context| {
        let thing = json!({"metadata": {"namespace": namespace, "name": "created", "annotations": {"do": "change"}}});
        cx.dynamic::<Value>(kind.clone()).create(&thing)?;
        Ok(Action::Done)
    };
    let creator = Controller::new("creator", create).key(Key::named("once"));
    Ok(plugin.controller(creator.rule(Rule::new(&group, ["things"], &[Verb::Create]))))
}

fn webhook(own_group: &str, declared: Declared) -> Webhook {
    let Declared { name, mutates, resources, secrets_in, label, only_if, timeout_seconds } = declared;
    let resources = resources.unwrap_or_else(|| vec![(own_group.into(), "things".into())]);
    let mut resources = resources.iter().map(|(group, resource)| Resources::new(group, "*", resource));
    let first = resources.next().expect("a resource");
    let own_name = name.clone();
    let webhook = match mutates {
        true => Webhook::mutator_for(&name, first, mutate),
        false => Webhook::validator_for(&name, first, move |admission, object| validate(&own_name, admission, object))
            .operations(&[Operation::Create, Operation::Update, Operation::Delete]),
    };
    let webhook = resources.fold(webhook, Webhook::also).timeout_seconds(timeout_seconds.unwrap_or(30));
    let webhook = match secrets_in.as_deref() {
        None => webhook,
        Some("*") => webhook.watch(Watch::of::<Secret>()),
        Some(namespace) => webhook.watch(Watch::of::<Secret>().namespaces([namespace])),
    };
    let webhook = label.into_iter().fold(webhook, |it, label| it.labels(Selector::new().has(&label)));
    only_if.into_iter().fold(webhook, |it, expression| it.only_if("given", expression))
}

fn validate(webhook: &str, admission: &Admission, object: &Value) -> Result<Verdict> {
    let order = object["metadata"]["annotations"]["do"].as_str().unwrap_or_default();
    match if object["kind"] == "Scale" { "tell" } else { order } {
        "deny" => Ok(Verdict::invalid("spec.a", format!("{webhook} says no")).and_invalid("spec.b", "nor this")),
        "tell" => Ok(Verdict::deny(facts(admission, object)?)),
        "tell on delete" if admission.operation() == Operation::Delete => Ok(Verdict::deny(facts(admission, object)?)),
        "warn" => Ok(Verdict::allow().warn("mind\nthe step")),
        "need a secret" => Ok(match admission.cache::<Secret>().get(&admission.key())? {
            Some(_) => Verdict::allow(),
            None => Verdict::deny("its Secret is missing"),
        }),
        "quote itself" => Err(Error::msg(format!("it cannot read {}", object["data"]))),
        "quote its secret" => {
            let secret = admission.watch::<Value>("Secret").get(&admission.key())?;
            Err(Error::msg(format!("it cannot read {}", secret.unwrap_or_default()["data"])))
        }
        "read next door" => {
            let key = Key { namespace: Some("default".into()), ..admission.key() };
            Ok(admission.cache::<Secret>().get(&key).map_or_else(Verdict::deny, |_| Verdict::allow()))
        }
        "enqueue" => {
            let refusal = queue::enqueue("creator", &types::Key { namespace: None, name: "more".into() }).err();
            Ok(refusal.map_or(Verdict::allow(), |error| Verdict::deny(error.message)))
        }
        "fail" => Err(Error::msg("it cannot tell")),
        "panic" => panic!("it lost its nerve"),
        "spin" => loop {
            std::hint::black_box(());
        },
        "allocate" => Ok(Verdict::deny(std::hint::black_box(vec![1_u8; 1 << 30]).len())),
        _ => Ok(Verdict::allow()),
    }
}

fn facts(admission: &Admission, object: &Value) -> Result<Value> {
    let size = |object: &Value| object["spec"]["text"].as_str().map(str::len);
    Ok(json!({
        "operation": format!("{:?}", admission.operation()),
        "kind": object["kind"],
        "name": admission.key().name,
        "subresource": admission.subresource(),
        "user": admission.user().name,
        "dryRun": admission.is_dry_run(),
        "size": size(object),
        "old": admission.old::<Value>()?.map(|old| json!({"size": size(&old)})),
        "options": admission.request()?["options"]["kind"],
    }))
}

fn mutate(_: &Admission, object: &mut Part) -> Result<Verdict> {
    let spec = &mut object.spec;
    match object.metadata.annotation("do") {
        Some("change") => {
            spec.containers.iter_mut().filter(|it| it.name == "app").for_each(|it| it.image = "changed".into());
            object.metadata.labels.insert("changed".into(), "yes".into());
        }
        Some("remove") => {
            spec.obsolete = None;
            spec.probe = None;
        }
        _ => {}
    }
    Ok(Verdict::allow())
}

fn crd(group: &str) -> Value {
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
        },
    })
}
