//! Writes that are sent only when they would change something.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::compare::{contains, drop_nulls};
use crate::json::to_value;
use crate::layout::mark_layout;
use crate::{Api, ApiError, Resource};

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
        let key = object.key();
        let mut wanted = to_value(object)?;
        drop_nulls(&mut wanted);
        mark_layout(&mut wanted);
        let cached = self.cx.watch::<Value>(&self.kind.watch_name()).get(&key)?;
        if cached.is_some_and(|cached| contains(&cached, &wanted)) {
            return Ok(false);
        }
        self.send_apply(&key, &wanted).map(|_| true)
    }
}
