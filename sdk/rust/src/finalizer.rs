//! Cleaning up before an object goes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{Action, Api, ApiError, ErrorKind, Resource, Result};

impl<T: Resource + Serialize + DeserializeOwned> Api<'_, T> {
    /// Adds a finalizer, unless the object has it or is being deleted. It needs the `patch` verb.
    pub fn add_finalizer(&self, object: &mut T, finalizer: &str) -> Result<(), ApiError> {
        let meta = object.meta().into_owned();
        if !meta.has_finalizer(finalizer) && !meta.is_deleting() {
            self.set_finalizers(object, meta.finalizers.iter().map(String::as_str).chain([finalizer]).collect())?;
        }
        Ok(())
    }

    /// Removes a finalizer, and leaves those of others. An object that is gone is no error. It needs the `patch` verb.
    pub fn remove_finalizer(&self, object: &mut T, finalizer: &str) -> Result<(), ApiError> {
        let meta = object.meta().into_owned();
        if meta.has_finalizer(finalizer) {
            let others = meta.finalizers.iter().map(String::as_str).filter(|other| *other != finalizer);
            match self.set_finalizers(object, others.collect()) {
                Err(error) if error.kind == ErrorKind::NotFound => {}
                other => other?,
            }
        }
        Ok(())
    }

    /// Reconciles an object that needs cleaning up after.
    ///
    /// `apply` runs only once the finalizer is stored. For an object that is being deleted `cleanup` runs instead, and
    /// the finalizer is removed when it returns [`Action::Done`]. Either may run any number of times.
    ///
    /// It needs the `patch` verb on `T`. For a controller's own objects, use
    /// [`Controller::with_finalizer`](crate::Controller::with_finalizer), which requests that verb too.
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

    fn set_finalizers(&self, object: &mut T, finalizers: Vec<&str>) -> Result<(), ApiError> {
        let meta = object.meta().into_owned();
        let before = json!({"metadata": {"finalizers": meta.finalizers}});
        let after = json!({"metadata": {"finalizers": finalizers}});
        if let Some(written) = self.write_change(&meta, &before, &after)? {
            *object = written;
        }
        Ok(())
    }
}
