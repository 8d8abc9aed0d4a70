//! What plugins have to do with besides the host's own caches: their webhooks, other servers and other clusters.

use bytesize::ByteSize;

use super::{Block, Cell, Tone, section};
use crate::status::{ClusterStatus, OriginStatus, PluginStatus, WebhookStatus};

/// A webhook, an origin or a cluster.
trait Connection: Sized {
    const TITLE: &str;
    const NOUN: &str;
    /// The first is for the plugin, and the last for the trouble.
    const COLUMNS: &[&str];

    fn all(plugin: &PluginStatus) -> &[Self];
    fn name(&self) -> &str;
    /// What is wrong with it now.
    fn trouble(&self) -> Option<String>;
    /// Those between its name and its trouble.
    fn cells(&self) -> Vec<Cell>;

    /// What is said in place of trouble.
    fn remark(&self) -> String {
        String::new()
    }
}

/// One table of each sort for all plugins, trouble first.
pub(super) fn sections(plugins: &[&PluginStatus]) -> Vec<Block> {
    let all = [list::<WebhookStatus>(plugins), list::<OriginStatus>(plugins), list::<ClusterStatus>(plugins)];
    all.into_iter().flatten().collect()
}

/// At most one of each sort, since a plugin may have hundreds of clusters.
pub(super) fn problems(plugin: &PluginStatus) -> impl Iterator<Item = String> {
    [problem::<WebhookStatus>(plugin), problem::<OriginStatus>(plugin), problem::<ClusterStatus>(plugin)]
        .into_iter()
        .flatten()
}

fn list<C: Connection>(plugins: &[&PluginStatus]) -> Vec<Block> {
    let mut all = Vec::new();
    for plugin in plugins {
        all.extend(C::all(plugin).iter().map(|it| (&plugin.name, it, it.trouble())));
    }
    all.sort_by_key(|(.., trouble)| trouble.is_none());
    let title = format!("{} ({})", C::TITLE, all.len());
    let rows = all.into_iter().map(|(plugin, it, trouble)| {
        let last = trouble.map_or_else(|| it.remark().into(), Cell::bad);
        [Cell::plugin(plugin), it.name().into()].into_iter().chain(it.cells()).chain([last]).collect()
    });
    section(&title, C::COLUMNS, rows)
}

fn problem<C: Connection>(plugin: &PluginStatus) -> Option<String> {
    let mut troubled = C::all(plugin).iter().filter_map(|it| Some((it.name(), it.trouble()?)));
    let (name, trouble) = troubled.next()?;
    Some(match troubled.count() {
        0 => format!("{} {name}: {trouble}", C::NOUN),
        more => format!("{} {}s are in trouble, such as {name}: {trouble}", more + 1, C::NOUN),
    })
}

impl Connection for WebhookStatus {
    const TITLE: &str = "Webhooks";
    const NOUN: &str = "webhook";
    const COLUMNS: &[&str] = &["Plugin", "Webhook", "Type", "Reviews", "Denials", "Failures", "Trouble"];

    fn all(plugin: &PluginStatus) -> &[Self] {
        &plugin.webhooks
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn trouble(&self) -> Option<String> {
        let failure = self.last_failure.as_ref().filter(|_| self.is_failing);
        self.waiting.clone().or_else(|| failure.map(|cause| format!("its last review failed: {cause}")))
    }

    fn cells(&self) -> Vec<Cell> {
        vec![Cell::from(&self.type_), self.reviews.into(), self.denials.into(), self.failures.into()]
    }

    fn remark(&self) -> String {
        self.last_failure.as_ref().map(|cause| format!("an earlier review failed: {cause}")).unwrap_or_default()
    }
}

impl Connection for OriginStatus {
    const TITLE: &str = "HTTP origins";
    const NOUN: &str = "origin";
    const COLUMNS: &[&str] = &["Plugin", "Origin", "Credentials", "Requests", "Failures", "Trouble"];

