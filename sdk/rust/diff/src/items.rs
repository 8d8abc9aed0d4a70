//! Telling which item of a list has become which, from their values alone.
//!
//! The surest evidence is used first: an equal value, the same name, a field that no other item shares, and at last the
//! place between the items that are paired already.

use std::collections::HashMap;
use std::hash::Hash;

use serde_json::Value;

/// The fields that Kubernetes's lists name their items by. An item's name is the first of these that it has.
const NAMES: [&str; 5] = ["uid", "name", "id", "key", "type"];

/// Which item of an old list each item of a new one comes from.
pub(super) struct Pairing<'a> {
    old: &'a [Value],
    new: &'a [Value],
    /// For each new item.
    origins: Vec<Option<usize>>,
    /// For each old item.
    taken: Vec<bool>,
    guesses: Vec<Vec<usize>>,
    replaced: Vec<usize>,
}

/// Positions in the old and in the new list.
#[derive(Default)]
struct Group {
    old: Vec<usize>,
    new: Vec<usize>,
}

impl<'a> Pairing<'a> {
    /// Between a stored list and what a type has made of it, which is nearly always the same items in the same order.
    pub fn of_reading(stored: &'a [Value], seen: &'a [Value]) -> Self {
        let in_order = stored.len() == seen.len() && stored.iter().zip(seen).all(|(one, other)| agree(one, other));
        if in_order { Self::by_position(stored, seen) } else { Self::by_evidence(stored, seen) }
    }

    /// Between a list before and after a change.
    pub fn of_edit(before: &'a [Value], after: &'a [Value]) -> Self {
        let evidence = Self::by_evidence(before, after);
        if before.len() != after.len() || !before.iter().all(is_only_amounts) {
            return evidence;
        }
        // Amounts of 20 and 10 that become 10 and 20 may have been changed as well as moved.
        let origins = evidence.origins.iter().enumerate().filter_map(|(new, old)| Some((new, (*old)?)));
        let guesses = origins.filter(|(new, old)| new != old).map(|(new, old)| vec![new, old]).collect();
        Self { guesses, ..Self::by_position(before, after) }
    }

    /// The old position of a new item, unless it was added.
    pub fn origin(&self, new: usize) -> Option<usize> {
        self.origins[new]
    }

    pub fn unpaired_old(&self) -> Vec<usize> {
        (0..self.old.len()).filter(|&old| !self.taken[old]).collect()
    }

    /// Sets of old items of which some were removed or moved, with nothing to tell which.
    pub fn guesses(&self) -> &[Vec<usize>] {
        &self.guesses
    }

    /// Old items that count as removed, but may as well have been renamed to the new item in their place.
    pub fn replaced(&self) -> &[usize] {
        &self.replaced
    }

    fn unpaired(old: &'a [Value], new: &'a [Value]) -> Self {
        Self {
            old,
            new,
            origins: vec![None; new.len()],
            taken: vec![false; old.len()],
            guesses: Vec::new(),
            replaced: Vec::new(),
        }
    }

    fn by_position(old: &'a [Value], new: &'a [Value]) -> Self {
        let mut pairing = Self::unpaired(old, new);
        (0..old.len()).for_each(|position| pairing.pair(position, position));
        pairing
    }

    fn by_evidence(old: &'a [Value], new: &'a [Value]) -> Self {
        let mut pairing = Self::unpaired(old, new);
        pairing.pair_equal_items();
        pairing.pair_by_name();
        pairing.pair_by_unique_fields();
        pairing.pair_by_place();
        pairing
    }

    fn pair(&mut self, old: usize, new: usize) {
        self.origins[new] = Some(old);
        self.taken[old] = true;
    }

    fn are_free(&self, old: usize, new: usize) -> bool {
        !self.taken[old] && self.origins[new].is_none()
    }

    fn pair_equal_items(&mut self) {
        for Group { old, new } in self.groups(|item| [item]) {
            if old.len() != new.len() && self.old.len() == self.new.len() {
                // One was changed in place, to or from the value of another.
                old.iter().filter(|at| new.binary_search(at).is_ok()).for_each(|&at| self.pair(at, at));
                continue;
            }
            old.iter().zip(&new).for_each(|(&old, &new)| self.pair(old, new));
            if (1..old.len()).contains(&new.len()) {
                self.guesses.push(old);
            }
        }
    }

    fn pair_by_name(&mut self) {
        for mut group in self.groups(name_of) {
            group.old.retain(|&old| !self.taken[old]);
            group.new.retain(|&new| self.origins[new].is_none());
            if let ([old], [new]) = (&group.old[..], &group.new[..]) {
                self.pair(*old, *new);
            }
        }
    }

