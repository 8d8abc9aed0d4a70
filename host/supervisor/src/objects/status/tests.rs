use jiff::Timestamp;

use super::super::spec::LastGood;
use super::*;

fn report(generation: i64, state: State, message: &str) -> Report {
    Report { uid: "1".into(), generation, state, digest: Some("sha256:a".into()), message: message.into() }
}

/// The status that the writer `a` makes at this second, when it is well and `b` reports this.
fn next(before: &Status, second: i64, generation: i64, other: Option<Report>) -> Status {
    let local = Local {
        report: report(generation, State::Running, ""),
        running: Some(LastGood::default()),
        findings: Some(Findings { rights: Ok(Missing::default()), crds: Vec::new() }),
        ..Local::default()
    };
    let others = [("b", other.as_ref())].into();
    before.next(
        &Observation { wanted: None, local: &local, identity: "a", others },
        Timestamp::from_second(second).unwrap(),
    )
}

fn ready(status: &Status) -> (&str, i64, &str) {
    let ready = &status.conditions[0];
    (&ready.status, ready.observed_generation, &ready.message)
}

fn running() -> Status {
    next(&Status::default(), 0, 1, Some(report(1, State::Running, "")))
}

#[test]
fn it_is_ready_only_once_every_replica_runs_this_generation_of_this_object() {
    assert_eq!(ready(&running()), ("True", 1, ""));
    let of_forerunner = Report { uid: "0".into(), ..report(2, State::Running, "") };
    for old_news in [None, Some(report(1, State::Running, "")), Some(of_forerunner)] {
        assert_eq!(ready(&next(&running(), 1, 2, old_news)), ("False", 2, "not every replica runs it yet"));
    }
}

#[test]
fn neither_time_nor_a_replica_that_starts_changes_it() {
    for other in [Some(report(1, State::Running, "")), Some(report(1, State::Loading, "")), None] {
        assert_eq!(next(&running(), 300, 1, other), running());
    }
}

#[test]
fn the_replica_that_failed_is_named() {
    let status = next(&running(), 1, 1, Some(report(1, State::Refused, "the disk is full")));
    assert_eq!(ready(&status), ("False", 1, "on b: the disk is full"));
    assert_eq!(status.replicas.iter().map(|it| it.state).collect::<Vec<_>>(), [State::Running, State::Refused]);
}

#[test]
fn it_reads_back_as_it_was_written() {
    assert_eq!(serde_json::from_value::<Status>(serde_json::json!(running())).unwrap(), running());
}
