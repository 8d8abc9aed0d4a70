//! Writes that race with others, get no answer, or are addressed badly.

use std::time::Duration;

use super::stage::*;
use crate::support::*;

fn write(method: &str, object: Value) -> Value {
    json!({"write": {"method": method, "object": object}})
}

fn finalizer(name: &str, apply: Value) -> Value {
    json!({"finalizer": {"name": format!("test.bulkhead.dev/{name}"), "apply": apply, "cleanup": []}})
}

fn this_puppet() -> Value {
    json!({"apiVersion": PUPPETS, "kind": "Puppet", "metadata": {"name": "$name"}})
}

#[tokio::test]
async fn an_apply_for_an_object_that_is_gone_neither_brings_it_back_nor_reaches_its_successor() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let closed = stage.close_gate();
    let mut apply = write("apply", this_puppet());
    apply["write"]["ifUid"] = "$uid".into();
    apply["write"]["object"]["spec"] = json!({"value": "stale"});
    let deleted = stage.set("deleted", json!({"steps": [gate(), apply]})).await?;
    stage.set("reused", json!({"steps": [gate(), apply]})).await?;
    closed.expect_hits(2).await;
    stage.cluster.delete(&deleted).await?;
    let successor = stage.recreate("reused").await?;

    closed.clear();
    stage.expect_run("deleted", json!({"results": [{"code": 409}]})).await;
    stage.expect_run("reused", json!({"results": [{"code": 422}]})).await;
    assert_eq!(stage.cluster.get(&deleted).await?, None);
    assert_eq!(stage.cluster.get(&successor).await?, Some(successor));
    Ok(())
}

#[tokio::test]
async fn an_old_objects_status_never_lands_on_its_successor() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let closed = stage.close_gate();
    stage.set("a", json!({"steps": [gate(), {"status": {"of": "$uid"}}]})).await?;
    closed.expect_hits(1).await;
    let successor = stage.recreate("a").await?;

    closed.clear();
    stage.expect_run("a", json!({"results": [{"kind": "Conflict"}]})).await;
    assert_eq!(stage.cluster.get(&successor).await?, Some(successor));
    Ok(())
}

#[tokio::test]
async fn a_delete_spares_a_successor_and_is_done_if_the_object_is_gone() -> Result<()> {
    let mut stage = Stage::new().await;
    let names = ["replaced", "gone"];
    let closed = stage.close_gate();
    stage.apply_all(names.map(|name| stage.map(name, json!({})))).await?;
    stage
        .apply_all(names.map(|it| stage.puppet(it, json!({"steps": [{"read": map(it)}, gate(), "deleteFound"]}))))
        .await?;
    stage.start().await;
    closed.expect_hits(2).await;
    for name in names {
        // Or else the next run would rightly delete the successor.
        stage.set(name, json!({})).await?;
        stage.cluster.delete(&stage.map(name, json!({}))).await?;
    }
    let successor = stage.cluster.apply(&stage.map("replaced", json!({}))).await?;
    stage.catch_up().await?;

    closed.clear();
    for name in names {
        let run = stage.expect_run(name, json!({"results": [false], "error": null})).await;
        let sent = stage.proxy.requests().matching(|request| request.verb == "delete" && request.name == name);
        matches(
            &sent[0].json(),
            &json!({"propagationPolicy": "Background", "preconditions": {"uid": run["results"][0]}}),
        )?;
    }
    assert_eq!(stage.cluster.get(&successor).await?, Some(successor));
    Ok(())
}

#[tokio::test]
async fn racing_controllers_each_store_their_finalizer_first_and_change_no_other() -> Result<()> {
    let mut stage = Stage::new().await;
    let script =
        |name| controller(json!({"name": name, "steps": [gate(), finalizer(name, json!([{"ensure": map(name)}]))]}));
    stage.script(["one", "two"].map(script));
    let guarded = |name, finalizers: Value| {
        stage.cluster.object(PUPPETS, "Puppet", name, json!({"metadata": {"finalizers": finalizers}}))
    };
    let [live, terminating] = ["live", "terminating"].map(|name| guarded(name, json!(["example.com/foreign"])));
    let both = guarded("live", json!(["example.com/foreign", "test.bulkhead.dev/one", "test.bulkhead.dev/two"]));
    stage.apply_all([live.clone(), terminating.clone()]).await?;
    stage.cluster.delete(&terminating).await?;
    let closed = stage.close_gate();
    stage.start().await;
    closed.expect_hits(4).await;

    closed.clear();
    stage.cluster.expect(&both).await;
    for name in ["one", "two"] {
        stage.cluster.expect(&stage.map(name, json!({}))).await;
        let manager = Some(format!("bulkhead/puppet/{name}"));
        let stored =
            stage.proxy.requests().matching(|it| it.query("fieldManager") == manager && it.status != Some(409));
        assert_eq!([&stored[0].resource, &stored[1].resource], ["puppets", "configmaps"], "{stored}");
    }
    stage.cluster.delete(&live).await?;
    eventually("only the foreign finalizer is left", async || {
        let left = json!(stage.cluster.get(&live).await?)["metadata"]["finalizers"].take();
        (left == json!(["example.com/foreign"])).then_some(()).with_context(|| format!("it has {left}"))
    })
    .await;
    let writes = stage.proxy.requests().writes();
    assert!(writes.iter().any(|write| write.status == Some(409)), "there was no race: {writes}");
    assert!(writes.iter().all(|write| write.name != "terminating"), "{writes}");
    Ok(())
}

