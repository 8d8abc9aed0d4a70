//! All that the status says of one plugin.

use bytesize::ByteSize;
use jiff::Timestamp;

use super::{Block, Cell, Tone, ago, connections, folded, span, table};
use crate::status::{ControllerStatus, PluginStatus};

pub(super) fn state(plugin: &PluginStatus) -> Cell {
    let tone = match plugin.state.as_str() {
        "running" => Tone::Good,
        "refused" => Tone::Bad,
        _ => Tone::Plain,
    };
    Cell::toned(&plugin.state, tone)
}

/// What is wrong with it as a whole, as opposed to with its keys.
pub(super) fn problems(plugin: &PluginStatus) -> Vec<String> {
    let refused = if plugin.state == "refused" { "Refused" } else { "Its newest files were refused" };
    let mut problems = Vec::from_iter(plugin.refusal.as_ref().map(|cause| format!("{refused}: {cause}")));
    problems.extend(
        plugin.controllers.iter().filter_map(|it| Some(format!("{} waits: {}", it.name, it.waiting.as_ref()?))),
    );
    if let waiting @ 1.. = plugin.budget.waiting_for_memory {
        problems.push(format!("{waiting} of its reconciles and lists wait for memory"));
    }
    problems.extend(connections::problems(plugin));
    problems
}

pub(super) fn details(plugin: &PluginStatus, now: Timestamp) -> Block {
    let mut blocks: Vec<_> = problems(plugin).into_iter().map(Block::Warning).collect();
    let facts = facts(plugin).into_iter().filter_map(|(name, fact)| Some(vec![name.into(), fact?.into()]));
    blocks.extend(table("", &[], facts));
    let columns = &["Controller", "Queued", "Running", "Reconciles", "Errors", "Per second", "p50", "p99"];
    blocks.extend(table("", columns, plugin.controllers.iter().map(controller_row)));
    for ControllerStatus { name, activity, .. } in &plugin.controllers {
        let recent = activity.recent.iter().map(|run| {
            let has_failed = matches!(run.result.as_str(), "failed" | "gave up");
            vec![
                ago(run.ended, now).into(),
                Cell::key(&plugin.name, &run.key),
                Cell::from(&run.trigger),
                Cell::toned(&run.result, if has_failed { Tone::Bad } else { Tone::Plain }),
                span(run.seconds).into(),
                Cell::from(&run.id),
            ]
        });
        let columns = &["When", "Key", "Trigger", "Result", "Took", "Id"];
        blocks.extend(folded(table(&format!("Recent reconciles of {name}"), columns, recent)));
    }
    blocks.extend(connection_tables(plugin).into_iter().filter_map(folded));
    blocks.extend(folded(table("Grant", &[], plugin.grant.iter().map(|line| vec![line.into()]))));
    let title = format!("{} {}", plugin.name, plugin.version).trim_end().into();
    Block::Plugin { name: plugin.name.clone(), title, state: state(plugin), blocks }
}

/// What the tables of all webhooks and origins have no room for.
fn connection_tables(plugin: &PluginStatus) -> [Option<Block>; 2] {
    let matches =
        plugin.webhooks.iter().flat_map(|it| it.matches.iter().map(|line| vec![(&it.name).into(), line.into()]));
    let credentials = plugin.http.iter().flat_map(|origin| {
        origin.credentials.iter().map(|it| {
            let problem = Cell::bad(it.problem.as_deref().unwrap_or_default());
            vec![Cell::from(&origin.origin), Cell::from(&it.name), Cell::from(&it.source), problem]
        })
    });
    [
        table("What its webhooks review", &[], matches),
        table("Credentials", &["Origin", "Name", "Source", "Trouble"], credentials),
    ]
}

fn facts(plugin: &PluginStatus) -> Vec<(&'static str, Option<String>)> {
    let PluginStatus { cpu_seconds, memory_bytes, requests, .. } = plugin;
    let usage =
        format!("{cpu_seconds:.2} s of CPU, {} in instances now, {requests} API requests", ByteSize(*memory_bytes));
    let is_loaded = !plugin.digest.is_empty();
    vec![
        ("Source", plugin.source.clone()),
        ("Pushed digest", plugin.source_digest.clone()),
        ("Digest of its .wasm", is_loaded.then(|| plugin.digest.clone())),
        ("Lease held by", plugin.lease_holder.clone()),
        ("Acts as", plugin.service_account.clone()),
        ("Confined to", (!plugin.namespaces.is_empty()).then(|| plugin.namespaces.join(", "))),
        ("Has used", is_loaded.then_some(usage)),
    ]
}

fn controller_row(controller: &ControllerStatus) -> Vec<Cell> {
    let ControllerStatus { name, queued, running, reconciles, errors, activity, .. } = controller;
    let counts = [queued, running, reconciles, errors].map(u64::to_string);
    let latencies = [activity.p50_seconds, activity.p99_seconds].map(|seconds| seconds.map_or("-".into(), span));
    let rate = format!("{:.2}", activity.per_second);
    [name.clone()].into_iter().chain(counts).chain([rate]).chain(latencies).map(Cell::from).collect()
}
