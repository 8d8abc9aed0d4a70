//! Random intents, edits by others and restarts. Each object has a twin that gets the same edits and a forced apply after
//! every change, and must end the same. `ENSURE_SEED` and `ENSURE_ROUNDS` choose another run.

use fastrand::Rng;

use super::setup::*;
use crate::faults::stage::{Stage, crd, owner_reference};
use crate::support::*;

const KINDS: [(&str, &str); 4] =
    [("v1", "ConfigMap"), ("v1", "Service"), ("apps/v1", "Deployment"), (GADGETS, "Gadget")];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// Some of these members, each with one of its values.
fn some_of(random: &mut Rng, choices: Value) -> Value {
    let mut chosen = json!({});
    for (name, values) in choices.as_object().unwrap() {
        if random.u8(..3) > 0 {
            chosen[name] = random.choice(values.as_array().unwrap()).unwrap().clone();
        }
    }
    chosen
}

fn workload(container: Value, mut spec: Value) -> Value {
    let mut named = json!({"name": "app", "image": "shop:1"});
    named.as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    spec["selector"] = json!({"matchLabels": {"app": "shop"}});
    spec["template"] = json!({"metadata": {"labels": {"app": "shop"}}, "spec": {"containers": [named]}});
    json!({"spec": spec})
}

/// With values that the server normalises, defaults, drops and prunes.
fn intent(random: &mut Rng, kind: &str, owner: &Value) -> Value {
    let mut object = match kind {
        "ConfigMap" => json!({"data": some_of(random, json!({"a": ["1", "2"], "b": ["", "3"]}))}),
        "Service" => {
            let ports = json!([[{"name": "a", "port": 80}], [{"name": "a", "port": 80}, {"name": "b", "port": 81}]]);
            let mut spec =
                some_of(random, json!({"selector": [{"app": "a"}, {"app": "a", "tier": "b"}], "externalIPs": [[]]}));
            spec["ports"] = random.choice(ports.as_array().unwrap()).unwrap().clone();
            json!({"spec": spec})
        }
        "Deployment" => {
            let container = json!({
                "args": [["-a"], ["-a", "-b"]],
                "env": [[], [{"name": "A", "value": ""}], [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]],
                "resources": [{}, {"limits": {"cpu": "0.5"}}, {"limits": {"cpu": "1000m", "memory": "1024Mi"}}],
            });
            workload(some_of(random, container), some_of(random, json!({"replicas": [2, 3], "paused": [false]})))
        }
        _ => {
            let spec =
                json!({"size": [1, 2.5], "list": [[], [{"a": 1}, {"a": 2}]], "map": [{}, {"a": {"b": 1}}, {"a": 1}]});
            json!({"spec": some_of(random, spec), "status": {"ignored": true}})
        }
    };
    object["metadata"] = some_of(random, json!({"labels": [{"ours": "1"}, {"ours": "2"}]}));
    // An object that has lost its owner, its mark and every one of our fields is someone else's.
    match kind {
        "ConfigMap" | "Service" => object["metadata"]["finalizers"] = json!(["example.com/keep"]),
        _ => object["metadata"]["ownerReferences"] = json!([owner]),
    }
    object
}

/// A merge patch that changes, removes and adds fields. It never adds a value or an item that an intent could have
/// later: `ensure` would take that over, and a plain apply would not.
fn edit(random: &mut Rng, kind: &str, intent: &Value) -> Value {
    let mut patch = match kind {
        "ConfigMap" => json!({"data": some_of(random, json!({"a": ["x", null], "b": ["x", null], "theirs": ["x"]}))}),
        "Service" => {
            json!({"spec": some_of(random, json!({"selector": [{"track": "x"}, null], "sessionAffinity": ["ClientIP"]}))})
        }
        "Deployment" => {
            let changed = container(intent)["env"][0]["name"].as_str().unwrap_or("THEIRS");
            let container = json!({
                "args": [["-x"]],
                "env": [[{"name": changed, "value": "x"}], [{"name": "THEIRS", "value": "x"}]],
                "resources": [{"limits": {"cpu": "7"}}],
            });
            workload(some_of(random, container), some_of(random, json!({"replicas": [7], "minReadySeconds": [7]})))
        }
        _ => {
            json!({"spec": some_of(random, json!({"size": [7, null], "list": [[7]], "map": [{"a": null}, {"theirs": 7}]}))})
        }
    };
    patch["metadata"] =
        some_of(random, json!({"labels": [{"ours": "x"}, {"theirs": "x"}, null], "annotations": [null]}));
    patch
}