#[tokio::test]
async fn an_object_reads_as_gone_once_its_last_finalizer_is_removed() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let first = stage.perform("a", json!([finalizer("a", json!([])), {"read": this_puppet()}])).await?;
    stage.proxy.inject(|request| request.is("watch", "puppets"), Fault::Delay(Duration::from_millis(300)));
    stage.cluster.delete(&stage.puppet("a", json!({}))).await?;

    stage.expect_run("a", json!({"object": first["object"], "results": [null], "error": null})).await;
    stage.expect_run("a", json!({"object": null})).await;
    Ok(())
}

#[tokio::test]
async fn a_dropped_field_goes_and_other_managers_fields_stay_also_across_a_restart() -> Result<()> {
    let mut stage = Stage::new().await;
    let shared = |data| json!({"metadata": {"name": "shared"}, "data": data});
    let other = json!({"name": "other", "keys": ["only"], "steps": [write("apply", shared(json!({"other": "1"})))]});
    stage.script([controller(json!({})), other]);
    stage.start().await;
    stage.expect_run("only", json!({"error": null})).await;
    stage.perform("a", json!([{"ensure": shared(json!({"kept": "1", "dropped": "1"}))}])).await?;
    stage.cluster.patch(&stage.map("shared", json!({"data": {"admin": "1"}}))).await?;

    stage.host.stop().await;
    stage.set("a", json!({"steps": [{"ensure": shared(json!({"kept": "1"}))}]})).await?;
    stage.host.start().await;
    let wanted = json!({
        "data": {"kept": "1", "dropped": null, "other": "1", "admin": "1"},
        "metadata": {"managedFields": [{"manager": "bulkhead/puppet/main"}, {"manager": "bulkhead/puppet/other"}]},
    });
    stage.cluster.expect(&stage.map("shared", wanted)).await;
    Ok(())
}

