//! Where to find an object. Manifests have one each, and the inventory lists them.

use bulkhead_sdk::prelude::*;
use provider_profile::ObjectId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
}

impl Entry {
    pub fn new(api_version: &str, id: &ObjectId) -> Self {
        let ObjectId { kind, namespace, name, .. } = id.clone();
        Self { api_version: api_version.into(), kind, namespace, name }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    pub fn kind(&self) -> Kind {
        Kind::new(self.api_version.clone(), self.kind.clone())
    }

    pub fn key(&self) -> Key {
        Key { namespace: Some(self.namespace.clone()).filter(|it| !it.is_empty()), name: self.name.clone() }
    }

    /// The object's live metadata, if it exists. It cannot if its kind is not served or its name is no possible one.
    pub fn look_up(&self, cx: &Context) -> Result<Option<ObjectMeta>, ApiError> {
        match cx.dynamic::<Dynamic>(self.kind()).metadata_only().get(&self.key()) {
            Err(error) if matches!(error.kind, ErrorKind::KindNotServed | ErrorKind::BadRequest) => Ok(None),
            found => Ok(found?.map(|object| object.metadata)),
        }
    }
}
