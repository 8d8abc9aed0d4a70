//! What a validator or a mutator is given beside the object, and how the object gets there and back.

use std::cell::OnceCell;

use bulkhead_diff::carry_over;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::verdict::Verdict;
use crate::json::{decode, encode, without_value};
pub use crate::wit::reviews::User;
pub use crate::wit::webhooks::Operation;
use crate::wit::{reviews, types};
use crate::{ApiError, Cache, Error, Key, Resource, Result};

/// One request to the API server. A review has no side effects: it can read its webhook's watches, and write nothing.
pub struct Admission<'a> {
    admission: &'a reviews::Admission,
    cluster: OnceCell<types::Cluster>,
}

impl<'a> Admission<'a> {
    pub(super) fn new(admission: &'a reviews::Admission) -> Self {
        Self { admission, cluster: OnceCell::new() }
    }

    /// What the request does. For a delete, the webhook's function gets the object that is stored.
    pub fn operation(&self) -> Operation {
        self.admission.operation()
    }

    /// The object's namespace and name. The name is empty if the API server is yet to generate it.
    pub fn key(&self) -> Key {
        let types::Key { namespace, name } = self.admission.key();
        Key { namespace, name }
    }

    /// Such as `status` or `scale`.
    pub fn subresource(&self) -> Option<String> {
        self.admission.subresource()
    }

    /// Who sent the request.
    pub fn user(&self) -> User {
        self.admission.user()
    }

    /// Whether the API server will store nothing.
    pub fn is_dry_run(&self) -> bool {
        self.admission.dry_run()
    }

    /// The object as it is stored. A create has none.
    pub fn old<T: DeserializeOwned>(&self) -> Result<Option<T>, ApiError> {
        self.admission.old_object().map(|json| decode(&json)).transpose()
    }

    /// The whole `AdmissionRequest`, with its `options` and `requestKind`.
    pub fn request(&self) -> Result<Value, ApiError> {
        decode(&self.admission.request())
    }

    /// Adds a note to the API server's audit log.
    pub fn audit(&self, name: &str, value: &str) {
        self.admission.add_audit_annotation(name, value);
    }

    /// Reads from the webhook's [`Watch::of::<T>()`](crate::Watch::of).
    pub fn cache<T: Resource>(&self) -> Cache<'_, T> {
        Cache::for_review(self.cluster(), T::resource_type().kind.watch_name())
    }

    /// Reads from the webhook's watch of this name.
    pub fn watch<'b, T>(&'b self, name: &'b str) -> Cache<'b, T> {
        Cache::for_review(self.cluster(), name.into())
    }

    fn cluster(&self) -> &types::Cluster {
        self.cluster.get_or_init(|| self.admission.cluster())
    }

    pub(super) fn validate<T: DeserializeOwned>(
        &self,
        validate: impl FnOnce(&T) -> Result<Verdict>,
    ) -> Result<Verdict> {
        let Some(json) = self.admission.object() else { return validate(&self.stored()?) };
        read(&json).map_or_else(Ok, |object| validate(&object))
    }

    pub(super) fn mutate<T>(&self, mutate: impl FnOnce(&mut T) -> Result<Verdict>) -> Result<Verdict>
    where
        T: Serialize + DeserializeOwned,
    {
        let Some(json) = self.admission.object() else { return mutate(&mut self.stored()?) };
        let mut object = match read(&json) {
            Ok(object) => object,
            Err(denial) => return Ok(denial),
        };
        let seen = encode(&object)?;
        let verdict = mutate(&mut object)?;
        let changed = encode(&object)?;
        if verdict.is_allowed()
            && seen != changed
            && self.admission.change_object(&seen, &changed).map_err(ApiError::from)?
        {
            // Only the type can tell whether the rest of a removed map is fit to stay.
            let wanted = carry_over::<T>(&decode(&seen)?, &decode(&changed)?, &decode(&json)?, &|_| true);
            let wanted = wanted.map_err(|_| Error::msg("its type could not read the object after the change"))?;
            self.admission.set_object(&encode(&wanted)?).map_err(ApiError::from)?;
        }
        Ok(verdict)
    }

    fn stored<T: DeserializeOwned>(&self) -> Result<T> {
        self.old()?.ok_or_else(|| Error::msg("the request has no object"))
    }
}

/// An object that is no `T` is denied. To fail instead would let it pass unchecked wherever a failure is ignored.
fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T, Verdict> {
    serde_json::from_slice(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
            .map_err(|error| Verdict::invalid(error.path(), without_value(error.inner())))
    })
}