fn object(stage: &Stage, kind: usize, name: &str, fields: &Value) -> Value {
    stage.cluster.object(KINDS[kind].0, KINDS[kind].1, name, fields.clone())
}

async fn content(stage: &Stage, kind: usize, name: &str) -> Result<Value> {
    let mut live = live(stage, &object(stage, kind, name, &json!({}))).await?;
    if let Some(spec) = live["spec"].as_object_mut() {
        // A plain apply leaves an empty map behind if someone else once made it.
        spec.retain(|field, value| !field.starts_with("clusterIP") && *value != json!({}));
    }
    Ok(json!([live["metadata"]["labels"], live["metadata"]["finalizers"], live["spec"], live["data"]]))
}

#[tokio::test]
async fn an_object_ends_as_a_forced_apply_would_leave_it_and_then_costs_no_request() -> Result<()> {
    let cluster = Cluster::shared().await;
    cluster.apply(&crd("ensure.bulkhead.dev", "Gadget", "gadgets", "Namespaced", &["v1"])).await?;
    let mut stage = start(cluster).await;
    let owner = owner_reference(&stage.set("main", json!({})).await?);
    let mut random = Rng::with_seed(setting("ENSURE_SEED", 1));
    let mut intents = KINDS.map(|_| Value::Null);
    let steps = |stage: &Stage, intents: &[Value]| -> Value {
        intents
            .iter()
            .enumerate()
            .map(|(kind, it)| json!({"keep": {"object": object(stage, kind, "kept", it)}}))
            .collect()
    };

    for round in 0..setting("ENSURE_ROUNDS", 24) {
        let restarts = round > 0 && random.u8(..5) == 0;
        if restarts {
            stage.host.stop().await;
        }
        let mut edits = Vec::new();
        if round == 0 || random.bool() {
            intents = KINDS.map(|(_, kind)| intent(&mut random, kind, &owner));
            stage.set("main", json!({"steps": steps(&stage, &intents)})).await?;
        } else {
            edits.extend(KINDS.iter().zip(&intents).map(|((_, kind), intent)| edit(&mut random, kind, intent)));
        }
        for (kind, intent) in intents.iter().enumerate() {
            if let Some(patch) = edits.get(kind) {
                stage.cluster.patch(&object(&stage, kind, "kept", patch)).await?;
                stage.cluster.patch(&object(&stage, kind, "twin", patch)).await?;
            }
            stage.cluster.apply(&object(&stage, kind, "twin", intent)).await?;
        }
        if restarts {
            stage.start().await;
        }
        for (kind, intent) in intents.iter().enumerate() {
            let twin = content(&stage, kind, "twin").await?;
            eventually("an object is like its twin", async || {
                let kept = content(&stage, kind, "kept").await?;
                ensure!(kept == twin, "in round {round}, after {:?} on {}:\n{kept}\n{twin}", edits.get(kind), intent);
                Ok(())
            })
            .await;
        }

        // The host may not have seen an edit yet that changed nothing but the mark.
        eventually("the objects are marked", async || {
            for kind in 0..KINDS.len() {
                let kept = live(&stage, &object(&stage, kind, "kept", &json!({}))).await?;
                ensure!(kept["metadata"]["annotations"].is_object(), "{kept}");
            }
            Ok(())
        })
        .await;
        stage.expect_idle().await;
        is_at_rest(&stage, &steps(&stage, &intents), stage.proxy.requests()).await?;
    }

    stage.host.stop().await;
    let before = stage.proxy.requests();
    stage.start().await;
    is_at_rest(&stage, &steps(&stage, &intents), before).await
}

/// Whether a further run finds nothing to do, with no request for an object since `before`.
async fn is_at_rest(stage: &Stage, steps: &Value, before: Requests) -> Result<()> {
    let run = stage.perform("main", steps.clone()).await?;
    ensure!(run["results"] == json!([false, false, false, false]), "{run}");
    let sent = stage.proxy.requests().since(&before).matching(|it| it.is_write() || it.uri.contains("kept"));
    ensure!(sent.is_empty(), "{sent}");
    Ok(())
}
