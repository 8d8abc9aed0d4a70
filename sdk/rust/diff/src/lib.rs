//! Carrying a plugin's change over to the stored object, of which the plugin's type shows only a part.
//!
//! There are three documents: the type's JSON `before` and `after` the change, and the `stored` object. What the first
//! two do not differ in stays as it is stored. The SDK's `edit` and the host's mutating webhooks both build on this.

mod items;
mod patch;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::items::{Pairing, is_condition, is_same_item, overwrites};
pub use self::patch::Patch;

/// Why a change cannot be carried over.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    /// It touches a part of the object that is not known in full.
    Incomplete,
    /// Items of the list at this path differ in what the type does not show, and it is open which of them went where.
    Ambiguous(String),
    /// An item of the list at this path has fields that the type does not show, and was either renamed or replaced.
    RenamedOrReplaced(String),
    /// An item that is added to the list at this path has the name of one that the plugin did not see, and other values.
    AddedOrChanged(String),
    /// The type could not read the field at this path back.
    Unreadable(String),
}

/// `stored` with the change from `before` to `after`, where null counts as absent.
///
/// `is_complete` says whether `stored` has all that the API server has at a path of keys.
pub fn carry_over<T: DeserializeOwned>(
    before: &Value,
    after: &Value,
    stored: &Value,
    is_complete: &dyn Fn(&[String]) -> bool,
) -> Result<Value, Obstacle> {
    let mut merger = Merger { is_complete, path: Vec::new(), doubts: Vec::new() };
    let mut merged = merger.value(before, after, stored)?;
    make_readable::<T>(&mut merged, merger.doubts)?;
    Ok(merged)
}

/// Like [`carry_over`], for a whole stored object and a type that is not known here.
///
/// Also returns whether a map that was removed stays, for the fields in it that the type does not show.
pub fn carry_over_untyped(before: &Value, after: &Value, stored: &Value) -> Result<(Value, bool), Obstacle> {
    let mut merger = Merger { is_complete: &|_| true, path: Vec::new(), doubts: Vec::new() };
    let merged = merger.value(before, after, stored)?;
    Ok((merged, merger.doubts.iter().any(|doubt| doubt.instead.is_null())))
}

struct Merger<'a> {
    is_complete: &'a dyn Fn(&[String]) -> bool,
    /// Keys, and positions in the merged lists.
    path: Vec<String>,
    /// Inner ones are first.
    doubts: Vec<Doubt>,
}

/// A merged map that may lack fields which the type requires.
struct Doubt {
    path: Vec<String>,
    /// What to write if it does. Null removes the map.
    instead: Value,
}

