use serde_json::{Value, json};

use super::*;
use crate::recording::{Blob, unfold};

type Asked = (&'static str, Value);

fn map(name: &str, data: Value) -> Value {
    let metadata = json!({"namespace": "n", "name": name, "uid": "u", "resourceVersion": "7"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn get(name: &str) -> Asked {
    ("cache.get", json!({"watch": "maps", "key": format!("n/{name}")}))
}

fn list() -> Asked {
    ("cache.fetch", json!({"watch": "maps"}))
}

fn write(method: &str, name: &str, body: Value) -> Asked {
    let options = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    (
        "client.write",
        json!({"method": method, "options": options, "key": format!("n/{name}"), "body": body.to_string()}),
    )
}

fn set(name: &str, value: u32) -> Asked {
    write("merge-patch", name, json!({"data": {"k": value}}))
}

/// Objects in the replies become text, as they are in a recording.
fn replay<const N: usize>(calls: [(Asked, Value); N]) -> Replay {
    let entries = calls.map(|((call, arguments), reply)| {
        let reply = if reply.is_object() { reply.to_string().into() } else { reply };
        Entry { call: call.into(), arguments, answer: Some(Answer::Reply(reply)) }
    });
    Replay::new(entries.into(), jiff::Timestamp::from_millisecond(1000).unwrap())
}

fn ask(replay: &Replay, (call, arguments): Asked) -> Option<Value> {
    replay.answer::<Value>(call, &arguments).ok().as_ref().map(unfold)
}

fn changes(replay: &Replay) -> Vec<String> {
    let describe = |change| match change {
        ChangedWrite::Changed { now, .. } => format!("changed {}", now.subject.key),
        ChangedWrite::Added(now) => format!("added {}", now.subject.key),
        ChangedWrite::Dropped(recorded) => format!("dropped {}", recorded.subject.key),
    };
    changed_writes(&replay.progress()).into_iter().map(describe).collect()
}

#[test]
fn reads_may_come_in_another_order_and_again_but_none_is_made_up() {
    let replay = replay([(get("a"), map("a", json!({}))), (get("b"), Value::Null)]);
    assert_eq!(ask(&replay, get("b")), Some(Value::Null));
    assert_eq!(ask(&replay, get("a")), Some(map("a", json!({}))));
    assert_eq!(ask(&replay, get("a")), Some(map("a", json!({}))));
    assert_eq!(ask(&replay, get("c")), None);
    assert!(replay.ended.is_cancelled() && replay.progress().was_stopped());
}

#[test]
fn a_changed_write_is_taken_to_succeed_and_a_get_shows_it() {
    let stored = |k| map("a", json!({"k": k, "other": 0}));
    let replay = replay([
        (get("a"), stored(0)),
        (set("a", 1), stored(1)),
        (get("a"), stored(1)),
        (set("b", 1), map("b", json!({}))),
    ]);
    ask(&replay, get("a"));
    assert_eq!(ask(&replay, set("a", 2)), Some(stored(2)));
    assert_eq!(ask(&replay, get("a")), Some(stored(2)));
    assert_eq!(ask(&replay, write("apply", "c", json!({}))).unwrap()["metadata"]["name"], "c");
    assert_eq!(changes(&replay), ["changed n/a", "added n/c", "dropped n/b"]);
}

#[test]
fn a_watch_that_the_recording_never_read_shows_a_new_write_of_its_kind() {
    let replay = replay([]);
    let (call, mut apply) = write("apply", "a", json!({"spec": {"replicas": 2}}));
    apply["options"] = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    ask(&replay, (call, apply));
    let read = ask(&replay, ("cache.get", json!({"watch": "Deployment.apps", "key": "n/a"})));
    assert_eq!(read.unwrap()["spec"]["replicas"], 2);
}

#[test]
fn a_read_does_not_show_a_write_that_is_no_longer_made() {
    let stored = |k| map("a", json!({"k": k}));
    let replay = replay([(get("a"), stored(0)), (set("a", 1), stored(1)), (get("a"), stored(1))]);
    ask(&replay, get("a"));
    assert_eq!(ask(&replay, get("a")), Some(stored(0)));
}

#[test]
fn a_list_cannot_be_answered_after_a_changed_write_of_its_kind_in_its_cluster() {
    let replay = replay([(list(), json!([map("a", json!({})).to_string()]))]);
    let (call, mut elsewhere) = write("delete", "a", Value::Null);
    elsewhere["cluster"] = "fleet/east".into();
    ask(&replay, (call, elsewhere));
    assert!(ask(&replay, list()).is_some());
    ask(&replay, set("a", 1));
    assert_eq!(ask(&replay, list()), None);
}

#[test]
fn a_json_patch_is_applied_to_what_was_read_and_a_blind_one_ends_the_replay() {
    let replay = replay([(get("a"), map("a", json!({"list": [1, 2], "a/b": 0})))]);
    ask(&replay, get("a"));
    let operations = json!([
        {"op": "test", "path": "/data/list/0", "value": 1},
        {"op": "move", "from": "/data/list/0", "path": "/data/list/-"},
        {"op": "replace", "path": "/data/list/0", "value": 3},
        {"op": "remove", "path": "/data/a~1b"},
    ]);
    assert_eq!(ask(&replay, write("json-patch", "a", operations.clone())), Some(map("a", json!({"list": [3, 1]}))));
    assert_eq!(ask(&replay, write("json-patch", "b", operations)), None);
}

#[test]
fn a_request_to_a_server_is_never_given_an_invented_reply() {
    let post = |body| ("http.send", json!({"method": "POST", "body": body}));
    let replay = replay([(post("a"), json!(200))]);
    assert_eq!(ask(&replay, post("b")), None);
    assert_eq!(changes(&replay), ["changed "]);
}

#[test]
fn a_servers_reply_does_not_show_a_request_that_is_no_longer_sent() {
    let send = |method, origin| ("http.send", json!({"method": method, "origin": origin}));
    let replay =
        replay([(send("POST", "a"), json!(201)), (send("GET", "a"), json!(200)), (send("GET", "b"), json!(204))]);
    assert_eq!(ask(&replay, send("GET", "b")), Some(json!(204)));
    assert_eq!(ask(&replay, send("GET", "a")), None);
}

#[test]
fn the_store_misses_what_was_not_recorded_or_has_been_deleted_since() {
    let store = |call, key| (call, json!({"key": key}));
    let replay = replay([(store("store.get", "token"), json!("dg=="))]);
    assert_eq!(ask(&replay, store("store.get", "other")), Some(Value::Null));
    assert_eq!(ask(&replay, store("store.get", "token")), Some(json!("dg==")));
    ask(&replay, store("store.delete", "token"));
    assert_eq!(ask(&replay, store("store.get", "token")), Some(Value::Null));
    assert!(replay.progress().recorded[0].may_hold_secret_data());
}

#[test]
fn a_call_that_moves_to_another_cluster_is_another_call() {
    let emit = |cluster| ("events.emit", json!({"cluster": cluster, "key": "n/a"}));
    let replay = replay([(emit("fleet/east"), Value::Null)]);
    ask(&replay, emit("fleet/west"));
    assert_eq!(changes(&replay), ["added n/a", "dropped n/a"]);
    assert_eq!(replay.progress().made[0].0.summary(), "events.emit n/a in fleet/west");
}

#[test]
fn time_and_chance_go_on_past_the_recording() {
    let replay = replay([(("clock.now", Value::Null), json!(5))]);
    assert_eq!([(); 2].map(|()| ask(&replay, ("clock.now", Value::Null)).unwrap()), [5, 6]);
    assert_eq!(replay.answer::<Blob>("random.bytes", &16).unwrap().0.len(), 16);
}
