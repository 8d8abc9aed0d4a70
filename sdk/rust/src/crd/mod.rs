//! CustomResourceDefinitions, generated from Rust types.

mod defaults;
mod node;
mod structural;
mod union;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use self::node::{PRESERVE, RULES, children, fields, push};
use crate::selector::strings;
use crate::{Error, ObjectMeta, Resource, ResourceType, Result, ResultExt};

/// etcd stores no object of more than 1.5 MiB.
const MOST_BYTES: usize = 1 << 20;

type Change = dyn Fn(&mut Value) -> Result<()> + Send + Sync;

/// The CRD of a Rust type: namespaced, and with a status subresource if the type has a `status`.
///
/// Doc comments become descriptions, and `#[schemars(...)]` attributes add validation. If a CRD cannot describe one of
/// the fields, as with a type that contains itself, the plugin is refused at load and the field is named.
///
/// ```
/// # use bulkhead_sdk::prelude::*;
/// #[derive(Deserialize, JsonSchema)]
/// struct Queue {
///     metadata: ObjectMeta,
///     /// How many jobs may run at once.
///     #[schemars(range(max = 64))]
///     width: u8,
/// }
/// resource!(Queue, "example.com/v1", "Queue", "queues");
///
/// let crd = Crd::of::<Queue>().cluster_scoped().column("Width", "integer", ".width");
/// assert_eq!(crd.to_json()["metadata"]["name"], "queues.example.com");
/// ```
#[must_use]
pub struct Crd {
    /// Called only when the host asks, not in each instance.
    generate: fn() -> Result<Value>,
    changes: Vec<Box<Change>>,
}

/// A type that [`Crd::of`] takes: one with [`resource!`](crate::resource) or `#[derive(kube::CustomResource)]`.
#[diagnostic::on_unimplemented(
    note = "for a `Resource` that is implemented by hand, add `impl CrdSource for {Self} {{}}`"
)]
pub trait CrdSource: Resource {
    /// The CRD with one version, whose schema is yet to be set.
    #[doc(hidden)]
    fn outline() -> Value {
        let ResourceType { kind, plural } = Self::resource_type();
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{}", kind.group())},
            "spec": {
                "group": kind.group(),
                "scope": "Namespaced",
                "names": {"kind": kind.kind, "plural": plural, "singular": kind.kind.to_ascii_lowercase()},
                "versions": [{"name": kind.api_version.rsplit('/').next(), "served": true, "storage": true}],
            },
        })
    }
}

// With the feature, this would overlap with the implementation for kube's derived types, so `resource!` adds one.
#[cfg(not(feature = "kube"))]
impl<T: Resource> CrdSource for T {}

impl Crd {
    /// The CRD of `T`. A type from `#[derive(kube::CustomResource)]` keeps what its `#[kube(...)]` attributes say.
    pub fn of<T: CrdSource + JsonSchema>() -> Self {
        Self { generate: || assemble(T::outline(), SchemaGenerator::into_root_schema_for::<T>), changes: Vec::new() }
    }

    /// Its objects have no namespace.
    pub fn cluster_scoped(self) -> Self {
        self.with(|crd| crd["spec"]["scope"] = "Cluster".into())
    }

    /// Abbreviations for `kubectl`.
    pub fn short_names(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.with_names("shortNames", strings(names))
    }

    /// Groups, such as `all`, that `kubectl get` lists it under.
    pub fn categories(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.with_names("categories", strings(names))
    }

    /// Limits the length of its objects' names, such as to 63 if they become label values.
    pub fn max_name_length(self, characters: u32) -> Self {
        self.with(move |crd| {
            let name = json!({"type": "string", "maxLength": characters});
            schema(version(crd))["properties"]["metadata"]["properties"]["name"] = name;
        })
    }

    /// Adds a column to `kubectl get`: `column("Age", "date", ".metadata.creationTimestamp")`.
    pub fn column(self, name: &'static str, type_: &'static str, json_path: &'static str) -> Self {
        self.with(move |crd| {
            push(version(crd), "additionalPrinterColumns", json!({"name": name, "type": type_, "jsonPath": json_path}));
        })
    }

