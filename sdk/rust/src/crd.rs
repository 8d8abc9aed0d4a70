//! CustomResourceDefinitions, generated from Rust types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::compare::drop_nulls;
use crate::selector::strings;
use crate::{ObjectMeta, Resource, ResourceType};

/// The CRD of a Rust type: namespaced, with one version, and with a status subresource if the type has a `status`.
///
/// Doc comments become descriptions, and `#[schemars(...)]` attributes add validation.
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
    resource: ResourceType,
    /// Generated only when the host asks, not in each instance.
    schema: fn(SchemaGenerator) -> Schema,
    namespaced: bool,
    short_names: Vec<String>,
    categories: Vec<String>,
    max_name_length: Option<u32>,
    columns: Vec<Column>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Column {
    name: &'static str,
    #[serde(rename = "type")]
    type_: &'static str,
    json_path: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u8>,
}

impl Crd {
    /// The CRD of `T`.
    pub fn of<T: Resource + JsonSchema>() -> Self {
        Self {
            resource: T::resource_type(),
            schema: SchemaGenerator::into_root_schema_for::<T>,
            namespaced: true,
            short_names: Vec::new(),
            categories: Vec::new(),
            max_name_length: None,
            columns: Vec::new(),
        }
    }

    /// Its objects have no namespace.
    pub fn cluster_scoped(self) -> Self {
        Self { namespaced: false, ..self }
    }

    /// Abbreviations for `kubectl`.
    pub fn short_names(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { short_names: strings(names), ..self }
    }

    /// Groups, such as `all`, that `kubectl get` lists it under.
    pub fn categories(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { categories: strings(names), ..self }
    }

    /// Limits the length of its objects' names, such as to 63 if they become label values.
    pub fn max_name_length(self, characters: u32) -> Self {
        Self { max_name_length: Some(characters), ..self }
    }

    /// Adds a column to `kubectl get`: `column("Age", "date", ".metadata.creationTimestamp")`.
    pub fn column(mut self, name: &'static str, type_: &'static str, json_path: &'static str) -> Self {
        self.columns.push(Column { name, type_, json_path, priority: None });
        self
    }

    /// Adds a column that only `kubectl get -o wide` shows.
    pub fn wide_column(mut self, name: &'static str, type_: &'static str, json_path: &'static str) -> Self {
        self.columns.push(Column { name, type_, json_path, priority: Some(1) });
        self
    }

    /// The CustomResourceDefinition object.
    pub fn to_json(&self) -> Value {
        let ResourceType { kind, plural } = &self.resource;
        let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(make_structural));
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        let mut schema = (self.schema)(settings.into_generator()).to_value();
        schema["properties"]["apiVersion"] = json!({"type": "string"});
        schema["properties"]["kind"] = json!({"type": "string"});
        schema["properties"]["metadata"] = json!({"type": "object"});
        if let Some(characters) = self.max_name_length {
            schema["properties"]["metadata"]["properties"]["name"] = json!({"type": "string", "maxLength": characters});
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|field| field != "metadata");
        }

        let mut version = json!({"name": kind.api_version.rsplit('/').next(), "served": true, "storage": true});
        if schema["properties"].get("status").is_some() {
            version["subresources"] = json!({"status": {}});
        }
        version["schema"] = json!({"openAPIV3Schema": schema});
        set_unless_empty(&mut version, "additionalPrinterColumns", self.columns.iter().map(|it| json!(it)).collect());

        let mut names = json!({"kind": kind.kind, "plural": plural, "singular": kind.kind.to_ascii_lowercase()});
        set_unless_empty(&mut names, "shortNames", self.short_names.iter().map(|name| json!(name)).collect());
        set_unless_empty(&mut names, "categories", self.categories.iter().map(|name| json!(name)).collect());
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{}", kind.group())},
            "spec": {
                "group": kind.group(),
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": names,
                "versions": [version],
            },
        })
    }
}

fn set_unless_empty(object: &mut Value, field: &str, items: Vec<Value>) {
    if !items.is_empty() {
        object[field] = items.into();
    }
}