impl Merger<'_> {
    fn value(&mut self, before: &Value, after: &Value, stored: &Value) -> Result<Value, Obstacle> {
        match (before, after) {
            _ if before == after => Ok(stored.clone()),
            (Value::Object(_), Value::Object(after)) if stored.is_null() => self.defaulted_map(before, after),
            (_, Value::Object(after)) => Ok(self.map(before, after, stored)?.into()),
            (_, Value::Array(after)) => Ok(self.list(items_of(before), after, items_of(stored))?.into()),
            (_, Value::Null) if stored.is_null() => self.require_complete().map(|()| Value::Null),
            (Value::Object(_), Value::Null) => self.removed_map(before, stored),
            (Value::Array(before), Value::Null) => {
                let rest = self.list(before, &[], items_of(stored))?;
                Ok(if rest.is_empty() { Value::Null } else { rest.into() })
            }
            _ => Ok(after.clone()),
        }
    }

    fn below(&mut self, key: String, before: &Value, after: &Value, stored: &Value) -> Result<Value, Obstacle> {
        self.path.push(key);
        let merged = self.value(before, after, stored);
        self.path.pop();
        merged
    }

    fn map(
        &mut self,
        before: &Value,
        after: &Map<String, Value>,
        stored: &Value,
    ) -> Result<Map<String, Value>, Obstacle> {
        let mut merged = stored.as_object().cloned().unwrap_or_default();
        let removed = before.as_object().into_iter().flat_map(Map::keys).filter(|key| !after.contains_key(*key));
        for key in after.keys().chain(removed) {
            let new = after.get(key).unwrap_or(&Value::Null);
            if before[key] != *new {
                match self.below(key.clone(), &before[key], new, &stored[key])? {
                    Value::Null => merged.remove(key),
                    value => merged.insert(key.clone(), value),
                };
            }
        }
        Ok(merged)
    }

    /// The type made this map up, as a default. Its unchanged fields are written only if the type needs them.
    fn defaulted_map(&mut self, before: &Value, after: &Map<String, Value>) -> Result<Value, Obstacle> {
        let changes = self.map(before, after, &Value::Null)?;
        if changes.is_empty() {
            return Ok(Value::Null);
        }
        self.require_complete()?;
        let whole = self.map(&Value::Null, after, &Value::Null)?;
        self.doubts.push(Doubt { path: self.path.clone(), instead: whole.into() });
        Ok(changes.into())
    }

    fn removed_map(&mut self, before: &Value, stored: &Value) -> Result<Value, Obstacle> {
        let rest = self.map(before, &Map::new(), stored)?;
        // The API server drops these two once they are empty, so there is no need to know whether they are.
        if matches!(&self.path[..], [top, map] if top == "metadata" && (map == "labels" || map == "annotations")) {
            return Ok(rest.into());
        }
        self.require_complete()?;
        // A type leaves out an empty list that it does see.
        if rest.values().all(|value| value.is_null() || value.as_array().is_some_and(Vec::is_empty)) {
            return Ok(Value::Null);
        }
        self.doubts.push(Doubt { path: self.path.clone(), instead: Value::Null });
        Ok(rest.into())
    }

    fn list(&mut self, before: &[Value], after: &[Value], stored: &[Value]) -> Result<Vec<Value>, Obstacle> {
        self.require_complete()?;
        // These may differ in order and number: the type may be a set, and a watch may leave the list out.
        let read = Pairing::of_reading(stored, before);
        let stored_form = |seen: usize| read.origin(seen).map(|position| &stored[position]);

        let edit = Pairing::of_edit(before, after);
        let unseen_part = |&seen: &usize| unseen(stored_form(seen).unwrap_or(&Value::Null), &before[seen]);
        for candidates in edit.guesses() {
            let mut parts = candidates.iter().map(unseen_part);
            let first = parts.next();
            if parts.any(|part| Some(part) != first) {
                return Err(Obstacle::Ambiguous(self.path.join(".")));
            }
        }
        if edit.replaced().iter().map(unseen_part).any(|part| !part.is_null()) {
            return Err(Obstacle::RenamedOrReplaced(self.path.join(".")));
        }

        let mut merged: Vec<Value> = read.unpaired_old().into_iter().map(|it| stored[it].clone()).collect();
        let never_seen = merged.len();
        for (position, item) in after.iter().enumerate() {
            let origin = edit.origin(position).and_then(|seen| Some((&before[seen], stored_form(seen)?)));
            if let Some((seen, stored)) = origin {
                merged.push(self.below(merged.len().to_string(), seen, item, stored)?);
            } else if let Some(there) = merged[..never_seen].iter().position(|other| is_same_item(other, item)) {
                if !is_condition(item) && overwrites(&merged[there], item) {
                    return Err(Obstacle::AddedOrChanged(self.path.join(".")));
                }
                merged[there] = self.below(there.to_string(), &Value::Null, item, &merged[there])?;
            } else {
                merged.push(self.below(merged.len().to_string(), &Value::Null, item, &Value::Null)?);
            }
        }
        Ok(merged)
    }

    fn require_complete(&self) -> Result<(), Obstacle> {
        if (self.is_complete)(&self.path) { Ok(()) } else { Err(Obstacle::Incomplete) }
    }
}

fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What `stored` has and `seen` lacks, or null.
fn unseen(stored: &Value, seen: &Value) -> Value {
    let parts: Map<String, Value> = match (stored, seen) {
        (_, Value::Null) => return stored.clone(),
        (Value::Object(fields), _) => fields.iter().map(|(key, it)| (key.clone(), unseen(it, &seen[key]))).collect(),
        (Value::Array(items), _) => {
            items.iter().enumerate().map(|(at, item)| (at.to_string(), unseen(item, &seen[at]))).collect()
        }
        _ => Map::new(),
    };
    let parts: Map<_, _> = parts.into_iter().filter(|(_, part)| !part.is_null()).collect();
    if parts.is_empty() { Value::Null } else { parts.into() }
}

/// Settles the doubts. A struct that has lost a required field goes whole, as does an enum's former variant.
fn make_readable<T: DeserializeOwned>(merged: &mut Value, mut doubts: Vec<Doubt>) -> Result<(), Obstacle> {
    while !doubts.is_empty() {
        let Err(error) = serde_path_to_error::deserialize::<_, T>(&*merged) else { break };
        let failed: Vec<String> = error.path().iter().map(key_of).collect();
        let exact = doubts.iter().position(|doubt| doubt.path == failed);
        // Within an enum or a flattened struct, serde names only the way to it.
        let within = || doubts.iter().position(|doubt| doubt.path.starts_with(&failed));
        let culprit = exact.or_else(within).ok_or_else(|| Obstacle::Unreadable(failed.join(".")))?;
        let Doubt { path, instead } = doubts.remove(culprit);
        if let Some((key, parents)) = path.split_last()
            && let Some(Value::Object(parent)) = merged.pointer_mut(&patch::pointer(parents))
        {
            match instead {
                Value::Null => parent.remove(key),
                map => parent.insert(key.clone(), map),
            };
        }
    }
    Ok(())
}

fn key_of(segment: &serde_path_to_error::Segment) -> String {
    match segment {
        serde_path_to_error::Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests;