#[tokio::test]
async fn two_controllers_that_ensure_their_own_fields_of_one_object_go_quiet() -> Result<()> {
    let mut stage = Stage::new().await;
    let ensure = |name: &str| json!([{"ensure": {"metadata": {"name": "shared"}, "data": {name: "1"}}}]);
    stage.script(["one", "two"].map(|name| controller(json!({"name": name, "steps": ensure(name)}))));
    stage.start().await;
    stage.set("a", json!({})).await?;
    stage.cluster.expect(&stage.map("shared", json!({"data": {"one": "1", "two": "1"}}))).await;
    stage.set("a", json!({"value": "again"})).await?;
    for name in ["one", "two"] {
        stage.expect_run("a", json!({"controller": name, "object": {"value": "again"}, "results": [false]})).await;
    }
    stage.expect_idle().await;
    assert_eq!(stage.proxy.requests().accepted_writes().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_refusal_names_its_fields_and_a_stored_write_is_never_reported_as_refused() -> Result<()> {
    let mut stage = Stage::new().await;
    let mut settings = stage.settings([controller(json!({}))]);
    settings["limits"]["replyBytes"] = "4KB".into();
    stage.host.settings("puppet", settings);
    stage.start().await;
    let create = |data| json!({"try": [write("create", json!({"metadata": {"name": "child"}, "data": data}))]});

    let run = stage.perform("invalid", json!([create(json!({"a b": ""}))])).await?;
    matches(&run["results"][0], &json!({"kind": "Invalid", "details": {"causes": [{"field": "data[a b]"}]}}))?;
    let run = stage.perform("large", json!([create(json!({"k": "$random".repeat(200)}))])).await?;
    matches(&run["results"][0], &json!({"kind": "OutcomeUnknown"}))?;
    stage.cluster.expect(&stage.map("child", json!({}))).await;
    Ok(())
}

#[tokio::test]
async fn a_controller_goes_quiet_though_the_server_rewrites_its_child_and_bumps_its_version() -> Result<()> {
    let mut stage = Stage::new().await;
    let mut script = controller(json!({}));
    let deployments = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    script["watches"] = json!([script["watches"][0], deployments]);
    stage.script([script]);
    stage.host.start().await;
    let container =
        json!({"name": "a", "image": "a", "args": [], "workingDir": "", "resources": {"limits": {"cpu": "1000m"}}});
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": template});
    let deployment = stage.cluster.object("apps/v1", "Deployment", "child", json!({"spec": spec}));
    let steps = json!([write("apply", deployment.clone())]);
    let expect_quiet = async |runs| {
        stage.catch_up_with(deployment.clone()).await?;
        stage.expect_idle().await;
        assert_eq!((stage.runs("a").len(), stage.proxy.requests().writes().len()), (runs, runs));
        anyhow::Ok(())
    };
    stage.perform("a", steps.clone()).await?;
    expect_quiet(1).await?;

    // A second manager of the same fields makes a version that differs in nothing else, and the host first hears of it
    // in the reply to its own apply.
    let stall = stage.proxy.inject(|request| request.is("watch", "deployments"), Fault::Stall);
    let before = stage.cluster.get(&deployment).await?.context("it is absent")?;
    let labelled = json!({"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}});
    let bumped = stage.cluster.apply(&stage.cluster.object("apps/v1", "Deployment", "child", labelled)).await?;
    assert!(version(&bumped) > version(&before));
    stage.perform("a", steps).await?;
    stall.clear();
    expect_quiet(2).await
}

#[tokio::test]
async fn a_create_whose_outcome_is_unknown_is_not_repeated() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let timeout = Fault::rewrite(|answer| *answer = Answer::failure(504, "Timeout", "it took too long"));
    let told = json!({"kind": "OutcomeUnknown", "code": 504, "reason": "Timeout", "message": "it took too long"});
    let create = write("create", json!({"metadata": {"generateName": "child-"}}));

    for (made, fault, error) in [(1, Fault::DropReply, json!({"kind": "OutcomeUnknown"})), (2, timeout, told)] {
        stage.proxy.inject_times(1, Request::is_write, fault);
        matches(&stage.perform(&format!("maker-{made}"), json!([{"try": [create]}])).await?["results"][0], &error)?;
        assert_eq!(stage.cluster.list(&stage.map("", json!({}))).await?.len(), made);
    }
    Ok(())
}

#[tokio::test]
async fn an_overloaded_server_is_asked_again_and_the_plugin_is_told_before_its_deadline() -> Result<()> {
    let mut stage = Stage::new().await;
    let mut settings = stage.settings([controller(json!({}))]);
    settings["limits"]["timeoutSeconds"] = 10.into();
    stage.host.settings("puppet", settings);
    stage.start().await;
    let busy = || Fault::Answer(Answer::failure(429, "TooManyRequests", "come back later"));

    stage.proxy.inject_times(1, Request::is_write, busy());
    assert_eq!(stage.perform("brief", json!([write("apply", child())])).await?["error"], Value::Null);
    stage.proxy.inject(Request::is_write, busy());
    let run = stage.perform("lasting", json!([write("apply", child())])).await?;
    matches(&run["results"][0], &json!({"code": 429, "reason": "TooManyRequests", "message": "come back later"}))
}

#[tokio::test]
async fn a_name_that_would_lead_elsewhere_is_refused_before_anything_is_sent() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let mut calls = Vec::new();
    for bad in ["", ".", "..", "a/b", "%2e%2e"] {
        for object in [map(bad), json!({"metadata": {"name": "a", "namespace": bad}})] {
            calls.extend(["delete", "patch", "apply", "update"].map(|method| write(method, object.clone())));
            calls.push(json!({"get": object}));
        }
        calls.push(json!({"write": {"method": "patch", "object": map("a"), "subresource": bad}}));
    }
    calls.push(json!({"write": {"method": "apply", "object": map("another"), "name": "a"}}));
    calls.push(write("create", json!({"metadata": {"name": "a", "namespace": "default"}})));

    let run = stage.perform("a", calls.iter().map(|call| json!({"try": [call]})).collect()).await?;
    for (position, call) in calls.iter().enumerate() {
        let kind = if position + 1 == calls.len() { "NotGranted" } else { "BadRequest" };
        matches(&run["results"][position], &json!({"kind": kind, "code": 0})).with_context(|| call.to_string())?;
    }
    let sent = stage.proxy.requests().matching(|request| request.user_agent.contains("plugin/"));
    assert!(sent.is_empty(), "{sent}");
    Ok(())
}

#[tokio::test]
async fn a_legal_name_with_the_punctuation_of_a_url_reaches_just_its_own_object() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let [prefix, odd] = ["a:b", "a:b?c#d"].map(|it| stage.cluster.named("rbac.authorization.k8s.io/v1", "Role", it));
    let bystander = stage.cluster.apply(&prefix).await?;

    let run =
        stage.perform("a", json!([write("apply", odd.clone()), {"get": odd}, "deleteFound", {"get": odd}])).await?;
    let uid = &run["results"][0];
    assert_eq!(run["results"], json!([uid, uid, true, null]));
    assert_eq!(stage.cluster.list(&prefix).await?, [bystander]);
    Ok(())
}
