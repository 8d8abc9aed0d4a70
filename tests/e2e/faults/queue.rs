//! Which key runs when, and how often.

use std::time::Duration;

use super::stage::*;
use crate::support::*;

fn keys(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("key-{number}")).collect()
}

fn delay_puppet_events(stage: &Stage) {
    stage.proxy.inject(|request| request.is("watch", "puppets"), Fault::Delay(Duration::from_millis(300)));
}

/// Each edit runs the key at once, and each failure doubles its backoff: twenty reach the longest.
async fn fail_until_the_longest_backoff(stage: &Stage, name: &str) -> Result<()> {
    for _ in 0..20 {
        stage.perform(name, json!([{"fail": "broken"}])).await?;
    }
    Ok(())
}

#[tokio::test]
async fn any_number_of_edits_during_a_run_bring_one_more_which_sees_the_last() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let closed = stage.close_gate();
    for edit in 0..=100 {
        stage.set("a", json!({"value": edit.to_string(), "steps": [gate()]})).await?;
        closed.expect_hits(1).await;
    }
    stage.catch_up().await?;
    assert_eq!(closed.hits(), 1, "the key ran twice at once");

    closed.clear();
    stage.expect_runs("a", 2).await;
    stage.settle().await?;
    let seen: Vec<_> = stage.runs("a").iter().map(|run| run["object"]["value"].clone()).collect();
    assert_eq!(seen, ["0", "100"]);
    Ok(())
}

#[tokio::test]
async fn neither_a_failing_key_nor_another_controllers_backlog_holds_up_a_healthy_key() -> Result<()> {
    let mut stage = Stage::new().await;
    let crowded = json!({"name": "crowded", "concurrency": 2, "keys": keys(1000), "steps": [gate()]});
    stage.script([controller(json!({"concurrency": 1})), crowded]);
    let closed = stage.close_gate();
    stage.start().await;
    closed.expect_hits(2).await;
    fail_until_the_longest_backoff(&stage, "failing").await?;

    stage.perform("healthy", json!([])).await?;
    stage.perform("failing-anew", json!([{"fail": "broken"}])).await?;
    stage.expect_runs("failing-anew", 4).await;
    assert_eq!(closed.hits(), 2);
    stage.check_metric("workqueue_depth", &[("controller", "puppet/crowded")], 998).await
}

#[tokio::test]
async fn a_deleted_objects_backoff_is_not_passed_on_to_its_successor() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    fail_until_the_longest_backoff(&stage, "a").await?;
    stage.cluster.delete(&stage.puppet("a", json!({}))).await?;
    stage.expect_run("a", json!({"object": null})).await;

    let successor = stage.perform("a", json!([{"fail": "broken"}])).await?;
    stage.expect_run("a", json!({"object": successor["object"], "trigger": "Retry"})).await;
    Ok(())
}

#[tokio::test]
async fn the_echo_of_a_status_write_wakes_nothing_even_if_it_comes_during_the_next_run() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    delay_puppet_events(&stage);
    stage.perform("a", json!([{"read": map("cue")}, {"status": {"at": "$now $random"}}])).await?;
    stage.cluster.apply(&stage.map("cue", json!({}))).await?;

    stage.expect_runs("a", 2).await;
    stage.catch_up().await?;
    stage.settle().await?;
    assert_eq!(stage.runs("a").len(), 2);
    Ok(())
}

#[tokio::test]
async fn the_echo_of_a_status_write_does_not_cut_a_backoff_short() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    delay_puppet_events(&stage);
    stage.perform("a", json!([{"status": {"at": "$now $random"}}, {"fail": "broken"}])).await?;

    let runs = stage.expect_runs("a", 5).await;
    assert!(runs[1..].iter().all(|run| run["trigger"] == "Retry"), "{}", json!(runs));
    Ok(())
}

