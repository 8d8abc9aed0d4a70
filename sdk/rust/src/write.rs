//! Writes that are sent only when they would change something.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::compare::{contains, drop_nulls, merge_patch};
use crate::json::to_value;
use crate::layout::mark_layout;
use crate::{Action, Api, ApiError, ErrorKind, Resource, Result};

impl<T: Resource + Serialize + DeserializeOwned> Api<'_, T> {
    /// Applies `object`, unless the cache shows that it is already as wanted. Returns whether it sent a request.
    ///
    /// The controller must watch `T`, as [`Controller::owns`](crate::Controller::owns) does. Fields that the plugin
    /// no longer sets are removed; those of others stay. The object gets an annotation,
    /// `applied.bulkhead.dev/…`, so a watch of [named fields](crate::Watch::keep) must keep all annotations.
    ///
    /// ```no_run
    /// # use bulkhead_sdk::prelude::*;
    /// # fn example(cx: &Context, owner: impl Resource) -> Result<()> {
    /// let data = [("mode".into(), "fast".into())].into();
    /// cx.api().ensure(&ConfigMap { metadata: owner.child_meta("tuning"), data, ..Default::default() })?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn ensure(&self, object: &T) -> Result<bool, ApiError> {
        let (key, mut wanted) = (object.key(), to_value(object)?);
        drop_nulls(&mut wanted);
        mark_layout(&mut wanted);
        let cached = self.cx.watch::<Value>(&self.kind.watch_name()).get(&key)?;
        if cached.is_some_and(|cached| contains(&cached, &wanted)) {
            return Ok(false);
        }
        self.send_apply(&key, &wanted).map(|_| true)
    }

    /// Lets `change` edit an object that was read, and patches what it changed. Returns whether it sent a request;
    /// `object` is then the server's answer, and after a failure it is as it was.
    ///
    /// The patch fails with a conflict if the object has changed since it was read; that change runs the key again.
    /// Fields that `T` lacks are kept, except inside a list that was changed: a list is replaced whole.
    pub fn edit(&self, object: &mut T, change: impl FnOnce(&mut T)) -> Result<bool, ApiError> {
        let before = to_value(object)?;
        let meta = object.meta().into_owned();
        change(object);
        let Some(patch) = merge_patch(&before, &to_value(object)?) else { return Ok(false) };
        match self.clone().if_version(&meta.resource_version).merge_patch(&meta.key(), &patch) {
            Ok(written) => {
                *object = written;
                Ok(true)
            }
            Err(error) => {
                if let Ok(unchanged) = T::deserialize(before) {
                    *object = unchanged;
                }
                Err(error)
            }
        }
    }

    /// Like [`edit`](Self::edit), for the object's status.
    pub fn edit_status(&self, object: &mut T, change: impl FnOnce(&mut T)) -> Result<bool, ApiError> {
        self.clone().subresource("status").edit(object, change)
    }

    /// Adds a finalizer, unless the object has it or is being deleted.
    pub fn add_finalizer(&self, object: &mut T, finalizer: &str) -> Result<(), ApiError> {
        let meta = object.meta().into_owned();
        if !meta.has_finalizer(finalizer) && !meta.is_deleting() {
            *object = self.set_finalizers(object, meta.finalizers.iter().map(String::as_str).chain([finalizer]))?;
        }
        Ok(())
    }

    /// Removes a finalizer, and leaves those of others. An object that is gone is no error.
    pub fn remove_finalizer(&self, object: &mut T, finalizer: &str) -> Result<(), ApiError> {
        let meta = object.meta().into_owned();
        if meta.has_finalizer(finalizer) {
            let others = meta.finalizers.iter().map(String::as_str).filter(|other| *other != finalizer);
            match self.set_finalizers(object, others) {
                Ok(written) => *object = written,
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reconciles an object that needs cleaning up after.
    ///
    /// `apply` runs only once the finalizer is stored. For an object that is being deleted `cleanup` runs instead, and
    /// the finalizer is removed when it returns [`Action::Done`]. Either may run any number of times.
    ///
    /// ```no_run
    /// # use bulkhead_sdk::prelude::*;
    /// // An owner reference cannot reach into another namespace.
    /// fn reconcile(cx: &Context, original: ConfigMap) -> Result<Action> {
    ///     let (maps, key) = (cx.api::<ConfigMap>(), Key::new("archive", &original.metadata.uid));
    ///     let copy = |original: ConfigMap| {
    ///         maps.ensure(&ConfigMap { metadata: ObjectMeta::of(&key), ..original })?;
    ///         Ok(Action::Done)
    ///     };
    ///     maps.with_finalizer(original, "example.com/archive", copy, |_| {
    ///         if let Some(copy) = maps.get(&key)? {
    ///             maps.delete(&copy.metadata)?;
    ///         }
    ///         Ok(Action::Done)
    ///     })
    /// }
    /// ```
    pub fn with_finalizer(
        &self,
        mut object: T,
        finalizer: &str,
        apply: impl FnOnce(T) -> Result<Action>,
        cleanup: impl FnOnce(&mut T) -> Result<Action>,
    ) -> Result<Action> {
        if !object.meta().is_deleting() {
            self.add_finalizer(&mut object, finalizer)?;
            return apply(object);
        }
        if !object.meta().has_finalizer(finalizer) {
            return Ok(Action::Done);
        }
        let action = cleanup(&mut object)?;
        if action == Action::Done {
            self.remove_finalizer(&mut object, finalizer)?;
        }
        Ok(action)
    }

    fn set_finalizers<'f>(&self, object: &T, finalizers: impl Iterator<Item = &'f str>) -> Result<T, ApiError> {
        let (meta, patch) = (object.meta(), json!({"metadata": {"finalizers": finalizers.collect::<Vec<_>>()}}));
        self.clone().if_version(&meta.resource_version).merge_patch(&meta.key(), &patch)
    }
}
