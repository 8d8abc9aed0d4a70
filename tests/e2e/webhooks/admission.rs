//! What validators and mutators see, and what comes of their answers.

use http::Method;

use super::stage::*;
use crate::guests::stage::assert_has;
use crate::support::*;

#[tokio::test]
async fn a_mutator_patches_what_it_changed_and_nothing_else() -> Result<()> {
    let cluster = Cluster::shared().await;
    let replica = start_doorman(&cluster, doorman(&cluster, json!([{"name": "change", "mutates": true}]))).await?;
    let spec = |image| {
        let app = json!({"name": "app", "image": image, "none": null, "big": 9_007_199_254_740_993_u64});
        json!({"containers": [{"name": "side", "image": "a", "env": []}, app], "obsolete": "x", "unknown": {"a": 1}})
    };
    let with = |order, spec| {
        let mut object = thing(&cluster, order, order);
        object["spec"] = spec;
        object
    };
    let patch_of = async |object: &Value| {
        let resource = json!({"group": group(&cluster), "version": "v1", "resource": "things"});
        let request = json!({"uid": "u", "operation": "CREATE", "kind": {}, "resource": resource, "object": object});
        let review =
            replica.post("/doorman/mutate/change", json!({"request": request}).to_string()).await?.success()?;
        matches(&review, &json!({"response": {"uid": "u", "allowed": true}}))?;
        anyhow::Ok(serde_json::from_str::<Value>(&decoded(&review["response"]["patch"])).unwrap_or_default())
    };

    let changed = create(&cluster, &with("change", spec("a")), "").await?.success()?;
    assert_eq!(changed["spec"], spec("changed"));
    let right = json!([
        {"op": "add", "path": "/metadata/labels", "value": {"changed": "yes"}},
        {"op": "replace", "path": "/spec/containers/1/image", "value": "changed"},
    ]);
    assert_eq!(patch_of(&with("change", spec("a"))).await?, right);
    assert_eq!(patch_of(&changed).await?, Value::Null);

    let removal = with("remove", json!({"obsolete": "x", "probe": {"period": 1, "path": "/"}, "unknown": 1}));
    assert_eq!(create(&cluster, &removal, "").await?.success()?["spec"], json!({"unknown": 1}));

    let untouched = create(&cluster, &thing(&cluster, "untouched", ""), "").await?.success()?;
    assert_eq!([untouched.get("spec"), untouched.get("status")], [None, None]);

    let unreadable = create(&cluster, &with("wrong", json!({"obsolete": ["hunter2"]})), "").await?;
    assert_has(refusal(&unreadable, 422), &["spec.obsolete: expected a string"]);
    Ok(())
}