#[tokio::test]
async fn a_change_that_leaves_the_generation_alone_still_wakes_the_key() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    stage.perform("a", json!([{"status": {"at": "$random"}}])).await?;
    let changes = [json!({"labels": {"a": "b"}}), json!({"annotations": {"a": "b"}}), json!({"finalizers": ["a.b/c"]})];
    for (earlier, metadata) in changes.into_iter().enumerate() {
        let patch = stage.cluster.object(PUPPETS, "Puppet", "a", json!({"metadata": metadata}));
        assert_eq!(stage.cluster.patch(&patch).await?["metadata"]["generation"], 1);
        stage.expect_runs("a", earlier + 2).await;
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_overtakes_the_backlog_which_drains_beside_keys_that_requeue_for_ever() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.script([controller(json!({"concurrency": 1, "keys": keys(200)}))]);
    // At the start, keys run in the order of their names.
    stage.set("a-first", json!({"steps": [gate()]})).await?;
    stage.apply_all((0..5).map(|it| stage.puppet(&format!("eager-{it}"), json!({"steps": [{"requeue": 0}]})))).await?;
    stage.set("last", json!({})).await?;
    let closed = stage.close_gate();
    stage.start().await;
    closed.expect_hits(1).await;
    stage.set("last", json!({"value": "edited"})).await?;
    stage.set("marker", json!({})).await?;
    stage.expect_metric("bulkhead_cache_objects", OF_PUPPETS, 8).await;

    closed.clear();
    stage.expect_runs("key-99", 1).await;
    stage.host.kill();
    let order: Vec<_> = stage.all_runs().iter().map(|run| run["name"].clone()).collect();
    let until_drained: Vec<_> = order.iter().take_while(|name| *name != "key-99").collect();
    assert!(order[..4].contains(&json!("last")), "{:?}", &order[..4]);
    assert!(keys(200).iter().all(|key| order.contains(&json!(key))));
    assert!(until_drained.iter().filter(|name| **name == "eager-0").count() > 10);
    Ok(())
}

#[tokio::test]
async fn both_owners_of_a_moved_child_run_whichever_version_it_names() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let old = stage.set("old", json!({})).await?;
    let mut new = stage.set("new", json!({})).await?;
    new["apiVersion"] = "test.bulkhead.dev/v2".into();
    stage.settle().await?;

    for (owner, runs) in [(Some(&old), [2, 1]), (Some(&new), [3, 2]), (None, [3, 3])] {
        let references = Value::from_iter(owner.map(owner_reference));
        stage.cluster.apply(&stage.map("child", json!({"metadata": {"ownerReferences": references}}))).await?;
        stage.expect_runs("old", runs[0]).await;
        stage.expect_runs("new", runs[1]).await;
        stage.settle().await?;
        assert_eq!(["old", "new"].map(|name| stage.runs(name).len()), runs);
    }
    Ok(())
}

#[tokio::test]
async fn after_a_crash_nothing_runs_until_all_caches_are_filled_and_then_everything_converges() -> Result<()> {
    let mut stage = Stage::new().await;
    let apply = json!([{"ensure": map("$name-first")}, gate(), {"ensure": map("$name-second")}]);
    let cleanup = json!([{"read": map("$name-first")}, "deleteFound"]);
    let steps = json!([{"finalizer": {"name": "test.bulkhead.dev/a", "apply": apply, "cleanup": cleanup}}]);
    stage.script([controller(json!({"steps": steps}))]);
    stage.set("kept", json!({})).await?;
    let deleted = stage.set("deleted", json!({})).await?;
    let closed = stage.close_gate();
    stage.start().await;
    closed.expect_hits(2).await;
    stage.host.kill();
    closed.clear();

    stage.cluster.delete(&deleted).await?;
    let children = stage.proxy.inject(|request| request.is("list", "configmaps"), Fault::Stall);
    stage.host.spawn();
    stage.expect_metric("bulkhead_cache_objects", OF_PUPPETS, 2).await;
    stage.set("late", json!({})).await?;
    stage.expect_metric("bulkhead_cache_objects", OF_PUPPETS, 3).await;
    assert_eq!(stage.host.get("/readyz").await?.0, 503);
    stage.check_metric("controller_runtime_reconcile_total", &[], 0).await?;

    children.clear();
    stage.cluster.expect(&stage.map("kept-second", json!({}))).await;
    stage.cluster.expect_absent(&deleted).await;
    assert_eq!(stage.cluster.get(&stage.map("deleted-first", json!({}))).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_fix_is_acted_on_at_once_after_the_longest_backoff_or_a_terminal_error() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    fail_until_the_longest_backoff(&stage, "a").await?;
    assert_eq!(stage.perform("a", json!([])).await?["error"], Value::Null);
    assert_eq!(stage.perform("a", json!([{"giveUp": "hopeless"}])).await?["error"], "hopeless");
    assert_eq!(stage.perform("a", json!([])).await?["error"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn settings_that_stopped_a_controller_can_be_reverted_while_it_is_stopped() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let mut misspelt = controller(json!({}));
    misspelt["watches"][1]["kind"] = "ConfigMop".into();
    stage.script([misspelt]);
    stage.host.expect_log(&["does not serve v1 ConfigMop"]).await;
    stage.expect_metric("bulkhead_controller_ready", &[], 0).await;

    stage.script([controller(json!({}))]);
    stage.perform("a", json!([])).await?;
    stage.expect_metric("bulkhead_controller_ready", &[], 1).await;
    Ok(())
}
