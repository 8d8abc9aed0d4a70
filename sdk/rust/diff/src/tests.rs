use serde::Deserialize;
use serde_json::json;

use super::*;

fn carried(before: Value, after: Value, stored: Value) -> Result<Value, Obstacle> {
    carry_over::<Value>(&before, &after, &stored, &|_| true)
}

/// The `unseen` of each item after the edit, where each stored item has its position as that field.
fn origins(before: Value, after: Value) -> Result<Value, Obstacle> {
    let mut stored = before.clone();
    for (position, item) in stored.as_array_mut().unwrap().iter_mut().enumerate() {
        item["unseen"] = position.into();
    }
    let mut merged = carried(json!({"list": before}), json!({"list": after}), json!({"list": stored}))?;
    let items = merged["list"].as_array_mut().unwrap();
    let origins = items.iter_mut().map(|item| item.as_object_mut().unwrap().remove("unseen")).collect();
    assert_eq!(merged["list"], after);
    Ok(origins)
}

fn named(items: &[(&str, &str)]) -> Value {
    items.iter().map(|(name, image)| json!({"name": name, "image": image})).collect()
}

fn only(field: &str, values: Value) -> Value {
    items_of(&values).iter().map(|value| json!({field: value})).collect()
}

#[test]
fn an_item_keeps_its_unseen_fields_wherever_it_goes() {
    for (after, right) in [
        (&[("a", "9"), ("b", "2"), ("c", "3")][..], json!([0, 1, 2])),
        (&[("a", "2"), ("b", "1"), ("c", "3")], json!([0, 1, 2])),
        (&[("c", "7"), ("b", "8"), ("a", "9")], json!([2, 1, 0])),
        (&[("b", "9"), ("c", "3")], json!([1, 2])),
        (&[("new", "1"), ("a", "9"), ("c", "3")], json!([null, 0, 2])),
        (&[("renamed", "1"), ("b", "2"), ("c", "3")], json!([0, 1, 2])),
        (&[("b", "2"), ("c", "3"), ("other", "1")], json!([1, 2, null])),
    ] {
        assert_eq!(origins(named(&[("a", "1"), ("b", "2"), ("c", "3")]), named(after)), Ok(right), "{after:?}");
    }
}

#[test]
fn items_with_no_name_are_told_apart_by_value_and_place() {
    for (field, before, after, right) in [
        ("image", json!(["x", "x"]), json!(["y", "x"]), json!([0, 1])),
        ("image", json!(["x", "y"]), json!(["y", "y"]), json!([0, 1])),
        ("image", json!(["x", "x"]), json!(["n", "x", "x"]), json!([null, 0, 1])),
        ("image", json!(["x", "y", "z"]), json!(["y", "n"]), json!([1, 2])),
        ("containerPort", json!([80, 53]), json!([53, 80]), json!([1, 0])),
        ("containerPort", json!([80, 53]), json!([8080, 53]), json!([0, 1])),
        ("weight", json!([90, 10]), json!([80, 20]), json!([0, 1])),
    ] {
        assert_eq!(origins(only(field, before), only(field, after.clone())), Ok(right), "{after}");
    }
    let rules = json!([{"host": "a", "to": "x"}, {"host": "b", "to": "y"}]);
    assert_eq!(origins(rules.clone(), json!([{"host": "b", "to": "z"}])), Ok(json!([1])));
    assert_eq!(origins(rules, json!([{"host": "a", "to": "y"}, {"host": "b", "to": "x"}])), Ok(json!([0, 1])));
}

#[test]
fn a_guess_is_refused_if_it_could_lose_something() {
    for (before, after) in [(json!(["x", "x"]), json!(["x"])), (json!(["x", "y"]), json!(["z"]))] {
        let list = |images: &Value| json!({"list": only("image", images.clone())});
        assert_eq!(carried(list(&before), list(&after), list(&before)), Ok(list(&after)));
        assert_eq!(origins(only("image", before), only("image", after)), Err(Obstacle::Ambiguous("list".into())));
    }
}

#[test]
fn amounts_that_may_have_moved_are_refused_if_their_items_differ() {
    for (before, after) in [(json!([20, 10]), json!([10, 20])), (json!([1, 2]), json!([2, 3]))] {
        let list = |amounts: &Value| json!({"list": only("priority", amounts.clone())});
        assert_eq!(carried(list(&before), list(&after), list(&before)), Ok(list(&after)));
        assert_eq!(origins(only("priority", before), only("priority", after)), Err(Obstacle::Ambiguous("list".into())));
    }
}

#[test]
fn an_item_that_may_have_been_renamed_does_not_lose_its_unseen_fields() {
    for (before, after) in [
        (json!([{"name": "a", "port": 80}]), json!([{"name": "b", "port": 81}])),
        (json!([{"key": "a", "value": "1"}, {"key": "z"}]), json!([{"key": "b", "value": "2"}, {"key": "z"}])),
    ] {
        assert_eq!(carried(before.clone(), after.clone(), before.clone()), Ok(after.clone()));
        assert_eq!(origins(before, after), Err(Obstacle::RenamedOrReplaced("list".into())));
    }
}

#[test]
fn lists_within_items_are_merged_too() {
    let pod = |value| json!([{"name": "app", "env": [{"name": "A", "value": value}, {"name": "B", "value": null}]}]);
    let stored = |value| {
        let env = json!([{"name": "A", "value": value}, {"name": "B", "valueFrom": {}}]);
        json!([{"name": "app", "env": env, "none": null, "big": 9_007_199_254_740_993_u64}])
    };
    assert_eq!(carried(pod("1"), pod("2"), stored("1")), Ok(stored("2")));
}

