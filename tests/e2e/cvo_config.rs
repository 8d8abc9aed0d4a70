//! The `cvo-config` plugin.

use bulkhead_control_plane::read_manifests;

use crate::support::*;

const PLUGIN: &str = "cvo-config";
const CRDS: [&str; 3] = ["crds/clusterversionoperators.yaml", "crds/featuregates.yaml", "crds/clusterversions.yaml"];

/// The demo's cluster, in which the feature is on and the object asks for `Normal`.
async fn install_demo(cluster: &Cluster) -> Result<()> {
    let paths = CRDS.iter().chain([&PLUGIN]).map(|path| in_repository("demo").join(path));
    cluster.apply_manifests(&read_manifests(&Vec::from_iter(paths))?).await
}

fn operator(part: &str, fields: Value) -> Value {
    let mut operator = named("operator.openshift.io/v1alpha1", "ClusterVersionOperator", "", "cluster");
    operator[part] = fields;
    operator
}

fn asking_for(level: &str) -> Value {
    operator("spec", json!({"operatorLogLevel": level}))
}

fn observed(generation: impl Into<Value>) -> Value {
    operator("status", json!({"observedGeneration": generation.into()}))
}

async fn expect_metric(host: &Host, name: &str, labels: &[(&str, &str)], at_least: f64) {
    eventually("a metric has risen", async || {
        let value = host.metrics().await?.sum(name, labels)?;
        ensure!(value >= at_least, "{name} {labels:?} is {value}");
        Ok(())
    })
    .await;
}

async fn expect_level(host: &Host, level: &str) {
    expect_metric(host, "bulkhead_log_level", &[("level", level)], 1.0).await;
}

#[tokio::test]
async fn the_object_sets_the_level_only_while_it_and_its_feature_are_there() -> Result<()> {
    let cluster = Cluster::own().await;
    // So long that every reconcile below is an event's.
    let host = Host::run(&cluster, PLUGIN, json!({"operatorLogLevel": "Debug", "resyncSeconds": i64::MAX})).await;
    host.expect_log(&["log level changed from info to debug"]).await;

    install_demo(&cluster).await?;
    cluster.expect(&observed(1)).await;
    expect_level(&host, "info").await;
    cluster.patch(&asking_for("Loud")).await?;
    host.expect_log(&["Loud", "is not known"]).await;
    cluster.patch(&asking_for("TraceAll")).await?;
    cluster.expect(&observed(3)).await;
    expect_level(&host, "trace").await;

    let mut version = named("config.openshift.io/v1", "ClusterVersion", "", "version");
    version["status"]["desired"]["version"] = "4.22.0".into();
    cluster.patch_status(&version).await?;
    expect_level(&host, "debug").await;
    matches(&cluster.patch(&asking_for("Trace")).await?, &observed(3))?;
    version["status"]["desired"]["version"] = "4.21.3".into();
    cluster.patch_status(&version).await?;
    cluster.expect(&observed(4)).await;
    expect_level(&host, "trace").await;

    let crd = "clusterversionoperators.operator.openshift.io";
    cluster.delete(&named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", crd)).await?;
    expect_level(&host, "debug").await;
    let writes = cluster.requests().writes();
    assert_eq!(writes.count("patch", "clusterversionoperators/status"), writes.len(), "{writes}");
    Ok(())
}

#[tokio::test]
async fn the_status_follows_the_level_and_never_holds_it_up() -> Result<()> {
    let cluster = Cluster::own().await;
    install_demo(&cluster).await?;
    let stored = cluster.patch(&asking_for("Debug")).await?;
    let proxy = Proxy::start(&cluster).await;
    let refusal = proxy.inject(Request::is_write, Fault::refuse(403, "Forbidden"));
    let mut host = Host::new(&cluster);
    host.through(&proxy).install(PLUGIN).start().await;
    refusal.expect_hits(2).await;
    expect_level(&host, "debug").await;
    assert!(!host.log().contains("configuration synced"));

    // Losing a race is no failure: the winner's change runs the key again.
    let conflict = proxy.inject(Request::is_write, Fault::refuse(409, "Conflict"));
    refusal.clear();
    cluster.patch(&operator("metadata", json!({"name": "cluster", "labels": {"touched": "yes"}}))).await?;
    host.expect_log(&["configuration synced"]).await;
    conflict.clear();
    assert_eq!(
        proxy.requests().writes()[0].json()["metadata"]["resourceVersion"],
        stored["metadata"]["resourceVersion"]
    );

    // A status that is ahead, as after a restore, stays. One that is removed comes back.
    cluster.patch_status(&observed(7)).await?;
    cluster.patch(&asking_for("Trace")).await?;
    eventually("the edit is reconciled", async || {
        let log = host.log();
        let (_, since) = log.split_once("log level changed from debug to trace").context("the level is the old one")?;
        ensure!(since.contains("configuration synced"), "the reconcile has not ended");
        Ok(())
    })
    .await;
    cluster.expect(&observed(7)).await;
    cluster.patch_status(&observed(Value::Null)).await?;
    cluster.expect(&observed(3)).await;
    Ok(())
}

#[tokio::test]
async fn in_hypershift_the_level_is_kept_up_without_touching_the_cluster() -> Result<()> {
    let cluster = Cluster::shared().await;
    let config = json!({"hypershift": true, "operatorLogLevel": "Trace", "resyncSeconds": 1});
    let host = Host::run(&cluster, PLUGIN, config).await;
    expect_metric(&host, "controller_runtime_reconcile_total", &[("controller", "cvo-config/log-level")], 3.0).await;
    expect_level(&host, "trace").await;
    assert_eq!(host.log().matches("log level changed from").count(), 1);
    let requests = cluster.requests().matching(|request| !request.resource.is_empty());
    assert!(requests.is_empty(), "{requests}");
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_is_named_and_leaves_the_level_alone() -> Result<()> {
    let cluster = Cluster::shared().await;
    let host = Host::run(&cluster, PLUGIN, json!({"operatorLogLevel": "Debug", "resyncSeconds": "2m"})).await;
    host.expect_log(&["cvo-config.yaml", "resyncSeconds"]).await;
    assert_eq!(host.metrics().await?.sum("bulkhead_plugin_up", &[("plugin", PLUGIN)])?, 0.0);
    expect_level(&host, "info").await;
    Ok(())
}