/// Rewrites one schema into the subset of OpenAPI that Kubernetes accepts, where optional means absent, never null.
fn make_structural(schema: &mut Schema) {
    if schema.as_bool() == Some(true) {
        *schema = json_schema!({});
    }
    let Some(schema) = schema.as_object_mut() else { return };
    unwrap_option(schema);
    merge_unit_variants(schema);
    schema.remove("title");
    schema.retain(|keyword, value| match keyword.as_str() {
        "default" => {
            drop_nulls(value);
            !value.is_null()
        }
        // Kubernetes prunes unknown fields instead of refusing them.
        "additionalProperties" => value.is_object(),
        "format" => !value.as_str().is_some_and(|format| format.starts_with("uint")),
        _ => true,
    });
    let free_form = match schema.get("type") {
        Some(type_) => {
            type_ == "object" && !["properties", "additionalProperties"].iter().any(|k| schema.contains_key(*k))
        }
        None => !["anyOf", "oneOf", "allOf", "x-kubernetes-int-or-string"].iter().any(|k| schema.contains_key(*k)),
    };
    if free_form {
        schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
}

fn unwrap_option(schema: &mut Map<String, Value>) {
    if let Some(Value::Array(alternatives)) = schema.get("anyOf")
        && let [Value::Object(some), none] = &alternatives[..]
        && none["type"] == "null"
    {
        for (keyword, value) in some.clone() {
            schema.entry(keyword).or_insert(value);
        }
        schema.remove("anyOf");
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(type_) = types.iter().find(|type_| *type_ != "null")
    {
        schema.insert("type".into(), type_.clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// An enum whose variants have doc comments comes as one alternative for each.
fn merge_unit_variants(schema: &mut Map<String, Value>) {
    let Some(Value::Array(variants)) = schema.get("oneOf") else { return };
    if variants.iter().all(|variant| variant["type"] == "string") {
        let values = variants.iter().flat_map(|variant| match &variant["enum"] {
            Value::Array(values) => values.clone(),
            _ => vec![variant["const"].clone()],
        });
        let values = values.collect();
        schema.remove("oneOf");
        schema.extend([("type".into(), "string".into()), ("enum".into(), values)]);
    }
}

impl JsonSchema for ObjectMeta {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "ObjectMeta".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object"})
    }
}

#[cfg(test)]
#[allow(dead_code, reason = "only the schemas of these types are used")]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    struct Disk {
        metadata: ObjectMeta,
        spec: Spec,
        status: Option<Value>,
    }
    crate::resource!(Disk, "example.com/v1", "Disk", "disks");

    #[derive(JsonSchema)]
    struct Spec {
        size: Option<u32>,
        tier: Option<Tier>,
    }

    #[derive(JsonSchema)]
    enum Tier {
        /// Fast.
        Hot,
        /// Cheap.
        Cold,
    }

    #[test]
    fn a_default_has_no_null_at_any_depth() {
        let mut schema =
            json_schema!({"type": "object", "default": {"size": null, "limits": {"low": 1, "high": null}}});
        make_structural(&mut schema);
        assert_eq!(schema.get("default"), Some(&json!({"limits": {"low": 1}})));
    }

    #[test]
    fn the_schema_is_structural() {
        let crd = Crd::of::<Disk>().to_json();
        let version = &crd["spec"]["versions"][0];
        let schema = &version["schema"]["openAPIV3Schema"];
        assert_eq!(crd["metadata"]["name"], "disks.example.com");
        assert_eq!(version["subresources"], json!({"status": {}}));
        assert_eq!(schema["required"], json!(["spec"]));
        assert_eq!(schema["properties"]["status"], json!({"x-kubernetes-preserve-unknown-fields": true}));
        assert_eq!(
            schema["properties"]["spec"]["properties"],
            json!({"size": {"type": "integer", "minimum": 0}, "tier": {"type": "string", "enum": ["Hot", "Cold"]}})
        );
    }
}
