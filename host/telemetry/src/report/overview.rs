//! A [`Status`]: one table of all plugins, the memory budget, whatever is in trouble, and then each plugin.

use std::cmp::Reverse;

use bytesize::ByteSize;
use jiff::Timestamp;

use super::{Block, Cell, ago, connections, count, due, plugin, section, table};
use crate::explanation::Subject;
use crate::status::{CacheStatus, ControllerStatus, MemoryStatus, PluginStatus, Status};

/// The table of plugins has only the start of a long reason, and the plugin's own part has the rest.
const LONGEST_REASON: usize = 160;

pub fn status(status: &Status) -> Vec<Block> {
    let mut plugins: Vec<_> = status.plugins.iter().collect();
    plugins.sort_by_cached_key(|it| (it.state != "refused", troubles(it).is_empty(), Reverse(failing_keys(it))));
    let mut blocks = vec![summary(status)];
    blocks.extend(status.unready.iter().map(|reason| Block::Warning(format!("Not ready: {reason}"))));
    blocks.extend(status.webhook_problems.iter().map(|problem| Block::Warning(format!("Webhooks: {problem}"))));
    blocks.extend(memory(&status.memory));
    if plugins.is_empty() {
        blocks.push(Block::Note("There are no plugins yet: drop a .wasm file into the plugin folder.".into()));
    }
    let columns = &["Plugin", "State", "Version", "Queued", "Per second", "CPU", "Caches", "Work", "Trouble"];
    blocks.extend(table("", columns, plugins.iter().map(|it| plugin_row(it))));
    blocks.extend(fights(&plugins, status.time));
    blocks.extend(failing(&plugins, status.time));
    blocks.extend(connections::sections(&plugins));
    blocks.extend(section(
        "Caches",
        &["Watch", "Shape", "Objects", "Size", "Trouble"],
        status.caches.iter().map(cache_row),
    ));
    if !plugins.is_empty() {
        blocks.push(Block::Heading("Each plugin".into(), None));
    }
    blocks.extend(plugins.iter().map(|it| plugin::details(it, status.time)));
    blocks
}

fn summary(status: &Status) -> Block {
    let plugins = count(status.plugins.len(), "plugin");
    let troubled = status.plugins.iter().filter(|plugin| !troubles(plugin).is_empty()).count();
    let troubled = if troubled == 0 { "none".into() } else { troubled.to_string() };
    let replica = status.identity.as_ref().map(|identity| format!(", replica {identity}")).unwrap_or_default();
    Block::Note(format!(
        "{plugins}, {troubled} in trouble. Version {}{replica}, as of {:.0}.",
        status.version, status.time
    ))
}

fn memory(memory: &MemoryStatus) -> Vec<Block> {
    let MemoryStatus { budget_bytes, host_bytes, cache_bytes, work_bytes, compiler_bytes, share_bytes, .. } = *memory;
    let [budget, host, caches, work, compiler, share] =
        [budget_bytes, host_bytes, cache_bytes, work_bytes, compiler_bytes, share_bytes].map(ByteSize);
    let parts = vec![("host", host_bytes), ("caches", cache_bytes), ("work", work_bytes), ("compiler", compiler_bytes)];
    let mut blocks = vec![
        Block::Meter { total: budget_bytes, parts },
        Block::Note(format!(
            "Of a memory budget of {budget}, the host keeps {host}, caches take {caches}, work {work} and the compiler \
             {compiler}. Each plugin is sure to get {share} for its caches, and as much for its work."
        )),
    ];
    if memory.compilers_waiting > 0 {
        blocks.push(Block::Warning("The compiler waits for memory.".into()));
    }
    blocks
}

fn failing_keys(plugin: &PluginStatus) -> usize {
    plugin.controllers.iter().map(|controller| controller.activity.failing_keys).sum()
}

/// Empty if all is well.
fn troubles(plugin: &PluginStatus) -> Vec<String> {
    let mut troubles = plugin::problems(plugin);
    let fights: usize = plugin.controllers.iter().map(|controller| controller.activity.fights.len()).sum();
    for (number, noun) in [(fights, "fight"), (failing_keys(plugin), "failing key")] {
        if number > 0 {
            troubles.insert(0, count(number, noun));
        }
    }
    troubles
}

fn plugin_row(plugin: &PluginStatus) -> Vec<Cell> {
    let controllers = || plugin.controllers.iter();
    let mut trouble = troubles(plugin).join("; ");
    if let Some((end, _)) = trouble.char_indices().nth(LONGEST_REASON) {
        trouble.replace_range(end.., "…");
    }
    vec![
        Cell::plugin(&plugin.name),
        plugin::state(plugin),
        Cell::from(&plugin.version),
        controllers().map(|it| it.queued).sum::<u64>().into(),
        format!("{:.2}", controllers().fold(0.0, |sum, it| sum + it.activity.per_second)).into(),
        format!("{:.1} s", plugin.cpu_seconds).into(),
        ByteSize(plugin.budget.cache_bytes).into(),
        ByteSize(plugin.budget.work_bytes).into(),
        Cell::bad(trouble),
    ]
}

/// Each with its plugin's name.
fn controllers<'a>(plugins: &[&'a PluginStatus]) -> impl Iterator<Item = (&'a str, &'a ControllerStatus)> {
    plugins.iter().flat_map(|plugin| plugin.controllers.iter().map(|controller| (plugin.name.as_str(), controller)))
}

fn fights(plugins: &[&PluginStatus], now: Timestamp) -> Vec<Block> {
    let rows = controllers(plugins).flat_map(|(_, controller)| &controller.activity.fights).map(|fight| {
        vec![
            Cell::object(&fight.kind, fight.namespace.as_deref(), &fight.name),
            Cell::from(&fight.manager),
            fight.rival.as_deref().unwrap_or("unknown").into(),
            ago(fight.since, now).into(),
            fight.fields.join(", ").into(),
        ]
    });
    section("Fights", &["Object", "Between", "And", "Began", "Over"], rows)
}

fn failing(plugins: &[&PluginStatus], now: Timestamp) -> Vec<Block> {
    let rows = controllers(plugins).flat_map(|(plugin, controller)| {
        controller.activity.failing.iter().map(move |failing| {
            vec![
                format!("{plugin}/{}", controller.name).into(),
                Cell::explained(&failing.key, Subject::key(plugin, &failing.key)),
                failing.failures.into(),
                failing.next_retry.map_or("on a change".into(), |time| due(time, now)).into(),
                if failing.error.is_empty() { "(no longer remembered)" } else { &failing.error }.into(),
            ]
        })
    });
    let total: usize = plugins.iter().map(|plugin| failing_keys(plugin)).sum();
    let columns = &["Controller", "Key", "Failures", "Next retry", "Last error"];
    let mut blocks = section(&format!("Failing keys ({total})"), columns, rows);
    let listed: usize = controllers(plugins).map(|(_, controller)| controller.activity.failing.len()).sum();
    if total > listed {
        blocks.push(Block::Note(format!("{} more are failing. Each can be explained by its name.", total - listed)));
    }
    blocks
}

fn cache_row(cache: &CacheStatus) -> Vec<Cell> {
    vec![
        Cell::from(&cache.watch),
        Cell::from(&cache.shape),
        cache.objects.into(),
        ByteSize(cache.bytes as u64).into(),
        Cell::bad(cache.problem.as_ref().map(|problem| format!("It is not being fed: {problem}")).unwrap_or_default()),
    ]
}
