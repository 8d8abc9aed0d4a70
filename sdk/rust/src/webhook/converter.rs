//! Converting among the versions of a kind, by way of one hub version.

use std::any::Any;
use std::cell::OnceCell;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::partial;
use crate::crd::structural_schema;
use crate::json::{decode, encode};
use crate::wit::{manifest, webhooks};
use crate::{Error, Resource, Result, ResultExt};

/// The functions that convert the objects of one CRD. Each version has one to the hub, and one from it.
///
/// ```
/// # use bulkhead_sdk::prelude::*;
/// #[derive(Serialize, Deserialize, JsonSchema)]
/// struct Disk {
///     metadata: ObjectMeta,
///     bytes: u64,
/// }
/// resource!(Disk, "example.com/v2", "Disk", "disks");
///
/// #[derive(Serialize, Deserialize, JsonSchema)]
/// struct OldDisk {
///     metadata: ObjectMeta,
///     size: u64,
/// }
/// resource!(OldDisk, "example.com/v1", "Disk", "disks");
///
/// let converter = Converter::with_hub::<Disk>().version(
///     |old: OldDisk| Ok(Disk { metadata: old.metadata, bytes: old.size }),
///     |new: Disk| Ok(OldDisk { metadata: new.metadata, size: new.bytes }),
/// );
/// let crd = Crd::of::<Disk>().also_serve(Crd::of::<OldDisk>());
/// let plugin = Plugin::new().crd(crd).converter(converter);
/// ```
///
/// The types must declare every field of their version, or the plugin is refused. A function may change labels and
/// annotations, such as to keep there what its version has no field for. The host keeps all other metadata.
///
/// Server-side apply also has objects converted that lack required fields. A function then gets stand-ins for those,
/// such as an empty string, and what it works out from them is left out of the result. So do not fail on such a value,
/// or else make the field an `Option`.
#[must_use]
pub struct Converter<Hub = ()> {
    pub(crate) crd: String,
    /// The hub is the first.
    versions: Vec<Version>,
    hub: PhantomData<Hub>,
}

/// An object of the hub's type.
type AnyHub = Box<dyn Any>;

type ToHub = dyn Fn(&[u8]) -> Result<AnyHub>;

struct Version {
    api_version: String,
    generate: fn(SchemaGenerator) -> Schema,
    schema: OnceCell<Result<Value>>,
    to_hub: Box<ToHub>,
    from_hub: Box<dyn Fn(AnyHub) -> Result<Vec<u8>>>,
}

impl Converter {
    /// A converter for the kind of `Hub`, which is usually the version that is stored.
    pub fn with_hub<Hub>() -> Converter<Hub>
    where
        Hub: Resource + JsonSchema + Serialize + DeserializeOwned + 'static,
    {
        let resource = Hub::resource_type();
        let crd = format!("{}.{}", resource.plural, resource.kind.group());
        Converter { crd, versions: Vec::new(), hub: PhantomData }.version::<Hub>(Ok, Ok)
    }
}

impl<Hub: 'static> Converter<Hub> {
    /// Adds the version of `T`.
    pub fn version<T>(
        mut self,
        to_hub: impl Fn(T) -> Result<Hub> + 'static,
        from_hub: impl Fn(Hub) -> Result<T> + 'static,
    ) -> Self
    where
        T: Resource + JsonSchema + Serialize + DeserializeOwned,
    {
        let from_any =
            move |hub: AnyHub| from_hub(*hub.downcast().map_err(|_| Error::msg("it is not of the hub's type"))?);
        self.versions.push(Version {
            api_version: T::resource_type().kind.api_version.into(),
            generate: SchemaGenerator::into_root_schema_for::<T>,
            schema: OnceCell::new(),
            to_hub: Box::new(move |json| Ok(Box::new(to_hub(decode(json)?)?))),
            from_hub: Box::new(move |hub| Ok(encode(&from_any(hub)?)?)),
        });
        self
    }

    pub(crate) fn erased(self) -> Converter {
        Converter { crd: self.crd, versions: self.versions, hub: PhantomData }
    }
}

