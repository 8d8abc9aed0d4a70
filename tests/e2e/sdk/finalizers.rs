//! Finalizers on objects that can leave their controller's selector.

use super::config;
use crate::support::*;

const OURS: &str = "test.bulkhead.dev/guard";
const THEIRS: &str = "test.bulkhead.dev/theirs";

fn map(cluster: &Cluster, name: &str, metadata: Value) -> Value {
    cluster.object("v1", "ConfigMap", name, json!({"metadata": metadata}))
}

async fn no_cleanup_is_skipped(mode: &str) -> Result<()> {
    let cluster = Cluster::shared().await;
    let map = |name, metadata| map(&cluster, name, metadata);
    let unlabelled = |name| map(name, json!({"labels": {"shard": null}}));
    let mut host = Host::new(&cluster);
    host.configure("typed", config(&cluster, json!({mode: "a"}))).install("typed");
    host.configure("twin", config(&cluster, json!({mode: "b"}))).install_as("twin", "typed").start().await;

    for (name, shard) in [("deleted", "a"), ("left", "a"), ("unseen", "a"), ("gone", "a"), ("twins", "b")] {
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
    if mode == "guardByHand" {
        cluster.delete(&unlabelled("left")).await?;
    }
    eventually("only the other's finalizer is left", async || {
        let left = cluster.get(&unlabelled("left")).await?.context("it is gone")?;
        ensure!(left["metadata"]["finalizers"] == json!([THEIRS]), "it is {left}");
        Ok(())
    })
    .await;
    host.expect_log(&["cleaned up after left", "d1"]).await;

    host.kill();
    let twins = cluster.get(&map("twins", json!({}))).await?;
    cluster.patch(&unlabelled("unseen")).await?;
    cluster.patch(&unlabelled("gone")).await?;
    cluster.delete(&unlabelled("gone")).await?;
    host.start().await;
    cluster.expect_absent(&unlabelled("gone")).await;
    host.expect_log(&["cleaned up after gone", "d1"]).await;
    if mode == "guardByHand" {
        cluster.expect(&map("unseen", json!({"finalizers": [OURS]}))).await;
        cluster.delete(&unlabelled("unseen")).await?;
        cluster.expect_absent(&unlabelled("unseen")).await;
    } else {
        cluster.expect(&map("unseen", json!({"finalizers": null}))).await;
    }
    host.expect_log(&["cleaned up after unseen", "d1"]).await;

    assert!(!host.log().contains("cleaned up after twins"), "{}", host.log());
    assert_eq!(cluster.get(&map("twins", json!({}))).await?, twins);
    Ok(())
}

#[tokio::test]
async fn a_declared_finalizer_is_released_with_its_cleanup_when_the_object_leaves() -> Result<()> {
    no_cleanup_is_skipped("guard").await
}

#[tokio::test]
async fn a_finalizer_that_the_reconcile_adds_stays_until_the_object_is_deleted() -> Result<()> {
    no_cleanup_is_skipped("guardByHand").await
}

#[tokio::test]
async fn an_object_that_a_sibling_or_an_earlier_operator_may_run_is_cleaned_up_only_when_deleted() -> Result<()> {
    let cluster = Cluster::shared().await;
    let inherited = cluster.apply(&map(&cluster, "inherited", json!({"finalizers": [OURS]}))).await?;
    let mut host = Host::new(&cluster);
    host.configure("typed", config(&cluster, json!("siblings"))).install("typed").start().await;

    let in_shard = |name, shard: Value| map(&cluster, name, json!({"labels": {"shard": shard}}));
    for name in ["moved", "later"] {
        cluster.apply(&in_shard(name, json!("a"))).await?;
        cluster.expect(&map(&cluster, name, json!({"finalizers": [OURS]}))).await;
        cluster.patch(&in_shard(name, json!("b"))).await?;
    }
    cluster.patch(&in_shard("later", Value::Null)).await?;
    host.expect_log(&["cleaned up after later"]).await;
    for name in ["moved", "inherited"] {
        assert!(!host.log().contains(&format!("cleaned up after {name}")), "{}", host.log());
    }

    cluster.delete(&inherited).await?;
    cluster.expect_absent(&inherited).await;
    host.expect_log(&["cleaned up after inherited"]).await;
    Ok(())
}
