use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// What [`is_provider_name`] asks for, in words for an error message.
pub const NAME_RULE: &str =
    "a label value: 1 to 63 letters, digits, `-`, `_` or `.`, starting and ending with a letter or digit";

/// Whether `name` is a label value and not empty. Every installed object is labelled with its provider's name.
pub fn is_provider_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || matches!(c, '-' | '_' | '.'))
}

/// A profile's `metadata.yaml`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The provider's name; see [`is_provider_name`].
    pub name: String,
    /// The only platform to install on. An empty string is read as `None`, which means all.
    pub ocp_platform: Option<String>,
    /// Lower orders are installed first.
    pub install_order: i64,
    /// How the manifests spell the image that carries them. An empty string is read as `None`.
    pub self_image_ref: Option<String>,
    /// Free-form facts, such as `type` and `version`.
    pub attributes: BTreeMap<String, String>,
}

/// Why a `metadata.yaml` is invalid. The caller names the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MetadataError {
    /// It is not one YAML document.
    #[error(transparent)]
    Yaml(#[from] bulkhead_yaml::Error),
    /// It is empty, a list or a scalar.
    #[error("expected a mapping with at least `name`")]
    NotAMapping,
    /// A field has the wrong type or form.
    #[error("`{field}` must be {expected}")]
    Field {
        /// The field's key.
        field: &'static str,
        /// What it should hold.
        expected: &'static str,
    },
}

impl Metadata {
    /// Reads and validates the file's text. Unknown keys are ignored, and a null counts as absent.
    pub fn parse(text: &str) -> Result<Self, MetadataError> {
        let Value::Object(fields) = bulkhead_yaml::document(text)? else { return Err(MetadataError::NotAMapping) };
        let string = |value: &Value| value.as_str().map(str::to_owned);
        let strings = |value: &Value| {
            value.as_object()?.iter().map(|(key, value)| Some((key.clone(), string(value)?))).collect::<Option<_>>()
        };
        let non_empty = |key| optional(&fields, key, "a string", string).map(|text| text.filter(|t| !t.is_empty()));
        Ok(Self {
            name: non_empty("name")?
                .filter(|name| is_provider_name(name))
                .ok_or(MetadataError::Field { field: "name", expected: NAME_RULE })?,
            ocp_platform: non_empty("ocpPlatform")?,
            install_order: optional(&fields, "installOrder", "an integer", Value::as_i64)?.unwrap_or_default(),
            self_image_ref: non_empty("selfImageRef")?,
            attributes: optional(&fields, "attributes", "a mapping of strings; put numbers in quotes", strings)?
                .unwrap_or_default(),
        })
    }

    /// The file's text, without the fields that are empty or zero.
    pub fn to_yaml(&self) -> String {
        let fields = [
            ("name", json!(self.name)),
            ("ocpPlatform", json!(self.ocp_platform)),
            ("installOrder", json!(self.install_order)),
            ("selfImageRef", json!(self.self_image_ref)),
            ("attributes", json!(self.attributes)),
        ];
        let unset = [Value::Null, json!(""), json!(0), json!({})];
        bulkhead_yaml::to_string(&fields.into_iter().filter(|(_, value)| !unset.contains(value)).collect())
    }

    /// Whether the profile is meant for a cluster on `platform`. Case matters.
    pub fn applies_to(&self, platform: &str) -> bool {
        self.ocp_platform.as_deref().is_none_or(|own| own == platform)
    }
}

fn optional<T>(
    fields: &Map<String, Value>,
    field: &'static str,
    expected: &'static str,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<Option<T>, MetadataError> {
    let value = fields.get(field).filter(|value| !value.is_null());
    value.map(|value| read(value).ok_or(MetadataError::Field { field, expected })).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_survives_reading_and_writing() {
        let text =
            "attributes:\n  version: \"1.0\"\ninstallOrder: -5\nname: a\nocpPlatform: AWS\nselfImageRef: r/a:1\n";
        assert_eq!(Metadata::parse(text).unwrap().to_yaml(), text);
    }

    #[test]
    fn unknown_null_and_empty_fields_count_as_absent() {
        let metadata = Metadata::parse("name: a\nlater: [1]\nocpPlatform: ''\nselfImageRef: ''\nattributes:").unwrap();
        assert_eq!(metadata, Metadata { name: "a".into(), ..Metadata::default() });
        assert_eq!(metadata.to_yaml(), "name: a\n");
    }

    #[test]
    fn an_invalid_field_is_named() {
        for (text, cause) in [
            ("", "a mapping"),
            ("name: [", "line "),
            ("installOrder: 1", "`name`"),
            ("name: 7", "`name`"),
            ("name: -a", "`name`"),
            ("name: a b", "`name`"),
            (&format!("name: {}", "a".repeat(64)), "`name`"),
            ("name: a\ninstallOrder: '1'", "`installOrder`"),
            ("name: a\ninstallOrder: 1.5", "`installOrder`"),
            ("name: a\nocpPlatform: [AWS]", "`ocpPlatform`"),
            ("name: a\nselfImageRef: 1", "`selfImageRef`"),
            ("name: a\nattributes: {version: 1.2}", "`attributes`"),
        ] {
            assert!(Metadata::parse(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_profile_applies_to_exactly_its_platform_or_to_all() {
        let aws = Metadata { ocp_platform: Some("AWS".into()), ..Metadata::default() };
        assert!(aws.applies_to("AWS") && !aws.applies_to("aws"));
        assert!(Metadata::default().applies_to("GCP"));
    }
}
