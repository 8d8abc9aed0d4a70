//! Finds the fields that make an object invalid once the intent is merged into it, such as a defaulted `rollingUpdate`
//! beside the strategy `Recreate`, or someone's `valueFrom` beside our `value`.
//!
//! Such a field cannot be removed on its own, since the server would default it again or miss it. So one patch removes it
//! and sets the intent. Dry runs find that patch: first they leave out all that lies nearest to the fields that the server
//! complains of, and then they put back whatever can stay.

use bulkhead_runtime::cluster::{Error, FieldError, Resource};
use serde_json::{Value, json};

use super::intent::Intent;
use super::merge::{Merged, Path, is_content};
use crate::Scope;
use crate::write::Write;

/// With these, one search takes at most 36 requests, and one that fails usually takes two.
const MOST_ROUNDS: usize = 4;
const MOST_SUSPECTS: usize = 32;

pub(super) struct Repair {
    /// A JSON patch.
    pub operations: Value,
    /// The paths of the fields that it removes.
    pub removed: Vec<String>,
}

/// An admission policy names no field, and is not to be got around. Neither is a lack of room, by deleting others' data.
pub(super) fn is_about_fields(refusal: &Error) -> bool {
    let is_about_room = |cause: &FieldError| matches!(cause.reason.as_str(), "FieldValueTooLong" | "FieldValueTooMany");
    !refusal.causes.is_empty() && refusal.causes.iter().all(|cause| !cause.field.is_empty() && !is_about_room(cause))
}

/// What a search holds, given the bytes of each tree: the live object, and both together as merged, wanted and patched.
pub(super) fn bytes_to_reserve(live: usize, intent: usize) -> usize {
    live + 3 * (live + intent)
}

/// `trial` is a dry run of a JSON patch of the object.
pub(super) async fn find(
    scope: &Scope,
    resource: &Resource,
    trial: Write,
    live: &str,
    intent: &Intent,
) -> Result<Option<Repair>, Error> {
    let Ok(live) = serde_json::from_str(live).map(Value::Object) else { return Ok(None) };
    let Some(merged) = Merged::new(&live, intent.object(), &intent.manager) else { return Ok(None) };
    let mut search = Search { scope, resource, trial, live: &live, merged: &merged };

    let mut removed = Vec::new();
    let mut rounds = 0;
    while let Some(refusal) = search.refusal(&removed).await? {
        let nearest = refusal.causes.iter().flat_map(|cause| nearest(&merged.extras, &removed, &cause.field));
        let suspects: Vec<_> = nearest.collect();
        rounds += 1;
        removed.extend(&suspects);
        removed.sort_unstable();
        removed.dedup();
        if suspects.is_empty() || rounds >= MOST_ROUNDS || removed.len() > MOST_SUSPECTS || !is_about_fields(&refusal) {
            return Ok(None);
        }
    }
    for suspect in removed.clone() {
        let others: Vec<_> = removed.iter().copied().filter(|it| *it != suspect).collect();
        if !others.is_empty() && search.refusal(&others).await?.is_none() {
            removed = others;
        }
    }
    let paths = removed.iter().map(|extra| merged.extras[*extra].join(".")).collect();
    Ok((!removed.is_empty()).then(|| Repair { operations: search.operations(&removed), removed: paths }))
}

struct Search<'a> {
    scope: &'a Scope,
    resource: &'a Resource,
    trial: Write,
    live: &'a Value,
    merged: &'a Merged,
}

impl Search<'_> {
    /// Why the server finds the merged object invalid without these extras, if it does.
    async fn refusal(&mut self, removed: &[usize]) -> Result<Option<Error>, Error> {
        self.trial.body = self.operations(removed).to_string();
        match self.trial.send(self.scope, self.resource).await {
            Ok(_) => Ok(None),
            Err(refusal) if refusal.code == 422 => Ok(Some(refusal)),
            Err(error) => Err(error),
        }
    }

    fn operations(&self, removed: &[usize]) -> Value {
        let wanted = self.merged.without(removed);
        let pointer = |field: &str| format!("/{}", field.replace('~', "~0").replace('/', "~1"));
        let fields = self.live.as_object().into_iter().flat_map(|members| members.keys());
        let gone = fields.filter(|field| is_content(field) && wanted.get(field).is_none());
        let gone = gone.map(|field| json!({"op": "remove", "path": pointer(field)}));
        let changed = wanted.as_object().into_iter().flatten().filter(|(field, value)| self.live[field] != **value);
        changed.map(|(field, value)| json!({"op": "add", "path": pointer(field), "value": value})).chain(gone).collect()
    }
}

/// The extras that share most of their path with `field`, and lie within its parent or grandparent.
fn nearest(extras: &[Path], removed: &[usize], field: &str) -> Vec<usize> {
    let field: Vec<_> = field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    let shared = |extra: &usize| extras[*extra].iter().zip(&field).take_while(|(one, other)| one == other).count();
    let left = || (0..extras.len()).filter(|extra| !removed.contains(extra));
    let most = left().map(|extra| shared(&extra)).max().unwrap_or_default();
    if most == 0 || most + 2 < field.len() {
        return Vec::new();
    }
    left().filter(|extra| shared(extra) == most).take(MOST_SUSPECTS + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_near_a_complaint_is_suspected() {
        let extras = ["spec.paused", "spec.pod.env.0.valueFrom", "spec.pod.env.1", "data"];
        let extras = extras.map(|path| path.split('.').map(String::from).collect());
        assert_eq!(nearest(&extras, &[], "spec.pod.env[0].valueFrom"), [1]);
        assert_eq!(nearest(&extras, &[1], "spec.pod.env[0].valueFrom"), [2]);
        assert_eq!(nearest(&extras, &[1, 2], "spec.pod.env[0].valueFrom"), [0; 0]);
        assert_eq!(nearest(&extras, &[], "metadata.labels"), [0; 0]);
    }
}
