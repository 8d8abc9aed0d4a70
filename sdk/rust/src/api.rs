//! Requests to the API server, one method for each.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{decode, encode};
use crate::selector::field_is;
use crate::wit::client::{PatchType, Propagation, Request};
use crate::wit::types::FieldRequirement;
use crate::wit::watches::Shape;
use crate::{ApiError, Context, ErrorKind, Key, Kind, ObjectMeta, Selector};

/// Requests for one kind, whose objects are read as `T`. Set options first; they hold for every call that follows.
///
/// A request within the scope of one of the controller's watches runs the key again when the object changes, except for
/// the change that the request itself made.
///
/// Prefer [`ensure`](Self::ensure), [`edit`](Self::edit) and [`edit_status`](Self::edit_status) to the plain writes:
/// they send nothing when nothing would change.
#[must_use]
pub struct Api<'a, T> {
    pub(crate) cx: &'a Context,
    pub(crate) kind: Kind,
    options: Options,
    objects: PhantomData<T>,
}

#[derive(Clone, Default)]
struct Options {
    subresource: Option<String>,
    metadata_only: bool,
    managed_fields: bool,
    namespace: Option<String>,
    labels: Option<Selector>,
    fields: Vec<FieldRequirement>,
    page_size: Option<u32>,
    uid: Option<String>,
    resource_version: Option<String>,
    field_manager: Option<String>,
    dry_run: bool,
    adopt: bool,
    replace: bool,
    propagation: Option<Propagation>,
}

impl<T> Clone for Api<'_, T> {
    fn clone(&self) -> Self {
        self.reading()
    }
}

impl<'a, T> Api<'a, T> {
    pub(crate) fn new(cx: &'a Context, kind: Kind) -> Self {
        Self { cx, kind, options: Options::default(), objects: PhantomData }
    }

