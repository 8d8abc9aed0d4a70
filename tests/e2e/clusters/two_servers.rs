//! What shows only with a second API server: objects, kinds and resource versions of its own, and its garbage collector.

use bulkhead_control_plane::kubeconfig;

use super::fleet::*;
use crate::faults::stage::{crd, gate, version};
use crate::support::*;

const GADGETS: &str = "clusters.test.bulkhead.dev/v1";

/// One test, since a control plane with a garbage collector takes seconds to start.
#[tokio::test]
async fn a_second_server_is_kept_apart() -> Result<()> {
    let twin = Member::shared().await;
    let east = Member::of(Cluster::own_with(Options { garbage_collector: true, ..Options::default() }).await).await;
    let mut fleet = Fleet::new(&[&east, &twin]).await;
    // The same names in both clusters.
    let namespace = fleet.cluster.namespace().to_owned();
    fleet.settings["config"]["remote"] = json!({"namespace": namespace, "resources": ["configmaps", "gadgets"]});
    let direct = east.cluster.plane().url();
    fleet.settings["allow"]["clusters"][0]["origins"] = json!([direct, east.proxy.url(), twin.proxy.url()]);
    // Other Secrets of the namespace would be kept from the plugin, and one is its gate.
    fleet.settings["allow"]["clusters"][0]["secretNames"] = json!(["east", "moving"]);
    fleet.start().await;
    let certificate = east.cluster.plane().certificate_pem();
    fleet.register("east", &kubeconfig(&direct, &certificate, &json!({"token": token(&east.cluster)}))).await?;

    namesakes_wake_their_own_readers(&fleet, &east).await?;
    kinds_are_each_clusters_own(&fleet, &east).await?;
    a_child_is_tied_to_its_owner_at_home(&fleet, &east).await?;
    a_handle_stays_with_its_cluster(&fleet, &east, &twin).await?;
    an_explanation_and_a_fight_name_the_cluster(&fleet, &east).await
}

async fn namesakes_wake_their_own_readers(fleet: &Fleet, east: &Member) -> Result<()> {
    let map = |value: &str| fleet.map("a", json!({"data": {"value": value}}));
    let at_home = fleet.cluster.apply(&map("1")).await?;
    let there = east.cluster.apply(&map("1")).await?;
    let read = json!({"read": map("")});
    fleet.set("home", json!({"steps": [read]})).await?;
    fleet.expect_run("home", json!({"results": [at_home["metadata"]["uid"]]})).await;
    fleet.expect_in("east", "east", json!([read]), json!([there["metadata"]["uid"]])).await?;
    fleet.settle().await?;

    for (cluster, woken, other) in [(&east.cluster, "east", "home"), (&fleet.cluster, "home", "east")] {
        let before = fleet.runs(woken).len();
        let of_other = fleet.runs(other).len();
        cluster.apply(&map("2")).await?;
        fleet.expect_runs(woken, before + 1).await;
        fleet.settle().await?;
        assert_eq!(fleet.runs(other).len(), of_other, "{other} ran for its namesake");
    }

    // A read that waited for the other cluster's resource version would fail with `NotSynced`.
    let mut round = 0;
    while version(&fleet.cluster.apply(&map(&round.to_string())).await?) < version(&there) + 20 {
        round += 1;
    }
    let write = json!({"write": {"method": "apply", "object": map("3")}});
    fleet.set("both", json!({"steps": [write, in_cluster("east", json!([read]))]})).await?;
    let results = json!([at_home["metadata"]["uid"], fleet.name("east"), there["metadata"]["uid"]]);
    fleet.expect_run("both", json!({"results": results})).await;
    Ok(())
}

async fn kinds_are_each_clusters_own(fleet: &Fleet, east: &Member) -> Result<()> {
    let gadgets = |scope| crd("clusters.test.bulkhead.dev", "Gadget", "gadgets", scope, &["v1"]);
    fleet.cluster.apply(&gadgets("Cluster")).await?;
    let gadget = fleet.cluster.named(GADGETS, "Gadget", "a");
    let get = json!([{"get": gadget}]);
    // Its rules hold only in a namespace, so this shows that the kind was found to have none.
    matches(&fleet.perform("scoped", get.clone()).await?["results"], &json!([{"kind": "NotGranted"}]))?;
    fleet.expect_in("gadget", "east", get.clone(), json!([{"kind": "KindNotServed"}])).await?;
    east.cluster.apply(&gadgets("Namespaced")).await?;
    let uid = east.cluster.apply(&gadget).await?["metadata"]["uid"].take();
    fleet.expect_in("gadget", "east", get, json!([uid])).await.map(drop)
}

