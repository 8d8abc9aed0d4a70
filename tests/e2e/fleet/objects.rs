//! One host and its `Plugin` objects.

use http::Method;

use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn a_spec_that_reaches_too_far_is_refused_by_name_and_keeps_no_host_unready() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    let good = stage.install("good", "a").await?;
    let misspelt = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"], "namespace": ["a"]}]});
    let cases = [
        ("serviceAccount", json!("bulkhead"), "is the host's own account"),
        ("serviceAccount", json!("kube-system/default"), "is not in the Plugin's own namespace"),
        ("pullSecret", json!("kube-system/login"), "is not in the Plugin's own namespace"),
        ("source", json!(format!("file://{}", component("puppet").display())), "must be oci://"),
        ("source", json!(stage.tagged("missing")), "404"),
        ("required", json!(true), "required: a Plugin cannot"),
        ("limits", json!({"memory": "100Gi"}), "limits.memory: a Plugin may have at most"),
        ("allow", misspelt, r#""allow.rules[0].namespace": did you mean "namespaces"?"#),
        ("namespace", json!(["a"]), r#"did you mean "namespaces"?"#),
        ("namespaces", Value::Null, "namespaces: it has no value"),
        ("config", json!({"controllers": [], "text": "x".repeat(70_000)}), "larger than 64 KiB"),
    ];
    let path = format!("/apis/{API_VERSION}/namespaces/{}/plugins?fieldValidation=Ignore", cluster.namespace());
    for (number, (key, value, _)) in cases.iter().enumerate() {
        let mut bad = good.clone();
        bad["metadata"]["name"] = format!("bad-{number}").into();
        bad["spec"][key] = value.clone();
        cluster.request(Method::POST, &path, Some(&bad)).await?.success()?;
    }

    let mut host = host(cluster);
    host.start().await;
    for (number, (_, _, words)) in cases.iter().enumerate() {
        let status = expect_ready(cluster, &format!("bad-{number}"), "Refused", &[words]).await;
        matches(&status, &json!({"state": "Refused", "digest": null}))?;
    }
    stage.expect_at_work("good", "a").await?;
    assert_eq!(cluster.requests().count("*", "secrets"), 0);
    Ok(())
}

#[tokio::test]
async fn missing_rights_are_named_for_each_account_and_it_starts_once_they_are_given() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    grant_only_what_a_host_of_objects_needs(cluster).await?;
    let mut host = host(cluster);
    host.start().await;

    let objects = stage.manifests("early", "a").await?;
    apply_all(cluster, &objects[objects.len() - 1..]).await?;
    let words = ["the host's account lacks [", "impersonate", "the plugin's account lacks [", "`bulkhead manifests`"];
    expect_ready(cluster, "early", "MissingRights", &words).await;
    apply_all(cluster, &objects).await?;
    expect_ready(cluster, "early", "Running", &[]).await;
    stage.expect_at_work("early", "a").await?;
    let writes = cluster.requests().writes().matching(|request| request.resource == "configmaps");
    assert!(!writes.is_empty() && writes.iter().all(|request| request.impersonated.ends_with(":early")), "{writes}");
    Ok(())
}

#[tokio::test]
async fn the_last_good_version_runs_on_even_after_a_restart_but_never_beyond_allow() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    let mut host = host(cluster);
    host.start().await;
    stage.install("other", "a").await?;
    stage.install("kept", "old").await?;
    expect_ready(cluster, "kept", "Running", &[]).await;

    patch_spec(cluster, "kept", json!({"source": stage.tagged("missing"), "config": stage.config("kept", "new")}))
        .await?;
    failure_of(cluster.kubectl().args(["wait", "--for=condition=Ready", "--timeout=1s", "plugin/kept"])).await?;
    let status = expect_ready(cluster, "kept", "Refused", &["puppet:missing", "404"]).await;
    matches(&status, &json!({"digest": digest_of(&stage.source), "wanted": {"source": stage.tagged("missing")}}))?;

    let greedy = stage.republish("2", "greedy").await?;
    patch_spec(cluster, "kept", json!({"source": stage.tagged("2"), "config": {"namespace": null}})).await?;
    let status = expect_ready(cluster, "kept", "Refused", &["requests more than `allow` gives"]).await;
    matches(&status, &json!({"digest": digest_of(&stage.source), "wanted": {"digest": greedy}}))?;
    assert_eq!(host.log().lines().filter(|it| it.contains("plugin loaded") && it.contains("other")).count(), 1);
    host.stop().await;
    host.start().await;
    stage.expect_at_work("kept", "old").await?;

    patch_spec(cluster, "kept", json!({"allow": {"rules": []}})).await?;
    for is_restarted in [false, true] {
        if is_restarted {
            host.stop().await;
            host.start().await;
        }
        matches(&expect_ready(cluster, "kept", "Refused", &[]).await, &json!({"digest": null}))?;
        eventually("no version runs", async || matches(&seen_by(&host, "kept").await?, &json!({"state": "refused"})))
            .await;
    }
    stage.expect_at_work("other", "a").await
}