    /// The same requests, with their objects read as another type.
    pub(crate) fn reading<U>(&self) -> Api<'a, U> {
        Api { cx: self.cx, kind: self.kind.clone(), options: self.options.clone(), objects: PhantomData }
    }

    /// Other subresources, such as `scale`, have kinds of their own.
    pub(crate) fn addresses_object(&self) -> bool {
        matches!(self.options.subresource.as_deref(), None | Some("status"))
    }

    fn with(mut self, set: impl FnOnce(&mut Options)) -> Self {
        set(&mut self.options);
        self
    }

    /// Addresses a subresource, such as `status` or `scale`.
    pub fn subresource(self, name: &str) -> Self {
        self.with(|options| options.subresource = Some(name.into()))
    }

    /// Reads fetch only metadata.
    pub fn metadata_only(self) -> Self {
        self.with(|options| options.metadata_only = true)
    }

    /// Objects come back with their `metadata.managedFields`.
    pub fn keep_managed_fields(self) -> Self {
        self.with(|options| options.managed_fields = true)
    }

    /// Lists cover only this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.with(|options| options.namespace = Some(namespace.into()))
    }

    /// Lists hold only the objects with these labels.
    pub fn labels(self, selector: Selector) -> Self {
        self.with(|options| options.labels = Some(selector))
    }

    /// Lists hold only the objects with this value in a field that the API server can select by.
    pub fn field(self, field: &str, value: &str) -> Self {
        self.with(|options| options.fields.push(field_is(field, value)))
    }

    pub(crate) fn fields(self, requirements: &[FieldRequirement]) -> Self {
        self.with(|options| options.fields.extend_from_slice(requirements))
    }

    /// How many objects a list fetches with each request. The default is 500.
    pub fn page_size(self, objects: u32) -> Self {
        self.with(|options| options.page_size = Some(objects))
    }

    /// Writes fail unless the object has this UID. A custom resource's status needs
    /// [`if_version`](Self::if_version) instead.
    pub fn if_uid(self, uid: &str) -> Self {
        self.with(|options| options.uid = Some(uid.into()))
    }

    /// Writes fail with a conflict unless the object has this resource version.
    pub fn if_version(self, resource_version: &str) -> Self {
        self.with(|options| options.resource_version = Some(resource_version.into()))
    }

    /// Writes use this field manager instead of the controller's own.
    pub fn field_manager(self, name: &str) -> Self {
        self.with(|options| options.field_manager = Some(name.into()))
    }

    /// Writes are checked and answered, but not stored.
    pub fn dry_run(self) -> Self {
        self.with(|options| options.dry_run = true)
    }

    /// [`ensure`](Self::ensure) takes over an object that is someone else's.
    pub fn adopt(self) -> Self {
        self.with(|options| options.adopt = true)
    }

    /// [`ensure`](Self::ensure) deletes an object whose immutable fields differ, and makes it anew. All that others
    /// have set in it is lost, so use this only for kinds that hold no data, such as a Job.
    pub fn replace(self) -> Self {
        self.with(|options| options.replace = true)
    }

    /// A deleted object stays until its dependents are gone. By default they go after it.
    pub fn delete_in_foreground(self) -> Self {
        self.with(|options| options.propagation = Some(Propagation::Foreground))
    }

    /// A deleted object's dependents stay.
    pub fn orphan_dependents(self) -> Self {
        self.with(|options| options.propagation = Some(Propagation::Orphan))
    }

    /// Deletes exactly this object, never a successor of the same name. Returns false if it was gone already.
    /// Metadata with no UID, such as [`ObjectMeta::of`] makes, stands for whichever object has the name.
    pub fn delete(&self, object: &ObjectMeta) -> Result<bool, ApiError> {
        let request = self.request();
        if !object.uid.is_empty() {
            request.require_uid(&object.uid);
        }
        let only_uid_can_conflict = self.options.resource_version.is_none();
        match request.delete(&object.key().to_wit()) {
            Ok(()) => Ok(true),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
            Err(error) if error.kind == ErrorKind::Conflict && only_uid_can_conflict => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn request(&self) -> Request {
        let request = Request::new(&self.cx.cluster, &self.kind.to_wit());
        let options = &self.options;
        options.subresource.iter().for_each(|name| request.set_subresource(name));
        options.namespace.iter().for_each(|namespace| request.set_namespace(namespace));
        options.labels.iter().for_each(|selector| request.set_labels(&selector.0));
        options.page_size.iter().for_each(|objects| request.set_page_size(*objects));
        options.uid.iter().for_each(|uid| request.require_uid(uid));
        options.resource_version.iter().for_each(|version| request.require_resource_version(version));
        options.field_manager.iter().for_each(|name| request.set_field_manager(name));
        options.propagation.iter().for_each(|policy| request.set_propagation(*policy));
        if !options.fields.is_empty() {
            request.set_fields(&options.fields);
        }
        if options.metadata_only {
            request.set_metadata_only();
        }
        if options.managed_fields {
            request.keep_managed_fields();
        }
        if options.dry_run {
            request.set_dry_run();
        }
        if options.adopt {
            request.set_adopt();
        }
        if options.replace {
            request.set_replace();
        }
        request
    }
}

impl<T: DeserializeOwned> Api<'_, T> {
    /// The object of this name, from the API server.
    pub fn get(&self, key: &Key) -> Result<Option<T>, ApiError> {
        self.request().get(&key.to_wit())?.map(|json| self.receive(key, json)).transpose()
    }

    /// All selected objects, as of one moment. If any page fails, so does the list.
    pub fn list(&self) -> Result<Vec<T>, ApiError> {
        self.pages().try_fold(Vec::new(), |mut all, page| {
            all.extend(page?);
            Ok(all)
        })
    }

    /// The selected objects a page at a time, for a list too large to hold.
    pub fn pages(&self) -> Pages<T> {
        Pages { request: Some(self.request()), token: None, objects: PhantomData }
    }

    /// Creates an object, which has a `name` or a `generateName`.
    pub fn create(&self, object: &impl Serialize) -> Result<T, ApiError> {
        decode(&self.request().create(&encode(object)?)?)
    }

    /// Replaces the whole object. Fields that `object` lacks are lost, so its type must have them all.
    pub fn update(&self, key: &Key, object: &impl Serialize) -> Result<T, ApiError> {
        self.receive(key, self.request().update(&key.to_wit(), &encode(object)?)?)
    }

    /// Sends a JSON merge patch, in which `null` removes a field.
    pub fn merge_patch(&self, key: &Key, patch: &impl Serialize) -> Result<T, ApiError> {
        self.receive(key, self.request().patch(&key.to_wit(), PatchType::Merge, &encode(patch)?)?)
    }

    /// Sends a JSON patch: a list of operations.
    pub fn json_patch(&self, key: &Key, operations: &impl Serialize) -> Result<T, ApiError> {
        self.receive(key, self.request().patch(&key.to_wit(), PatchType::Json, &encode(operations)?)?)
    }

    /// Sends a strategic merge patch, which only built-in kinds accept.
    pub fn strategic_patch(&self, key: &Key, patch: &impl Serialize) -> Result<T, ApiError> {
        self.receive(key, self.request().patch(&key.to_wit(), PatchType::Strategic, &encode(patch)?)?)
    }

    /// Forced server-side apply, as a controller should use it. Send the whole intent: fields that this controller
    /// applied before and now leaves out are removed, and other managers' fields stay.
    pub fn apply(&self, key: &Key, object: &impl Serialize) -> Result<T, ApiError> {
        let request = self.request();
        request.set_force();
        self.receive(key, request.apply(&key.to_wit(), &encode(object)?)?)
    }

    fn receive(&self, key: &Key, json: Vec<u8>) -> Result<T, ApiError> {
        let object = decode(&json)?;
        // The answer to a dry run has the stored version, but not its content.
        if !self.options.dry_run {
            let shape = if self.options.metadata_only { &Shape::Metadata } else { &Shape::Whole };
            self.cx.reads.borrow_mut().add(key, shape, json);
        }
        Ok(object)
    }
}

/// The pages of a list. It ends after the last page, or after an error.
pub struct Pages<T> {
    request: Option<Request>,
    token: Option<String>,
    objects: PhantomData<T>,
}

impl<T: DeserializeOwned> Iterator for Pages<T> {
    type Item = Result<Vec<T>, ApiError>;

    fn next(&mut self) -> Option<Self::Item> {
        let request = self.request.take()?;
        Some(request.list_page(self.token.as_deref()).map_err(ApiError::from).and_then(|page| {
            let items = page.items.iter().map(|json| decode(json)).collect::<Result<_, _>>()?;
            self.request = page.next.is_some().then_some(request);
            self.token = page.next;
            Ok(items)
        }))
    }
}
