//! The state in which a scenario ends, apart from what is left to chance.
//!
//! Two runs with no fault show what that is: random names, tokens, UIDs and whatever is derived from them.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::journal::Collection;
use super::shape::{Sample, Shape, is_secret};
use super::snapshot::{Id, Snapshot};

const LINES_SHOWN: usize = 20;

pub struct EndState {
    pub collections: BTreeSet<Collection>,
    objects: Vec<Expected>,
}

struct Expected {
    id: Id,
    has_random_name: bool,
    is_secret: bool,
    shape: Shape,
}

/// A snapshot, without what no two runs share.
struct Normalized {
    objects: Vec<(Id, Value)>,
    names: HashSet<String>,
}

/// Which of a run's objects stands for each expected one.
struct Pairing {
    partners: Vec<Option<usize>>,
    surplus: Vec<usize>,
}

impl EndState {
    pub fn common(one: Snapshot, other: Snapshot) -> Result<Self> {
        let collections = one.collections.clone();
        let one = Normalized::of(one);
        let other = Normalized::of(other);
        let expected = |mine: usize, theirs: Sample, has_random_name| {
            let (id, object) = &one.objects[mine];
            let shape = Shape::common(one.sample(mine), theirs);
            Expected { id: id.clone(), has_random_name, is_secret: is_secret(&id.kind, object), shape }
        };
        let objects = (0..one.objects.len()).map(|mine| expected(mine, one.sample(mine), true)).collect();
        let first = Self { collections, objects };

        let pairing = first.pair(&other);
        report(first.unpaired(&pairing, &other))?;
        let pairs = pairing.partners.into_iter().flatten().enumerate();
        let objects = pairs
            .map(|(mine, theirs)| expected(mine, other.sample(theirs), one.objects[mine].0 != other.objects[theirs].0));
        Ok(Self { objects: objects.collect(), ..first })
    }

    /// The error has a line for each difference.
    pub fn compare(&self, actual: Snapshot) -> Result<()> {
        let actual = Normalized::of(actual);
        let pairing = self.pair(&actual);
        let mut lines = self.unpaired(&pairing, &actual);
        for (expected, partner) in self.objects.iter().zip(pairing.partners) {
            let Some(partner) = partner else { continue };
            let (id, object) = &actual.objects[partner];
            let shows_values = !expected.is_secret && !is_secret(&id.kind, object);
            let differences = expected.shape.differences(actual.sample(partner));
            lines.extend(differences.iter().map(|difference| format!("{id}: {}", difference.describe(shows_values))));
        }
        report(lines)
    }

    /// By name where that can be, and otherwise the most similar first.
    fn pair(&self, actual: &Normalized) -> Pairing {
        let namesake = |expected: &Expected| actual.objects.binary_search_by(|(id, _)| id.cmp(&expected.id)).ok();
        let mut partners: Vec<_> = self.objects.iter().map(namesake).collect();
        let mut surplus: BTreeSet<_> = (0..actual.objects.len()).collect();
        partners.iter().flatten().for_each(|partner| _ = surplus.remove(partner));

        let mut candidates = Vec::new();
        for (mine, expected) in self.objects.iter().enumerate() {
            if partners[mine].is_none() && expected.has_random_name {
                let alike =
                    surplus.iter().filter(|theirs| actual.objects[**theirs].0.collection == expected.id.collection);
                let distance = |theirs| expected.shape.differences(actual.sample(theirs)).len();
                candidates.extend(alike.map(|&theirs| (distance(theirs), mine, theirs)));
            }
        }
        candidates.sort();
        for (_, mine, theirs) in candidates {
            if partners[mine].is_none() && surplus.remove(&theirs) {
                partners[mine] = Some(theirs);
            }
        }
        Pairing { partners, surplus: surplus.into_iter().collect() }
    }

    fn unpaired(&self, pairing: &Pairing, actual: &Normalized) -> Vec<String> {
        let missing = self.objects.iter().zip(&pairing.partners).filter(|(_, partner)| partner.is_none());
        let missing = missing.map(|(Expected { id, has_random_name, .. }, _)| {
            format!("{}{id} is missing", if *has_random_name { "one like " } else { "" })
        });
        let surplus = pairing.surplus.iter().map(|position| format!("{} is one too many", actual.objects[*position].0));
        missing.chain(surplus).collect()
    }
}

