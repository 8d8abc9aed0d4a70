//! Dry runs and recordings in other clusters.

use super::fleet::*;
use crate::support::*;

#[tokio::test]
async fn a_dry_run_stores_nothing_there_and_a_failure_replays_with_no_kubeconfig_in_its_recording() -> Result<()> {
    let east = Member::shared().await;
    let folder = Scratch::new("recordings")?;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.settings["dryRun"] = true.into();
    fleet.host.args(["--record"]).args([folder.path()]);
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    let fresh = east.map("fresh", json!({"data": {"greeting": "hello"}}));
    let there = json!([{"list": {"watch": "ConfigMap"}}, {"keep": {"object": fresh}}, {"discover": "apps/v1"}]);
    fleet.set("a", json!({"steps": [in_cluster("east", there), {"giveUp": "on purpose"}]})).await?;

    fleet.host.expect_log(&["dry run: would create", &format!("fresh in cluster {}", fleet.name("east"))]).await;
    let recording = eventually("the failure is recorded", async || {
        let mut files = std::fs::read_dir(folder.path())?.flatten().map(|entry| entry.path());
        let is_wanted = |file: &std::path::PathBuf| {
            file.to_string_lossy().ends_with(".json")
                && std::fs::read_to_string(file).is_ok_and(|text| text.contains(r#""error": "on purpose""#))
        };
        files.find(is_wanted).context("it is not")
    });
    let recording = recording.await;
    assert_eq!(east.cluster.get(&fresh).await?, None);
    let text = std::fs::read_to_string(&recording)?;
    assert!(!text.contains(&token(&east.cluster)) && !text.contains("certificate-authority"));
    let calls = serde_json::from_str::<Value>(&text)?["calls"].take();
    let ensure = calls.as_array().into_iter().flatten().find(|call| call["call"] == "client.ensure");
    assert_eq!(ensure.context("no ensure was recorded")?["arguments"]["cluster"], fleet.name("east"));

    let report = output_of(bulkhead().arg("replay").arg(&recording).arg(component("puppet"))).await?;
    assert!(report.contains("clusters.open") && report.contains("discovery.kinds"), "{report}");
    Ok(())
}
