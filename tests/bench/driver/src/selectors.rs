//! Few plugins and many, each of which watches the same ConfigMaps through a label selector of its own.

use anyhow::{Result, ensure};
use bulkhead_control_plane::named;
use serde_json::json;

use crate::Bench;
use crate::contender::Contender::Bulkhead;
use crate::contender::Running;
use crate::samples::Metric::*;
use crate::stage::{Stage, namespace, source_name};

pub async fn run(bench: &Bench) -> Result<()> {
    let counts @ [one, few, many] = bench.sizes.density;
    let objects = bench.sizes.selected_objects;
    let stage = Stage::start(&[]).await?;
    let map = |number| {
        let mut map = named("v1", "ConfigMap", &namespace(number), &source_name(number));
        map["metadata"]["labels"] = json!({"shard": (number % many).to_string()});
        map["data"] = json!({"number": number.to_string()});
        map
    };
    stage.create((0..objects).map(map)).await?;

    let mut costs = Vec::new();
    for count in counts {
        let plugins: Vec<_> = (0..count).map(|shard| format!("all-but-{shard}")).collect();
        let server_before = stage.server_cpu().await?;
        let running = Running::start(Bulkhead, &plugins, &bench.programs, &stage).await?;
        let holds_all = async || {
            let selected = count * (objects - objects / many);
            ensure!(running.metric("bulkhead_cache_objects").await? >= selected as f64, "the watches lack objects");
            Ok(())
        };
        let usage = running.finish(holds_all).await?;
        let server_cpu = stage.server_cpu().await? - server_before;
        costs.push([running.ready_after.as_secs_f64(), usage.cpu.as_secs_f64(), server_cpu, usage.anonymous / 1e6]);
    }

    // What the first plugin costs would count for the few ten times as much as for the many.
    let of_few = [FewSelectorsSeconds, FewSelectorsCpu, FewSelectorsServerCpu, FewSelectorsMb];
    let of_many = [ManySelectorsSeconds, ManySelectorsCpu, ManySelectorsServerCpu, ManySelectorsMb];
    for (metrics, cost, count) in [(of_few, costs[1], few), (of_many, costs[2], many)] {
        for ((metric, cost), first) in metrics.into_iter().zip(cost).zip(costs[0]) {
            bench.samples.add(metric, Bulkhead, (cost - first) / (count - one) as f64);
        }
    }
    Ok(())
}
