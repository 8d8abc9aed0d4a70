//! Merges an intent into a live object much as the server does, and notes what in the result the intent does not have.
//!
//! The host has no schemas, but `managedFields` shows which lists merge by key, and by which.

use serde_json::{Map, Value};

/// Bounds time and memory. It counts the pairs of list items that are compared, and the bytes of the extras' paths.
const MOST_WORK: usize = 500_000;

/// The names and positions that lead to a value.
pub(super) type Path = Vec<String>;

pub(super) struct Merged {
    object: Value,
    /// The defaults and the others' fields. Each comes before those inside it, and the items of a list are in order.
    pub extras: Vec<Path>,
}

/// The nodes of `fieldsV1` that stand for one value.
struct Managers<'a> {
    ours: Option<&'a Value>,
    others: Vec<&'a Value>,
}

impl Merged {
    /// None if that is too much work.
    pub fn new(live: &Value, intent: &Value, manager: &str) -> Option<Self> {
        let is_ours = |entry: &&Value| {
            entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
        };
        let entries = || live["metadata"]["managedFields"].as_array().into_iter().flatten();
        let managers = Managers {
            ours: entries().find(is_ours).map(|entry| &entry["fieldsV1"]),
            others: entries().filter(|entry| !is_ours(entry)).map(|entry| &entry["fieldsV1"]).collect(),
        };
        let content = |object: &Value| {
            let members = object.as_object().into_iter().flatten().filter(|(field, _)| is_content(field));
            members.map(|(field, value)| (field.clone(), value.clone())).collect::<Value>()
        };
        let mut object = content(live);
        let mut merger = Merger { path: Vec::new(), extras: Vec::new(), work: 0 };
        merger.merge(&mut object, &content(intent), &managers)?;
        Some(Self { object, extras: merger.extras })
    }

    /// The merged fields, but for the extras at these positions.
    pub fn without(&self, removed: &[usize]) -> Value {
        let mut object = self.object.clone();
        // From the back, so that the positions in a list stay true.
        for (_, path) in self.extras.iter().enumerate().rev().filter(|(extra, _)| removed.contains(extra)) {
            let Some((last, parents)) = path.split_last() else { continue };
            let parent = parents.iter().try_fold(&mut object, |value, step| match value {
                Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                other => other.get_mut(step),
            });
            match (parent, last.parse::<usize>()) {
                (Some(Value::Object(members)), _) => _ = members.remove(last),
                (Some(Value::Array(items)), Ok(position)) if position < items.len() => _ = items.remove(position),
                _ => {}
            }
        }
        object
    }
}

/// Whether a field at the top of an object takes part.
pub(super) fn is_content(field: &str) -> bool {
    !matches!(field, "apiVersion" | "kind" | "metadata" | "status")
}

impl<'a> Managers<'a> {
    fn below(&self, name: &str) -> Self {
        let below = |fields: &'a Value| fields.get(name);
        Self { ours: self.ours.and_then(below), others: self.others.iter().copied().filter_map(below).collect() }
    }

    /// The fields by which the items of this list are told apart, if it is not replaced as a whole.
    fn keys(&self) -> Option<Vec<String>> {
        let items = self.ours.iter().chain(&self.others).filter_map(|fields| fields.as_object()).flatten();
        let key = items.filter_map(|(name, _)| name.strip_prefix("k:")).next()?;
        Some(serde_json::from_str::<Map<_, _>>(key).ok()?.keys().cloned().collect())
    }

    /// The server removes such a value once the intent no longer has it.
    fn is_only_ours(&self) -> bool {
        self.ours.is_some() && self.others.is_empty()
    }
}

struct Merger {
    path: Path,
    extras: Vec<Path>,
    work: usize,
}

impl Merger {
    fn spend(&mut self, work: usize) -> Option<()> {
        self.work += work;
        (self.work <= MOST_WORK).then_some(())
    }

    fn merge(&mut self, live: &mut Value, wanted: &Value, managers: &Managers<'_>) -> Option<()> {
        match (&mut *live, wanted, managers.keys()) {
            (Value::Object(members), Value::Object(wanted), _) => self.merge_members(members, wanted, managers)?,
            (Value::Array(items), Value::Array(wanted), Some(keys)) => {
                self.merge_items(items, wanted, &keys, managers)?
            }
            _ => *live = wanted.clone(),
        }
        Some(())
    }