    /// Adds a column that only `kubectl get -o wide` shows.
    pub fn wide_column(self, name: &'static str, type_: &'static str, json_path: &'static str) -> Self {
        self.with(move |crd| {
            let column = json!({"name": name, "type": type_, "jsonPath": json_path, "priority": 1});
            push(version(crd), "additionalPrinterColumns", column);
        })
    }

    /// Adds the `scale` subresource, for `kubectl scale`: `scale(".spec.replicas", ".status.replicas")`.
    pub fn scale(self, wanted: &'static str, actual: &'static str) -> Self {
        self.with_scale_path("specReplicasPath", wanted).with_scale_path("statusReplicasPath", actual)
    }

    /// Adds to [`scale`](Self::scale) the field with the label selector of its pods, which an autoscaler needs.
    pub fn scale_selector(self, json_path: &'static str) -> Self {
        self.with_scale_path("labelSelectorPath", json_path)
    }

    /// Lets lists and [watches](crate::Watch::field) select by a field: `selectable(".spec.color")`.
    pub fn selectable(self, json_path: &'static str) -> Self {
        self.try_with(move |crd| {
            require_field(version(crd), json_path)?;
            push(version(crd), "selectableFields", json!({"jsonPath": json_path}));
            Ok(())
        })
    }

    /// Adds a CEL rule in which `self` is the object: `rule("self.spec.min <= self.spec.max", "min is above max")`.
    ///
    /// For a rule on one field or struct, use `#[schemars(extend("x-kubernetes-validations" = [{"rule": "…"}]))]`.
    pub fn rule(self, rule: &'static str, message: &'static str) -> Self {
        self.with(move |crd| push(schema(version(crd)), RULES, json!({"rule": rule, "message": message})))
    }

    /// Marks this version as deprecated. Clients that use it get the warning.
    pub fn deprecated(self, warning: &'static str) -> Self {
        self.with(move |crd| {
            version(crd)["deprecated"] = true.into();
            version(crd)["deprecationWarning"] = warning.into();
        })
    }

    /// Serves another version of the kind too, with its own schema, columns and rules. Objects are stored in this one.
    ///
    /// Unless the plugin has a [`Converter`](crate::Converter) for the kind, each field of the other version must be in
    /// this one, with the same type.
    pub fn also_serve(self, other: Self) -> Self {
        self.try_with(move |crd| {
            let mut other = other.try_to_json()?;
            if other["metadata"]["name"] != crd["metadata"]["name"] {
                return Err(Error::msg(format!("{} is not a version of the same kind", other["metadata"]["name"])));
            }
            let is_converted = crd["spec"]["conversion"]["strategy"] == "Webhook";
            for served in other["spec"]["versions"].as_array_mut().into_iter().flatten() {
                if let Some(path) = lost_field(schema(served), schema(version(crd)), "").filter(|_| !is_converted) {
                    let name = &served["name"];
                    let lack = "is not in the stored version with the same type, so its values would be lost";
                    return Err(Error::msg(format!("the field {path} of the version {name} {lack}")));
                }
                served["storage"] = false.into();
                push(&mut crd["spec"], "versions", served.clone());
            }
            Ok(())
        })
    }

    /// The CustomResourceDefinition object, or why there can be none.
    pub fn try_to_json(&self) -> Result<Value> {
        self.generate(&[])
    }

    /// `converted` are the names of the CRDs that have a converter.
    pub(crate) fn generate(&self, converted: &[&str]) -> Result<Value> {
        let mut crd = (self.generate)()?;
        if converted.iter().any(|name| crd["metadata"]["name"] == *name) {
            // The host fills in the rest.
            crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
        }
        self.changes.iter().try_for_each(|change| change(&mut crd)).context(title(&crd))?;
        shorten(&mut crd);
        Ok(crd)
    }

    /// Like [`try_to_json`](Self::try_to_json), for tests: it panics instead of failing.
    pub fn to_json(&self) -> Value {
        self.try_to_json().unwrap_or_else(|error| panic!("{error}"))
    }

    fn with(self, change: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        self.try_with(move |crd| {
            change(crd);
            Ok(())
        })
    }

