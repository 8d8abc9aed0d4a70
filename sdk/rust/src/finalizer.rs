//! Cleaning up before an object goes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::json::{decode, encode};
use crate::types::Metadata;
use crate::{Action, Api, ApiError, Context, ErrorKind, Key, Kind, Resource, Result};

type Cleanup = dyn Fn(&Context, &[u8], &str) -> Result<Action>;

/// The finalizer of a controller's own objects.
pub(crate) struct Guard {
    kind: Kind,
    pub finalizer: String,
    cleanup: Box<Cleanup>,
}

impl Guard {
    pub fn new<T>(finalizer: &str, cleanup: impl Fn(&Context, &mut T) -> Result<Action> + 'static) -> Self
    where
        T: Resource + Serialize + DeserializeOwned,
    {
        Self {
            kind: T::resource_type().kind,
            finalizer: finalizer.into(),
            cleanup: Box::new(move |cx, json, finalizer| {
                cx.api::<T>().finalize(decode(json)?, finalizer, |object| cleanup(cx, object))
            }),
        }
    }

    /// Cleans up after an object that is being deleted. Any other goes to `apply`, with the finalizer stored.
    pub fn run(&self, cx: &Context, json: Vec<u8>, apply: impl FnOnce(&[u8]) -> Result<Action>) -> Result<Action> {
        let mut meta = decode::<Metadata<()>>(&json)?.metadata;
        if meta.is_deleting() {
            return self.clean_up(cx, &json);
        }
        if meta.has_finalizer(&self.finalizer) {
            return apply(&json);
        }
        meta.finalizers.push(self.finalizer.clone());
        let api = cx.dynamic::<Value>(self.kind.clone()).if_version(&meta.resource_version);
        let guarded = api.merge_patch(&meta.key(), &json!({"metadata": {"finalizers": meta.finalizers}}))?;
        apply(&encode(&guarded)?)
    }

    /// Runs the cleanup, and removes the finalizer once that is done.
    pub fn clean_up(&self, cx: &Context, json: &[u8]) -> Result<Action> {
        (self.cleanup)(cx, json, &self.finalizer)
    }
}

impl<T: Resource + Serialize + DeserializeOwned> Api<'_, T> {
    /// Adds a finalizer, unless the object has it or is being deleted. It needs the `patch` verb.
    pub fn add_finalizer(&self, object: &mut T, finalizer: &str) -> Result<(), ApiError> {
        let meta = object.meta().into_owned();
        if !meta.has_finalizer(finalizer) && !meta.is_deleting() {
            let all = meta.finalizers.iter().map(String::as_str).chain([finalizer]).collect();
            self.for_finalizer_on(&meta.key()).set_finalizers(object, all)?;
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
    #[deprecated = "use `Controller::with_finalizer`, which also requests the `patch` verb that this needs"]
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
        self.finalize(object, finalizer, cleanup)
    }

    fn finalize(
        &self,
        mut object: T,
        finalizer: &str,
        cleanup: impl FnOnce(&mut T) -> Result<Action>,
    ) -> Result<Action> {
        if !object.meta().has_finalizer(finalizer) {
            return Ok(Action::Done);
        }
        let action = cleanup(&mut object)?;
        if action == Action::Done {
            self.remove_finalizer(&mut object, finalizer)?;
        }
        Ok(action)
    }

    /// A controller reconciles the deletion of an unselected object that has a finalizer under its field manager. An
    /// object that it only refers to is not its own, so that finalizer goes under another.
    fn for_finalizer_on(&self, key: &Key) -> Self {
        let watch = self.cx.controller.watch_that_could_strand(&self.cx.plugin.rules);
        if !self.cx.is_remote && key != self.cx.key() && watch.is_some_and(|watch| watch.kind == self.kind) {
            return self.clone().field_manager(&self.cx.field_manager("other_objects"));
        }
        self.clone()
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
