//! Looking into JSON text one level at a time.
//!
//! The host never builds a tree of an object. Values stay slices of the text that they came in, which is faster, and
//! works at any depth of nesting.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The members of a JSON object, in order, with their values unparsed.
#[derive(Debug, Default)]
pub struct Members<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Members<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// Anything but an object has no members.
    pub fn of(json: &'a str) -> Self {
        if is_object(json) { Self::parse(json).unwrap_or_default() } else { Self::default() }
    }

    pub(super) fn push(&mut self, name: Cow<'a, str>, json: &'a str) {
        self.0.push((name, json));
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.iter().find_map(|(member, value)| (member == name).then_some(value))
    }

    /// The member of this name, if it is a string.
    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        text(self.get(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }
}

impl<'a> IntoIterator for Members<'a> {
    type Item = (Cow<'a, str>, &'a str);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A string that borrows from the JSON unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(12);
                while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
                    members.push((name, value.get()));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

pub fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{')
}

/// The text of a JSON string.
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    let plain = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|text| is_plain(text));
    plain.map(Cow::from).or_else(|| serde_json::from_str(json).ok().map(|Text(text)| text))
}

/// Whether JSON spells it with no escape.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\')
}

/// A string's text, or a number or boolean as it is written.
pub fn scalar(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'"' => text(json),
        b'{' | b'[' | b'n' => None,
        _ => Some(json.into()),
    }
}

/// The items of a JSON array, unparsed.
pub fn items(json: &str) -> Option<impl Iterator<Item = &str>> {
    let items: Vec<&RawValue> = json.starts_with('[').then(|| serde_json::from_str(json).ok())??;
    Some(items.into_iter().map(RawValue::get))
}

/// Calls `found` with each value at `path`, going through the lists on the way and at its end.
pub fn visit<'a>(json: &'a str, path: &[impl AsRef<str>], found: &mut impl FnMut(&'a str)) {
    let mut descend = |value: &'a str| match path.split_first() {
        None => found(value),
        Some((name, rest)) => Members::of(value).get(name.as_ref()).into_iter().for_each(|it| visit(it, rest, found)),
    };
    match items(json) {
        Some(items) => items.for_each(descend),
        None => descend(json),
    }
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Writes a JSON object from members whose values are JSON already.
pub struct ObjectWriter(String);

impl ObjectWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut json = String::with_capacity(bytes + 2);
        json.push('{');
        Self(json)
    }

    pub fn member(&mut self, name: &str, json: &str) {
        self.push_name(name);
        self.0.push_str(json);
    }

    /// Adds a member whose value is a string.
    pub fn text(&mut self, name: &str, text: &str) {
        self.push_name(name);
        self.push_text(text);
    }

    fn push_name(&mut self, name: &str) {
        self.separate();
        self.push_text(name);
        self.0.push(':');
    }

    fn push_text(&mut self, text: &str) {
        if !is_plain(text) {
            return self.0.push_str(&quote(text));
        }
        self.0.push('"');
        self.0.push_str(text);
        self.0.push('"');
    }

    /// Adds all the members of an object that an `ObjectWriter` wrote.
    pub fn splice(&mut self, object: &str) {
        if let Some(members) = object.get(1..object.len().saturating_sub(1)).filter(|members| !members.is_empty()) {
            self.separate();
            self.0.push_str(members);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    pub fn finish(mut self) -> String {
        self.0.push('}');
        self.0
    }

    fn separate(&mut self) {
        if !self.is_empty() {
            self.0.push(',');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_goes_through_lists() {
        let mut found = Vec::new();
        visit(r#"{"a":[{"b":["x",1]},{"b":true},{"c":2},7]}"#, &["a", "b"], &mut |json| found.extend(scalar(json)));
        assert_eq!(found, ["x", "1", "true"]);
    }

    #[test]
    fn nesting_of_any_depth_is_carried_along() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(Members::parse(&format!(r#"{{"spec":{deep}}}"#)).unwrap().get("spec"), Some(&*deep));
    }

    #[test]
    fn names_with_escapes_survive_a_rewrite() {
        let json = r#"{"a\"b":1,"c":"d"}"#;
        let mut writer = ObjectWriter::with_capacity(0);
        Members::of(json).iter().for_each(|(name, value)| writer.member(name, value));
        assert_eq!(writer.finish(), json);
    }
}
