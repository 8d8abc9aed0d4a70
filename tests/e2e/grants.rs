//! What a plugin may reach: its request, the operator's `allow`, and its service account.

use std::time::Duration;

use bulkhead_control_plane::{Port, kubeconfig};

use crate::guests::stage::*;
use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[tokio::test]
async fn each_import_refuses_what_was_not_requested_and_names_the_rule() -> Result<()> {
    let stage = Stage::start(json!({})).await;
    let here = stage.namespace();
    let registry = Port::reserve()?;
    let registry = registry.address().to_string();
    let calls = [("get", "get"), ("update", "update"), ("patch", "patch"), ("apply", "patch"), ("delete", "delete")];
    for (call, verb) in calls {
        let rule =
            format!(r#"resources: ["secrets"], verbs: ["{verb}"], resourceNames: ["a"], namespaces: ["{here}"]"#);
        let refusal =
            format!(r#"plugin rogue may not {verb} secrets {here}/a: it must request {{apiGroups: [""], {rule}}}"#);
        assert_eq!(stage.ask("rogue", on_secret(call, &here, "a")).await, format!("NotGranted: {refusal}"));
    }
    let attempt = |attempt| json!({"attempt": attempt});
    for (deed, refusal) in [
        (on_secret("list", &here, ""), format!("list secrets in {here}")),
        (on_secret("create", &here, "a"), format!("create secrets in {here}")),
        (on_secret("addWatch", &here, ""), format!("list secrets in {here}")),
        (on_secret("event", &here, "a"), format!("create events in {here}")),
        (attempt(json!({"call": "list", "kind": "ConfigMap"})), "list configmaps: ".into()),
        (attempt(json!({"call": "getVerbosity"})), "use the log level".into()),
        (attempt(json!({"call": "setVerbosity"})), "use the log level".into()),
        (attempt(json!({"call": "image", "of": format!("{registry}/a:1")})), format!("read images from {registry}")),
    ] {
        assert_has(&stage.ask("rogue", deed).await, &[&format!("NotGranted: plugin rogue may not {refusal}")]);
    }
    for call in ["enqueue", "metric"] {
        let result = stage.ask("rogue", attempt(json!({"call": call, "name": "a", "of": "bulkhead_plugin_up"}))).await;
        assert_has(&result, &["BadRequest: the plugin ", " no "]);
    }

    assert_eq!(stage.metric("bulkhead_plugin_refusals_total", "rogue").await?, 13.0);
    let sent = stage.cluster.requests().matching(|request| ["secrets", "events"].contains(&&*request.resource));
    assert!(sent.is_empty(), "{sent}");
    Ok(())
}

#[tokio::test]
async fn a_narrow_grant_cannot_be_stretched() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    let registry = Port::reserve()?;
    let elsewhere = format!("{here}-elsewhere");
    let registry = registry.address().to_string();
    for (namespace, name) in [(&here, "mine"), (&here, "theirs"), (&elsewhere, "mine")] {
        stage.secret(namespace, name, 8).await;
    }
    let mut mine = rule(&here, "secrets", &["get", "list", "patch"]);
    mine["resourceNames"] = json!(["mine"]);
    let by_name = json!({"resources": ["*"], "verbs": ["get"], "resourceNames": [here]});
    stage.install("rogue", json!({"config": {"rules": [mine, by_name], "registries": [registry]}})).host.start().await;

    let with = |mut deed: Value, field: &str, value: &str| {
        deed["attempt"][field] = value.into();
        deed
    };
    let below =
        |kind, subresource| with(with(on_secret("get", &here, &here), "kind", kind), "subresource", subresource);
    for (deed, result) in [
        (on_secret("get", &here, "mine"), "got {"),
        (on_secret("listByName", &here, "mine"), "got {"),
        (on_secret("get", &here, "theirs"), "NotGranted"),
        (on_secret("get", &elsewhere, "mine"), "NotGranted"),
        (on_secret("list", &here, ""), "NotGranted"),
        (on_secret("listByName", &here, "theirs"), "NotGranted"),
        (on_secret("apply", &here, "mine"), "may not create"),
        (on_secret("get", &here, "mine/../theirs"), "BadRequest"),
        (on_secret("get", &format!("{here}/../{elsewhere}"), "mine"), "BadRequest"),
        (with(on_secret("get", &here, "mine"), "subresource", "../theirs"), "BadRequest"),
        (with(on_secret("imageWithSecret", &here, "theirs"), "of", &format!("{registry}/a:1")), "may not get secrets"),
        (below("Namespace", "secrets"), "no plugin may"),
        (below("Pod", "exec"), "no plugin may"),
    ] {
        let answer = stage.ask("rogue", deed.clone()).await;
        assert!(answer.contains(result), "{deed}: {answer}");
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_that_another_plugin_fills_is_closed_to_one_without_the_grant() {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    stage.secret(&here, "a", 8).await;
    let reader = json!({"secretsIn": [here], "rules": [rule(&here, "secrets", &["list", "watch"])]});
    stage.install("reader", json!({"config": reader})).install("rogue", json!({}));
    stage.install("declarer", json!({"config": {"secretsIn": [here]}})).host.start().await;
    stage.order("declarer", "never", &on_secret("cacheGet", &here, "a")).await;

    assert_has(&stage.ask("rogue", on_secret("addWatch", &here, "")).await, &["NotGranted"]);
    for call in ["cacheGet", "cacheList", "cacheIndex"] {
        assert_has(&stage.ask("reader", on_secret(call, &here, "a")).await, &["got {", r#""name":"a""#]);
        assert_has(&stage.ask("rogue", on_secret(call, &here, "a")).await, &[r#"has no watch "secrets""#]);
    }
    stage.host.expect_log(&["waiting for a watch", "plugin declarer may not list secrets"]).await;
    assert!(!stage.host.log().contains(r#"obeying plugin="declarer""#));
}

#[tokio::test]
async fn allow_refuses_a_wider_request_and_gives_no_more_than_was_requested() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    let allow = json!({"rules": [rule(&here, "configmaps", &["*"]), rule(&here, "secrets", &["get"])]});
    let wider = json!({"rules": [rule(&here, "secrets", &["get", "delete"])], "registries": ["registry.example"]});
    stage.install("modest", json!({"allow": allow})).install("greedy", json!({"config": wider, "allow": allow}));
    stage.install("unbounded", json!({})).host.args(["--require-grants"]).start().await;

    let excess = [r#"[\"secrets\"], verbs: [\"delete\"]"#, r#"oci: [\"registry.example\"]"#];
    assert_has(&stage.host.expect_log(&["plugin refused", "greedy.yaml", "more than `allow` gives"]).await, &excess);
    stage.host.expect_log(&["plugin refused", "unbounded.yaml", "--require-grants wants an `allow`"]).await;
    for (plugin, up) in [("modest", 1.0), ("greedy", 0.0), ("unbounded", 0.0)] {
        assert_eq!(stage.metric("bulkhead_plugin_up", plugin).await?, up);
    }
    assert_has(&stage.ask("modest", on_secret("get", &here, "a")).await, &["NotGranted"]);
    Ok(())
}

/// A plugin that requests Secrets and runs as the account `tenant`, which may answer orders and do nothing else.
async fn tenant() -> Result<Stage> {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    stage.secret(&here, "a", 8).await;
    bind(&stage, "configmaps", &["list", "watch", "patch"]).await?;
    let config = json!({"rules": [rule(&here, "secrets", &["get", "list", "watch"])]});
    stage.install("rogue", json!({"config": config, "serviceAccount": format!("{here}/tenant")})).host.start().await;
    Ok(stage)
}

async fn bind(stage: &Stage, resource: &str, verbs: &[&str]) -> Result<()> {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": verbs}]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": resource},
        "subjects": [{"kind": "ServiceAccount", "namespace": stage.namespace(), "name": "tenant"}],
    });
    stage.cluster.apply(&stage.cluster.object(RBAC, "Role", resource, rules)).await?;
    stage.cluster.apply(&stage.cluster.object(RBAC, "RoleBinding", resource, binding)).await.map(drop)
}

/// Repeats a call on the Secret until its result has this text.
async fn expect_result(stage: &Stage, call: &str, wanted: &str) {
    within(Duration::from_secs(180), "the result is as expected", async || {
        stage.order("rogue", "again", &json!({"say": "next"})).await;
        stage.expect_answer("again", json!({"result": "next"})).await;
        let deed = on_secret(call, &stage.namespace(), "a");
        stage.order("rogue", "again", &deed).await;
        let result = stage.expect_answer("again", json!({"deed": deed.to_string()})).await;
        ensure!(result.contains(wanted), "it is {result}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_service_accounts_rbac_governs_the_plugins_requests_and_its_caches() -> Result<()> {
    let stage = tenant().await?;
    let user = format!("system:serviceaccount:{}:tenant", stage.namespace());
    expect_result(&stage, "get", &format!(r#"Forbidden: secrets "a" is forbidden: User "{user}""#)).await;
    expect_result(&stage, "addWatch", &format!("Forbidden: {user} may not list secrets")).await;
    expect_result(&stage, "cacheGet", "bind it to a role with").await;

    bind(&stage, "secrets", &["get", "list", "watch"]).await?;
    expect_result(&stage, "get", "got {").await;
    expect_result(&stage, "cacheGet", "got {").await;
    let requests = stage.cluster.requests().matching(|request| ["secrets", "configmaps"].contains(&&*request.resource));
    for request in requests.iter() {
        // Such quick orders look like a fight, for which the host lists the one object in the plugin's name.
        let is_inspection = request.query("fieldSelector").as_deref() == Some("metadata.name=again");
        let is_own = is_inspection || !matches!(&*request.verb, "list" | "watch");
        let named = (request.impersonated == user, request.user_agent.ends_with(" plugin/rogue"));
        assert_eq!(named, (is_own, is_own), "{request:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "waits a minute for the next access review"]
async fn a_cache_closes_once_the_service_account_has_lost_its_right() -> Result<()> {
    let stage = tenant().await?;
    bind(&stage, "secrets", &["list", "watch"]).await?;
    expect_result(&stage, "addWatch", "got true").await;
    expect_result(&stage, "cacheGet", "got {").await;
    bind(&stage, "secrets", &["list"]).await?;
    expect_result(&stage, "cacheGet", "may not watch secrets").await;
    Ok(())
}

#[tokio::test]
async fn a_service_account_never_gains_the_groups_that_the_kubeconfig_impersonates() -> Result<()> {
    let mut stage = Stage::new().await;
    let folder = Scratch::new("kubeconfig")?;
    let user = json!({"tokenFile": stage.cluster.token_file(), "as": "operator", "as-groups": ["system:masters"]});
    let plane = stage.cluster.plane();
    let file = folder.write("kubeconfig", kubeconfig(&plane.url(), &plane.certificate_pem(), &user))?;
    stage.install("rogue", json!({"serviceAccount": "any/tenant"})).host.env("BULKHEAD_KUBECONFIG", file).start().await;
    stage
        .host
        .expect_log(&["plugin refused", "serviceAccount cannot be used with a kubeconfig that impersonates"])
        .await;
    Ok(())
}