    fn merge_members(
        &mut self,
        live: &mut Map<String, Value>,
        wanted: &Map<String, Value>,
        managers: &Managers<'_>,
    ) -> Option<()> {
        let of = |name: &str| managers.below(&format!("f:{name}"));
        live.retain(|name, _| wanted.contains_key(name) || !of(name).is_only_ours());
        for (name, member) in live.iter_mut() {
            self.merge_child(name.clone(), member, wanted.get(name), &of(name))?;
        }
        for (name, member) in wanted {
            live.entry(name).or_insert_with(|| member.clone());
        }
        Some(())
    }

    fn merge_items(
        &mut self,
        live: &mut Vec<Value>,
        wanted: &[Value],
        keys: &[String],
        managers: &Managers<'_>,
    ) -> Option<()> {
        self.spend(2 * live.len() * wanted.len())?;
        // An intent may leave a key to its default, as it does a port's protocol.
        let is_same =
            |item: &Value, wanted: &Value| keys.iter().all(|key| wanted.get(key).is_none_or(|it| *it == item[key]));
        let of = |item: &Value| {
            let key: Value = keys.iter().map(|key| (key, item[key].clone())).collect();
            managers.below(&format!("k:{key}"))
        };
        let added: Vec<_> = wanted.iter().filter(|wanted| !live.iter().any(|item| is_same(item, wanted))).collect();
        live.retain(|item| wanted.iter().any(|wanted| is_same(item, wanted)) || !of(item).is_only_ours());
        for (position, item) in live.iter_mut().enumerate() {
            let managers = of(item);
            let wanted = wanted.iter().find(|wanted| is_same(item, wanted));
            self.merge_child(position.to_string(), item, wanted, &managers)?;
        }
        live.extend(added.into_iter().cloned());
        Some(())
    }

    fn merge_child(
        &mut self,
        step: String,
        live: &mut Value,
        wanted: Option<&Value>,
        managers: &Managers<'_>,
    ) -> Option<()> {
        self.path.push(step);
        if let Some(wanted) = wanted {
            self.merge(live, wanted, managers)?;
        } else {
            self.spend(self.path.iter().map(|step| size_of::<String>() + step.len()).sum())?;
            self.extras.push(self.path.clone());
            // We have dropped it, and what others have in it stays.
            match live {
                Value::Object(members) if managers.ours.is_some() => {
                    self.merge_members(members, &Map::new(), managers)?
                }
                Value::Array(_) if managers.ours.is_some() && managers.keys().is_some() => {
                    self.merge(live, &Value::Array(Vec::new()), managers)?;
                }
                _ => {}
            }
        }
        self.path.pop();
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_we_dropped_goes_and_what_is_not_ours_is_an_extra() {
        let entry = |manager, operation, spec| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}});
        let item = |name: &str| format!(r#"k:{{"name":"{name}"}}"#);
        let ours = entry("us", "Apply", json!({"f:old": {}, "f:env": {item("a"): {}, item("b"): {}}}));
        let theirs = entry("them", "Update", json!({"f:env": {item("a"): {"f:from": {}}, item("c"): {}}}));
        let env = json!([{"name": "b"}, {"name": "a", "from": 1}, {"name": "c"}]);
        let live = json!({"metadata": {"managedFields": [ours, theirs]}, "spec": {"old": 1, "default": 2, "env": env}});
        let intent = json!({"spec": {"env": [{"name": "a", "value": 3}, {"name": "d"}]}});

        let merged = Merged::new(&live, &intent, "us").unwrap();
        let extras: Vec<_> = merged.extras.iter().map(|path| path.join(".")).collect();
        assert_eq!(extras, ["spec.default", "spec.env.0.from", "spec.env.1"]);
        assert_eq!(merged.without(&[0, 1, 2]), intent);
        let env = json!([{"name": "a", "value": 3}, {"name": "c"}, {"name": "d"}]);
        assert_eq!(merged.without(&[1]), json!({"spec": {"default": 2, "env": env}}));
    }
}
