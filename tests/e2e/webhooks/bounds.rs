//! Neither a confined plugin nor the author of a `Plugin` gains anything through a webhook.

use super::stage::*;
use crate::fleet::stage::{apply_all, expect_ready, install_definition, manifests, patch_spec, push};
use crate::guests::stage::assert_has;
use crate::support::*;

/// What the API server says to a dry run of an object that has the test's label and tells the doorman what to do.
async fn attempt(cluster: &Cluster, mut object: Value, order: &str) -> Result<Reply> {
    object["metadata"]["labels"] = json!({cluster.namespace(): ""});
    object["metadata"]["annotations"] = json!({"do": order});
    create(cluster, &object, "?dryRun=All").await
}

async fn expect_answer(cluster: &Cluster, object: &Value, status: u16) {
    eventually("a write that the doorman would deny is answered so", async || {
        let reply = attempt(cluster, object.clone(), "deny").await?;
        ensure!(reply.status == status, "it is answered with {}", reply.body);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_confined_plugin_reviews_and_reads_only_in_its_namespaces() -> Result<()> {
    let cluster = Cluster::shared().await;
    let inside = Cluster::shared().await;
    let rbac = "rbac.authorization.k8s.io";
    let resources = json!([["*", "*"], [rbac, "clusterroles"], ["", "secrets"], [group(&cluster), "things"]]);
    let webhook = json!({"name": "all", "label": cluster.namespace(), "resources": resources, "secretsIn": "*"});
    let mut settings = doorman(&cluster, json!([webhook]));
    let secrets = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]});
    settings["allow"] = json!({"rules": [secrets], "webhooks": [allowed("*", "*")]});
    settings["namespaces"] = json!([inside.namespace()]);
    let mut replica = start_doorman(&cluster, settings.clone()).await?;
    let things = format!("{}/v1", group(&cluster));
    let roles = format!("{rbac}/v1");

    for (api_version, kind, namespace, status) in [
        ("v1", "ConfigMap", inside.namespace(), 422),
        (&things, "Thing", inside.namespace(), 422),
        (&roles, "ClusterRole", "", 422),
        ("v1", "ConfigMap", "default", 201),
        (&things, "Thing", "default", 201),
        ("v1", "Namespace", "", 201),
    ] {
        expect_answer(&cluster, &named(api_version, kind, namespace, "any"), status).await;
    }
    let reply = attempt(&cluster, inside.named(&things, "Thing", "any"), "read next door").await?;
    assert_has(refusal(&reply, 403), &["its settings have only namespaces"]);
    let outside = cluster.requests().matching(|it| it.resource == "secrets" && it.namespace.is_empty());
    assert!(outside.is_empty(), "{outside}");

    // To call a namespaced kind cluster-scoped gains nothing.
    settings["clusterScoped"] = json!([format!("things.{}", group(&cluster))]);
    replica.host.settings("doorman", settings.clone());
    let mut registered = configuration(&cluster, "Validating");
    registered["webhooks"] = json!([{"rules": [{"resources": ["things"], "scope": "Cluster"}]}]);
    cluster.expect(&registered).await;

    settings["allow"]["webhooks"][0]["namespaces"] = json!(["default"]);
    replica.host.settings("doorman", settings);
    replica.host.expect_log(&["plugin refused", "leave it no request to review"]).await;
    Ok(())
}

#[tokio::test]
async fn a_plugin_object_gets_only_the_webhooks_that_its_account_is_worth() -> Result<()> {
    let cluster = Cluster::shared().await;
    let inside = Cluster::shared().await;
    let registry = Registry::start().await;
    install_definition(&cluster).await?;
    let source = push(&component("doorman"), registry.address(), "doorman:1").await?;
    let webhook = json!({"name": "check", "label": cluster.namespace(), "resources": [["", "secrets"]]});
    let mut settings = doorman(&cluster, json!([webhook]));
    settings["allow"] = json!({"webhooks": [allowed("", "secrets")]});
    settings["namespaces"] = json!([inside.namespace()]);
    let (roles, rest): (Vec<_>, Vec<_>) = (manifests(&cluster, &source, "doorman", &settings).await?.into_iter())
        .partition(|it| it["kind"] == "Role" && it["rules"][0]["verbs"] == json!(["validate"]));
    matches(&json!(roles), &json!([{"metadata": {"namespace": inside.namespace()}}]))?;
    apply_all(&cluster, &rest).await?;
    let mut replica = Replica::new(&cluster, None);
    replica.host.args(["--plugin-namespace", cluster.namespace()]).start().await;
    let [within, beyond] = [inside.namespace(), "default"].map(|namespace| named("v1", "Secret", namespace, "any"));

    expect_ready(&cluster, "doorman", "MissingRights", &["validate", "secrets"]).await;
    assert_eq!(replica.status().await?["plugins"][0]["webhooks"], json!([]));
    expect_answer(&cluster, &within, 201).await;
    apply_all(&cluster, &roles).await?;
    expect_answer(&cluster, &within, 422).await;

    // Its author widens it, also for the old version beside a new one that does not load.
    patch_spec(&cluster, "doorman", json!({"namespaces": null, "config": {"webhooks": null}})).await?;
    expect_validators(&cluster, &[]).await;
    expect_answer(&cluster, &beyond, 201).await;
    let ever = cluster.requests().writes().matching(|it| it.resource == "validatingwebhookconfigurations");
    assert_eq!(ever.len(), 2, "{ever}");
    Ok(())
}

#[tokio::test]
async fn a_failure_quotes_no_secret_that_the_webhook_was_given() -> Result<()> {
    let cluster = Cluster::shared().await;
    let elsewhere = Cluster::shared().await;
    let secret = elsewhere.object("v1", "Secret", "cached", json!({"data": {"password": "aHVudGVyMg=="}}));
    elsewhere.apply(&secret).await?;
    let webhook = json!({
        "name": "check",
        "label": cluster.namespace(),
        "resources": [["", "secrets"], ["", "configmaps"]],
        "secretsIn": elsewhere.namespace(),
    });
    let mut settings = doorman(&cluster, json!([webhook]));
    let secrets = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]});
    settings["allow"] = json!({"rules": [secrets], "webhooks": [allowed("", "*")]});
    settings["allow"]["webhooks"][0]["failurePolicy"] = "Fail".into();
    let replica = start_doorman(&cluster, settings).await?;

    for (object, order) in
        [(secret, "quote itself"), (elsewhere.named("v1", "ConfigMap", "cached"), "quote its secret")]
    {
        let reply = attempt(&cluster, object, order).await?;
        assert_has(refusal(&reply, 500), &["data.password of a Secret"]);
    }
    ensure!(!format!("{}{}", replica.host.log(), replica.status().await?).contains("aHVudGVyMg"));
    Ok(())
}