    fn try_with(mut self, change: impl Fn(&mut Value) -> Result<()> + Send + Sync + 'static) -> Self {
        self.changes.push(Box::new(change));
        self
    }

    fn with_names(self, list: &'static str, names: Vec<String>) -> Self {
        if names.is_empty() { self } else { self.with(move |crd| crd["spec"]["names"][list] = json!(names)) }
    }

    fn with_scale_path(self, role: &'static str, json_path: &'static str) -> Self {
        self.try_with(move |crd| {
            require_field(version(crd), json_path)?;
            version(crd)["subresources"]["scale"][role] = json_path.into();
            Ok(())
        })
    }
}

fn title(crd: &Value) -> String {
    format!("the CRD {}", crd["metadata"]["name"].as_str().unwrap_or_default())
}

/// The type's own version. Those of `also_serve` come after it.
fn version(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]
}

fn schema(version: &mut Value) -> &mut Value {
    &mut version["schema"]["openAPIV3Schema"]
}

fn assemble(mut crd: Value, generate: fn(SchemaGenerator) -> Schema) -> Result<Value> {
    let root = structural_schema(generate).context(title(&crd))?;
    if root["properties"].get("status").is_some() {
        version(&mut crd)["subresources"]["status"] = json!({});
    }
    *schema(version(&mut crd)) = root;
    Ok(crd)
}

/// A type's schema, as a CRD has it.
pub(crate) fn structural_schema(generate: fn(SchemaGenerator) -> Schema) -> Result<Value> {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    structural::of_object(generate(settings.into_generator()).to_value())
}

/// The API server would take a path that leads nowhere, and fail only on its use.
fn require_field(version: &mut Value, json_path: &str) -> Result<()> {
    let mut node = &*schema(version);
    for name in json_path.split('.').skip(1) {
        node = match node["properties"].get(name).or(node.get("additionalProperties")) {
            Some(field) => field,
            None if node[PRESERVE] == true => break,
            None => return Err(Error::msg(format!("it has no field {json_path}"))),
        };
    }
    Ok(())
}

/// A field of `served` that an object of the schema `stored` cannot hold.
fn lost_field(served: &Value, stored: &Value, path: &str) -> Option<String> {
    let has_other_type = stored.get("type").is_some_and(|type_| *type_ != served["type"]);
    if stored.is_null() || has_other_type || (served[PRESERVE] == true && stored[PRESERVE] != true) {
        return Some(path.into());
    }
    let named = fields(served).map(|(name, field)| (name.as_str(), field, &stored["properties"][name]));
    let repeated = ["items", "additionalProperties"].map(|each| Some(("*", served.get(each)?, &stored[each])));
    let mut below = named.chain(repeated.into_iter().flatten());
    below.find_map(|(name, field, counterpart)| {
        let is_kept_anyway = counterpart.is_null() && stored[PRESERVE] == true;
        if is_kept_anyway { None } else { lost_field(field, counterpart, &format!("{path}.{name}")) }
    })
}

/// Drops descriptions, the deepest first, until the CRD can be stored. Each embedded pod template has many.
fn shorten(crd: &mut Value) {
    fn drop_descriptions(node: &mut Value, from_depth: usize) {
        if from_depth == 0 {
            node::take(node, "description");
        }
        children(node).for_each(|child| drop_descriptions(child, from_depth.saturating_sub(1)));
    }
    for depth in [8, 6, 4, 2] {
        if crd.to_string().len() <= MOST_BYTES {
            return;
        }
        let versions = crd["spec"]["versions"].as_array_mut().into_iter().flatten();
        versions.for_each(|version| drop_descriptions(schema(version), depth));
    }
}

/// For metadata within an object, as in a template.
impl JsonSchema for ObjectMeta {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "ObjectMeta".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({"type": "string"});
        let texts = json!({"type": "object", "additionalProperties": text});
        json_schema!({
            "type": "object",
            "properties": {
                "name": text,
                "generateName": text,
                "namespace": text,
                "labels": texts,
                "annotations": texts,
                "finalizers": {"type": "array", "items": text},
            },
            "additionalProperties": true,
        })
    }
}

#[cfg(test)]
mod tests;