impl Converter {
    pub(crate) fn declare(&self, manifest: &manifest::Manifest) -> Result<()> {
        let converter = webhooks::Converter::new(&self.crd);
        for version in &self.versions {
            let name = version.api_version.rsplit('/').next().unwrap_or_default();
            converter.add_version(name, Some(&encode(version.schema()?)?));
        }
        manifest.add_converter(converter);
        Ok(())
    }

    pub(crate) fn convert(&self, object: &[u8], from: &str, to: &str) -> Result<Vec<u8>> {
        let version = |wanted: &str| {
            let found = self.versions.iter().find(|version| version.api_version == wanted);
            found.ok_or_else(|| Error::msg(format!("the plugin has no version {wanted}")))
        };
        let from = version(from)?;
        let to = version(to)?;
        let convert = |json: &[u8]| (to.from_hub)((from.to_hub)(json)?);
        // Nearly every object is whole, so the schema is consulted only after a failure.
        convert(object).or_else(|error| partial::convert(object, from.schema()?, &convert).unwrap_or(Err(error)))
    }
}

impl Version {
    fn schema(&self) -> Result<&Value> {
        self.schema
            .get_or_init(|| structural_schema(self.generate))
            .as_ref()
            .map_err(Error::clone)
            .context(&self.api_version)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::{ObjectMeta, resource};

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Old {
        metadata: ObjectMeta,
        spec: OldSpec,
    }
    resource!(Old, "a.b/v1", "App", "apps");

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct OldSpec {
        image: String,
        size: u32,
        mode: Mode,
        ports: Vec<Port>,
    }

    #[derive(Serialize, Deserialize, JsonSchema)]
    enum Mode {
        Fast,
        Safe,
    }

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Port {
        name: String,
        open: bool,
    }

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct New {
        metadata: ObjectMeta,
        spec: NewSpec,
    }
    resource!(New, "a.b/v2", "App", "apps");

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct NewSpec {
        image: Image,
        replicas: u32,
        mode: Mode,
        ports: Vec<Port>,
    }

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Image {
        repository: String,
        tag: String,
    }

    fn up(Old { metadata, spec: OldSpec { image, size, mode, ports } }: Old) -> Result<New> {
        if image == "broken" {
            return Err(Error::msg("it is broken"));
        }
        let (repository, tag) = image.split_once(':').unwrap_or((&image, ""));
        let image = Image { repository: repository.into(), tag: tag.into() };
        Ok(New { metadata, spec: NewSpec { image, replicas: size, mode, ports } })
    }

    fn upgraded(object: Value) -> Result<Value> {
        let converter = Converter::with_hub::<New>().version(up, |_| Err(Error::msg("not needed"))).erased();
        Ok(serde_json::from_slice(&converter.convert(object.to_string().as_bytes(), "a.b/v1", "a.b/v2")?)?)
    }

    #[test]
    fn an_object_that_lacks_required_fields_gains_none_and_loses_none() {
        let metadata = json!({"name": "a"});
        for (old, new) in [
            (json!({"size": 2}), json!({"replicas": 2})),
            (json!({"size": 0}), json!({"replicas": 0})),
            (
                json!({"image": "a:b", "mode": "Fast"}),
                json!({"image": {"repository": "a", "tag": "b"}, "mode": "Fast"}),
            ),
            (json!({"ports": [{"name": "a"}, {"open": false}]}), json!({"ports": [{"name": "a"}, {"open": false}]})),
            (json!({"ports": []}), json!({"ports": []})),
            (json!({}), json!({})),
        ] {
            let converted = upgraded(json!({"metadata": metadata, "spec": old}));
            assert_eq!(converted, Ok(json!({"metadata": metadata, "spec": new})));
        }
        assert_eq!(upgraded(json!({})), Ok(json!({})));
    }

    #[test]
    fn a_failure_that_no_missing_field_explains_is_passed_on() {
        let spec = json!({"image": "broken", "size": 1, "mode": "Safe", "ports": []});
        assert_eq!(upgraded(json!({"metadata": {}, "spec": spec})), Err(Error::msg("it is broken")));
        assert!(
            upgraded(json!({"spec": {"size": "many"}})).unwrap_err().to_string().contains("spec.size: expected u32")
        );
    }
}
