//! Label and field selectors: checked, written into a query, and matched.

use std::borrow::Cow;
use std::fmt::{self, Display};

use serde::Serialize;

use super::Error;
use super::json::{self, Members};

/// Longer than any selector that a person writes, and short enough for a URL.
const LONGEST_SELECTOR: usize = 8192;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum LabelTest {
    OneOf(Vec<String>),
    NoneOf(Vec<String>),
    Present,
    Absent,
}

/// Requirements that must all hold, in a canonical order so that equal selectors share a watch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct LabelSelector(Vec<(String, LabelTest)>);

impl LabelSelector {
    pub fn new(mut requirements: Vec<(String, LabelTest)>) -> Self {
        for (_, test) in &mut requirements {
            if let LabelTest::OneOf(values) | LabelTest::NoneOf(values) = test {
                values.sort();
            }
        }
        requirements.sort();
        Self(requirements)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> &[(String, LabelTest)] {
        &self.0
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(label, _)| label.as_str())
    }

    /// A label and a value that every selected object has.
    pub fn anchor(&self) -> Option<(&str, &str)> {
        self.0.iter().find_map(|(label, test)| match test {
            LabelTest::OneOf(values) if values.len() == 1 => Some((label.as_str(), values[0].as_str())),
            _ => None,
        })
    }

    /// Selectors have no escapes, so text that could be read as their syntax is refused.
    pub fn check(&self) -> Result<(), Error> {
        let plain = |text: &str, also: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c));
        for (label, test) in &self.0 {
            if label.is_empty() || !plain(label, "-_./") {
                return Err(Error::bad_request(format_args!("{label:?} is not a label name")));
            }
            if let LabelTest::OneOf(values) | LabelTest::NoneOf(values) = test {
                if values.is_empty() {
                    return Err(Error::bad_request(format_args!("the selector gives no values for the label {label}")));
                }
                if let Some(value) = values.iter().find(|value| !plain(value, "-_.")) {
                    return Err(Error::bad_request(format_args!("{value:?} is not a value for the label {label}")));
                }
            }
        }
        check_length(self)
    }

    pub fn matches(&self, labels: &Labels<'_>) -> bool {
        self.0.iter().all(|(label, test)| {
            let value = labels.get(label);
            let among = |values: &[String]| values.iter().any(|it| Some(it.as_str()) == value);
            match test {
                LabelTest::OneOf(values) => among(values),
                LabelTest::NoneOf(values) => !among(values),
                LabelTest::Present => value.is_some(),
                LabelTest::Absent => value.is_none(),
            }
        })
    }
}

impl Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requirements = self.0.iter().map(|(label, test)| match test {
            LabelTest::OneOf(values) if values.len() == 1 => format!("{label}={}", values[0]),
            LabelTest::OneOf(values) => format!("{label} in ({})", values.join(",")),
            LabelTest::NoneOf(values) => format!("{label} notin ({})", values.join(",")),
            LabelTest::Present => label.clone(),
            LabelTest::Absent => format!("!{label}"),
        });
        f.write_str(&requirements.collect::<Vec<_>>().join(","))
    }
}

/// The labels of one object.
#[derive(Default)]
pub struct Labels<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Labels<'a> {
    pub fn of(metadata: &Members<'a>) -> Self {
        let labels = Members::of(metadata.get("labels").unwrap_or_default());
        Self(labels.into_iter().filter_map(|(label, value)| Some((label, json::text(value)?))).collect())
    }

    pub fn get(&self, label: &str) -> Option<&str> {
        self.iter().find_map(|(name, value)| (name == label).then_some(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(label, value)| (&**label, &**value))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct FieldRequirement {
    pub field: String,
    pub equal: bool,
    pub value: String,
}

/// Requirements that must all hold, in a canonical order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct FieldSelector(Vec<FieldRequirement>);

impl FieldSelector {
    pub fn new(mut requirements: Vec<FieldRequirement>) -> Self {
        requirements.sort();
        Self(requirements)
    }

    pub fn named(name: &str) -> Self {
        Self(vec![FieldRequirement { field: "metadata.name".into(), equal: true, value: name.into() }])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one name that it selects, which is what a rule's `resourceNames` is checked against.
    pub fn name(&self) -> Option<&str> {
        self.0.iter().find(|it| it.equal && it.field == "metadata.name").map(|it| it.value.as_str())
    }

    pub fn check(&self) -> Result<(), Error> {
        let is_field = |field: &str| {
            !field.is_empty()
                && field.len() < 256
                && field.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        match self.0.iter().find(|it| !is_field(&it.field)) {
            Some(bad) => Err(Error::bad_request(format_args!("{:?} is not a field to select by", bad.field))),
            None => check_length(self),
        }
    }

    /// Whether the API server would select this object. It leaves out a field that has its zero value.
    pub fn matches(&self, object: &str) -> bool {
        self.0.iter().all(|it| {
            let mut value = None;
            json::visit(object, &it.field.split('.').collect::<Vec<_>>(), &mut |found| value = json::scalar(found));
            it.equal == value.map_or(matches!(&*it.value, "" | "false" | "0"), |value| value == it.value)
        })
    }
}

impl Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requirements = self.0.iter().map(|FieldRequirement { field, equal, value }| {
            let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            format!("{field}{}{value}", if *equal { "=" } else { "!=" })
        });
        f.write_str(&requirements.collect::<Vec<_>>().join(","))
    }
}

fn check_length(selector: &impl Display) -> Result<(), Error> {
    if selector.to_string().len() > LONGEST_SELECTOR {
        return Err(Error::bad_request(format_args!("a selector is longer than {LONGEST_SELECTOR} bytes")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_of(label: &str, values: &[&str]) -> (String, LabelTest) {
        (label.into(), LabelTest::OneOf(values.iter().map(|value| (*value).into()).collect()))
    }

    #[test]
    fn order_does_not_make_another_selector() {
        let selector = LabelSelector::new(vec![one_of("b", &["2", "1"]), ("a".into(), LabelTest::Absent)]);
        assert_eq!(selector.to_string(), "!a,b in (1,2)");
        assert!(selector.matches(&Labels::of(&Members::of(r#"{"labels":{"b":"2"}}"#))));
        assert!(!selector.matches(&Labels::of(&Members::of(r#"{"labels":{"a":"","b":"2"}}"#))));
    }

    #[test]
    fn a_value_cannot_add_a_requirement() {
        assert!(LabelSelector::new(vec![one_of("a", &["x,b=y"])]).check().is_err());
        assert_eq!(FieldSelector::named("x,b=y").to_string(), r"metadata.name=x\,b\=y");
    }
}
