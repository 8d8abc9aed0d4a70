//! Finding out why an object is stuck, or being told.

use super::*;

const PASSWORD: &str = "hunter2-canary";
const STORED_PASSWORD: &str = "aHVudGVyMi1jYW5hcnk=";

fn secret(name: &str) -> Value {
    json!({"kind": "Secret", "metadata": {"name": name}})
}

#[tokio::test]
async fn among_a_thousand_objects_one_explain_names_what_holds_up_each_of_four() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.cluster.namespace().to_owned();
    let further = [rule("", "secrets", &["list", "watch"]), rule("", "events", &["create"])];
    stage.cluster.grant(&[puppet_rules(), further.into()].concat()).await;
    let mut script = controller(json!({"quiet": true}));
    script["watches"].as_array_mut().context("no watches")?.push(json!({"kind": "Secret"}));
    stage.script([script]);
    stage.apply_all((0..996).map(|number| stage.puppet(&format!("fine-{number}"), json!({})))).await?;
    let account = json!({"kind": "ServiceAccount", "metadata": {"name": "$name"}});
    stage.set("bad-spec", json!({})).await?;
    stage.set("no-right", json!({"steps": [{"write": {"method": "create", "object": account}}]})).await?;
    stage
        .set("no-secret", json!({"steps": [{"read": secret("token")}, {"ifAbsent": [{"fail": "not ready"}]}]}))
        .await?;
    stage.set("fought", json!({"value": "ours", "steps": [{"ensure": child()}]})).await?;
    stage.start().await;
    let runs = eventually("every key has run", async || {
        let runs = stage.host.metrics().await?.sum("controller_runtime_reconcile_total", &[("result", "success")])?;
        (runs >= 998.0).then_some(()).with_context(|| format!("{runs} have"))
    });
    runs.await;
    patch_as(&stage.cluster, "ana", &stage.puppet("bad-spec", json!({"steps": [{"sipn": 1}]}))).await?;

    let fight =
        format!("bulkhead/puppet/main and rival keep undoing each other in ConfigMap {here}/fought, over .data.value");
    let parts = [fight.as_str(), "(slowed)"];
    beside_rival(&stage, "rival", "fought", expect_explained(&stage, "puppet/fought", &parts)).await?;
    expect_explained(&stage, "cm/fought", &[&fight, "The object belongs to this key"]).await;
    let parts = ["unknown variant `sipn`", "waits for a change", "bad-spec was changed", "by ana"];
    expect_explained(&stage, "Puppet/bad-spec", &parts).await;
    let parts =
        [r#"cannot create resource "serviceaccounts""#, &format!("ServiceAccount {here}/no-right"), "times in a row"];
    expect_explained(&stage, "puppets.test.bulkhead.dev/no-right", &parts).await;
    let missing = format!("did not find Secret {here}/token");
    expect_explained(&stage, "puppets/no-secret", &[&missing, "token, which does not exist", "(retrying)"]).await;
    expect_explained(&stage, "secret/token", &["concerns 1 key", "/no-secret", "has read or written"]).await;
    expect_explained(&stage, "serviceaccount/no-right", &["has read or written"]).await;
    expect_explained(&stage, "puppet/fine-0", &["(at rest)", "as its controller started (done"]).await;
    expect_explained(
        &stage,
        "secret/fine-0",
        &["concerns no key", "is not among them", &format!("Puppet {here}/fine-0")],
    )
    .await;

    let puppet = |name| stage.cluster.named(PUPPETS, "Puppet", name);
    for (name, cause) in [("bad-spec", "sipn"), ("no-right", "serviceaccounts"), ("no-secret", "not ready")] {
        let message = expect_warning(&stage.cluster, "ReconcileFailing", &puppet(name)).await;
        assert!(message.starts_with("puppet/main has failed") && message.contains(cause), "{message}");
    }
    for object in [puppet("fought"), stage.map("fought", json!({}))] {
        assert_eq!(expect_warning(&stage.cluster, "Fight", &object).await, fight);
    }
    assert_eq!(stage.cluster.list(&stage.cluster.named("v1", "Event", "")).await?.len(), 5);
    stage.check_metric("bulkhead_failing_keys", &[("controller", "puppet/main")], 3).await?;

    stage
        .cluster
        .apply(&stage.cluster.object("v1", "Secret", "token", json!({"data": {"key": STORED_PASSWORD}})))
        .await?;
    expect_explained(&stage, "puppet/no-secret", &["(at rest)", "token was added by"]).await;
    stage.check_metric("bulkhead_failing_keys", &[], 2).await
}

#[tokio::test]
async fn a_secrets_value_that_a_plugin_quotes_is_shown_nowhere() -> Result<()> {
    let mut stage = Stage::new().await;
    stage
        .cluster
        .apply(&stage.cluster.object("v1", "Secret", "login", json!({"data": {"key": STORED_PASSWORD}})))
        .await?;
    let steps = json!([{"get": secret("login")}, {"giveUp": format!("{PASSWORD} ({STORED_PASSWORD}) is too short")}]);
    stage.script([controller(json!({"quiet": true, "steps": steps}))]);
    let puppet = stage.set("a", json!({})).await?;
    stage.start().await;
    for told in [
        expect_explained(&stage, "secret/login", &["is too short"]).await,
        expect_warning(&stage.cluster, "ReconcileFailing", &puppet).await,
        stage.host.get("/").await?.1,
        stage.host.log(),
    ] {
        assert!(
            told.contains("data.key of a Secret") && !told.contains(PASSWORD) && !told.contains(STORED_PASSWORD),
            "{told}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_keeps_a_key_from_running_at_all_is_named() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.cluster.grant(&[rule("", "configmaps", &["*"]), rule("", "secrets", &["get"])]).await;
    stage.script([controller(json!({"steps": [crate::faults::stage::gate()]}))]);
    stage.set("a", json!({})).await?;
    let _gate = stage.close_gate();
    stage.host.start().await;
    expect_explained(&stage, "puppet/a", &["puppet/main cannot watch Puppet", "forbidden"]).await;

    stage.cluster.grant(&puppet_rules()).await;
    expect_explained(&stage, "puppet/a", &["(running)", "waits to get Secret"]).await;

    let mut settings = stage.settings([controller(json!({}))]);
    settings["paused"] = true.into();
    stage.host.settings("puppet", settings);
    expect_explained(&stage, "puppet/a", &["Its plugin is paused"]).await;
    let mut retry = command("retry", &stage, "puppet/a");
    assert!(
        failure_of(retry.env("KUBECONFIG", stage.cluster.plane().admin_kubeconfig())).await?.1.contains("is paused")
    );
    assert!(failure_of(&mut command("explain", &stage, "shop/puppet/a")).await?.1.contains("is not KIND/NAME"));
    Ok(())
}

#[tokio::test]
async fn a_conflict_is_a_warning_only_if_the_next_run_does_not_settle_it() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.script([controller(json!({"steps": [{"status": {"seen": "$value"}}]}))]);
    stage.start().await;
    for conflicts in [1, 2] {
        stage.proxy.inject_times(conflicts, Request::is_write, Fault::refuse(409, "Conflict"));
        stage.set("a", json!({"value": conflicts.to_string()})).await?;
        stage.expect_run("a", json!({"object": {"value": conflicts.to_string()}, "error": null})).await;
        assert_eq!(stage.host.log().matches("reconcile failed").count(), conflicts - 1);
    }
    Ok(())
}
