//! A plugin that may do anything with Secrets does not reach one that holds its credential.

use super::server::Server;
use super::setup::*;
use crate::faults::stage::{PUPPETS, Stage};
use crate::support::*;
use crate::webhooks::stage::{create, doorman, expect_validators, refusal, start_doorman};

#[tokio::test]
async fn no_request_cache_index_or_trigger_tells_of_it() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    for name in ["login", "other"] {
        set_secret(&stage, name, json!({"token": "a"})).await?;
    }
    let puppets = json!({"apiVersion": PUPPETS, "kind": "Puppet", "keyBy": "object"});
    let script = json!({"watches": [puppets, {"kind": "Secret", "index": "data.token"}]});
    let mut settings = settings(&stage, script, json!([{"origin": server.origin, "credentials": [token(&stage)]}]));
    let of_secrets = json!({"name": "secrets", "watches": [{"kind": "Secret", "keyBy": "object"}]});
    settings["config"]["controllers"] = json!([settings["config"]["controllers"][0], of_secrets]);
    stage.host.settings("puppet", settings).start().await;
    stage.expect_runs("other", 1).await;

    let login = json!({"kind": "Secret", "metadata": {"name": "login"}});
    let lists =
        json!([{"list": {"watch": "Secret"}}, {"list": {"watch": "Secret", "index": "YQ=="}}, {"listLive": login}]);
    assert_eq!(stage.perform("lists", lists).await?["results"], json!([["other"], ["other"], ["other"]]));
    let write = |method| json!({"write": {"method": method, "object": login}});
    let keep = json!({"keep": {"object": login, "adopt": true}});
    let steps = [json!({"read": login}), json!({"get": login}), keep, write("create"), write("patch"), write("delete")];
    let run = stage.perform("named", steps.iter().map(|step| json!({"try": [step]})).collect()).await?;
    (0..steps.len()).for_each(|step| assert_fails(&run["results"][step], "NotGranted", "allow.http"));

    // The events of one watch come in order.
    for name in ["login", "other"] {
        set_secret(&stage, name, json!({"token": "b"})).await?;
    }
    stage.expect_run("lists", json!({"results": [["other"], [], ["other"]]})).await;
    stage.expect_runs("other", 2).await;
    stage.expect_idle().await;
    assert!(stage.runs("login").is_empty());
    Ok(())
}

#[tokio::test]
async fn a_webhook_is_not_asked_about_it_and_cannot_read_it() -> Result<()> {
    let server = Server::plain();
    let home = Cluster::shared().await;
    let ops = Cluster::shared().await;
    let namespace = ops.namespace();
    let resources = [["", "secrets"], ["", "configmaps"]];
    let mut settings = doorman(&home, json!([{"name": "w", "resources": resources, "secretsIn": namespace}]));
    settings["config"]["http"] = true.into();
    let token = json!({"name": "token", "secret": format!("{namespace}/login"), "key": "token", "header": "X-Token"});
    settings["allow"] = json!({
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
        "http": [{"origin": server.origin, "credentials": [token]}],
        "webhooks": [{
            "apiGroups": [""], "resources": ["secrets", "configmaps"], "operations": ["CREATE", "UPDATE", "DELETE"],
            "namespaces": [namespace], "failurePolicy": "Fail",
        }],
    });
    let _replica = start_doorman(&home, settings).await?;
    expect_validators(&home, &["w"]).await;
    let ordering =
        |kind, name, order| ops.object("v1", kind, name, json!({"metadata": {"annotations": {"do": order}}}));

    eventually("the webhook is asked about other Secrets", async || {
        let reply = create(&ops, &ordering("Secret", "other", "deny"), "?dryRun=All").await?;
        (reply.status == 422).then_some(()).context("it is not")
    })
    .await;
    create(&ops, &ordering("Secret", "login", "deny"), "").await?.success()?;
    let reply = create(&ops, &ordering("ConfigMap", "login", "need a secret"), "").await?;
    assert!(refusal(&reply, 500).contains("is kept from the plugin"), "{}", reply.body);
    Ok(())
}
