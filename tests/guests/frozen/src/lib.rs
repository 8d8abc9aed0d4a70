//! Stands for the plugins that users have built against version 0.1.0, so it never follows a change of the contract.
//!
//! Its settings are one CRD, as `{"crd": …}`, which it carries. It marks each `Relic`, and panics at one named `cursed`.
#![cfg(target_family = "wasm")]
#![allow(unsafe_code, reason = "generated bindings")]

wit_bindgen::generate!({ path: "wit/0.1.0.wit", world: "plugin" });

use bulkhead::controller::manifest::{Controller, Manifest, MetricType, Rule};
use bulkhead::controller::run::{Context, Failure, Outcome};
use bulkhead::controller::types::{Error, Key, Kind};
use bulkhead::controller::watches::{Shape, Watch};
use bulkhead::controller::{cache, client, clock, config, events, log, metrics, oci, queue, random, verbosity};

const GROUP: &str = "frozen.bulkhead.dev";

struct Frozen;
export!(Frozen);

impl exports::bulkhead::controller::reconciler::Guest for Frozen {
    fn describe(manifest: &Manifest) -> Result<(), String> {
        let settings = config::get();
        let crd = settings.strip_prefix(br#"{"crd":"#).and_then(|rest| rest.strip_suffix(b"}"));
        manifest.add_crd(crd.ok_or("crd is missing")?);

        let (controller, watch) = (Controller::new("relic"), Watch::new("relics", &relic()));
        watch.set_shape(&Shape::Metadata);
        watch.key_by_object();
        controller.add_watch(watch);
        manifest.add_controller(controller);
        manifest.add_metric("relics_marked_total", "Relics marked.", &MetricType::Counter, &[]);
        manifest.request_rule(&Rule {
            api_groups: vec![GROUP.into(), String::new()],
            resources: vec!["relics".into(), "events".into()],
            verbs: vec!["*".into()],
            resource_names: Vec::new(),
            namespaces: Vec::new(),
        });
        Ok(())
    }

    fn reconcile(context: &Context) -> Outcome {
        std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string(), &[])));
        match mark(context) {
            Ok(()) => Outcome::Done,
            Err(error) => Outcome::Retry(Failure { message: error.message, max_delay: None }),
        }
    }
}

/// A component imports only what it calls, so this calls something of every interface.
fn mark(context: &Context) -> Result<(), Error> {
    let (cluster, key) = (context.cluster(), context.key());
    if cache::get(&cluster, "relics", &key)?.is_none() {
        return Ok(());
    }
    check_for_curse(&key);
    assert!(clock::now() > 0 && random::bytes(4).len() == 4);
    assert!(verbosity::get().is_err() && oci::Source::new("").open().is_err(), "neither was requested");
    assert!(queue::enqueue("undeclared", &key).is_err());
    metrics::report("relics_marked_total", &[], 1.0)?;

    let patch = br#"{"status": {"markedBy": "0.1.0"}}"#;
    client::Request::new(&cluster, &relic()).patch(&key, client::PatchType::Merge, patch)?;
    events::emit(&cluster, &events::Subject { kind: relic(), key, uid: None }, events::Severity::Normal, "Marked", "")
}

#[inline(never)]
fn check_for_curse(key: &Key) {
    assert!(key.name != "cursed", "this relic is {}", key.name);
}

fn relic() -> Kind {
    Kind { api_version: format!("{GROUP}/v1"), kind: "Relic".into() }
}
