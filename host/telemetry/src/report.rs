//! A [`Status`] as headings, notes and tables: what to show, apart from whether it becomes a page or text.

use bytesize::ByteSize;
use jiff::Timestamp;

use crate::status::{CacheStatus, ControllerStatus, MemoryStatus, PluginStatus, Status};

pub enum Block {
    /// A plugin or another main part, with its state.
    Heading(String, Option<String>),
    Note(String),
    Warning(String),
    /// `minor` ones are folded away on the page.
    Table {
        title: String,
        columns: &'static [&'static str],
        rows: Vec<Vec<String>>,
        minor: bool,
    },
}

pub fn report(status: &Status) -> Vec<Block> {
    let replica = status.identity.as_ref().map(|identity| format!(", replica {identity}")).unwrap_or_default();
    let mut blocks = vec![Block::Note(format!("Version {}{replica}, as of {:.0}", status.version, status.time))];
    blocks.extend(status.unready.iter().map(|reason| Block::Warning(format!("Not ready: {reason}"))));
    if status.plugins.is_empty() {
        blocks.push(Block::Note("There are no plugins yet: drop a .wasm file into the plugin folder.".into()));
    }
    blocks.extend(status.plugins.iter().flat_map(|plugin| plugin_blocks(plugin, status.time)));
    blocks.extend(memory_blocks(status));
    if !status.caches.is_empty() {
        blocks.push(Block::Heading("Caches".into(), None));
        let problems = status
            .caches
            .iter()
            .filter_map(|it| Some(format!("{} is not being fed: {}", it.watch, it.problem.as_ref()?)));
        blocks.extend(problems.map(Block::Warning));
        blocks.push(table("", &["Watch", "Shape", "Objects", "Size"], status.caches.iter().map(cache_row), false));
    }
    blocks.retain(|block| !matches!(block, Block::Table { rows, .. } if rows.is_empty()));
    blocks
}

fn memory_blocks(status: &Status) -> Vec<Block> {
    let MemoryStatus { budget_bytes, host_bytes, cache_bytes, work_bytes, compiler_bytes, share_bytes, .. } =
        status.memory;
    let [budget, host, caches, work, compiler, share] =
        [budget_bytes, host_bytes, cache_bytes, work_bytes, compiler_bytes, share_bytes].map(ByteSize);
    let mut blocks = vec![
        Block::Heading("Memory".into(), None),
        Block::Note(format!(
            "Of a budget of {budget}, caches take {caches}, work {work}, the compiler {compiler}, and the host keeps {host}."
        )),
        Block::Note(format!("Each plugin is sure to get {share} for its caches, and as much for its work.")),
    ];
    if status.memory.compilers_waiting > 0 {
        blocks.push(Block::Warning("The compiler waits for memory.".into()));
    }
    let row = |PluginStatus { name, budget, .. }: &PluginStatus| {
        let [caches, work] = [budget.cache_bytes, budget.work_bytes].map(|bytes| ByteSize(bytes).to_string());
        vec![name.clone(), caches, work, budget.waiting_for_memory.to_string()]
    };
    blocks.push(table("", &["Plugin", "Caches", "Work", "Waiting"], status.plugins.iter().map(row), false));
    blocks
}

fn plugin_blocks(plugin: &PluginStatus, now: Timestamp) -> Vec<Block> {
    let mut blocks = vec![Block::Heading(
        format!("{} {}", plugin.name, plugin.version).trim_end().into(),
        Some(plugin.state.clone()),
    )];
    let refused = if plugin.controllers.is_empty() { "Refused" } else { "Its newest files were refused" };
    blocks.extend(plugin.refusal.iter().map(|cause| Block::Warning(format!("{refused}: {cause}"))));
    if plugin.controllers.is_empty() {
        return blocks;
    }
    let PluginStatus { cpu_seconds, memory_bytes, requests, digest, .. } = plugin;
    let mut facts =
        vec![format!("{cpu_seconds:.2} s of CPU, {} of memory now, {requests} API requests", ByteSize(*memory_bytes))];
    facts.extend(plugin.lease_holder.iter().map(|holder| format!("Lease held by {holder}")));
    facts.extend(plugin.service_account.iter().map(|account| format!("acts as {account}")));
    facts.push(digest.chars().take(19).collect());
    blocks.push(Block::Note(facts.join("; ")));

    if let waiting @ 1.. = plugin.budget.waiting_for_memory {
        blocks.push(Block::Warning(format!("{waiting} of its reconciles and lists wait for memory.")));
    }
    let controllers = || plugin.controllers.iter();
    blocks.extend(
        controllers().filter_map(|it| Some(Block::Warning(format!("{} waits: {}", it.name, it.waiting.as_ref()?)))),
    );
    let columns = &["Controller", "Queued", "Running", "Reconciles", "Errors", "Per second", "p50", "p99"];
    blocks.push(table("", columns, controllers().map(controller_row), false));
    for ControllerStatus { name, activity, .. } in controllers() {
        let failing = activity.failing.iter().map(|it| {
            let retry = it
                .next_retry
                .map_or("on a change".into(), |time| format!("in {}", span(time.duration_since(now).as_secs_f64())));
            vec![it.key.clone(), it.failures.to_string(), retry, it.error.clone()]
        });
        let title = format!("Failing keys of {name} ({})", activity.failing_keys);
        blocks.push(table(&title, &["Key", "Failures", "Next retry", "Last error"], failing, false));
        let recent = activity.recent.iter().map(|it| {
            let ago = format!("{} ago", span(now.duration_since(it.ended).as_secs_f64()));
            vec![ago, it.key.clone(), it.trigger.clone(), it.result.clone(), span(it.seconds), it.id.clone()]
        });
        blocks.push(table(
            &format!("Recent reconciles of {name}"),
            &["When", "Key", "Trigger", "Result", "Took", "Id"],
            recent,
            true,
        ));
    }
    blocks.push(table("Grant", &[], plugin.grant.iter().map(|line| vec![line.clone()]), true));
    blocks
}

fn controller_row(controller: &ControllerStatus) -> Vec<String> {
    let ControllerStatus { name, queued, running, reconciles, errors, activity, .. } = controller;
    let counts = [queued, running, reconciles, errors].map(u64::to_string);
    let latencies = [activity.p50_seconds, activity.p99_seconds].map(|seconds| seconds.map_or("-".into(), span));
    [name.clone()].into_iter().chain(counts).chain([format!("{:.2}", activity.per_second)]).chain(latencies).collect()
}

fn cache_row(cache: &CacheStatus) -> Vec<String> {
    vec![cache.watch.clone(), cache.shape.clone(), cache.objects.to_string(), ByteSize(cache.bytes as u64).to_string()]
}

fn table(title: &str, columns: &'static [&'static str], rows: impl Iterator<Item = Vec<String>>, minor: bool) -> Block {
    Block::Table { title: title.into(), columns, rows: rows.collect(), minor }
}

fn span(seconds: f64) -> String {
    match seconds.max(0.0) {
        seconds @ ..0.01 => format!("{:.1} ms", seconds * 1e3),
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..120.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.0} h", seconds / 3600.0),
    }
}
