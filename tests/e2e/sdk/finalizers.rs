//! Finalizers on objects that can leave their controller's selector.

use super::config;
use crate::support::*;

const OURS: &str = "test.bulkhead.dev/guard";
const THEIRS: &str = "test.bulkhead.dev/theirs";

async fn no_finalizer_is_stranded(mode: &str) -> Result<()> {
    let cluster = Cluster::shared().await;
    let map = |name, metadata| cluster.object("v1", "ConfigMap", name, json!({"metadata": metadata}));
    let unlabelled = |name| map(name, json!({"labels": {"shard": null}}));
    let mut host = Host::new(&cluster);
    host.configure("typed", config(&cluster, json!({mode: "a"}))).install("typed");
    host.configure("twin", config(&cluster, json!({mode: "b"}))).install_as("twin", "typed").start().await;

    for (name, shard) in [("deleted", "a"), ("left", "a"), ("left-unseen", "a"), ("gone-unseen", "a"), ("twins", "b")] {
        let mut object = map(name, json!({"labels": {"shard": shard}}));
        object["data"] = json!({"disk": "d1"});
        if name == "left" {
            object["metadata"]["finalizers"] = json!([THEIRS]);
        }
        cluster.apply(&object).await?;
        cluster.expect(&map(name, json!({"finalizers": [OURS]}))).await;
    }

    cluster.delete(&map("deleted", json!({}))).await?;
    cluster.expect_absent(&map("deleted", json!({}))).await;
    host.expect_log(&["cleaned up after deleted"]).await;

    cluster.patch(&unlabelled("left")).await?;
    eventually("only the other's finalizer is left", async || {
        let left = cluster.get(&unlabelled("left")).await?.context("it is gone")?;
        ensure!(left["metadata"]["finalizers"] == json!([THEIRS]), "it is {left}");
        Ok(())
    })
    .await;

    host.kill();
    let twins = cluster.get(&map("twins", json!({}))).await?;
    cluster.patch(&unlabelled("left-unseen")).await?;
    cluster.patch(&unlabelled("gone-unseen")).await?;
    cluster.delete(&unlabelled("gone-unseen")).await?;
    host.start().await;
    cluster.expect(&map("left-unseen", json!({"finalizers": null}))).await;
    cluster.expect_absent(&unlabelled("gone-unseen")).await;
    host.expect_log(&["cleaned up after gone-unseen", "d1"]).await;

    assert!(!host.log().contains("cleaned up after left"), "{}", host.log());
    assert_eq!(cluster.get(&map("twins", json!({}))).await?, twins);
    Ok(())
}

#[tokio::test]
async fn a_declared_finalizer_needs_no_other_rule_and_is_never_stranded() -> Result<()> {
    no_finalizer_is_stranded("guard").await
}

#[tokio::test]
async fn a_finalizer_that_the_reconcile_adds_is_never_stranded() -> Result<()> {
    no_finalizer_is_stranded("guardByHand").await
}