#[tokio::test]
async fn the_folder_wins_a_name_and_the_object_gets_it_when_the_files_go() -> Result<()> {
    let stage = Stage::new().await?;
    let mut host = host(&stage.cluster);
    host.start().await;
    stage.install("both", "object").await?;
    stage.expect_at_work("both", "object").await?;

    host.configure("both", stage.config("both", "file")).install_as("both", "puppet");
    expect_ready(&stage.cluster, "both", "Refused", &["a plugin in the host's folder has this name"]).await;
    stage.expect_at_work("both", "file").await?;
    for file in ["both.wasm", "both.yaml"] {
        std::fs::remove_file(host.plugins().join(file))?;
    }
    expect_ready(&stage.cluster, "both", "Running", &[]).await;
    stage.expect_at_work("both", "object").await
}

#[tokio::test]
async fn a_failed_list_unloads_nothing_and_an_object_that_was_made_again_inherits_nothing() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    let proxy = Proxy::start(cluster).await;
    let mut host = host(cluster);
    host.through(&proxy).start().await;
    let mut plugin = stage.install("twice", "first").await?;
    expect_ready(cluster, "twice", "Running", &[]).await;

    proxy.expect_watch("plugins").await;
    let failing = proxy.inject(|request| request.resource == "plugins", Fault::refuse(500, "InternalError"));
    proxy.expire_watches(|request| request.resource == "plugins");
    failing.expect_hits(2).await;
    stage.expect_at_work("twice", "first").await?;
    cluster.delete(&plugin).await?;
    plugin["spec"]["source"] = stage.tagged("missing").into();
    cluster.apply(&plugin).await?;
    failing.clear();
    matches(&expect_ready(cluster, "twice", "Refused", &["404"]).await, &json!({"digest": null, "lastGood": null}))?;
    matches(&seen_by(&host, "twice").await?, &json!({"digest": "", "grant": []}))
}

#[tokio::test]
async fn an_object_that_is_being_deleted_stops_its_plugin_and_leaves_what_that_made() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    let mut host = host(cluster);
    host.start().await;
    let plugin = stage.install("gone", "a").await?;
    stage.expect_at_work("gone", "a").await?;

    cluster.delete(&cluster.named("v1", "ServiceAccount", "gone")).await?;
    let options = json!({"propagationPolicy": "Foreground"});
    cluster.request(Method::DELETE, &cluster.path(&plugin).await?, Some(&options)).await?.success()?;
    host.expect_log(&["plugin removed", "gone"]).await;
    // This control plane has no garbage collector, whose finalizer is the only one.
    cluster
        .expect(&cluster.object(
            API_VERSION,
            "Plugin",
            "gone",
            json!({"metadata": {"finalizers": ["foregroundDeletion"]}}),
        ))
        .await;
    cluster.expect(&cluster.object("v1", "ConfigMap", "gone", json!({"metadata": {"ownerReferences": null}}))).await;
    Ok(())
}

#[tokio::test]
async fn a_host_in_dry_run_says_so_and_writes_no_status() -> Result<()> {
    let stage = Stage::new().await?;
    stage.install("tried", "a").await?;
    patch_spec(&stage.cluster, "tried", json!({"source": stage.tagged("1")})).await?;
    let mut host = host(&stage.cluster);
    host.args(["--dry-run"]).start().await;
    host.expect_log(&["plugin loaded", "tried", "dry_run=true", digest_of(&stage.source)]).await;
    host.stop().await;
    assert_eq!(stage.cluster.requests().count("*", "plugins/status"), 0);
    Ok(())
}
