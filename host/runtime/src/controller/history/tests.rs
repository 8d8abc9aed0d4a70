use bulkhead_budget::{Account, Budget};
use bytesize::ByteSize;
use serde_json::json;

use super::*;
use crate::controller::{Answer, Outcome, Step, Trigger};

fn history() -> History {
    History::new(Charge::shared(&Account::new(&Budget::new(ByteSize::gib(1)), "history")))
}

fn key(number: usize) -> Key {
    Key::new(Some("shop"), &format!("widget-{number}"))
}

fn step(verb: &'static str, kind: &str, object: Key, answer: Answer) -> Step {
    Step { answer, ..Step::new(verb, kind.into(), Some(object)) }
}

/// A run that reads its object, ensures a child and sets its status.
fn ended<'a>(key: &'a Key, trigger: &'a Trigger, outcome: &'a Outcome) -> Ended<'a> {
    let child = Key::new(key.namespace(), &format!("{}-config", key.name()));
    let steps = vec![
        step("read", "Widget", key.clone(), Answer::Found),
        step("ensure", "ConfigMap", child, Answer::Done),
        step("patch", "Widget", key.clone(), Answer::Done).subresource(Some("status")),
    ];
    let took = Duration::from_millis(3);
    Ended { key, trigger, id: fastrand::u64(..), took, outcome, next: None, steps, steps_left_out: 0 }
}

fn succeed(history: &mut History, number: usize, key_count: usize) {
    history.add(&ended(&key(number), &Trigger::Start, &Outcome::Done), 0, key_count, Instant::now());
}

#[test]
fn a_run_reads_back_as_it_was_also_with_more_kinds_than_there_are_words() {
    let mut history = history();
    let own = key(1);
    let trigger = Trigger::change("Secret".into(), Some(Key::new(None, "é")));
    let outcome = Outcome::retry("no");
    for number in 0..200 {
        let kind = format!("Kind{number}");
        let mut run = ended(&own, &trigger, &outcome);
        run.steps.push(step("list", &kind, Key::new(Some("a"), ""), Answer::Listed(300)).detail(Some("x=y".into())));
        run.steps.push(step("get", &kind, Key::new(None, "b"), Answer::Failed("refused".into())));
        history.add(&run, 1, 1, Instant::now());

        let read = json!(history.runs_of(&own)[0]);
        assert_eq!([&read["id"], &read["trigger"], &read["error"]], [&format!("{:016x}", run.id), "Secret é", "no"]);
        let calls = json!([
            {"verb": "read", "kind": "Widget", "namespace": "shop", "name": "widget-1", "result": "found"},
            {"verb": "ensure", "kind": "ConfigMap", "namespace": "shop", "name": "widget-1-config", "result": "done"},
            {"verb": "patch", "kind": "Widget", "namespace": "shop", "name": "widget-1", "subresource": "status", "result": "done"},
            {"verb": "list", "kind": kind, "namespace": "a", "detail": "x=y", "result": "listed", "number": 300},
            {"verb": "get", "kind": kind, "name": "b", "result": "failed", "error": "refused"},
        ]);
        assert_eq!(read["calls"], calls);
    }
}

#[test]
fn the_last_runs_of_ten_thousand_keys_fit_and_a_busy_key_pushes_none_out() {
    let mut history = history();
    (0..10_000).for_each(|number| succeed(&mut history, number, 10_000));
    (0..1000).for_each(|_| succeed(&mut history, 0, 10_000));
    assert_eq!(history.snapshot().runs().count(), 10_000);
    assert!(history.bytes() < 768 << 10, "{}", history.bytes());
    assert_eq!([0, 1].map(|number| history.runs_of(&key(number)).len()), [SHOWN_OF_A_KEY, 1]);
}

#[test]
fn keys_that_come_and_go_stay_within_the_bounds_and_leave_a_failing_one_alone() {
    let mut history = history();
    let failure = Outcome::retry("x".repeat(5000));
    history.add(&ended(&key(0), &Trigger::Enqueue, &Outcome::retry("cause")), 1, 10, Instant::now());
    for number in 1..5000 {
        let outcome = if number % 2 == 0 { &failure } else { &Outcome::Done };
        history.add(
            &ended(&key(number), &Trigger::Start, outcome),
            outcome.error().is_some().into(),
            10,
            Instant::now(),
        );
    }
    assert!(history.bytes() < LAST_RUNS.least + TROUBLED.least + (80 << 10), "{}", history.bytes());
    assert_eq!(history.last_error(&key(0)).as_deref(), Some("cause"));
}

#[test]
fn retries_do_not_push_out_the_run_that_began_the_trouble() {
    let mut history = history();
    let failure = Outcome::retry("no");
    history.add(&ended(&key(0), &Trigger::Enqueue, &failure), 1, 1, Instant::now());
    (2..500).for_each(|count| history.add(&ended(&key(0), &Trigger::Retry, &failure), count, 1, Instant::now()));
    let triggers: Vec<_> = history.runs_of(&key(0)).into_iter().map(|run| run.summary.trigger).collect();
    assert_eq!(triggers, ["retry", "enqueue"]);
}

#[test]
fn a_key_is_announced_once_it_keeps_failing_and_again_only_much_later_or_for_a_new_error() {
    let mut history = history();
    let start = Instant::now();
    let at = |seconds| start + Duration::from_secs(seconds);
    let fail = |history: &mut History, error: &str, failures| {
        history.add(&ended(&key(0), &Trigger::Retry, &Outcome::retry(error)), failures, 1, start);
    };
    fail(&mut history, "one", 2);
    assert_eq!(history.take_due(at(9)), None);
    fail(&mut history, "one", 3);
    assert_eq!([1, 10, 600].map(|seconds| history.take_due(at(seconds)).is_some()), [false, true, false]);
    fail(&mut history, "two", 4);
    assert_eq!([20, 70, 600, 2000].map(|seconds| history.take_due(at(seconds)).is_some()), [false, true, false, true]);
    succeed(&mut history, 0, 1);
    assert!(!history.has_trouble());
}
