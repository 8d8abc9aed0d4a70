//! Other clusters that hang, were never there, or forbid a kind.

use super::fleet::*;
use crate::support::*;

/// These steps, in a run that succeeds whatever they give. So only the host can be why it runs again.
fn trying(secret: &str, steps: Value) -> Value {
    json!({"steps": [{"try": [in_cluster(secret, steps)]}]})
}

#[tokio::test]
async fn a_cluster_that_hangs_fails_at_once_never_reads_as_empty_and_wakes_its_keys_on_return() -> Result<()> {
    let east = Member::shared().await;
    let west = Member::shared().await;
    let kept = east.map("kept", json!({}));
    let uid = east.cluster.apply(&kept).await?["metadata"]["uid"].take();
    let mut fleet = Fleet::new(&[&east, &west]).await;
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    fleet.register("west", &west.kubeconfig()).await?;
    fleet.set("reader", trying("east", json!([{"read": kept}]))).await?;
    fleet.set("checker", json!({"steps": [{"try": [{"check": "east"}]}]})).await?;
    fleet.expect_results("reader", json!([uid])).await;
    fleet.expect_results("checker", json!([null])).await;

    // More keys than the controller has workers, each of which would wait a minute for its answer.
    let hang = east.proxy.inject(|_| true, Fault::Stall);
    let names: Vec<_> = (0..12).map(|number| format!("getter-{number}")).collect();
    fleet.apply_all(names.iter().map(|name| fleet.puppet(name, trying("east", json!([{"get": kept}]))))).await?;
    fleet.expect_in("healthy", "west", json!([{"get": kept}]), json!([uid])).await?;
    let down = fleet.expect_status("east", json!({"state": "down"})).await;
    assert!(down["problem"].as_str().is_some_and(|problem| problem.contains("does not answer")), "{down}");
    fleet.expect_metric("bulkhead_cluster_up", &[("cluster", &fleet.name("east"))], 0).await;
    for name in names.iter().map(String::as_str).chain(["checker", "reader"]) {
        fleet.expect_results(name, json!([{"kind": "Unavailable"}])).await;
    }
    let requests = east.proxy.requests();
    let write = json!([{"write": {"method": "create", "object": east.map("never", json!({}))}}]);
    fleet.expect_in("writer", "east", write, json!([{"kind": "Unavailable"}])).await?;
    assert!(east.proxy.requests().since(&requests).iter().all(|request| request.uri == "/livez"));

    hang.clear();
    for name in names.iter().map(String::as_str).chain(["reader"]) {
        fleet.expect_results(name, json!([uid])).await;
    }
    fleet.expect_results("checker", json!([null])).await;
    assert!(fleet.runs("reader").iter().all(|run| !run["results"][1].is_null()), "it read as absent");
    Ok(())
}

#[tokio::test]
async fn clusters_that_were_never_reached_hold_up_nothing_and_each_show_their_cause() -> Result<()> {
    let east = Member::shared().await;
    let silent = Member::shared().await;
    let vacant = Member::shared().await;
    let hang = silent.proxy.inject(|_| true, Fault::Stall);
    // What a gateway says of a cluster that it no longer has.
    vacant.proxy.inject(|_| true, Fault::Answer(Answer::new(404, "no such backend")));
    let mut fleet = Fleet::new(&[&east, &silent, &vacant]).await;
    fleet.settings["required"] = true.into();
    fleet.settings["config"]["controllers"][0]["remoteWatches"][0]["optional"] = true.into();
    let list = json!([{"list": {"watch": "ConfigMap"}}]);
    for (name, kubeconfig) in [
        ("east", east.kubeconfig()),
        ("silent", silent.kubeconfig()),
        ("vacant", vacant.kubeconfig()),
        ("stranger", east.kubeconfig_of("unknown")),
    ] {
        fleet.register(name, &kubeconfig).await?;
        fleet.set(name, trying(name, list.clone())).await?;
    }
    fleet.start().await;

    fleet.expect_results("east", json!([[]])).await;
    fleet.expect_run("silent", json!({"results": [fleet.name("silent"), {"reason": "ClusterPending"}]})).await;
    fleet.expect_results("vacant", json!([{"kind": "Unavailable"}])).await;
    fleet.expect_results("stranger", json!([{"kind": "Forbidden", "code": 401}])).await;
    fleet.expect_status("vacant", json!({"state": "down", "problem": "it answers /livez with status 404"})).await;
    fleet.expect_status("stranger", json!({"problem": "it refuses the kubeconfig's credentials"})).await;
    assert!(
        ["silent", "vacant", "stranger"].iter().flat_map(|it| fleet.runs(it)).all(|it| it["results"][1].is_object())
    );

    hang.clear();
    fleet.register("stranger", &east.kubeconfig_of(&another_token(&east.cluster).await?)).await?;
    fleet.expect_results("silent", json!([[]])).await;
    fleet.expect_results("stranger", json!([[]])).await;
    Ok(())
}

#[tokio::test]
async fn a_watch_that_is_forbidden_or_not_fed_fails_its_reads_and_stops_no_other() -> Result<()> {
    let east = Member::shared().await;
    east.cluster.grant(&[json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]})]).await;
    east.cluster.apply(&east.map("kept", json!({}))).await?;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.settings["config"]["remote"]["resources"] = json!(["configmaps", "secrets"]);
    fleet.settings["config"]["controllers"][0]["remoteWatches"] = json!([{"kind": "ConfigMap"}, {"kind": "Secret"}]);
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    fleet.set("secrets", trying("east", json!([{"list": {"watch": "Secret"}}]))).await?;
    fleet.set("maps", trying("east", json!([{"list": {"watch": "ConfigMap"}}]))).await?;
    fleet.expect_results("secrets", json!([{"kind": "Forbidden"}])).await;
    fleet.expect_results("maps", json!([["kept"]])).await;
    fleet.expect_metric("bulkhead_cluster_caches_stale", &[], 1).await;

    east.expect_open_watches(1).await;
    let broken = east.proxy.inject(|request| request.resource == "configmaps", Fault::refuse(500, "InternalError"));
    east.proxy.cut_watches(|_| true);
    fleet.expect_results("maps", json!([{"kind": "NotSynced", "code": 500}])).await;
    broken.clear();
    fleet.expect_results("maps", json!([["kept"]])).await;
    Ok(())
}
