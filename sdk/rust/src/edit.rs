//! Changing an object that was read, and nothing in it but what the plugin changed.

use bulkhead_diff::{Obstacle, Patch, carry_over};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::json::to_value;
use crate::reads::View;
use crate::wit::watches::Shape;
use crate::{Api, ApiError, ErrorKind, ObjectMeta, Resource, Verb};

impl<T: Resource + Serialize + DeserializeOwned> Api<'_, T> {
    /// Lets `change` edit an object that was read, and patches what it changed. Returns whether it sent a patch;
    /// `object` is then the server's answer, and after a failure it is as it was.
    ///
    /// The patch fails with a conflict if the object has changed since it was read; that change runs the key again.
    ///
    /// What `T` or the watch does not show is kept, in maps and inside the items of lists:
    ///
    /// - An item keeps its other fields when it is changed or moved, and takes them along when it is removed. Declare
    ///   the field that names the items, such as `name`. The edit fails if it is open which item went where, or whether
    ///   one was renamed or replaced, and such fields are at stake.
    /// - Removing a map or a struct removes the keys that the plugin saw. It goes whole if no others are left, or if
    ///   `T` could not read the rest.
    ///
    /// To change a list or remove a map, `edit` must know what is stored there. It reads the object once more if that
    /// came from a list or a query, or from a watch that keeps only a part of that field.
    pub fn edit(&self, object: &mut T, change: impl FnOnce(&mut T)) -> Result<bool, ApiError> {
        let before = to_value(object)?;
        let meta = object.meta().into_owned();
        change(object);
        match to_value(object).and_then(|after| self.write_change(&meta, &before, &after)) {
            Ok(Some(written)) => {
                *object = written;
                Ok(true)
            }
            Ok(None) => Ok(false),
            Err(error) => {
                if let Ok(unchanged) = T::deserialize(before) {
                    *object = unchanged;
                }
                Err(error)
            }
        }
    }

    /// Like [`edit`](Self::edit), for the object's status. Request it with
    /// [`Controller::may_set_status`](crate::Controller::may_set_status).
    pub fn edit_status(&self, object: &mut T, change: impl FnOnce(&mut T)) -> Result<bool, ApiError> {
        self.clone().subresource("status").edit(object, change)
    }

    /// Returns the server's answer, if there was anything to send.
    pub(crate) fn write_change(&self, meta: &ObjectMeta, before: &Value, after: &Value) -> Result<Option<T>, ApiError> {
        if before == after {
            return Ok(None);
        }
        let remembered = self.cx.reads.borrow().find(&self.kind, meta);
        let view = remembered.unwrap_or_else(|| {
            static NO_FIELDS: Shape = Shape::Fields(Vec::new());
            View { object: before.clone(), shape: &NO_FIELDS }
        });
        let patch = match patch_for::<T>(before, after, &view) {
            Err(Obstacle::Incomplete) => patch_for::<T>(before, after, &self.read_whole(meta)?),
            patch => patch,
        };
        let api = self.clone().if_version(&meta.resource_version);
        match patch.map_err(|obstacle| self.explain(meta, &obstacle))? {
            Some(Patch::Merge(patch)) => api.merge_patch(&meta.key(), &patch).map(Some),
            Some(Patch::Json(operations)) => api.json_patch(&meta.key(), &operations).map(Some),
            None => Ok(None),
        }
    }

    fn read_whole(&self, meta: &ObjectMeta) -> Result<View, ApiError> {
        let key = meta.key();
        let resource = T::resource_type();
        let may_get =
            resource.kind == self.kind && self.cx.rules().iter().any(|rule| rule.allows(Verb::Get, &resource, &key));
        let object = if may_get && self.addresses_object() {
            self.cx.dynamic::<Value>(self.kind.clone()).get(&key)?
        } else {
            // The answer to a patch is the whole object too, so an edit needs no verb but its own.
            Some(self.reading::<Value>().dry_run().merge_patch(&key, &json!({}))?)
        };
        let failure = |kind, what| ApiError::local(kind, format!("{} {key} {what} since it was read", self.kind.kind));
        let object = object.ok_or_else(|| failure(ErrorKind::NotFound, "has been deleted"))?;
        if !meta.resource_version.is_empty() && object["metadata"]["resourceVersion"] != meta.resource_version {
            return Err(failure(ErrorKind::Conflict, "has changed"));
        }
        Ok(View { object, shape: &Shape::Whole })
    }

    fn explain(&self, meta: &ObjectMeta, obstacle: &Obstacle) -> ApiError {
        let reason = match obstacle {
            Obstacle::Ambiguous(path) => format!(
                "it is unclear which items of {path} were removed or moved: \
                 declare a field that tells them apart, such as name"
            ),
            Obstacle::RenamedOrReplaced(path) => format!(
                "it is unclear whether an item of {path} was renamed or replaced, and it has fields that the plugin does \
                 not see: to keep them, rename it in an edit of its own; to drop them, remove it in an edit of its own"
            ),
            Obstacle::AddedOrChanged(path) => format!(
                "it is unclear whether an item is added to {path} or changes one that the watch does not keep: \
                 add the list to the watch's fields"
            ),
            Obstacle::Unreadable(path) => format!("its type could not read {path} afterwards"),
            Obstacle::Incomplete => "it was not read whole".into(),
        };
        ApiError::local(ErrorKind::BadRequest, format!("cannot edit {} {}: {reason}", self.kind.kind, meta.key()))
    }
}

fn patch_for<T: DeserializeOwned>(before: &Value, after: &Value, view: &View) -> Result<Option<Patch>, Obstacle> {
    let wanted = carry_over::<T>(before, after, &view.object, &|path| view.is_complete(path))?;
    match Patch::between(&view.object, &wanted) {
        Some(Patch::Json(_)) if !view.is_complete(&[]) => Err(Obstacle::Incomplete),
        patch => Ok(patch),
    }
}