    fn all(plugin: &PluginStatus) -> &[Self] {
        &plugin.http
    }

    fn name(&self) -> &str {
        &self.origin
    }

    /// A credential comes first, since requests fail for want of it.
    fn trouble(&self) -> Option<String> {
        let unusable = self.credentials.iter().find_map(|credential| {
            Some(format!("its credential {} cannot be used: {}", credential.name, credential.problem.as_ref()?))
        });
        unusable.or_else(|| self.last_failure.as_ref().map(|cause| format!("its last request failed: {cause}")))
    }

    fn cells(&self) -> Vec<Cell> {
        let names: Vec<_> = self.credentials.iter().map(|credential| credential.name.as_str()).collect();
        vec![names.join(", ").into(), self.requests.into(), self.failures.into()]
    }
}

impl Connection for ClusterStatus {
    const TITLE: &str = "Other clusters";
    const NOUN: &str = "cluster";
    const COLUMNS: &[&str] = &["Plugin", "Cluster", "Server", "State", "Requests", "Objects", "Size", "Trouble"];

    fn all(plugin: &PluginStatus) -> &[Self] {
        &plugin.clusters
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn trouble(&self) -> Option<String> {
        let unfed = || {
            let (cache, cause) = self.caches.iter().find_map(|cache| Some((cache, cache.problem.as_ref()?)))?;
            Some(format!("its cache of {} is not being fed: {cause}", cache.watch))
        };
        self.problem.clone().or_else(unfed)
    }

    fn cells(&self) -> Vec<Cell> {
        let tone = match self.state.as_str() {
            "up" => Tone::Good,
            "connecting" => Tone::Plain,
            _ => Tone::Bad,
        };
        vec![
            self.server.as_deref().unwrap_or("-").into(),
            Cell::toned(&self.state, tone),
            self.requests.into(),
            self.caches.iter().map(|cache| cache.objects).sum::<usize>().into(),
            ByteSize(self.caches.iter().map(|cache| cache.bytes as u64).sum()).into(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plugin(lists: Value) -> PluginStatus {
        let mut plugin = json!(PluginStatus::default());
        lists.as_object().unwrap().iter().for_each(|(name, list)| plugin[name] = list.clone());
        serde_json::from_value(plugin).unwrap()
    }

    fn webhook(is_failing: bool) -> Value {
        json!({
            "name": "check", "type": "validator", "matches": [], "reviews": 2, "denials": 0, "failures": 1,
            "lastFailure": "it trapped", "isFailing": is_failing,
        })
    }

    #[test]
    fn a_webhook_is_in_trouble_only_until_it_answers_again() {
        let problems = |is_failing| Vec::from_iter(problems(&plugin(json!({"webhooks": [webhook(is_failing)]}))));
        assert_eq!(problems(true), ["webhook check: its last review failed: it trapped"]);
        assert!(problems(false).is_empty());
    }

    #[test]
    fn many_clusters_make_one_problem_and_those_in_trouble_are_listed_first() {
        let cluster = |name: &str, problem: Option<&str>, unfed: Option<&str>| {
            let cache = json!({"watch": "pods", "shape": "whole", "objects": 1, "bytes": 1, "problem": unfed});
            json!({"name": name, "state": "up", "problem": problem, "requests": 0, "caches": [cache]})
        };
        let clusters = [cluster("a", None, None), cluster("b", None, Some("403")), cluster("c", Some("down"), None)];
        let plugin = plugin(json!({"clusters": clusters}));
        let expected = "2 clusters are in trouble, such as b: its cache of pods is not being fed: 403";
        assert_eq!(Vec::from_iter(problems(&plugin)), [expected]);
        let [_, Block::Table { rows, .. }] = &sections(&[&plugin])[..] else { panic!("it is not one table") };
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row[1].text.as_str())), ["b", "c", "a"]);
    }
}