impl Normalized {
    fn of(snapshot: Snapshot) -> Self {
        let mut objects: Vec<_> = snapshot.objects.into_iter().collect();
        let mut names = HashSet::new();
        for (id, object) in &mut objects {
            names.insert(id.name.clone());
            names.extend(object["metadata"]["uid"].as_str().map(Into::into));
            let generation = object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("generation"));
            normalize(object, &generation.unwrap_or_default());
        }
        Self { objects, names }
    }

    fn sample(&self, position: usize) -> Sample<'_> {
        Sample { value: &self.objects[position].1, names: &self.names }
    }
}

/// Takes out what two runs may share by luck, and a fault may change with no harm: times, counts of writes, and order.
fn normalize(value: &mut Value, generation: &Value) {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => *value = "(a time)".into(),
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(item, generation)),
        Value::Object(fields) => {
            for (name, field) in fields {
                normalize(field, generation);
                match (name.as_str(), field) {
                    ("observedGeneration", field) if field == generation => *field = "(the current one)".into(),
                    ("conditions" | "finalizers" | "ownerReferences", Value::Array(items)) => {
                        items.sort_by_cached_key(|item| format!("{}{}{item}", item["type"], item["kind"]));
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

fn report(lines: Vec<String>) -> Result<()> {
    let more = (lines.len() > LINES_SHOWN).then(|| format!("and {} more", lines.len() - LINES_SHOWN));
    let text: String = lines.into_iter().take(LINES_SHOWN).chain(more).map(|line| format!("\n  {line}")).collect();
    ensure!(text.is_empty(), "it ends in another state:{text}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scenario::snapshot::tests::snapshot;

    /// A parent that names its child, whose name and token are random.
    fn family(child: &str) -> Value {
        json!({"parent": {"child": child, "size": 1}, child: {"token": format!("{child}!"), "size": 2}})
    }

    fn verdict(kind: &str, one: Value, other: Value, actual: Value) -> String {
        let end = EndState::common(snapshot(kind, one), snapshot(kind, other));
        end.and_then(|end| end.compare(snapshot(kind, actual))).err().map(|it| it.to_string()).unwrap_or_default()
    }

    fn of_family(change: impl Fn(&mut Value)) -> String {
        let mut actual = family("c3");
        change(&mut actual);
        verdict("Shop", family("c1"), family("c2"), actual).replace("it ends in another state:\n  ", "")
    }

    #[test]
    fn what_is_random_may_differ_and_nothing_else() {
        assert_eq!(of_family(|_| {}), "");
        assert_eq!(of_family(|all| all["c3"]["size"] = 3.into()), "Shop shop/c3: size is 3, not 2");
        assert_eq!(of_family(|all| all["parent"]["error"] = 1.into()), "Shop shop/parent: error is 1, not absent");
        assert!(of_family(|all| all["c3"] = json!({"size": 2})).contains("token is absent"));
    }

    #[test]
    fn a_second_child_or_none_is_a_difference() {
        assert_eq!(of_family(|all| all["c4"] = all["c3"].clone()), "Shop shop/c4 is one too many");
        assert!(of_family(|all| _ = all.as_object_mut().unwrap().remove("c3")).starts_with("one like Shop shop/c1 is"));
    }

    #[test]
    fn a_recorded_name_must_be_that_of_an_object() {
        assert!(
            of_family(|all| all["parent"]["child"] = "lost".into()).contains(r#"child is "lost", not "(an object"#)
        );
    }

    #[test]
    fn times_generations_and_the_order_of_conditions_do_not_count() {
        let shop = |time, generation, conditions: [&str; 2]| {
            let conditions = conditions.map(|it| json!({"type": it, "at": time, "observedGeneration": generation}));
            json!({"a": {"metadata": {"generation": generation}, "conditions": conditions}})
        };
        let clean = shop("2030-01-01T00:00:00Z", 1, ["A", "B"]);
        assert_eq!(verdict("Shop", clean.clone(), clean, shop("2030-01-01T00:01:00Z", 2, ["B", "A"])), "");
    }

    #[test]
    fn runs_with_no_fault_must_agree_on_what_exists() {
        assert!(verdict("Shop", json!({"a": {}}), json!({}), json!({})).contains("shop/a is missing"));
    }

    #[test]
    fn a_secrets_values_are_not_shown() {
        let secret = |value| json!({"a": {"data": {"key": value}}});
        let work = |value| json!({"a": {"manifests": [{"kind": "Secret", "data": {"key": value}}]}});
        for shown in [
            verdict("Secret", secret("hunter2"), secret("hunter2"), secret("hunter3")),
            verdict("Work", work("hunter2"), work("hunter2"), work("hunter3")),
        ] {
            assert!(shown.contains("data.key differs") && !shown.contains("hunter"), "{shown}");
        }
    }
}
