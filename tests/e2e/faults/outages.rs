//! An API server that hangs, refuses or no longer knows the host.

use std::time::Duration;

use super::stage::*;
use crate::support::*;

const STALE: &str = "bulkhead_caches_stale";

#[tokio::test]
async fn a_watch_that_goes_silent_is_reported_and_replaced_and_misses_nothing() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.host.args(["--watch-timeout", "2", "--request-timeout", "5"]);
    stage.start().await;

    stage.proxy.inject_times(1, |request| request.is("watch", "puppets"), Fault::Stall);
    let outage = stage.proxy.inject(|request| request.is("list", "puppets"), Fault::Stall);
    stage.set("missed", json!({})).await?;
    stage.expect_metric(STALE, OF_PUPPETS, 1).await;
    stage.host.expect_log(&["a watch failed", "puppets"]).await;
    assert!(stage.host.get("/").await?.1.contains("is not being fed"));

    outage.clear();
    stage.expect_runs("missed", 1).await;
    stage.expect_metric(STALE, OF_PUPPETS, 0).await;
    Ok(())
}

#[tokio::test]
async fn a_list_or_a_write_whose_reply_stalls_halfway_ends_at_the_deadline() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.host.args(["--request-timeout", "2"]);
    let list = stage.proxy.inject_times(1, |request| request.is("list", "puppets"), Fault::StallAfter(20));
    stage.proxy.inject(Request::is_write, Fault::StallAfter(20));
    stage.start().await;
    assert_eq!(list.hits(), 1);

    let run = stage.perform("a", json!([{"write": {"method": "create", "object": child()}}])).await?;
    matches(
        &run["results"][0],
        &json!({"kind": "OutcomeUnknown", "message": "the API server did not answer within 2s"}),
    )
}

/// Gives this answer to each watch, and perhaps each list, until the host has tried three times. Returns the waits
/// between its tries, once it has recovered.
async fn survive(answer: Answer, lists_too: bool) -> Result<Vec<Duration>> {
    let mut stage = Stage::new().await;
    stage.start().await;
    stage.perform("a", json!([])).await?;
    let picks = move |request: &Request| request.is("watch", "puppets") || (lists_too && request.is("list", "puppets"));
    let before = stage.proxy.requests();
    let expires = answer.status == 410;
    let outage = stage.proxy.inject(picks, Fault::Answer(answer));
    stage.proxy.close_watches(|watch| watch.resource == "puppets");
    outage.expect_hits(3).await;
    if !expires {
        stage.expect_metric(STALE, OF_PUPPETS, 1).await;
    }

    let tries = stage.proxy.requests().since(&before).matching(picks);
    outage.clear();
    stage.perform("a", json!([])).await?;
    stage.expect_metric(STALE, OF_PUPPETS, 0).await;
    let waits: Vec<_> = tries.windows(2).map(|pair| pair[1].at.duration_since(pair[0].at).unsigned_abs()).collect();
    // A slow machine can only lengthen a wait.
    let grows = waits.iter().take(6).enumerate().all(|(tried, wait)| *wait >= Duration::from_millis(100 << tried));
    ensure!(grows, "the waits do not grow: {tries}");
    Ok(waits)
}

#[tokio::test]
async fn refused_lists_and_watches_are_retried_ever_more_slowly_until_they_work() -> Result<()> {
    let status = json!({"kind": "Status", "code": 500, "message": "etcd\nis\ndown"});
    tokio::try_join!(
        survive(Answer::failure(403, "Forbidden", "no"), true),
        survive(Answer::new(500, format!("{status:#}")), true),
        survive(Answer::new(502, "<html>\n<h1>Bad Gateway</h1>\n</html>"), true),
    )?;
    Ok(())
}

#[tokio::test]
async fn lists_that_work_do_not_shorten_the_wait_for_a_watch_that_ends_at_once() -> Result<()> {
    tokio::try_join!(survive(Answer::new(200, ""), false), survive(Answer::failure(410, "Expired", "old"), false))?;
    Ok(())
}

#[tokio::test]
async fn a_watch_waits_as_long_as_an_overloaded_server_asks() -> Result<()> {
    let waits = survive(Answer::failure(429, "TooManyRequests", "busy").header("retry-after", "1"), true).await?;
    assert!(waits.iter().all(|wait| *wait >= Duration::from_secs(1)), "{waits:?}");
    Ok(())
}

#[tokio::test]
async fn watches_and_writes_go_on_with_a_new_token_as_soon_as_the_old_one_is_refused() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.start().await;
    let old = format!("Bearer {}", std::fs::read_to_string(stage.cluster.token_file())?);
    stage.cluster.rotate_token().await;
    // The API server itself would go on accepting it for some seconds.
    let refusal =
        stage.proxy.inject(move |request| request.headers["authorization"] == old, Fault::refuse(401, "Unauthorized"));
    stage.proxy.cut_watches(|_| true);

    stage.perform("a", json!([{"ensure": child()}])).await?;
    stage.cluster.expect(&stage.map("a", json!({}))).await;
    stage.expect_metric(STALE, &[], 0).await;
    assert!(
        (1..=4).contains(&refusal.hits()),
        "each of two watches needs one refusal to learn: {}",
        stage.proxy.requests()
    );
    Ok(())
}

#[tokio::test]
async fn a_controller_stops_when_the_host_loses_the_right_to_watch_and_goes_on_when_it_is_back() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.host.args(["--watch-timeout", "2"]);
    stage.start().await;
    stage.cluster.grant(&[json!({"apiGroups": ["test.bulkhead.dev"], "resources": ["*"], "verbs": ["*"]})]).await;
    stage.expect_metric("bulkhead_controller_ready", &[], 0).await;
    stage.host.expect_log(&["cannot watch v1 ConfigMap", "forbidden"]).await;
    stage.set("a", json!({})).await?;
    stage.expect_metric("workqueue_depth", &[], 1).await;
    assert!(stage.runs("a").is_empty());

    stage.cluster.grant(&[json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})]).await;
    stage.expect_runs("a", 1).await;
    Ok(())
}