#[test]
fn a_type_that_sorts_its_items_changes_the_right_one() {
    let stored = json!([{"host": "b", "n": 1, "unseen": "of b"}, {"host": "a", "n": 1, "unseen": "of a"}]);
    let sorted = |n| json!([{"host": "a", "n": n}, {"host": "b", "n": 1}]);
    let right = json!([{"host": "a", "n": 2, "unseen": "of a"}, {"host": "b", "n": 1, "unseen": "of b"}]);
    assert_eq!(carried(sorted(1), sorted(2), stored), Ok(right));
}

#[test]
fn items_that_a_watch_hid_stay_and_are_not_repeated() {
    assert_eq!(carried(Value::Null, json!(["ours"]), json!(["theirs"])), Ok(json!(["theirs", "ours"])));
    assert_eq!(carried(Value::Null, json!(["ours"]), json!(["ours", "theirs"])), Ok(json!(["ours", "theirs"])));
    let stored = |status| json!([{"type": "Ready", "status": status, "unseen": 1}, {"type": "Theirs"}]);
    assert_eq!(carried(json!([]), json!([{"type": "Ready", "status": "True"}]), stored("False")), Ok(stored("True")));
}

#[test]
fn an_added_item_does_not_overwrite_an_unseen_one_of_its_name() {
    let metric = |name| json!([{"type": "Resource", "resource": {"name": name}}]);
    assert_eq!(carried(Value::Null, metric("memory"), metric("cpu")), Err(Obstacle::AddedOrChanged(String::new())));
    assert_eq!(carried(Value::Null, metric("cpu"), metric("cpu")), Ok(metric("cpu")));
}

#[test]
fn a_removed_map_goes_only_with_its_last_key() {
    let unlock = |stored| carried(json!({"data": {"lock": "1"}}), json!({}), json!({"data": stored}));
    assert_eq!(unlock(json!({"lock": "1", "other": ""})), Ok(json!({"data": {"other": ""}})));
    assert_eq!(unlock(json!({"lock": "1"})), Ok(json!({})));
}

#[test]
fn a_struct_that_cannot_be_without_its_removed_fields_goes_whole() {
    #[derive(Deserialize)]
    #[allow(dead_code, reason = "only its shape is used")]
    struct Probe {
        period: u8,
    }
    type Probes = Vec<std::collections::BTreeMap<String, Option<Probe>>>;
    let stored = json!([{"live": {"period": 1, "path": "/"}}]);
    let merged = carry_over::<Probes>(&json!([{"live": {"period": 1}}]), &json!([{"live": null}]), &stored, &|_| true);
    assert_eq!(merged, Ok(json!([{}])));
}

#[test]
fn a_default_is_written_only_if_the_type_could_not_do_without() {
    #[derive(Deserialize)]
    #[allow(dead_code, reason = "only its shape is used")]
    struct Status {
        count: u8,
    }
    type Strict = std::collections::BTreeMap<String, Status>;
    let before = json!({"status": {"count": 0}});
    let after = json!({"status": {"count": 0, "note": "new"}});
    assert_eq!(carried(before.clone(), after.clone(), json!({})), Ok(json!({"status": {"note": "new"}})));
    assert_eq!(carry_over::<Strict>(&before, &after, &json!({}), &|_| true), Ok(after));
}

#[test]
fn a_removal_is_not_lost_on_a_view_that_lacks_the_field() {
    let data = |data| json!({"data": data});
    let merged = carry_over::<Value>(&data(json!({"a": "1"})), &data(json!({})), &json!({}), &|_| false);
    assert_eq!(merged, Err(Obstacle::Incomplete));
}

#[test]
fn only_lists_and_removed_maps_need_the_stored_object() {
    let before = json!({"metadata": {"labels": {"a": "1"}}, "data": {"a": "1"}, "list": [1]});
    let blindly = |change: &dyn Fn(&mut Value)| {
        let mut after = before.clone();
        change(&mut after);
        carry_over::<Value>(&before, &after, &before, &|_| false).map(|merged| Patch::between(&before, &merged))
    };
    let patch = |patch| Ok(Some(Patch::Merge(patch)));
    assert_eq!(blindly(&|it| it["data"] = json!({"b": "2"})), patch(json!({"data": {"a": null, "b": "2"}})));
    assert_eq!(blindly(&|it| it["metadata"] = json!({})), patch(json!({"metadata": {"labels": {"a": null}}})));
    assert_eq!(blindly(&|it| it["data"] = Value::Null), Err(Obstacle::Incomplete));
    assert_eq!(blindly(&|it| it["list"] = json!([1, 2])), Err(Obstacle::Incomplete));
}

#[test]
fn named_items_survive_any_run_of_edits() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let item = |number: usize, image: u8| json!({"name": format!("c{number}"), "image": image.to_string()});
        let before: Vec<_> = (0..random.usize(..6)).map(|number| item(number, random.u8(..3))).collect();
        let mut after: Vec<_> = before.iter().cloned().zip((0..).map(Some)).collect();
        for step in 0..random.usize(1..6) {
            let position = random.usize(..=after.len());
            match random.u8(..4) {
                0 => after.insert(position, (item(10 + step, 9), None)),
                1 => random.shuffle(&mut after),
                2 if position < after.len() => drop(after.remove(position)),
                _ => after.iter_mut().skip(position).for_each(|it| it.0["image"] = random.u8(5..8).to_string().into()),
            }
        }
        let (after, right): (Vec<_>, Vec<Option<u8>>) = after.into_iter().unzip();
        let both_adds_and_removes = right.contains(&None) && right.iter().flatten().count() < before.len();
        match origins(before.into(), after.into()) {
            Err(Obstacle::RenamedOrReplaced(_)) if both_adds_and_removes => {}
            found => assert_eq!(found, Ok(json!(right)), "seed {seed}"),
        }
    }
}
