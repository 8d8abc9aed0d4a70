//! Watches that end, expire or lose events, and lists that break off.

use http::Method;

use super::stage::*;
use crate::support::*;

const LISTS: &str = "bulkhead_watch_lists_total";

fn is_later_page(request: &Request) -> bool {
    request.query("continue").is_some()
}

/// One more than the first page of a list holds.
async fn fill_two_pages(stage: &Stage) -> Result<()> {
    stage.apply_all((0..=100).map(|number| stage.map(&format!("map-{number}"), json!({})))).await
}

#[tokio::test]
async fn an_expired_version_causes_a_relist_whether_an_event_or_the_status_says_so() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    stage.perform("a", json!([])).await?;

    stage.proxy.expire_watches(|watch| watch.resource == "puppets");
    stage.expect_metric(LISTS, OF_PUPPETS, 2).await;
    stage.expect_watches().await;

    stage.proxy.inject_times(1, |request| request.is("watch", "puppets"), Fault::refuse(410, "Expired"));
    stage.proxy.close_watches(|watch| watch.resource == "puppets");
    stage.expect_metric(LISTS, OF_PUPPETS, 3).await;
    stage.settle().await?;
    assert_eq!(stage.runs("a").len(), 1, "a relist that finds nothing new wakes nothing");
    Ok(())
}

#[tokio::test]
async fn a_watch_that_breaks_or_times_out_resumes_from_its_last_event_or_bookmark_with_no_list_or_run() -> Result<()> {
    let mut stage = Stage::new().await;
    let neighbour = Cluster::shared().await;
    stage.host.args(["--watch-timeout", "6"]);
    stage.start().await;
    let expect_resumption_from = async |object: &Value| {
        let from = |watch: &Request| watch.query("resourceVersion")?.parse::<u64>().ok();
        let resumed = |watch: &Request| watch.is("watch", "puppets") && from(watch) >= Some(version(object));
        eventually("the watch resumes", async || {
            stage.proxy.requests().iter().any(resumed).then_some(()).context("no")
        })
        .await;
    };

    let seen = stage.set("a", json!({})).await?;
    stage.expect_runs("a", 1).await;
    stage.proxy.cut_watches(|watch| watch.resource == "puppets");
    expect_resumption_from(&seen).await;
    // Only a bookmark can tell the watch of a version that was made in another namespace.
    expect_resumption_from(&neighbour.apply(&neighbour.named(PUPPETS, "Puppet", "unseen")).await?).await;

    stage.settle().await?;
    assert_eq!(stage.runs("a").len(), 1);
    stage.check_metric(LISTS, OF_PUPPETS, 1).await
}

#[tokio::test]
async fn a_relist_finds_what_vanished_or_was_replaced_while_events_were_lost() -> Result<()> {
    let mut stage = Stage::new().await;
    let mut script = controller(json!({}));
    script["watches"][1]["index"] = "data.colour".into();
    stage.script([script]);
    let owner = stage.set("owner", json!({})).await?;
    let fields = json!({"metadata": {"ownerReferences": [owner_reference(&owner)]}, "data": {"colour": "red"}});
    let child = stage.cluster.apply(&stage.map("child", fields)).await?;
    let deleted = stage.set("deleted", json!({})).await?;
    stage.set("replaced", json!({})).await?;
    stage.set("reader", json!({"steps": [{"list": {"watch": "ConfigMap", "index": "red"}}]})).await?;
    stage.start().await;
    stage.expect_run("reader", json!({"results": [["child"]]})).await;
    stage.settle().await?;
    let owner_runs = stage.runs("owner").len();

    stage.proxy.inject_times(2, |request| request.verb == "watch", Fault::Stall);
    stage.cluster.delete(&deleted).await?;
    stage.cluster.delete(&child).await?;
    let successor = stage.recreate("replaced").await?;
    assert_eq!(stage.proxy.expire_watches(|_| true), 2);

    stage.expect_run("deleted", json!({"object": null})).await;
    stage.expect_run("replaced", json!({"object": {"uid": successor["metadata"]["uid"]}})).await;
    stage.expect_runs("owner", owner_runs + 1).await;
    stage.expect_run("reader", json!({"results": [[]]})).await;
    Ok(())
}

#[tokio::test]
async fn a_list_that_expires_halfway_starts_again_while_the_old_snapshot_serves() -> Result<()> {
    let mut stage = Stage::new().await;
    fill_two_pages(&stage).await?;
    stage.start().await;
    let count = |run: &Value| run["results"][0].as_array().map_or(0, Vec::len);

    let expiry = stage.proxy.inject(is_later_page, Fault::refuse(410, "Expired"));
    stage.proxy.expire_watches(|watch| watch.resource == "configmaps");
    stage.cluster.apply(&stage.map("new", json!({}))).await?;
    expiry.expect_hits(2).await;
    assert_eq!(count(&stage.perform("reader", json!([{"list": {"watch": "ConfigMap"}}])).await?), 101);
    stage.check_metric("bulkhead_caches_stale", OF_MAPS, 1).await?;

    expiry.clear();
    assert_eq!(count(&stage.expect_runs("reader", 2).await[1]), 102);
    let lists = stage.proxy.requests().matching(|request| request.is("list", "configmaps"));
    assert!(!lists.windows(2).any(|pair| pair.iter().all(is_later_page)), "{lists}");
    Ok(())
}

#[tokio::test]
async fn an_empty_page_with_a_token_does_not_end_a_list() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.apply_all(["a", "b"].map(|name| stage.map(name, json!({})))).await?;
    let first_page = format!("/api/v1/namespaces/{}/configmaps?limit=1", stage.cluster.namespace());
    let mut page = stage.cluster.request(Method::GET, &first_page, None).await?.success()?;
    page["items"] = json!([]);
    let empty = Fault::Answer(Answer::new(200, page.to_string()));
    stage.proxy.inject_times(1, |request| request.is("list", "configmaps"), empty);
    stage.start().await;

    let run = stage.perform("reader", json!([{"list": {"watch": "ConfigMap"}}])).await?;
    assert_eq!(run["results"], json!([["b"]]));
    Ok(())
}

#[tokio::test]
async fn paging_does_not_wait_for_busy_reconcilers() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.script([controller(json!({"concurrency": 1, "steps": [gate()]}))]);
    stage.set("busy", json!({})).await?;
    let gate = stage.close_gate();
    stage.start().await;
    gate.expect_hits(1).await;

    stage.proxy.inject_times(1, |request| request.is("watch", "configmaps"), Fault::Stall);
    fill_two_pages(&stage).await?;
    stage.proxy.expire_watches(|watch| watch.resource == "configmaps");
    stage.expect_metric("bulkhead_cache_objects", OF_MAPS, 101).await;
    assert!(stage.all_runs().is_empty());
    Ok(())
}