async fn a_child_is_tied_to_its_owner_at_home(fleet: &Fleet, east: &Member) -> Result<()> {
    let child = |value: &str| fleet.map("child", json!({"data": {"value": value}}));
    let apply = json!([in_cluster("east", json!([{"ensure": child("wanted")}]))]);
    let finalizer =
        json!({"name": "test.bulkhead.dev/east", "apply": apply, "cleanup": [{"deleteChildrenIn": "east"}]});
    let owner = fleet.set("owner", json!({"steps": [{"finalizer": finalizer}]})).await?;
    let stored = east.cluster.expect(&child("wanted")).await;
    let tie = json!({
        "ownerReferences": null,
        "labels": {"bulkhead.dev/owner-uid": owner["metadata"]["uid"]},
        "annotations": {"bulkhead.dev/owner": fleet.name("owner")},
    });
    matches(&stored["metadata"], &tie)?;

    east.cluster.patch(&child("drifted")).await?;
    let repaired = east.cluster.expect(&child("wanted")).await;
    assert_eq!(repaired["metadata"]["uid"], stored["metadata"]["uid"], "the garbage collector took it");
    fleet.cluster.delete(&owner).await?;
    fleet.cluster.expect_absent(&owner).await;
    assert_eq!(east.cluster.get(&child("")).await?, None);

    // An owner that is nowhere to be found would have its child deleted at once.
    let mut orphan = fleet.map("orphan", json!({}));
    orphan["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "stray", "uid": "1"}]);
    fleet.expect_in("stray", "east", json!([{"keep": {"object": orphan}}]), json!([{"kind": "NotFound"}])).await?;
    Ok(())
}

async fn a_handle_stays_with_its_cluster(fleet: &Fleet, east: &Member, twin: &Member) -> Result<()> {
    let only_at_first = fleet.map("only-at-first", json!({}));
    let uid = fleet.cluster.apply(&only_at_first).await?["metadata"]["uid"].take();
    fleet.register("moving", &twin.kubeconfig()).await?;
    let read = json!({"read": only_at_first});
    fleet.expect_in("reader", "moving", json!([read]), json!([uid])).await?;

    // It opens the cluster anew after the gate, and still must not write there.
    let write = json!({"write": {"method": "apply", "object": fleet.map("derived", json!({}))}});
    let steps = json!([in_cluster("moving", json!([read])), gate(), in_cluster("moving", json!([write]))]);
    let closed = fleet.close_gate();
    fleet.set("writer", json!({"steps": [{"try": steps}, {"giveUp": "done"}]})).await?;
    closed.expect_hits(1).await;
    fleet.register("moving", &east.kubeconfig()).await?;
    fleet.expect_results("reader", json!([null])).await;
    fleet.set("writer", json!({"value": "idle"})).await?;
    fleet.catch_up().await?;
    closed.clear();

    let moving = fleet.name("moving");
    fleet.expect_run("writer", json!({"results": [moving, uid, null, moving, {"reason": "ClusterPending"}]})).await;
    assert!(east.proxy.requests().writes().is_empty() && twin.proxy.requests().writes().is_empty());
    Ok(())
}

async fn an_explanation_and_a_fight_name_the_cluster(fleet: &Fleet, east: &Member) -> Result<()> {
    let ours = fleet.map("shared", json!({"data": {"value": "ours"}}));
    let theirs = fleet.map("shared", json!({"data": {"value": "theirs"}}));
    fleet.cluster.apply(&ours).await?;
    east.cluster.apply(&theirs).await?;
    let write = json!({"write": {"method": "patch", "object": ours}});
    fleet.set("fighter", json!({"steps": [write, in_cluster("east", json!([{"read": ours}, write]))]})).await?;

    let there = format!("ConfigMap@{}", fleet.name("east"));
    let calls = json!([
        {"kind": "Puppet"},
        {"verb": "patch", "kind": "ConfigMap", "name": "shared"},
        {"verb": "open", "kind": "Secret", "name": "east", "result": "found"},
        {"verb": "read", "kind": there, "name": "shared", "result": "found"},
        {"verb": "patch", "kind": there, "name": "shared", "result": "done"},
    ]);
    fleet.expect_explained("fighter", json!({"runs": [{"calls": calls}]})).await;
    eventually("a fight is found", async || {
        east.cluster.expect(&ours).await;
        east.cluster.patch(&theirs).await?;
        fleet.check_metric("bulkhead_fights", &[], 1).await
    })
    .await;
    fleet.expect_explained("fighter", json!({"fights": [{"kind": there, "name": "shared"}]})).await;
    Ok(())
}
