//! One owner with few large children and one with many: what it costs to make them, and to repair one of them.

use anyhow::{Context, Result, ensure};
use bench_logic::{Spec, child_name, group};
use bulkhead_control_plane::named;
use serde_json::{Value, json};

use crate::Bench;
use crate::contender::Contender::Bulkhead;
use crate::contender::Running;
use crate::content::Content;
use crate::samples::Metric;
use crate::stage::{Stage, namespace, source_name, widget_name};

const CONTROLLER: &str = "copies";
const CHILD_BYTES: usize = 200_000;
const REPAIRS: usize = 5;

pub async fn run(bench: &Bench) -> Result<()> {
    let [few, many] = bench.sizes.children;
    let baseline = measure(bench, REPAIRS).await?;
    let of_few = [Metric::FewChildrenCreateMilliseconds, Metric::FewChildrenRepairMilliseconds];
    let of_many = [Metric::ManyChildrenCreateMilliseconds, Metric::ManyChildrenRepairMilliseconds];
    for (metrics, count) in [(of_few, few), (of_many, many)] {
        for ((metric, cost), fixed) in metrics.into_iter().zip(measure(bench, count).await?).zip(baseline) {
            bench.samples.add(metric, Bulkhead, (cost - fixed) * 1e3 / (count - REPAIRS) as f64);
        }
    }
    Ok(())
}

/// The CPU seconds for making so many children, and for one repair.
async fn measure(bench: &Bench, count: usize) -> Result<[f64; 2]> {
    let controllers = [CONTROLLER.to_owned()];
    let stage = Stage::start(&controllers).await?;
    let data = Content::new(bench.round as u64).trust_bundle(CHILD_BYTES);
    let mut source = named("v1", "ConfigMap", &namespace(0), &source_name(0));
    source["data"] = data.clone();
    let mut owner = named(&format!("{}/v1", group(CONTROLLER)), "Widget", &namespace(0), &widget_name(0));
    owner["spec"] = json!(Spec { text: count.to_string(), source: source_name(0) });
    stage.create([source, owner].into_iter()).await?;

    let child = |number: usize| named("v1", "ConfigMap", &namespace(0), &child_name(CONTROLLER, &number.to_string()));
    let is_right = async |number| {
        let stored: Value = stage.admin.get(&child(number)).await?.context("a child is missing")?;
        ensure!(stored["data"] == data, "a child has the wrong data");
        Ok(())
    };
    let all_are_right = async || {
        // The last is made last.
        for number in (0..count).rev() {
            is_right(number).await?;
        }
        Ok(())
    };
    let running = Running::start(Bulkhead, &controllers, &bench.programs, &stage).await?;
    let created = running.finish(all_are_right).await?.cpu;
    let mut repaired = created;
    for number in 0..REPAIRS {
        let mut tampered = child(number);
        tampered["data"] = json!({"ca.crt": "tampered"});
        stage.admin.patch(&tampered).await?;
        repaired = running.finish(async || is_right(number).await).await?.cpu;
    }
    Ok([created.as_secs_f64(), (repaired - created).as_secs_f64() / REPAIRS as f64])
}