#[tokio::test]
async fn a_validator_sees_the_whole_request_and_can_do_nothing_but_answer() -> Result<()> {
    let cluster = Cluster::shared().await;
    let resources = json!([[group(&cluster), "things"], [group(&cluster), "things/scale"]]);
    let replica =
        start_doorman(&cluster, doorman(&cluster, json!([{"name": "check", "resources": resources}]))).await?;
    let facts = |reply: Reply| -> Result<Value> {
        Ok(serde_json::from_str(refusal(&reply, 403).split_once("denied the request: ").context("no denial")?.1)?)
    };

    let mut unnamed = thing(&cluster, "", "tell");
    unnamed["metadata"]["generateName"] = "some-".into();
    let told = facts(create(&cluster, &unnamed, "?dryRun=All").await?)?;
    matches(&told, &json!({"user": "admin", "dryRun": true, "old": null, "options": "CreateOptions"}))?;

    let mut large = thing(&cluster, "large", "tell on delete");
    large["spec"] = json!({"replicas": 1, "text": "x".repeat(1_400_000)});
    create(&cluster, &large, "").await?.success()?;
    let path = cluster.path(&large).await?;
    let told = facts(cluster.request(Method::PATCH, &path, Some(&thing(&cluster, "large", "tell"))).await?)?;
    matches(&told, &json!({"operation": "Operation::Update", "size": 1_400_000, "old": {"size": 1_400_000}}))?;
    let told = facts(cluster.request(Method::DELETE, &path, None).await?)?;
    matches(&told, &json!({"operation": "Operation::Delete", "name": "large", "kind": "Thing", "dryRun": false}))?;
    let scale = json!({"spec": {"replicas": 2}});
    let told = facts(cluster.request(Method::PATCH, &format!("{path}/scale"), Some(&scale)).await?)?;
    matches(&told, &json!({"kind": "Scale", "subresource": "scale"}))?;

    let denied = create(&cluster, &thing(&cluster, "denied", "deny"), "").await?;
    assert_has(refusal(&denied, 422), &[r#"Thing "denied" is invalid: spec.a: check says no, spec.b: nor this"#]);
    assert_eq!(denied.body["details"]["causes"][1]["field"], "spec.b");
    let enqueued = create(&cluster, &thing(&cluster, "enqueued", "enqueue"), "").await?;
    assert_has(refusal(&enqueued, 403), &["queue.enqueue is not available during a review"]);
    let folder = Scratch::new("warned")?;
    let file = folder.write("thing.json", thing(&cluster, "warned", "warn").to_string())?;
    let (_, warnings) = failure_of(cluster.kubectl().args(["create", "--warnings-as-errors", "-f"]).arg(file)).await?;
    assert_has(&warnings, &["Warning: mind the step"]);

    let labels = [("webhook", "/doorman/validate/check")];
    let metrics = replica.host.metrics().await?;
    assert_eq!(metrics.sum("controller_runtime_webhook_requests_total", &labels)?, 8.0);
    assert_eq!(metrics.sum("controller_runtime_webhook_latency_seconds_count", &labels)?, 8.0);
    assert_eq!(metrics.sum("controller_runtime_webhook_requests_in_flight", &labels)?, 0.0);
    let status =
        json!({"name": "check", "type": "validator", "waiting": null, "reviews": 8, "denials": 6, "failures": 0});
    matches(&replica.status().await?["plugins"][0]["webhooks"][0], &status)?;
    ensure!(!replica.host.log().contains("says no"), "a denial is in the log");
    Ok(())
}

#[tokio::test]
async fn an_object_that_has_become_invalid_can_still_lose_its_finalizer() -> Result<()> {
    let cluster = Cluster::shared().await;
    let webhooks = json!([{"name": "check", "secretsIn": cluster.namespace()}]);
    let secret = cluster.named("v1", "Secret", "held");
    cluster.apply(&secret).await?;
    let _replica = start_doorman(&cluster, doorman(&cluster, webhooks)).await?;
    let mut held = thing(&cluster, "held", "need a secret");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    create(&cluster, &held, "").await?.success()?;
    cluster.delete(&held).await?;

    cluster.delete(&secret).await?;
    let path = cluster.path(&held).await?;
    let with_an_edit = json!({"metadata": {"finalizers": null}, "spec": {"more": true}});
    eventually("another edit is denied", async || {
        let reply = cluster.request(Method::PATCH, &format!("{path}?dryRun=All"), Some(&with_an_edit)).await?;
        ensure!(reply.status == 403, "it is answered with {}", reply.body);
        Ok(())
    })
    .await;
    cluster.request(Method::PATCH, &path, Some(&json!({"metadata": {"finalizers": null}}))).await?.success()?;
    cluster.expect_absent(&held).await;
    Ok(())
}

#[tokio::test]
async fn a_request_that_is_no_review_is_refused_and_the_next_is_answered() -> Result<()> {
    let cluster = Cluster::shared().await;
    let replica = start_doorman(&cluster, doorman(&cluster, json!([{"name": "check"}]))).await?;
    let deep = format!(r#"{{"request": {}"#, "[".repeat(100_000));
    for (path, body, status) in [
        ("/doorman/validate/other", "{}".into(), 404),
        ("/", "{}".into(), 404),
        ("/doorman/validate/check", String::new(), 400),
        ("/doorman/validate/check", r#"{"request": null}"#.into(), 400),
        ("/doorman/validate/check", deep, 400),
    ] {
        assert_eq!(replica.post(path, body).await?.status, status, "{path}");
    }
    // The host may close the connection before the client has sent it all.
    _ = replica.post("/doorman/validate/check", " ".repeat(8 << 20)).await;
    replica.expect_status("the review is over 7 MiB").await;
    refusal(&create(&cluster, &thing(&cluster, "denied", "deny"), "").await?, 422);
    Ok(())
}