    /// Finds the key of a list that has its own, such as `containerPort` or `host`.
    fn pair_by_unique_fields(&mut self) {
        let fields = |item: &'a Value| item.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let mut links = Vec::new();
        for group in self.groups(fields) {
            if let (&[old], &[new]) = (&group.old[..], &group.new[..])
                && self.are_free(old, new)
                && !have_other_names(&self.old[old], &self.new[new])
            {
                links.push((old, new));
            }
        }
        links.sort_unstable();
        links.dedup();
        for &(old, new) in &links {
            let is_contradicted = links.iter().any(|other| (other.0 == old) != (other.1 == new));
            if !is_contradicted {
                self.pair(old, new);
            }
        }
    }

    fn pair_by_place(&mut self) {
        // By the old position of the nearest paired item before them.
        let mut gaps: HashMap<Option<usize>, Group> = HashMap::new();
        let mut anchor = None;
        for (old, taken) in self.taken.iter().enumerate() {
            if *taken { anchor = Some(old) } else { gaps.entry(anchor).or_default().old.push(old) }
        }
        anchor = None;
        for (new, origin) in self.origins.iter().enumerate() {
            if origin.is_some() { anchor = *origin } else { gaps.entry(anchor).or_default().new.push(new) }
        }
        gaps.values().for_each(|gap| self.pair_in_order(gap));
    }

    fn pair_in_order(&mut self, gap: &Group) {
        for &new in &gap.new {
            let fits = |old: &usize| may_have_become(&self.old[*old], &self.new[new]);
            let Some(old) = gap.old.iter().copied().filter(|&old| !self.taken[old]).find(fits) else { continue };
            if gap.old.len() > gap.new.len() {
                self.guesses.push(gap.old.iter().copied().filter(fits).collect());
            }
            self.pair(old, new);
        }
        if gap.new.iter().any(|&new| self.origins[new].is_none()) {
            self.replaced.extend(gap.old.iter().filter(|&&old| !self.taken[old]));
        }
    }

    /// The items that have each key.
    fn groups<Keys>(&self, keys: impl Fn(&'a Value) -> Keys) -> Vec<Group>
    where
        Keys: IntoIterator<Item: Hash + Eq>,
    {
        let mut groups: HashMap<Keys::Item, Group> = HashMap::new();
        for (position, item) in self.old.iter().enumerate() {
            keys(item).into_iter().for_each(|key| groups.entry(key).or_default().old.push(position));
        }
        for (position, item) in self.new.iter().enumerate() {
            keys(item).into_iter().for_each(|key| groups.entry(key).or_default().new.push(position));
        }
        groups.into_values().collect()
    }
}

/// Whether adding `item` to a list that has `stored` would repeat it.
pub(super) fn is_same_item(stored: &Value, item: &Value) -> bool {
    match name_of(item) {
        Some((field, name)) => stored[field] == *name,
        None => includes(stored, item),
    }
}

/// A list has one condition of each type. Other names, such as that of a volume's mount, may recur.
pub(super) fn is_condition(item: &Value) -> bool {
    item["type"].is_string() && item["status"].is_string()
}

/// Whether `item` sets a field that `stored` has to another value. Lists in it are looked at when they are merged.
pub(super) fn overwrites(stored: &Value, item: &Value) -> bool {
    match (stored, item) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().any(|(key, value)| overwrites(&stored[key], value)),
        (Value::Array(_), Value::Array(_)) => false,
        _ => !agree(stored, item),
    }
}

/// Whether `stored` has all that `part` sets.
fn includes(stored: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| includes(&stored[key], value)),
        _ => stored == part,
    }
}

fn name_of(item: &Value) -> Option<(&'static str, &Value)> {
    NAMES.into_iter().map(|field| (field, &item[field])).find(|(_, name)| name.is_string() || name.is_number())
}

fn have_other_names(one: &Value, other: &Value) -> bool {
    name_of(one).zip(name_of(other)).is_some_and(|(one, other)| one != other)
}

/// An item under another name is another item, unless the name is all that has changed.
fn may_have_become(old: &Value, new: &Value) -> bool {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else { return true };
    let name = name_of(old).map(|(field, _)| field);
    let mut others = old_fields.keys().chain(new_fields.keys()).filter(|field| Some(field.as_str()) != name);
    !have_other_names(old, new) || others.all(|field| old[field] == new[field])
}

/// Whether no field that both have differs.
fn agree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Null, _) | (_, Value::Null) => true,
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(key, value)| agree(value, &other[key])),
        (Value::Array(one), Value::Array(other)) => one.iter().zip(other).all(|(one, other)| agree(one, other)),
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        _ => one == other,
    }
}

/// Whether it has only numbers and booleans, none of which names it as a port or an id does.
fn is_only_amounts(item: &Value) -> bool {
    let is_name = |field: &str| field == "id" || field == "port" || field.ends_with("Port");
    match item {
        Value::Object(fields) => fields.iter().all(|(field, value)| !is_name(field) && is_only_amounts(value)),
        Value::Array(items) => items.iter().all(is_only_amounts),
        _ => !item.is_string(),
    }
}
