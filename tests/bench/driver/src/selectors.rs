//! Few plugins and many, each of which watches the same ConfigMaps through a label selector of its own.

use anyhow::{Result, ensure};
use bulkhead_control_plane::named;
use serde_json::json;

use crate::Bench;
use crate::contender::Contender::Bulkhead;
use crate::contender::Running;
use crate::samples::Metric;
use crate::stage::{Stage, namespace, source_name};

pub async fn run(bench: &Bench) -> Result<()> {
    let [_, few, many] = bench.sizes.density;
    let objects = bench.sizes.selected_objects;
    let stage = Stage::start(&[]).await?;
    let map = |number| {
        let mut map = named("v1", "ConfigMap", &namespace(number), &source_name(number));
        map["metadata"]["labels"] = json!({"shard": (number % many).to_string()});
        map["data"] = json!({"number": number.to_string()});
        map
    };
    stage.create((0..objects).map(map)).await?;

    let record = |metric, value| bench.samples.add(metric, Bulkhead, value);
    for (count, [ready, cpu, server_cpu, memory]) in [
        (
            few,
            [
                Metric::FewSelectorsSeconds,
                Metric::FewSelectorsCpu,
                Metric::FewSelectorsServerCpu,
                Metric::FewSelectorsMb,
            ],
        ),
        (
            many,
            [
                Metric::ManySelectorsSeconds,
                Metric::ManySelectorsCpu,
                Metric::ManySelectorsServerCpu,
                Metric::ManySelectorsMb,
            ],
        ),
    ] {
        let plugins: Vec<_> = (0..count).map(|shard| format!("all-but-{shard}")).collect();
        let server_before = stage.server_cpu().await?;
        let running = Running::start(Bulkhead, &plugins, &bench.programs, &stage).await?;
        let holds_all = async || {
            let selected = count * (objects - objects / many);
            ensure!(running.metric("bulkhead_cache_objects").await? >= selected as f64, "the watches lack objects");
            Ok(())
        };
        let usage = running.finish(holds_all).await?;
        record(ready, running.ready_after.as_secs_f64() / count as f64);
        record(cpu, usage.cpu.as_secs_f64() / count as f64);
        record(server_cpu, (stage.server_cpu().await? - server_before) / count as f64);
        record(memory, usage.anonymous / 1e6 / count as f64);
    }
    Ok(())
}
