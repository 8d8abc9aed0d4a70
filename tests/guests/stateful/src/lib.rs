//! A resident plugin that works as controller-runtime code does, straight on the contract.
//!
//! It notes each event of the ConfigMaps that are labelled `item`. One that has `data.run` has the key `report` run,
//! which writes all that the instance knows into the ConfigMap `report`.
#![cfg(target_family = "wasm")]

use std::cell::{Cell, RefCell};

use bulkhead_sdk::bindings::bulkhead::controller as wit;
use bulkhead_sdk::bindings::exports::bulkhead::controller::reconciler::Guest;
use serde_json::{Value, json};
use wit::cache::{self, IndexEntry, Query};
use wit::manifest::{Controller, Manifest, Rule};
use wit::run::{Context, Failure, Outcome};
use wit::types::{Cluster, Error, Key, Kind, LabelRequirement, LabelTest};
use wit::watches::Watch;

thread_local! {
    static EVENTS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static INDEXED: Cell<usize> = const { Cell::new(0) };
    static REPORTS: Cell<usize> = const { Cell::new(0) };
}

struct Stateful;

#[allow(unsafe_code, reason = "generated exports")]
const _: () = {
    bulkhead_sdk::bindings::export!(Stateful with_types_in bulkhead_sdk::bindings);
};

impl Guest for Stateful {
    fn describe(manifest: &Manifest) -> Result<(), String> {
        manifest.set_resident();
        let events = Controller::new("events");
        events.receive_events();
        events.add_key(&key("events"));
        events.add_watch(labelled("item"));
        manifest.add_controller(events);

        let report = Controller::new("report");
        report.set_explicit_triggers();
        let items = labelled("item");
        items.add_computed_index("letters");
        report.add_watch(items);
        manifest.add_controller(report);

        let phases = Controller::new("phases");
        phases.set_explicit_triggers();
        let phased = labelled("phased");
        phased.key_by_object();
        phases.add_watch(phased);
        manifest.add_controller(phases);

        manifest.request_rule(&Rule {
            api_groups: vec![String::new()],
            resources: vec!["configmaps".into()],
            verbs: ["list", "watch", "create", "patch"].map(Into::into).into(),
            resource_names: Vec::new(),
            namespaces: vec![namespace()],
        });
        Ok(())
    }

    fn reconcile(context: &Context) -> Outcome {
        let result = match &*context.controller() {
            "events" => note_events(),
            "report" => report(&context.cluster()),
            _ => advance_phase(&context.cluster(), &context.key()),
        };
        result.map_or_else(
            |error| Outcome::Retry(Failure { message: error.message, max_delay: None }),
            |()| Outcome::Done,
        )
    }
}

fn note_events() -> Result<(), Error> {
    for event in wit::inbox::take()? {
        let [old, new] = [event.old, event.new].map(|json| json.as_deref().map(parse).unwrap_or_default());
        let name = text(&if new.is_null() { &old } else { &new }["metadata"]["name"]);
        let mark = if event.initial { " at first" } else { "" };
        let line = format!("{name} {}>{}{mark}", text(&old["data"]["word"]), text(&new["data"]["word"]));
        EVENTS.with_borrow_mut(|events| events.push(line));
        match &*text(&new["data"]["run"]) {
            "" => {}
            "trap" if !event.initial => panic!("as ordered"),
            "fail" if !event.initial => wit::queue::enqueue("absent", &key("report"))?,
            delay => wit::queue::enqueue_after("report", &key("report"), delay.parse().unwrap_or(0))?,
        }
    }
    Ok(())
}

fn report(cluster: &Cluster) -> Result<(), Error> {
    let entry = |object: Value| IndexEntry {
        key: key(&text(&object["metadata"]["name"])),
        resource_version: text(&object["metadata"]["resourceVersion"]),
        values: text(&object["data"]["word"]).chars().map(String::from).collect(),
    };
    let entries: Vec<_> = cache::unindexed(cluster, "item", "letters")?.iter().map(|it| entry(parse(it))).collect();
    INDEXED.set(INDEXED.get() + entries.len());
    cache::set_index_values(cluster, "item", "letters", &entries)?;

    let query = Query::new(cluster, "item");
    query.set_index("letters", "e");
    let with_e: Vec<_> = query.fetch()?.iter().map(|json| text(&parse(json)["metadata"]["name"])).collect();
    REPORTS.set(REPORTS.get() + 1);
    let data = json!({
        "events": EVENTS.with_borrow(|events| events.join(", ")),
        "withE": with_e.join(", "),
        "indexed": INDEXED.get().to_string(),
        "reports": REPORTS.get().to_string(),
    });
    apply(cluster, &key("report"), &data)
}

/// Each run takes one step, and counts on its own write to bring the next.
fn advance_phase(cluster: &Cluster, key: &Key) -> Result<(), Error> {
    let Some(object) = cache::get(cluster, "phased", key)? else { return Ok(()) };
    let phase: u32 = text(&parse(&object)["data"]["phase"]).parse().unwrap_or(0);
    if phase < 3 { apply(cluster, key, &json!({"phase": (phase + 1).to_string()})) } else { Ok(()) }
}

fn apply(cluster: &Cluster, key: &Key, data: &Value) -> Result<(), Error> {
    let request = wit::client::Request::new(cluster, &config_map());
    request.apply(key, json!({"data": data}).to_string().as_bytes()).map(drop)
}

fn labelled(label: &str) -> Watch {
    let watch = Watch::new(label, &config_map());
    watch.set_namespaces(&[namespace()]);
    watch.set_labels(&[LabelRequirement { label: label.into(), test: LabelTest::Present }]);
    watch
}

fn config_map() -> Kind {
    Kind { api_version: "v1".into(), kind: "ConfigMap".into() }
}

fn key(name: &str) -> Key {
    Key { namespace: Some(namespace()), name: name.into() }
}

fn namespace() -> String {
    text(&parse(&wit::config::get())["namespace"])
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).expect("JSON")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
