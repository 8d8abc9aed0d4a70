//! Keeping an object as the plugin wants it. The host does the work.

use serde::Serialize;

use crate::json::encode;
use crate::{Api, ApiError, Key, Resource};

impl<T: Resource + Serialize> Api<'_, T> {
    /// Says that this object is the plugin's, and that these are its fields. Returns whether that took a write.
    ///
    /// Fields that the plugin no longer sets are removed, and those of others stay. No request is sent while a watch
    /// of the controller, such as [`Controller::owns`](crate::Controller::owns) adds, shows that nothing has changed.
    ///
    /// It fails with [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if the object is someone else's, unless you ask
    /// to [`adopt`](Self::adopt) it. It fails with [`Invalid`](crate::ErrorKind::Invalid) if an immutable field
    /// differs, unless you ask to [`replace`](Self::replace) it. It makes no child for an owner that is being deleted.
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
        self.ensure_at(&object.key(), object)
    }
}

impl<T> Api<'_, T> {
    /// Like [`ensure`](Self::ensure), for an object in any form, such as a manifest.
    pub fn ensure_at(&self, key: &Key, object: &impl Serialize) -> Result<bool, ApiError> {
        Ok(self.request().ensure(&key.to_wit(), &encode(object)?)?)
    }
}
