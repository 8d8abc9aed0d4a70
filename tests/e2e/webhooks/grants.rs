//! What a webhook may see, and what the host needs for it.

use http::Method;

use super::stage::*;
use crate::guests::stage::assert_has;
use crate::support::*;

#[tokio::test]
async fn a_webhook_on_another_kind_needs_an_allow_that_covers_it() -> Result<()> {
    let folder = Scratch::new("plugins")?;
    std::fs::copy(component("doorman"), folder.path().join("doorman.wasm"))?;
    let settle = |webhook: Value, allow: Value| {
        let mut settings = json!({"config": {"group": "a.example.com", "webhooks": [webhook]}});
        allow.as_object().iter().for_each(|_| settings["allow"] = allow.clone());
        folder.write("doorman.yaml", settings.to_string())
    };
    let check = || {
        let mut command = bulkhead();
        command.args(["check", "--plugins"]).arg(folder.path());
        command
    };
    let on = |group, resource, mutates| json!({"name": "w", "resources": [[group, resource]], "mutates": mutates});
    let reading = json!({"rules": [{"apiGroups": ["a.example.com"], "resources": ["things"], "verbs": ["get"]}]});
    let reporting =
        json!({"rules": [{"apiGroups": ["a.example.com"], "resources": ["things/status"], "verbs": ["patch"]}]});
    let any = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
    let pods = json!({"webhooks": [allowed("", "pods")]});
    for (webhook, allow, lacks) in [
        (on("", "secrets", false), Value::Null, r#"resources: ["secrets"]"#),
        (on("", "secrets", false), any, r#"resources: ["secrets"]"#),
        (on("", "pods", true), pods.clone(), "mutate: true"),
        (on("", "pods/ephemeralcontainers", false), pods.clone(), "pods/ephemeralcontainers"),
        (on("a.example.com", "things", false), reading, r#"resources: ["things"]"#),
        (on("a.example.com", "things", true), reporting.clone(), "mutate: true"),
        (
            on("coordination.k8s.io", "leases", false),
            json!({"webhooks": [allowed("*", "*")]}),
            "no webhook may match Leases",
        ),
    ] {
        settle(webhook, allow)?;
        assert_has(&failure_of(&mut check()).await?.0, &[lacks]);
    }
    for (webhook, allow) in [(on("", "pods", false), pods), (on("a.example.com", "things", false), reporting)] {
        settle(webhook, allow)?;
        output_of(&mut check()).await?;
    }

    // What the host would refuse is what an operator most needs to see.
    settle(on("rbac.authorization.k8s.io", "rolebindings", true), Value::Null)?;
    let shown = output_of(bulkhead().arg("inspect").arg(folder.path().join("doorman.wasm"))).await?;
    assert_has(&shown, &["mutates CREATE, UPDATE of rolebindings.rbac.authorization.k8s.io"]);
    let allow = shown.split("  allow:").nth(1).and_then(|rest| rest.split("\n\n").next()).context("no allow")?;
    settle(on("rbac.authorization.k8s.io", "rolebindings", true), bulkhead_yaml::documents(allow)?.remove(0))?;
    output_of(&mut check()).await.map(drop)
}

#[tokio::test]
async fn a_webhook_on_everything_spares_what_the_cluster_and_the_host_depend_on() -> Result<()> {
    let cluster = Cluster::shared().await;
    let elsewhere = Cluster::shared().await;
    // The label keeps it from the objects of other tests.
    let label = cluster.namespace();
    let resources = json!([["*", "*"], [group(&cluster), "things"]]);
    let mut settings = doorman(&cluster, json!([{"name": "all", "label": label, "resources": resources}]));
    settings["allow"] = json!({"webhooks": [allowed("*", "*")]});
    let mut replica = start_doorman(&cluster, settings.clone()).await?;
    let answer = async |api_version: &str, kind, namespace: &str, order: &str| {
        let mut object = named(api_version, kind, namespace, "any");
        object["metadata"]["labels"] = json!({label: "", "kubernetes.io/metadata.name": "kube-system"});
        object["metadata"]["annotations"] = json!({"do": order});
        anyhow::Ok(create(&cluster, &object, "?dryRun=All").await?.status.as_u16())
    };
    let things = format!("{}/v1", group(&cluster));

    assert_eq!(answer("v1", "ConfigMap", elsewhere.namespace(), "deny").await?, 422);
    assert_eq!(answer("rbac.authorization.k8s.io/v1", "ClusterRole", "", "deny").await?, 422);
    assert_eq!(answer("v1", "ConfigMap", elsewhere.namespace(), "spin").await?, 201);
    assert_eq!(answer("coordination.k8s.io/v1", "Lease", elsewhere.namespace(), "deny").await?, 201);
    for exempt in ["kube-system", cluster.namespace()] {
        assert_eq!(answer("v1", "Secret", exempt, "deny").await?, 201);
        assert_eq!(answer(&things, "Thing", exempt, "deny").await?, 422);
        assert_eq!(answer(&things, "Thing", exempt, "fail").await?, 500);
    }
    let crd = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("things.{}", group(&cluster)));
    let marked = json!({"metadata": {"labels": {label: ""}, "annotations": {"do": "deny"}}});
    cluster
        .request(Method::PATCH, &format!("{}?dryRun=All", cluster.path(&crd).await?), Some(&marked))
        .await?
        .success()?;
    let mut registered = configuration(&cluster, "Validating");
    registered["webhooks"] = json!([{"failurePolicy": "Ignore", "timeoutSeconds": 3}, {"failurePolicy": "Fail"}]);
    cluster.expect(&registered).await;

    settings["allow"]["webhooks"][0]["failurePolicy"] = "Fail".into();
    settings["allow"]["webhooks"][0]["namespaces"] = json!([elsewhere.namespace()]);
    replica.host.settings("doorman", settings);
    eventually("the operator's choice is in force", async || {
        ensure!(answer("v1", "ConfigMap", elsewhere.namespace(), "fail").await? == 500);
        Ok(())
    })
    .await;
    assert_eq!(answer("v1", "ConfigMap", "default", "deny").await?, 201);
    assert_eq!(answer("rbac.authorization.k8s.io/v1", "ClusterRole", "", "deny").await?, 201);
    Ok(())
}

#[tokio::test]
async fn a_host_that_serves_no_webhooks_refuses_the_plugin_and_one_in_dry_run_registers_nothing() -> Result<()> {
    let cluster = Cluster::shared().await;
    let settings = doorman(&cluster, json!([{"name": "check"}]));
    let mut plain = Host::new(&cluster);
    plain.settings("doorman", settings.clone()).install("doorman").start().await;
    plain.expect_log(&["plugin refused", "--webhook-listen"]).await;

    let mut replica = with_doorman(&cluster, settings).await?;
    replica.host.args(["--dry-run"]).start().await;
    replica.host.expect_log(&["plugin loaded"]).await;
    ensure!(cluster.get(&configuration(&cluster, "Validating")).await?.is_none());
    ensure!(cluster.get(&secret(&cluster)).await?.is_none());
    Ok(())
}
