use serde_json::{Value, json};

use super::*;
use crate::cluster::{Cause, Shape};

fn pair() -> Pair {
    Pair { object: Key::new(None, "thing"), kind: "Thing".into(), key: Key::new(None, "key") }
}

fn thing(size: Value) -> Value {
    let mut thing = json!({"metadata": {"name": "thing"}, "spec": {"colour": "red"}});
    if !size.is_null() {
        thing["spec"]["size"] = size;
    }
    thing
}

/// Has the key change the size once a second, as `sizes` says of each write. Returns how many were inspected.
fn write(fights: &Fights, count: u32, start: Instant, sizes: impl Fn(u32) -> (Value, Value)) -> u32 {
    let mut inspected = 0;
    for number in 0..count {
        let now = start + Duration::from_secs(number.into());
        if fights.will_write(&pair(), true, now) {
            let (before, after) = sizes(number);
            let changes = changed_fields(Some(&thing(before).to_string()), Some(&thing(after).to_string()));
            let changes = changes.into_iter().map(|change| (change, Some("rival".into()))).collect();
            let round = Round { kind: Kind::new("v1", "Thing"), uid: "u".into(), manager: "us".into(), changes };
            fights.inspected(&pair(), round, now);
            inspected += 1;
        }
    }
    inspected
}

fn is_fight(sizes: impl Fn(u32) -> (Value, Value)) -> bool {
    let fights = Fights::default();
    write(&fights, 20, Instant::now(), sizes);
    fights.are_on()
}

#[test]
fn it_is_a_fight_if_either_side_keeps_putting_its_value_back() {
    assert!(is_fight(|_| (json!(1), json!(2))));
    assert!(is_fight(|number| (json!(number), json!("ours"))));
    assert!(is_fight(|number| (json!("theirs"), json!(number))));
    assert!(is_fight(|_| (Value::Null, json!("ours"))));
    assert!(is_fight(|_| (json!("theirs"), Value::Null)));
}

#[test]
fn following_a_stream_of_edits_is_no_fight() {
    assert!(!is_fight(|number| (json!(number), json!(number + 1))), "a counter");
    assert!(!is_fight(|number| (json!(number % 2), json!((number + 1) % 2))), "a switch");
    assert!(!is_fight(|number| (json!(format!("A{number}")), json!(format!("a{number}")))), "normalising");
    assert!(!is_fight(|number| (json!(number), Value::Null)), "serving requests");
}

#[test]
fn an_honest_stream_is_seldom_inspected_and_a_few_repairs_never_are() {
    let stream = |number: u32| (json!(number), json!(number + 1));
    assert!(write(&Fights::default(), 1000, Instant::now(), stream) <= 40);
    assert_eq!(write(&Fights::default(), WRITES_BEFORE_INSPECTION, Instant::now(), |_| (json!(1), json!(2))), 0);
}

#[test]
fn only_the_other_sides_move_is_held_back() {
    let fights = Fights::default();
    let start = Instant::now();
    write(&fights, 20, start, |_| (json!(1), json!(2)));
    let pause = |edit: fn(&mut Value), is_own: bool| {
        let object = |json: &Value| Some(Arc::new(Object::parse(&json.to_string(), &Shape::default()).unwrap().1));
        let mut new = thing(json!(2));
        edit(&mut new);
        let change = Change {
            key: pair().object,
            old: object(&thing(json!(2))),
            new: object(&new),
            cause: Cause::Event,
            author: None,
        };
        let own = Pair { key: pair().object, ..pair() };
        fights.update(|table| {
            let suspect = table.remove(&pair()).or_else(|| table.remove(&own)).unwrap();
            table.insert(if is_own { own.clone() } else { pair() }, suspect);
        });
        fights.pauses(&pair().kind, &change, is_own).pop().map(|(_, until)| until - start)
    };
    let held = Some(Duration::from_secs(19) + LONGEST_PAUSE);
    for is_own in [false, true] {
        assert_eq!(pause(|it| it["spec"]["size"] = json!(1), is_own), held);
        assert_eq!(pause(|it| it["status"] = json!({"size": 1}), is_own), held);
        assert_eq!(pause(|it| it["spec"]["colour"] = json!("blue"), is_own), None);
    }
    let both = |it: &mut Value| it["spec"] = json!({"size": 1, "colour": "blue"});
    assert_eq!([false, true].map(|is_own| pause(both, is_own)), [held, None]);
}

#[test]
fn a_fight_is_announced_once_and_ends_by_itself() {
    let fights = Fights::default();
    let start = Instant::now();
    write(&fights, 10, start, |_| (json!(1), json!(2)));
    let now = start + Duration::from_secs(10);
    let FightStatus { fields, manager, rival, .. } = fights.take_due(now).unwrap().status;
    assert_eq!((&*fields[0], &*manager, rival.as_deref()), (".spec.size", "us", Some("rival")));
    assert!(fights.take_due(now).is_none());
    assert!(fights.statuses(now + PEACE).is_empty());
    assert_eq!(fights.bytes(), 0);
}

#[test]
fn a_crowd_of_suspects_is_bounded_and_makes_room_for_a_fight() {
    let fights = Fights::default();
    let start = Instant::now();
    for number in 0..10_000 {
        fights.will_write(&Pair { object: Key::new(None, &number.to_string()), ..pair() }, true, start);
    }
    assert_eq!(fights.bytes(), MOST_SUSPECTS * SUSPECT_BYTES);
    write(&fights, 20, start, |_| (json!(1), json!(2)));
    assert!(fights.are_on());
}
