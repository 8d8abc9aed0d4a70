//! A test plugin that watches and does what its settings and its objects say.
//!
//! ```yaml
//! config:
//!   namespace: test-1
//!   controllers:
//!     - name: main
//!       watches: [{kind: ConfigMap, keyBy: object}]
//!       steps: [{write: {method: apply, object: {kind: Secret, metadata: {name: $name}}}}, {requeue: 100}]
//! ```
//!
//! A run takes the controller's [steps](step::Step), and then those in its object's `spec.steps`. It ends with one line
//! in the log: `ran` and a JSON object with the key, the trigger, the object as it was seen, and each step's result.

mod object;
mod outbound;
mod settings;
mod step;

use bulkhead_sdk::prelude::*;
use serde_json::json;

use crate::object::Object;
use crate::settings::{Remote, Script, Settings};
use crate::step::Performance;

bulkhead_sdk::plugin!(describe);

fn describe(Settings { namespace, controllers, http, remote, .. }: Settings) -> Result<Plugin> {
    let verbs = [Verb::Get, Verb::List, Verb::Watch, Verb::Create, Verb::Update, Verb::Patch, Verb::Delete];
    let mut plugin = if http { Plugin::new().may_send_http() } else { Plugin::new() };
    for script in controllers {
        let own = script.clone();
        let mut controller = Controller::new(&script.name, move |cx| reconcile(cx, &own))
            .concurrency(script.concurrency)
            .rule(namespace.iter().fold(Rule::new("*", ["*"], &verbs), |rule, only| rule.namespaces([only])));
        for watch in &script.watches {
            controller = controller.watch(namespace.iter().fold(watch.declare(), |all, only| all.namespaces([only])));
        }
        if let Some(Remote { namespace, resources }) = &remote {
            controller = controller.remote_rule(Rule::new("*", resources, &verbs).namespaces([namespace]));
            for watch in &script.remote_watches {
                controller = controller.watch_remote(watch.declare().namespaces([namespace]));
            }
        }
        for name in &script.keys {
            controller = controller.key(Key { namespace: namespace.clone(), name: name.clone() });
        }
        plugin = plugin.controller(if script.every_replica { controller.on_every_replica() } else { controller });
    }
    Ok(plugin)
}

fn reconcile(cx: &Context, script: &Script) -> Result<Action> {
    let primary = script.primary();
    let object = primary.map(|watch| cx.watch::<Object>(&watch.kind).get(cx.key())).transpose()?.flatten();
    let seen = object.as_ref().map(|object| json!({"uid": object.metadata.uid, "value": object.spec.value}));
    let steps = match &object {
        Some(object) => [&script.steps[..], &object.spec.steps].concat(),
        None if primary.is_some() => script.when_gone.clone(),
        None => script.steps.clone(),
    };

    let mut performance = Performance::new(cx, primary.map(|watch| watch.kind()), object);
    let outcome = performance.perform(&steps);
    if !script.quiet {
        let report = json!({
            "controller": script.name,
            "name": cx.key().name,
            "trigger": format!("{:?}", cx.trigger()).trim_start_matches("Trigger::"),
            "object": seen,
            "results": performance.results,
            "error": outcome.as_ref().err().map(ToString::to_string),
        });
        log::info!("ran {report}");
    }
    outcome
}
