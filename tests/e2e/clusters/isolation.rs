//! Measures what one cluster that hangs costs nine others. `make bench-isolation` runs it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::fleet::*;
use crate::support::*;

const CLUSTERS: usize = 10;
const KEYS: usize = 250;
/// Between edits, which go to each cluster in turn.
const PAUSE: Duration = Duration::from_millis(10);

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_clusters_of_which_one_hangs() -> Result<()> {
    let edits = std::env::var("EDITS").map_or(Ok(3000), |edits| edits.parse())?;
    let mut members = Vec::new();
    for _ in 0..CLUSTERS {
        members.push(Member::shared().await);
    }
    let mut fleet = Fleet::new(&members.iter().collect::<Vec<_>>()).await;
    fleet.settings["config"]["controllers"][0]["quiet"] = true.into();
    // All members are one server, so each would get the events of all.
    fleet.settings["config"]["controllers"][0]["remoteWatches"] = json!([]);
    fleet.start().await;
    for (number, member) in members.iter().enumerate() {
        fleet.register(&format!("member-{number}"), &member.kubeconfig()).await?;
    }

    latencies(&fleet, &members, "warm", KEYS).await?;
    let before = latencies(&fleet, &members, "before", edits).await?;
    members[0].proxy.inject(|_| true, Fault::Stall);
    let during = latencies(&fleet, &members, "during", edits).await?;
    fleet.expect_status("member-0", json!({"state": "down"})).await;

    let percentile = |sorted: &[Duration], percent: usize| sorted[(sorted.len() - 1) * percent / 100];
    println!("From an edit at home to the write arriving at one of the other nine, from the first moment of the hang:");
    for percent in [50, 99, 100] {
        let [before, during] = [&before, &during].map(|sorted| percentile(sorted, percent));
        println!("p{percent}: {before:.2?} before, {during:.2?} during, ratio {:.2}", during.div_duration_f64(before));
    }
    Ok(())
}

/// Of the edits for all members but the first, in order. Edits go on whether or not their writes have come.
async fn latencies(fleet: &Fleet, members: &[Member], round: &str, edits: usize) -> Result<Vec<Duration>> {
    let mut sent = HashMap::new();
    for edit in 0..edits {
        let value = format!("{round}-{edit}");
        let copy = members[0].map("$name", json!({"data": {"value": "$value"}}));
        let write = json!([{"write": {"method": "apply", "object": copy}}]);
        let steps = json!([in_cluster(&format!("member-{}", edit % CLUSTERS), write)]);
        if edit % CLUSTERS != 0 {
            sent.insert(value.clone(), Timestamp::now());
        }
        fleet.set(&format!("key-{}", edit % KEYS), json!({"value": value, "steps": steps})).await?;
        tokio::time::sleep(PAUSE).await;
    }
    let all_arrived = async || {
        let mut latencies = HashMap::new();
        for write in members.iter().flat_map(|member| member.proxy.requests().writes().0) {
            let body = bulkhead_yaml::document(&String::from_utf8_lossy(&write.body))?;
            if let Some((value, at)) = body["data"]["value"].as_str().and_then(|value| sent.get_key_value(value)) {
                latencies.entry(value).or_insert(write.at.duration_since(*at).unsigned_abs());
            }
        }
        ensure!(latencies.len() == sent.len(), "{} of {} have", latencies.len(), sent.len());
        Ok(latencies.into_values().collect::<Vec<_>>())
    };
    let mut latencies = eventually("all writes have arrived", all_arrived).await;
    latencies.sort();
    Ok(latencies)
}
