//! Webhooks that fail, hang or have to wait.

use super::stage::*;
use crate::guests::stage::assert_has;
use crate::support::*;

#[tokio::test]
async fn a_failure_is_no_verdict_and_is_logged_counted_and_recorded() -> Result<()> {
    let cluster = Cluster::shared().await;
    let recordings = Scratch::new("recordings")?;
    let hasty = json!({"name": "hasty", "label": "hasty", "timeoutSeconds": 3});
    let patient = json!({"name": "patient", "onlyIf": "!has(object.metadata.labels)"});
    let mut replica = with_doorman(&cluster, doorman(&cluster, json!([hasty, patient]))).await?;
    replica.host.env("BULKHEAD_RECORD", recordings.path()).start().await;

    let mut spinner = thing(&cluster, "spin", "spin");
    spinner["metadata"]["labels"] = json!({"hasty": ""});
    assert_has(refusal(&create(&cluster, &spinner, "").await?, 500), &["failed calling webhook"]);
    replica.host.expect_log(&["review failed", "hasty", "did not answer within"]).await;
    for (order, cause) in [("fail", "it cannot tell"), ("panic", "lost its nerve"), ("allocate", "limits.memory")] {
        let mut object = thing(&cluster, order, order);
        object["spec"] = json!({"password": "hunter2"});
        assert_has(refusal(&create(&cluster, &object, "").await?, 500), &["failed calling webhook", cause]);
        replica.host.expect_log(&["review failed", "patient", &format!("/{order}"), cause]).await;
    }
    create(&cluster, &thing(&cluster, "fine", ""), "").await?.success()?;
    assert_eq!(
        replica.host.metrics().await?.sum("controller_runtime_webhook_requests_total", &[("code", "500")])?,
        4.0
    );
    ensure!(!replica.host.log().contains("hunter2"), "a reviewed object is in the log");

    let line = replica.host.expect_log(&["recorded the failure in", "/fail\""]).await;
    let file = line.split_whitespace().find(|word| word.ends_with(".recording.json")).context("no file")?;
    let replayed = output_of(bulkhead().args(["replay", file]).arg(component("doorman"))).await?;
    assert_has(&replayed, &["doorman/patient", "The same calls and the same result: it cannot tell"]);
    Ok(())
}

#[tokio::test]
async fn a_reconcile_that_has_the_last_slot_gets_its_write_reviewed() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut settings = doorman(&cluster, json!([{"name": "change", "mutates": true}]));
    let mut replica = start_doorman(&cluster, settings.clone()).await?;
    settings["config"]["createsIn"] = cluster.namespace().into();
    settings["limits"] = json!({"concurrency": 1});
    replica.host.settings("doorman", settings);
    let mut created = thing(&cluster, "created", "change");
    created["metadata"]["labels"] = json!({"changed": "yes"});
    cluster.expect(&created).await;
    ensure!(!replica.host.log().contains("review failed"));
    Ok(())
}

#[tokio::test]
async fn a_validator_never_judges_by_a_cache_that_is_not_filled() -> Result<()> {
    let cluster = Cluster::shared().await;
    let proxy = Proxy::start(&cluster).await;
    let webhooks = json!([{"name": "check", "secretsIn": cluster.namespace(), "timeoutSeconds": 5}]);
    cluster.apply(&cluster.named("v1", "Secret", "needy")).await?;
    let mut replica = start_doorman(&cluster, doorman(&cluster, webhooks)).await?;
    replica.host.stop().await;

    let stalled = proxy.inject(|request| request.verb == "list" && request.resource == "secrets", Fault::Stall);
    replica.host.through(&proxy).args(["--request-timeout", "5"]).spawn();
    let needy = thing(&cluster, "needy", "need a secret");
    eventually("the validator says that it waits", async || {
        let reply = create(&cluster, &needy, "").await?;
        ensure!(refusal(&reply, 500).contains("cannot answer yet"), "{}", reply.body);
        Ok(())
    })
    .await;
    stalled.clear();
    replica.host.wait_until_ready().await;
    create(&cluster, &needy, "").await?.success().map(drop)
}

#[tokio::test]
async fn a_webhook_that_the_api_server_refuses_holds_up_no_other() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut replica = with_doorman(&cluster, doorman(&cluster, json!([{"name": "good"}]))).await?;
    let broken = doorman(&cluster, json!([{"name": "bad", "onlyIf": "this is no CEL"}]));
    replica.host.settings("Broken_one", broken).install_as("Broken_one", "doorman").start().await;
    expect_validators(&cluster, &["good"]).await;
    replica.expect_status("it is not registered, since the API server refuses it").await;
    Ok(())
}
