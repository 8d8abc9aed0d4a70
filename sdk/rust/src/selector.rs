//! Choosing objects by label and field, and naming fields.

use crate::wit::types::{FieldRequirement, LabelRequirement, LabelTest};

/// A label selector: an object must meet every requirement.
///
/// ```
/// # use bulkhead_sdk::Selector;
/// Selector::new().is("app", "shop").one_of("tier", ["web", "api"]).lacks("canary");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selector(pub(crate) Vec<LabelRequirement>);

impl Selector {
    /// Selects everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// The label has this value.
    pub fn is(self, label: &str, value: &str) -> Self {
        self.one_of(label, [value])
    }

    /// The label has one of these values.
    pub fn one_of(self, label: &str, values: impl IntoIterator<Item: Into<String>>) -> Self {
        self.with(label, LabelTest::OneOf(strings(values)))
    }

    /// The label is absent, or has none of these values.
    pub fn none_of(self, label: &str, values: impl IntoIterator<Item: Into<String>>) -> Self {
        self.with(label, LabelTest::NoneOf(strings(values)))
    }

    /// The label is present.
    pub fn has(self, label: &str) -> Self {
        self.with(label, LabelTest::Present)
    }

    /// The label is absent.
    pub fn lacks(self, label: &str) -> Self {
        self.with(label, LabelTest::Absent)
    }

    fn with(mut self, label: &str, test: LabelTest) -> Self {
        self.0.push(LabelRequirement { label: label.into(), test });
        self
    }
}

pub(crate) fn strings(items: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

pub(crate) fn field_is(field: &str, value: &str) -> FieldRequirement {
    FieldRequirement { field: field.into(), equal: true, value: value.into() }
}

/// Splits `metadata.labels[example.com/tier]` into its keys.
pub(crate) fn field_path(mut path: &str) -> Vec<String> {
    let mut keys = Vec::new();
    while !path.is_empty() {
        let (key, rest) = match path.strip_prefix('[') {
            Some(quoted) => quoted.split_once(']').unwrap_or((quoted, "")),
            None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        keys.push(key.to_owned());
        path = rest.strip_prefix('.').unwrap_or(rest);
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_keep_the_dots_of_a_key() {
        assert_eq!(field_path("spec.items.labels[a.b/c].d"), ["spec", "items", "labels", "a.b/c", "d"]);
        assert_eq!(field_path("data"), ["data"]);
    }
}
