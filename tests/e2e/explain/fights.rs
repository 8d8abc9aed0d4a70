//! What is a fight, and what is not.

use super::*;

#[tokio::test]
async fn two_plugins_that_fight_name_each_other_and_the_field_whatever_their_caches_keep() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.cluster.apply(&stage.map("shared", json!({}))).await?;
    for (plugin, metadata_only) in [("puppet", false), ("other", true)] {
        let write = json!({"method": "patch", "object": {"metadata": {"name": "shared"}, "data": {"owner": plugin}}});
        let watch = json!({"kind": "ConfigMap", "metadataOnly": metadata_only});
        let settings = stage.settings([json!({"keys": ["k"], "watches": [watch], "steps": [{"write": write}]})]);
        stage.host.settings(plugin, settings).install_as(plugin, "puppet");
    }
    stage.host.start().await;
    let parts = [
        "bulkhead/puppet/main and bulkhead/other/main keep undoing",
        "bulkhead/other/main and bulkhead/puppet/main keep undoing",
        "over .data.owner",
        "(slowed)",
    ];
    expect_explained(&stage, "configmap/shared", &parts).await;
    stage.check_metric("bulkhead_fights", &[], 2).await?;
    assert_eq!(stage.host.log().matches("a fight is being slowed down").count(), 2);

    // However slow the machine, each plugin leaves a second between its answers.
    let since = jiff::Timestamp::now();
    let gap = eventually("both answer again", async || {
        let writes = stage.proxy.requests().matching(|it| it.is("patch", "configmaps") && it.at > since);
        ensure!(writes.len() >= 2, "they have not");
        let answers = stage.proxy.requests().matching(|it| it.is_write() && it.user_agent.ends_with("/puppet"));
        Ok(answers[answers.len() - 1].at.duration_since(answers[answers.len() - 2].at))
    });
    assert!(gap.await.as_millis() >= 500);
    Ok(())
}

#[tokio::test]
async fn an_edit_overtakes_the_pause_in_a_fight() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.script([controller(json!({"steps": [{"ensure": child()}]}))]);
    stage.set("a", json!({"value": "ours"})).await?;
    stage.start().await;
    let path = format!("/explain?kind=Puppet&namespace={}&name=a", stage.cluster.namespace());
    let edit = eventually("an edit runs before the pause has ended", async || {
        let key = document(&stage.host, &path).await?["keys"][0].take();
        matches(&key, &json!({"state": "slowed"}))?;
        let value = fastrand::u64(..).to_string();
        stage.set("a", json!({"value": value})).await?;
        stage.expect_run("a", json!({"object": {"value": value}})).await;
        let pause_ends: jiff::Timestamp = key["nextRun"].as_str().context("no time")?.parse()?;
        (jiff::Timestamp::now() < pause_ends).then_some(()).context("it did not")
    });
    beside_rival(&stage, "rival", "a", edit).await
}

#[tokio::test]
async fn a_stream_of_edits_and_a_repair_of_drift_are_no_fight() -> Result<()> {
    let mut stage = Stage::new().await;
    let own =
        json!({"apiVersion": PUPPETS, "kind": "Puppet", "metadata": {"name": "$name", "labels": {"seen": "$value"}}});
    let steps =
        json!([{"ensure": child()}, {"status": {"seen": "$value"}}, {"write": {"method": "patch", "object": own}}]);
    stage.script([controller(json!({"steps": steps}))]);
    stage.start().await;
    for number in 0..24 {
        // The same two values in turn, which is as near to a fight as honest edits come.
        let value = ["on", "off"][number % 2];
        stage.set("a", json!({"value": value})).await?;
        stage
            .cluster
            .expect(&stage.cluster.object(PUPPETS, "Puppet", "a", json!({"metadata": {"labels": {"seen": value}}})))
            .await;
        if number % 8 == 0 {
            patch_as(&stage.cluster, "ana", &stage.map("a", json!({"data": {"value": "drift"}}))).await?;
            stage.cluster.expect(&stage.map("a", json!({"data": {"value": value}}))).await;
        }
    }
    stage.check_metric("bulkhead_fights", &[], 0).await?;
    let inspections = stage.proxy.requests().matching(|it| it.verb == "list" && it.query("fieldSelector").is_some());
    assert!((1..=12).contains(&inspections.len()), "{inspections}");
    Ok(())
}
