//! The check for rest: the plugins settle, and then have nothing left to change.
//!
//! Settling is not enough, because the host hides many loops. A key's own write does not wake it, so a plugin that
//! writes the time on each run looks calm until something else watches that object. The check therefore has each key run
//! once more, by restarting the host, and wants nothing to change.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use jiff::SignedDuration;

use super::activity::{Calm, Run};
use super::ignore::Ignored;
use super::journal::Write;
use super::shape::{Sample, Shape, is_secret};
use super::snapshot::{Id, Snapshot};
use super::stage::Stage;

/// A controller with such a timer may change something on each run. A shorter one is a hot loop, and a longer one is a
/// resync, which should find nothing to do. A timer that aims at each full second is a little short of one.
const PERIODS: RangeInclusive<SignedDuration> = SignedDuration::from_millis(900)..=SignedDuration::from_secs(60);
/// The first pass may catch up on what the plugin does not watch, or be the one in which a timer was due anyway.
const PASSES: usize = 2;
const LINES_SHOWN: usize = 10;

struct Change {
    id: Id,
    /// Empty if the object came or went.
    path: Vec<String>,
    description: String,
}

pub async fn check(stage: &mut Stage<'_>) -> Result<()> {
    let mut runs = stage.settle(Calm::THOROUGH).await?;
    if !stage.is_checking() || !stage.host.is_running() {
        return Ok(());
    }
    let mut restless = Vec::new();
    for _ in 0..PASSES {
        let position = stage.journal.position();
        let before = stage.snapshot(None).await?;
        stage.host.stop().await?;
        stage.host.start().await?;
        runs.extend(stage.settle(Calm::STEADY).await?);
        let after = stage.snapshot(Some(&before.collections)).await?;

        let periodic;
        (periodic, restless) = judge(changes(&before, &after), &stage.journal.writes_since(position), &runs);
        for Change { id, path, .. } in periodic {
            let ignored = Ignored { kind: Some(id.kind), path };
            if !stage.periodic.contains(&ignored) {
                stage.periodic.push(ignored);
            }
        }
        if restless.is_empty() {
            return Ok(());
        }
    }
    let lines = restless.iter().take(LINES_SHOWN).map(|change| format!("\n  {}", change.description));
    bail!(
        "the plugin does not come to rest: each time that it runs, it changes something although nothing is new:{}\n\
         Write only what differs. If that is by design, list the field under `ignore`.",
        lines.collect::<String>()
    )
}

fn changes(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let names = &HashSet::new();
    let mut changes = Vec::new();
    for id in before.objects.keys().chain(after.objects.keys()).collect::<BTreeSet<_>>() {
        let whole = |what| Change { id: id.clone(), path: Vec::new(), description: format!("{id} was {what}") };
        let (old, new) = match (before.objects.get(id), after.objects.get(id)) {
            (Some(old), Some(new)) if old["metadata"]["uid"] == new["metadata"]["uid"] => (old, new),
            (old, new) => {
                changes.extend(old.map(|_| whole("deleted")).into_iter().chain(new.map(|_| whole("created"))));
                continue;
            }
        };
        let shows_values = !is_secret(&id.kind, old) && !is_secret(&id.kind, new);
        let old = Sample { value: old, names };
        for difference in Shape::common(old, old).differences(Sample { value: new, names }) {
            // It rises with an ignored field too.
            if difference.path != ["metadata", "generation"] {
                let description = format!("{id}: {}", difference.describe(shows_values));
                changes.push(Change { id: id.clone(), path: difference.path, description });
            }
        }
    }
    changes
}

/// Splits the plugins' changes into those that are periodic by design, and the others.
fn judge(mut changes: Vec<Change>, writes: &[Write], runs: &[Run]) -> (Vec<Change>, Vec<Change>) {
    let writes_of = |id: Id| writes.iter().filter(move |write| write.is_accepted && id.is_addressed_by(write));
    changes.retain(|change| writes_of(change.id.clone()).next().is_some());

    // A key that has waited for something with a timer, as for another cluster after a start, is not periodic.
    let latest: HashMap<_, _> = runs.iter().map(|run| (run.label(), run.requeue)).collect();
    let has_period = |run: &Run| latest[&run.label()].is_some_and(|timer| PERIODS.contains(&timer));

    let mut periodic = Vec::new();
    loop {
        // A controller that follows a periodic one is periodic too.
        let triggers: HashSet<_> = periodic.iter().map(|change: &Change| change.id.kind_and_key()).collect();
        let is_periodic = |run: &&Run| has_period(run) || triggers.contains(&without_cluster(&run.trigger));
        let is_excused = |write: &Write| {
            let could_be_its =
                |run: &Run| run.plugin == write.plugin && write.controller.iter().all(|it| *it == run.controller);
            runs.iter().filter(is_periodic).any(could_be_its)
        };
        let count = periodic.len();
        periodic.extend(changes.extract_if(.., |change| writes_of(change.id.clone()).any(is_excused)));
        if periodic.len() == count {
            return (periodic, changes);
        }
    }
}

/// The host writes a kind in another cluster as `Kind@secret`.
fn without_cluster(trigger: &str) -> String {
    let parts = trigger.split_once(' ').and_then(|(kind, key)| Some((kind.split_once('@')?.0, key)));
    parts.map_or_else(|| trigger.into(), |(kind, key)| format!("{kind} {key}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::activity::tests::run;
    use crate::scenario::journal::tests::write;
    use crate::scenario::snapshot::tests::snapshot;

    /// What is held against the plugin when the controller `a` has changed the Shop `a`, and `b` the Shop `b`.
    fn restless(runs: &[Run]) -> Vec<String> {
        let shops = |n| snapshot("Shop", json!({"a": {"n": n}, "b": {"n": n}, "someone-elses": {"n": n}}));
        let writes = ["a", "b"].map(|name| Write { controller: Some(name.into()), ..write("shops/status", name, 200) });
        let (_, restless) = judge(changes(&shops(1), &shops(2)), &writes, runs);
        restless.into_iter().map(|change| change.description).collect()
    }

    #[test]
    fn only_a_timer_between_a_second_and_a_minute_excuses_a_change() {
        for (timer, count) in [(None, 2), (Some(200), 2), (Some(1000), 1), (Some(60_000), 1), (Some(300_000), 2)] {
            assert_eq!(restless(&[run("a", "start", timer), run("b", "start", None)]).len(), count, "{timer:?}");
        }
    }

    #[test]
    fn a_timer_that_a_key_no_longer_asks_for_excuses_nothing() {
        assert_eq!(restless(&[run("a", "start", Some(10_000)), run("a", "cluster@fleet/east watch", None)]).len(), 2);
    }

    #[test]
    fn a_periodic_controller_excuses_one_that_it_wakes_and_no_other() {
        let heartbeat = run("a", "start", Some(5000));
        assert_eq!(restless(&[heartbeat.clone(), run("b", "Shop shop/b", None)]), ["Shop shop/b: n is 2, not 1"]);
        assert!(restless(&[heartbeat.clone(), run("b", "Shop@fleet/east shop/a", None)]).is_empty());
        assert!(restless(&[heartbeat, run("b", "Shop shop/a", None)]).is_empty());
    }

    #[test]
    fn an_object_that_is_made_again_has_changed() {
        let shop = |uid| snapshot("Shop", json!({"a": {"metadata": {"uid": uid}}}));
        let found: Vec<_> = changes(&shop("1"), &shop("2")).into_iter().map(|change| change.description).collect();
        assert_eq!(found, ["Shop shop/a was deleted", "Shop shop/a was created"]);
    }
}
